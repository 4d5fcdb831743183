//! The `edit` tool.

use std::io::Read;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::changes::Changes;
use super::replace::{MAX_BYTES, Replaced, replace};
use super::{document, open, save};
use crate::call::{Call, Failure, Outcome, Reply};
use crate::paths;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    /// Must be unique, unless replace_all
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

#[derive(Clone, Copy)]
enum Encoding {
    /// UTF-8 or any other superset of ASCII, edited without being decoded.
    Bytes,
    Utf16 {
        big_endian: bool,
    },
}

pub async fn run(arguments: Arguments, call: &Call, changes: &Changes) -> Outcome {
    if arguments.old_string.is_empty() {
        return Err("`old_string` is empty. Give the text to replace, or use write.".into());
    }
    if arguments.old_string == arguments.new_string {
        return Err("`old_string` and `new_string` are the same, so nothing would change.".into());
    }
    let given = arguments.path.clone();
    changes.apply(call, &given, move |path| edit(path, &arguments)).await
}

fn edit(path: &Path, arguments: &Arguments) -> Outcome {
    let Arguments { path: given, old_string, new_string, replace_all } = arguments;
    let (file, metadata) = open::regular(path, given)?;
    let mut stored = Vec::new();
    if metadata.len() <= MAX_BYTES as u64 {
        let result = file.take(MAX_BYTES as u64 + 1).read_to_end(&mut stored);
        result.map_err(|error| paths::failure("read", given, &error))?;
    }
    if metadata.len().max(stored.len() as u64) > MAX_BYTES as u64 {
        return Err(
            format!("`{given}` is over 100 MB. Change it with bash, such as by sed.").into()
        );
    }
    document::allow_edit(&stored, given)?;
    let encoding = Encoding::of(&stored);
    let before = encoding.decode(stored).ok_or_else(|| damaged_utf16(given))?;
    if open::is_binary(&before) {
        return Err(open::binary_failure(given, metadata.len()));
    }
    let Replaced { content, count, first_line } =
        replace(&before, old_string, new_string, replace_all.unwrap_or(false))
            .map_err(|Failure(reason)| format!("`{given}` is unchanged. {reason}"))?;
    let content = encoding.encode(content).ok_or_else(|| damaged_utf16(given))?;
    save::replace(path, &metadata, &content)
        .map_err(|error| paths::failure("write", given, &error))?;
    let mut summary = match count {
        1 => format!("Edited `{given}` at line {first_line}."),
        _ => format!("Edited `{given}` in {count} places, from line {first_line}."),
    };
    if !new_string.is_ascii() && str::from_utf8(&before).is_err() {
        summary.push_str(" The new text is UTF-8, but other bytes in this file are not.");
    }
    Ok(Reply::Text(summary))
}

fn damaged_utf16(given: &str) -> Failure {
    format!("`{given}` starts as UTF-16 but is not valid. Repair it first, such as by iconv.")
        .into()
}

// Both directions are strict and keep the BOM as a character, so that they lose nothing.
impl Encoding {
    fn of(stored: &[u8]) -> Self {
        match stored {
            [0xFF, 0xFE, ..] => Self::Utf16 { big_endian: false },
            [0xFE, 0xFF, ..] => Self::Utf16 { big_endian: true },
            _ => Self::Bytes,
        }
    }

    fn decode(self, stored: Vec<u8>) -> Option<Vec<u8>> {
        let Self::Utf16 { big_endian } = self else { return Some(stored) };
        let (pairs, []) = stored.as_chunks() else { return None };
        let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().map(String::into_bytes)
    }

    fn encode(self, content: Vec<u8>) -> Option<Vec<u8>> {
        let Self::Utf16 { big_endian } = self else { return Some(content) };
        let pair = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        Some(str::from_utf8(&content).ok()?.encode_utf16().flat_map(pair).collect())
    }
}
