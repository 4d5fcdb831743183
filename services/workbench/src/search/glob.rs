//! The `glob` tool.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Search;
use crate::call::{Call, Outcome};
use crate::paths;

const NO_MATCH: &str = "No files match. `*` stays within one folder and `**/` crosses them; git-ignored files are skipped.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Such as src/**/*.{js,ts}
    pattern: String,
    /// Folder to start from
    path: Option<String>,
}

pub fn run(Arguments { pattern, path }: Arguments, call: &Call) -> Outcome {
    let (folder, rest) = split(&pattern);
    if rest.is_empty() {
        return Err(format!("`pattern` must match files. Try `{pattern}**`.").into());
    }
    let matcher = compile("pattern", rest)?;
    let base = path.unwrap_or_default();
    if !base.is_empty() && !paths::readable(call, &base)?.is_dir() {
        return Err(format!("`{base}` is not a folder. Set `path` to one that exists.").into());
    }
    let start = paths::readable(call, &Path::new(&base).join(folder).to_string_lossy())?;
    let depth = (!rest.contains("**")).then(|| rest.split('/').count());
    // As in a shell, a slash at the end asks for folders.
    let wants_folders = rest.trim_end_matches('}').ends_with('/');
    let mut search = Search::new(call)?;
    if start.is_dir() {
        search.walk(&start, depth, |search, entry| {
            let slash = if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
            let Ok(inside) = entry.path().strip_prefix(&start) else { return };
            if (slash.is_empty() || wants_folders)
                && matcher.is_match(format!("{}{slash}", inside.display()))
            {
                let _ = search.add(&(search.name(entry.path()) + slash));
            }
        });
    }
    search.finish(NO_MATCH)
}

/// `field` is the argument that holds the pattern.
pub(super) fn compile(field: &str, pattern: &str) -> Result<GlobSet, String> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    // Unlike a single matcher, a set reports a pattern too large to compile instead of panicking.
    glob.and_then(|glob| GlobSet::new([glob])).map_err(|error| {
        let reason = error.kind();
        format!(
            "`{field}` is not a valid glob: {reason}. Put `\\` before a literal bracket or brace."
        )
    })
}

/// Splits off the leading folders that have no wildcard: only the last of them needs walking.
fn split(pattern: &str) -> (&str, &str) {
    let wildcard = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
    pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |at| at + 1))
}
