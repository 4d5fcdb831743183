//! Runs checks, each in a fresh sandbox, a limited number at once, and equal ones only once.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, Weak};

use planck_config::lock;
use planck_protocol::board::{CheckRun, RunKind, RunOutcome};
use planck_protocol::git::Snapshot;
use planck_protocol::shell::{Exit, Finished};
use tokio::sync::{OnceCell, Semaphore};

use super::checkout::CheckoutError;
use super::git::Repository;
use super::{Runner, messages};

/// How much of the end of a run's output a receipt keeps.
const KEPT_CHARS: usize = 2_000;
const KEPT_CHARS_OF_A_PASS: usize = 400;

/// A command that work must pass.
#[derive(Clone)]
pub(super) struct Check {
    pub kind: RunKind,
    /// The bead whose check it is, or for which the project's check runs.
    pub bead: String,
    pub command: String,
}

/// How one run of a command ended.
#[derive(Clone)]
pub(super) struct Trial {
    pub outcome: RunOutcome,
    /// None if `autopilot.setup` failed, so that the command did not start.
    pub exit: Option<Exit>,
    pub output: String,
}

/// What the trials of one workspace share.
#[derive(Default)]
pub(crate) struct TrialPool {
    /// `autopilot.parallel_checks`, and as many permits.
    slots: Mutex<Option<(usize, Arc<Semaphore>)>>,
    /// A result lasts only as long as something that has used it, since a person may mend the
    /// dependencies that git does not track.
    results: Mutex<HashMap<Key, Weak<OnceCell<Trial>>>>,
    /// The checks that have run into the time limit on another bead's work, in this run.
    pub timed_out: Mutex<HashSet<String>>,
    /// Why the checks of each of these beads could not be run when it was last submitted.
    pub unavailable: Mutex<HashMap<String, String>>,
}

/// The tree, the command, the bead if the command can tell, and which run it is.
type Key = (String, String, Option<String>, Attempt);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Attempt {
    First,
    Second,
    Offline,
}

/// The trials of one task, such as a bead's verification.
pub(super) struct Trials {
    pub repository: Repository,
    pool: Arc<TrialPool>,
    used: Mutex<Vec<Arc<OnceCell<Trial>>>>,
}

impl Check {
    /// Checks with equal keys give equal results.
    pub fn key(&self) -> (&str, Option<&str>) {
        (&self.command, self.command.contains("PLANCK_BEAD").then_some(&self.bead))
    }

    pub fn is_beads_own(&self) -> bool {
        matches!(self.kind, RunKind::Bead | RunKind::Reviewer)
    }

    /// The receipt's line for a run of this check.
    pub fn record(&self, kind: RunKind, trial: &Trial) -> CheckRun {
        let kept =
            if trial.outcome == RunOutcome::Passed { KEPT_CHARS_OF_A_PASS } else { KEPT_CHARS };
        let output = trial.output.trim_end();
        let start = output.char_indices().rev().nth(kept).map(|(at, c)| at + c.len_utf8());
        CheckRun {
            kind,
            bead: (self.kind == RunKind::Standing).then(|| self.bead.clone()),
            command: self.command.clone(),
            outcome: trial.outcome,
            output: start.map_or(output.to_owned(), |start| format!("…{}", &output[start..])),
        }
    }
}

/// `checks` without those that equal an earlier one.
pub(super) fn distinct(checks: impl IntoIterator<Item = Check>) -> Vec<Check> {
    let checks: Vec<_> = checks.into_iter().collect();
    let mut seen = HashSet::new();
    checks.iter().filter(|check| seen.insert(check.key())).cloned().collect()
}

impl Trial {
    /// An error if the command was stopped from outside, which says nothing about the work.
    fn of(runner: &Runner, finished: Finished) -> Result<Self, String> {
        let (outcome, output) = match finished.exit {
            Exit::Interrupted => return Err("it was interrupted".to_owned()),
            Exit::Code(0) => (RunOutcome::Passed, finished.output),
            _ => {
                let timeout = runner.project.config().autopilot.timeout;
                (RunOutcome::Failed, messages::command_failed(&finished, timeout))
            }
        };
        Ok(Self {
            outcome,
            exit: Some(finished.exit),
            output: runner.project.mask(&output).into_owned(),
        })
    }

    /// Runs a check in a folder that others work in, and once more if it fails.
    pub async fn in_place(
        runner: &Runner,
        check: &Check,
        root: Option<&str>,
    ) -> Result<Self, String> {
        let run = || async {
            Self::of(runner, runner.run_command(&check.command, &check.bead, root).await?)
        };
        let first = run().await?;
        Ok(if first.deserves_second_run() { first.then(run().await?) } else { first })
    }

    pub fn has_failed(&self) -> bool {
        self.outcome == RunOutcome::Failed
    }

