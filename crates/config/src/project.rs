//! An open workspace, with the configuration that is in force there.

use std::borrow::Cow;
use std::sync::Arc;

use tokio::sync::{Mutex, watch};

use crate::loader::Loader;
use crate::{AppSecrets, Config, ConfigSnapshot, Error, SignIns, Sources, Workspace};

/// The files are read again whenever they are about to be used, so edits apply with no restart and
/// no watcher.
pub struct Project {
    pub workspace: Workspace,
    pub app_secrets: AppSecrets,
    pub sign_ins: SignIns,
    loader: Arc<Loader>,
    snapshot: watch::Sender<Arc<ConfigSnapshot>>,
    /// Keeps an older scan from replacing a newer one.
    scanning: Mutex<()>,
}

impl Project {
    /// `host_config` is JSON that wins over the files, and `tools` are those of the default team.
    pub fn open(
        workspace: Workspace,
        host_config: String,
        tools: Vec<String>,
    ) -> Result<Arc<Self>, Error> {
        let loader = Arc::new(Loader::new(workspace.clone(), host_config, tools));
        let snapshot = watch::Sender::new(Arc::new(loader.first_snapshot()?));
        let app_secrets = AppSecrets::new(&workspace);
        let (sign_ins, scanning) = (SignIns::new(&workspace), Mutex::default());
        Ok(Arc::new(Self { workspace, app_secrets, sign_ins, loader, snapshot, scanning }))
    }

    /// What the latest scan loaded.
    pub fn snapshot(&self) -> Arc<ConfigSnapshot> {
        self.snapshot.borrow().clone()
    }

    /// The settings of that snapshot.
    pub fn config(&self) -> Arc<Config> {
        self.snapshot.borrow().config.clone()
    }

    /// Is notified after every scan, whether or not anything changed.
    pub fn changes(&self) -> watch::Receiver<Arc<ConfigSnapshot>> {
        self.snapshot.subscribe()
    }

    /// The settings that `sources` would give. They are not put into force.
    pub fn config_from(&self, sources: &Sources) -> Result<Config, Error> {
        Ok(Config::load(sources, &self.loader.host_config)?)
    }

    /// Whether other workspaces have a team of this alias too.
    pub fn is_team_everywhere(&self, alias: &str) -> bool {
        self.loader.is_built_in_team(alias)
            || self.workspace.global_dir().join("teams").join(alias).exists()
    }

    /// `text` with `[secret:NAME]` for each known secret, the user's or the application's.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.app_secrets.mask(self.sign_ins.mask(self.config().credentials.mask(text)))
    }

    /// Scans the files, unless a scan has been done.
    pub async fn ensure_loaded(&self) {
        if !self.snapshot().is_complete() {
            self.refresh().await;
        }
    }

    /// Reads the files again, and puts what has changed into force.
    pub async fn refresh(&self) -> Arc<ConfigSnapshot> {
        self.scan(true).await
    }

    /// For an agent's tools, which must not put into force settings that the agent has written.
    pub async fn refresh_except_config(&self) -> Arc<ConfigSnapshot> {
        self.scan(false).await
    }

    async fn scan(&self, with_config: bool) -> Arc<ConfigSnapshot> {
        let _lock = self.scanning.lock().await;
        let (loader, previous) = (self.loader.clone(), self.snapshot());
        let loading = tokio::task::spawn_blocking(move || loader.load(&previous, with_config));
        if let Ok(snapshot) = loading.await {
            self.snapshot.send_replace(Arc::new(snapshot));
        }
        self.app_secrets.reload(self.config()).await;
        self.snapshot()
    }
}
