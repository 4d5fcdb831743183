//! One workspace, open.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use futures::future::OptionFuture;
use planck_agent::{FOCUS_TOOLS, ModelChoice, ModelEntry, Team};

use crate::builder::Host;
use crate::checkpoints::Checkpoints;
use crate::jobs::Jobs;
use crate::library::{DEFAULT_ALIAS, Library};
use crate::schedules::Scheduler;
use crate::session::{self, Peers, Slot, checked_name};
use crate::sidecars::{Scope, Sidecars};
use crate::store::Database;
use crate::tools::workbench::{self, Workbench};
use crate::vault::Vault;
use crate::{
    Builder, Error, Recipe, Session, SessionInfo, SlashCommand, TeamDefinition, Widget, Workspace,
    lock,
};

/// A workspace's teams and sessions. Cheap to clone. Several processes may open one workspace.
#[derive(Clone)]
pub struct Planck(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub workspace: Workspace,
    pub host: Host,
    pub library: Library,
    pub database: Database,
    pub workbench: Option<Arc<Workbench>>,
    pub sidecars: Sidecars,
    pub vault: Vault,
    pub checkpoints: Checkpoints,
    pub scheduler: Scheduler,
    /// The sessions that something in this process holds.
    pub slots: Mutex<HashMap<i64, Weak<Slot>>>,
    pub peers: Peers,
    pub jobs: Jobs,
    pub stopping: AtomicBool,
    /// Held while unfinished sessions are resumed, which are not to be taken for dead meanwhile.
    pub resuming: tokio::sync::Mutex<()>,
}

/// What a session is started with. Start from `default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NewSession {
    /// The alias of its team; `default_team` if absent.
    pub team: Option<String>,
    /// Its name; the start of its first prompt if absent.
    pub name: Option<String>,
    /// The model of its agents that name none; `default_model` if absent.
    pub model: Option<String>,
}

impl Planck {
    /// Starts to set up Planck for `workspace`.
    pub fn builder(workspace: Workspace) -> Builder {
        Builder { workspace, host: Host::default(), config: String::new(), launcher: None }
    }

    pub(crate) async fn open(builder: Builder) -> Result<Self, Error> {
        let Builder { workspace, host, config, launcher } = builder;
        let built_in =
            launcher.iter().flat_map(|_| workbench::TOOLS).chain(FOCUS_TOOLS).map(str::to_owned);
        let tools =
            built_in.chain(host.tools.iter().map(|tool| tool.spec().name.clone())).collect();
        let library = Library::open(&workspace, config, tools)?;
        let url = library.current().config.database_url.clone();
        let database = Box::pin(Database::open(&workspace, url)).await?;
        let (sidecars, vault, slots, jobs, stopping, resuming) = Default::default();
        let core = Arc::new_cyclic(|core| {
            let workbench = launcher.map(|launcher| Workbench::new(launcher, core));
            Core {
                workspace,
                host,
                library,
                database,
                workbench,
                sidecars,
                vault,
                checkpoints: Checkpoints::default(),
                scheduler: Scheduler::default(),
                slots,
                peers: Peers::default(),
                jobs,
                stopping,
                resuming,
            }
        });
        core.join_peers();
        Ok(Self(core))
    }

    /// The teams that load, by alias.
    pub async fn teams(&self) -> Vec<Arc<TeamDefinition>> {
        self.0.library.refresh().await.teams().cloned().collect()
    }

    /// The team with this alias, or the default one.
    pub async fn team(&self, alias: Option<&str>) -> Result<Arc<TeamDefinition>, Error> {
        let shelf = self.0.library.refresh().await;
        shelf.team(alias.or(shelf.config.default_team.as_deref()).unwrap_or(DEFAULT_ALIAS))
    }

    /// The skills that load, by name.
    pub async fn skills(&self) -> Vec<Arc<Recipe>> {
        self.0.library.refresh().await.skills.by_name.values().cloned().collect()
    }

    /// All that can be typed after a `/`.
    pub async fn commands(&self) -> Vec<SlashCommand> {
        session::commands(&*self.0.library.refresh().await)
    }

    /// The configured models.
    pub async fn models(&self) -> Vec<ModelEntry> {
        self.0.library.refresh().await.config.models.list()
    }