    /// Whether the command fails for a reason that no work is likely to mend. A missing file with a
    /// path may be what a bead is to make.
    pub fn is_broken(&self) -> bool {
        let says = |text| self.output.contains(text);
        match self.exit {
            Some(Exit::TimedOut) => true,
            Some(Exit::Code(126 | 127)) => says("not found") || says("Permission denied"),
            Some(Exit::Code(2)) if says("-c: line") => true,
            _ => says("No module named pytest"),
        }
    }

    fn deserves_second_run(&self) -> bool {
        self.has_failed() && self.exit != Some(Exit::TimedOut)
    }

    /// The result of this failure and a second run together.
    fn then(self, second: Self) -> Self {
        if second.has_failed() { second } else { Self { outcome: RunOutcome::Flaky, ..self } }
    }
}

impl TrialPool {
    fn slots(&self, wanted: Option<NonZeroUsize>) -> Arc<Semaphore> {
        let count = wanted
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get);
        let mut slots = lock(&self.slots);
        slots.take_if(|(size, _)| *size != count);
        let new = || (count, Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS))));
        slots.get_or_insert_with(new).1.clone()
    }

    fn result(&self, key: Key) -> Arc<OnceCell<Trial>> {
        let mut results = lock(&self.results);
        results.retain(|_, result| result.strong_count() > 0);
        let result = results.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        results.insert(key, Arc::downgrade(&result));
        result
    }
}

impl Trials {
    pub fn new(repository: Repository, pool: &Arc<TrialPool>) -> Self {
        Self { repository, pool: pool.clone(), used: Mutex::default() }
    }

    /// Runs a check, and once more if it fails. An error means that it could not be run.
    pub async fn run(&self, at: &Snapshot, check: &Check) -> Result<Trial, String> {
        let first = self.run_once(at, check).await?;
        if !first.deserves_second_run() {
            return Ok(first);
        }
        Ok(first.then(self.shared(at, check, Attempt::Second).await?))
    }

    /// For a check that is expected to fail.
    pub async fn run_once(&self, at: &Snapshot, check: &Check) -> Result<Trial, String> {
        self.shared(at, check, Attempt::First).await
    }

    /// Runs a check where no worker's server can answer it, though sandboxes share `localhost`.
    pub async fn run_offline(&self, at: &Snapshot, check: &Check) -> Result<Trial, String> {
        self.shared(at, check, Attempt::Offline).await
    }

    /// As [`run`](Self::run), but a failure that `before` has too is not the work's. That excuses
    /// no bead's own check, which is meant to fail until the work is done.
    pub async fn run_against(
        &self,
        at: &Snapshot,
        before: &Snapshot,
        check: &Check,
    ) -> Result<Trial, String> {
        let mut trial = self.run(at, check).await?;
        if !trial.has_failed() || check.is_beads_own() && trial.exit.is_some() {
            return Ok(trial);
        }
        match self.run(before, check).await? {
            // Set-up fails whatever the work, as when a registry is down.
            earlier if earlier.exit.is_none() && trial.exit.is_none() => return Err(trial.output),
            earlier if earlier.has_failed() && trial.exit.is_some() => {
                trial.outcome = RunOutcome::AlreadyFailing
            }
            _ => {}
        }
        Ok(trial)
    }

    async fn shared(
        &self,
        at: &Snapshot,
        check: &Check,
        attempt: Attempt,
    ) -> Result<Trial, String> {
        let (command, bead) = check.key();
        let key = (at.tree.clone(), command.to_owned(), bead.map(str::to_owned), attempt);
        let result = self.pool.result(key);
        lock(&self.used).push(result.clone());
        let run = || Box::pin(self.in_fresh_sandbox(at, check, attempt == Attempt::Offline));
        result.get_or_try_init(run).await.cloned()
    }

    async fn in_fresh_sandbox(
        &self,
        at: &Snapshot,
        check: &Check,
        is_offline: bool,
    ) -> Result<Trial, String> {
        let runner = &self.repository.runner;
        let slots = self.pool.slots(runner.project.config().autopilot.parallel_checks);
        let _slot = slots.acquire().await;
        let checkout =
            match self.repository.checkout_with(&at.commit, &check.bead, is_offline).await {
                Ok(checkout) => checkout,
                Err(CheckoutError::Unavailable(why)) => return Err(why),
                Err(CheckoutError::Setup(why)) => {
                    let output = runner.project.mask(&format!("Before it, {why}")).into_owned();
                    return Ok(Trial { outcome: RunOutcome::Failed, exit: None, output });
                }
            };
        let finished = checkout.run(&check.command).await;
        checkout.close().await;
        let trial = Trial::of(runner, finished?)?;
        if trial.exit == Some(Exit::TimedOut) && check.kind == RunKind::Standing {
            lock(&self.pool.timed_out).insert(check.command.clone());
        }
        Ok(trial)
    }
}
