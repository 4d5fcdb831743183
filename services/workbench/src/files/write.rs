//! The `write` tool.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::changes::Changes;
use super::{document, open, save};
use crate::call::{Call, Outcome, Reply};
use crate::paths;

/// Enough of the old file to tell its line endings, however short the new content is.
const MIN_COMPARED_BYTES: usize = 8192;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    content: String,
}

pub async fn run(arguments: Arguments, call: &Call, changes: &Changes) -> Outcome {
    let given = arguments.path.clone();
    if matches!(given.rsplit('/').next(), Some("" | ".")) {
        return Err(
            format!("`path` must end in the name of a file, and `{given}` does not.").into()
        );
    }
    changes.apply(call, &given, move |path| write(path, &arguments)).await
}

fn write(path: &Path, Arguments { path: given, content }: &Arguments) -> Outcome {
    let failed = |error: io::Error| paths::failure("write", given, &error);
    let (content, size) = (content.as_bytes(), content.len());
    if path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        save::create(path, content).map_err(failed)?;
        return Ok(Reply::Text(format!("Created `{given}` ({size} bytes).")));
    }
    let (file, metadata) = open::regular(path, given)?;
    let mut old = Vec::new();
    file.take(MIN_COMPARED_BYTES.max(size + 1) as u64).read_to_end(&mut old).map_err(failed)?;
    if old == content {
        return Ok(Reply::Text(format!("`{given}` already has this content. Nothing changed.")));
    }
    document::allow_write(&old, content, given)?;
    save::replace(path, &metadata, content).map_err(failed)?;
    Ok(Reply::Text(format!("Overwrote `{given}` ({size} bytes).{}", lost_form(&old, content))))
}

/// `write` stores exactly what it is given, so point out what the model may not have noticed.
fn lost_form(old: &[u8], new: &[u8]) -> String {
    let has_bom = |bytes: &[u8]| bytes.starts_with("\u{FEFF}".as_bytes());
    let has_crlf = |bytes: &[u8]| memmem::find(bytes, b"\r\n").is_some();
    let losses = [
        (matches!(old, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]), " It was UTF-16 and is now UTF-8."),
        (has_bom(old) && !has_bom(new), " Its BOM is gone."),
        (has_crlf(old) && !has_crlf(new) && new.contains(&b'\n'), " Its CRLF endings are now LF."),
    ];
    losses.into_iter().filter_map(|(lost, words)| lost.then_some(words)).collect()
}
