//! The git-ignored files that a worker has made. No commit holds them, so they are kept apart.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ignore::WalkBuilder;
use planck_protocol::git::clone::{KEPT, MAX_KEPT_BYTES, MAX_KEPT_FILES};
use planck_protocol::git::{FilePath, GitError};

use super::tree::{StateFile, Tree};
use crate::git::process::Git;
use crate::git::{Result, failed_on, is_cache, is_generated};

const MAX_LISTED: usize = 20;
/// What is in these can be built again, so it is kept last.
const BUILT: [&str; 4] = ["dist", "build", "coverage", "htmlcov"];

/// A folder with nothing but ignored files is one entry, which ends in a slash.
pub async fn entries(git: &Git<'_>) -> Result<Vec<PathBuf>> {
    let list = git.command(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard"]);
    let mut entries = list.arg("--directory").paths().await?;
    entries.sort();
    entries.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(entries)
}

pub async fn list(tree: &Tree<'_>, once: bool) -> Result<Vec<FilePath>> {
    if once && tree.has(StateFile::Warned) {
        return Ok(Vec::new());
    }
    let (all, given) =
        (entries(&tree.git).await?, tree.read_list(StateFile::IgnoredAfterSetup).await?);
    let (top, since) = (tree.git.folder.clone(), tree.ready_since());
    let workers = blocking(move || {
        let is_workers = |entry: &PathBuf| match is_generated(&top.join(entry)) {
            true => !given.contains(entry) && !is_cache(entry),
            false => written_since(&top, entry, since).next().is_some(),
        };
        Ok(all.into_iter().filter(is_workers).take(MAX_LISTED).map(FilePath::from).collect())
    });
    let workers = workers.await?;
    if once {
        tree.write(StateFile::Warned, b"").await?;
    }
    Ok(workers)
}

/// Copies the worker's files to [`KEPT`], the smallest first. Returns how many did not fit.
pub async fn keep(tree: &Tree<'_>) -> Result<usize> {
    let (top, kept, since) = (tree.git.folder.clone(), tree.own.join(KEPT), tree.ready_since());
    let all = entries(&tree.git).await?;
    tree.empty(&kept).await?;
    blocking(move || {
        let mut files = Vec::from_iter(all.iter().flat_map(|it| written_since(&top, it, since)));
        let is_built = |file: &Path| file.iter().any(|name| BUILT.iter().any(|it| name == *it));
        files.sort_by_key(|(file, status)| (is_built(file), status.len()));
        let (mut bytes, mut copied) = (0, 0);
        for (file, status) in files.iter().take(MAX_KEPT_FILES) {
            if bytes + status.len() > MAX_KEPT_BYTES {
                continue;
            }
            bytes += status.len();
            match copy(&top.join(file), &kept.join(file)) {
                Ok(()) => copied += 1,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                Err(error) => return Err(failed_on(file)(error)),
            }
        }
        Ok(files.len() - copied)
    })
    .await
}

/// Puts the files of [`KEPT`] back, except where the commit has a file by now.
pub async fn restore(tree: &Tree<'_>) -> Result<()> {
    let (top, kept) = (tree.git.folder.clone(), tree.own.join(KEPT));
    if !kept.is_dir() {
        return Ok(());
    }
    let tracked = tree.git.command(&["ls-files", "-z"]).paths().await?;
    blocking(move || {
        let tracked = std::collections::HashSet::<_>::from_iter(tracked);
        for (file, _) in written_since(&kept, Path::new(""), SystemTime::UNIX_EPOCH) {
            if !file.ancestors().any(|above| tracked.contains(above)) {
                // A folder of the user's may have taken its place.
                match copy(&kept.join(&file), &top.join(&file)) {
                    Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                        return Err(failed_on(&file)(error));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    })
    .await
}

/// The regular files at or below `entry` that have changed since then, outside generated folders.
/// Their paths are relative to `top`. The change time is used, as `mv` and `tar` keep the other.
pub fn written_since(
    top: &Path,
    entry: &Path,
    since: SystemTime,
) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    let (top, start) = (top.to_owned(), top.join(entry).components().collect::<PathBuf>());
    let is_walked = !start.is_symlink() && !is_generated(&start);
    let mut walker = WalkBuilder::new(start);
    walker.standard_filters(false).filter_entry(|entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        entry.file_name() != ".git" && !(is_folder && is_generated(entry.path()))
    });
    is_walked.then(|| walker.build()).into_iter().flatten().flatten().filter_map(move |entry| {
        let status = entry.metadata().ok().filter(Metadata::is_file)?;
        let changed = Duration::new(status.ctime().max(0) as u64, status.ctime_nsec() as u32);
        let path = entry.path().strip_prefix(&top).ok()?;
        (SystemTime::UNIX_EPOCH + changed > since).then(|| (path.to_owned(), status))
    })
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to).map(drop)
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|crash| GitError::Failed(crash.to_string()))?
}
