//! Takes changes back. A plan is itself a list of changes, so taking that back is the redo.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{self, AtFlags, Gid, Mode, Uid};
use rustix::io::Errno;

use super::change::{Change, Doubt, Entry, above, shown, unspell};
use super::disk::{locate, look};
use super::objects::{Reader, Repository};
use super::report::{KeptFile, kept};
use crate::UndoOptions;
use crate::session::Folder;

/// Beside the file that it is to replace. One name will do, as one process restores at a time.
const DRAFT: &str = ".planck-undo.tmp";
const CHANGED_SINCE: &str = "it has changed since";
const NAMESAKE: &str = "its name differs only in case from one that is to stay";
const ONLY_COPY: &str = "it has the content of a file that was not restored";

#[derive(Default)]
pub(crate) struct Plan {
    /// From each path as it is now, which is stored, to what it is to be.
    pub steps: Vec<Change>,
    pub kept: Vec<KeptFile>,
}

struct Restoration<'a> {
    repository: &'a Repository,
    reader: Reader<'a>,
    failed: BTreeMap<String, io::Error>,
    /// The contents that could not be put back.
    unrestored: HashSet<&'a str>,
}

impl Plan {
    /// `None` if the earlier contents are not in this repository.
    pub fn to_reverse(
        changes: &[Change],
        options: &UndoOptions,
        repository: &Repository,
    ) -> io::Result<Option<Self>> {
        let stored = repository.blobs()?;
        let mut wanted = changes.iter().filter_map(|change| change.before.as_ref()?.blob());
        if !wanted.all(|(blob, _)| stored.contains(blob)) {
            return Ok(None);
        }
        let (mut plan, mut importer, mut unrestored) =
            (Self::default(), repository.importer(), HashSet::new());
        let mut standing = HashSet::new();
        let parents: HashSet<_> = changes.iter().flat_map(|change| above(&change.path)).collect();
        let is_named = |path: &str| options.overwrite.contains(&shown(path));
        for change in changes {
            let Change { path, before, .. } = change;
            let current = look(repository.root(), path, Some(&mut importer), None)?;
            let step = Change::new(path, current.map(|seen| seen.entry), before.clone());
            if step.before == step.after && !step.entries().any(Entry::is_unsaved) {
                standing.extend(before.is_some().then(|| path.to_lowercase()));
                continue;
            }
            let Some(objection) = objection(change, &step, options.force, is_named(path)) else {
                plan.steps.push(step);
                continue;
            };
            unrestored.extend(before.as_ref().and_then(Entry::content));
            // What is in a folder speaks for it.
            if !(step.entries().all(Entry::is_folder) && parents.contains(&**path)) {
                plan.kept.push(objection);
            }
        }
        importer.finish()?;
        // Where the file system ignores case, the two are one file.
        let is_namesake = |step: &mut Change| {
            step.after.is_none() && standing.contains(&step.path.to_lowercase())
        };
        let namesakes = plan.steps.extract_if(.., is_namesake);
        plan.kept.extend(namesakes.map(|step| kept(&step.path, NAMESAKE, false)));
        let is_only_copy = |step: &mut Change| removes(step, &unrestored) && !is_named(&step.path);
        let spared = plan.steps.extract_if(.., is_only_copy);
        plan.kept.extend(spared.map(|step| kept(&step.path, ONLY_COPY, true)));
        Ok(Some(plan))
    }
}

fn objection(change: &Change, step: &Change, force: bool, is_named: bool) -> Option<KeptFile> {
    if let Some(Entry::Unsaved(why)) = step.entries().find(|entry| entry.is_unsaved()) {
        return Some(kept(&step.path, why.explained(), false));
    }
    let reason = match change.doubt {
        _ if is_named => return None,
        Some(doubt @ (Doubt::Foreign | Doubt::OnlyCopy)) => doubt.explained(),
        _ if force => return None,
        Some(doubt) => doubt.explained(),
        None if step.before != change.after => CHANGED_SINCE,
        None => return None,
    };
    Some(kept(&step.path, reason, true))
}

/// The other half of a rename must not go unless the first has come back.
fn removes(step: &Change, contents: &HashSet<&str>) -> bool {
    let content = step.before.as_ref().and_then(Entry::content);
    step.after.is_none() && content.is_some_and(|content| contents.contains(content))
}

/// Takes out the steps that fail, and says why they did. It can be repeated after a crash, and
/// touches nothing that is no longer as the plan found it.
pub(crate) fn apply(repository: &Repository, steps: &mut Vec<Change>) -> Vec<KeptFile> {
    let failed = take(repository, steps);
    steps.retain(|step| !failed.contains_key(&step.path));
    failed.iter().map(|(path, error)| kept(path, &error.to_string(), false)).collect()
}

