//! Takes the work on a bead from `bd_done` to its verdict: commit, prove, review, land.

use async_trait::async_trait;
use planck_agent::{Permission, ToolContext};
use planck_config::lock;
use planck_protocol::board::{ConcernKind, Proof, ProofLevel, RunKind, RunOutcome};
use planck_protocol::git::{Obstacle, Prepared};
use serde_json::json;

use super::git::{self, Repository, Worktree};
use super::landed::Branch;
use super::proof::{self, Candidate, Receipt};
use super::queue::{Outcome, Ticket};
use super::review::Review;
use super::submission::Submission;
use super::trials::{Check, Trial, Trials, distinct};
use super::{Autopilot, card, landed, messages, verdicts};
use crate::board::{Bead, Verifier, assignee_id};

/// How often one call starts over because other work has landed first.
const MAX_RACES: u32 = 5;

struct Verification {
    submission: Submission,
    /// The call of `bd_done`. None if kept work is submitted with no worker.
    context: Option<ToolContext>,
    /// The receipt after this call's review. It is stored with any refusal, so that the round counts.
    reviewed: Option<Proof>,
}

/// Why a bead stays open.
struct Refusal {
    problem: String,
    /// What a worker is to do about it, if `problem` does not say.
    advice: &'static str,
    proof: Option<Box<Proof>>,
    /// Only a fault of the work costs one.
    costs_a_try: bool,
}

impl From<String> for Refusal {
    fn from(problem: String) -> Self {
        Self { problem, advice: "", proof: None, costs_a_try: false }
    }
}

#[async_trait]
impl Verifier for Autopilot {
    fn may_run_commands(&self, tools: &[String]) -> bool {
        self.project.config().may_run_commands(tools)
    }

    async fn verify_and_close(
        &self,
        bead: Bead,
        reason: String,
        context: ToolContext,
    ) -> Result<String, String> {
        lock(&self.trials.unavailable).remove(&bead.id);
        let mut it = Verification::new(self.clone(), bead, reason, &context).await;
        it.require_permission(&context).await?;
        it.warn_of_ignored_files().await?;
        it.submission.begin().await;
        let verdict = match it.submission.place.clone() {
            Some(worktree) => Box::pin(it.land(&worktree)).await,
            None => it.close_in_place(context.caller.root.as_deref()).await,
        };
        let Refusal { problem, advice, proof, costs_a_try } = match verdict {
            Ok(text) => return Ok(text),
            Err(refusal) => refusal,
        };
        let problem = format!("{problem}\n{advice}").trim_end().to_owned();
        let unlanded = |proof| Proof { failed: true, level: ProofLevel::Unchecked, ..proof };
        let proof = proof.map(|proof| *proof).or(it.reviewed).map(unlanded);
        Err(match costs_a_try {
            true => it.submission.fail(&problem, proof).await,
            false => it.submission.send_back(&problem, proof).await,
        })
    }
}

impl Autopilot {
    /// Lands kept work as `bd_done` would, but with no reviewer. A refusal changes no card.
    pub(super) async fn verify_unattended(&self, submission: Submission) -> Result<(), String> {
        let worktree = submission.place.clone().ok_or("It has no sandbox.")?;
        let mut it = Verification { submission, context: None, reviewed: None };
        let Err(Refusal { problem, proof, .. }) = it.land(&worktree).await else { return Ok(()) };
        let mut runs = proof.iter().flat_map(|proof| &proof.runs);
        Err(match runs.find(|run| run.is_on_the_work() && run.outcome == RunOutcome::Failed) {
            Some(run) => format!("{}:\n$ {}\n{}", run.in_words(), run.command, run.output),
            None => problem,
        })
    }

    /// `autopilot.check`, as it is run for this bead.
    pub(super) fn project_check(&self, bead: &str) -> Option<Check> {
        let command = self.project.config().autopilot.check.clone()?;
        Some(Check { kind: RunKind::Project, bead: bead.to_owned(), command })
    }
}

