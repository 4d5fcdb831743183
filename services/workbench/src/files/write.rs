//! The `write` tool.

use std::io::{self, ErrorKind};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;

use super::known::{self, CommandHistory};
use super::write_queue::WriteQueue;
use super::{document, encoding, loose, open, replace, save};
use crate::call::{Call, Failure, Outcome, Reply};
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
    require_file_name(&given)?;
    let (own_call, commands) = (call.clone(), commands.clone());
    write_queue.apply(call, &given, move |path| write(path, &arguments, &own_call, &commands)).await
}

fn write(path: &Path, arguments: &Arguments, call: &Call, commands: &CommandHistory) -> Outcome {
    let (Arguments { path: given, content }, known) = (arguments, &call.known);
    let failed = |error: io::Error| paths::failure("write", given, &error);
    if path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        save::create(path, content.as_bytes(), None).map_err(failed)?;
        known.record_saved(path, known::saved_version(path, content.as_bytes()), None);
        return Ok(Reply::Text(format!("Created `{given}` ({} bytes).", content.len())));
    }
    require_meant(call, path, given)?;
    let (old, metadata) = open::whole(path, given)?;
    let (new, remarks) = replacement(&old, known.encoding(path), content, given)?;
    let version = known::version_of(&old, &metadata);
    if old == new {
        known.record_change(path, Some(version));
        let advice = if remarks.is_empty() { "" } else { " To change that, use bash." };
        return Ok(Reply::Text(format!(
            "`{given}` already has this content. Nothing changed.{remarks}{advice}"
        )));
    }
    if known.is_stale(path, version, commands) {
        return Err(stale(given));
    }
    save::replace(path, &metadata, &new).map_err(failed)?;
    known.record_change(path, known::saved_version(path, &new));
    Ok(Reply::Text(format!("Overwrote `{given}` ({} bytes).{remarks}", new.len())))
}

pub(super) fn require_file_name(given: &str) -> Result<(), Failure> {
    if matches!(given.rsplit('/').next(), Some("" | ".")) {
        return Err(
            format!("`path` must end in the name of a file, and `{given}` does not.").into()
        );
    }
    Ok(())
}

/// An agent that has not seen a file whose name only looks like `given` may mean to make a new one.
pub(super) fn require_meant(call: &Call, path: &Path, given: &str) -> Result<(), Failure> {
    match paths::look_alike(call, given).filter(|_| !call.known.has_seen(path)) {
        Some(name) => Err(format!(
            "Not written: there is a file `{name}`, whose name looks the same. To replace it, read \
             it first. Otherwise choose another name."
        )
        .into()),
        None => Ok(()),
    }
}

pub(super) fn stale(given: &str) -> Failure {
    format!(
        "Not written: `{given}` has changed since you saw it, or you have not read what was just \
         saved there. Read it from its start with no `limit`, and keep those changes."
    )
    .into()
}

/// The bytes that replace `old`, and what to tell the model of their form.
pub(super) fn replacement(
    old: &[u8],
    named: Option<&'static Encoding>,
    content: &str,
    given: &str,
) -> Result<(Vec<u8>, String), Failure> {
    document::allow_write(old, content.as_bytes(), given)?;
    let unchanged = |reason: &str| Failure(format!("`{given}` is unchanged. {reason}"));
    // The file's own first line shows that the numbers are not data.
    let first_line = content.strip_prefix("1\t").and_then(|rest| rest.lines().next());
    if first_line.is_some_and(|line| !line.is_empty() && old.starts_with(line.as_bytes()))
        && !old.starts_with(b"1\t")
        && loose::without_numbers(content).is_some()
    {
        return Err(unchanged("`content` has the line numbers that read shows. Leave them out."));
    }
    encoded_like(old, named, content).map_err(|reason| unchanged(&reason))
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
