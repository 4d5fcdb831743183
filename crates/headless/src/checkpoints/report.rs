//! Changes as people read them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::time::{Duration, Instant};

use planck_store::change::{Change, Checkpoint, Entry, Uncertainty, display_path, parent_folders};
use planck_vault::is_dotenv;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use super::git::repository_of;
use super::objects::{CheckpointStore, Reader};

/// A larger file gets no diff. A whole turn's diff stops after the file that takes it past this
/// size.
const MAX_DIFF_BYTES: u64 = 1 << 20;
/// After this, a coarser diff is good enough.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
/// The end of a turn waits for the line counts, so only the first files of a large change get them.
const MAX_COUNTED_FILES: usize = 100;
const MAX_COUNTED_BYTES: u64 = 4 << 20;

/// What the work on one prompt did to the workspace.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TurnChanges {
    /// The id of the prompt's message.
    pub message_id: u64,
    /// By path. A folder is listed only if nothing in it is.
    pub files: Vec<ChangedFile>,
    /// Why some or all of its changes are not listed, and cannot be undone.
    pub problem: Option<String>,
}

/// One path of [`TurnChanges`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChangedFile {
    /// Relative to the workspace. A folder's ends in `/`, and a byte that is not UTF-8 is `\xNN`.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
    /// Its path before a rename.
    pub from: Option<String>,
    /// The lines added and removed, if they were counted.
    pub lines: Option<(usize, usize)>,
    /// Why an undo will leave it alone.
    pub warning: Option<String>,
}

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed,
}

/// A path that an undo or a redo leaves as it is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeptFile {
    /// Relative to the workspace.
    pub path: String,
    /// Why the path is left as it is.
    pub reason: String,
    /// Whether [`overwrite`](crate::UndoOptions::overwrite) would restore it.
    pub can_overwrite: bool,
    /// Whether its change is known not to be the turn's, so that there is nothing to take back.
    pub is_foreign: bool,
}

pub(super) fn kept(path: &str, reason: &str, can_overwrite: bool) -> KeptFile {
    KeptFile {
        path: display_path(path),
        reason: reason.to_owned(),
        can_overwrite,
        is_foreign: false,
    }
}

impl TurnChanges {
    /// From the checkpoints of one prompt.
    pub(crate) fn of(message_id: u64, checkpoints: &[Checkpoint]) -> Self {
        let problem = checkpoints.iter().find_map(|checkpoint| checkpoint.problem.clone());
        Self { message_id, files: listed(&Change::merged(checkpoints)), problem }
    }
}

pub(crate) fn listed(changes: &[Change]) -> Vec<ChangedFile> {
    let describe = |(change, from): (&Change, Option<&Change>)| {
        let kind = match (&change.before, &change.after) {
            _ if from.is_some() => ChangeKind::Renamed,
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let unsaved = change.entries().find_map(|entry| match entry {
            Entry::Unsaved(why) => Some(why.explained()),
            _ => None,
        });
        ChangedFile {
            path: label(change),
            kind,
            from: from.map(label),
            lines: change.lines.filter(|_| from.is_none()),
            warning: unsaved.or(change.uncertainty.map(Uncertainty::explained)).map(str::to_owned),
        }
    };
    paired(&summarised(changes)).into_iter().map(describe).collect()
}

/// `changes`, with everything in a `.git` folded into one change.
fn summarised(changes: &[Change]) -> Vec<Change> {
    let mut all = BTreeMap::new();
    for change in changes {
        match repository_of(&change.path) {
            Some(git) if git != change.path => {
                let folder = Some(Entry::Folder { mode: 0 });
                let whole = || Change {
                    uncertainty: change.uncertainty,
                    ..Change::new(git, folder.clone(), folder.clone())
                };
                all.entry(git).or_insert_with(whole);
            }
            _ => drop(all.insert(&*change.path, change.clone())),
        }
    }
    all.into_values().collect()
}

fn label(change: &Change) -> String {
    display_path(&change.path) + if change.entries().all(Entry::is_folder) { "/" } else { "" }
}

/// The changes worth showing, each with the deletion that makes it a rename.
fn paired(changes: &[Change]) -> Vec<(&Change, Option<&Change>)> {
    let parents: HashSet<_> =
        changes.iter().flat_map(|change| parent_folders(&change.path)).collect();
    let is_implied = |change: &Change| {
        let comes_or_goes = change.entries().count() == 1;
        comes_or_goes && change.entries().all(Entry::is_folder) && parents.contains(&*change.path)
    };
    let visible =
        || changes.iter().filter(|it| !it.is_foreign() && !it.is_companion() && !is_implied(it));
    let mut deleted = HashMap::<_, Vec<_>>::new();
    for change in visible().rev().filter(|change| change.after.is_none()) {
        deleted.entry(change.before.as_ref().and_then(Entry::content)).or_default().push(change);
    }
    let mut pairs = Vec::new();
    for change in visible() {
        let content = change.after.as_ref().and_then(Entry::content);
        let is_new = change.before.is_none() && content.is_some();
        pairs.push((change, deleted.get_mut(&content).filter(|_| is_new).and_then(Vec::pop)));
    }
    let sources: HashSet<_> = pairs.iter().filter_map(|(_, from)| Some(&(*from)?.path)).collect();
    pairs.retain(|(change, _)| !sources.contains(&change.path));
    pairs
}

pub(super) fn count_lines(store: &CheckpointStore, changes: &mut [Change]) {
    let (mut reader, mut bytes) = (store.reader(), 0);
    let deadline = Instant::now() + DIFF_TIMEOUT;
    let has_text = |change: &&mut Change| {
        repository_of(&change.path).is_none() && change.entries().any(|it| it.blob().is_some())
    };
    for change in changes.iter_mut().filter(has_text).take(MAX_COUNTED_FILES) {
        bytes += change.entries().filter_map(Entry::blob).map(|(_, size)| size).sum::<u64>();
        if bytes > MAX_COUNTED_BYTES {
            return;
        }
        if let Ok(Ok([old, new])) = texts(&mut reader, change) {
            let diff = TextDiff::configure().deadline(deadline).diff_lines(&old, &new);
            let count = |tag| diff.iter_all_changes().filter(|line| line.tag() == tag).count();
            change.lines = Some((count(ChangeTag::Insert), count(ChangeTag::Delete)));
        }
    }
}

/// The old and new text of `change`, or why they are not shown.
fn texts(reader: &mut Reader, change: &Change) -> io::Result<Result<[String; 2], &'static str>> {
    let mut texts = [String::new(), String::new()];
    for (text, entry) in texts.iter_mut().zip([&change.before, &change.after]) {
        *text = match entry {
            None | Some(Entry::Folder { .. }) => String::new(),
            Some(Entry::Unsaved(why)) => return Ok(Err(why.explained())),
            Some(Entry::Link { target }) => format!("a link to {}\n", display_path(target)),
            Some(Entry::File { size, .. }) if *size > MAX_DIFF_BYTES => {
                return Ok(Err("it is over 1 MB"));
            }
            Some(Entry::File { blob, .. }) => match reader.read(blob)? {
                bytes if bytes.contains(&0) => return Ok(Err("it is not text")),
                bytes => String::from_utf8_lossy(&bytes).into_owned(),
            },
        };
    }
    Ok(Ok(texts))
}

