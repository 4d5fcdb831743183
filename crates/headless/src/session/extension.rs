//! How a feature joins sessions. Sessions call a feature only through these hooks. A feature that
//! takes commands, as undo and autopilot do, also has its own variants of [`Command`].

use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{Team, Tool};
use planck_config::Error;
use tokio_util::task::AbortOnDropHandle;

use super::{Command, Receipt, Session};

/// Every hook does nothing by default. They are listed in the order of a session's life.
#[async_trait]
#[allow(unused_variables, reason = "the names document the hooks")]
pub(crate) trait Extension: Send + Sync {
    /// Carries out a command that is this extension's. None for any other.
    async fn perform(
        &self,
        session: &Session,
        command: &Command,
    ) -> Result<Option<Receipt>, Error> {
        Ok(None)
    }

    /// Starts a task that runs beside the team, and ends when the team is released.
    fn team_started(&self, session: &Session, team: &Team) -> Option<AbortOnDropHandle<()>> {
        None
    }

    /// Finishes what a crash has cut short, before the team gets any command. True if that has
    /// changed the log, so that the team must be started again.
    async fn recover(&self, session: &Session, team: &Team) -> Result<bool, Error> {
        Ok(false)
    }

    /// Takes the pending notices for agents, as pairs of an agent's id and a text.
    fn take_notices(&self, session: &str) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Is given each of the team's tools, to return as it is or wrapped.
    fn wrap_tool(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        tool
    }

    /// A person's prompt has joined the conversation.
    fn prompt_joined(&self, session: &str) {}

    /// The whole team has come to rest. Returns what to tell the person.
    async fn at_rest(&self, session: &str) -> Option<String> {
        None
    }

    /// Ends what outlives a turn. It is called in every harness that shares the store.
    async fn stop_background_work(&self, session: &str) {}

    /// The session is about to be purged, and its team can still run.
    async fn before_purge(&self, session: &Session) -> Result<(), Error> {
        Ok(())
    }

    /// Deletes the extension's data for a session that is being purged. No team runs, in any
    /// process.
    async fn erase(&self, session: &Session) -> Result<(), Error> {
        Ok(())
    }

    /// The store no longer has the session.
    async fn after_purge(&self, session: &str) {}
}
