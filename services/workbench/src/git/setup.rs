//! Separates the set-up command's files from the worker's, and keeps a clean checkout for checks.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use planck_protocol::git::{FilePath, FinishSetup, ListIgnored, OpenCheckout, RemoveCheckout};
use tokio::fs;

use super::process::Git;
use super::repository::Repository;
use super::worktree::{StateFile, Worktree, without};
use super::{Result, failed_on};

const MAX_IGNORED_LISTED: usize = 20;
/// This many paths of the maximum length still fit in one command line.
const PATHS_PER_COMMAND: usize = 25;

pub async fn finish(repository: &Repository<'_>, request: &FinishSetup) -> Result<()> {
    let tree = Worktree::named(repository, &request.name)?;
    let mut excludes = users_excludes(&tree).await?;
    let mut git = tree.enter()?;
    // Unstaged first, or the hard reset would delete the files that set-up has staged.
    git.command(&["reset", "--quiet"]).run().await?;
    git.command(&["reset", "--quiet", "--hard"]).run().await?;
    let added = without(untracked(&git).await?, &tree.read_list(StateFile::BeforeSetup).await?);
    tree.write_list(StateFile::SetupFiles, &added).await?;

    let draft = tree.path(StateFile::ReadyDraft);
    git.excludes = Some(draft.clone());
    excludes.push(b'\n');
    tree.write(StateFile::ReadyDraft, &excludes).await?;
    let visible =
        git.command(&["ls-files", "-z", "--others", "--exclude-standard"]).paths().await?;
    let patterns: Vec<u8> = visible.iter().flat_map(|path| ignore_pattern(path)).collect();
    tree.write(StateFile::SetupPatterns, &patterns).await?;
    excludes.extend(patterns);
    tree.write(StateFile::ReadyDraft, &excludes).await?;
    tree.write_list(StateFile::IgnoredAfterSetup, &ignored(&git).await?).await?;

    // Outside a container the workspace has another path, and git there would prune this work tree.
    tree.write(StateFile::Locked, b"Autopilot works here\n").await?;
    fs::rename(&draft, tree.path(StateFile::Ready)).await.map_err(failed_on(&draft))
}

/// The content of the user's `core.excludesFile`, or nothing if it cannot be read.
async fn users_excludes(tree: &Worktree<'_>) -> Result<Vec<u8>> {
    let setting = tree.repository.git.command(&["config", "--path", "core.excludesFile"]);
    let default = || std::env::home_dir().unwrap_or_default().join(".config/git/ignore");
    let file = setting.optional_path().await?.unwrap_or_else(default);
    Ok(fs::read(tree.folder.join(file)).await.unwrap_or_default())
}

/// A line for an ignore file that matches this path.
fn ignore_pattern(path: &Path) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for byte in path.as_os_str().as_bytes() {
        match byte {
            // A pattern cannot hold a line break.
            b'\n' | b'\r' => pattern.extend(b"[[:cntrl:]]"),
            b'[' | b']' | b'*' | b'?' | b'\\' | b' ' => pattern.extend([b'\\', *byte]),
            _ => pattern.push(*byte),
        }
    }
    pattern.push(b'\n');
    pattern
}

/// The untracked files, ignored ones included. A folder with no tracked file is one entry.
async fn untracked(git: &Git<'_>) -> Result<Vec<PathBuf>> {
    git.command(&["ls-files", "-z", "--others", "--directory"]).paths().await
}

async fn ignored(git: &Git<'_>) -> Result<Vec<PathBuf>> {
    let list = git.command(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard"]);
    list.args(["--directory", "--no-empty-directory"]).paths().await
}

pub async fn list_ignored(
    repository: &Repository<'_>,
    request: &ListIgnored,
) -> Result<Vec<FilePath>> {
    let tree = Worktree::held(repository, &request.worktree).await?;
    if request.once && tree.has(StateFile::Warned) {
        return Ok(Vec::new());
    }
    let all = ignored(&tree.enter()?).await?;
    let workers = without(all, &tree.read_list(StateFile::IgnoredAfterSetup).await?);
    if request.once {
        tree.write(StateFile::Warned, b"").await?;
    }
    Ok(workers.into_iter().take(MAX_IGNORED_LISTED).map(FilePath::from).collect())
}

pub async fn open_checkout(
    repository: &Repository<'_>,
    request: &OpenCheckout,
) -> Result<FilePath> {
    let tree = Worktree::named(repository, &request.name)?;
    if !tree.is_ready() || reuse_checkout(&tree, &request.commit).await.is_err() {
        tree.remove().await?;
        tree.create(&["--detach", &request.commit]).await?;
    }
    tree.write_list(StateFile::BeforeSetup, &untracked(&tree.enter()?).await?).await?;
    tree.project_folder().await
}

/// Undoes the last check and its set-up, but keeps the ignored files that the check built.
async fn reuse_checkout(tree: &Worktree<'_>, commit: &str) -> Result<()> {
    tree.delete(StateFile::Ready)?;
    let git = tree.enter()?;
    // The second `--force` also removes nested repositories.
    let clean = || git.command(&["clean", "--quiet", "--force", "--force", "-d"]);
    for paths in tree.read_list(StateFile::SetupFiles).await?.chunks(PATHS_PER_COMMAND) {
        clean().args(["-x", "--"]).args(paths).run().await?;
    }
    git.command(&["checkout", "--quiet", "--force", "--detach", commit]).run().await?;
    clean().run().await
}

pub async fn remove_checkout(repository: &Repository<'_>, request: &RemoveCheckout) -> Result<()> {
    Worktree::named(repository, &request.name)?.remove().await
}
