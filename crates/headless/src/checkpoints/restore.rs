//! Carries out a plan.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;

use planck_config::Folder;
use planck_store::change::{Change, Entry, decode_path, parent_folders};
use rustix::fs::{self, AtFlags, Gid, Mode, Uid};
use rustix::io::Errno;

use super::disk::{locate, read_entry};
use super::objects::{CheckpointStore, Reader, blob_id};
use super::plan::{CHANGED_SINCE, ONLY_COPY, removes};
use super::report::{KeptFile, kept};

struct Restoration<'a> {
    store: &'a CheckpointStore,
    reader: Reader<'a>,
    failed: BTreeMap<String, io::Error>,
    /// The contents that could not be put back.
    unrestored: HashSet<&'a str>,
}

/// Applies `steps`. Removes those that fail from the list, and returns why they failed. It can be
/// repeated after a crash, and touches no file that has changed since the plan was made.
pub(crate) fn apply(store: &CheckpointStore, steps: &mut Vec<Change>) -> Vec<KeptFile> {
    let failed = apply_steps(store, steps);
    steps.retain(|step| !failed.contains_key(&step.path));
    failed.iter().map(|(path, error)| kept(path, &error.to_string(), false)).collect()
}

/// Returns what [`apply`] would, for steps that have been applied already. It changes no file.
pub(crate) fn verify_applied(store: &CheckpointStore, steps: &mut Vec<Change>) -> Vec<KeptFile> {
    let has_failed = |step: &mut Change| {
        let current = read_entry(store.root(), &step.path, None, None).ok().flatten();
        // A folder that is not empty stays, and that is no failure.
        current.map(|seen| seen.entry) != step.after && !step.entries().all(Entry::is_folder)
    };
    let reason = "it has changed since, or could not be written";
    steps.extract_if(.., has_failed).map(|step| kept(&step.path, reason, false)).collect()
}

/// The temporary name of a file before it is renamed into place. The name is unique to the step, so
/// a step that is repeated after a crash finds its own leftover.
fn draft_name(step: &Change) -> io::Result<String> {
    let digest = blob_id(&serde_json::to_vec(&(&step.path, &step.before, &step.after))?);
    Ok(format!(".planck-undo-{}.tmp", &digest[..24]))
}

fn apply_steps(store: &CheckpointStore, steps: &[Change]) -> BTreeMap<String, io::Error> {
    let reader = store.reader();
    let failed = BTreeMap::new();
    let unrestored = HashSet::new();
    let mut work = Restoration { store, reader, failed, unrestored };
    let is_swap = |step: &Change| {
        let sides = step.before.as_ref().zip(step.after.as_ref());
        sides.is_some_and(|(before, after)| before.is_folder() != after.is_folder())
    };
    let swapped: HashSet<_> = steps.iter().filter(|it| is_swap(it)).map(|it| &*it.path).collect();
    let is_in_the_way = |step: &Change| {
        is_swap(step)
            || step.after.is_none() && parent_folders(&step.path).any(|it| swapped.contains(it))
    };
    for step in steps {
        if let Some(Entry::Folder { mode }) = step.before {
            let _ = work.set_folder_mode(&step.path, mode | 0o700);
        }
    }
    for step in steps.iter().rev().filter(|step| is_in_the_way(step)) {
        // A failure here is reported later, when the replacement cannot be written.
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
        Ok(read_entry(self.store.root(), &step.path, None, None)?.map(|seen| seen.entry))
    }

    /// A folder that is not empty stays, with the mode that it had.
    fn remove(&self, step: &Change) -> io::Result<()> {
        let Some(current) = self.current(step)? else { return Ok(()) };
        let (folder, name) = locate(self.store.root(), &step.path, Folder::child)?;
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
        let (folder, name) = locate(self.store.root(), &step.path, Folder::make)?;
        if wanted.is_folder() {
            return folder.make(name).map(drop);
        }
        let draft = &*draft_name(step)?;
        let _ = folder.remove_file(draft);
        let placed =
            self.draft(&folder, draft, &name, wanted).and_then(|()| match self.current(step)? {
                current if current == step.after => Ok(()),
                Some(Entry::Folder { .. }) => {
                    Err(io::Error::other("a folder with files is in its place"))
                }
                current if current == step.before || is_swap && current.is_none() => {
                    Ok(fs::renameat(&folder, draft, &folder, &name)?)
                }
                _ => Err(io::Error::other(CHANGED_SINCE)),
            });
        let _ = folder.remove_file(draft);
        placed
    }

    fn draft(
        &mut self,
        folder: &Folder,
        draft: &str,
        name: &OsStr,
        entry: &Entry,
    ) -> io::Result<()> {
        if let Entry::Link { target } = entry {
            fs::symlinkat(decode_path(target), folder, draft)?;
        } else if let Entry::File { mode, blob, .. } = entry {
            let mut file = folder.create(draft)?.ok_or(io::ErrorKind::AlreadyExists)?;
            file.set_permissions(Permissions::from_mode(0o600))?;
            self.reader.copy(blob, &mut file)?;
            let owner =
                fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).or(fs::fstat(folder))?;
            // Only root can change a file's owner, and only root needs to.
            let (user, group) = (Uid::from_raw(owner.st_uid), Gid::from_raw(owner.st_gid));
            let _ = fs::fchown(&file, Some(user), Some(group));
            file.set_permissions(Permissions::from_mode(*mode))?;
            file.sync_all()?;
        }
        Ok(())
    }

    fn set_folder_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        let (folder, name) = locate(self.store.root(), path, Folder::child)?;
        Ok(fs::fchmod(folder.child(name)?, Mode::from_raw_mode(mode as _))?)
    }
}
