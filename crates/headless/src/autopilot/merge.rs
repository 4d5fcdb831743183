//! Brings landed work into the person's branch. What is merged is always a tree that was checked.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use planck_config::{Error, Level};
use planck_protocol::board::{ConcernKind, Proof, RunOutcome};
use planck_protocol::git::{
    AdvanceHead, BuildMerge, FilePath, GitError, PICKED_FROM, Replay, Replayed, Resolve, Snapshot,
};

use super::git::Repository;
use super::landed::{self, LandedWork};
use super::trials::{Trials, distinct};
use super::{Autopilot, messages};
use crate::board::Bead;

/// The commits that the person's branch lacks, sorted.
#[derive(Default)]
struct Selection<'a> {
    /// What each bead of the board depends on.
    dependencies: HashMap<String, Vec<String>>,
    taken: Vec<&'a LandedWork>,
    /// Each with the reason, unless that is only that it was not named.
    left: Vec<(&'a LandedWork, Option<String>)>,
}

impl Autopilot {
    /// Merges the beads with these ids, or with none, all that needs no person's decision.
    pub async fn merge(&self, ids: &[String]) -> Result<String, Error> {
        self.project.refresh().await;
        let no_repository = || Error::Invalid("the workspace is in no git repository".to_owned());
        let repository = Repository::find(&self.runner).ok_or_else(no_repository)?;
        let merged = Box::pin(self.merge_in(Trials::new(repository, &self.trials), ids)).await;
        merged.map_err(|why| Error::InUse(format!("nothing was merged: {why}")))
    }

    async fn merge_in(&self, trials: Trials, ids: &[String]) -> Result<String, String> {
        let (repository, branch) = (&trials.repository, trials.repository.branch.clone());
        let compared = repository.compare().await?;
        let compared =
            compared.ok_or_else(|| GitError::NothingLanded(branch.clone()).to_string())?;
        let target = compared.target.ok_or_else(|| GitError::DetachedHead.to_string())?;
        let head = repository.ask(Resolve { name: "HEAD".to_owned() }).await?;
        let all = landed::list(repository, &self.board).await?;
        if let Some(id) = ids.iter().find(|id| all.iter().all(|work| work.id.as_ref() != Some(id)))
        {
            return Err(format!("{branch} has no work of `{id}`"));
        }
        let cards = self.board.list_briefly().await.map_err(|error| error.to_string())?;
        let mut selection = Selection::of(&all, cards, ids);
        // Once the person has copies of some commits, a merge would bring those in twice.
        let is_whole = selection.left.is_empty() && !all.iter().any(|work| work.git.is_copied);
        let goal = match selection.taken.last() {
            Some(last) if is_whole => {
                let (tip, head) = (last.git.commit.clone(), head.commit.clone());
                repository.ask(BuildMerge { branch: branch.clone(), tip, head }).await?
            }
            _ => selection.copy_onto(repository, &head).await?,
        };
        let left = selection.describe_left();
        if selection.taken.is_empty() {
            let is_complete = selection.left.iter().all(|(_, why)| why.is_none());
            let what = if selection.left.is_empty() { &branch } else { "that" };
            return if is_complete {
                Ok(format!("{target} already has all of {what}."))
            } else {
                Err(left)
            };
        }
        let failing = self.check_merge(&trials, &all, &selection, &goal, &head).await;
        let failing = failing.map_err(|why| format!("{why}\n{left}").trim_end().to_owned())?;
        repository
            .ask(AdvanceHead { branch: branch.clone(), from: head.commit, to: goal.commit })
            .await?;
        let count = messages::counted(selection.taken.len(), "commit");
        Ok(format!("Merged {count} of {branch} into {target}.{failing}\n{left}")
            .trim_end()
            .to_owned())
    }

