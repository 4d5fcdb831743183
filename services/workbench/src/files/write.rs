//! The `write` tool.

use std::io::{self, ErrorKind};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;

use super::known::{self, CommandHistory, Known};
use super::write_queue::WriteQueue;
use super::{document, encoding, open, replace, save};
use crate::call::{Call, Outcome, Reply};
use crate::paths;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    content: String,
}

pub async fn run(
    arguments: Arguments,
    call: &Call,
    write_queue: &WriteQueue,
    commands: &CommandHistory,
) -> Outcome {
    let given = arguments.path.clone();
    if matches!(given.rsplit('/').next(), Some("" | ".")) {
        return Err(
            format!("`path` must end in the name of a file, and `{given}` does not.").into()
        );
    }
    let known = call.known.clone();
    let commands = commands.clone();
    write_queue.apply(call, &given, move |path| write(path, &arguments, &known, &commands)).await
}

fn write(path: &Path, arguments: &Arguments, known: &Known, commands: &CommandHistory) -> Outcome {
    let Arguments { path: given, content } = arguments;
    let failed = |error: io::Error| paths::failure("write", given, &error);
    if path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        save::create(path, content.as_bytes()).map_err(failed)?;
        known.record_creation(path, content.as_bytes());
        return Ok(Reply::Text(format!("Created `{given}` ({} bytes).", content.len())));
    }
    let (old, metadata) = open::whole(path, given)?;
    document::allow_write(&old, content.as_bytes(), given)?;
    let (new, remarks) = encoded_like(&old, known.encoding(path), content)
        .map_err(|reason| format!("`{given}` is unchanged. {reason}"))?;
    let version = known::version_of(&old, &metadata);
    if old == new {
        known.record_change(path, Some(version));
        let advice = if remarks.is_empty() { "" } else { " To change that, use bash." };
        return Ok(Reply::Text(format!(
            "`{given}` already has this content. Nothing changed.{remarks}{advice}"
        )));
    }
    if known.is_stale(path, version, commands) {
        return Err(format!(
            "Not written: `{given}` has changed since you saw it, or you have not read what was \
             just saved there. Read it from its start with no `limit`, and keep those changes."
        )
        .into());
    }
    save::replace(path, &metadata, &new).map_err(failed)?;
    known.record_change(path, known::saved_version(path, &new));
    Ok(Reply::Text(format!("Overwrote `{given}` ({} bytes).{remarks}", new.len())))
}

/// `content` in the form of `old`: its encoding, BOM and line endings. Also returns what to tell the
/// model of that.
fn encoded_like(
    old: &[u8],
    named: Option<&'static Encoding>,
    content: &str,
) -> Result<(Vec<u8>, String), String> {
    const BOM: &str = "\u{FEFF}";
    // A PDF is bytes in no encoding, and it holds the offsets of its own parts.
    if content.starts_with("%PDF-") {
        return Ok((content.into(), String::new()));
    }
    let encoding = encoding::of(old, named);
    let before = match encoding::decode(old, encoding) {
        Ok(text) if !open::is_binary(text.as_bytes()) => text,
        Err(reason) if encoding != UTF_8 || !open::is_binary(old) => {
            return Err(format!("{reason} To discard it, remove it with bash first."));
        }
        _ => {
            return Err("It is binary, or UTF-16 with no BOM. Read it with its `encoding`, or \
                remove it with bash first."
                .to_owned());
        }
    };
    let bom = if before.starts_with(BOM) && !content.starts_with(BOM) { BOM } else { "" };
    let text = replace::with_endings_of(&before, &format!("{bom}{content}"));
    let remarks = [
        (encoding != UTF_8, &*format!(" It is still {}.", encoding.name())),
        (encoding == UTF_8 && !bom.is_empty(), " Its BOM is kept."),
        (text[bom.len()..] != *content, " Its CRLF endings are kept."),
    ]
    .into_iter()
    .filter_map(|(applies, words)| applies.then_some(words))
    .collect();
    Ok((encoding::encode(&text, encoding)?, remarks))
}
