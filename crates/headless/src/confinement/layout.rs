//! Which paths a confined workbench may read and write.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::git::Repository;
use super::{mirror, toolchains};
use crate::Workspace;
use crate::app_secrets::Covers;
use crate::config::{GENERATED, Sandbox};

const MAX_SEARCHED_FOLDERS: usize = 1_000;
const MAX_SEARCHED_DEPTH: usize = 2;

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

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize)]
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
    /// The real path of `.planck`.
    project: PathBuf,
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
        let mut layout =
            Self { project: project.canonicalize().unwrap_or(project.clone()), ..Self::default() };
        let credentials = CREDENTIALS.iter().map(|name| home.join(name));
        for path in credentials.chain([home.clone()]).filter_map(|path| path.canonicalize().ok()) {
            layout.paths.insert(path, Access::Hidden);
        }
        layout.paths.insert(workspace.root().to_owned(), Access::Write);
        layout.open_repository(repository);
        layout.guard(&project);
        mirror::links(&project).iter().for_each(|link| layout.guard_target(link, Access::Read));
        // With their folders, where an interpreter looks first for what they import.
        for path in sandbox.programs.iter().flat_map(|program| program.ancestors().take(2)) {
            layout.guard_target(path, Access::Read);
        }
        let others = other_projects(repository.top.as_deref().unwrap_or(workspace.root()));
        others.iter().for_each(|folder| layout.guard_target(folder, Access::Read));
        layout.open_users_paths(workspace, &sandbox.writable, Access::Write);
        layout.open_users_paths(workspace, &sandbox.readable, Access::Read);
        for path in toolchains::in_home(&home).chain(repository.ignore_file.clone()) {
            layout.open_to_commands(&path);
            layout.borrowed.push(path);
        }
        toolchains::elsewhere(&home, workspace.root())
            .for_each(|path| layout.open_to_commands(&path));
        let opened: Vec<_> = layout.paths.keys().map(|folder| folder.join(".planck")).collect();
        for keys in others
            .iter()
            .chain(&opened)
            .map(|folder| folder.join(".env"))
            .filter(|it| it.canonicalize().is_ok_and(|real| real == *it))
        {
            layout.paths.insert(keys, Access::Hidden);
        }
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

    /// The entries that take rights away from a folder above them.
    pub fn guards(&self) -> impl Iterator<Item = PathBuf> {
        let is_guard = |(path, access): &(&PathBuf, &Access)| {
            // The mirror stands for what is in `.planck`.
            path.parent().is_some_and(|folder| {
                **access < self.access(folder) && !folder.starts_with(&self.project)
            })
        };
        self.paths.iter().filter(is_guard).map(|(path, _)| path.clone())
    }

    /// Those of `covers` whose files are in view, each closed to edits if its file is.
    pub fn in_view(&self, mut covers: Covers) -> Covers {
        covers.retain(|path, cover| {
            cover.takes_edits &= self.access(path) == Access::Write;
            self.access(path) != Access::Hidden
        });
        covers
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
        }
        for folder in &repository.folders {
            if self.access(folder) != Access::Write {
                self.for_commands.insert(folder.clone());
                self.paths.insert(folder.clone(), Access::Write);
            }
        }
        repository.guarded.iter().for_each(|path| self.guard(path));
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
        self.paths.insert(self.project.join(".env"), Access::Hidden);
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

    fn guard(&mut self, path: &Path) {
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        let is_open = folder.is_some_and(|folder| self.access(&folder) == Access::Write);
        if is_open && (path.is_symlink() || !path.exists()) {
            self.loose.push(path.to_owned());
        }
        self.guard_target(path, Access::Read);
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

/// The `.planck` folders near the top of a tree, as the packages of one repository may have.
fn other_projects(top: &Path) -> Vec<PathBuf> {
    let (mut found, mut folders) = (Vec::new(), VecDeque::from([(top.to_owned(), 0)]));
    for _ in 0..MAX_SEARCHED_FOLDERS {
        let Some((folder, depth)) = folders.pop_front() else { break };
        found.extend(
            Some(folder.join(".planck"))
                .filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir())),
        );
        let entries = (depth < MAX_SEARCHED_DEPTH).then(|| fs::read_dir(&folder).ok()).flatten();
        for entry in entries.into_iter().flatten().flatten().take(MAX_SEARCHED_FOLDERS) {
            let name = entry.file_name();
            let is_skipped =
                name.as_encoded_bytes().starts_with(b".") || GENERATED.iter().any(|it| name == *it);
            if !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}

pub(crate) fn home_of(workspace: &Workspace) -> PathBuf {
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
