//! The `grep` and `glob` tools, and the walk and the bounded listing that they share.

pub mod glob;
pub mod grep;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ignore::{DirEntry, WalkBuilder};

use crate::call::{Call, Failure, INTERRUPTED, Outcome, Reply};
use crate::{paths, text};

const MAX_RESULTS: usize = 1000;
const MAX_DURATION: Duration = Duration::from_secs(120);
/// Kept free for the notes that follow the results.
const NOTE_BYTES: usize = 500;
const LISTED_NAMES_BYTES: usize = 150;

/// One search under way.
struct Search<'a> {
    call: &'a Call,
    root: PathBuf,
    results: String,
    count: usize,
    /// Why the results stop short.
    cut: Option<&'static str>,
    /// Files and folders that could not be searched in full.
    missed: usize,
    /// Files in which bytes that are not UTF-8 may have hidden a match, or are shown.
    not_utf8: Vec<String>,
}

impl<'a> Search<'a> {
    fn new(call: &'a Call) -> Result<Self, Failure> {
        let root = paths::resolve(call, ".")?;
        Ok(Self {
            call,
            root,
            results: String::new(),
            count: 0,
            cut: None,
            missed: 0,
            not_utf8: Vec::new(),
        })
    }

    /// Visits every entry under `start`, in order of name. Links are not followed.
    fn walk(
        &mut self,
        start: &Path,
        depth: Option<usize>,
        mut visit: impl FnMut(&mut Self, &DirEntry),
    ) {
        let path_policy = self.call.path_policy.clone();
        let entries = self
            .walker(start)
            .max_depth(depth)
            .filter_entry(move |entry| {
                entry.file_name() != ".git" && path_policy.is_visible(entry.path())
            })
            .sort_by_file_name(Ord::cmp)
            .build();
        let deadline = Instant::now() + MAX_DURATION;
        for entry in entries {
            if self.cut.is_none() && Instant::now() > deadline {
                self.cut = Some("The search stopped after 2 minutes. Search a smaller folder.");
            }
            if self.cut.is_some() || self.call.stop.is_cancelled() {
                return;
            }
            match entry {
                Ok(entry) if entry.depth() == 0 => {}
                Ok(entry) => visit(self, &entry),
                // The other errors are bad lines in ignore files, which git passes over too.
                Err(error) => self.missed += usize::from(error.is_io()),
            }
        }
    }

    /// A folder that is named is searched even if a rule such as `dist/*` ignores all that is in it.
    fn walker(&self, start: &Path) -> WalkBuilder {
        // Inside a repository, a `.gitignore` above its top must not apply.
        let in_repository = start.ancestors().any(|folder| folder.join(".git").exists());
        let mut walker = WalkBuilder::new(start);
        walker.hidden(false).require_git(in_repository).current_dir(&self.root);
        let is_content =
            |entry: DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".git");
        if start != self.root
            && !walker.max_depth(Some(1)).build().skip(1).flatten().any(is_content)
        {
            walker.standard_filters(false);
        }
        walker
    }

    /// A path as results give it: relative to the root if it lies inside.
    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    fn add(&mut self, line: &str) -> ControlFlow<()> {
        let size = self.results.len() + line.len() + 1;
        if self.count == MAX_RESULTS || size + NOTE_BYTES > self.call.max_bytes {
            self.cut = Some("Cut here: there are more results. Narrow the search.");
            return ControlFlow::Break(());
        }
        self.results.extend([line, "\n"]);
        self.count += 1;
        ControlFlow::Continue(())
    }

    fn finish(self, if_empty: &str) -> Outcome {
        let mut results = self.results;
        if self.call.stop.is_cancelled() {
            text::add_note(&mut results, INTERRUPTED);
            return Err(results.into());
        }
        match self.cut {
            Some(reason) => text::add_note(&mut results, reason),
            None if results.is_empty() => results.push_str(if_empty),
            None => {}
        }
        if self.missed > 0 {
            let note = format!("Files or folders that could not be read in full: {}.", self.missed);
            text::add_note(&mut results, &note);
        }
        if !self.not_utf8.is_empty() {
            let count = self.not_utf8.len();
            let names = self.not_utf8.join(", ");
            let listed = text::head(&names, LISTED_NAMES_BYTES);
            let more = if listed.len() < names.len() { "..." } else { "" };
            let note = format!(
                "Files that are not UTF-8, where only ASCII matches: {count} ({listed}{more}). \
                 `read` takes their `encoding`."
            );
            text::add_note(&mut results, &note);
        }
        Ok(Reply::Text(results))
    }
}
