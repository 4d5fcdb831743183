//! Autopilot's part of the ledger, and the steps that change it.

use std::iter::successors;

use jiff::Timestamp;

use super::Coordinator;
use super::ledger::{Ledger, Member};
use crate::record::{AutopilotStep, Change, Entry, InputMessage, Source};
use crate::spec::AgentKind;
use crate::text::head_and_tail;
use crate::worker::Ending;
use crate::{
    Actor, AgentSpec, Assignment, AutopilotView, BeadOutcome, Briefing, EventKind, ModelChoice,
    Resources, RunOptions, ToolRole,
};

/// The type of the workers that autopilot spawns.
const AUTOPILOT_WORKER: &str = "autopilot-worker";
/// Stands in the transcript for the switch, when a run has no prompt.
const SWITCHED_ON: &str = "Work the board (autopilot was switched on).";
const MAX_QUOTE_BYTES: usize = 2_000;

impl Member {
    fn is_autopilot_worker(&self) -> bool {
        self.spec.kind == AgentKind::Spawned && self.spec.role == AUTOPILOT_WORKER
    }

    /// Whether autopilot can give this member beads. A member whose plans need approval cannot have
    /// any, since it would need the lead for each.
    fn takes_beads(&self, resources: &dyn Resources) -> bool {
        let may_close =
            self.spec.tools.iter().any(|tool| resources.tool_role(tool) == ToolRole::FinishesTask);
        let has_other_job = self.spec.is_lead() || resources.is_reviewer(&self.spec);
        may_close && !has_other_job && !self.spec.plan_approval && !self.retiring
    }
}

impl Ledger {
    pub(super) fn apply_step(&mut self, agent: &str, step: &AutopilotStep) {
        if let AutopilotStep::On { branch, stays_on, prompted_at, limits } = step {
            let run = self.autopilot.get_or_insert_default();
            (run.enabled, run.reason, run.branch) = (true, None, branch.clone());
            (run.stays_on, run.prompted_at) = (*stays_on, run.prompted_at.or(*prompted_at));
            run.limits.budget_usd = limits.budget_usd.or(run.limits.budget_usd);
            run.limits.deadline = limits.deadline.or(run.limits.deadline);
        }
        let Some(run) = &mut self.autopilot else { return };
        let assignment = run.assignments.iter_mut().find(|assignment| assignment.agent_id == agent);
        match (step, assignment) {
            (AutopilotStep::Off { reason, abort }, _) => {
                (run.enabled, run.aborted, run.reason) = (false, *abort, Some(reason.clone()));
                run.pauses.clear();
            }
            (AutopilotStep::WaitAnnounced(at), _) => run.last_wait = Some((*at, run.closed.len())),
            (AutopilotStep::OutageSeen(pause), _) => {
                run.pauses.retain(|earlier| earlier.model != pause.model);
                run.pauses.push(pause.clone());
            }
            (AutopilotStep::OutageOver(model), _) => run.pauses.retain(|it| it.model != *model),
            (AutopilotStep::Reserved { bead, cost }, _) => run.assignments.push(Assignment {
                agent_id: agent.to_owned(),
                agent: self.members[agent].spec.name.clone(),
                bead: bead.clone(),
                cost: *cost,
                ..Assignment::default()
            }),
            (AutopilotStep::Briefed { root, model, max_cost }, Some(assignment)) => {
                // Like a prompt, a new bead resets the limit on delegations.
                if !assignment.briefed {
                    self.wakes_since_prompt = 0;
                }
                (assignment.briefed, assignment.root, assignment.ending) =
                    (true, root.clone(), None);
                (assignment.model, assignment.max_cost) = (model.clone(), *max_cost);
                self.members[agent].bead_model.clone_from(model);
            }
            (AutopilotStep::Asked(question), Some(assignment)) => {
                assignment.question = Some(question.clone())
            }
            (AutopilotStep::TurnEnded { outcome, reason, last_words }, Some(assignment)) => {
                assignment.ending = Some((*outcome, reason.clone()));
                assignment.turns_ended += 1;
                if !last_words.is_empty() {
                    assignment.last_words.clone_from(last_words);
                }
            }
            (AutopilotStep::Released(outcome), Some(assignment)) => {
                run.closed
                    .extend((*outcome == BeadOutcome::Closed).then(|| assignment.bead.clone()));
                run.blocked.retain(|bead| *bead != assignment.bead);
                run.blocked.extend(
                    (*outcome == BeadOutcome::NeedsPerson).then(|| assignment.bead.clone()),
                );
                run.assignments.retain(|assignment| assignment.agent_id != agent);
                self.members[agent].bead_model = None;
            }
            (AutopilotStep::Finished, _) => self.autopilot = None,
            _ => {}
        }
    }

