//! What a turn did to one path. The JSON is a stored format: add to it, change nothing.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::{Deserialize, Serialize};

/// What SQLite adds to a database's name for its other files.
pub const DATABASE_SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// The changes of one stretch of work. A prompt has several if its turn was resumed or woken again.
pub struct Checkpoint {
    /// The id of the prompt's message.
    pub prompt: u64,
    pub opened_at: i64,
    pub changes: Vec<Change>,
    /// Why its changes are not known.
    pub problem: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the workspace, as [`encode_path`] returns it.
    pub path: String,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    #[serde(rename = "doubt", default, skip_serializing_if = "Option::is_none")]
    pub uncertainty: Option<Uncertainty>,
    /// The numbers of lines added and removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<(usize, usize)>,
    /// The file is ignored, or is a copy of an ignored file, and so may hold secrets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
    /// The `HEAD` of the file's repository before the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<Head>,
    /// If set in an undo's stored steps, this entry is not a step: it records why the path was
    /// skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_because: Option<String>,
}

/// Where a repository's `HEAD` was.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The root of the work tree, relative to the workspace.
    pub top: String,
    /// Empty before the first commit.
    pub at: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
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
    /// The path exists, but neither it nor its contents were copied.
    Unsaved(Unsaved),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unsaved {
    Ignored,
    Large,
    Unreadable,
    Special,
    /// A file that did not fit beside the smaller ones.
    NoRoom,
    /// A folder that did not fit because it has too many files.
    Crowded,
}

/// Why undoing a change might destroy more than the turn's own work.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Uncertainty {
    /// None of the session's tools was running on the path when it changed.
    Foreign,
    /// The turn changed it, and so did someone else.
    Shared,
    /// The file may have been moved here from a place that has no checkpoint.
    OnlyCopy,
    /// Another session was at work too.
    Contested,
    /// It changed after the turn, while a background job ran that did not soon finish.
    DuringJob,
    /// It changed after the turn, during a short background job whose command did not name it.
    AfterTurn,
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_unsaved(&self) -> bool {
        matches!(self, Self::Unsaved(_))
    }

    /// Whether the entry was skipped by an ignore rule or a limit, and could be copied on demand.
    pub fn is_omitted(&self) -> bool {
        matches!(self, Self::Unsaved(Unsaved::Ignored | Unsaved::NoRoom | Unsaved::Crowded))
    }

    /// The file's blob id and size.
    pub fn blob(&self) -> Option<(&str, u64)> {
        if let Self::File { blob, size, .. } = self { Some((blob, *size)) } else { None }
    }

    /// The blob id by which copies and renames are detected. None for an empty file.
    pub fn content(&self) -> Option<&str> {
        self.blob().filter(|(_, size)| *size > 0).map(|(blob, _)| blob)
    }
}

impl Change {
    pub fn new(path: &str, before: Option<Entry>, after: Option<Entry>) -> Self {
        Self { path: path.to_owned(), before, after, ..Self::default() }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().chain(&self.after)
    }

    /// Whether there is no evidence that the turn made this change.
    pub fn is_foreign(&self) -> bool {
        matches!(
            self.uncertainty,
            Some(Uncertainty::Foreign | Uncertainty::DuringJob | Uncertainty::AfterTurn)
        )
    }

    /// Whether this is an unchanged file, recorded because another file of its database changed.
    pub fn is_companion(&self) -> bool {
        self.before == self.after && self.entries().all(|entry| entry.blob().is_some())
    }

    /// The net changes of `checkpoints`, which are oldest first, by path.
    pub fn merged(checkpoints: &[Checkpoint]) -> Vec<Self> {
        let mut merged = BTreeMap::<&str, Self>::new();
        for next in checkpoints.iter().flat_map(|checkpoint| &checkpoint.changes) {
            match merged.get_mut(&*next.path) {
                Some(change) if change.is_foreign() == next.is_foreign() => {
                    let gap = (change.after != next.before).then_some(Uncertainty::Shared);
                    change.uncertainty = change.uncertainty.or(next.uncertainty).or(gap);
                    change.is_private |= next.is_private;
                    (change.after, change.lines) = (next.after.clone(), None);
                }
                // Skip it: it will show up as a gap between two changes, or as a later change.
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

/// Encodes any file name as text. A byte that is not UTF-8 becomes NUL, which no name contains,
/// followed by two hex digits.
pub fn encode_path(name: &OsStr) -> String {
    let mut text = String::new();
    for chunk in name.as_bytes().utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\0{byte:02x}")));
    }
    text
}

pub fn decode_path(text: &str) -> OsString {
    let mut pieces = text.split('\0');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(digits, 16));
        bytes.extend(rest.bytes());
    }
    OsString::from_vec(bytes)
}

/// An encoded path in the form that people read and type.
pub fn display_path(path: &str) -> String {
    path.replace('\0', "\\x")
}

/// The folders that `path` is in, the nearest first.
pub fn parent_folders(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

/// The main file of the SQLite database that `path` belongs to, or else `path` itself.
pub fn main_file(path: &str) -> &str {
    DATABASE_SUFFIXES.iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path)
}

impl Unsaved {
    pub fn explained(self) -> &'static str {
        match self {
            Self::Ignored => "it is ignored, so no copy was kept",
            Self::Large => "no copy is kept of a file over 50 MB",
            Self::Unreadable => "it could not be read, so no copy was kept",
            Self::Special => "no copy is kept of a socket, a pipe or a device",
            Self::NoRoom => "a checkpoint holds 1 GB, smallest files first",
            Self::Crowded => {
                "a checkpoint holds 100,000 files, so it cannot tell what changes there"
            }
        }
    }
}

impl Uncertainty {
    pub fn explained(self) -> &'static str {
        match self {
            Self::Foreign => "it was changed meanwhile, but not by this session's tools",
            Self::Shared => "someone else has changed it too",
            Self::OnlyCopy => "it may be all that is left of a file that has no checkpoint",
            Self::Contested => "another session was at work too, and the change may be its",
            Self::DuringJob | Self::AfterTurn => {
                "it changed while a background job ran, and the change may be yours"
            }
        }
    }
}
