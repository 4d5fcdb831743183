//! The `edit` tool.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem;
use planck_protocol::changes::Edit;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::known::{self, CommandHistory, Known};
use super::loose::{self, Miss};
use super::replace::{Replaced, replace};
use super::write_queue::WriteQueue;
use super::{document, encoding, nearest, open, save};
use crate::call::{Call, Failure, Outcome, Reply};
use crate::paths;

const MAX_EDITS: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    /// Must be unique, unless replace_all
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    /// Or several, in order; all or none apply
    #[serde(default)]
    #[schemars(schema_with = "edits_schema")]
    edits: Option<Vec<Edit>>,
}

fn edits_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {
        "type": "object",
        "properties": {
            "old_string": {"type": "string"},
            "new_string": {"type": "string"},
            "replace_all": {"type": "boolean"},
        },
        "required": ["old_string", "new_string"],
    }})
}

impl Arguments {
    fn into_edits(self) -> Result<Vec<Edit>, Failure> {
        let Self { old_string, new_string, replace_all, edits, .. } = self;
        let edits = edits.unwrap_or_default();
        // Some models fill every field, with an empty string if need be.
        let has_single = [&old_string, &new_string].into_iter().flatten().any(|it| !it.is_empty());
        match (old_string, new_string) {
            (Some(old_string), Some(new_string)) if edits.is_empty() => {
                Ok(vec![Edit { old_string, new_string, replace_all }])
            }
            _ if edits.is_empty() => Err("Give `old_string` and `new_string`, or `edits`.".into()),
            _ if has_single || replace_all == Some(true) => {
                Err("With `edits`, give `old_string`, `new_string` and `replace_all` only inside \
                     each of them."
                    .into())
            }
            _ if edits.len() > MAX_EDITS => {
                Err(format!("A call takes at most {MAX_EDITS} edits.").into())
            }
            _ => Ok(edits),
        }
    }
}

pub async fn run(
    arguments: Arguments,
    call: &Call,
    write_queue: &WriteQueue,
    commands: &CommandHistory,
) -> Outcome {
    let (given, edits) = (arguments.path.clone(), arguments.into_edits()?);
    let (name, known, commands) = (given.clone(), call.known.clone(), commands.clone());
    write_queue.apply(call, &given, move |path| edit(path, &name, &edits, &known, &commands)).await
}

fn edit(
    path: &Path,
    given: &str,
    edits: &[Edit],
    known: &Known,
    commands: &CommandHistory,
) -> Outcome {
    let (stored, metadata) = open::whole(path, given)?;
    let named = known.encoding(path);
    require_text(&stored, named, given)?;
    let (mut content, mut count, mut first_line, mut was_loose) = (None, 0, usize::MAX, false);
    for (at, edit) in edits.iter().enumerate() {
        let before: &[u8] = content.as_deref().unwrap_or(&stored);
        let is_ascii = is_plain_ascii(before, &edit.old_string, &edit.new_string);
        let replaced = as_text(before, named, is_ascii, |text| apply(text, edit, &mut was_loose));
        let replaced = replaced.map_err(|Failure(reason)| match edits.len() {
            1 => format!("`{given}` is unchanged. {reason}"),
            all => format!("`{given}` is unchanged, as edit {} of {all} failed. {reason}", at + 1),
        })?;
        (count, first_line) = (count + replaced.count, first_line.min(replaced.first_line));
        content = Some(replaced.content);
    }
    let content = content.ok_or_else(Failure::crashed)?;
    let is_stale = known.is_stale(path, known::version_of(&stored, &metadata), commands);
    save::replace(path, &metadata, &content)
        .map_err(|error| paths::failure("write", given, &error))?;
    // An edit keeps the changes of others, but does not show them.
    known.record_change(path, known::saved_version(path, &content).filter(|_| !is_stale));
    let remark =
        if was_loose { " The match was not exact. The file's indentation is kept." } else { "" };
    Ok(Reply::Text(match count {
        1 => format!("Edited `{given}` at line {first_line}.{remark}"),
        _ => format!("Edited `{given}` in {count} places, from line {first_line}.{remark}"),
    }))
}

fn apply(file: &[u8], edit: &Edit, was_loose: &mut bool) -> Result<Replaced, Failure> {
    let Edit { old_string: old, new_string: new, replace_all } = edit;
    if old.is_empty() {
        return Err("`old_string` is empty. Give the text to replace, or use write.".into());
    }
    if old == new {
        return Err("`old_string` and `new_string` are the same, so nothing would change.".into());
    }
    if let Some(replaced) = replace(file, old, new, replace_all.unwrap_or(false))? {
        return Ok(replaced);
    }
    let [text, old, new] = [&*String::from_utf8_lossy(file), old, new]
        .map(|text| text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n"));
    let miss = match loose::fit(&text, &old, &new) {
        Ok((old, new)) => match replace(file, &old, &new, false)? {
            Some(replaced) => {
                *was_loose = true;
                return Ok(replaced);
            }
            None => Miss::Absent,
        },
        Err(miss) => miss,
    };
    let why = match miss {
        Miss::Absent if old.contains('\u{FFFD}') => {
            "was not found. \u{FFFD} stands for bytes that are not UTF-8: match the text beside them."
        }
        Miss::Absent => "was not found.",
        Miss::Several => "was not found, and differs only in white space from several places.",
        Miss::Spacing => {
            "was not found. It differs from the file in white space, and it is not clear how to \
             space `new_string`."
        }
        Miss::Numbers => "has the line numbers that read shows. Leave them out of both strings.",
    };
    Err(format!("`old_string` {why} {}", nearest::show(&text, &old)).into())
}

pub(super) fn require_text(
    stored: &[u8],
    named: Option<&'static Encoding>,
    given: &str,
) -> Result<(), Failure> {
    document::allow_edit(stored, given)?;
    if encoding::of(stored, named).is_ascii_compatible() && open::is_binary(stored) {
        return Err(open::binary_failure(given, stored.len() as u64));
    }
    Ok(())
}

/// Runs `change` on the file as UTF-8, and gives the result in the file's own encoding.
/// `is_ascii` says that the change means the same in every encoding that extends ASCII.
pub(super) fn as_text(
    stored: &[u8],
    named: Option<&'static Encoding>,
    is_ascii: bool,
    change: impl FnOnce(&[u8]) -> Result<Replaced, Failure>,
) -> Result<Replaced, Failure> {
    let encoding = encoding::of(stored, named);
    let before = match encoding::decode(stored, encoding) {
        Ok(text) => text,
        // UTF-8 with stray bytes, or an unknown encoding: only the matched bytes change.
        Err(_) if encoding == UTF_8 && (named.is_some() || is_ascii) => return change(stored),
        Err(reason) => return Err(reason.into()),
    };
    let replaced = change(before.as_bytes())?;
    let after = String::from_utf8(replaced.content).map_err(|error| error.to_string())?;
    Ok(Replaced { content: encoding::encode(&after, encoding)?, ..replaced })
}

/// Whether the edit means the same in every encoding that extends ASCII. In Shift_JIS, GBK and
/// Big5, a letter or digit after a byte that is not ASCII can be the rest of that character.
fn is_plain_ascii(stored: &[u8], old: &str, new: &str) -> bool {
    // A match that differs in white space is sure to have only the first word as it is given.
    let first = old.split(char::is_whitespace).next().unwrap_or_default();
    let may_split = |at: usize| at > 0 && !stored[at - 1].is_ascii() && stored[at] >= b'0';
    old.is_ascii()
        && new.is_ascii()
        && (first.is_empty() || !memmem::find_iter(stored, first).any(may_split))
}
