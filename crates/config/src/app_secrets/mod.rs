//! The application's own secrets: those in the workspace's `.env` files and git's configuration.
//!
//! Their values are masked in everything that is stored or sent. If the sandbox has mounts, each
//! such file also has a *cover*: a copy with placeholders, mounted over it in the workbench.

mod call;
mod cover;
mod disk;
mod saved_state;
mod scanner;
mod search;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use planck_vault::Masks;

use self::scanner::{Scanner, SearchDepth};
use crate::config::{Config, SandboxSettings};
use crate::{Workspace, lock};

pub use self::call::PendingCall;
pub use self::cover::Cover;
pub use self::disk::{read as read_plain, replace as replace_in_place};
pub(crate) use self::search::{committed, is_tracked};

/// Covers, by the canonical path of the real file.
pub type Covers = BTreeMap<PathBuf, Cover>;

pub struct AppSecrets {
    root: PathBuf,
    /// The result of the scanner's last update.
    latest: Arc<Mutex<(Arc<Masks>, Covers)>>,
    scanner: Arc<tokio::sync::Mutex<Scanner>>,
    is_search_due: AtomicBool,
    has_searched: AtomicBool,
}

impl AppSecrets {
    pub fn new(workspace: &Workspace) -> Self {
        let scanner = Arc::new(Scanner::new(workspace.clone()).into());
        Self {
            root: workspace.root().to_owned(),
            latest: Arc::default(),
            scanner,
            is_search_due: true.into(),
            has_searched: false.into(),
        }
    }

    /// `text` with `[secret:NAME]` for each value that has been found.
    pub fn mask<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let masks = lock(&self.latest).0.clone();
        match masks.mask(&text) {
            Cow::Owned(masked) => masked.into(),
            Cow::Borrowed(_) => text,
        }
    }

    /// Whether [`mask`](Self::mask) can give this name.
    pub fn masks(&self, name: &str) -> bool {
        lock(&self.latest).0.has(name)
    }

    /// The covers that the workbench should have, as of the last update.
    pub fn covers(&self) -> Covers {
        lock(&self.latest).1.clone()
    }

    /// Call before storing a prompt. Reads the top-level files and those found earlier. The full
    /// search of the tree is left to the next tool call.
    pub async fn reload(&self, config: Arc<Config>) {
        self.is_search_due.store(true, Ordering::SeqCst);
        self.update(SearchDepth::Known, config).await;
    }

    /// Call before storing a prompt. Searches the whole tree, unless this process has done so.
    pub async fn search_once(&self, config: Arc<Config>) {
        if !self.has_searched.load(Ordering::SeqCst) {
            self.update(SearchDepth::Tree, config).await;
        }
    }

    /// Call before a tool runs.
    pub async fn refresh(&self, config: Arc<Config>) {
        self.update(SearchDepth::TreeIfDue, config).await;
    }

    async fn update(&self, mut depth: SearchDepth, config: Arc<Config>) {
        let mut scanner = self.scanner.clone().lock_owned().await;
        if depth != SearchDepth::Known && self.is_search_due.swap(false, Ordering::SeqCst) {
            depth = depth.max(SearchDepth::Tree);
        }
        if depth < SearchDepth::Tree && scanner.is_current(&config.sandbox) {
            return;
        }
        let latest = self.latest.clone();
        let update = move || {
            scanner.update(depth, &config.sandbox);
            *lock(&latest) = (scanner.masks.clone(), scanner.covers());
        };
        let _ = tokio::task::spawn_blocking(update).await;
        self.has_searched.fetch_or(depth >= SearchDepth::Tree, Ordering::SeqCst);
    }
}

/// The covers for the stack's installer to mount.
pub fn covers_of(workspace: &Workspace, sandbox: &SandboxSettings) -> Covers {
    let mut scanner = Scanner::new(workspace.clone());
    scanner.update(SearchDepth::Tree, sandbox);
    scanner.covers()
}
