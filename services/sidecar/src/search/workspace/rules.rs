//! Which files and folders are left out of the index.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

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
#[rustfmt::skip]
const NAMES: &[&str] = &[
    ".git", ".envrc", ".netrc", "_netrc", ".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass", ".my.cnf",
    ".htpasswd", ".git-credentials", ".dockercfg", ".s3cfg", ".boto", ".vault-token", ".dev.vars",
    "kubeconfig", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk",
];
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    ".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx", ".tfvars",
    ".tfvars.json", ".tfstate", ".tfstate.backup", ".secret", ".secret.exs",
    ".min.js", ".min.mjs", ".min.css", ".js.map", ".css.map",
];
const PATHS: &[&str] = &[".planck/config.json", ".docker/config.json"];
/// With one of [`DATA_EXTENSIONS`]: `credentials.rs` is code about secrets, and holds none.
const SECRET_STEMS: &[&str] = &["credentials", "secret", "secrets", "client_secret"];
const DATA_EXTENSIONS: &[&str] =
    &["", "json", "yaml", "yml", "toml", "ini", "cfg", "conf", "xml", "txt", "csv", "properties"];
const EXAMPLES: &[&str] = &["example", "sample", "template", "dist"];

pub struct Rules {
    pub root: PathBuf,
    /// Changes with the ignore files that no watch covers.
    pub outer_stamp: u64,
    outer_files: Vec<(PathBuf, PathBuf)>,
    own_folders: Vec<PathBuf>,
}

/// The ignore files that hold in a folder, the innermost last.
#[derive(Clone, Default)]
pub struct Scope(Vec<Rc<Gitignore>>);

impl Rules {
    pub fn new(settings: &Settings) -> Self {
        let root = settings.root.clone();
        let mut outer_files = Vec::new();
        if let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) {
            let above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
            for folder in above {
                let files = IGNORE_FILES.iter().rev();
                outer_files.extend(files.map(|name| (folder.to_owned(), folder.join(name))));
            }
            outer_files.push((top.to_owned(), top.join(".git/info/exclude")));
            outer_files.reverse();
        }
        let statuses = outer_files.iter().filter_map(|(_, file)| file.symlink_metadata().ok());
        let stamps = Vec::from_iter(statuses.map(|status| file::stamp(&status).to_le_bytes()));
        let (state, cache) = (settings.state_dir.as_path(), settings.cache_dir.as_path());
        // Beside this workspace's state lies that of the others.
        let own = [state, state.parent().unwrap_or(state), cache].into_iter();
        let own_folders = own.map(|it| it.canonicalize().unwrap_or_else(|_| it.into())).collect();
        Self { root, outer_stamp: hash(&[stamps.as_flattened()]), outer_files, own_folders }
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
        let is_barred = match is_folder {
            true => FOLDERS.contains(&&*name) || self.own_folders.iter().any(|own| own == path),
            false => is_barred(&name.to_lowercase()) || PATHS.iter().any(|it| path.ends_with(it)),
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

/// Whether a file of this name in lower case holds secrets or generated code.
fn is_barred(name: &str) -> bool {
    let name = name.trim_end_matches('~').trim_end_matches(".bak");
    if name.split(['.', '-', '_']).any(|part| EXAMPLES.contains(&part)) && name.contains(".env") {
        return false;
    }
    let plain = name.trim_start_matches('.');
    let (stem, extension) = plain.rsplit_once('.').unwrap_or((plain, ""));
    let is_secret = |secret: &&str| {
        stem.strip_suffix(secret).is_some_and(|it| it.is_empty() || it.ends_with(['.', '-', '_']))
            || stem.strip_prefix(secret).is_some_and(|it| it.starts_with('.'))
    };
    NAMES.contains(&name)
        || [".env.", ".env-", ".env_", "client_secret_"].iter().any(|it| name.starts_with(it))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (DATA_EXTENSIONS.contains(&extension) && SECRET_STEMS.iter().any(is_secret))
}
