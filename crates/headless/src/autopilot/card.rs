//! What autopilot records on a bead's card, and how it waits for the board to change.

use std::time::Duration;

use super::git::Change;
use crate::board::{BeadEdit, Board, BoardChanges, Status, Work};

/// The board is read at least this often, in case a notice of a change is lost.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const MAX_REASON_CHARS: usize = 2_000;

/// `work`, naming this agent as the one that does it.
pub(super) fn done_by(work: &Work, session: &str, agent: &str, agent_id: &str) -> Work {
    Work {
        session: Some(session.to_owned()),
        agent: Some(agent.to_owned()),
        agent_id: Some(agent_id.to_owned()),
        ..work.clone()
    }
}

/// Records the commits that hold the work, so that the card can show its diff.
pub(super) fn record_change(work: &mut Work, change: Change, branch: String) {
    work.base = Some(change.base);
    work.commit = Some(change.commit);
    work.diff_summary = Some(change.summary);
    work.branch = Some(branch);
}

/// The edit that blocks a bead and removes its holder, until a person reopens it.
pub(super) fn leave_to_person(mut work: Work, reason: &str) -> BeadEdit {
    work.needs_person = Some(reason.chars().take(MAX_REASON_CHARS).collect());
    BeadEdit { status: Some(Status::Blocked), assignee: Some(String::new()), ..work.into() }
}

/// Tells when to read the board again.
pub(super) struct BoardWatch(Option<BoardChanges>);

impl BoardWatch {
    pub fn on(board: &Board) -> Self {
        Self(board.changes())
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
        let _ = tokio::time::timeout(POLL_INTERVAL, changed).await;
    }
}
