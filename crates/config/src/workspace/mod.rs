//! The folder that agents work in, and where Planck keeps what belongs to it.

mod identity;
mod other_tools;
mod registry;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::registry::{Entry, Registry};
use crate::{Error, Stack};

pub use self::other_tools::UnguardedFolder;

/// With less free space than this, the store's next writes may fail.
const MIN_FREE_BYTES: u64 = 1 << 20;

/// A project folder, together with the user's global Planck folder.
#[derive(Clone, Debug)]
pub struct Workspace {
    root: PathBuf,
    global: PathBuf,
    state: PathBuf,
    entry: Arc<Entry>,
    stack: Option<Stack>,
}

impl Workspace {
    /// The workspace at `root`, with `~/.planck` as its global folder.
    pub fn open(root: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_in(root, None)
    }

    /// As [`open`](Self::open), for a process that runs in `stack`.
    #[doc(hidden)]
    pub fn open_in(root: impl AsRef<Path>, stack: Option<Stack>) -> Result<Self, Error> {
        Self::new(root.as_ref(), &home()?, stack)
    }

    /// As [`open`](Self::open), with `home` in place of the user's home folder.
    pub fn with_home(root: impl AsRef<Path>, home: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(root.as_ref(), home.as_ref(), None)
    }

    fn new(root: &Path, home: &Path, stack: Option<Stack>) -> Result<Self, Error> {
        let (root, global) = locate(root, home)?;
        let registry = registry(&global);
        let (entry, is_new) = registry.open(&root)?;
        let (state, entry) = (registry.0.join(&entry.name), Arc::new(entry));
        let workspace = Self { root, global, state, entry, stack };
        if is_new && let Some(notice) = workspace.adoption_notice() {
            tracing::warn!("{notice}");
        }
        Ok(workspace)
    }

    /// The stack that serves it, if one does.
    #[doc(hidden)]
    pub fn stack(&self) -> Option<&Stack> {
        self.stack.as_ref()
    }

    /// Gives the project at `root` the sessions, board, schedules and secrets of the project that
    /// was last opened at the absolute path `from`. Returns false if there is no such state. The
    /// project's previous state is kept, and can be adopted again. With `only_if_needed`, nothing
    /// changes if its current state was already last used at `from`.
    pub fn adopt(root: &Path, from: &Path, only_if_needed: bool) -> Result<bool, Error> {
        let (root, global) = locate(root, &home()?)?;
        registry(&global).adopt(&root, from, only_if_needed)
    }

    /// If this may be a restored copy of a known project, a notice of how to adopt that project's
    /// state.
    #[doc(hidden)]
    pub fn adoption_notice(&self) -> Option<String> {
        let earlier = registry(&self.global).resembling(&self.entry)?;
        let command = if self.stack.is_some() { "planck-stack" } else { "planck" };
        Some(format!(
            "This is not the folder that Planck knew as {earlier}, so it starts without that \
             project's sessions, board, schedules and secrets. If it is that project, restored or \
             copied, run `{command} adopt` with that path, and start Planck again"
        ))
    }

    /// The project's name in a database. It is its first path, and stays the same after a move.
    #[doc(hidden)]
    pub fn origin(&self) -> &str {
        &self.entry.origin
    }

    /// Whether a database that names `owner` as its workspace is this project's.
    #[doc(hidden)]
    pub fn is_known_as(&self, owner: &str) -> bool {
        let is_own_path = || !registry(&self.global).has_earlier_project(&self.root, &self.entry);
        owner == self.origin() || owner == self.entry.folder.path && is_own_path()
    }

    /// Whether the disk of the [state folder](Self::state_dir) is full.
    pub fn is_disk_full(&self) -> bool {
        rustix::fs::statvfs(&self.state).is_ok_and(|disk| {
            // A file system that does not count its space reports a size of 0.
            disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_FREE_BYTES
        })
    }

    /// The project's folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder, under the global one, that holds this workspace's store.
    pub fn state_dir(&self) -> &Path {
        &self.state
    }

    /// The folder in which the bundled sidecar keeps memories, indexes and the board. It is
    /// [`state_dir`](Self::state_dir), except in a [`Stack`], where the sidecar cannot see that
    /// folder.
    pub fn battery_dir(&self) -> PathBuf {
        self.battery_home().join(self.state.strip_prefix(&self.global).unwrap_or(&self.state))
    }

    /// The folder of the clones in which beads and checks run. In a [`Stack`] the sidecar sees it
    /// at the same path.
    #[doc(hidden)]
    pub fn sandboxes_dir(&self) -> PathBuf {
        match self.stack() {
            Some(stack) => stack.sandboxes().join(&self.entry.name),
            None => self.state.canonicalize().unwrap_or(self.state.clone()).join("sandboxes"),
        }
    }

    pub(crate) fn battery_home(&self) -> PathBuf {
        self.stack().map_or_else(|| self.global.clone(), |stack| stack.batteries_home())
    }

    /// The global folder, then the project's, which wins.
    #[doc(hidden)]
    pub fn layers(&self) -> [PathBuf; 2] {
        [self.global_dir(), self.planck_dir()]
    }

    /// The folder that all workspaces share, by default `~/.planck`.
    #[doc(hidden)]
    pub fn global_dir(&self) -> PathBuf {
        self.global.clone()
    }

    /// The workspace's own `.planck` folder.
    #[doc(hidden)]
    pub fn planck_dir(&self) -> PathBuf {
        self.root.join(".planck")
    }

    #[doc(hidden)]
    pub fn trust_file(&self) -> PathBuf {
        self.state.join("trusted")
    }

    /// The host rules that are saved for this workspace, in the form of `config.json`.
    #[doc(hidden)]
    pub fn rules_file(&self) -> PathBuf {
        self.state.join("rules.json")
    }
}

fn home() -> Result<PathBuf, Error> {
    std::env::home_dir().ok_or_else(|| Error::Config("set HOME to your home folder".into()))
}

/// The real paths of the workspace and of the global folder.
fn locate(configured: &Path, home: &Path) -> Result<(PathBuf, PathBuf), Error> {
    let refuse = |why: &str| {
        Error::Config(format!("{} cannot be the workspace: {why}", configured.display()))
    };
    let root = configured.canonicalize().map_err(|error| refuse(&error.to_string()))?;
    let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    if !root.is_dir() {
        return Err(refuse("it is not a folder"));
    }
    if home == root || root.parent().is_none() {
        return Err(refuse(
            "it is the home folder or `/`; change to a project's folder, or name one with --workspace",
        ));
    }
    Ok((root, home.join(".planck")))
}

fn registry(global: &Path) -> Registry {
    Registry(global.join("workspaces"))
}
