//! The merge queue. Beads that have passed their own checks land through it, in batches.
//!
//! A batch is every bead that waits, each on top of those ahead of it. Its last commit must pass
//! the checks of all its beads, the project's, and those of the beads that stand. If it does not,
//! the first half is tried, and so on, until a single bead is to blame or a batch lands.

use std::fs::File;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use planck_config::lock;
use planck_protocol::board::RunKind;
use planck_protocol::git::{MoveBranch, Moved, Replay, Replayed, Resolve, Snapshot};
use tokio::sync::{oneshot, watch};

use super::git::Repository;
use super::judges::Judges;
use super::proof::{Candidate, Receipt, find_moved_goals};
use super::submission::Submission;
use super::trials::{Check, Trial, Trials, distinct};
use super::{Autopilot, landed};

/// The longest that a batch waits for more beads.
const MAX_GATHERING: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct MergeQueue {
    state: Mutex<State>,
    /// Has a receiver for each [`Approaching`].
    approaching: watch::Sender<()>,
}

/// Held from when a bead's own checks start until it is in the queue. A batch waits a little
/// for such beads, because every batch has to run all the checks that stand.
pub(super) struct Approaching {
    since: Instant,
    _counted: watch::Receiver<()>,
}

impl MergeQueue {
    pub(super) fn approach(&self) -> Approaching {
        Approaching { since: Instant::now(), _counted: self.approaching.subscribe() }
    }
}

impl Approaching {
    /// Until when this bead will wait for others: for twice what its own checks took, since
    /// theirs may have waited for a turn.
    pub fn patience(&self) -> Instant {
        Instant::now() + (self.since.elapsed() * 2).min(MAX_GATHERING)
    }
}

#[derive(Default)]
struct State {
    waiting: Vec<Entry>,
    has_task: bool,
}

/// Work that is ready to land.
pub(super) struct Ticket {
    pub submission: Submission,
    pub repository: Repository,
    /// As its worker's folder has it.
    pub work: Candidate,
    /// Its own checks, and the project's.
    pub checks: Vec<Check>,
    /// The checks whose goals it is known not to have moved unnoticed.
    pub examined: Vec<Check>,
    pub receipt: Receipt,
    /// Until when its batch may wait for more beads.
    pub waits_until: Instant,
}

struct Entry {
    ticket: Ticket,
    answer: oneshot::Sender<Outcome>,
}

pub(super) enum Outcome {
    /// The bead is closed. This is what to tell its worker.
    Landed(String),
    /// A check fails on top of what has landed.
    Failed {
        receipt: Box<Receipt>,
        /// Whether more had landed than the worker's folder has.
        was_behind: bool,
    },
    /// It conflicts with what has landed since it was prepared.
    Behind,
    /// The card has changed meanwhile, or cannot be written.
    Refused(String),
    /// The work has landed, but its card could not be closed.
    NotClosed(String),
    /// Git or a sandbox has failed, which is no fault of the work.
    Error(String),
}

/// One bead of a batch, on top of those ahead of it.
struct Link {
    entry: Entry,
    placed: Candidate,
    /// The message of its commit.
    message: String,
}

impl Autopilot {
    /// Waits for the work's turn and its verdict. Dropping the future takes it out of the queue,
    /// unless it is landing already.
    pub(super) async fn land(&self, ticket: Ticket, approaching: Option<Approaching>) -> Outcome {
        let (answer, answered) = oneshot::channel();
        {
            let mut state = lock(&self.queue.state);
            state.waiting.push(Entry { ticket, answer });
            if !std::mem::replace(&mut state.has_task, true) {
                tokio::spawn(self.clone().empty_queue());
            }
        }
        drop(approaching);
        answered.await.unwrap_or_else(|_| Outcome::Error("The merge queue has crashed".to_owned()))
    }

    async fn empty_queue(self) {
        loop {
            let (repository, deadline) = {
                let mut state = lock(&self.queue.state);
                state.waiting.retain(|entry| !entry.answer.is_closed());
                state.has_task = !state.waiting.is_empty();
                let Some(first) = state.waiting.first() else { return };
                (first.ticket.repository.clone(), first.ticket.waits_until)
            };
            let _ = tokio::time::timeout_at(deadline.into(), self.queue.approaching.closed()).await;
            let batch = Batch {
                autopilot: self.clone(),
                trials: Trials::new(repository, &self.trials),
                links: Vec::new(),
                later: Vec::new(),
            };
            // On a task of its own, so that a panic fails one batch and not the queue.
            let _ = tokio::spawn(batch.run()).await;
        }
    }
}

