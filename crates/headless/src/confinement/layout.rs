//! Which paths a confined workbench may read and write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::git::Repository;
use super::{mirror, toolchains};
use crate::Workspace;
use crate::config::Sandbox;

/// The home folder is hidden whole. These stay hidden when a folder above them is opened.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".terraform.d", ".password-store",
    ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml",
    ".gradle/gradle.properties", ".cache/huggingface/token", ".local/share/keyrings",
    ".config/gh", ".config/glab-cli", ".config/gcloud", ".config/git/credentials", ".config/op",
    ".config/rclone", ".config/sops", ".config/chromium", ".config/google-chrome", ".mozilla",
    ".local/share/uv/credentials", ".bash_history", ".zsh_history",
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/environment", "/etc/ssh",
    "/etc/ssl/private", "/etc/letsencrypt", "/etc/wireguard", "/etc/NetworkManager", "/etc/apt/auth.conf.d",
];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Default)]
pub(super) struct Layout {
    /// Real paths, of which the nearest decides. All else is hidden.
    pub paths: BTreeMap<PathBuf, Access>,
    /// Those of them that programs need, and that the file tools do not get.
    for_commands: BTreeSet<PathBuf>,
    /// Paths that reach one of them through a link.
    pub aliases: BTreeMap<PathBuf, PathBuf>,
    /// Paths in the user's home that programs expect to find in the workbench's.
    pub borrowed: Vec<PathBuf>,
    /// Those that must not be written and are links or missing, which no mount can hold in place.
    pub loose: Vec<PathBuf>,
    /// The entries of `readable_paths` and `writable_paths` that have no effect, and why.
    pub ignored: Vec<String>,
}

impl Layout {
    pub fn of(workspace: &Workspace, sandbox: &Sandbox, repository: &Repository) -> Self {
        let ([global, project], home) = (workspace.layers(), home_of(workspace));
        let mut layout = Self::default();
        let credentials = CREDENTIALS.iter().map(|name| home.join(name));
        for path in credentials.chain([home.clone()]).filter_map(|path| path.canonicalize().ok()) {
            layout.paths.insert(path, Access::Hidden);
        }
        layout.paths.insert(workspace.root().to_owned(), Access::Write);
        layout.open_repository(repository);
        layout.guard(&project, Access::Read);
        mirror::links(&project).iter().for_each(|link| layout.guard_target(link, Access::Read));
        sandbox.programs.iter().for_each(|program| layout.guard_target(program, Access::Read));
        layout.open_users_paths(workspace, &sandbox.writable, Access::Write);
        layout.open_users_paths(workspace, &sandbox.readable, Access::Read);
        for path in toolchains::in_home(&home).chain(repository.ignore_file.clone()) {
            layout.open_to_commands(&path);
            layout.borrowed.push(path);
        }
        toolchains::elsewhere().for_each(|path| layout.open_to_commands(&path));
        layout.hide_own(&global, &project);
        layout.borrowed.retain(|path| path.starts_with(&home) && path.exists());
        layout
    }

    pub fn access(&self, path: &Path) -> Access {
        self.nearest(path).map_or(Access::Hidden, |(_, access)| access)
    }

    /// Also by a name that is a link.
    pub fn shows(&self, path: &Path) -> bool {
        self.access(path) != Access::Hidden
            || path.ancestors().any(|above| self.aliases.contains_key(above))
    }