impl Verification {
    async fn new(autopilot: Autopilot, bead: Bead, reason: String, context: &ToolContext) -> Self {
        let caller = &context.caller;
        let info = context.caller_info().await;
        let assignee = assignee_id(&caller.session, &caller.name);
        let mut work = card::done_by(&bead.work, &caller.session, &caller.name, &caller.agent_id);
        let summary = card::shorten(&autopilot.project.mask(reason.trim()));
        work.summary = Some(summary).filter(|summary| !summary.is_empty());
        let mut place = None;
        if let Some(assignment) = info.assignment.filter(|it| it.bead == bead.id) {
            // Autopilot keeps the bead's whole cost in the assignment.
            work.cost = assignment.cost;
            let repository =
                info.branch.map(|branch| Repository { runner: autopilot.runner.clone(), branch });
            place = repository.map(|repository| repository.worktree(&bead.id, &assignee));
        }
        // No acceptance of earlier work holds for this.
        let review = bead.review.reopened();
        let submission = Submission { autopilot, bead, assignee, reason, work, review, place };
        Self { submission, context: Some(context.clone()), reviewed: None }
    }

    /// A receipt with no run yet. What the reviewer has added stays, until the card's check is
    /// changed.
    fn blank_receipt(&self) -> Receipt {
        let check = self.submission.bead.check.clone();
        let earlier = self.submission.bead.work.proof.clone().filter(|it| it.check == check);
        let Proof { reviewer_checks, review_rounds, is_disputed, .. } = earlier.unwrap_or_default();
        Receipt::new(Proof {
            check,
            reviewer_checks,
            review_rounds,
            is_disputed,
            ..Proof::default()
        })
    }

    /// The bead's check, the reviewer's and the project's.
    fn checks(&self) -> Vec<Check> {
        let Proof { check, reviewer_checks, .. } = self.blank_receipt().proof;
        let id = &self.submission.bead.id;
        let of_kind = |kind| move |command| Check { kind, bead: id.clone(), command };
        let own = check.into_iter().map(of_kind(RunKind::Bead));
        let added = reviewer_checks.into_iter().map(of_kind(RunKind::Reviewer));
        distinct(own.chain(added).chain(self.submission.autopilot.project_check(id)))
    }

    /// The board does not say who wrote a check, and any check runs what agents have written. So
    /// it needs the same permission as a command of the caller's own.
    async fn require_permission(&self, context: &ToolContext) -> Result<(), String> {
        let (autopilot, id) = (&self.submission.autopilot, &self.submission.bead.id);
        let mut checks = self.checks();
        if checks.is_empty() {
            checks = self.standing_checks().await?;
        }
        let commands: Vec<_> = distinct(checks).into_iter().map(|check| check.command).collect();
        if commands.is_empty() {
            return Ok(());
        }
        let not_run = |why| format!("{id} stays open: its check is a command, and {why}.");
        match autopilot.check_permission().await {
            Permission::Allow => Ok(()),
            Permission::Ask(why) => {
                let reason = format!("it is the check of {id}, and {why}");
                context.seek_approval("bash", json!({"command": commands.join("\n")}), reason).await
            }
            Permission::Deny(why) => Err(not_run(why)),
            _ => Err(not_run("`bash` is not allowed".to_owned())),
        }
    }

    /// Files that git ignores do not land, and without a check nothing else would show that. The
    /// worker is warned once, which does not count as a failed try.
    async fn warn_of_ignored_files(&self) -> Result<(), String> {
        let bead = &self.submission.bead;
        let (Some(worktree), None) = (&self.submission.place, &bead.check) else { return Ok(()) };
        match worktree.ignored_files_once().await {
            Some(files) => Err(verdicts::ignored_files_warning(&bead.id, &files)),
            None => Ok(()),
        }
    }

    /// The checks of the beads that stand. In place, those are the ones that this session has closed.
    async fn standing_checks(&self) -> Result<Vec<Check>, String> {
        let Submission { autopilot, work, .. } = &self.submission;
        let may_run_unasked = autopilot.may_run_unasked().await;
        if let Some(worktree) = &self.submission.place {
            let branch = Branch::read(&worktree.repository, &autopilot.board).await?;
            return Ok(landed::checks_of(&branch.commits, may_run_unasked));
        }
        if !work.autopilot {
            return Ok(Vec::new());
        }
        let cards = autopilot.board.list_briefly().await.map_err(|error| error.to_string())?;
        let earlier =
            cards.iter().filter(|it| it.work.session == work.session && it.work.proof.is_some());
        Ok(earlier.flat_map(|card| landed::standing_checks(card, may_run_unasked)).collect())
    }

