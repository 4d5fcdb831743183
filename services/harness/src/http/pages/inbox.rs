//! The inbox on the home page, and the count of what waits in it.

use std::time::Duration;

use askama::Template;
use axum::Json;
use axum::extract::{Query, State};
use planck_headless::unstable::{Backend, Bead, Inbox, Progress, ProofLevel, RunReport, Stage};
use serde::Deserialize;
use tokio::time::timeout;

use super::calls::CallDetails;
use super::panels::requested_action;
use super::{Diff, Page, format};
use crate::http::error::{ApiError, ApiResult};

/// How long the home page waits for the inbox. After that the browser fetches it.
const FIRST_RENDER_TIMEOUT: Duration = Duration::from_secs(1);
/// The cards in one list. The board has the rest.
const MAX_CARDS: usize = 30;

#[derive(Template)]
#[template(path = "inbox/inbox.html")]
pub struct InboxView {
    inbox: Inbox,
}

#[derive(Template)]
#[template(path = "inbox/cards.html")]
struct CardList<'a> {
    cards: &'a [Bead],
    shows_stage: bool,
}

#[derive(Template)]
#[template(path = "inbox/report.html")]
struct Report<'a> {
    report: &'a RunReport,
}

#[derive(Deserialize)]
pub struct Freshness {
    /// Whether to look in git for work that was merged by hand.
    #[serde(default)]
    git: bool,
}

pub async fn fragment(
    State(planck): State<Backend>,
    Query(Freshness { git }): Query<Freshness>,
) -> Result<Page<InboxView>, ApiError> {
    let inbox = if git { planck.inbox().await } else { planck.inbox_without_git().await };
    Ok(Page(InboxView { inbox: inbox? }))
}

pub async fn count(State(planck): State<Backend>) -> ApiResult<usize> {
    Ok(Json(planck.inbox_without_git().await?.count()))
}

impl InboxView {
    /// None if it is slow or fails, which must keep nobody from starting a chat.
    pub async fn if_quick(planck: &Backend) -> Option<Self> {
        let inbox = timeout(FIRST_RENDER_TIMEOUT, planck.inbox_without_git()).await.ok()?.ok()?;
        Some(Self { inbox })
    }
}

fn card_list(cards: &[Bead], shows_stage: bool) -> CardList<'_> {
    CardList { cards, shows_stage }
}

fn report_view(report: &RunReport) -> Report<'_> {
    Report { report }
}

/// How many cards a list leaves out.
fn left_out(cards: &[Bead]) -> usize {
    cards.len().saturating_sub(MAX_CARDS)
}

/// The class of its badge, and its words.
fn stage(card: &Bead) -> (&'static str, &'static str) {
    match card.stage {
        _ if card.needs_person() => ("warning", "Needs you"),
        Some(Stage::Working) => ("", "Working"),
        Some(Stage::Verifying) => ("", "Verifying"),
        Some(Stage::Kept) => ("", "Not landed"),
        Some(Stage::Landed) => ("", "To review"),
        Some(Stage::Accepted) => ("ok", "Accepted"),
        Some(Stage::Rejected) => ("danger", "Rejected"),
        Some(Stage::Merged) => ("ok", "Merged"),
        None if card.is_closed() => ("ok", "Done"),
        None => ("", "Open"),
    }
}

/// As [`stage`]. None before a first verdict.
fn proof(card: &Bead) -> Option<(&'static str, &'static str)> {
    let proof = card.work.proof.as_ref()?;
    Some(match proof.level {
        _ if proof.failed => ("danger", "Failed"),
        ProofLevel::Proven => ("ok", "Proven"),
        ProofLevel::Passed => ("", "Passed"),
        ProofLevel::Unchecked => ("warning", "Unchecked"),
    })
}

fn concerns(card: &Bead) -> Vec<String> {
    let of_proof = card.work.proof.iter().flat_map(|proof| &proof.concerns);
    let replaced = card.work.replaced_check.iter().map(|_| "An agent changed its check".to_owned());
    of_proof.map(|concern| format::one_line(&concern.to_string())).chain(replaced).collect()
}

/// The first line of why a card needs a person, and the rest, which is often a check's output.
fn reason(card: &Bead) -> (&str, &str) {
    let reason = card.work.needs_person.as_deref().unwrap_or_default();
    let split = reason.split_once('\n').filter(|_| card.work.question.is_none());
    split.map_or((reason, ""), |(first, rest)| (first, rest.trim()))
}

impl Report<'_> {
    /// As [`stage`].
    fn outcome(&self) -> (&'static str, &'static str) {
        match &self.report.progress {
            Progress::UnderWay(run) if !run.enabled => ("warning", "Stopping"),
            Progress::UnderWay(run) if !run.pauses.is_empty() => ("warning", "Paused"),
            Progress::UnderWay(_) => ("running", "On"),
            Progress::Ended { is_complete: true, .. } => ("ok", "Done"),
            Progress::Ended { .. } => ("warning", "Left work undone"),
        }
    }

    /// Such as `3 cards closed · $1.20`.
    fn figures(&self) -> String {
        let RunReport { summary, progress, .. } = self.report;
        let mut text = match summary.closed.len() {
            1 => "1 card closed".to_owned(),
            count => format!("{count} cards closed"),
        };
        let budget = match progress {
            Progress::UnderWay(run) => run.limits.budget_usd,
            Progress::Ended { .. } => None,
        };
        // A model with no price adds nothing to the cost, so 0 may not mean that the run was free.
        if summary.cost > 0.0 || budget.is_some() {
            text += &format!(" · {}", format::dollars(summary.cost));
        }
        text.extend(budget.map(|budget| format!(" of {}", format::dollars(budget))));
        text
    }
}
