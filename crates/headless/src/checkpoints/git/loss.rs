//! Tells a repository that a turn has destroyed from one that it has only worked in. Undo restores
//! the first, and leaves the second alone.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::checkpoints::disk::locate;
use planck_config::Folder;
use planck_store::change::{Change, Entry};

use super::{packed_refs, repository_of};
use crate::checkpoints::objects::CheckpointStore;
use crate::checkpoints::tree::Tree;
use crate::checkpoints::{MAX_DEPTH, MAX_ENTRIES};

/// A pack index has a header, then for each byte value the number of ids that start with it or a
/// lower one.
const COUNTS_AT: u64 = 8;
const IDS_AT: u64 = COUNTS_AT + 256 * 4;

/// The `.git` paths of the repositories that the turn destroyed.
pub(in crate::checkpoints) fn lost_repositories<'a>(
    store: &CheckpointStore,
    base: &'a Tree,
    now: &Tree,
) -> HashSet<&'a str> {
    let all = base.entries.keys().filter(|path| path.ends_with(".git"));
    let all = all.map(|path| &**path).filter(|path| repository_of(path) == Some(path));
    all.filter(|git| !now.hides(git) && is_lost(store, git, base, now)).collect()
}

fn is_lost(store: &CheckpointStore, git: &str, base: &Tree, now: &Tree) -> bool {
    let gone = base.inside(git).filter(|(path, _)| now.entry(path).is_none() && !now.hides(path));
    let gone: Vec<_> = gone.map(|(path, _)| &path[git.len() + 1..]).collect();
    let is_vital = |name: &&str| {
        let is_submodule = name.starts_with("modules/") && !name.contains("/refs/");
        ["HEAD", "refs", "objects"].contains(name) || is_submodule && name.ends_with("/HEAD")
    };
    if now.entry(git).is_none() || gone.iter().any(is_vital) {
        return true;
    }
    // Packing removes the files of objects too, but keeps every branch's commit.
    let borrows = now.entry(&format!("{git}/objects/info/alternates")).is_some();
    let is_object = |name: &&str| name.starts_with("objects/") && !name.starts_with("objects/info");
    if borrows || !gone.iter().any(is_object) {
        return false;
    }
    let tips = tips(store, git, base);
    tips.is_empty() || !tips.iter().all(|id| has_object(store, git, now, id))
}

/// The commits of the branches, of the stash and of a detached `HEAD`.
fn tips(store: &CheckpointStore, git: &str, tree: &Tree) -> Vec<String> {
    let mut reader = store.reader();
    let mut read = |entry: &Entry| {
        Some(String::from_utf8_lossy(&reader.read(entry.blob()?.0).ok()?).into_owned())
    };
    let is_tip =
        |name: &str| name.starts_with("refs/heads/") || ["refs/stash", "HEAD"].contains(&name);
    let packed = tree.entry(&format!("{git}/packed-refs")).and_then(&mut read).unwrap_or_default();
    let packed = packed_refs(&packed).filter(|(name, _)| is_tip(name));
    let mut tips: BTreeMap<_, _> = packed.map(|(name, id)| (name, id.to_owned())).collect();
    for (path, seen) in tree.inside(git) {
        let name = Some(&path[git.len() + 1..]).filter(|name| is_tip(name));
        tips.extend(name.and_then(|name| Some((name, read(&seen.entry)?.trim().to_owned()))));
    }
    let is_id =
        |id: &String| [40, 64].contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit());
    tips.into_values().filter(is_id).collect()
}

fn has_object(store: &CheckpointStore, git: &str, tree: &Tree, id: &str) -> bool {
    let is_in = |index: &str| {
        let (folder, name) = locate(store.root(), index, Folder::child)?;
        pack_has(&folder.read(name)?, id)
    };
    let packs = format!("{git}/objects/pack");
    let mut indexes = tree.inside(&packs).filter(|(path, _)| {
        path.strip_suffix(".idx").is_some_and(|it| tree.entry(&format!("{it}.pack")).is_some())
    });
    tree.entry(&format!("{git}/objects/{}/{}", &id[..2], &id[2..])).is_some()
        || indexes.any(|(path, _)| is_in(path).unwrap_or(false))
}

/// By a binary search of the pack's index. See gitformat-pack(5).
fn pack_has(index: &File, id: &str) -> io::Result<bool> {
    let (mut count, mut found) = ([0; 4], vec![0; id.len() / 2]);
    index.read_exact_at(&mut count, IDS_AT - 4)?;
    let (mut low, mut high) = (0, u64::from(u32::from_be_bytes(count)));
    while low < high {
        let middle = low.midpoint(high);
        let place = IDS_AT + middle * found.len() as u64;
        index.read_exact_at(&mut found, place)?;
        match hex::encode(&found).as_str().cmp(id) {
            std::cmp::Ordering::Less => low = middle + 1,
            std::cmp::Ordering::Equal => return Ok(true),
            std::cmp::Ordering::Greater => high = middle,
        }
    }
    Ok(false)
}

/// If `changes` deleted a repository and someone has since created a new one there, returns the new
/// one's refs, which would hide the restored ones. Each is returned as a path that must not exist.
pub(in crate::checkpoints) fn later_refs(
    store: &CheckpointStore,
    changes: &[Change],
) -> Vec<Change> {
    let (mut folders, mut found) = (Vec::new(), Vec::new());
    for change in changes.iter().filter(|change| change.after.is_none()) {
        if let Some(git) =
            repository_of(&change.path).filter(|it| &change.path[it.len()..] == "/refs")
        {
            found.push(format!("{git}/packed-refs"));
            folders.push(change.path.clone());
        }
    }
    while let Some(path) = folders.pop().filter(|_| found.len() < MAX_ENTRIES) {
        let opened =
            locate(store.root(), &path, Folder::child).and_then(|(it, name)| it.child(name));
        let Ok(folder) = opened else { continue };
        for (name, is_folder) in folder.entries().into_iter().flatten() {
            let goes_deeper = is_folder && path.matches('/').count() < MAX_DEPTH;
            if goes_deeper { &mut folders } else { &mut found }.push(format!("{path}/{name}"));
        }
    }
    let known: HashSet<_> = changes.iter().map(|change| &change.path).collect();
    found
        .iter()
        .filter(|path| !known.contains(path))
        .map(|it| Change::new(it, None, None))
        .collect()
}
