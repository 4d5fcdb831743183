//! Keeps the integration branch and the cards saying the same.
//!
//! The cards say which work is wanted, and the branch is rebuilt to hold only that. Git says where
//! the work is, and the cards are corrected to match. Either may have been changed by hand or by
//! another process, so nothing here is told what happened, and a kill at any point only leaves
//! more to do the next time.

use std::collections::{HashMap, HashSet};
use std::fs::File;

use planck_config::{Error, lock};
use planck_protocol::board::{DecisionKind, Review, Stage};
use planck_protocol::git::{Comparison, FindChange, Presence, Readiness, Resolve};

use super::git::{Change, Repository};
use super::landed::{BEAD, Branch, LandedWork};
use super::{Autopilot, card};
use crate::board::{Bead, BeadEdit, BoardError, Work};

impl Autopilot {
    /// The whole board, with true stages.
    pub async fn cards(&self) -> Result<Vec<Bead>, Error> {
        let cards = self.board.list().await?;
        if cards.iter().any(|card| card.work.commit.is_some()) && self.reconcile_if_idle().await {
            return Ok(self.board.list().await?);
        }
        Ok(cards)
    }

    /// One card, with its true stage.
    pub async fn card(&self, id: &str) -> Result<Bead, Error> {
        let card = self.board.get(id).await?;
        if card.work.commit.is_some() && self.reconcile_if_idle().await {
            return Ok(self.board.get(id).await?);
        }
        Ok(card)
    }

    /// Does nothing while a batch is being landed, since each batch starts by reconciling. Says
    /// whether a card may have changed.
    pub async fn reconcile_if_idle(&self) -> bool {
        let Some(repository) = Repository::find(&self.runner) else { return false };
        let Ok(Some(landing)) = repository.try_landing_lock().await else { return false };
        self.reconcile(&repository, &landing).await.is_ok_and(|it| it.has_changed)
    }

    /// Creates the integration branch, or brings it up to date, before a run.
    pub(super) async fn prepare_branch(
        &self,
        repository: &Repository,
    ) -> Result<Readiness, String> {
        if let Some(landing) = repository.try_landing_lock().await? {
            // If the repository cannot be read, `prepare` says why.
            let _ = self.reconcile(repository, &landing).await;
        }
        let readiness = repository.prepare().await?;
        if readiness == Readiness::Ready
            && let Some(Comparison { ahead: 0, target: Some(target) }) =
                repository.compare().await?
        {
            repository.set_home_branch(&target)?;
        }
        Ok(readiness)
    }

    /// `_landing` is the landing lock.
    pub(super) async fn reconcile(
        &self,
        repository: &Repository,
        _landing: &File,
    ) -> Result<Reconciled, String> {
        let _decisions = repository.decision_lock().await?;
        let mut branch = Branch::read(repository, &self.board).await?;
        let rebuilt = Box::pin(self.take_off_withdrawn(repository, &branch)).await;
        let mut has_changed = rebuilt != Ok(false);
        if has_changed {
            branch = Branch::read(repository, &self.board).await?;
        }
        if Box::pin(self.correct_cards(repository, &branch)).await? {
            (branch, has_changed) = (Branch::read(repository, &self.board).await?, true);
        }
        Ok(Reconciled { branch, has_changed, obstacle: rebuilt.err() })
    }

