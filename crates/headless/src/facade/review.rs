//! The part of [`Backend`] that reviews and merges autopilot's work.

use std::collections::HashMap;

use planck_agent::Actor;
use planck_config::Error;
use planck_protocol::git::{DiffPart, FileDiff};

use super::Backend;
use crate::autopilot::{Decided, MergePlan, ReviewRequest, require_seen};
use crate::board::Bead;

impl Backend {
    /// The whole board, once the cards and the integration branch have been made to agree.
    pub async fn cards(&self) -> Result<Vec<Bead>, Error> {
        self.parts().autopilot.cards().await
    }

    /// One of [`cards`](Self::cards).
    pub async fn card(&self, id: &str) -> Result<Bead, Error> {
        self.parts().autopilot.card(id).await
    }

    /// Erases a card, and takes its work off the integration branch.
    pub async fn delete_card(&self, id: &str) -> Result<(), Error> {
        let has_work = self.board().get(id).await?.work.commit.is_some();
        self.board().delete(id).await?;
        if has_work {
            self.parts().autopilot.reconcile_if_idle().await;
        }
        Ok(())
    }

    /// The cards whose work waits for a decision, the riskiest first.
    pub async fn review_queue(&self) -> Result<Vec<Bead>, Error> {
        self.parts().autopilot.review_queue().await
    }

    /// Accepts, rejects or sends back a card's work, in the name of `by`.
    pub async fn decide(
        &self,
        id: &str,
        request: ReviewRequest,
        by: &Actor,
    ) -> Result<Decided, Error> {
        self.parts().autopilot.decide(id, request, by).await
    }

    /// Checks a card's kept work, and lands it in the name of `by` if it passes.
    pub async fn land_kept(&self, id: &str, by: &Actor) -> Result<String, Error> {
        self.parts().autopilot.land_kept(id, by).await
    }

    /// A card's changes file by file: all of them, or those since it was last sent back. With
    /// `part`, it gives more lines of one file.
    pub async fn card_diff(
        &self,
        card: &Bead,
        is_since_review: bool,
        part: Option<DiffPart>,
    ) -> Result<Vec<FileDiff>, Error> {
        self.parts().autopilot.card_diff(card, is_since_review, part).await
    }

    /// What is new in a card's work since it was last sent back, as a unified diff.
    pub async fn bead_diff_since_review(&self, id: &str) -> Result<Option<String>, Error> {
        self.parts().autopilot.bead_diff_since_review(id).await
    }

    /// What [`merge_autopilot`](Self::merge_autopilot) would take and leave. It runs no check.
    pub async fn merge_plan(&self, ids: &[String]) -> Result<MergePlan, Error> {
        self.parts().autopilot.merge_plan(ids, None).await
    }

    /// Fails if one of these cards has another commit than a [`MergePlan`] gave for it.
    pub async fn require_seen(&self, commits: &HashMap<String, String>) -> Result<(), Error> {
        if commits.is_empty() {
            return Ok(());
        }
        let cards = self.cards().await?;
        let seen = cards.iter().filter_map(|card| Some((card, commits.get(&card.id)?)));
        seen.into_iter().try_for_each(|(card, commit)| require_seen(card, commit))
    }

    /// Brings landed work into the branch that is checked out, and says what it did. With no `ids`,
    /// it takes all that needs no person's decision. If a check fails on the result, or the merge
    /// would touch uncommitted work, nothing changes.
    pub async fn merge_autopilot(&self, ids: &[String]) -> Result<String, Error> {
        self.parts().autopilot.merge(ids).await
    }

    /// Moves the integration branch onto `HEAD`, and reopens the cards that conflict with that.
    pub async fn update_branch(&self) -> Result<String, Error> {
        self.parts().autopilot.update_branch().await
    }
}
