//! Which files and folders are left out of the index.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::excluded::is_excluded;
use super::file;
use crate::Settings;
use crate::index::hash;

/// Where these disagree, the later one wins.
pub const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    ".git", ".hg", ".svn", ".jj", "node_modules", "target", "_build", "deps", "__pycache__", ".venv",
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".secrets",
];

pub struct Rules {
    pub root: PathBuf,
    /// A fingerprint of what is not watched: the ignore files above the root, and the identity of
    /// the root folder.
    pub outer_fingerprint: u64,
    outer_files: Vec<(PathBuf, PathBuf)>,
    private: Vec<PathBuf>,
}

/// The ignore files that apply in a folder, the innermost last.
#[derive(Clone, Default)]
pub struct IgnoreScope(Vec<Rc<Gitignore>>);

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
        let fingerprints =
            Vec::from_iter(statuses.map(|status| file::fingerprint(&status).to_le_bytes()));
        let identity = root.metadata().ok().map(|it| (it.dev(), it.ino(), it.created().ok()));
        let outer_fingerprint =
            hash(&[fingerprints.as_flattened(), format!("{identity:?}").as_bytes()]);
        Self { root, outer_fingerprint, outer_files, private: settings.private_paths() }
    }

    /// The repository's ignore rules from above the root. They are dropped if they ignore the whole
    /// workspace.
    pub fn outer_scope(&self) -> IgnoreScope {
        let mut scope = IgnoreScope::default();
        self.outer_files.iter().for_each(|(folder, file)| scope.add(folder, file));
        let ignores = |it: &Rc<Gitignore>| {
            it.path() != self.root && it.matched_path_or_any_parents(&self.root, true).is_ignore()
        };
        if scope.0.iter().any(ignores) { IgnoreScope::default() } else { scope }
    }

    /// `path` is absolute, and `scope` is that of its folder.
    pub fn includes(&self, path: &Path, is_folder: bool, scope: &IgnoreScope) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_excluded = self.private.iter().any(|own| own == path)
            || match is_folder {
                true => FOLDERS.contains(&&*name),
                false => is_excluded(path, &self.root),
            };
        let mut verdicts = scope.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        !is_excluded
            && !verdicts.find(|verdict| !verdict.is_none()).is_some_and(|it| it.is_ignore())
    }
}

impl IgnoreScope {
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

/// The repository's git folder. In a worktree or a submodule, `.git` is a file that points to it.
fn git_folder(top: &Path) -> PathBuf {
    let text = |path: PathBuf| std::io::read_to_string(file::open(&path).ok()?.take(4_096)).ok();
    let own =
        text(top.join(".git")).and_then(|it| Some(top.join(it.strip_prefix("gitdir:")?.trim())));
    let own = own.unwrap_or_else(|| top.join(".git"));
    own.join(text(own.join("commondir")).unwrap_or_default().trim())
}