    /// A card that has been deleted meanwhile needs no edit.
    pub(super) async fn edit_card(&self, id: &str, edit: BeadEdit) -> Result<(), String> {
        match self.board.update(id, edit).await {
            Ok(_) | Err(BoardError::NotFound(_)) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Makes the cards say where their work is. Says whether any did not.
    async fn correct_cards(
        &self,
        repository: &Repository,
        branch: &Branch,
    ) -> Result<bool, String> {
        let last_commits: HashMap<_, _> =
            branch.commits.iter().filter_map(|work| Some((work.id.as_ref()?, work))).collect();
        let mut has_changed = false;
        for card in branch.cards.values() {
            let (mut work, mut review) = (card.work.clone(), card.review.clone());
            let last = last_commits.get(&card.id);
            if last.is_some() && !repository.is_own_bead(&card.id) {
                repository.note_own_bead(&card.id)?;
            }
            let says_landed = work.branch.as_ref() == Some(&repository.branch);
            // A card that was merged and reopened has other work by now, or none.
            let last = last.filter(|last| says_landed || !last.is_merged);
            let last =
                last.filter(|last| last.is_worked_on() || last.withdrawn_because().is_none());
            last.iter().for_each(|last| point_at(&mut work, last, &repository.branch));
            let is_settled = review.is_merged_on_forge || !card.is_closed() && work.autopilot;
            if let Some(target) = branch.target.as_ref().filter(|_| branch.is_home && !is_settled) {
                match last {
                    Some(last) if last.is_in_head() => {
                        review.merged_into.get_or_insert_with(|| target.clone());
                    }
                    Some(_) if self.is_unmerged(repository, card, &work, target).await? => {
                        review.merged_into = None;
                    }
                    None if says_landed && review.merged_into.is_none() => {
                        self.locate(repository, card, target, &mut work, &mut review).await?;
                    }
                    _ => {}
                }
            }
            if work != card.work || review != card.review {
                self.correct(card, work, review).await?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    /// `card` is as it was listed. If it has changed since, it is left for the next time.
    async fn correct(&self, card: &Bead, mut work: Work, review: Review) -> Result<(), String> {
        let now = match self.board.get(&card.id).await {
            Ok(now) if now.updated_at == card.updated_at => now,
            Ok(_) | Err(BoardError::NotFound(_)) => return Ok(()),
            Err(error) => return Err(error.to_string()),
        };
        // A listed card lacks the output of its checks.
        if let Some((proof, whole)) = work.proof.as_mut().zip(now.work.proof.as_ref()) {
            proof.runs.clone_from(&whole.runs);
        }
        let work = Some(work).filter(|work| *work != now.work);
        let review = Some(review).filter(|review| *review != now.review);
        self.edit_card(&card.id, BeadEdit { work, review, ..BeadEdit::default() }).await
    }

    /// Whether a merge that the card records has been taken back: by a reset of `target`, or by
    /// deleting the other branch that it went into.
    async fn is_unmerged(
        &self,
        repository: &Repository,
        card: &Bead,
        work: &Work,
        target: &str,
    ) -> Result<bool, String> {
        let Some(other) = &card.review.merged_into else { return Ok(false) };
        let name = format!("refs/heads/{other}");
        if other != target && repository.ask(Resolve { name }).await.is_ok() {
            return Ok(false);
        }
        Ok(find(repository, &card.id, work).await? == Presence::Absent)
    }

    /// For a card that says that its work has landed, while the integration branch lacks it.
    async fn locate(
        &self,
        repository: &Repository,
        card: &Bead,
        target: &str,
        work: &mut Work,
        review: &mut Review,
    ) -> Result<(), String> {
        let question = (work.commit.clone().unwrap_or_default(), target.to_owned());
        let is_active = matches!(card.stage, Some(Stage::Working | Stage::Verifying));
        if is_active || lock(&self.unknown_commits).contains(&question) {
            return Ok(());
        }
        let mut presence = find(repository, &card.id, work).await?;
        // Cards with no receipt are from before merges were recorded, and most were merged.
        if presence == Presence::Conflicts && work.proof.is_none() {
            presence = Presence::Present;
        }
        match presence {
            Presence::Present if card.is_closed() => review.merged_into = Some(target.to_owned()),
            // It was merged and then reopened, so it starts afresh.
            Presence::Present => card::forget_change(work),
            // The person has reset or deleted the integration branch.
            Presence::Absent | Presence::Conflicts => {
                let change = card::change_of(work).into_iter().collect();
                self.keep(repository, &card.id, change, work).await?;
                review.decision.take_if(|it| it.kind == DecisionKind::Accept);
            }
            Presence::Elsewhere => drop(lock(&self.unknown_commits).insert(question)),
        }
        Ok(())
    }
}

/// The pairs of a commit and a branch for which git could not tell, so that each is asked once.
pub(crate) type UnknownCommits = std::sync::Mutex<HashSet<(String, String)>>;

/// The state after reconciling.
pub(super) struct Reconciled {
    pub branch: Branch,
    has_changed: bool,
    /// Why the branch could not be rebuilt. A merge leaves withdrawn work out all the same.
    pub obstacle: Option<String>,
}

/// A rebuild gives the same work other hashes.
fn point_at(work: &mut Work, last: &LandedWork, branch: &str) {
    let commit = Some(last.git.commit.clone());
    if let Some(proof) = work.proof.as_mut().filter(|proof| proof.commit == work.commit) {
        proof.commit.clone_from(&commit);
    }
    (work.base, work.commit) = (Some(last.git.parent.clone()), commit);
    work.branch = Some(branch.to_owned());
}

/// Whether `HEAD` has the work.
async fn find(repository: &Repository, id: &str, work: &Work) -> Result<Presence, String> {
    let Some(Change { base, commit, .. }) = card::change_of(work) else {
        return Ok(Presence::Elsewhere);
    };
    let (trailer, branch) = (format!("{BEAD}{id}"), repository.branch.clone());
    repository.ask(FindChange { branch, base, commit, trailer }).await
}
