//! An open workspace.

use crate::sidecars::Widget;
use std::sync::Arc;

use planck_config::{Error, Workspace};
use planck_store::{SessionInfo, UsageAxis};

use super::Builder;
use super::parts::Parts;
use crate::session::{NewSession, Session};
use crate::usage::{Days, UsageReports, UsageRow};

/// A workspace's teams and sessions. Cheap to clone. Several processes may open one workspace.
#[derive(Clone)]
pub struct Planck(pub(super) Arc<Parts>);

impl Planck {
    /// Starts to set up Planck for `workspace`.
    pub fn builder(workspace: Workspace) -> Builder {
        Builder::new(workspace)
    }

    /// Stores a new session.
    pub async fn create_session(&self, new: NewSession) -> Result<Session, Error> {
        self.0.sessions.create(new).await
    }

    /// The stored session with this id.
    pub async fn session(&self, id: &str) -> Result<Session, Error> {
        self.0.sessions.open(id).await
    }

    /// Up to `limit` sessions, newest first, from before the one with the id `before`.
    pub async fn sessions(
        &self,
        limit: u32,
        before: Option<&str>,
    ) -> Result<Vec<SessionInfo>, Error> {
        self.0.sessions.list(limit, before).await
    }

    /// The widget of this sidecar with this `ui://` address.
    pub async fn widget(&self, sidecar: &str, uri: &str) -> Result<Widget, Error> {
        Widget::open(&self.0.sidecars, sidecar, uri)
    }

    /// Carries on the turns that a crash or a shutdown left unfinished, in sessions that no other
    /// process is working in. One that cannot be resumed is logged, and does not stop the rest.
    /// With PostgreSQL it goes on doing so, for the harnesses that die from now on. A turn that a
    /// full disk stops from now on goes on when there is room.
    pub async fn resume_unfinished(&self) -> Result<(), Error> {
        self.0.sessions.resume_unfinished().await
    }

    /// Usage in these days, grouped `by` the given axes: ordered by day, then by falling cost, up
    /// to `limit` rows. It includes what erased sessions and undone turns have used.
    pub async fn usage(
        &self,
        days: Days,
        by: &[UsageAxis],
        limit: u32,
    ) -> Result<Vec<UsageRow>, Error> {
        UsageReports { project: &self.0.project, database: &self.0.database }
            .rows(days, by, limit)
            .await
    }

    /// Starts nothing new, and returns once every request and tool call has ended and is stored.
    /// [`shutdown`](Self::shutdown) then loses no work.
    pub async fn wind_down(&self) {
        self.0.schedules.stop();
        self.0.sessions.wind_down().await;
    }

    /// Waits for what follows turns: hooks, the webhook, and side agents such as the skill
    /// reflector. Each has a time limit. [`shutdown`](Self::shutdown) does not wait for them.
    pub async fn settle(&self) {
        tokio::join!(self.0.background.finished(), self.0.notifications.flush());
    }

    /// Stops all work, every command and the sidecars. Turns in progress stay in the store, unfinished.
    pub async fn shutdown(&self) {
        self.0.shut_down().await;
    }
}
