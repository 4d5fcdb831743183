//! Which paths a confined workbench may read and write.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use planck_config::{
    Covers, SIDECAR_BUILD_FOLDERS, SandboxSettings, Workspace, absolute_path, home_of,
};
use planck_protocol::guarded::OTHER_FOLDERS;
use serde::Serialize;

use crate::git::Repository;
use crate::{mirror, toolchains};

const MAX_SEARCHED_FOLDERS: usize = 1_000;
const MAX_SEARCHED_DEPTH: usize = 2;

/// The whole home folder is hidden by default. These stay hidden even if agents are given access to
/// a folder above them, as by `readable_paths`.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".terraform.d", ".password-store",
    ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml",
    ".gradle/gradle.properties", ".cache/huggingface/token", ".local/share/keyrings",
    ".config/gh", ".config/glab-cli", ".config/gcloud", ".config/git/credentials", ".config/op",
    ".config/rclone", ".config/sops", ".config/chromium", ".config/google-chrome", ".mozilla",
    ".local/share/uv/credentials", ".bash_history", ".zsh_history",
    ".claude.json", ".claude/.credentials.json", ".claude/history.jsonl", ".claude/projects", ".codex/auth.json",
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/environment", "/etc/ssh",
    "/etc/ssl/private", "/etc/letsencrypt", "/etc/wireguard", "/etc/NetworkManager", "/etc/apt/auth.conf.d",
];

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    Hidden,
    Read,
    Write,
}

/// What bubblewrap shows at a path, in place of what is there.
#[derive(Clone)]
pub(crate) enum Source {
    Folder(PathBuf),
    /// The folder `lower`, with all changes going to `upper`.
    Overlay {
        lower: PathBuf,
        upper: PathBuf,
        work: PathBuf,
    },
}

#[derive(Clone, Default)]
pub(crate) struct Layout {
    /// Canonical paths. The nearest ancestor with an entry decides, and everything else is hidden.
    pub paths: BTreeMap<PathBuf, Access>,
    /// The entries of `paths` that show something else. Only a clone's sandbox has any.
    pub sources: BTreeMap<PathBuf, Source>,
    /// The entries of `paths` that commands can access, but the file tools cannot.
    for_commands: BTreeSet<PathBuf>,
    /// The real path of `.planck`.
    planck_dir: PathBuf,
    /// Paths that resolve through a link to an entry of `paths`.
    pub aliases: BTreeMap<PathBuf, PathBuf>,
    /// Paths in the user's home that are linked into the workbench's home, where programs expect
    /// them.
    pub home_links: Vec<PathBuf>,
    /// Paths that must be read-only but are links or missing, so that no mount can protect them.
    pub unguardable: Vec<PathBuf>,
    /// The entries of `readable_paths` and `writable_paths` that have no effect, and why.
    pub ignored: Vec<String>,
}

