//! What autopilot records on a bead's card, and how it waits for the board to change.

use std::time::Duration;

use planck_config::AutopilotSettings;

use super::git::Change;
use crate::board::{BeadEdit, Board, BoardChanges, Status, Work};

/// The board is read at least this often, in case a notice of a change is lost.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// A long reason keeps its first lines, and its end, where test runners sum up.
const REASON_HEAD_BYTES: usize = 400;
const REASON_TAIL_BYTES: usize = 1_600;

/// What follows a failed try.
#[derive(PartialEq)]
pub(super) enum NextTry {
    SameWorker,
    /// The worker is relieved, and the bead starts again in a fresh context.
    NextModel,
    Person,
}

/// `work`, naming this agent as the one that does it.
pub(super) fn done_by(work: &Work, session: &str, agent: &str, agent_id: &str) -> Work {
    Work {
        session: Some(session.to_owned()),
        agent: Some(agent.to_owned()),
        agent_id: Some(agent_id.to_owned()),
        is_verifying: false,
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

/// The commits that hold the work. Any client of Beads can write these, so they are checked.
pub(super) fn change_of(work: &Work) -> Option<Change> {
    let (base, commit) = (work.base.clone()?, work.commit.clone()?);
    let summary = work.diff_summary.clone().unwrap_or_default();
    (is_hash(&base) && is_hash(&commit)).then_some(Change { base, commit, summary })
}

pub(super) fn forget_change(work: &mut Work) {
    (work.base, work.commit, work.diff_summary, work.branch) = (None, None, None, None);
}

pub(super) fn is_hash(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_hexdigit())
}

/// The edit that blocks a bead and removes its holder, until a person reopens it.
pub(super) fn leave_to_person(mut work: Work, reason: &str) -> BeadEdit {
    work.needs_person = Some(shorten(reason));
    BeadEdit { status: Some(Status::Blocked), assignee: Some(String::new()), ..work.into() }
}

/// The model for a bead's next try. Each of `autopilot.models` gets `autopilot.tries` of them.
pub(super) fn model_for(work: &Work, settings: &AutopilotSettings) -> Option<String> {
    let place = (work.attempts.unwrap_or(0) / settings.tries) as usize;
    settings.models.get(place).or(settings.models.last()).cloned()
}

pub(super) fn count_failed_try(work: &mut Work, settings: &AutopilotSettings) -> NextTry {
    work.attempts = Some(work.attempts.unwrap_or(0).saturating_add(1));
    next_try(work, settings)
}

/// What follows the tries that `work` counts. Moves it to the next model if it is that one's turn.
pub(super) fn next_try(work: &mut Work, settings: &AutopilotSettings) -> NextTry {
    if work.attempts.unwrap_or(0) >= all_tries(work, settings) {
        return NextTry::Person;
    }
    let model = model_for(work, settings);
    if !work.autopilot || model == work.model {
        return NextTry::SameWorker;
    }
    work.model = model;
    NextTry::NextModel
}

/// For work that `bd_done` has sent back: the edit that counts the try, and what to tell the worker.
/// `work.attempts` does not include this try yet. `problem` is stored, so mask its secrets first.
pub(super) fn failed_try(
    id: &str,
    mut work: Work,
    problem: &str,
    settings: &AutopilotSettings,
) -> (BeadEdit, String) {
    work.failure = Some(shorten(problem));
    let next = count_failed_try(&mut work, settings);
    let (attempts, tries) = (work.attempts.unwrap_or(0), all_tries(&work, settings));
    let counted = format!("{id} is not closed (try {attempts} of {tries}). {problem}");
    match next {
        NextTry::SameWorker => (work.into(), counted),
        NextTry::NextModel => {
            (work.into(), format!("{counted}\n\nBut another model takes it over. End your turn."))
        }
        NextTry::Person => {
            let told = format!(
                "{id} is not closed. {problem}\n\nBut that was the last of {tries} tries: the card \
                 now asks for a person, and your work is kept. Say what is wrong, and end your turn."
            );
            (leave_to_person(work, problem), told)
        }
    }
}

/// Only autopilot can give a bead to another model.
fn all_tries(work: &Work, settings: &AutopilotSettings) -> u32 {
    let models = if work.autopilot { settings.models.len().max(1) } else { 1 };
    settings.tries.saturating_mul(models as u32)
}

pub(super) fn shorten(reason: &str) -> String {
    if reason.len() <= REASON_HEAD_BYTES + REASON_TAIL_BYTES {
        return reason.to_owned();
    }
    let head = &reason[..reason.floor_char_boundary(REASON_HEAD_BYTES)];
    let tail = &reason[reason.ceil_char_boundary(reason.len() - REASON_TAIL_BYTES)..];
    format!("{head}\n[…]\n{tail}")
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
