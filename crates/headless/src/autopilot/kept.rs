//! Lands a bead's kept work with no worker. It passes the same checks as at `bd_done`.

use planck_agent::{Actor, Permission};
use planck_config::Error;
use planck_protocol::board::{Review, Stage};

use super::git::{self, Worktree};
use super::submission::Submission;
use super::{Autopilot, card};
use crate::board::{Bead, Work};

impl Autopilot {
    /// Checks the card's kept work, and lands it if it passes. `by` holds the bead's clone meanwhile,
    /// and closes its card.
    pub async fn land_kept(&self, id: &str, by: &Actor) -> Result<String, Error> {
        let (repository, bead) = (self.repository().await?, self.card(id).await?);
        let not_landed = |why: String| Error::InUse(format!("{} has not landed. {why}", bead.id));
        if !matches!(bead.stage, Some(Stage::Kept | Stage::Rejected)) || bead.work.commit.is_none()
        {
            return Err(Error::InUse(format!("{} has no kept work to land", bead.id)));
        }
        bead.require_unblocked()?;
        self.require_checks_allowed().await.map_err(|why| not_landed(format!("Its {why}.")))?;
        self.prepare_branch(&repository).await.map_err(not_landed)?;
        let holder = by.to_string();
        let worktree = repository.worktree(&bead.id, &holder);
        let landed = async {
            let opened = worktree.open().await?;
            if !opened.has_earlier_work {
                return Err(format!("Its branch, {}, is gone.", worktree.branch()));
            }
            if opened.needs_setup {
                worktree.set_up().await??;
            }
            let review = bead.review.reopened();
            let submission = self.resubmission(&bead, &holder, review, &worktree);
            self.verify_unattended(submission).await
        };
        let landed = Box::pin(landed).await;
        let closed = worktree.close(&git::message(&bead.id, "Keep unfinished work")).await;
        landed.and(closed).map_err(not_landed)?;
        let proof = self.board.get(id).await?.work.proof.unwrap_or_default();
        Ok(format!("{} has landed on {}. {}", bead.id, repository.branch, proof.in_words()))
    }

    /// For work that was held back and has just been given to a worker: lands it as it is, so that
    /// no model is asked and an acceptance still holds. Otherwise returns what to tell the worker.
    pub(super) async fn land_again(&self, bead: &Bead, worktree: &Worktree) -> Result<(), String> {
        let review = bead.review.clone();
        let held_back = review.held_back.as_deref().unwrap_or_default();
        let mut failure = format!("It had landed, but had to leave the branch: {held_back}.");
        if self.check_permission().await == Permission::Allow {
            let (holder, review) = (bead.assignee.as_deref(), Review { held_back: None, ..review });
            let submission = self.resubmission(bead, holder.unwrap_or_default(), review, worktree);
            match Box::pin(self.verify_unattended(submission)).await {
                Ok(()) => return Ok(()),
                Err(why) => failure = format!("{failure} {why}"),
            }
        }
        Err(card::shorten(&self.project.mask(&failure)))
    }

    /// `review` is what the card is to say once the work has landed.
    fn resubmission(
        &self,
        bead: &Bead,
        assignee: &str,
        review: Review,
        worktree: &Worktree,
    ) -> Submission {
        Submission {
            autopilot: self.clone(),
            bead: bead.clone(),
            assignee: assignee.to_owned(),
            reason: bead.work.summary.clone().unwrap_or_default(),
            work: Work { is_verifying: false, ..bead.work.clone() },
            review,
            place: Some(worktree.clone()),
        }
    }
}
