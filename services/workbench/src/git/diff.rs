//! Reads a diff file by file, in bounded memory. What does not fit is left for a later request.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use planck_protocol::git::{DiffFiles, FileDiff, FilePath, GitError};

use super::Result;
use super::process::{Git, Process};
use crate::shell::running::Sink;

/// How many added and removed lines the first answer has, and how many lines of any kind a part has.
const MAX_LINES: usize = 6_000;
/// An answer ends with the line that reaches this size. A single line is cut here, with a note.
const MAX_BYTES: usize = 1_000_000;
/// In the first answer a file stops before a longer line, so that minified code crowds nothing out.
const LONG_LINE_BYTES: usize = 5_000;

struct Entry {
    diff: FileDiff,
    /// The old path of a renamed file, and then its present one.
    paths: Vec<PathBuf>,
    /// Git shows a file that becomes a link, or the reverse, as a removal and then an addition.
    has_two_sections: bool,
    /// Whether it takes the next line of its diff.
    wants_lines: bool,
    /// How many lines of its diff have gone by.
    seen: usize,
}

/// Deals the output of `git diff-tree -p` out to its files.
struct Splitter {
    entries: Vec<Entry>,
    /// For each section of the output, the index of its entry.
    owners: Vec<usize>,
    sections_begun: usize,
    is_in_header: bool,
    /// How many lines to leave out at the start, if this is for a part.
    resume_at: Option<usize>,
    bytes_left: usize,
    line: Vec<u8>,
    cut_bytes: usize,
}

pub async fn files(git: &Git<'_>, request: &DiffFiles) -> Result<Vec<FileDiff>> {
    let mut entries = list(git, request, &[]).await?;
    let Some(part) = request.part else {
        choose_smallest(&mut entries);
        return Splitter::new(entries, None).read(diff_tree(git, request, &["-p"], &[])).await;
    };
    let Some(Entry { paths, .. }) = entries.get(part.file) else { return Ok(Vec::new()) };
    let git = git.in_folder(git.command(&["rev-parse", "--show-toplevel"]).path().await?);
    // A path also selects the folder that has replaced the file, so there may be more than one.
    let mut selected = list(&git, request, paths).await?;
    let index = selected.iter().position(|entry| entry.paths == *paths).ok_or_else(unreadable)?;
    selected[index].wants_lines = true;
    let patch = diff_tree(&git, request, &["-p", "--text"], paths);
    let mut diffs = Splitter::new(selected, Some(part.resume_at)).read(patch).await?;
    Ok(vec![diffs.swap_remove(index)])
}

fn diff_tree<'a>(
    git: &Git<'a>,
    DiffFiles { base, commit, .. }: &DiffFiles,
    format: &[&str],
    paths: &[PathBuf],
) -> Process<'a> {
    let diff = git.command(&["diff-tree", "-r", "-M", "--ignore-submodules=none"]).args(format);
    diff.args(["--end-of-options", base, commit, "--"]).args(paths)
}

async fn list(git: &Git<'_>, request: &DiffFiles, paths: &[PathBuf]) -> Result<Vec<Entry>> {
    let listing = diff_tree(git, request, &["-z", "--raw", "--numstat"], paths).bytes().await?;
    parse_listing(&listing).ok_or_else(unreadable)
}

/// Git gives the modes and paths of all files, and then their counts in the same order.
fn parse_listing(listing: &[u8]) -> Option<Vec<Entry>> {
    let mut fields = listing.split(|byte| *byte == 0).peekable();
    let mut entries = Vec::new();
    while let Some(raw) = fields.next_if(|field| field.starts_with(b":")) {
        let words: Vec<_> = str::from_utf8(&raw[1..]).ok()?.split(' ').collect();
        let [old_mode, new_mode, _, _, status] = words[..] else { return None };
        let is_renamed = status.starts_with('R');
        let paths = fields.by_ref().take(1 + usize::from(is_renamed));
        let paths: Vec<_> = paths.map(|path| PathBuf::from(OsStr::from_bytes(path))).collect();
        let shown = |path: &PathBuf| FilePath::from(path).to_string();
        let diff = FileDiff {
            path: shown(paths.last()?),
            renamed_from: paths.first().filter(|_| is_renamed).map(shown),
            old_mode: u32::from_str_radix(old_mode, 8).ok()?,
            new_mode: u32::from_str_radix(new_mode, 8).ok()?,
            ..FileDiff::default()
        };
        let has_two_sections = status == "T";
        entries.push(Entry { diff, paths, has_two_sections, wants_lines: false, seen: 0 });
    }
    for Entry { diff, .. } in &mut entries {
        let row = String::from_utf8_lossy(fields.next()?);
        let mut counts = row.split('\t').map(|count| count.parse().ok());
        diff.counts = counts.next()?.zip(counts.next()?);
        if diff.renamed_from.is_some() {
            // Its two paths follow as fields of their own.
            fields.nth(1)?;
        }
    }
    Some(entries)
}

