//! The `glob` tool.

use globset::GlobBuilder;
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
}

pub fn run(Arguments { pattern }: Arguments, call: &Call) -> Outcome {
    let (folder, rest) = split(&pattern);
    if rest.is_empty() || rest.ends_with('/') {
        return Err(format!("`pattern` must match files. Try `{pattern}**`.").into());
    }
    let glob = GlobBuilder::new(rest).literal_separator(true).empty_alternates(true).build();
    let glob = glob.map_err(|error| bad_pattern(error.kind()))?;
    // Unlike a single matcher, a set reports a pattern too large to compile instead of panicking.
    let matcher = globset::GlobSet::new([glob]).map_err(|error| bad_pattern(error.kind()))?;
    let start = paths::readable(call, folder)?;
    let depth = (!rest.contains("**")).then(|| rest.split('/').count());
    let mut search = Search::new(call)?;
    if start.is_dir() {
        search.walk(&start, depth, |search, entry| {
            if entry.path().strip_prefix(&start).is_ok_and(|inside| matcher.is_match(inside)) {
                let _ = search.add(&search.name(entry.path()));
            }
        });
    }
    search.finish(NO_MATCH)
}

/// Splits off the leading folders that have no wildcard: only the last of them needs walking.
fn split(pattern: &str) -> (&str, &str) {
    let wildcard = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
    pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |at| at + 1))
}

fn bad_pattern(reason: &globset::ErrorKind) -> String {
    format!("`pattern` is not a valid glob: {reason}. Put `\\` before a literal bracket or brace.")
}