    /// Runs the project's check and those of the beads on the merged tree. Returns a sentence if
    /// a check fails as it did before.
    async fn check_merge(
        &self,
        trials: &Trials,
        all: &[LandedWork],
        selection: &Selection<'_>,
        goal: &Snapshot,
        head: &Snapshot,
    ) -> Result<&'static str, String> {
        let project = self.project_check("");
        // The last bead's receipt may be for this very tree.
        let proof = all.last().and_then(|last| last.card.as_ref()?.work.proof.as_ref());
        if let Some(proof) =
            proof.filter(|it| !it.failed && it.checked_tree.as_ref() == Some(&goal.tree))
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
        let earlier = all.iter().filter(|work| work.git.is_merged || work.git.is_copied);
        let earlier = landed::checks_of(earlier, may_run_unasked);
        let checks = distinct(own.iter().cloned().chain(project).chain(earlier));
        let config = self.project.config();
        if !checks.is_empty()
            && (!config.allows("bash") || config.permissions.level("bash") == Level::Deny)
        {
            return Err("its checks must run first, and `bash` is not allowed".to_owned());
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

/// Why a merge takes this work only by its id.
fn needs_decision(work: &LandedWork) -> Option<&'static str> {
    let has_no_change =
        |proof: &Proof| proof.concerns.iter().any(|it| it.kind == ConcernKind::NoChange);
    match &work.card {
        _ if work.has_concern(ConcernKind::TestsChanged) => Some("it changed what judges it"),
        _ if work.has_concern(ConcernKind::ReviewerObjects) => {
            Some("the reviewer has not approved it")
        }
        None if work.id.is_some() => Some("its card has been deleted"),
        Some(card) if !card.is_closed() => Some("its card is not closed"),
        Some(card) if card.work.replaced_check.is_some() => Some("an agent has changed its check"),
        Some(card) if card.work.proof.iter().any(has_no_change) => {
            Some("its card was reopened, and closed again with no change")
        }
        _ => None,
    }
}

impl<'a> Selection<'a> {
    fn of(all: &'a [LandedWork], cards: Vec<Bead>, ids: &[String]) -> Self {
        let dependencies = cards.into_iter().map(|card| (card.id, card.depends_on)).collect();
        let mut selection = Self { dependencies, ..Self::default() };
        for work in all.iter().filter(|work| !work.git.is_merged && !work.git.is_copied) {
            let is_named = work.id.as_ref().is_some_and(|id| ids.contains(id));
            let held = needs_decision(work).filter(|_| !is_named).map(str::to_owned);
            if !is_named && !ids.is_empty() {
                selection.left.push((work, None));
            } else if let Some(why) = held.or_else(|| selection.waits(work)) {
                selection.left.push((work, Some(why)));
            } else {
                selection.taken.push(work);
            }
        }
        selection
    }

    /// Why `work` cannot go without something that is left out: what it depends on, or an earlier
    /// commit of the same bead.
    fn waits(&self, work: &LandedWork) -> Option<String> {
        let left: HashSet<_> = self.left.iter().filter_map(|(it, _)| it.id.as_ref()).collect();
        let (mut needed, mut seen) = (Vec::from_iter(&work.id), HashSet::new());
        // A bead that changed no file has no commit, but passes its dependencies on.
        while let Some(id) = needed.pop().filter(|_| !left.is_empty()) {
            if left.contains(id) {
                return Some(format!("it builds on {id}, which is left out"));
            }
            needed.extend(
                self.dependencies.get(id).into_iter().flatten().filter(|it| seen.insert(*it)),
            );
        }
        None
    }

    /// Copies the taken commits onto `head`. One that conflicts is left out.
    async fn copy_onto(
        &mut self,
        repository: &Repository,
        head: &Snapshot,
    ) -> Result<Snapshot, String> {
        let mut goal = head.clone();
        for work in std::mem::take(&mut self.taken) {
            if let Some(why) = self.waits(work) {
                self.left.push((work, Some(why)));
                continue;
            }
            let (base, commit) = (work.git.parent.clone(), work.git.commit.clone());
            let message = format!("{}\n{PICKED_FROM}{commit})", work.git.message);
            match repository
                .ask(Replay { base, commit, onto: goal.commit.clone(), message })
                .await?
            {
                Replayed::Clean { change, tree } => {
                    goal = Snapshot { commit: change.commit, tree };
                    self.taken.push(work);
                }
                Replayed::Conflict(files) if files.is_empty() => {
                    return Err("merging only some of the work needs git 2.38".to_owned());
                }
                Replayed::Conflict(files) => {
                    let files = FilePath::join_all(&files, ", ");
                    let why = format!(
                        "it conflicts in {files}, with your commits or for lack of other work"
                    );
                    self.left.push((work, Some(why)));
                }
            }
        }
        Ok(goal)
    }

    fn describe_left(&self) -> String {
        let explained = self.left.iter().filter_map(|(work, why)| {
            Some(format!("{} is left out: {}.", work.name(), why.as_ref()?))
        });
        let mut lines: Vec<_> = explained.collect();
        if !lines.is_empty() {
            lines.push("Read a bead with `planck autopilot diff ID`, and take it with `planck autopilot merge ID`.".to_owned());
        }
        lines.join("\n")
    }
}
