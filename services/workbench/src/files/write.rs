//! The `write` tool.

use std::io::{self, ErrorKind};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;

use super::known::{self, CommandHistory, Known};
use super::write_queue::WriteQueue;
use super::{document, encoding, open, save};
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
        return Ok(Reply::Text(format!("`{given}` already has this content. Nothing changed.")));
    }
    if known.is_stale(path, version, commands) {
        return Err(format!(
            "Not written: `{given}` has changed since you read it, or you have not read what was \
             just saved there. Read it from its start with no `limit`, and keep those changes."
        )
        .into());
    }
    save::replace(path, &metadata, &new).map_err(failed)?;
    known.record_change(path, known::saved_version(path, &new));
    Ok(Reply::Text(format!("Overwrote `{given}` ({} bytes).{remarks}", new.len())))
}

/// `content` in the encoding of `old`, and what to tell the model about its form.
fn encoded_like(
    old: &[u8],
    named: Option<&'static Encoding>,
    content: &str,
) -> Result<(Vec<u8>, String), String> {
    const BOM: &str = "\u{FEFF}";
    let encoding = encoding::of(old, named);
    let before = match encoding::decode(old, encoding) {
        // A PDF is bytes in no encoding.
        Err(_) if content.starts_with("%PDF-") => String::new(),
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
    let lacks_bom = before.starts_with(BOM) && !content.starts_with(BOM);
    // Without its BOM, nothing would say that a file is UTF-16.
    let bom = if lacks_bom && encoding != UTF_8 { BOM } else { "" };
    let lacks_crlf = before.contains("\r\n") && !content.contains("\r\n") && content.contains('\n');
    let remarks = [
        (encoding != UTF_8, &*format!(" It is still {}.", encoding.name())),
        (lacks_bom && bom.is_empty(), " Its BOM is gone."),
        (lacks_crlf, " Its CRLF endings are now LF."),
    ]
    .into_iter()
    .filter_map(|(applies, words)| applies.then_some(words))
    .collect();
    Ok((encoding::encode(&format!("{bom}{content}"), encoding)?, remarks))
}