impl Layout {
    pub fn of(workspace: &Workspace, sandbox: &SandboxSettings, repository: &Repository) -> Self {
        let ([global, planck_dir], home) = (workspace.layers(), home_of(workspace));
        let mut layout = Self {
            planck_dir: planck_dir.canonicalize().unwrap_or(planck_dir.clone()),
            ..Self::default()
        };
        let credentials = CREDENTIALS.iter().map(|name| home.join(name));
        for path in credentials.chain([home.clone()]).filter_map(|path| path.canonicalize().ok()) {
            layout.paths.insert(path, Access::Hidden);
        }
        layout.paths.extend(sandbox.secret_settings.iter().map(|it| (it.clone(), Access::Hidden)));
        layout.paths.insert(workspace.root().to_owned(), Access::Write);
        layout.open_repository(repository);
        layout.guard(&planck_dir);
        // Agents see a copy of `.planck`, the mirror. What the links in `.planck` point to is not
        // part of that copy, so it is made read-only here.
        mirror::links(&planck_dir).iter().for_each(|link| layout.guard_target(link, Access::Read));
        layout.guard_other_tools(workspace, sandbox);
        // Make each program that a trusted sidecar runs read-only, and its folder too, since an
        // interpreter looks there first for imports.
        for path in sandbox.programs.iter().flat_map(|program| program.ancestors().take(2)) {
            layout.guard_target(path, Access::Read);
        }
        let others = other_projects(repository.top.as_deref().unwrap_or(workspace.root()));
        others.iter().for_each(|folder| layout.guard_target(folder, Access::Read));
        layout.open_users_paths(workspace, &sandbox.writable, Access::Write);
        layout.open_users_paths(workspace, &sandbox.readable, Access::Read);
        for path in toolchains::in_home(&home).chain(repository.ignore_file.clone()) {
            layout.open_to_commands(&path);
            layout.home_links.push(path);
        }
        toolchains::elsewhere(&home, workspace.root())
            .for_each(|path| layout.open_to_commands(&path));
        let opened: Vec<_> = layout.paths.keys().map(|folder| folder.join(".planck")).collect();
        for keys in others
            .iter()
            .filter(|folder| folder.ends_with(".planck"))
            .chain(&opened)
            .map(|folder| folder.join(".env"))
            .filter(|it| it.canonicalize().is_ok_and(|real| real == *it))
        {
            layout.paths.insert(keys, Access::Hidden);
        }
        layout.hide_own(&global, &planck_dir);
        layout.open_personal_skills(workspace);
        layout.home_links.retain(|path| path.starts_with(&home) && path.exists());
        layout
    }

    pub fn access(&self, path: &Path) -> Access {
        self.nearest(path).map_or(Access::Hidden, |(_, access)| access)
    }

    /// Whether `path` is visible in the sandbox, directly or through a link.
    pub fn shows(&self, path: &Path) -> bool {
        self.access(path) != Access::Hidden
            || path.ancestors().any(|above| self.aliases.contains_key(above))
    }

