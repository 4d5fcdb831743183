//! What a turn did to one path. The JSON is a stored format: add to it, change nothing.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::{Deserialize, Serialize};

/// What SQLite adds to a database's name for its other files.
pub(super) const DATABASE_SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// What one stretch of work changed. A prompt has several if its turn was resumed or woken again.
pub(crate) struct Checkpoint {
    /// The id of the prompt's message.
    pub prompt: u64,
    pub opened_at: i64,
    pub changes: Vec<Change>,
    /// Why its changes are not known.
    pub problem: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Change {
    /// From the workspace, as [`spell`] gives it.
    pub(super) path: String,
    pub(super) before: Option<Entry>,
    pub(super) after: Option<Entry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) doubt: Option<Doubt>,
    /// Added and removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) lines: Option<(usize, usize)>,
    /// It is ignored, or a copy of what is, and so may hold secrets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_private: bool,
    /// That of its repository, before the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) head: Option<Head>,
    /// Among the stored steps of an undo, this is no step: it says why the path is left as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) kept_because: Option<String>,
}

/// Where a repository's `HEAD` was.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    /// The top of its work tree, from the workspace.
    pub top: String,
    /// Empty before the first commit.
    pub at: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    File {
        mode: u32,
        size: u64,
        blob: String,
    },
    Link {
        target: String,
    },
    Folder {
        mode: u32,
    },
    /// Something is there, of which no copy is kept, nor of what it holds.
    Unsaved(Unsaved),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unsaved {
    Ignored,
    Large,
    Unreadable,
    Special,
    /// A file that did not fit beside the smaller ones.
    NoRoom,
    /// A folder that did not fit, for the number of its files.
    Crowded,
}

/// Why taking a change back might destroy more than the turn's work.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Doubt {
    /// No tool of the session was at work on it when it changed.
    Foreign,
    /// The turn changed it, and so did someone else.
    Shared,
    /// It may have been moved from a place that has no checkpoint.
    OnlyCopy,
    /// Another session was at work too.
    Contested,
    /// It changed after the turn, while a background job ran that did not soon finish.
    DuringJob,
    /// It changed after the turn, beside a job that soon finished but did not name it.
    AfterTurn,
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_unsaved(&self) -> bool {
        matches!(self, Self::Unsaved(_))
    }

    /// Whether it was left out by a rule or for room, and could be copied on demand.
    pub fn is_omitted(&self) -> bool {
        matches!(self, Self::Unsaved(Unsaved::Ignored | Unsaved::NoRoom | Unsaved::Crowded))
    }

    /// With its size.
    pub fn blob(&self) -> Option<(&str, u64)> {
        if let Self::File { blob, size, .. } = self { Some((blob, *size)) } else { None }
    }

    /// What tells that a file is another's copy. Empty files are not.
    pub fn content(&self) -> Option<&str> {
        self.blob().filter(|(_, size)| *size > 0).map(|(blob, _)| blob)
    }
}

impl Change {
    pub(super) fn new(path: &str, before: Option<Entry>, after: Option<Entry>) -> Self {
        Self { path: path.to_owned(), before, after, ..Self::default() }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().chain(&self.after)
    }

    /// Whether nothing shows it to be the turn's work.
    pub(super) fn is_foreign(&self) -> bool {
        matches!(self.doubt, Some(Doubt::Foreign | Doubt::DuringJob | Doubt::AfterTurn))
    }

    /// Whether it is no change, but only says how a file was beside another of its database.
    pub(super) fn is_companion(&self) -> bool {
        self.before == self.after && self.entries().all(|entry| entry.blob().is_some())
    }

    /// The net changes of `checkpoints`, which are oldest first, by path.
    pub fn merged(checkpoints: &[Checkpoint]) -> Vec<Self> {
        let mut merged = BTreeMap::<&str, Self>::new();
        for next in checkpoints.iter().flat_map(|checkpoint| &checkpoint.changes) {
            match merged.get_mut(&*next.path) {
                Some(change) if change.is_foreign() == next.is_foreign() => {
                    let gap = (change.after != next.before).then_some(Doubt::Shared);
                    change.doubt = change.doubt.or(next.doubt).or(gap);
                    change.is_private |= next.is_private;
                    (change.after, change.lines) = (next.after.clone(), None);
                }
                // It will show as a gap, or as a change since.
                Some(_) if next.is_foreign() => {}
                _ => drop(merged.insert(&next.path, next.clone())),
            }
        }
        let matters = |change: &&Self| {
            change.before != change.after || change.entries().any(Entry::is_unsaved)
        };
        let sets: HashSet<_> =
            merged.values().filter(matters).map(|it| main_file(&it.path).to_owned()).collect();
        merged.into_values().filter(|change| sets.contains(main_file(&change.path))).collect()
    }
}

/// Any name as text. A byte that is not UTF-8 becomes NUL, which no name has, and two hex digits.
pub(super) fn spell(name: &OsStr) -> String {
    let mut text = String::new();
    for chunk in name.as_bytes().utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\0{byte:02x}")));
    }
    text
}

pub(super) fn unspell(text: &str) -> OsString {
    let mut pieces = text.split('\0');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(digits, 16));
        bytes.extend(rest.bytes());
    }
    OsString::from_vec(bytes)
}

/// As people read it and name it.
pub(super) fn shown(path: &str) -> String {
    path.replace('\0', "\\x")
}

/// The folders that `path` is in, the nearest first.
pub(super) fn above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

/// The database that `path` is a file of. Any other path is its own.
pub(super) fn main_file(path: &str) -> &str {
    DATABASE_SUFFIXES.iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path)
}
