//! A person's review of a card's work: accept it, reject it or send it back.

use std::time::Duration;

use planck_agent::Actor;
use planck_config::Error;
use planck_protocol::board::{
    CommitRange, ConcernKind, Decision, DecisionKind, Review, RunOutcome, Stage, one_line,
};
use planck_protocol::git::{Replay, Replayed};

use super::git::Repository;
use super::{Autopilot, card};
use crate::board::{Bead, BeadEdit, Status};

/// For a decision's comment and its comments on lines together.
const MAX_COMMENT_BYTES: usize = 30_000;
/// How long a decision waits for a batch to land, before it leaves the rebuild to the background.
const REBUILD_PATIENCE: Duration = Duration::from_secs(10);

/// What a person says of a card's work.
#[derive(Clone, Debug)]
pub struct ReviewRequest {
    /// What is to happen.
    pub decision: DecisionKind,
    /// Why, or what to change.
    pub comment: String,
    /// Remarks on lines of the work.
    pub lines: Vec<LineComment>,
    /// The commit that the person has read. The decision is refused if the card has another by now.
    pub commit: Option<String>,
}

/// A remark on one line.
#[derive(Clone, Debug)]
pub struct LineComment {
    /// From the top of the repository.
    pub path: String,
    /// In the file as the work leaves it, from 1.
    pub line: u32,
    /// The remark.
    pub text: String,
}

/// The result of a decision.
#[derive(Clone, Debug)]
pub struct Decided {
    /// The card as it is now.
    pub bead: Bead,
    /// What has happened, with a line for each card that is held back by it.
    pub message: String,
}

/// Puts the riskiest first: by concerns, then by the lowest level of proof.
pub fn risk_order(cards: &mut [Bead]) {
    cards.sort_by_cached_key(|card| {
        let proof = card.work.proof.clone().unwrap_or_default();
        let has = |kind| proof.concerns.iter().any(|concern| concern.kind == kind);
        let moved_its_goal = has(ConcernKind::TestsChanged) || card.work.replaced_check.is_some();
        let is_unsound = proof
            .runs
            .iter()
            .any(|run| matches!(run.outcome, RunOutcome::Flaky | RunOutcome::AlreadyFailing));
        let concerns =
            [moved_its_goal, has(ConcernKind::ReviewerObjects), has(ConcernKind::NoChange)];
        (concerns.map(|has| !has), proof.level, !is_unsound, card.rank)
    });
}

impl Autopilot {
    /// The cards whose work has landed and has no decision yet, the riskiest first.
    pub async fn review_queue(&self) -> Result<Vec<Bead>, Error> {
        let mut cards = self.cards().await?;
        cards.retain(|card| card.stage == Some(Stage::Landed));
        risk_order(&mut cards);
        Ok(cards)
    }

    /// `by` is the person, or what on the forge has sent the work back.
    pub async fn decide(
        &self,
        id: &str,
        request: ReviewRequest,
        by: &Actor,
    ) -> Result<Decided, Error> {
        let (repository, kind) = (self.repository().await?, request.decision);
        let comment = request.text()?;
        self.reconcile_if_idle().await;
        let decisions = repository.decision_lock().await.map_err(Error::Failed)?;
        let (board, card) = (self.board.acting_as(by.to_string()), self.board.get(id).await?);
        require_decidable(&card, &request)?;
        let decision = Decision::new(kind, by, comment);
        let bead = board.update(&card.id, edit_for(&card, decision.clone())).await?;
        drop(decisions);
        if !decision.comment.is_empty() {
            board.comment(&card.id, &decision.comment).await?;
        }
        let (id, branch) = (&card.id, &repository.branch);
        let mut lines = vec![match kind {
            DecisionKind::Accept => {
                return Ok(Decided { bead, message: format!("Accepted {id}.") });
            }
            DecisionKind::Reject => format!("Rejected {id}."),
            DecisionKind::Rework => format!("Sent {id} back. Autopilot takes it up when it is on."),
        }];
        match self.take_off(&repository, &card).await {
            Ok(held_back) => lines.extend(held_back),
            Err(why) => {
                lines.push(format!("No merge takes it, but it is still on {branch}: {why}."))
            }
        }
        Ok(Decided { bead: self.board.get(id).await?, message: lines.join("\n") })
    }

    /// Returns a line for each card that has had to leave the integration branch with `card`.
    async fn take_off(&self, repository: &Repository, card: &Bead) -> Result<Vec<String>, String> {
        let before = self.board.list_briefly().await.map_err(|error| error.to_string())?;
        let (autopilot, repository) = (self.clone(), repository.clone());
        let reconciling = tokio::spawn(async move {
            autopilot.reconcile(&repository, &repository.landing_lock().await?).await
        });
        let reconciled = tokio::time::timeout(REBUILD_PATIENCE, reconciling).await;
        let reconciled =
            reconciled.map_err(|_| "it leaves once the checks under way have ended")?;
        let reconciled = reconciled.map_err(|crash| crash.to_string())??;
        reconciled.obstacle.map_or(Ok(()), Err)?;
        let standing = before.iter().filter(|it| it.is_closed() && it.id != card.id);
        let now = standing.filter_map(|it| reconciled.branch.cards.get(&it.id));
        let describe = |it: &Bead| {
            let why = it.review.held_back.as_ref().filter(|_| !it.is_closed())?;
            Some(format!("{} ({}) is held back: {why}.", it.id, one_line(&it.title)))
        };
        Ok(now.filter_map(describe).collect())
    }