/// The unified diff of the file with this path, or of all. `None` if there is no such file.
pub(crate) fn diff(
    store: &CheckpointStore,
    changes: &[Change],
    path: Option<&str>,
    mask: impl Fn(&str) -> String,
) -> io::Result<Option<String>> {
    let holds_keys = |change: &Change| {
        change.is_private
            || repository_of(&change.path).is_some()
            || change.path.rsplit('/').take(1).any(|it| is_dotenv(it.as_ref()))
    };
    let keys = changes.iter().filter(|change| holds_keys(change)).flat_map(Change::entries);
    let keys: HashSet<_> = keys.filter_map(Entry::content).collect();
    let changes = summarised(changes);
    let mut wanted = paired(&changes);
    wanted.retain(|(change, _)| path.is_none_or(|path| path == mask(&label(change))));
    let (mut reader, mut diff) = (store.reader(), String::new());
    for (done, (change, from)) in wanted.iter().enumerate() {
        if diff.len() as u64 > MAX_DIFF_BYTES {
            diff += &format!("[{} more files; ask for each by its path]\n", wanted.len() - done);
            break;
        }
        diff += &mask(&header(change, *from));
        let is_secret = holds_keys(change)
            || change.entries().filter_map(Entry::content).any(|blob| keys.contains(blob));
        diff += &match from {
            Some(_) => String::new(),
            None if is_secret => "Not shown: it may hold secrets.\n".to_owned(),
            // Mask before diffing, since a hunk could hold only part of a secret.
            None => match texts(&mut reader, change)?.map(|sides| sides.map(|it| mask(&it))) {
                Err(why) => format!("Not shown: {why}.\n"),
                Ok([old, new]) => {
                    let lines = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, &new);
                    lines.unified_diff().to_string()
                }
            },
        };
    }
    Ok((path.is_none() || !wanted.is_empty()).then_some(diff))
}

fn header(change: &Change, from: Option<&Change>) -> String {
    let source = from.unwrap_or(change);
    let name = |side: &str, change: &Change, entry: &Option<Entry>| match label(change) {
        _ if entry.is_none() => "/dev/null".to_owned(),
        path if path.contains(char::is_control) => format!("{:?}", format!("{side}/{path}")),
        path => format!("{side}/{path}"),
    };
    let (old, new) = (name("a", source, &source.before), name("b", change, &change.after));
    let modes = [&source.before, &change.after].map(|entry| match entry {
        Some(Entry::File { mode, .. } | Entry::Folder { mode }) => Some(*mode),
        _ => None,
    });
    let modes = match modes {
        [Some(old), Some(new)] if old != new => format!("old mode {old:04o}\nnew mode {new:04o}\n"),
        _ => String::new(),
    };
    format!("{modes}--- {old}\n+++ {new}\n")
}
