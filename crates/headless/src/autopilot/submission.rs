//! A bead whose work has been submitted, and what its verdict does to the card.

use planck_config::random_hex;
use planck_protocol::board::{Proof, Review};

use super::git::{Change, Worktree};
use super::{Autopilot, card, verdicts};
use crate::board::{Bead, BeadEdit, Work};

/// One try at closing a bead.
#[derive(Clone)]
pub(super) struct Submission {
    pub autopilot: Autopilot,
    /// The bead as it was when the try began.
    pub bead: Bead,
    pub assignee: String,
    pub reason: String,
    /// What to record on the card.
    pub work: Work,
    /// What the card is to say of its review, once the work has landed.
    pub review: Review,
    /// None if the work was done in the workspace itself.
    pub place: Option<Worktree>,
}

impl Submission {
    /// The card as it is now, if this try may still decide it.
    async fn still_open(&self) -> Result<Bead, String> {
        let now = self.autopilot.board.get(&self.bead.id).await.map_err(again)?;
        if (&now.status, &now.assignee) != (&self.bead.status, &self.bead.assignee) {
            return Err("The bead was taken from you meanwhile. End your turn.".to_owned());
        }
        if !now.blocked_by.is_empty() {
            return Err(format!("It now waits for {}. End your turn.", now.blocked_by.join(", ")));
        }
        Ok(now)
    }

    /// Writes the receipt first, so that no crash leaves landed work without one.
    pub async fn record_before_landing(
        &self,
        proof: &Proof,
        landing: Option<&Change>,
    ) -> Result<(), String> {
        let now = self.still_open().await?;
        if now.check.is_some() && now.check != self.bead.check {
            return Err("Its check was changed meanwhile. Call bd_done again.".to_owned());
        }
        let mut work = Work { built_on: now.depends_on, ..self.work.clone() };
        let mut proof = Proof { review_rounds: 0, is_disputed: false, ..proof.clone() };
        if let Some((worktree, change)) = self.place.as_ref().zip(landing) {
            worktree.verify_holder().map_err(|why| format!("Your work could not land: {why}"))?;
            worktree.repository.note_own_bead(&self.bead.id).map_err(again)?;
            let branch = &worktree.repository.branch;
            if change.base != change.commit {
                card::record_change(&mut work, change.clone(), branch.clone());
                proof.commit = Some(change.commit.clone());
            } else if work.branch.as_ref() != Some(branch) {
                // A try after landing has an empty diff too, and must not erase what has landed.
                card::forget_change(&mut work);
            }
        }
        // An acceptance covers only the concerns that the person was shown.
        let shown = self.bead.work.proof.iter().flat_map(|earlier| &earlier.concerns);
        let is_known = proof.concerns.iter().all(|new| shown.clone().any(|it| it == new));
        let review = if is_known { self.review.clone() } else { self.review.reopened() };
        work.proof = Some(proof);
        let edit = BeadEdit { review: Some(review), ..work.into() };
        self.autopilot.board.update(&self.bead.id, edit).await.map(drop).map_err(again)
    }

    /// `landing` is the work as it was prepared, and as it has landed.
    pub async fn close(
        &self,
        proof: &Proof,
        landing: Option<(&Change, &Change)>,
    ) -> Result<String, String> {
        let landing = self.place.as_ref().zip(landing);
        if let Some((worktree, (prepared, _))) = landing {
            worktree.mark_landed(prepared).await.map_err(again)?;
        }
        self.autopilot
            .board
            .close(&self.bead.id, &self.assignee, &self.reason)
            .await
            .map_err(again)?;
        let landed = landing.map(|(worktree, (_, landed))| (&*worktree.repository.branch, landed));
        Ok(verdicts::closed(&self.bead.id, proof, landed))
    }

    /// Shows on the card that the verdict is under way. Each verdict clears that.
    pub async fn begin(&self) {
        // An approval may have taken hours.
        if self.still_open().await.is_err() {
            return;
        }
        let work = Work { is_verifying: true, ..self.work.clone() };
        let _ = self.autopilot.board.update(&self.bead.id, work.into()).await;
    }

    /// Records a verdict that costs no try, and returns what to tell the caller.
    pub async fn send_back(&self, problem: &str, proof: Option<Proof>) -> String {
        if let Ok(now) = self.still_open().await {
            let work = match proof {
                Some(_) => Work { proof, ..self.work.clone() },
                None => Work { is_verifying: false, ..now.work },
            };
            let _ = self.autopilot.board.update(&self.bead.id, work.into()).await;
        }
        format!("{} is not closed. {problem}", self.bead.id)
    }

    /// Records a failed try, and returns what to tell the caller.
    pub async fn fail(&self, problem: &str, proof: Option<Proof>) -> String {
        let (board, id) = (&self.autopilot.board, &self.bead.id);
        let Ok(now) = self.still_open().await else { return self.send_back(problem, None).await };
        let mut work = Work { attempts: now.work.attempts, ..self.work.clone() };
        work.proof = proof.or(work.proof);
        let project = &self.autopilot.project;
        let (edit, told) =
            card::failed_try(id, work, &project.mask(problem), &project.config().autopilot);
        // A run tells of its own cards, once their workers have stopped.
        if let Ok(card) = board.update(id, edit).await
            && card.needs_person()
            && !card.work.autopilot
            && let Err(error) =
                self.autopilot.notifications.card_needs_person(&card, &random_hex::<8>()).await
        {
            tracing::warn!("the webhook is not told that {id} needs a person: {error}");
        }
        told
    }
}

fn again(error: impl std::fmt::Display) -> String {
    format!("{error}. Call bd_done again.")
}