    /// The diff from the work as it was last sent back to the work as it is. None if it never was
    /// sent back, or if the two cannot be put on one base.
    pub async fn bead_diff_since_review(&self, id: &str) -> Result<Option<String>, Error> {
        let Some(CommitRange { base, commit }) = self.range_since_review(id).await? else {
            return Ok(None);
        };
        let diff = self.repository().await?.diff(&base, &commit).await?;
        Ok(Some(self.project.mask(&diff).into_owned()))
    }

    /// The commits between which [`bead_diff_since_review`](Self::bead_diff_since_review) compares.
    pub(super) async fn range_since_review(&self, id: &str) -> Result<Option<CommitRange>, Error> {
        let Bead { work, review, .. } = self.board.get(id).await?;
        let earlier =
            review.sent_back.filter(|it| card::is_hash(&it.base) && card::is_hash(&it.commit));
        let Some((CommitRange { base, commit }, now)) = earlier.zip(card::change_of(&work)) else {
            return Ok(None);
        };
        // On today's base, so that what other beads have landed since is not shown as new.
        let replay = Replay { base, commit, onto: now.base, message: "Trial".to_owned() };
        Ok(match self.repository().await?.ask(replay).await {
            Ok(Replayed::Clean { change, .. }) => {
                Some(CommitRange { base: change.commit, commit: now.commit })
            }
            _ => None,
        })
    }
}

impl ReviewRequest {
    /// The comment, followed by those on lines.
    fn text(&self) -> Result<String, Error> {
        let mut parts = vec![self.comment.trim().to_owned()];
        for LineComment { path, line, text } in &self.lines {
            if path.is_empty() || text.trim().is_empty() {
                return Err(Error::Invalid("a comment on a line needs a path and a text".into()));
            }
            parts.push(format!("{}:{line}: {}", one_line(path), text.trim()));
        }
        match parts.join("\n\n").trim_start() {
            "" if self.decision == DecisionKind::Rework => {
                Err(Error::Invalid("say what is to change, in a comment or on a line".into()))
            }
            long if long.len() > MAX_COMMENT_BYTES => {
                Err(Error::TooLarge("the comments of one review hold 30 KB together".into()))
            }
            text => Ok(text.to_owned()),
        }
    }
}

fn require_decidable(card: &Bead, request: &ReviewRequest) -> Result<(), Error> {
    let (id, accepts) = (&card.id, request.decision == DecisionKind::Accept);
    let why = match card.stage {
        None => format!("{id} has no work to review"),
        Some(Stage::Working | Stage::Verifying) => format!("{id} is being worked on"),
        Some(Stage::Merged) => format!("{id} is merged already; add a card for what is to change"),
        Some(Stage::Kept | Stage::Rejected) if accepts => {
            format!(
                "the work on {id} has not landed; `planck review land {id}` checks and lands it"
            )
        }
        _ => return request.commit.iter().try_for_each(|seen| require_seen(card, seen)),
    };
    Err(Error::InUse(why))
}

/// `seen` is the card's commit as a person was shown it, or empty if it had none.
pub(crate) fn require_seen(card: &Bead, seen: &str) -> Result<(), Error> {
    if card.work.commit.as_deref().unwrap_or_default() == seen {
        return Ok(());
    }
    Err(Error::InUse(format!("the work on {} has changed since you saw it; look again", card.id)))
}

fn edit_for(card: &Bead, mut decision: Decision) -> BeadEdit {
    let mut review = Review { held_back: None, ..card.review.clone() };
    let mut edit = BeadEdit::default();
    match decision.kind {
        DecisionKind::Accept => {}
        DecisionKind::Reject => {
            (edit.status, edit.assignee) = (Some(Status::Deferred), Some(String::new()));
        }
        DecisionKind::Rework => {
            // What was asked before still holds until the work has landed again.
            let is_open = |it: &Decision| {
                it.kind == DecisionKind::Rework
                    && card.stage == Some(Stage::Kept)
                    && card.review.held_back.is_none()
                    && it.comment.len() <= MAX_COMMENT_BYTES
            };
            if let Some(earlier) = review.decision.take().filter(is_open) {
                decision.comment = format!("{}\n\n{}", earlier.comment, decision.comment);
            }
            let change = card::change_of(&card.work);
            review.sent_back = change.map(|it| CommitRange { base: it.base, commit: it.commit });
            edit.status = Some(Status::Open);
        }
    }
    BeadEdit { review: Some(Review { decision: Some(decision), ..review }), ..edit }
}
