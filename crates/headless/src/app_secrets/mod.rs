//! The application's own secrets: those in the workspace's `.env` files and git's configuration.
//!
//! Their values are masked in all that is stored or sent. Where there are mounts, each such file
//! also has a *cover*: a copy with placeholders, which the workbench is shown in its place.

mod call;
mod cover;
mod disk;
mod memory;
mod search;
mod survey;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use planck_vault::Masks;

pub(crate) use self::cover::Cover;
use self::survey::{Depth, Survey};
use crate::config::{Config, Sandbox};
use crate::planck::Core;
use crate::{Workspace, lock};

/// By the real path of the file that each stands for.
pub(crate) type Covers = BTreeMap<PathBuf, Cover>;

pub(crate) struct AppSecrets {
    /// What the last update of the survey gave.
    latest: Arc<Mutex<(Arc<Masks>, Covers)>>,
    survey: Arc<tokio::sync::Mutex<Survey>>,
    is_search_due: AtomicBool,
    has_searched: AtomicBool,
}

impl AppSecrets {
    pub fn new(workspace: &Workspace) -> Self {
        let survey = Arc::new(Survey::new(workspace.clone()).into());
        Self {
            latest: Arc::default(),
            survey,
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

    /// Before a prompt is stored. Reads the files at the top and those found before, and leaves
    /// the search of the tree to the next tool call.
    pub async fn reload(&self, config: Arc<Config>) {
        self.is_search_due.store(true, Ordering::SeqCst);
        self.update(Depth::Known, config).await;
    }

    async fn update(&self, mut depth: Depth, config: Arc<Config>) {
        let mut survey = self.survey.clone().lock_owned().await;
        if depth != Depth::Known && self.is_search_due.swap(false, Ordering::SeqCst) {
            depth = depth.max(Depth::Tree);
        }
        if depth < Depth::Tree && survey.is_current(&config.sandbox) {
            return;
        }
        let latest = self.latest.clone();
        let update = move || {
            survey.update(depth, &config.sandbox);
            *lock(&latest) = (survey.masks.clone(), survey.covers());
        };
        let _ = tokio::task::spawn_blocking(update).await;
        self.has_searched.fetch_or(depth >= Depth::Tree, Ordering::SeqCst);
    }
}

impl Core {
    /// Before a prompt is stored. Only the first of a process waits for a search of the tree.
    pub async fn find_app_secrets_once(&self) {
        if !self.library.app_secrets.has_searched.load(Ordering::SeqCst) {
            self.survey(Depth::Tree).await;
        }
    }

    /// Before a tool runs.
    pub async fn update_app_secrets(&self) {
        self.survey(Depth::TreeIfDue).await;
    }

    async fn survey(&self, depth: Depth) {
        self.library.app_secrets.update(depth, self.library.current().config.clone()).await;
    }
}

/// The covers for the stack's installer to mount.
pub(crate) fn covers_of(workspace: &Workspace, sandbox: &Sandbox) -> Covers {
    let mut survey = Survey::new(workspace.clone());
    survey.update(Depth::Tree, sandbox);
    survey.covers()
}