struct Batch {
    autopilot: Autopilot,
    trials: Trials,
    links: Vec<Link>,
    /// The entries that go back to the front of the queue.
    later: Vec<Entry>,
}

impl Batch {
    async fn run(mut self) {
        let landing = self.trials.repository.landing_lock().await;
        let branch = &self.trials.repository.branch;
        let is_for_branch = |entry: &mut Entry| entry.ticket.repository.branch == *branch;
        self.later =
            lock(&self.autopilot.queue.state).waiting.extract_if(.., is_for_branch).collect();
        let result = match &landing {
            Ok(lock) => Box::pin(self.check_and_land(lock)).await,
            Err(why) => Err(why.clone()),
        };
        let mut left: Vec<_> =
            self.links.into_iter().map(|it| it.entry).chain(self.later).collect();
        if let Err(why) = result {
            left.drain(..).for_each(|entry| entry.answer(Outcome::Error(why.clone())));
        }
        lock(&self.autopilot.queue.state).waiting.splice(..0, left);
    }

    async fn check_and_land(&mut self, landing: &File) -> Result<(), String> {
        let repository = &self.trials.repository.clone();
        let standing = self.autopilot.reconcile(repository, landing).await?.branch.commits;
        let name = format!("refs/heads/{}", repository.branch);
        let tip = repository.ask(Resolve { name }).await?;
        let standing = landed::checks_of(&standing, self.autopilot.may_run_unasked().await);
        self.line_up(&tip).await?;
        while !self.links.is_empty() {
            let Some(results) = self.try_last_commit(&tip, &standing).await? else { return Ok(()) };
            let has_failed = results.iter().any(|(_, trial)| trial.has_failed());
            if has_failed && self.links.len() > 1 {
                let second_half = self.links.split_off(self.links.len() / 2);
                self.later.splice(..0, second_half.into_iter().map(|link| link.entry));
                continue;
            }
            self.links.iter_mut().for_each(|link| link.entry.ticket.record(&results));
            if !has_failed {
                return self.finish(&tip, standing).await;
            }
            for Link { entry, placed, .. } in self.links.drain(..) {
                let receipt = Box::new(entry.ticket.receipt.clone());
                let was_behind = placed.before.tree != entry.ticket.work.before.tree;
                entry.answer(Outcome::Failed { receipt, was_behind });
            }
        }
        Ok(())
    }

    /// Puts each waiting bead on top of the one before. One that conflicts with the batch waits
    /// for the next, since what it conflicts with may not land.
    async fn line_up(&mut self, tip: &Snapshot) -> Result<(), String> {
        let mut next = 0;
        while let Some(entry) = self.later.get(next) {
            let onto = self.links.last().map_or(tip, |link| &link.placed.after);
            match entry.ticket.place(&self.trials, onto).await? {
                Some(placed) => {
                    let message = entry.ticket.message();
                    self.links.push(Link { entry: self.later.remove(next), placed, message });
                }
                None if self.links.is_empty() => self.later.remove(next).answer(Outcome::Behind),
                None => next += 1,
            }
        }
        Ok(())
    }

    /// None if no worker waits for the results any more.
    async fn try_last_commit(
        &mut self,
        tip: &Snapshot,
        standing: &[Check],
    ) -> Result<Option<Vec<(Check, Trial)>>, String> {
        let Some(last) = self.links.last().map(|link| link.placed.after.clone()) else {
            return Ok(None);
        };
        let mut checks: Vec<_> =
            self.links.iter().flat_map(|it| it.entry.ticket.checks.clone()).collect();
        checks.sort_by_key(|check| !check.is_beads_own());
        let checks = distinct(checks.into_iter().chain(standing.iter().cloned()));
        let runs = try_join_all(checks.iter().map(|it| self.trials.run_against(&last, tip, it)));
        let abandoned = join_all(self.links.iter_mut().map(|link| link.entry.answer.closed()));
        tokio::select! {
            results = runs => Ok(Some(checks.iter().cloned().zip(results?).collect())),
            _ = abandoned => Ok(None),
        }
    }