    pub fn assignment(&self, agent: &str) -> Option<&Assignment> {
        self.autopilot.as_ref()?.assignments.iter().find(|assignment| assignment.agent_id == agent)
    }

    /// The assignment that the agent's turn works on: its own, or that of the worker that delegated
    /// to it, directly or not.
    pub fn current_assignment(&self, agent: &str) -> Option<&Assignment> {
        let current = self.members[agent].turn.as_ref().and_then(|turn| turn.delegation);
        let chain = successors(current.and_then(|id| self.delegations.get(&id)), |open| {
            self.delegations.get(&open.details.parent?)
        });
        let senders = chain.take_while(|open| !self.members[&open.to].spec.is_lead());
        let mut agents = [agent].into_iter().chain(senders.map(|open| open.details.from.as_str()));
        agents.find_map(|agent| self.assignment(agent).filter(|assignment| assignment.briefed))
    }

    /// False if the agent works on no assignment.
    pub(super) fn add_bead_cost(&mut self, agent: &str, cost: f64) -> bool {
        let holder = self.current_assignment(agent).map(|assignment| assignment.agent_id.clone());
        let (Some(holder), Some(run)) = (holder, &mut self.autopilot) else { return false };
        for assignment in run.assignments.iter_mut().filter(|it| it.agent_id == holder) {
            assignment.cost += cost;
        }
        run.cost += cost;
        true
    }

    pub(super) fn is_occupied(&self, agent: &str) -> bool {
        let waits =
            self.delegations.values().any(|open| open.details.from == agent || open.to == agent);
        self.members[agent].turn.is_some() || waits && self.has_turns()
    }
}

impl Coordinator {
    pub(super) fn record_step(&mut self, agent: &str, step: AutopilotStep) {
        self.record_change(agent, Change::Autopilot(step));
    }

    pub fn switch_on(&mut self, options: RunOptions) -> Result<(), String> {
        let RunOptions { branch, notice, stays_on, is_prompted, limits } = options;
        let lead = self.lead.clone();
        let (branch, was_enabled) = match &self.ledger.autopilot {
            Some(run) if run.aborted => {
                return Err("autopilot is giving its beads back; try again in a moment".to_owned());
            }
            Some(run) => (run.branch.clone(), run.enabled),
            None => {
                if branch.is_none() && !is_prompted {
                    self.mark_for_undo();
                }
                self.acting_as(Some(Actor::Harness), |team| team.tell(&lead, notice, false));
                (branch, false)
            }
        };
        let prompted_at = is_prompted.then(Timestamp::now);
        self.record_step(&lead, AutopilotStep::On { branch, stays_on, prompted_at, limits });
        if !was_enabled {
            self.emit(&lead, EventKind::Autopilot { enabled: true });
        }
        Ok(())
    }

    /// Undo takes back a prompt and all that followed, so a run that changes the workspace itself
    /// needs one. During a turn, it joins the prompt of that turn.
    fn mark_for_undo(&mut self) {
        if !self.ledger.has_turns() {
            let text = SWITCHED_ON.to_owned();
            let mark = InputMessage { text, is_hidden_from_model: true, ..InputMessage::default() };
            self.record_entry(&self.lead.clone(), Entry::Input(mark));
        }
    }

