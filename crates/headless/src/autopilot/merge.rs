//! Brings landed work into the person's branch. What is merged is always a tree that was checked.

use futures::future::try_join_all;
use planck_config::Error;
use planck_protocol::board::{Review, RunOutcome};
use planck_protocol::git::{AdvanceHead, GitError, Resolve, Snapshot};

use super::git::Repository;
use super::landed::{self, Branch};
use super::selection::{Destination, MergePlan, Selection};
use super::trials::{Trials, distinct};
use super::{Autopilot, messages};
use crate::board::{Bead, BeadEdit};

/// Landed work on another base, with its checks passed.
pub(crate) struct Built {
    /// The last commit. It is the base if nothing is taken.
    pub commit: String,
    pub taken: Vec<Bead>,
}

impl Autopilot {
    /// Merges the beads with these ids, or with none, all that needs no person's decision.
    pub async fn merge(&self, ids: &[String]) -> Result<String, Error> {
        let trials = Trials::new(self.repository().await?, &self.trials);
        let merged = Box::pin(self.merge_in(trials, ids)).await;
        merged.map_err(|why| Error::InUse(format!("nothing was merged: {why}")))
    }

    /// What [`merge`](Self::merge) would take and leave, or with `onto`, what
    /// [`build_checked`](Self::build_checked) would. It runs no check.
    pub async fn merge_plan(&self, ids: &[String], onto: Option<&str>) -> Result<MergePlan, Error> {
        let repository = &self.repository().await?;
        let plan = async {
            let (branch, head) = self.read_for_merge(repository).await?;
            let base =
                onto.map_or((&*head.commit, Destination::Head), |it| (it, Destination::Other));
            Ok(Selection::build(repository, &branch, ids, base).await?.plan())
        };
        Box::pin(plan).await.map_err(Error::InUse)
    }

    /// Builds what a merge would take on the commit `onto`, and checks it. No branch moves.
    pub(crate) async fn build_checked(&self, ids: &[String], onto: &str) -> Result<Built, Error> {
        let trials = &Trials::new(self.repository().await?, &self.trials);
        let built = async {
            let repository = &trials.repository;
            let (branch, _) = self.read_for_merge(repository).await?;
            let onto = repository.ask(Resolve { name: onto.to_owned() }).await?;
            let base = (&*onto.commit, Destination::Other);
            let selection = Selection::build(repository, &branch, ids, base).await?;
            selection.require_all(&repository.branch)?;
            if !selection.taken.is_empty() {
                self.check_merge(trials, &branch, &selection, &onto).await?;
            }
            let taken = self.unchanged_cards(&selection).await?;
            Ok(Built { commit: selection.goal.commit, taken })
        };
        Box::pin(built).await.map_err(Error::InUse)
    }

    async fn read_for_merge(&self, repository: &Repository) -> Result<(Branch, Snapshot), String> {
        let branch = match repository.try_landing_lock().await? {
            Some(landing) => self.reconcile(repository, &landing).await?.branch,
            None => Branch::read(repository, &self.board).await?,
        };
        if branch.commits.is_empty() && repository.compare().await?.is_none() {
            return Err(GitError::NothingLanded(repository.branch.clone()).to_string());
        }
        Ok((branch, repository.ask(Resolve { name: "HEAD".to_owned() }).await?))
    }

