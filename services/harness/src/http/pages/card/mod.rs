//! A card's own page, on which a person reviews its work or answers its worker.

mod changes;
mod lines;
mod queue;
mod worker;

use std::hash::{DefaultHasher, Hash, Hasher};

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query, State};
use axum::routing::get;
use futures::future::join_all;
use planck_headless::Error;
use planck_headless::unstable::{
    Backend, Bead, BeadStatus, CheckRun, Comment, ConcernKind, Decision, DecisionKind,
    HistoryEntry, Proof, ProofLevel, RunKind, RunOutcome, Stage,
};
use serde::Deserialize;

use self::changes::Changes;
use self::queue::Progress;
use super::{Failure, Page, format, markdown};
use crate::http::error::ApiError;
use crate::terminal::without_escapes;

#[derive(Template)]
#[template(path = "card/page.html")]
struct CardPage {
    card: Bead,
    /// None unless it waits for review.
    progress: Option<Progress>,
    /// How many cards the person has decided in this sitting.
    done: usize,
    changes: Option<Changes>,
    dependencies: Vec<Bead>,
    comments: Vec<Comment>,
    history: Vec<HistoryEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CardQuery {
    done: u16,
    /// Shows only what has changed since the work was sent back.
    new: bool,
}

/// A few words, and the class that colours them.
struct Label {
    tone: &'static str,
    text: &'static str,
}

pub fn routes() -> Router<Backend> {
    Router::new()
        .route("/board/{id}", get(show))
        .route("/board/{id}/messages", get(worker::go_to_messages))
        .route("/page/board/{id}/lines", get(changes::more_lines))
        .route("/page/board/{id}/version", get(current_version))
        .route("/review", get(queue::go_to_next))
}

async fn show(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(query): Query<CardQuery>,
) -> Result<Page<CardPage>, Failure> {
    let (board, done) = (planck.board(), usize::from(query.done));
    let (card, queue) = read_with_queue(&planck, &id).await?;
    let progress = Progress::of(&queue, &card.id, done);
    let (changes, dependencies, comments, history) = tokio::join!(
        Changes::read(&planck, &card, query.new, done),
        join_all(card.depends_on.iter().map(|id| board.get(id))),
        board.comments(&id),
        board.history(&id),
    );
    // An imported card may depend on one that this board does not have.
    let dependencies = dependencies.into_iter().flatten().collect();
    let (comments, history) = (comments?, history?);
    Ok(Page(CardPage { card, progress, done, changes, dependencies, comments, history }))
}

/// An open page asks for this again and again, so it does not ask git.
async fn current_version(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> Result<String, ApiError> {
    let board = planck.board();
    let (card, comments) =
        tokio::try_join!(board.get(&id), board.comments(&id)).map_err(Error::from)?;
    Ok(version(&card, &comments))
}

/// Changes with the card and its comments.
fn version(card: &Bead, comments: &[Comment]) -> String {
    let mut hasher = DefaultHasher::new();
    (serde_json::json!(card).to_string(), comments.len()).hash(&mut hasher);
    hasher.finish().to_string()
}

/// The card with its true stage. The queue takes the whole board, so it is read only if needed.
async fn read_with_queue(planck: &Backend, id: &str) -> Result<(Bead, Vec<Bead>), Error> {
    if planck.board().get(id).await?.stage != Some(Stage::Landed) {
        return Ok((planck.card(id).await?, Vec::new()));
    }
    let queue = planck.review_queue().await?;
    Ok((planck.board().get(id).await?, queue))
}

impl CardPage {
    fn version(&self) -> String {
        version(&self.card, &self.comments)
    }

    fn proof(&self) -> Option<&Proof> {
        self.card.work.proof.as_ref()
    }

    fn proof_label(&self) -> Option<Label> {
        let (tone, text) = match self.proof()? {
            proof if proof.failed => ("danger", "Not passed"),
            Proof { level: ProofLevel::Proven, .. } => ("ok", "Proven"),
            Proof { level: ProofLevel::Passed, .. } => ("muted", "Passed, not proven"),
            Proof { level: ProofLevel::Unchecked, .. } => ("warning", "Unchecked"),
        };
        Some(Label { tone, text })
    }

    /// The level of proof as a sentence. The concerns have a section of their own.
    fn verdict(&self) -> String {
        let without_concerns = |proof: &Proof| Proof { concerns: Vec::new(), ..proof.clone() };
        self.proof().map(without_concerns).unwrap_or_default().in_words()
    }

    fn runs(&self) -> impl Iterator<Item = &CheckRun> {
        self.proof().into_iter().flat_map(|proof| &proof.runs)
    }

    /// The checks of other cards that passed. A long night has many, so they share one row.
    fn other_cards_passed(&self) -> Vec<&CheckRun> {
        self.runs().filter(|run| is_routine(run)).collect()
    }

    fn notable_runs(&self) -> impl Iterator<Item = &CheckRun> {
        self.runs().filter(|run| !is_routine(run))
    }

    fn has_concerns(&self) -> bool {
        self.card.work.replaced_check.is_some()
            || self.proof().is_some_and(|proof| !proof.concerns.is_empty())
    }

    fn reviewer_objects(&self) -> bool {
        let mut concerns = self.proof().into_iter().flat_map(|proof| &proof.concerns);
        concerns.any(|concern| concern.kind == ConcernKind::ReviewerObjects)
    }

    /// The check whose failure has left the card to a person.
    fn failed_run(&self) -> Option<&CheckRun> {
        let proof =
            self.proof().filter(|proof| proof.failed && self.card.work.question.is_none())?;
        let mut runs = proof.runs.iter().filter(|_| self.card.needs_person());
        runs.find(|run| run.is_on_the_work() && run.outcome == RunOutcome::Failed)
    }

    /// Why it needs a person: the reason's first line, and the rest.
    fn reason(&self) -> (&str, &str) {
        let reason = self.card.work.needs_person.as_deref().unwrap_or_default();
        reason.split_once('\n').unwrap_or((reason, ""))
    }

    /// The worker's account, as HTML.
    fn summary(&self) -> Option<String> {
        let text = self.card.work.summary.as_ref().unwrap_or(&self.card.close_reason);
        // Last, since Markdown can spell any character as an entity.
        (!text.trim().is_empty()).then(|| visible(markdown(text)))
    }

    /// The card's texts under their headings. They are never rendered as Markdown, which could
    /// hide words that a worker is given.
    fn task(&self) -> Vec<(&str, &str)> {
        let Bead { description, design, acceptance_criteria, notes, .. } = &self.card;
        let texts = [
            ("", description),
            ("Design", design),
            ("Acceptance criteria", acceptance_criteria),
            ("Notes", notes),
        ];
        let texts = texts.into_iter().map(|(heading, text)| (heading, text.trim()));
        texts.filter(|(_, text)| !text.is_empty()).collect()
    }

    /// The latest decision, if the person gave a reason or asked for something.
    fn explained_decision(&self) -> Option<&Decision> {
        let decision = self.card.review.decision.as_ref();
        decision.filter(|it| it.kind != DecisionKind::Accept && !it.comment.is_empty())
    }

    /// The address of the file's diff on this page.
    fn anchor(&self, path: &str) -> Option<String> {
        self.changes.as_ref()?.anchor(path)
    }

    fn can_accept(&self) -> bool {
        self.card.stage == Some(Stage::Landed)
    }

    fn can_land(&self) -> bool {
        matches!(self.card.stage, Some(Stage::Kept | Stage::Rejected))
            && self.card.work.commit.is_some()
            && self.card.blocked_by.is_empty()
    }

    fn can_reject(&self) -> bool {
        matches!(self.card.stage, Some(Stage::Landed | Stage::Accepted | Stage::Kept))
    }

    fn can_send_back(&self) -> bool {
        self.can_reject() || self.card.stage == Some(Stage::Rejected)
    }

    /// The card's check, unless the receipt shows it.
    fn check_not_run(&self) -> Option<&String> {
        self.card.check.as_ref().filter(|check| !self.runs().any(|run| run.command == **check))
    }
}

fn stage_label(card: &Bead) -> Label {
    let (tone, text) = match (card.stage, &card.status) {
        _ if card.needs_person() || card.awaits_approval.is_some() => ("warning", "Needs you"),
        (Some(Stage::Working), _) | (None, BeadStatus::InProgress) => ("accent", "In progress"),
        (Some(Stage::Verifying), _) => ("accent", "Being checked"),
        (Some(Stage::Kept), _) if card.review.held_back.is_some() => ("warning", "Held back"),
        (Some(Stage::Kept), _) if card.review.is(DecisionKind::Rework) => ("muted", "Sent back"),
        (Some(Stage::Kept), _) => ("muted", "Kept, not landed"),
        (Some(Stage::Landed), _) => ("accent", "To review"),
        (Some(Stage::Accepted), _) => ("ok", "Accepted"),
        (Some(Stage::Rejected), _) => ("danger", "Rejected"),
        (Some(Stage::Merged), _) => ("ok", "Merged"),
        (None, BeadStatus::Open) if card.ready => ("muted", "Ready"),
        (None, BeadStatus::Open) => ("muted", "Waiting"),
        (None, BeadStatus::Blocked) => ("warning", "Blocked"),
        (None, BeadStatus::Closed) => ("ok", "Done"),
        (None, BeadStatus::Deferred | BeadStatus::Other(_)) => ("muted", "Put off"),
    };
    Label { tone, text }
}

fn is_routine(run: &CheckRun) -> bool {
    run.kind == RunKind::Standing && run.outcome == RunOutcome::Passed
}

/// The colour of a run, and the name of its icon. One without the work is meant to fail.
fn run_label(run: &CheckRun) -> Label {
    let (tone, text) = match (run.outcome, run.kind == RunKind::WithoutWork) {
        (RunOutcome::Passed, false) | (RunOutcome::Failed, true) => ("ok", "check"),
        (RunOutcome::Failed, false) if run.is_on_the_work() => ("danger", "close"),
        _ => ("warning", "warning"),
    };
    Label { tone, text }
}

/// `text` with its invisible characters spelled out.
fn visible(text: impl AsRef<str>) -> String {
    format::escape_invisible(&text.as_ref().replace("\r\n", "\n"))
}

/// A command's output, without the terminal's colours.
fn log(output: impl AsRef<str>) -> String {
    visible(without_escapes(output.as_ref().trim_end()))
}

/// Any client of Beads can write a card's pull request, and so could give it a `javascript:` link.
fn is_web_address(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// An id as one segment of a URL. A board in Beads may hold ids that Planck would not give.
fn segment(id: impl AsRef<str>) -> String {
    let Ok(encoded) = askama::filters::urlencode_strict(id.as_ref());
    encoded.to_string()
}
