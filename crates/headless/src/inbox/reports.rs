//! Each run's report, with its cards as they are now.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use planck_agent::{EventKind, RunSummary};
use planck_config::Error;

use crate::autopilot::{RunInProgress, risk_order};
use crate::board::Bead;
use crate::session::Sessions;

/// Older ones appear as these are dismissed.
const MAX_REPORTS: u32 = 10;

/// What a run of autopilot has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunReport {
    /// The id of its session.
    pub session: String,
    /// The name of its session.
    pub name: String,
    /// Why it stopped, and what it cost.
    pub summary: RunSummary,
    /// The cards that it has worked on and that still exist: those left to a person, then the
    /// riskiest.
    pub cards: Vec<Bead>,
    /// Whether it has ended.
    pub progress: Progress,
}

/// Whether the run of a [`RunReport`] has ended.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Progress {
    UnderWay(Box<planck_agent::Autopilot>),
    /// `id` dismisses the report, and `text` is the report as `planck run` prints it.
    Ended {
        id: u64,
        at: Timestamp,
        is_complete: bool,
        text: String,
    },
}

pub(super) async fn latest(
    sessions: &Arc<Sessions>,
    runs: Vec<RunInProgress>,
    cards: &[Bead],
) -> Result<Vec<RunReport>, Error> {
    let (database, mut reports) = (sessions.database(), Vec::new());
    for RunInProgress { session, name, state, .. } in runs {
        let summary = state.summary();
        let held = state.assignments.iter().map(|held| &held.bead);
        let cards = cards_of(summary.closed.iter().chain(&summary.blocked).chain(held), cards);
        let progress = Progress::UnderWay(Box::new(state));
        reports.push(RunReport { session, name, summary, cards, progress });
    }
    for news in database.reports(MAX_REPORTS).await? {
        if let EventKind::AutopilotStopped { report, complete, summary: Some(summary), .. } =
            news.event.kind
            && let Ok(info) = database.session(news.session_key, &news.session).await
        {
            let cards = cards_of(summary.closed.iter().chain(&summary.blocked), cards);
            let progress =
                Progress::Ended { id: news.id, at: news.at, is_complete: complete, text: report };
            reports.push(RunReport { session: info.id, name: info.name, summary, cards, progress });
        }
    }
    Ok(reports)
}

fn cards_of<'a>(ids: impl Iterator<Item = &'a String>, cards: &[Bead]) -> Vec<Bead> {
    let ids: HashSet<_> = ids.collect();
    let mut own: Vec<_> = cards.iter().filter(|card| ids.contains(&card.id)).cloned().collect();
    risk_order(&mut own);
    own.sort_by_key(|card| !card.needs_person());
    own
}
