//! Undo and redo. This joins [`checkpoints`](crate::checkpoints), which keep the files, to sessions.

mod apply;

use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{Team, Tool};
use planck_config::{Error, Project};
use planck_store::Database;

use self::apply::{SessionUndo, nothing_to_redo, nothing_to_undo};
use crate::checkpoints::Checkpoints;
use crate::jobs::Jobs;
use crate::session::{Command, Extension, Receipt, Session, Sessions};

pub(crate) struct UndoExtension {
    pub project: Arc<Project>,
    pub database: Arc<Database>,
    pub checkpoints: Arc<Checkpoints>,
    pub jobs: Arc<Jobs>,
}

impl UndoExtension {
    fn of<'a>(&'a self, session: &'a Session) -> SessionUndo<'a> {
        let Self { project, database, checkpoints, jobs } = self;
        SessionUndo { session, project, database, checkpoints, jobs }
    }
}

#[async_trait]
impl Extension for UndoExtension {
    async fn perform(
        &self,
        session: &Session,
        command: &Command,
    ) -> Result<Option<Receipt>, Error> {
        let undone = match command {
            Command::Undo(options) => self.of(session).undo(options).await?,
            Command::Redo(options) => self.of(session).redo(options).await?,
            _ => return Ok(None),
        };
        Ok(Some(Receipt::Undone(undone.into())))
    }

    async fn recover(&self, session: &Session, team: &Team) -> Result<bool, Error> {
        self.of(session).finish_interrupted(team).await
    }

    fn wrap_tool(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        self.checkpoints.wrap_tool(tool)
    }

    fn prompt_joined(&self, session: &str) {
        self.checkpoints.note_prompt(session);
    }

    async fn at_rest(&self, session: &str) -> Option<String> {
        self.checkpoints.close_at_rest(session).await
    }

    async fn erase(&self, session: &Session) -> Result<(), Error> {
        self.checkpoints.erase(session.key(), session.id()).await
    }
}

/// The session whose undo was cut short, or else the one with the latest prompt that has not been
/// undone, and that no schedule gave.
pub(crate) async fn last_prompted(sessions: &Arc<Sessions>) -> Result<Session, Error> {
    let id = match sessions.database().half_undone().await? {
        None => sessions.database().last_prompted().await?,
        found => found,
    };
    sessions.open(&id.ok_or_else(nothing_to_undo)?).await
}

/// The session with the latest undo.
pub(crate) async fn last_undone(sessions: &Arc<Sessions>) -> Result<Session, Error> {
    let id = sessions.database().last_undone().await?;
    sessions.open(&id.ok_or_else(nothing_to_redo)?).await
}