    /// The checks of the other beads that are still to do. The work must not move their goals either.
    async fn open_checks(&self, branch: &Branch) -> Vec<Check> {
        let Submission { autopilot, bead, .. } = &self.submission;
        if !autopilot.may_run_unasked().await {
            return Vec::new();
        }
        let open = branch.cards.values().filter(|card| !card.is_closed() && card.id != bead.id);
        let mut open: Vec<_> = open.cloned().collect();
        open.sort_by_key(|card| card.rank);
        let check = |card: Bead| {
            Some(Check { kind: RunKind::Standing, command: card.check?, bead: card.id })
        };
        let timed_out = lock(&autopilot.trials.timed_out);
        open.into_iter().filter_map(check).filter(|it| !timed_out.contains(&it.command)).collect()
    }

    async fn close_in_place(&self, root: Option<&str>) -> Result<String, Refusal> {
        let (autopilot, mut receipt) = (&self.submission.autopilot, self.blank_receipt());
        let checks =
            [self.checks(), self.standing_checks().await.map_err(|why| self.could_not_run(why))?]
                .concat();
        for check in distinct(checks) {
            let trial = Trial::in_place(&autopilot.runner, &check, root);
            receipt.add(&check, &trial.await.map_err(|why| self.could_not_run(why))?);
            self.refuse_if_failed(&receipt, true).await?;
        }
        receipt.note(
            "No proof is claimed, because the work was done and checked in the workspace itself.",
        );
        self.submission.record_before_landing(&receipt.proof, None).await?;
        Ok(self.submission.close(&receipt.proof, None).await?)
    }

    async fn land(&mut self, worktree: &Worktree) -> Result<String, Refusal> {
        let (autopilot, repository) = (self.submission.autopilot.clone(), &worktree.repository);
        let trials = Trials::new(repository.clone(), &autopilot.trials);
        let (checks, mut review) = (self.checks(), None::<Review>);
        for _ in 0..MAX_RACES {
            let approaching = autopilot.queue.approach();
            let work = self.prepare(&trials, worktree).await?;
            let branch = Branch::read(repository, &autopilot.board).await;
            let branch = branch.map_err(|why| self.could_not_run(why))?;
            let earlier = self.landed_proof(&branch.commits).filter(|_| work.is_empty());
            let standing = landed::checks_of(&branch.commits, autopilot.may_run_unasked().await);
            let mut receipt = earlier.clone().map_or_else(|| self.blank_receipt(), Receipt::new);
            if earlier.is_none() {
                receipt.proof.commit = Some(work.after.commit.clone());
                let others = [standing.clone(), self.open_checks(&branch).await].concat();
                let examined = proof::examine(&trials, &work, &checks, &others, &mut receipt);
                Box::pin(examined).await.map_err(|why| self.could_not_run(why))?;
                self.refuse_if_failed(&receipt, true).await?;
            }
            let (waits_until, mut approaching) = (approaching.patience(), Some(approaching));
            if earlier.is_none() {
                match &self.context {
                    None => self.repeat_objection(&mut receipt),
                    Some(it) if review.is_none() && autopilot.reviewer(it).await.is_some() => {
                        // No batch waits for a review, which may take long.
                        approaching = None;
                        review = Some(self.review(&trials, &work, &receipt).await);
                    }
                    Some(_) => {}
                }
            }
            if let Some(review) = review.as_ref().filter(|it| !matches!(it, Review::None)) {
                let sent_back = review.apply(&mut receipt);
                self.reviewed = Some(receipt.proof.clone());
                sent_back.map_or(Ok(()), Err)?;
            }
            let examined = [&checks[..], &standing].concat();
            let (submission, repository) = (self.submission.clone(), repository.clone());
            let ticket = Ticket {
                submission,
                repository,
                work,
                checks: checks.clone(),
                examined,
                receipt,
                waits_until,
            };
            match autopilot.land(ticket, approaching).await {
                Outcome::Landed(text) => return Ok(text),
                Outcome::Behind => {}
                Outcome::Refused(why) => return Err(why.into()),
                Outcome::Error(why) => return Err(self.could_not_run(why)),
                Outcome::NotClosed(why) => {
                    // The card has the receipt of the landed work, which the next call will find.
                    self.reviewed = None;
                    return Err(why.into());
                }
                Outcome::Failed { receipt, was_behind } => {
                    // The worker needs what has landed in its folder, to see the failure there.
                    if was_behind {
                        self.prepare(&trials, worktree).await?;
                    }
                    // A check that stood before the work was submitted is the worker's to keep.
                    let stood = |(failed, _): &(Check, Trial)| {
                        failed.kind == RunKind::Standing
                            && standing.iter().any(|it| it.key() == failed.key())
                    };
                    self.refuse_if_failed(
                        &receipt,
                        !was_behind || receipt.failure.iter().any(stood),
                    )
                    .await?;
                }
            }
        }
        Err("Other work keeps landing first. Call bd_done again.".to_owned().into())
    }