/// Takes the smallest changes first, so that a lock file cannot crowd out the source.
fn choose_smallest(entries: &mut [Entry]) {
    let size = |entry: &Entry| entry.diff.counts.map_or(usize::MAX, |(new, old)| new + old);
    let mut by_size: Vec<_> = entries.iter_mut().collect();
    by_size.sort_by_key(|entry| size(entry));
    let mut total: usize = 0;
    for entry in by_size {
        total = total.saturating_add(size(entry));
        entry.wants_lines = total <= MAX_LINES;
        entry.diff.resume_at = (!entry.wants_lines).then_some(0);
    }
}

fn unreadable() -> GitError {
    GitError::Failed("git's diff could not be read".to_owned())
}

impl Splitter {
    fn new(entries: Vec<Entry>, resume_at: Option<usize>) -> Self {
        let sections = |(index, entry): (usize, &Entry)| {
            std::iter::repeat_n(index, 1 + usize::from(entry.has_two_sections))
        };
        Self {
            owners: entries.iter().enumerate().flat_map(sections).collect(),
            entries,
            sections_begun: 0,
            is_in_header: true,
            resume_at,
            bytes_left: MAX_BYTES,
            line: Vec::new(),
            cut_bytes: 0,
        }
    }

    async fn read(mut self, patch: Process<'_>) -> Result<Vec<FileDiff>> {
        patch.stream(&mut self).await?;
        // Otherwise lines could be shown under another file's name.
        if self.sections_begun != self.owners.len() {
            return Err(unreadable());
        }
        Ok(self.entries.into_iter().map(|entry| entry.diff).collect())
    }

    /// A line of a file's content always has a mark before it, so it cannot pass for a header.
    fn end_line(&mut self) {
        if self.line.starts_with(b"diff --git ") {
            (self.sections_begun, self.is_in_header) = (self.sections_begun + 1, true);
        }
        self.is_in_header &= !self.line.starts_with(b"@@");
        let owner = self.sections_begun.checked_sub(1).and_then(|at| self.owners.get(at));
        let Some(&owner) = owner.filter(|_| !self.is_in_header) else { return };
        let entry = &mut self.entries[owner];
        let number = entry.seen;
        entry.seen += 1;
        if !entry.wants_lines || number < self.resume_at.unwrap_or(0) {
            return;
        }
        let is_enough = match self.resume_at {
            Some(start) => number - start >= MAX_LINES,
            None => self.line.len() > LONG_LINE_BYTES,
        };
        if is_enough || self.bytes_left == 0 {
            (entry.wants_lines, entry.diff.resume_at) = (false, Some(number));
            return;
        }
        let hunks = &mut entry.diff.hunks;
        let size_before = hunks.len();
        for chunk in self.line.utf8_chunks() {
            *hunks += chunk.valid();
            hunks.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
        }
        hunks.push('\n');
        if self.cut_bytes > 0 {
            let _ = writeln!(hunks, "\\ {} more bytes of this line are not shown", self.cut_bytes);
        }
        self.bytes_left = self.bytes_left.saturating_sub(hunks.len() - size_before);
    }
}

impl Sink for Splitter {
    fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = piece.strip_suffix(b"\n").unwrap_or(piece);
            let kept = text.len().min(MAX_BYTES - self.line.len());
            self.line.extend_from_slice(&text[..kept]);
            self.cut_bytes += text.len() - kept;
            if piece.ends_with(b"\n") {
                self.end_line();
                self.line.clear();
                self.cut_bytes = 0;
            }
        }
    }
}