    /// The entry that decides for `path`.
    pub fn nearest<'a>(&self, path: &'a Path) -> Option<(&'a Path, Access)> {
        path.ancestors().find_map(|above| Some((above, *self.paths.get(above)?)))
    }

    /// The guarded paths: entries with less access than the folder above them.
    pub fn guards(&self) -> impl Iterator<Item = PathBuf> {
        let is_guard = |(path, access): &(&PathBuf, &Access)| {
            // The mirror already protects the contents of `.planck`.
            path.parent().is_some_and(|folder| {
                **access < self.access(folder) && !folder.starts_with(&self.planck_dir)
            })
        };
        self.paths.iter().filter(is_guard).map(|(path, _)| path.clone())
    }

    /// The covers of the files that are visible. A read-only file's cover is read-only too.
    pub fn visible_covers(&self, mut covers: Covers) -> Covers {
        covers.retain(|path, cover| {
            cover.takes_edits &= self.access(path) == Access::Write;
            self.access(path) != Access::Hidden
        });
        covers
    }

    /// The paths that the file tools may access.
    pub fn file_tool_access(&self) -> BTreeMap<&Path, Access> {
        let paths = self.paths.iter().filter(|(path, _)| !self.for_commands.contains(*path));
        // JSON keys must be UTF-8.
        let paths = paths.filter(|(path, _)| path.to_str().is_some());
        paths.map(|(path, access)| (path.as_path(), *access)).collect()
    }

    /// Makes a hidden path readable for commands, unless it has an explicit entry.
    pub fn open_to_commands(&mut self, path: &Path) {
        let Some(real) = self.resolve(path) else { return };
        if self.access(&real) == Access::Hidden && !self.paths.contains_key(&real) {
            self.for_commands.insert(real.clone());
            self.paths.insert(real, Access::Read);
        }
    }

    pub fn retain(&mut self, keeps: impl Fn(&Path, Access) -> bool) {
        self.paths.retain(|path, access| keeps(path, *access));
        self.for_commands.retain(|path| self.paths.contains_key(path));
    }

    /// Lets commands read `path`, at `shown`.
    pub fn lend(&mut self, path: &Path, shown: PathBuf) {
        if self.access(&shown) == Access::Hidden && path.canonicalize().is_ok_and(|it| it == path) {
            self.sources
                .extend((shown != path).then(|| (shown.clone(), Source::Folder(path.into()))));
            self.for_commands.insert(shown.clone());
            self.paths.insert(shown, Access::Read);
        }
    }

    /// Shows `source` at `path`, to read and write.
    pub fn mount(&mut self, path: &Path, source: Source) {
        self.paths.insert(path.to_owned(), Access::Write);
        self.sources.insert(path.to_owned(), source);
    }

    fn open_repository(&mut self, repository: &Repository) {
        if let Some(top) = &repository.top {
            // Git would treat every file that it cannot see as deleted.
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
            let path = absolute_path(workspace, entry);
            let [global, planck_dir] =
                workspace.layers().map(|folder| folder.canonicalize().unwrap_or(folder));
            let why = match self.resolve(&path) {
                None if path.exists() => "it is reached by a link that agents can change",
                None => "it does not exist",
                Some(real) if real.parent().is_none() => "for all of `/`, set `sandbox` to \"off\"",
                Some(real)
                    if !real.starts_with(workspace.root()) && real.starts_with(&global)
                        || real.starts_with(&planck_dir) =>
                {
                    "Planck's own folders cannot be opened"
                }
                Some(real) => {
                    self.for_commands.remove(&real);
                    self.paths.insert(real, access);
                    self.home_links.push(path);
                    continue;
                }
            };
            self.ignored.push(format!("the path `{entry}` is not opened to agents: {why}"));
        }
    }

    fn hide_own(&mut self, global: &Path, planck_dir: &Path) {
        let private = [global.to_owned(), global.join(".env"), global.join("config.json")];
        for path in private.iter().filter_map(|path| path.canonicalize().ok()) {
            self.paths.insert(path, Access::Hidden);
        }
        self.guard_target(&planck_dir.join(".env"), Access::Hidden);
        self.paths.insert(self.planck_dir.join(".env"), Access::Hidden);
    }

    fn guard(&mut self, path: &Path) {
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        let is_open = folder.is_some_and(|folder| self.access(&folder) == Access::Write);
        if is_open && (path.is_symlink() || !path.exists()) {
            self.unguardable.push(path.to_owned());
        }
        self.guard_target(path, Access::Read);
    }

    /// Only ever reduces access, since agents or a cloned project may choose where `path` points.
    pub fn guard_target(&mut self, path: &Path, access: Access) {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // A link to the workspace itself must not make the workspace read-only.
        if self.access(&real) == Access::Write && !self.paths.contains_key(&real) {
            self.paths.insert(real, access);
        }
    }

    /// The canonical path, unless it goes through a link that an agent could have changed.
    pub fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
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

/// The folders like `.planck` near the top of a tree, as the packages of one repository may have.
fn other_projects(top: &Path) -> Vec<PathBuf> {
    let (mut found, mut folders) = (Vec::new(), VecDeque::from([(top.to_owned(), 0)]));
    for _ in 0..MAX_SEARCHED_FOLDERS {
        let Some((folder, depth)) = folders.pop_front() else { break };
        let own = OTHER_FOLDERS.iter().chain(&[".planck"]).map(|name| folder.join(name));
        found.extend(own.filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir())));
        let entries = (depth < MAX_SEARCHED_DEPTH).then(|| fs::read_dir(&folder).ok()).flatten();
        for entry in entries.into_iter().flatten().flatten().take(MAX_SEARCHED_FOLDERS) {
            let name = entry.file_name();
            let is_skipped = name.as_encoded_bytes().starts_with(b".")
                || SIDECAR_BUILD_FOLDERS.iter().any(|it| name == *it);
            if !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}
