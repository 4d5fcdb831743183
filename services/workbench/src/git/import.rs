//! Brings a clone's commits into the user's repository. Nothing that a clone says is believed: its
//! objects are hashed and checked here, and so is what they change.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use planck_protocol::git::{
    Change, FilePath, GitError, ImportWork, KeepWork, Obstacle, Position, Prepared,
};

use super::process::Git;
use super::refs::Refs;
use super::repository::Repository;
use super::{Result, failed_on, is_generated};

/// Starts the name of each file in an outbox that holds the content of a Git LFS file.
pub const LFS_PREFIX: &str = "lfs-";
/// The most entries that an [`Obstacle`] lists.
pub const MAX_LISTED: usize = 200;

pub async fn import(repository: &Repository<'_>, request: &ImportWork) -> Result<Prepared<Change>> {
    let ImportWork { bead, outbox, commit, onto, message } = request;
    let git = &repository.git;
    unpack(git, outbox.as_path(), &[commit]).await?;
    let git = &git.in_folder(repository.top());
    let diff = |options: &[&str]| {
        git.command(&["diff-tree", "-r", "-z", "--name-only"]).args(options).args([onto, commit])
    };
    let changed = diff(&["--ignore-submodules=none"]).paths().await?;
    let guarded = listed(changed.iter().filter(|path| repository.is_guarded(path)));
    if !guarded.is_empty() {
        return Ok(Prepared::Blocked(Obstacle::Guarded(guarded)));
    }
    let planted = in_dependencies(git, diff(&["--diff-filter=A"]).paths().await?).await?;
    if !planted.is_empty() {
        return Ok(Prepared::Blocked(Obstacle::Dependencies(listed(&planted))));
    }
    let tip = match changed.is_empty() {
        true => onto.clone(),
        false => git.commit_tree(&format!("{commit}^{{tree}}"), &[onto], message).await?,
    };
    repository.refuse_if_checked_out(&bead.branch).await?;
    Refs::of(bead).set(repository, &Position { tip: tip.clone(), footing: onto.clone() }).await?;
    repository.describe(onto.clone(), tip).await.map(Prepared::Ready)
}

pub async fn keep(repository: &Repository<'_>, request: &KeepWork) -> Result<()> {
    let KeepWork { bead, outbox, position } = request;
    // All its work has landed. The branch may hold that again by now, if it was rejected at once.
    if position.tip == position.footing {
        return Ok(());
    }
    unpack(&repository.git, outbox.as_path(), &[&position.tip, &position.footing]).await?;
    let refs = Refs::of(bead);
    if repository.git.resolve(&refs.own).await.ok().as_ref() != Some(&position.tip) {
        repository.refuse_if_checked_out(&bead.branch).await?;
    }
    refs.set(repository, position).await
}

/// Stores the outbox's objects, and fails unless each of `commits` is then complete.
async fn unpack(git: &Git<'_>, outbox: &Path, commits: &[&String]) -> Result<()> {
    for entry in fs::read_dir(outbox).map_err(failed_on(outbox))?.flatten() {
        let (path, name) = (entry.path(), entry.file_name());
        let command: &[&str] = match name.to_string_lossy() {
            name if name.ends_with(".pack") => &["unpack-objects", "-q", "--strict"],
            name if name.starts_with(LFS_PREFIX) => &["lfs", "clean"],
            _ => continue,
        };
        let file = File::open(&path).map_err(failed_on(&path))?;
        git.command(command).input_from(file).run().await?;
    }
    for commit in commits {
        let is_hash = commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_hash || git.command(&["cat-file", "-t", commit]).text().await? != "commit" {
            return Err(GitError::Failed("the bead's clone names no commit".to_owned()));
        }
    }
    let walk = git.command(&["rev-list", "--quiet", "--objects"]).args(commits);
    walk.args(["--not", "--branches"]).run().await
}

/// The files that lie in a folder of dependencies which the user has installed and git ignores, and
/// the user's ignored `.env` files.
async fn in_dependencies(git: &Git<'_>, added: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let (mut found, mut verdicts) = (Vec::new(), HashMap::new());
    for file in &added {
        let is_dotenv =
            file.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b".env"));
        if is_dotenv && git.folder.join(file).exists() {
            let list =
                git.command(&["ls-files", "--others", "--ignored", "--exclude-standard", "--"]);
            found.extend((!list.arg(file).bytes().await?.is_empty()).then(|| file.clone()));
        }
        let is_installed = |folder: &&Path| {
            let path = git.folder.join(folder);
            !folder.as_os_str().is_empty() && is_generated(&path) && path.is_dir()
        };
        let Some(folder) = file.ancestors().filter(is_installed).last() else { continue };
        if !verdicts.contains_key(folder) {
            let tracked = git.command(&["ls-files", "-z", "--"]).arg(folder).bytes().await?;
            verdicts.insert(folder, tracked.is_empty());
        }
        found.extend(verdicts[folder].then(|| file.clone()));
    }
    Ok(found)
}

pub fn listed<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<FilePath> {
    paths.into_iter().take(MAX_LISTED).map(FilePath::from).collect()
}

/// Does not use `git worktree prune`, which would also drop the user's work trees that lie outside
/// the sandbox. Uses `rm`, because an interrupt can kill a process and not a thread.
pub async fn remove_worktree(repository: &Repository<'_>, name: &str) -> Result<()> {
    // Any other name would remove more than that work tree.
    if Path::new(name).file_name() != Some(name.as_ref()) {
        return Err(GitError::BadWorktreeName(name.to_owned()));
    }
    let (git, parent) = (&repository.git, repository.git.folder.join(".worktrees"));
    if parent.is_symlink() {
        return Err(GitError::WorktreesIsLink);
    }
    let remove = |folder: &Path| git.utility("rm").arg("-rf").arg(folder);
    remove(&repository.common_dir.join("worktrees").join(name)).run().await?;
    let folder = parent.join(name);
    if !remove(&folder).succeeds().await? {
        git.utility("chmod").args(["-R", "u+w"]).arg(&folder).run().await?;
        remove(&folder).run().await?;
    }
    Ok(())
}