    /// The entry that decides for `path`.
    pub fn nearest<'a>(&self, path: &'a Path) -> Option<(&'a Path, Access)> {
        path.ancestors().find_map(|above| Some((above, *self.paths.get(above)?)))
    }

    /// What the file tools get.
    pub fn reach(&self) -> BTreeMap<&Path, Access> {
        let paths = self.paths.iter().filter(|(path, _)| !self.for_commands.contains(*path));
        // JSON has no other names.
        let paths = paths.filter(|(path, _)| path.to_str().is_some());
        paths.map(|(path, access)| (path.as_path(), *access)).collect()
    }

    /// Opens what is not yet open, and never a folder that is hidden by name.
    pub fn open_to_commands(&mut self, path: &Path) {
        let Some(real) = self.resolve(path) else { return };
        if self.access(&real) == Access::Hidden && !self.paths.contains_key(&real) {
            self.for_commands.insert(real.clone());
            self.paths.insert(real, Access::Read);
        }
    }

    fn open_repository(&mut self, repository: &Repository) {
        if let Some(top) = &repository.top {
            // Git would take all that it cannot see for deleted.
            self.open_to_commands(top);
            self.paths.insert(top.join(".planck/.env"), Access::Hidden);
        }
        for folder in &repository.folders {
            if self.access(folder) != Access::Write {
                self.for_commands.insert(folder.clone());
                self.paths.insert(folder.clone(), Access::Write);
            }
        }
        repository.guarded.iter().for_each(|path| self.guard(path, Access::Read));
    }

    fn open_users_paths(&mut self, workspace: &Workspace, entries: &[String], access: Access) {
        for entry in entries {
            let path = written_path(workspace, entry);
            let own = workspace.layers().map(|folder| folder.canonicalize().unwrap_or(folder));
            let why = match self.resolve(&path) {
                None if path.exists() => "it is reached by a link that agents can change",
                None => "it does not exist",
                Some(real) if real.parent().is_none() => "for all of `/`, set `sandbox` to \"off\"",
                Some(real)
                    if !real.starts_with(workspace.root()) && real.starts_with(&own[0])
                        || real.starts_with(&own[1]) =>
                {
                    "Planck's own folders cannot be opened"
                }
                Some(real) => {
                    self.for_commands.remove(&real);
                    self.paths.insert(real, access);
                    self.borrowed.push(path);
                    continue;
                }
            };
            self.ignored.push(format!("the path `{entry}` is not opened to agents: {why}"));
        }
    }

    fn hide_own(&mut self, global: &Path, project: &Path) {
        let private = [global.to_owned(), global.join(".env"), global.join("config.json")];
        for path in private.iter().filter_map(|path| path.canonicalize().ok()) {
            self.paths.insert(path, Access::Hidden);
        }
        self.guard_target(&project.join(".env"), Access::Hidden);
        self.paths.insert(project.join(".env"), Access::Hidden);
        let skills = global.join("skills");
        // A skill is often a link to the place where it is developed.
        let entries = fs::read_dir(&skills).into_iter().flatten().flatten();
        let links = entries.map(|entry| entry.path()).filter(|path| path.is_symlink());
        for path in [skills.clone()].into_iter().chain(links) {
            if let Some(real) = self.resolve(&path) {
                self.paths.entry(real).or_insert(Access::Read);
            }
        }
        self.borrowed.push(skills);
    }

    fn guard(&mut self, path: &Path, access: Access) {
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        let is_open = folder.is_some_and(|folder| self.access(&folder) == Access::Write);
        if is_open && (path.is_symlink() || !path.exists()) {
            self.loose.push(path.to_owned());
        }
        self.guard_target(path, access);
    }

    /// Only ever takes rights away, since agents or a cloned project may choose where `path` leads.
    fn guard_target(&mut self, path: &Path, access: Access) {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // A link to the workspace itself must not close it.
        if self.access(&real) == Access::Write && !self.paths.contains_key(&real) {
            self.paths.insert(real, access);
        }
    }

    /// The real path, unless an agent could have chosen it.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|_| path.is_absolute())?;
        if real == path {
            return Some(real);
        }
        let mut folders = path.ancestors().skip(1).filter_map(|above| above.canonicalize().ok());
        if folders.any(|folder| self.access(&folder) == Access::Write) {
            return None;
        }
        self.aliases.insert(path.components().collect(), real.clone());
        Some(real)
    }
}

pub(super) fn home_of(workspace: &Workspace) -> PathBuf {
    let [mut global, _] = workspace.layers();
    global.pop();
    global
}

/// A path as a person or a model writes it, made absolute without looking at the disk.
pub(crate) fn written_path(workspace: &Workspace, text: &str) -> PathBuf {
    let given = Path::new(text.trim());
    let (mut path, rest) = match given.strip_prefix("~") {
        Ok(rest) => (home_of(workspace), rest),
        Err(_) => (workspace.root().to_owned(), given),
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
