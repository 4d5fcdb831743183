//! The folder that agents work in, and where Planck keeps what belongs to it.

mod identity;
mod private;
mod registry;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::registry::{Entry, Registry};
use crate::config::{self, Config, Sources};
use crate::{Error, Stack, files, random_hex};

/// With less free space than this, the store's next writes may fail.
const MIN_FREE_BYTES: u64 = 1 << 20;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// A project folder, together with the user's global Planck folder.
#[derive(Clone, Debug)]
pub struct Workspace {
    root: PathBuf,
    global: PathBuf,
    state: PathBuf,
    entry: Arc<Entry>,
}

impl Workspace {
    /// The workspace at `root`, with `~/.planck` as its global folder.
    pub fn open(root: impl AsRef<Path>) -> Result<Self, Error> {
        Self::with_home(root, home()?)
    }

    /// As [`open`](Self::open), with `home` in place of the user's home folder.
    pub fn with_home(root: impl AsRef<Path>, home: impl AsRef<Path>) -> Result<Self, Error> {
        let (root, global) = locate(root.as_ref(), home.as_ref())?;
        let registry = registry(&global);
        let entry = Arc::new(registry.open(&root)?);
        Ok(Self { state: registry.0.join(&entry.name), root, global, entry })
    }

    /// Gives the project at `root` the sessions, board, schedules and secrets of the one that was
    /// last opened at the absolute path `from`. False if there are none. Its own are kept, and can
    /// be adopted again. With `only_if_needed`, those that it had at `from` already stay.
    pub fn adopt(root: &Path, from: &Path, only_if_needed: bool) -> Result<bool, Error> {
        let (root, global) = locate(root, &home()?)?;
        registry(&global).adopt(&root, from, only_if_needed)
    }

    /// Says so if this may be a restored copy of a project that has state, and how to get that.
    pub(crate) fn adoption_notice(&self) -> Option<String> {
        registry(&self.global).resembling(&self.entry).as_deref().map(adoption_advice)
    }

    /// The project's name in a database. It is its first path, and stays the same after a move.
    pub(crate) fn origin(&self) -> &str {
        &self.entry.origin
    }

    /// Whether a database that names `owner` as its workspace is this project's.
    pub(crate) fn is_known_as(&self, owner: &str) -> bool {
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
    /// [`state_dir`](Self::state_dir), but for in a [`Stack`], where the sidecar cannot see that.
    pub fn battery_dir(&self) -> PathBuf {
        self.battery_home().join(self.state.strip_prefix(&self.global).unwrap_or(&self.state))
    }

    pub(crate) fn battery_home(&self) -> PathBuf {
        Stack::current().map_or_else(|| self.global.clone(), |stack| stack.batteries_home())
    }

    /// Accepts the project's `config.json`, its `.env` and the files that its sidecars run, as they
    /// are now. Gives the names of the settings that would otherwise be ignored.
    pub fn trust(&self) -> Result<Vec<String>, Error> {
        let sources = Sources::read(self).map_err(Error::Config)?;
        let unlocked = config::needs_trust(&sources).map_err(Error::Config)?;
        self.accept(&sources)?;
        Ok(unlocked)
    }

    /// The key of the HTTP API: `PLANCK_API_KEY`, else one that is generated once.
    pub fn api_key(&self) -> Result<String, Error> {
        let sources = Sources::read(self).map_err(Error::Config)?;
        if let Some(key) = config::variable(&sources, "PLANCK_API_KEY").map_err(Error::Config)? {
            return Ok(key);
        }
        let _alone = self.lock(&self.global.join("api-key.lock"))?;
        let path = self.global.join("api-key");
        let saved = files::read_text(&path).map_err(Error::Config)?.unwrap_or_default();
        if !saved.trim().is_empty() {
            return Ok(saved.trim().to_owned());
        }
        let key = random_hex::<24>();
        private::save_durably(&path, &key)?;
        Ok(key)
    }

    /// What `planck_sidecar::Settings` is read from, for a bundled sidecar that runs by itself.
    /// It may hold keys.
    pub fn battery_settings(&self) -> Result<serde_json::Value, Error> {
        let config = Config::read(self).map_err(Error::Config)?;
        config.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        Ok(config.battery_settings(self))
    }

    /// The global folder, then the project's, which wins.
    pub(crate) fn layers(&self) -> [PathBuf; 2] {
        [self.global.clone(), self.root.join(".planck")]
    }

    pub(crate) fn trust_file(&self) -> PathBuf {
        self.state.join("trusted")
    }

    /// Trusts the project for as long as it is as in `sources`.
    pub(crate) fn accept(&self, sources: &Sources) -> Result<(), Error> {
        private::save_durably(&self.trust_file(), &sources.project_fingerprint())
    }

    /// The host rules that are saved for this workspace, in the form of `config.json`.
    pub(crate) fn rules_file(&self) -> PathBuf {
        self.state.join("rules.json")
    }

    pub(crate) fn private_folder(&self, path: &Path) -> io::Result<()> {
        private::folder(path)
    }

    /// Opens a file that only this user can read, making its folder if need be.
    pub(crate) fn private_file(&self, path: &Path) -> Result<File, Error> {
        private::file(path)
    }

    /// Waits for a lock that other processes hold only briefly.
    pub(crate) fn lock(&self, path: &Path) -> Result<File, Error> {
        private::lock(path)
    }

    /// Tries so many times for a lock that another process may hold for long.
    pub(crate) async fn try_lock(&self, path: &Path, attempts: u32) -> Result<Option<File>, Error> {
        let file = self.private_file(path)?;
        for _ in 0..attempts {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(private::failure(path, &error)),
            }
        }
        Ok(None)
    }

    pub(crate) fn save_private(&self, path: &Path, text: &str) -> Result<(), Error> {
        private::save(path, text)
    }
}

fn home() -> Result<PathBuf, Error> {
    std::env::home_dir().ok_or_else(|| Error::Config("set HOME to your home folder".into()))
}

/// The real paths of the workspace and of the global folder.
fn locate(given: &Path, home: &Path) -> Result<(PathBuf, PathBuf), Error> {
    let refuse =
        |why: &str| Error::Config(format!("{} cannot be the workspace: {why}", given.display()));
    let root = given.canonicalize().map_err(|error| refuse(&error.to_string()))?;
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

fn adoption_advice(earlier: &str) -> String {
    let command = if Stack::current().is_some() { "planck-stack" } else { "planck" };
    format!(
        "This is not the folder that Planck knew as {earlier}, so it starts without that project's \
         sessions, board, schedules and secrets. If it is that project, restored or copied, run \
         `{command} adopt` with that path, and start Planck again"
    )
}