    /// Lands a batch whose last commit has passed. If one of its beads has been taken away, or the
    /// branch has moved, the rest go back to the queue.
    async fn finish(&mut self, tip: &Snapshot, mut standing: Vec<Check>) -> Result<(), String> {
        let mut onto = tip.clone();
        let checked_tree = self.links.last().map(|last| last.placed.after.tree.clone());
        for link in &mut self.links {
            link.entry.ticket.receipt.proof.checked_tree.clone_from(&checked_tree);
            link.examine_against(&self.trials, &standing).await?;
            let ticket = &link.entry.ticket;
            standing.extend(ticket.checks.iter().filter(|it| it.is_beads_own()).map(as_standing));
            // The message holds the verdict, which the runs on the batch may have changed.
            if link.placed.before != onto || link.message != ticket.message() {
                let placed = ticket.place(&self.trials, &onto).await?;
                link.placed = placed.ok_or("the work no longer applies")?;
            }
            onto = link.placed.after.clone();
        }
        for at in 0..self.links.len() {
            let Link { entry, placed, .. } = &mut self.links[at];
            let Ticket { submission, receipt, .. } = &entry.ticket;
            let recorded = match entry.answer.is_closed() {
                true => Err(String::new()),
                false => {
                    submission.record_before_landing(&receipt.proof, Some(&placed.change)).await
                }
            };
            if let Err(why) = recorded {
                self.links.remove(at).entry.answer(Outcome::Refused(why));
                return Ok(());
            }
        }
        let (branch, from, to) =
            (self.trials.repository.branch.clone(), tip.commit.clone(), onto.commit);
        if self.trials.repository.ask(MoveBranch { branch, from, to }).await? == Moved::Done {
            for Link { entry, placed, .. } in self.links.drain(..) {
                let Ticket { submission, receipt, work, .. } = &entry.ticket;
                let closed =
                    submission.close(&receipt.proof, Some((&work.change, &placed.change))).await;
                entry.answer(closed.map_or_else(Outcome::NotClosed, Outcome::Landed));
            }
        }
        Ok(())
    }
}

impl Entry {
    fn answer(self, outcome: Outcome) {
        let _ = self.answer.send(outcome);
    }
}

impl Ticket {
    fn message(&self) -> String {
        landed::message(&self.submission.bead, &self.receipt.proof)
    }

    /// The work as one commit on `onto`. None if they conflict.
    async fn place(&self, trials: &Trials, onto: &Snapshot) -> Result<Option<Candidate>, String> {
        let (base, commit) = (self.work.change.base.clone(), self.work.change.commit.clone());
        let replay = Replay { base, commit, onto: onto.commit.clone(), message: self.message() };
        let Replayed::Clean { change, tree } = trials.repository.ask(replay).await? else {
            return Ok(None);
        };
        let after = Snapshot { commit: change.commit.clone(), tree };
        Ok(Some(Candidate { change, before: onto.clone(), after }))
    }

    /// Adds the batch's runs to the receipt. To this bead, another's check is a standing one.
    fn record(&mut self, results: &[(Check, Trial)]) {
        for (check, trial) in results {
            let own = self.checks.iter().find(|own| own.key() == check.key());
            self.receipt.add(&own.cloned().unwrap_or_else(|| as_standing(check)), trial);
        }
    }
}

impl Link {
    /// Looks for moved goals among the checks of the beads that landed after this one was examined.
    async fn examine_against(&mut self, trials: &Trials, standing: &[Check]) -> Result<(), String> {
        let Ticket { examined, receipt, .. } = &mut self.entry.ticket;
        let is_new = |check: &&Check| examined.iter().all(|known| known.key() != check.key());
        let new: Vec<_> = standing.iter().filter(is_new).cloned().collect();
        if !new.is_empty() {
            let mut judges = Judges::of(&trials.repository, &self.placed.change).await?;
            find_moved_goals(trials, &self.placed, &mut judges, &new, receipt).await?;
            examined.extend(new);
        }
        Ok(())
    }
}

fn as_standing(check: &Check) -> Check {
    Check { kind: RunKind::Standing, ..check.clone() }
}
