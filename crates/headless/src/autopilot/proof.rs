//! Tries a bead's work, and writes its receipt.

use std::collections::BTreeSet;

use futures::future::{OptionFuture, try_join_all};
use planck_protocol::board::{Concern, ConcernKind, Proof, ProofLevel, RunKind, RunOutcome};
use planck_protocol::git::{Compose, Resolve, Snapshot};

use super::git::Change;
use super::judges::Judges;
use super::trials::{Check, Trial, Trials, distinct};

/// A receipt lists every run that did not simply pass, and passes up to this many runs.
const MAX_PASSES_LISTED: usize = 12;
const MAX_PATHS_LISTED: usize = 20;
const NEEDS_NETWORK: &str = "No proof is claimed, because its check passes only with the network. \
    Landlock shares `localhost`, so a worker's server could have answered it. Install bubblewrap.";

/// A receipt that is being written.
#[derive(Clone)]
pub(super) struct Receipt {
    pub proof: Proof,
    /// The first check that the work has failed.
    pub failure: Option<(Check, Trial)>,
}

impl Receipt {
    pub fn new(proof: Proof) -> Self {
        Self { proof, failure: None }
    }

    /// Adds a run on the work. It replaces an earlier pass of the same check.
    pub fn add(&mut self, check: &Check, trial: &Trial) {
        let (run, runs) = (check.record(check.kind, trial), &mut self.proof.runs);
        let same = runs.iter().position(|it| it.kind == run.kind && it.command == run.command);
        match (same, trial.outcome) {
            (Some(_), RunOutcome::Passed) => {}
            (Some(at), _) => runs[at] = run,
            (None, RunOutcome::Passed) if runs.len() >= MAX_PASSES_LISTED => {}
            (None, _) => runs.push(run),
        }
        match trial.outcome {
            RunOutcome::Failed => {
                self.failure.get_or_insert_with(|| (check.clone(), trial.clone()));
                (self.proof.failed, self.proof.level) = (true, ProofLevel::Unchecked);
            }
            RunOutcome::AlreadyFailing => {}
            // That an earlier bead still works says nothing of this one.
            _ if self.proof.failed || check.kind == RunKind::Standing => {}
            RunOutcome::Flaky if check.is_beads_own() => self.proof.level = ProofLevel::Passed,
            _ => self.proof.level = self.proof.level.max(ProofLevel::Passed),
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.proof.notes.push(note.into());
    }

    pub fn raise(&mut self, kind: ConcernKind, paths: impl IntoIterator<Item = String>) {
        let concerns = &mut self.proof.concerns;
        let earlier = concerns.extract_if(.., |it| it.kind == kind).flat_map(|it| it.paths);
        let paths: BTreeSet<_> = earlier.chain(paths).collect();
        concerns.push(Concern { kind, paths: paths.into_iter().take(MAX_PATHS_LISTED).collect() });
        if kind == ConcernKind::TestsChanged {
            self.proof.level = self.proof.level.min(ProofLevel::Passed);
        }
    }
}

/// A change, with the trees before and after it.
#[derive(Clone)]
pub(super) struct Candidate {
    pub change: Change,
    pub before: Snapshot,
    pub after: Snapshot,
}

impl Candidate {
    pub async fn of(trials: &Trials, change: Change) -> Result<Self, String> {
        let resolve = |name: &String| trials.repository.ask(Resolve { name: name.clone() });
        let (before, after) = tokio::try_join!(resolve(&change.base), resolve(&change.commit))?;
        Ok(Self { change, before, after })
    }

