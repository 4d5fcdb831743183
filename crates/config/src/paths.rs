//! Finds the user's home folder, the project's repository and programs that are safe to run.

use std::env;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::{Workspace, files};

pub fn home_of(workspace: &Workspace) -> PathBuf {
    let mut global = workspace.global_dir();
    global.pop();
    global
}

/// Makes a path from a person or a model absolute, without looking at the disk.
pub fn absolute_path(workspace: &Workspace, text: &str) -> PathBuf {
    let raw_path = Path::new(text.trim());
    let (mut path, rest) = match raw_path.strip_prefix("~") {
        Ok(rest) => (home_of(workspace), rest),
        Err(_) => (workspace.root().to_owned(), raw_path),
    };
    for part in rest.components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            Component::CurDir => {}
            part => path.push(part),
        }
    }
    path
}

/// The top of the work tree that the workspace is in.
pub fn work_tree_root(workspace: &Workspace) -> Option<&Path> {
    let (root, home) = (workspace.root(), home_of(workspace));
    // A repository of the user's dotfiles is not the project's.
    let mut above =
        root.ancestors().take_while(|folder| *folder == root || !home.starts_with(folder));
    above.find(|folder| folder.join(".git").exists())
}

/// The folder with the objects, hooks and configuration of the work tree at `top`. A `.git` file or
/// link may point anywhere, so a folder elsewhere counts only if it points back to this work tree.
pub fn git_common_dir(top: &Path) -> Option<PathBuf> {
    let entry = top.join(".git");
    let named = |folder: &Path, file: &Path| {
        let text = files::read_text(file).ok()??;
        folder.join(text.trim().trim_start_matches("gitdir:").trim()).canonicalize().ok()
    };
    let own = if entry.is_dir() { entry.canonicalize().ok()? } else { named(top, &entry)? };
    let is_submodule = top.ancestors().any(|above| own.starts_with(above.join(".git/modules")));
    if named(&own, &own.join("gitdir")) == Some(entry) && own.parent()?.ends_with("worktrees") {
        own.ancestors().nth(2).map(Path::to_owned)
    } else {
        (is_submodule || own.starts_with(top) && own != top).then_some(own)
    }
}

/// The folders of `PATH` that no agent can write to, for programs that run outside the workbench.
pub fn safe_path(root: &Path) -> OsString {
    let is_safe = |folder: &PathBuf| {
        let mut real = folder.ancestors().filter_map(|above| above.canonicalize().ok());
        folder.is_absolute() && !real.any(|above| above.starts_with(root))
    };
    env::join_paths(folders_in("PATH").into_iter().filter(is_safe)).unwrap_or_default()
}

pub fn find_program(root: &Path, name: &str) -> Option<PathBuf> {
    env::split_paths(&safe_path(root))
        .map(|folder| folder.join(name))
        .find(|path| path.is_absolute() && path.is_file())
}

/// The folders that a variable such as `PATH` lists.
pub fn folders_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}
