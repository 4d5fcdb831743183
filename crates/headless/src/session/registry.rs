//! All the sessions of one workspace, as this process sees them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use futures::future::join_all;
use planck_agent::{Actor, Event, ModelChoice, Resources, Team, TeamState};
use planck_ai::Effort;
use planck_config::{Error, Project, lock};
use planck_store::{Database, SessionInfo};

use super::names::checked_name;
use super::peers::Peers;
use super::slot::Slot;
use super::{Extension, Session};
use crate::background::Background;
use crate::host::HostOptions;
use crate::monitor::Monitoring;
use crate::sidecars::Sidecars;

/// Is given every event, with its session's id.
pub(crate) type EventSink = Box<dyn Fn(&str, &Event) + Send + Sync>;
/// Makes the models, tools and rules for a session's team, which has the given alias.
pub(crate) type MakeResources = Box<dyn Fn(Session, String) -> Arc<dyn Resources> + Send + Sync>;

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
    /// The effort of its agents that name none.
    pub effort: Option<Effort>,
    /// Who starts it, and who the handle then acts as; the workspace's owner if absent.
    pub actor: Option<Actor>,
}

/// What [`Sessions`] is made from.
pub(crate) struct SessionsSetup {
    pub project: Arc<Project>,
    pub database: Arc<Database>,
    pub sidecars: Arc<Sidecars>,
    pub host: HostOptions,
    pub background: Background,
    pub monitoring: Monitoring,
    pub sinks: Vec<EventSink>,
    pub resources: MakeResources,
    pub extensions: Vec<Arc<dyn Extension>>,
}

pub(crate) struct Sessions {
    pub(super) setup: SessionsSetup,
    /// The sessions that something in this process holds, by key.
    pub(super) slots: Mutex<HashMap<i64, Weak<Slot>>>,
    pub(super) peers: Peers,
    is_stopping: AtomicBool,
    /// Held while unfinished sessions are resumed, so that none is mistaken for abandoned
    /// meanwhile.
    pub(super) resuming: tokio::sync::Mutex<()>,
}

impl Sessions {
    pub fn start(setup: SessionsSetup) -> Arc<Self> {
        let sessions = Arc::new(Self {
            setup,
            slots: Mutex::default(),
            peers: Peers::default(),
            is_stopping: AtomicBool::new(false),
            resuming: tokio::sync::Mutex::default(),
        });
        sessions.join_peers();
        sessions
    }

    pub fn database(&self) -> &Database {
        &self.setup.database
    }

    pub async fn create(self: &Arc<Self>, new: NewSession) -> Result<Session, Error> {
        let project = &self.setup.project;
        let snapshot = self.setup.project.refresh().await;
        let team = snapshot.team_or_default(new.team.as_deref())?;
        if let Some(id) = &new.model {
            snapshot.config.models.resolve(&ModelChoice::named(id)).map_err(Error::Config)?;
        }
        let name = new.name.as_deref().map(|name| project.mask(name));
        let name = name.as_deref().map(checked_name).transpose()?.flatten();
        let records =
            Team::founding_records_with_effort(&team.members, new.model.as_deref(), new.effort)?;
        let actor = new.actor.unwrap_or(Actor::OWNER);
        let records: Vec<_> = records.into_iter().map(|it| it.with_actor(actor.clone())).collect();
        let (key, id) = self.database().create_session(&team.alias, name, &records).await?;
        Ok(self.handle(key, &id).acting_as(actor))
    }

    /// The stored session with this id, acting as the workspace's owner.
    pub async fn open(self: &Arc<Self>, id: &str) -> Result<Session, Error> {
        Ok(self.handle(self.database().session_key(id).await?, id).acting_as(Actor::OWNER))
    }

    /// Up to `limit` sessions, newest first, from before the one with the id `before`.
    pub async fn list(&self, limit: u32, before: Option<&str>) -> Result<Vec<SessionInfo>, Error> {
        let before = match before {
            Some(id) => self.database().session_key(id).await?,
            None => i64::MAX,
        };
        self.database().sessions(before, limit).await
    }

    /// Those with a turn that has not ended, whether or not a process works on it.
    pub async fn unfinished(self: &Arc<Self>) -> Result<Vec<Session>, Error> {
        let unfinished = self.database().unfinished_sessions().await?;
        Ok(unfinished.iter().map(|(key, id)| self.handle(*key, id)).collect())
    }

    /// Carries on the unfinished turns that no other process works on, and from now on takes over
    /// from harnesses that die.
    pub async fn resume_unfinished(self: &Arc<Self>) -> Result<(), Error> {
        let database = self.database();
        let _resuming = self.resuming.lock().await;
        self.peers.takes_over.store(true, Ordering::SeqCst);
        let unfinished = self.unfinished().await?;
        let is_locked = database.locks().await?;
        for session in unfinished.iter().filter(|it| !database.is_shared() || !is_locked(it.id())) {
            match session.resume().await {
                Ok(()) | Err(Error::InUse(_)) => {}
                Err(error) => tracing::error!(session = session.id(), "cannot resume: {error}"),
            }
        }
        Ok(())
    }

    /// Waits for a resumption that is under way. A session that is then still unfinished and has
    /// no lock is abandoned.
    pub async fn resumed(&self) {
        drop(self.resuming.lock().await);
    }

    /// The state of each team that is working in this process.
    pub async fn busy_teams(&self) -> Vec<TeamState> {
        let states = join_all(self.running_teams().await.iter().map(Team::state)).await;
        states.into_iter().flatten().filter(|state| state.busy).collect()
    }

    /// Starts nothing new, and returns once every request and tool call has ended and is stored.
    pub async fn wind_down(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        let teams = self.running_teams().await;
        let paused: Vec<_> = teams.iter().map(Team::wind_down).collect();
        tracing::info!(sessions = teams.len(), "stopping: no new work is started");
        join_all(paused).await;
    }

    /// Stops every team at once. Turns in progress stay in the store, unfinished.
    pub async fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        for slot in self.live_slots() {
            slot.release(&mut *slot.running.lock().await).await;
        }
    }

    /// Whether this process takes on no more work.
    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    /// A handle that acts as Planck itself.
    pub(super) fn handle(self: &Arc<Self>, key: i64, id: &str) -> Session {
        Session { slot: Slot::of(self, key, id), actor: Actor::Harness }
    }

    pub(super) async fn stop_background_work(&self, session: &str) {
        for extension in &self.setup.extensions {
            extension.stop_background_work(session).await;
        }
    }

    fn live_slots(&self) -> Vec<Arc<Slot>> {
        // Upgraded outside the lock, which the drop of a slot takes.
        let slots: Vec<_> = lock(&self.slots).values().cloned().collect();
        slots.iter().filter_map(Weak::upgrade).collect()
    }

    async fn running_teams(&self) -> Vec<Team> {
        let mut teams = Vec::new();
        for slot in self.live_slots() {
            teams.extend(slot.running.lock().await.as_ref().map(|running| running.team.clone()));
        }
        teams
    }
}