    /// The model that `choice` names, if it can be used.
    pub fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, Error> {
        self.0.library.current().config.models.resolve(choice).map_err(Error::Config)
    }

    /// What in the configuration was skipped or ignored, each with its place and its fix, and
    /// what is wrong with the sidecars that have been started.
    pub async fn notices(&self) -> Vec<String> {
        let mut notices = self.0.library.refresh().await.notices();
        notices.extend(self.0.store_notices().await);
        notices.extend(self.0.sidecar_problems());
        notices
    }

    /// The widget of this sidecar with this `ui://` address.
    pub async fn widget(&self, sidecar: &str, uri: &str) -> Result<Widget, Error> {
        Widget::open(&self.0, sidecar, uri)
    }

    /// For a program that stays: starts the sidecars now, in the background, and gives their
    /// persistence hooks what they have missed. Otherwise they start with the first turn.
    pub fn start_sidecars(&self) {
        let core = self.0.clone();
        self.0.sidecars.in_background(async move {
            core.deliver_now(Scope::All).await;
        });
    }

    /// Waits for what follows turns: hooks, and side agents such as the skill reflector. Each has
    /// a time limit. [`shutdown`](Self::shutdown) does not wait for them.
    pub async fn settle(&self) {
        self.0.sidecars.settled().await;
    }

    /// Stores a new session.
    pub async fn create_session(&self, new: NewSession) -> Result<Session, Error> {
        let team = self.team(new.team.as_deref()).await?;
        if let Some(id) = &new.model {
            self.model(&ModelChoice::named(id))?;
        }
        let name = new.name.as_deref().map(|name| self.0.mask(name));
        let name = name.as_deref().map(checked_name).transpose()?.flatten();
        let records = Team::founding_records(&team.members, new.model.as_deref())?;
        let (key, id) = self.0.database.create_session(&team.alias, name, &records).await?;
        Ok(Session::new(&self.0, key, &id))
    }

    /// The stored session with this id.
    pub async fn session(&self, id: &str) -> Result<Session, Error> {
        Session::open(&self.0, id).await
    }

    /// Up to `limit` sessions, newest first, from before the one with the id `before`.
    pub async fn sessions(
        &self,
        limit: u32,
        before: Option<&str>,
    ) -> Result<Vec<SessionInfo>, Error> {
        let database = &self.0.database;
        let before = match before {
            Some(id) => database.session_key(id).await?,
            None => i64::MAX,
        };
        database.sessions(before, limit).await
    }

    /// Carries on the turns that a crash or a shutdown left unfinished, in sessions that no other
    /// process is working in. One that cannot be resumed is logged, and does not stop the rest.
    /// With PostgreSQL it goes on doing so, for the harnesses that die from now on. A turn that a
    /// full disk stops from now on goes on when there is room.
    pub async fn resume_unfinished(&self) -> Result<(), Error> {
        let (database, _resuming) = (&self.0.database, self.0.resuming.lock().await);
        self.0.peers.takes_over.store(true, Ordering::SeqCst);
        let (unfinished, is_locked) =
            (database.unfinished_sessions().await?, database.locks().await?);
        for (key, id) in
            unfinished.into_iter().filter(|(_, id)| !database.is_shared() || !is_locked(id))
        {
            match Session::new(&self.0, key, &id).resume().await {
                Ok(()) | Err(Error::InUse(_)) => {}
                Err(error) => tracing::error!(session = id, "cannot resume: {error}"),
            }
        }
        Ok(())
    }

    /// Stops all work, every command and the sidecars. Turns in progress stay in the store, unfinished.
    pub async fn shutdown(&self) {
        self.0.scheduler.stop();
        let had_jobs = self.0.jobs.forget_all();
        self.0.stopping.store(true, Ordering::SeqCst);
        let slots: Vec<_> = lock(&self.0.slots).values().cloned().collect();
        for slot in slots.iter().filter_map(Weak::upgrade) {
            slot.release(&mut *slot.running.lock().await).await;
        }
        let workbench = OptionFuture::from(self.0.workbench.as_deref().map(Workbench::stop));
        tokio::join!(workbench, self.0.sidecars.stop());
        for session in had_jobs {
            self.0.store_job_changes(&session).await;
        }
        self.0.vault.stop();
    }
}
