//! Which files and folders are left out of the index.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::barred::is_barred;
use super::file;
use crate::Settings;
use crate::index::hash;

/// The later wins.
pub const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    ".git", ".hg", ".svn", ".jj", "node_modules", "target", "_build", "deps", "__pycache__", ".venv",
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".secrets",
];

pub struct Rules {
    pub root: PathBuf,
    /// Changes with what no watch covers: the outer ignore files, and which folder the root is.
    pub outer_stamp: u64,
    outer_files: Vec<(PathBuf, PathBuf)>,
    private: Vec<PathBuf>,
}

/// The ignore files that hold in a folder, the innermost last.
#[derive(Clone, Default)]
pub struct Scope(Vec<Rc<Gitignore>>);

impl Rules {
    pub fn new(settings: &Settings) -> Self {
        Self::at(settings.root.clone(), settings)
    }

    pub fn at(root: PathBuf, settings: &Settings) -> Self {
        let mut outer_files = Vec::new();
        if let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) {
            let above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
            for folder in above {
                let files = IGNORE_FILES.iter().rev();
                outer_files.extend(files.map(|name| (folder.to_owned(), folder.join(name))));
            }
            outer_files.push((top.to_owned(), git_folder(top).join("info/exclude")));
            outer_files.reverse();
        }
        let statuses = outer_files.iter().filter_map(|(_, file)| file.symlink_metadata().ok());
        let stamps = Vec::from_iter(statuses.map(|status| file::stamp(&status).to_le_bytes()));
        let identity = root.metadata().ok().map(|it| (it.dev(), it.ino(), it.created().ok()));
        let outer_stamp = hash(&[stamps.as_flattened(), format!("{identity:?}").as_bytes()]);
        Self { root, outer_stamp, outer_files, private: settings.private_paths() }
    }

    /// What the repository says from above the root, unless it ignores the whole workspace.
    pub fn outer_scope(&self) -> Scope {
        let mut scope = Scope::default();
        self.outer_files.iter().for_each(|(folder, file)| scope.add(folder, file));
        let ignores = |it: &Rc<Gitignore>| {
            it.path() != self.root && it.matched_path_or_any_parents(&self.root, true).is_ignore()
        };
        if scope.0.iter().any(ignores) { Scope::default() } else { scope }
    }

    /// `path` is absolute, and `scope` is that of its folder.
    pub fn admits(&self, path: &Path, is_folder: bool, scope: &Scope) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_barred = self.private.iter().any(|own| own == path)
            || match is_folder {
                true => FOLDERS.contains(&&*name),
                false => is_barred(path, &self.root),
            };
        let mut verdicts = scope.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        !is_barred && !verdicts.find(|verdict| !verdict.is_none()).is_some_and(|it| it.is_ignore())
    }
}

impl Scope {
    pub fn inside(&self, folder: &Path) -> Self {
        let mut scope = self.clone();
        IGNORE_FILES.iter().for_each(|name| scope.add(folder, &folder.join(name)));
        scope
    }

    fn add(&mut self, folder: &Path, file: &Path) {
        let mut content = Vec::new();
        let file = file::open(file).map(|file| file.take(MAX_IGNORE_FILE_BYTES));
        if file.and_then(|mut file| file.read_to_end(&mut content)).is_err() {
            return;
        }
        let mut rules = GitignoreBuilder::new(folder);
        for line in file::decode(&content).lines() {
            // As in git, a malformed pattern matches nothing.
            let _ = rules.add_line(None, line);
        }
        self.0.extend(rules.build().map(Rc::new));
    }
}

/// In a worktree or a submodule, `.git` is a file that leads to it.
fn git_folder(top: &Path) -> PathBuf {
    let text = |path: PathBuf| std::io::read_to_string(file::open(&path).ok()?.take(4_096)).ok();
    let own =
        text(top.join(".git")).and_then(|it| Some(top.join(it.strip_prefix("gitdir:")?.trim())));
    let own = own.unwrap_or_else(|| top.join(".git"));
    own.join(text(own.join("commondir")).unwrap_or_default().trim())
}