    /// The receipt with which this bead has landed already, as when a crash came before its close.
    fn landed_proof(&self, standing: &[landed::LandedWork]) -> Option<Proof> {
        let bead = &self.submission.bead;
        let proof = bead.work.proof.as_ref().filter(|it| !it.failed && it.check == bead.check)?;
        let is_its = |work: &landed::LandedWork| {
            work.id.as_ref() == Some(&bead.id) && proof.commit.as_ref() == Some(&work.git.commit)
        };
        standing.iter().any(is_its).then(|| proof.clone())
    }

    /// Commits the work, on top of all that has landed.
    async fn prepare(&self, trials: &Trials, worktree: &Worktree) -> Result<Candidate, Refusal> {
        let message = git::message(&self.submission.bead.id, &self.submission.bead.title);
        let failed = |why| format!("Your work could not be merged: {why}");
        match worktree.prepare_landing(&message).await.map_err(failed)? {
            Prepared::Ready(change) => {
                Ok(Candidate::of(trials, change).await.map_err(|why| self.could_not_run(why))?)
            }
            Prepared::Blocked(obstacle) => {
                let (problem, advice) = messages::obstacle(&obstacle);
                let costs_a_try = !matches!(obstacle, Obstacle::Conflict(_));
                Err(Refusal { problem, advice, proof: None, costs_a_try })
            }
        }
    }

    async fn review(&mut self, trials: &Trials, work: &Candidate, receipt: &Receipt) -> Review {
        let Submission { autopilot, bead, .. } = &self.submission;
        let Some(context) = &self.context else { return Review::None };
        let review = Box::pin(autopilot.review(context, trials, bead, work, &receipt.proof)).await;
        // The reviewer's cost is the bead's.
        if let Some(assignment) = context.caller_info().await.assignment {
            self.submission.work.cost = assignment.cost;
        }
        review
    }

    /// No reviewer sees this submission, so what one has objected to still stands.
    fn repeat_objection(&self, receipt: &mut Receipt) {
        let Some(earlier) = &self.submission.bead.work.proof else { return };
        let objected = earlier.concerns.iter().any(|it| it.kind == ConcernKind::ReviewerObjects);
        if objected || earlier.is_disputed {
            receipt.raise(ConcernKind::ReviewerObjects, []);
            let notes = &mut receipt.proof.notes;
            let new: Vec<_> = earlier.notes.iter().filter(|it| !notes.contains(it)).collect();
            notes.extend(new.into_iter().cloned());
        }
    }

    /// If the worker now ends its turn, the run stops, since the next bead would fare no better.
    fn could_not_run(&self, why: impl std::fmt::Display) -> Refusal {
        let Submission { autopilot, bead, .. } = &self.submission;
        lock(&autopilot.trials.unavailable).insert(bead.id.clone(), why.to_string());
        let advice = "Call bd_done again, or end your turn if this lasts.";
        Refusal { advice, ..format!("The checks could not be run: {why}.").into() }
    }

    async fn refuse_if_failed(&self, receipt: &Receipt, costs_a_try: bool) -> Result<(), Refusal> {
        let Some((check, trial)) = &receipt.failure else { return Ok(()) };
        let mut ignored = None;
        if let Some(worktree) = &self.submission.place {
            ignored = Some(worktree.ignored_files().await.unwrap_or_default());
        }
        let problem = verdicts::check_failed(check, trial, ignored.as_deref());
        Err(Refusal {
            problem,
            advice: "",
            proof: Some(Box::new(receipt.proof.clone())),
            costs_a_try,
        })
    }
}
