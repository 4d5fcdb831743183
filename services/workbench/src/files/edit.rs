//! The `edit` tool.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::known::{self, CommandHistory, Known};
use super::replace::{Replaced, replace};
use super::write_queue::WriteQueue;
use super::{document, encoding, open, save};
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

pub async fn run(
    arguments: Arguments,
    call: &Call,
    write_queue: &WriteQueue,
    commands: &CommandHistory,
) -> Outcome {
    if arguments.old_string.is_empty() {
        return Err("`old_string` is empty. Give the text to replace, or use write.".into());
    }
    if arguments.old_string == arguments.new_string {
        return Err("`old_string` and `new_string` are the same, so nothing would change.".into());
    }
    let given = arguments.path.clone();
    let known = call.known.clone();
    let commands = commands.clone();
    write_queue.apply(call, &given, move |path| edit(path, &arguments, &known, &commands)).await
}

fn edit(path: &Path, arguments: &Arguments, known: &Known, commands: &CommandHistory) -> Outcome {
    let given = &arguments.path;
    let (stored, metadata) = open::whole(path, given)?;
    document::allow_edit(&stored, given)?;
    let named = known.encoding(path);
    if encoding::of(&stored, named).is_ascii_compatible() && open::is_binary(&stored) {
        return Err(open::binary_failure(given, metadata.len()));
    }
    let Replaced { content, count, first_line } = edited(&stored, named, arguments)
        .map_err(|Failure(reason)| format!("`{given}` is unchanged. {reason}"))?;
    let is_stale = known.is_stale(path, known::version_of(&stored, &metadata), commands);
    save::replace(path, &metadata, &content)
        .map_err(|error| paths::failure("write", given, &error))?;
    // An edit keeps the changes of others, but does not show them.
    known.record_change(path, known::saved_version(path, &content).filter(|_| !is_stale));
    Ok(Reply::Text(match count {
        1 => format!("Edited `{given}` at line {first_line}."),
        _ => format!("Edited `{given}` in {count} places, from line {first_line}."),
    }))
}

/// The file's new bytes, in the encoding of the old.
fn edited(
    stored: &[u8],
    named: Option<&'static Encoding>,
    arguments: &Arguments,
) -> Result<Replaced, Failure> {
    let Arguments { old_string: old, new_string: new, replace_all, .. } = arguments;
    let encoding = encoding::of(stored, named);
    let all = replace_all.unwrap_or(false);
    let before = match encoding::decode(stored, encoding) {
        Ok(text) => text,
        // UTF-8 with stray bytes, or an unknown encoding: only the matched bytes change.
        Err(_) if encoding == UTF_8 && (named.is_some() || is_plain_ascii(stored, old, new)) => {
            return replace(stored, old, new, all);
        }
        Err(reason) => return Err(reason.into()),
    };
    let replaced = replace(before.as_bytes(), old, new, all)?;
    let after = String::from_utf8(replaced.content).map_err(|error| error.to_string())?;
    Ok(Replaced { content: encoding::encode(&after, encoding)?, ..replaced })
}

/// Whether the edit means the same in every encoding that extends ASCII. In Shift_JIS, GBK and
/// Big5, a letter or digit after a byte that is not ASCII can be the rest of that character.
fn is_plain_ascii(stored: &[u8], old: &str, new: &str) -> bool {
    let first_line = old.lines().next().unwrap_or_default();
    let may_split = |at: usize| at > 0 && !stored[at - 1].is_ascii() && stored[at] >= b'0';
    old.is_ascii()
        && new.is_ascii()
        && (first_line.is_empty() || !memmem::find_iter(stored, first_line).any(may_split))
}