    pub fn switch_off(&mut self, reason: String, abort: bool) {
        let (lead, Some(run)) = (self.lead.clone(), &self.ledger.autopilot) else { return };
        // A paused run could take hours to finish its beads.
        let (was_enabled, abort) = (run.enabled, abort || !run.pauses.is_empty());
        if was_enabled || abort && !run.aborted {
            let reason = self.resources.mask(&reason).into_owned();
            self.record_step(&lead, AutopilotStep::Off { reason, abort });
            self.wake_paused_agents();
        }
        if was_enabled {
            self.emit(&lead, EventKind::Autopilot { enabled: false });
        }
    }

    pub fn autopilot_view(&self) -> Option<AutopilotView> {
        let ledger = &self.ledger;
        let workers =
            || ledger.teammates().filter(|(_, member)| member.takes_beads(&*self.resources));
        let active = ledger.members.iter().filter(|(_, it)| !it.has_left || it.turn.is_some());
        let own_workers = workers().filter(|(_, member)| !member.is_autopilot_worker());
        let approvals = ledger.approvals.values().filter_map(|(asker, approval)| {
            Some((ledger.current_assignment(asker)?.agent_id.clone(), approval.name.clone()))
        });
        Some(AutopilotView {
            run: ledger.autopilot.clone()?,
            workers: workers().map(|(id, _)| id.clone()).collect(),
            own_workers: own_workers.map(|(id, _)| id.clone()).collect(),
            approvals: approvals.collect(),
            occupied: active
                .map(|(id, _)| id.clone())
                .filter(|id| ledger.is_occupied(id))
                .collect(),
            spent: ledger.spent,
            revision: ledger.revision,
        })
    }

    pub fn spawn_autopilot_worker(&mut self, mut spec: AgentSpec) -> Result<(), String> {
        let grantable = self.grantable(&self.lead);
        spec.tools.retain(|tool| {
            grantable.contains(tool) || self.resources.tool_role(tool).is_always_grantable()
        });
        self.join_for_run(spec, 1)
    }

    pub fn copy_worker(&mut self, original: &str) -> Result<(), String> {
        let member = self.ledger.members.get(original).ok_or("there is no such worker")?;
        let model = member.model.as_deref().map_or(member.spec.model.clone(), ModelChoice::named);
        let model = model.with_effort(member.effort.or(member.spec.model.effort));
        self.join_for_run(AgentSpec { model, ..member.spec.clone() }, 2)
    }

    /// Adds a worker that leaves with the run. Its name gets a number, from `first_number` on.
    fn join_for_run(&mut self, spec: AgentSpec, first_number: u32) -> Result<(), String> {
        let mut names = (first_number..).map(|number| format!("{}-{number}", spec.name));
        let name = names.find(|name| self.ledger.named(name).is_none()).unwrap_or_default();
        self.join(AgentSpec {
            name,
            role: AUTOPILOT_WORKER.to_owned(),
            kind: AgentKind::Spawned,
            ..spec
        })
        .map(drop)
    }

    pub fn reserve(&mut self, agent: &str, bead: String, cost: f64) {
        let ledger = &self.ledger;
        if ledger.autopilot.as_ref().is_some_and(|run| run.enabled)
            && ledger
                .members
                .get(agent)
                .is_some_and(|member| !member.has_left && member.takes_beads(&*self.resources))
            && !ledger.is_occupied(agent)
            && ledger.assignment(agent).is_none()
        {
            self.record_step(agent, AutopilotStep::Reserved { bead, cost });
        }
    }

