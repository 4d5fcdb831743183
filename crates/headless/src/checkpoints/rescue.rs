//! Saves plain copies of the files that an undo or a redo replaces or removes. No rule can
//! recognise every file that is someone's only copy, and a redo is possible only until the next
//! prompt.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use planck_config::{Folder, Workspace, private};
use planck_store::change::{Change, Entry};
use rustix::fs::{Mode, OFlags, openat};

use super::disk::locate;
use super::objects::CheckpointStore;

/// The session's folder of copies, with a subfolder for each undo or redo that saved any.
pub(crate) fn rescued_from(workspace: &Workspace, session: &str) -> PathBuf {
    root(workspace).join(session)
}

/// Separate from the checkpoints' folder, which a user may delete.
fn root(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("undone")
}

/// Copies the contents that `steps` would leave in no file. Returns the folder, if there are any.
pub(crate) fn back_up_overwritten(
    store: &CheckpointStore,
    session: &str,
    steps: &[Change],
) -> io::Result<Option<PathBuf>> {
    let staying: HashSet<_> = steps.iter().filter_map(|it| it.after.as_ref()?.content()).collect();
    let is_lost = |step: &&Change| {
        step.before.as_ref().and_then(Entry::content).is_some_and(|it| !staying.contains(it))
    };
    let lost: Vec<_> = steps.iter().filter(is_lost).collect();
    if lost.is_empty() {
        return Ok(None);
    }
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string();
    let folder = rescued_from(&store.workspace, session).join(time);
    private::folder(&folder)?;
    // The disk may be full, so do not leave a partial copy behind.
    copy(store, &lost, &folder).inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
    Ok(Some(folder))
}

fn copy(store: &CheckpointStore, steps: &[&Change], target: &Path) -> io::Result<()> {
    let mut reader = store.reader();
    for step in steps {
        let Some(Entry::File { mode, blob, .. }) = &step.before else { continue };
        let (folder, name) = locate(target, &step.path, Folder::make)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file =
            openat(&folder, &name, flags, Mode::from_raw_mode(((mode & 0o777) | 0o600) as _))?;
        reader.copy(blob, &mut File::from(file))?;
    }
    Ok(())
}

pub(super) fn erase(workspace: &Workspace, session: &str) -> io::Result<()> {
    match fs::remove_dir_all(rescued_from(workspace, session)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        erased => erased,
    }
}

/// Deletes by age alone, since the undo has told the user how long the copies are kept.
pub(super) fn drop_old(workspace: &Workspace, oldest: SystemTime) -> io::Result<()> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    for session in entries(&root(workspace)).map(|entry| entry.path()) {
        for copies in entries(&session) {
            let metadata = copies.metadata()?;
            if metadata.is_dir() && metadata.modified()? < oldest {
                fs::remove_dir_all(copies.path())?;
            }
        }
        // Only an empty one goes.
        let _ = fs::remove_dir(session);
    }
    Ok(())
}
