//! What autopilot reads from a bead's card, and writes on it.

use std::time::Duration;

use super::git::Change;

use crate::board::{Bead, BeadEdit, Board, BoardChanges, Work};

/// Also when no notice of a change comes.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
const MAX_REASON_CHARS: usize = 2_000;

impl Bead {
    pub(super) fn is_held_by(&self, actor: &str) -> bool {
        self.status == "in_progress" && self.assignee.as_deref() == Some(actor)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.status == "closed"
    }

    pub(super) fn needs_person(&self) -> bool {
        self.status == "blocked" && self.work.needs_person.is_some()
    }
}

impl Work {
    pub(super) fn signed(&self, session: &str, agent: &str, agent_id: &str) -> Self {
        let [session, agent, agent_id] = [session, agent, agent_id].map(|it| Some(it.to_owned()));
        Self { session, agent, agent_id, ..self.clone() }
    }

    pub(super) fn show(&mut self, change: Change, branch: String) {
        (self.base, self.commit) = (Some(change.base), Some(change.commit));
        (self.diff_summary, self.branch) = (Some(change.summary), Some(branch));
    }

    pub(super) fn noted(self) -> BeadEdit {
        BeadEdit { work: Some(self), ..BeadEdit::default() }
    }

    /// Nobody holds the bead, and nobody takes it until a person says so.
    pub(super) fn parked(mut self, reason: &str) -> BeadEdit {
        self.needs_person = Some(reason.chars().take(MAX_REASON_CHARS).collect());
        let (status, assignee) = (Some("blocked".to_owned()), Some(String::new()));
        BeadEdit { status, assignee, ..self.noted() }
    }
}

/// Tells when the board is worth another look.
pub(super) struct Lookout(Option<BoardChanges>);

impl Lookout {
    pub fn on(board: &Board) -> Self {
        Self(board.changes().ok())
    }

    pub async fn next(&mut self) {
        let changed = async {
            if let Some(changes) = &mut self.0
                && changes.next().await.is_ok()
            {
                return;
            }
            std::future::pending().await
        };
        let _ = tokio::time::timeout(LOOK_AGAIN, changed).await;
    }
}
