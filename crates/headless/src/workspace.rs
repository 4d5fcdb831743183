//! The folder that agents work in, and where Planck keeps what belongs to it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::{self, Config, Sources};
use crate::{Error, Stack, files, random_hex, sha256_hex};

const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// A project folder, together with the user's global Planck folder.
#[derive(Clone, Debug)]
pub struct Workspace {
    root: PathBuf,
    global: PathBuf,
    state: PathBuf,
}

impl Workspace {
    /// The workspace at `root`, with `~/.planck` as its global folder.
    pub fn open(root: impl AsRef<Path>) -> Result<Self, Error> {
        let home = std::env::home_dir()
            .ok_or_else(|| Error::Config("set HOME to your home folder".into()))?;
        Self::with_home(root, home)
    }

    /// As [`open`](Self::open), with `home` in place of the user's home folder.
    pub fn with_home(root: impl AsRef<Path>, home: impl AsRef<Path>) -> Result<Self, Error> {
        let (given, home) = (root.as_ref(), home.as_ref());
        let refuse = |why: &str| {
            Error::Config(format!("{} cannot be the workspace: {why}", given.display()))
        };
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
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let global = home.join(".planck");
        let state = global
            .join(format!("workspaces/{name}-{}", &sha256_hex(root.as_os_str().as_bytes())[..12]));
        Ok(Self { root, global, state })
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
        self.save_private(&path, &key)?;
        Ok(key)
    }

    /// What `planck_sidecar::Settings` is read from, for a bundled sidecar that runs by itself.
    /// It may hold keys.
    pub fn battery_settings(&self) -> Result<serde_json::Value, Error> {
        let config = Config::read(self).map_err(Error::Config)?;
        config.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        self.private_folder(&self.state).map_err(|error| storage(&self.state, &error))?;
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
        self.save_private(&self.trust_file(), &sources.project_fingerprint())
    }

    /// The host rules that are saved for this workspace, in the form of `config.json`.
    pub(crate) fn rules_file(&self) -> PathBuf {
        self.state.join("rules.json")
    }

    pub(crate) fn private_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    /// Opens a file that only this user can read, making its folder if need be.
    pub(crate) fn private_file(&self, path: &Path) -> Result<File, Error> {
        let open = || {
            self.private_folder(path.parent().unwrap_or(&self.state))?;
            File::options().create(true).truncate(false).write(true).mode(0o600).open(path)
        };
        open().map_err(|error| storage(path, &error))
    }

    /// Waits for a lock that other processes hold only briefly.
    pub(crate) fn lock(&self, path: &Path) -> Result<File, Error> {
        let file = self.private_file(path)?;
        file.lock().map_err(|error| storage(path, &error))?;
        Ok(file)
    }

    /// Tries so many times for a lock that another process may hold for long.
    pub(crate) async fn try_lock(&self, path: &Path, attempts: u32) -> Result<Option<File>, Error> {
        let file = self.private_file(path)?;
        for _ in 0..attempts {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(storage(path, &error)),
            }
        }
        Ok(None)
    }

    pub(crate) fn save_private(&self, path: &Path, text: &str) -> Result<(), Error> {
        let draft = path.with_extension(random_hex::<4>());
        let mut file = self.private_file(&draft)?;
        let saved = file.write_all(text.as_bytes()).and_then(|()| fs::rename(&draft, path));
        saved.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(|error| storage(path, &error))
    }
}

fn storage(path: &Path, error: &io::Error) -> Error {
    Error::Storage(format!("{}: {error}", path.display()))
}
