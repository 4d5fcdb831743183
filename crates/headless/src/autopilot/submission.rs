//! A bead that an agent has called `bd_done` for, and what its verdict does to the card.

use planck_protocol::board::Proof;

use super::git::{Change, Worktree};
use super::{Autopilot, card, verdicts};
use crate::board::{Bead, Work};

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
    /// The integration branch and the worker's folder. None if the work was done in the workspace.
    pub place: Option<(String, Worktree)>,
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
        let mut work = self.work.clone();
        let mut proof = Proof { review_rounds: 0, is_disputed: false, ..proof.clone() };
        if let Some(((branch, worktree), change)) = self.place.as_ref().zip(landing) {
            worktree
                .verify_holder()
                .await
                .map_err(|why| format!("Your work could not land: {why}"))?;
            // A try after landing has an empty diff. It must not replace the recorded change.
            if change.base != change.commit {
                card::record_change(&mut work, change.clone(), branch.clone());
                proof.commit = Some(change.commit.clone());
            }
        }
        work.proof = Some(proof);
        self.autopilot.board.update(&self.bead.id, work.into()).await.map(drop).map_err(again)
    }

    /// `landing` is the work as it was prepared, and as it has landed.
    pub async fn close(
        &self,
        proof: &Proof,
        landing: Option<(&Change, &Change)>,
    ) -> Result<String, String> {
        let landing = self.place.as_ref().zip(landing);
        if let Some(((_, worktree), (prepared, _))) = landing {
            worktree.mark_landed(prepared).await.map_err(again)?;
        }
        self.autopilot
            .board
            .close(&self.bead.id, &self.assignee, &self.reason)
            .await
            .map_err(again)?;
        let landed = landing.map(|((branch, _), (_, landed))| (branch.as_str(), landed));
        Ok(verdicts::closed(&self.bead.id, proof, landed))
    }

    /// Records a verdict that costs no try, and returns what to tell the caller.
    pub async fn send_back(&self, problem: &str, proof: Option<Proof>) -> String {
        if proof.is_some() && self.still_open().await.is_ok() {
            let work = Work { proof, ..self.work.clone() };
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
        let _ = board.update(id, edit).await;
        told
    }
}

fn again(error: impl std::fmt::Display) -> String {
    format!("{error}. Call bd_done again.")
}
