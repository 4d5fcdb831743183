//! The `grep` tool.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, BufRead, Read};
use std::path::Path;

use globset::GlobSet;
use regex::bytes::{Regex, RegexBuilder};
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
const MAX_CONTEXT: usize = 500;
const NO_FILE: &str = "No file matches `glob`. Give one pattern, such as *.{js,ts}.";
const NO_MATCH: &str =
    "No matches. Git-ignored and .env files are searched only if `path` names them.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Regex for one line
    pattern: String,
    /// File or folder. Default: the workspace
    path: Option<String>,
    /// Such as *.{js,ts}
    glob: Option<String>,
    /// Lines around each match
    context: Option<usize>,
    ignore_case: Option<bool>,
    files_only: Option<bool>,
}

/// What to look for, and how to show it.
struct Query {
    regex: Regex,
    context: usize,
    files_only: bool,
}

/// The files that `glob` lets through, with the meaning that it has in ripgrep.
struct Filter {
    matcher: GlobSet,
    is_negated: bool,
}

pub fn run(arguments: Arguments, call: &Call) -> Outcome {
    let Arguments { pattern, path, glob, context, ignore_case, files_only } = arguments;
    let regex = RegexBuilder::new(&pattern).case_insensitive(ignore_case == Some(true)).build();
    let regex = regex.map_err(|error| {
        format!("`pattern` is not a valid regex. Put `\\` before literal punctuation.\n{error}")
    })?;
    let context = context.unwrap_or(0).min(MAX_CONTEXT);
    let query = Query { regex, context, files_only: files_only == Some(true) };
    let filter = glob.filter(|glob| !glob.is_empty()).map(|it| Filter::new(&it)).transpose()?;
    let given = path.as_deref().unwrap_or(".");
    let start = paths::readable(call, given)?;
    let mut search = Search::new(call)?;
    let mut is_any_let_through = filter.is_none() || !start.is_dir();
    if start.is_dir() {
        search.walk(&start, None, |search, entry| {
            let wanted = entry.file_type().is_some_and(|kind| kind.is_file())
                && !holds_secrets(entry.file_name())
                && filter.as_ref().is_none_or(|it| it.takes(entry.path(), [&start, &search.root]));
            is_any_let_through |= wanted;
            if wanted && search_file(search, &query, entry.path()).is_err() {
                search.missed += 1;
            }
        });
    } else {
        match search_file(&mut search, &query, &start) {
            Ok(Content::Binary { size }) => return Err(open::binary_failure(given, size)),
            Err(failure) if !call.stop.is_cancelled() => return Err(failure),
            _ => {}
        }
    }
    search.finish(if is_any_let_through { NO_MATCH } else { NO_FILE })
}

impl Filter {
    fn new(glob: &str) -> Result<Self, String> {
        let pattern = glob.strip_prefix('!').unwrap_or(glob);
        let is_negated = pattern.len() < glob.len();
        let folders = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        let matcher = super::glob::compile("glob", &format!("{folders}{pattern}"))?;
        Ok(Self { matcher, is_negated })
    }

    /// A pattern with a slash may start at any of `bases`. A negated one may name a folder.
    fn takes(&self, path: &Path, bases: [&Path; 2]) -> bool {
        let mut inside = bases.into_iter().filter_map(|base| path.strip_prefix(base).ok());
        let is_match = |path: &Path| match self.is_negated {
            true => path.ancestors().any(|above| self.matcher.is_match(above)),
            false => self.matcher.is_match(path),
        };
        inside.any(is_match) != self.is_negated
    }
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

fn search_file(search: &mut Search, query: &Query, path: &Path) -> Result<Content, Failure> {
    let name = search.name(path);
    let failed = |error| paths::failure("read", &name, &error);
    let (file, metadata) = open::regular(path, &name)?;
    let Some(reader) = open::text(file, None, &search.call.stop).map_err(failed)? else {
        return Ok(Content::Binary { size: metadata.len() });
    };
    search_lines(search, query, &name, reader).map_err(failed)?;
    Ok(Content::Text)
}

fn search_lines(
    search: &mut Search,
    query: &Query,
    name: &str,
    mut reader: impl BufRead,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    let mut whole = true;
    let mut is_misread = false;
    // An ASCII pattern matches in most encodings. Other characters, and character classes, need
    // UTF-8.
    let pattern = query.regex.as_str();
    let needs_utf8 = !pattern.is_ascii() || pattern.contains(['.', '\\', '[']);
    // The lines that a match would show before itself, and the last that one shows after itself.
    let (mut waiting, mut shown_until) = (VecDeque::new(), 0);
    for number in 1_usize.. {
        buffer.clear();
        if reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut buffer)? == 0 {
            break;
        }
        let line = buffer.strip_suffix(b"\n").unwrap_or(&buffer);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let found = query.regex.find(line);
        is_misread |= (needs_utf8 || found.is_some()) && str::from_utf8(line).is_err();
        match found {
            Some(_) if query.files_only => {
                let _ = search.add(name);
                break;
            }
            Some(found) => {
                shown_until = number + query.context;
                waiting.push_back(format!("{name}:{number}:{}", excerpt(line, found.start())));
            }
            None if query.context == 0 => {}
            None => waiting.push_back(format!("{name}-{number}-{}", excerpt(line, 0))),
        }
        if number > shown_until {
            waiting.drain(..waiting.len().saturating_sub(query.context));
        } else if waiting.drain(..).try_for_each(|line| search.add(&line)).is_break() {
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
