//! Plain copies of the files that an undo or a redo replaces or removes. No rule can tell every
//! only copy from a turn's own work, and a redo is possible only until the next prompt.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags, openat};

use super::change::{Change, Entry};
use super::disk::locate;
use super::objects::Repository;
use crate::Workspace;
use crate::session::Folder;

/// It has a folder for each of the session's undos and redos that had something to rescue.
pub(crate) fn rescued_from(workspace: &Workspace, session: &str) -> PathBuf {
    root(workspace).join(session)
}

/// Apart from the checkpoints, which a person may delete.
fn root(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("undone")
}

/// Copies the contents that `steps` would leave in no file. Gives the folder, if there are any.
pub(crate) fn rescue(
    repository: &Repository,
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
    let folder = rescued_from(&repository.workspace, session).join(time);
    repository.workspace.private_folder(&folder)?;
    // It may have failed on a full disk, which half a copy would only fill more.
    copy(repository, &lost, &folder).inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
    Ok(Some(folder))
}

fn copy(repository: &Repository, steps: &[&Change], target: &Path) -> io::Result<()> {
    let mut reader = repository.reader();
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

/// By age alone, since the undo has said how long they stay.
pub(super) fn drop_old(workspace: &Workspace, oldest: SystemTime) -> io::Result<()> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    for session in entries(&root(workspace)).map(|entry| entry.path()) {
        for copies in entries(&session) {
            let about = copies.metadata()?;
            if about.is_dir() && about.modified()? < oldest {
                fs::remove_dir_all(copies.path())?;
            }
        }
        // Only an empty one goes.
        let _ = fs::remove_dir(session);
    }
    Ok(())
}
