//! One of autopilot's work trees under `.worktrees`, and its state files.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use planck_protocol::git::{BeadWorktree, FilePath, GitError};
use tokio::fs;

use super::process::{Git, join_paths, split_paths};
use super::repository::{Repository, real_path, remove_file};
use super::{Result, failed_on};

const PARENT: &str = ".worktrees";
/// The lock files that a killed git leaves behind, and that block the next one.
const LOCK_FILES: [&str; 4] = ["index.lock", "HEAD.lock", "ORIG_HEAD.lock", "AUTO_MERGE.lock"];

/// A file with state about a work tree. It is in the work tree's git folder, so the two are removed
/// together.
#[derive(Clone, Copy)]
pub enum StateFile {
    /// Exists once set-up has finished. It is also the work tree's `core.excludesFile`: the user's
    /// patterns, followed by those of `SetupPatterns`.
    Ready,
    /// `Ready`, while it is being made.
    ReadyDraft,
    /// Who has claimed the bead.
    Holder,
    /// The untracked files that were there before set-up.
    BeforeSetup,
    /// The untracked files that set-up added.
    SetupFiles,
    /// An ignore pattern for each file of set-up's that git would otherwise commit.
    SetupPatterns,
    /// The ignored files that were there after set-up, and so are not the worker's.
    IgnoredAfterSetup,
    /// Exists once the worker has been warned of its ignored files.
    Warned,
    /// Every file that has been in conflict.
    Conflicts,
    /// The files of the latest conflict that have no markers, each after its hash at that time.
    Unmarked,
    /// Git's own file, which stops `git worktree prune`.
    Locked,
}

pub struct Worktree<'a> {
    pub repository: &'a Repository<'a>,
    pub folder: PathBuf,
    pub git_dir: PathBuf,
}

impl<'a> Worktree<'a> {
    /// The work tree need not exist.
    pub fn named(repository: &'a Repository<'a>, name: &str) -> Result<Self> {
        // Removing a work tree with any other name would remove more than that work tree.
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(GitError::BadWorktreeName(name.to_owned()));
        }
        let folder = repository.git.folder.join(PARENT).join(name);
        Ok(Self { repository, folder, git_dir: repository.common_dir.join("worktrees").join(name) })
    }

    /// A bead's work tree, which must be ready and still belong to its holder.
    pub async fn held(repository: &'a Repository<'a>, bead: &BeadWorktree) -> Result<Self> {
        let tree = Self::named(repository, &bead.name)?;
        if tree.is_ready() && tree.read(StateFile::Holder).await? == bead.holder.as_bytes() {
            return Ok(tree);
        }
        Err(GitError::WorktreeGone)
    }

    pub fn is_ready(&self) -> bool {
        self.has(StateFile::Ready) && self.folder.is_dir() && !self.folder.is_symlink()
    }

    /// Git for this work tree. Both of its folders are given explicitly, so that a damaged `.git`
    /// file can never lead git to the user's own checkout.
    pub fn enter(&self) -> Result<Git<'a>> {
        for name in LOCK_FILES {
            remove_file(&self.git_dir.join(name))?;
        }
        let mut git = self.repository.git.clone();
        git.folder = self.folder.clone();
        git.variables.push(("GIT_DIR", self.git_dir.clone().into()));
        git.variables.push(("GIT_WORK_TREE", self.folder.clone().into()));
        git.excludes = Some(self.path(StateFile::Ready));
        Ok(git)
    }

    /// `start` is what `git worktree add` is to check out.
    pub async fn create(&self, start: &[&str]) -> Result<()> {
        let git = &self.repository.git;
        let parent = git.folder.join(PARENT);
        fs::create_dir_all(&parent).await.map_err(failed_on(&parent))?;
        let ignore_file = parent.join(".gitignore");
        if ignore_file.symlink_metadata().is_err() {
            fs::write(&ignore_file, "*\n").await.map_err(failed_on(&ignore_file))?;
        }
        git.command(&["worktree", "add", "--quiet"]).arg(&self.folder).args(start).run().await
    }

    /// Does not use `git worktree prune`, which would also drop the user's work trees that lie
    /// outside the sandbox. Uses `rm`, because an interrupt can kill a process and not a thread.
    pub async fn remove(&self) -> Result<()> {
        let git = &self.repository.git;
        if git.folder.join(PARENT).is_symlink() {
            return Err(GitError::WorktreesIsLink);
        }
        self.delete(StateFile::Ready)?;
        let remove = |folder: &Path| git.utility("rm").arg("-rf").arg(folder);
        if !remove(&self.folder).succeeds().await? {
            git.utility("chmod").args(["-R", "u+w"]).arg(&self.folder).run().await?;
            remove(&self.folder).run().await?;
        }
        remove(&self.git_dir).run().await
    }

    /// The project's folder in the work tree. It is created if the commit has none of its files.
    pub async fn project_folder(&self) -> Result<FilePath> {
        let folder = self.folder.join(&self.repository.prefix);
        fs::create_dir_all(&folder).await.map_err(failed_on(&folder))?;
        Ok(real_path(&folder)?.into())
    }

    pub fn path(&self, file: StateFile) -> PathBuf {
        self.git_dir.join(match file {
            StateFile::Ready => "planck-ready",
            StateFile::ReadyDraft => "planck-draft",
            StateFile::Holder => "planck-holder",
            StateFile::BeforeSetup => "planck-earlier",
            StateFile::SetupFiles => "planck-supplied",
            StateFile::SetupPatterns => "planck-unwanted",
            StateFile::IgnoredAfterSetup => "planck-ignored",
            StateFile::Warned => "planck-told",
            StateFile::Conflicts => "planck-conflicts",
            StateFile::Unmarked => "planck-unmarked",
            StateFile::Locked => "locked",
        })
    }

    pub fn has(&self, file: StateFile) -> bool {
        self.path(file).is_file()
    }

    /// A missing file reads as empty.
    pub async fn read(&self, file: StateFile) -> Result<Vec<u8>> {
        let path = self.path(file);
        match fs::read(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            result => result.map_err(failed_on(&path)),
        }
    }

    pub async fn write(&self, file: StateFile, content: &[u8]) -> Result<()> {
        let path = self.path(file);
        fs::write(&path, content).await.map_err(failed_on(&path))
    }

    pub fn delete(&self, file: StateFile) -> Result<()> {
        remove_file(&self.path(file))
    }

    /// Entries end in NUL, or in a line break if an earlier version of Planck wrote the file.
    pub async fn read_list(&self, file: StateFile) -> Result<Vec<PathBuf>> {
        let list = self.read(file).await?;
        Ok(split_paths(&list, if list.contains(&0) { 0 } else { b'\n' }))
    }

    pub async fn write_list(&self, file: StateFile, paths: &[PathBuf]) -> Result<()> {
        self.write(file, &join_paths(paths)).await
    }
}

pub fn without(mut paths: Vec<PathBuf>, excluded: &[PathBuf]) -> Vec<PathBuf> {
    // Compared as bytes, since `a/` is a folder and `a` is a file.
    let excluded: HashSet<_> = excluded.iter().map(|path| path.as_os_str()).collect();
    paths.retain(|path| !excluded.contains(path.as_os_str()));
    paths
}