fn take(repository: &Repository, steps: &[Change]) -> BTreeMap<String, io::Error> {
    let (reader, failed, unrestored) = (repository.reader(), BTreeMap::new(), HashSet::new());
    let mut work = Restoration { repository, reader, failed, unrestored };
    let is_swap = |step: &Change| {
        let sides = step.before.as_ref().zip(step.after.as_ref());
        sides.is_some_and(|(before, after)| before.is_folder() != after.is_folder())
    };
    let swapped: HashSet<_> = steps.iter().filter(|it| is_swap(it)).map(|it| &*it.path).collect();
    let is_in_the_way = |step: &Change| {
        is_swap(step) || step.after.is_none() && above(&step.path).any(|it| swapped.contains(it))
    };
    for step in steps {
        if let Some(Entry::Folder { mode }) = step.before {
            let _ = work.set_folder_mode(&step.path, mode | 0o700);
        }
    }
    for step in steps.iter().rev().filter(|step| is_in_the_way(step)) {
        // A failure shows when its place is to be taken.
        let _ = work.remove(step);
    }
    for step in steps {
        work.attempt(step, |work| work.put(step, is_swap(step)));
    }
    for step in steps.iter().rev() {
        work.attempt(step, |work| match step.after {
            None if removes(step, &work.unrestored) => Err(io::Error::other(ONLY_COPY)),
            None => work.remove(step),
            Some(Entry::Folder { mode }) => work.set_folder_mode(&step.path, mode),
            Some(_) => Ok(()),
        });
    }
    work.failed
}

impl<'a> Restoration<'a> {
    fn attempt(&mut self, step: &'a Change, work: impl FnOnce(&mut Self) -> io::Result<()>) {
        if let Err(error) = work(self) {
            self.unrestored.extend(step.after.as_ref().and_then(Entry::content));
            self.failed.entry(step.path.clone()).or_insert(error);
        }
    }

    fn current(&self, step: &Change) -> io::Result<Option<Entry>> {
        Ok(look(self.repository.root(), &step.path, None, None)?.map(|seen| seen.entry))
    }

    /// A folder that is not empty stays, with the mode that it had.
    fn remove(&self, step: &Change) -> io::Result<()> {
        let Some(current) = self.current(step)? else { return Ok(()) };
        let (folder, name) = locate(self.repository.root(), &step.path, Folder::child)?;
        match step.before {
            Some(Entry::Folder { mode }) if current.is_folder() => {
                match fs::unlinkat(&folder, &name, AtFlags::REMOVEDIR) {
                    Err(Errno::NOTEMPTY | Errno::EXIST) => self.set_folder_mode(&step.path, mode),
                    removed => Ok(removed?),
                }
            }
            _ if step.before == Some(current) => folder.remove_file(name),
            _ => Err(io::Error::other(CHANGED_SINCE)),
        }
    }

    fn put(&mut self, step: &Change, is_swap: bool) -> io::Result<()> {
        let Some(wanted) = &step.after else { return Ok(()) };
        let (folder, name) = locate(self.repository.root(), &step.path, Folder::make)?;
        if wanted.is_folder() {
            return folder.make(name).map(drop);
        }
        let _ = folder.remove_file(DRAFT);
        let placed =
            self.draft(&folder, &name, wanted).and_then(|()| match self.current(step)? {
                current if current == step.after => Ok(()),
                Some(Entry::Folder { .. }) => {
                    Err(io::Error::other("a folder with files is in its place"))
                }
                current if current == step.before || is_swap && current.is_none() => {
                    Ok(fs::renameat(&folder, DRAFT, &folder, &name)?)
                }
                _ => Err(io::Error::other(CHANGED_SINCE)),
            });
        let _ = folder.remove_file(DRAFT);
        placed
    }

    fn draft(&mut self, folder: &Folder, name: &OsStr, entry: &Entry) -> io::Result<()> {
        if let Entry::Link { target } = entry {
            fs::symlinkat(unspell(target), folder, DRAFT)?;
        } else if let Entry::File { mode, blob, .. } = entry {
            let mut file = folder.create(DRAFT)?.ok_or(io::ErrorKind::AlreadyExists)?;
            file.set_permissions(Permissions::from_mode(0o600))?;
            file.write_all(&self.reader.read(blob)?)?;
            let owner =
                fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).or(fs::fstat(folder))?;
            // Only root can give a file away, and only then is there a need.
            let (user, group) = (Uid::from_raw(owner.st_uid), Gid::from_raw(owner.st_gid));
            let _ = fs::fchown(&file, Some(user), Some(group));
            file.set_permissions(Permissions::from_mode(*mode))?;
            file.sync_all()?;
        }
        Ok(())
    }

    fn set_folder_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        let (folder, name) = locate(self.repository.root(), path, Folder::child)?;
        Ok(fs::fchmod(folder.child(name)?, Mode::from_raw_mode(mode as _))?)
    }
}