    pub fn is_empty(&self) -> bool {
        self.before.tree == self.after.tree
    }
}

/// Runs `checks`, which are the bead's own and the project's, on the work. Then tries whether the
/// bead's check notices the work, and whether the work has moved the goal of any check, those of
/// `others` included. An error means that something could not be run.
pub(super) async fn examine(
    trials: &Trials,
    work: &Candidate,
    checks: &[Check],
    others: &[Check],
    receipt: &mut Receipt,
) -> Result<(), String> {
    let own = checks.iter().find(|check| check.kind == RunKind::Bead);
    let shared_because = trials.repository.shared_because().await;
    let mut judges = Judges::of(&trials.repository, &work.change).await?;
    let mut control = None;
    if let Some(check) = own.filter(|_| shared_because.is_none() && !work.is_empty()) {
        control = Some((
            check,
            build(trials, judges.plan(check).await?.without_work, &work.before).await?,
        ));
    }
    let on_work = checks.iter().map(|check| trials.run_against(&work.after, &work.before, check));
    // Where a worker's server could answer a check, only runs without the network prove anything.
    let is_offline = trials.repository.shares_localhost().await;
    let without = control.as_ref().map(|(check, tree)| async move {
        match is_offline {
            true => trials.run_offline(tree, check).await,
            false => trials.run_once(tree, check).await,
        }
    });
    let (results, without) = tokio::join!(try_join_all(on_work), OptionFuture::from(without));
    checks.iter().zip(&results?).for_each(|(check, trial)| receipt.add(check, trial));
    if receipt.proof.failed {
        return Ok(());
    }
    match (own, without.transpose()?) {
        (Some(check), Some(without))
            if is_offline
                && without.has_failed()
                && trials.run_offline(&work.after, check).await?.has_failed() =>
        {
            receipt.note(NEEDS_NETWORK)
        }
        (Some(check), Some(without)) => judge_control(check, &without, receipt),
        (Some(_), None) => receipt
            .proof
            .notes
            .extend(shared_because.map(|why| format!("No proof is claimed, because {why}."))),
        (None, _) => receipt.note("It has no check of its own."),
    }
    if work.is_empty() {
        receipt.raise(ConcernKind::NoChange, []);
    }
    find_moved_goals(trials, work, &mut judges, &[checks, others].concat(), receipt).await
}

/// Raises the level to `proven` if the run without the work has failed, as it should.
fn judge_control(check: &Check, without: &Trial, receipt: &mut Receipt) {
    let is_flaky = |kind| {
        receipt.proof.runs.iter().any(|it| it.kind == kind && it.outcome == RunOutcome::Flaky)
    };
    if !without.has_failed() {
        receipt.note(
            "Its check also passes without the work, so it does not show that the work was done.",
        );
    } else if without.exit.is_none() {
        receipt.note(
            "Its check could not be tried without the work, since `autopilot.setup` fails there.",
        );
    } else if is_flaky(RunKind::Bead) || is_flaky(RunKind::Reviewer) {
        receipt.note("Its check is flaky, so its failure without the work proves nothing.");
    } else {
        receipt.proof.level = ProofLevel::Proven;
    }
    receipt.proof.runs.push(check.record(RunKind::WithoutWork, without));
}

/// Raises `tests_changed` for each check that passes on the work, and fails once the files that
/// judge it are as they were.
pub(super) async fn find_moved_goals(
    trials: &Trials,
    work: &Candidate,
    judges: &mut Judges<'_>,
    checks: &[Check],
    receipt: &mut Receipt,
) -> Result<(), String> {
    let mut suspects = Vec::new();
    let mut trees = Vec::<(Compose, Snapshot)>::new();
    for check in distinct(checks.iter().cloned()) {
        let Some(original) = judges.plan(&check).await?.original_tests else { continue };
        let written = original.write.iter().map(|(path, _)| path);
        let paths: Vec<_> = original.take.iter().chain(written).map(ToString::to_string).collect();
        let tree = match trees.iter().find(|(known, _)| *known == original) {
            Some((_, tree)) => tree.clone(),
            None => build(trials, original.clone(), &work.after).await?,
        };
        trees.push((original, tree.clone()));
        suspects.push((check, tree, paths));
    }
    let runs = suspects.iter().map(|(check, tree, _)| async move {
        // The check of a bead that is still to do usually fails on the work, and that settles it.
        if check.kind == RunKind::Standing
            && trials.run_once(&work.after, check).await?.has_failed()
        {
            return Ok(None);
        }
        let trial = trials.run(tree, check).await?;
        let is_moved = trial.has_failed() && !trials.run(&work.after, check).await?.has_failed();
        Ok::<_, String>(Some((trial, is_moved)))
    });
    for ((check, _, paths), result) in suspects.iter().zip(try_join_all(runs).await?) {
        let Some((trial, is_moved)) = result else { continue };
        if is_moved {
            receipt.raise(ConcernKind::TestsChanged, paths.iter().cloned());
        }
        if is_moved || check.kind == RunKind::Bead {
            receipt.proof.runs.push(check.record(RunKind::OriginalTests, &trial));
        }
    }
    Ok(())
}

/// `unchanged` is the commit that `compose` starts from.
async fn build(
    trials: &Trials,
    compose: Compose,
    unchanged: &Snapshot,
) -> Result<Snapshot, String> {
    match compose.take.is_empty() && compose.write.is_empty() {
        true => Ok(unchanged.clone()),
        false => trials.repository.ask(compose).await,
    }
}