    pub fn brief(&mut self, agent: &str, briefing: Briefing) {
        let Briefing { title, text, root, model, max_cost } = briefing;
        let Some(assignment) = self.ledger.assignment(agent) else { return };
        let (member, bead, is_new) =
            (&self.ledger.members[agent], assignment.bead.clone(), !assignment.briefed);
        let is_aborted = self.ledger.autopilot.as_ref().is_some_and(|run| run.aborted);
        if member.has_left || member.turn.is_some() || is_aborted {
            return;
        }
        let mut message = InputMessage::notice(self.resources.mask(&text));
        (message.heading, message.is_task) = (Some("[From autopilot]".to_owned()), is_new);
        if is_new {
            message.bead = Some(bead.clone());
            self.discard_inputs(agent, u64::MAX);
            self.record_change(agent, Change::ResetDue);
            self.emit(agent, EventKind::BeadAssigned { bead, title, model: model.clone() });
        }
        self.record_step(agent, AutopilotStep::Briefed { root, model, max_cost });
        self.queue(agent, Source::Notice, message, false);
    }

    pub(super) fn record_bead_turn_end(&mut self, agent: &str, ending: &Ending, final_text: &str) {
        if self.ledger.assignment(agent).is_some_and(|assignment| assignment.briefed) {
            let reason = if let Ending::Failed(reason) = ending { reason } else { "" };
            let (outcome, last_words) = (ending.outcome(), self.quote(final_text));
            let step = AutopilotStep::TurnEnded { outcome, reason: reason.to_owned(), last_words };
            self.record_step(agent, step);
        }
    }

    /// Keeps a question for the card of the bead that the agent works on. False if there is none.
    pub fn ask_on_card(&mut self, agent: &str, question: &str) -> bool {
        let Some(assignment) = self.ledger.current_assignment(agent) else { return false };
        let all = assignment.question.as_deref().into_iter().chain([question]);
        let (holder, all) = (assignment.agent_id.clone(), Vec::from_iter(all).join("\n"));
        self.record_step(&holder, AutopilotStep::Asked(self.quote(&all)));
        true
    }

    /// Ends the work on a bead that has a question. It is called between rounds, so that the calls
    /// beside the question are not cut short.
    pub(super) fn stop_if_asked(&mut self, agent: &str) {
        let asked = self.ledger.current_assignment(agent).filter(|it| it.question.is_some());
        if let Some(holder) = asked.map(|assignment| assignment.agent_id.clone()) {
            self.interrupt_assignment(&holder);
        }
    }

    fn quote(&self, text: &str) -> String {
        head_and_tail(self.resources.mask(text).trim(), MAX_QUOTE_BYTES, "")
    }

    pub fn interrupt_assignment(&mut self, agent: &str) {
        if self.ledger.assignment(agent).is_some_and(|assignment| assignment.briefed) {
            self.cancel_sent_delegations(agent);
            self.interrupt(agent);
            self.mute_all(agent);
        }
    }

    pub fn release_assignment(&mut self, agent: &str, outcome: BeadOutcome) {
        let Some(assignment) = self.ledger.assignment(agent).cloned() else { return };
        if assignment.briefed {
            // The worker's system prompt names the bead's folder, which no longer exists.
            self.record_change(agent, Change::ResetDue);
        }
        if assignment.briefed || outcome == BeadOutcome::NeedsPerson {
            self.emit(agent, EventKind::BeadReleased { bead: assignment.bead, outcome });
        }
        self.record_step(agent, AutopilotStep::Released(outcome));
    }

    pub fn finish_run(&mut self, revision: u64, report: String, complete: bool) {
        let over = self.ledger.autopilot.as_ref().filter(|run| run.assignments.is_empty());
        let summary = over.map(|run| self.masked_summary(run));
        if summary.is_none() || revision != self.ledger.revision {
            return;
        }
        let (lead, report) = (self.lead.clone(), self.resources.mask(&report).into_owned());
        self.switch_off(String::new(), false);
        let spawned = self.ledger.present().filter(|(_, member)| member.is_autopilot_worker());
        for agent in spawned.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.record_change(&agent, Change::Retiring);
        }
        self.record_step(&lead, AutopilotStep::Finished);
        self.record_entry(&lead, Entry::Shown { text: report.clone() });
        self.tell(&lead, report.clone(), false);
        self.emit(&lead, EventKind::AutopilotStopped { report, complete, summary });
    }
}
