//! The `grep` tool.

use std::ffi::OsStr;
use std::io::{self, BufRead, Read};
use std::path::Path;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Search;
use crate::call::{Call, Failure, Outcome};
use crate::files::open;
use crate::{paths, text};

/// The most of one line that is held in memory and searched.
const MAX_LINE_BYTES: usize = 10_000_000;
const SHOWN_BYTES: usize = 300;
const SHOWN_BEFORE_MATCH: usize = 100;
const NO_MATCH: &str =
    "No matches. Git-ignored and .env files are searched only if `path` names them.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Regex for one line; (?i) ignores case
    pattern: String,
    /// File or folder. Default: the workspace
    path: Option<String>,
}

pub fn run(Arguments { pattern, path }: Arguments, call: &Call) -> Outcome {
    let regex = Regex::new(&pattern).map_err(|error| {
        format!("`pattern` is not a valid regex. Put `\\` before literal punctuation.\n{error}")
    })?;
    let given = path.as_deref().unwrap_or(".");
    let start = paths::readable(call, given)?;
    let mut search = Search::new(call)?;
    if start.is_dir() {
        search.walk(&start, None, |search, entry| {
            let wanted = entry.file_type().is_some_and(|kind| kind.is_file())
                && !holds_secrets(entry.file_name());
            if wanted && search_file(search, &regex, entry.path()).is_err() {
                search.missed += 1;
            }
        });
    } else {
        match search_file(&mut search, &regex, &start) {
            Ok(Content::Binary { size }) => return Err(open::binary_failure(given, size)),
            Err(failure) if !call.stop.is_cancelled() => return Err(failure),
            _ => {}
        }
    }
    search.finish(NO_MATCH)
}

/// `.env` and its variants, except the templates that projects commit.
fn holds_secrets(name: &OsStr) -> bool {
    match name.as_encoded_bytes().strip_prefix(b".env") {
        None | Some(b".example" | b".sample" | b".template") => false,
        Some(rest) => rest.is_empty() || rest.starts_with(b"."),
    }
}

enum Content {
    Text,
    Binary { size: u64 },
}

fn search_file(search: &mut Search, regex: &Regex, path: &Path) -> Result<Content, Failure> {
    let name = search.name(path);
    let failed = |error| paths::failure("read", &name, &error);
    let (file, metadata) = open::regular(path, &name)?;
    let Some(reader) = open::text(file, None, &search.call.stop).map_err(failed)? else {
        return Ok(Content::Binary { size: metadata.len() });
    };
    search_lines(search, regex, &name, reader).map_err(failed)?;
    Ok(Content::Text)
}

fn search_lines(
    search: &mut Search,
    regex: &Regex,
    name: &str,
    mut reader: impl BufRead,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    let mut whole = true;
    let mut is_misread = false;
    // An ASCII pattern matches in most encodings. Other characters, and character classes, need
    // UTF-8.
    let pattern = regex.as_str();
    let needs_utf8 = !pattern.is_ascii() || pattern.contains(['.', '\\', '[']);
    for number in 1_u64.. {
        buffer.clear();
        if reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut buffer)? == 0 {
            break;
        }
        let line = buffer.strip_suffix(b"\n").unwrap_or(&buffer);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let found = regex.find(line);
        is_misread |= (needs_utf8 || found.is_some()) && str::from_utf8(line).is_err();
        if let Some(found) = found
            && search.add(&format!("{name}:{number}:{}", excerpt(line, found.start()))).is_break()
        {
            break;
        }
        if buffer.len() == MAX_LINE_BYTES && !buffer.ends_with(b"\n") {
            whole &= reader.skip_until(b'\n')? == 0;
        }
    }
    search.missed += usize::from(!whole);
    search.not_utf8.extend(is_misread.then(|| name.to_owned()));
    Ok(())
}

/// The line, or the part around the match if the line is long.
fn excerpt(line: &[u8], at: usize) -> String {
    let whole = String::from_utf8_lossy(line);
    if whole.len() <= SHOWN_BYTES {
        return whole.into_owned();
    }
    let (before, after) =
        (String::from_utf8_lossy(&line[..at]), String::from_utf8_lossy(&line[at..]));
    let lead = text::tail(&before, SHOWN_BEFORE_MATCH);
    let rest = text::head(&after, SHOWN_BYTES - lead.len());
    let mark = |shown: &str, all: &str| if shown.len() < all.len() { "[cut]" } else { "" };
    format!("{}{lead}{rest}{}", mark(lead, &before), mark(rest, &after))
}
