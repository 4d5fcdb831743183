//! Finds the files that may hold secrets, and asks git for their status.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use planck_vault::{Format, is_dotenv, is_dotenv_example};

use super::disk::Stamp;
use crate::{Workspace, find_program, git_common_dir, home_of};

const MAX_FOLDERS: usize = 100_000;
/// Folders of installed packages, recognised by their name or by a marker file.
const INSTALLED: [&str; 2] = ["node_modules", "__pycache__"];
const INSTALLED_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Default)]
pub(super) struct Found {
    /// By canonical path.
    pub files: BTreeMap<PathBuf, Format>,
    /// The folders in which a new `.env` file is likely to appear.
    pub folders: BTreeMap<PathBuf, Folder>,
}

pub(super) struct Folder {
    pub stamp: Option<Stamp>,
    /// Files such as `.env.example`.
    pub examples: Vec<PathBuf>,
}

/// A file's status in git.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GitStatus {
    Tracked,
    /// `git add` would take it.
    Untracked,
    /// Ignored, or not in a repository.
    Ignored,
}

impl Found {
    /// Searches breadth first. Skips folders of installed packages unless `is_thorough`.
    pub fn search(&mut self, top: &Path, own: &[PathBuf], is_thorough: bool) {
        let mut folders = VecDeque::from([top.to_owned()]);
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = folders.pop_front() else { return };
            let inner = self.list(&folder, is_thorough || folder == top);
            let is_wanted = |path: &PathBuf| {
                !own.contains(path)
                    && (is_thorough || !INSTALLED.iter().any(|name| path.ends_with(name)))
            };
            folders.extend(inner.into_iter().filter(is_wanted));
        }
        tracing::warn!("only the first {MAX_FOLDERS} folders were searched for .env files");
    }

    /// Records the files in `folder`, and returns its subfolders.
    pub fn list(&mut self, folder: &Path, even_if_installed: bool) -> Vec<PathBuf> {
        let (stamp, mut examples) = (Stamp::of(folder), Vec::new());
        let (mut inner, mut is_likely) = (Vec::new(), self.folders.contains_key(folder));
        let mut is_installed = false;
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if name == ".git" {
                for config in git_common_dir(folder).iter().flat_map(|git| git_configs(git)) {
                    self.add(&config, Format::GitConfig);
                }
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                inner.push(entry.path());
            } else if is_dotenv(&name) {
                is_likely = true;
                self.add(&entry.path(), Format::Dotenv);
            } else if is_dotenv_example(&name) {
                is_likely = true;
                examples.push(entry.path());
            } else {
                is_installed |= INSTALLED_MARKS.iter().any(|mark| name == *mark);
            }
        }
        if is_likely {
            self.folders.insert(folder.to_owned(), Folder { stamp, examples });
        }
        if is_installed && !even_if_installed { Vec::new() } else { inner }
    }

    /// Adds the files with these inodes, wherever under `top` they are.
    pub fn follow(&mut self, top: &Path, own: &[PathBuf], inodes: &[u64]) {
        let mut all = Self::default();
        all.search(top, own, true);
        all.files.retain(|path, _| Stamp::of(path).is_some_and(|it| inodes.contains(&it.inode)));
        self.files.append(&mut all.files);
    }

    pub fn add(&mut self, path: &Path, format: Format) {
        let real = path.canonicalize().ok().filter(|real| real.is_file());
        self.files.extend(real.map(|real| (real, format)));
    }
}

fn git_configs(git: &Path) -> [PathBuf; 2] {
    ["config", "config.worktree"].map(|name| git.join(name))
}

impl GitStatus {
    pub fn of(workspace: &Workspace, path: &Path) -> Self {
        let list = ["ls-files", "-t", "--cached", "--others", "--exclude-standard", "--"];
        let listed = git_beside(workspace, path, &list, ":(literal)");
        match listed.as_ref().map(|output| &output.stdout[..]) {
            None | Some([]) => Self::Ignored,
            Some([b'?', ..]) => Self::Untracked,
            Some(_) => Self::Tracked,
        }
    }
}

pub(crate) fn is_tracked(workspace: &Workspace, path: &Path) -> bool {
    GitStatus::of(workspace, path) == GitStatus::Tracked
}

pub(super) fn is_in_ignored_folder(workspace: &Workspace, path: &Path) -> bool {
    let check = |folder| git_beside(workspace, folder, &["check-ignore", "-q", "--"], "./");
    path.parent().and_then(check).is_some_and(|output| output.status.success())
}

/// The file's content at `HEAD`. Empty if that commit does not have the file.
pub(crate) fn committed(workspace: &Workspace, path: &Path) -> Vec<u8> {
    let output = git_beside(workspace, path, &["cat-file", "blob"], "HEAD:./");
    output.map(|output| output.stdout).unwrap_or_default()
}

/// Runs git in the parent folder of `path`, with `prefix` and the file name as the last argument.
/// An agent may have written the repository's settings, so git must run no program they name.
fn git_beside(
    workspace: &Workspace,
    path: &Path,
    arguments: &[&str],
    prefix: &str,
) -> Option<Output> {
    let mut git = Command::new(find_program(workspace.root(), "git")?);
    let home = home_of(workspace);
    git.args(["-c", "core.fsmonitor=false", "-c", "safe.directory=*"]).args(arguments);
    git.arg([prefix.as_ref(), path.file_name()?].join(OsStr::new("")));
    git.current_dir(path.parent()?).stdin(Stdio::null());
    git.env_clear().envs(planck_sidecar_kit::inherited_environment());
    git.env("HOME", &home).env("GIT_CEILING_DIRECTORIES", &home).env("GIT_ALLOW_PROTOCOL", "");
    git.output().ok()
}