    async fn merge_in(&self, trials: Trials, ids: &[String]) -> Result<String, String> {
        let (repository, name) = (&trials.repository, &trials.repository.branch);
        let (branch, head) = self.read_for_merge(repository).await?;
        let no_target = || format!("no branch is checked out to merge {name} into");
        let target = branch.target.as_ref().ok_or_else(no_target)?;
        let base = (&*head.commit, Destination::Head);
        let selection = Selection::build(repository, &branch, ids, base).await?;
        selection.require_all(name)?;
        let left = selection.describe_left();
        if selection.cards().is_empty() && selection.taken.is_empty() && !left.is_empty() {
            return Err(left);
        }
        let all = if ids.is_empty() && left.is_empty() { name } else { "that" };
        let mut outcome = format!("{target} already has all of {all}.");
        if !selection.taken.is_empty() {
            let failing = self.check_merge(&trials, &branch, &selection, &head).await;
            let failing = failing.map_err(|why| format!("{why}\n{left}").trim_end().to_owned())?;
            let count = messages::counted(selection.taken.len(), "commit");
            outcome = format!("Merged {count} of {name} into {target}.{failing}");
        }
        let _decisions = repository.decision_lock().await?;
        let cards = self.unchanged_cards(&selection).await?;
        let (from, to) = (head.commit.clone(), selection.goal.commit.clone());
        if from != to {
            let (branch, target) = (name.clone(), target.clone());
            repository.ask(AdvanceHead { branch, target, from, to }).await?;
        }
        for Bead { id, review, .. } in cards {
            let review = Some(Review { merged_into: Some(target.clone()), ..review });
            // The merge has happened. A card that misses this is corrected when it is next read.
            let _ = self.board.update(&id, BeadEdit { review, ..BeadEdit::default() }).await;
        }
        Ok(format!("{outcome}\n{left}").trim_end().to_owned())
    }

    /// The taken cards as they are now. Fails if one was reopened, rejected or deleted while the
    /// checks ran.
    async fn unchanged_cards(&self, selection: &Selection<'_>) -> Result<Vec<Bead>, String> {
        let mut cards = Vec::new();
        for then in selection.cards() {
            let now = self.board.get(&then.id).await.map_err(|error| error.to_string())?;
            if !now.is_closed() || now.closed_at != then.closed_at {
                return Err(format!("{} was reopened or rejected meanwhile", now.id));
            }
            cards.push(now);
        }
        Ok(cards)
    }

    /// Runs the project's check and those of the beads on the merged tree. Returns a sentence if
    /// a check fails as it did before.
    async fn check_merge(
        &self,
        trials: &Trials,
        branch: &Branch,
        selection: &Selection<'_>,
        head: &Snapshot,
    ) -> Result<&'static str, String> {
        let (project, goal) = (self.project_check(""), &selection.goal);
        // The last bead's receipt may be for this very tree.
        let proof = branch.commits.last().and_then(|last| last.card.as_ref()?.work.proof.as_ref());
        if let Some(proof) =
            proof.filter(|it| !it.failed && it.checked_tree.as_ref() == Some(&goal.tree))
            && proof.runs.iter().all(|run| run.outcome != RunOutcome::AlreadyFailing)
        {
            let mut passes = proof.runs.iter().filter(|run| run.outcome == RunOutcome::Passed);
            if project.as_ref().is_none_or(|it| {
                passes.any(|run| run.is_on_the_work() && run.command == it.command)
            }) {
                return Ok("");
            }
        }
        let may_run_unasked = self.may_run_unasked().await;
        let own = landed::checks_of(selection.taken.iter().copied(), may_run_unasked);
        let earlier = landed::checks_of(selection.present.iter().copied(), may_run_unasked);
        let checks = distinct(own.iter().cloned().chain(project).chain(earlier));
        if !checks.is_empty() {
            self.require_checks_allowed().await.map_err(|why| format!("its {why}"))?;
        }
        // The checks of the beads to be merged are meant to fail without them.
        let own = &own;
        let runs = checks.iter().map(|check| async move {
            match own.iter().any(|it| it.key() == check.key()) {
                true => trials.run(goal, check).await,
                false => trials.run_against(goal, head, check).await,
            }
        });
        let results = try_join_all(runs)
            .await
            .map_err(|why| format!("the checks could not be run: {why}"))?;
        if let Some((check, trial)) = checks.iter().zip(&results).find(|(_, it)| it.has_failed()) {
            let run = check.record(check.kind, trial);
            return Err(format!(
                "a check fails on the merged result.\n{}:\n$ {}\n{}",
                run.in_words(),
                run.command,
                run.output
            ));
        }
        let was_failing = results.iter().any(|trial| trial.outcome == RunOutcome::AlreadyFailing);
        Ok(if was_failing { " A check fails, as it did before the merge." } else { "" })
    }
}
