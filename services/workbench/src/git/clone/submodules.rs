//! A clone's submodules. A worker may check out another of their commits, but no commit of the
//! project can hold its changes to their files.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::ignored::{blocking, written_since};
use super::tree::Tree;
use crate::git::process::{Git, joined, split_paths, submodules_in};
use crate::git::{Result, is_generated};

/// The commit at which Planck last left a submodule. If it is still there, the worker has not
/// chosen that commit.
pub const PLACED: &str = "refs/planck/placed";
const MAX_LISTED_PER_SUBMODULE: usize = 5;

pub struct Submodule<'a> {
    /// The commit that the index names.
    commit: String,
    path: PathBuf,
    /// None if it is not checked out.
    git: Option<Git<'a>>,
}

pub async fn all<'a>(tree: &Tree<'a>) -> Result<Vec<Submodule<'a>>> {
    let index = tree.git.command(&["ls-files", "-z", "--stage"]).bytes().await?;
    let submodule = |(commit, path): (String, PathBuf)| {
        let top = tree.git.folder.join(&path);
        let git = top.join(".git").exists().then(|| tree.git.at(&top, &top.join(".git")));
        Submodule { commit, path, git }
    };
    Ok(submodules_in(&index).into_iter().map(submodule).collect())
}

impl<'a> Submodule<'a> {
    /// The first few files that the worker has changed, or the submodule itself if it has commits
    /// that exist nowhere else.
    pub async fn own_work(&self, tree: &Tree<'_>) -> Result<Vec<PathBuf>> {
        let Some(git) = &self.git else {
            let (top, path, since) =
                (tree.git.folder.clone(), self.path.clone(), tree.ready_since());
            let written = move || written_since(&top, &path, since).map(|(file, _)| file);
            return blocking(move || Ok(written().take(MAX_LISTED_PER_SUBMODULE).collect())).await;
        };
        let unshared = git.command(&["rev-list", "-1", "--ignore-missing", "HEAD", "--not"]);
        if !unshared.args(["--remotes", PLACED]).bytes().await?.is_empty() {
            return Ok(vec![self.path.clone()]);
        }
        let status = git.command(&["status", "--porcelain", "-z", "--no-renames", "-uall"]);
        let status = split_paths(&status.bytes().await?, 0);
        let (top, since) = (&tree.git.folder, tree.ready_since());
        let files = status.iter().filter_map(|entry| {
            let (state, name) = entry.as_os_str().as_bytes().split_at_checked(3)?;
            let file = self.path.join(std::ffi::OsStr::from_bytes(name));
            let is_cache = || file.ancestors().any(|above| is_generated(&top.join(above)));
            let is_workers = || !is_cache() && written_since(top, &file, since).next().is_some();
            (state != b"?? " || is_workers()).then_some(file)
        });
        Ok(files.take(MAX_LISTED_PER_SUBMODULE).collect())
    }

    async fn if_unmoved(&self) -> Result<Option<&Git<'a>>> {
        let Some(git) = &self.git else { return Ok(None) };
        Ok((git.resolve(PLACED).await.ok() == git.resolve("HEAD").await.ok()).then_some(git))
    }

    /// Undoes what `git add` did to its entry. Otherwise a submodule that could not follow a merge
    /// would take the project back to its old commit.
    pub async fn restore_entry(&self, tree: &Tree<'_>) -> Result<()> {
        if self.if_unmoved().await?.is_none() {
            return Ok(());
        }
        let entry = joined(&format!("160000,{},", self.commit), &self.path);
        tree.git.command(&["update-index", "--cacheinfo"]).arg(entry).run().await
    }

    /// Checks out the commit that the index names, if the user's submodule has it.
    pub async fn follow(&self) -> Result<()> {
        if let Some(git) = self.if_unmoved().await?
            && git.command(&["checkout", "--quiet", "--detach", &self.commit]).succeeds().await?
        {
            git.command(&["update-ref", PLACED, "HEAD"]).run().await?;
        }
        Ok(())
    }
}
