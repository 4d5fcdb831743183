//! Autopilot's part of the ledger, and the steps that change it.

use std::iter::successors;

use super::Coordinator;
use super::ledger::{Ledger, Member};
use crate::record::{AutopilotStep, Change, Entry, InputMessage, Source};
use crate::spec::AgentKind;
use crate::worker::Ending;
use crate::{
    Actor, AgentSpec, Assignment, AutopilotView, BeadOutcome, EventKind, Resources, ToolRole,
};

/// The type of the workers that autopilot spawns.
const AUTOPILOT_WORKER: &str = "autopilot-worker";

impl Member {
    fn is_autopilot_worker(&self) -> bool {
        self.spec.kind == AgentKind::Spawned && self.spec.role == AUTOPILOT_WORKER
    }

    /// Whether autopilot can give this member beads. A member whose plans need approval cannot have
    /// any, since it would need the lead for each.
    fn takes_beads(&self, resources: &dyn Resources) -> bool {
        let may_close =
            self.spec.tools.iter().any(|tool| resources.tool_role(tool) == ToolRole::FinishesTask);
        may_close && !self.spec.is_lead() && !self.spec.plan_approval && !self.retiring
    }
}

impl Ledger {
    pub(super) fn apply_step(&mut self, agent: &str, step: &AutopilotStep) {
        if let AutopilotStep::On { branch } = step {
            let run = self.autopilot.get_or_insert_default();
            (run.enabled, run.reason, run.branch) = (true, None, branch.clone());
        }
        let Some(run) = &mut self.autopilot else { return };
        let assignment = run.assignments.iter_mut().find(|assignment| assignment.agent_id == agent);
        match (step, assignment) {
            (AutopilotStep::Off { reason, abort }, _) => {
                (run.enabled, run.aborted, run.reason) = (false, *abort, Some(reason.clone()))
            }
            (AutopilotStep::Reserved { bead, cost }, _) => run.assignments.push(Assignment {
                agent_id: agent.to_owned(),
                agent: self.members[agent].spec.name.clone(),
                bead: bead.clone(),
                cost: *cost,
                ..Assignment::default()
            }),
            (AutopilotStep::Briefed { root }, Some(assignment)) => {
                // Like a prompt, a new bead resets the limit on delegations.
                if !assignment.briefed {
                    self.wakes_since_prompt = 0;
                }
                (assignment.briefed, assignment.root, assignment.ending) =
                    (true, root.clone(), None);
            }
            (AutopilotStep::TurnEnded { outcome, reason }, Some(assignment)) => {
                assignment.ending = Some((*outcome, reason.clone()))
            }
            (AutopilotStep::Released(outcome), Some(assignment)) => {
                run.closed
                    .extend((*outcome == BeadOutcome::Closed).then(|| assignment.bead.clone()));
                run.assignments.retain(|assignment| assignment.agent_id != agent);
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

    pub(super) fn add_bead_cost(&mut self, agent: &str, cost: f64) {
        let holder = self.current_assignment(agent).map(|assignment| assignment.agent_id.clone());
        if let (Some(holder), Some(run)) = (holder, &mut self.autopilot) {
            for assignment in run.assignments.iter_mut().filter(|it| it.agent_id == holder) {
                assignment.cost += cost;
            }
            run.cost += cost;
        }
    }

    fn is_occupied(&self, agent: &str) -> bool {
        let waits =
            self.delegations.values().any(|open| open.details.from == agent || open.to == agent);
        self.members[agent].turn.is_some() || waits && self.has_turns()
    }
}

impl Coordinator {
    fn record_step(&mut self, agent: &str, step: AutopilotStep) {
        self.record_change(agent, Change::Autopilot(step));
    }

    pub fn switch_on(&mut self, branch: Option<String>, notice: String) -> Result<(), String> {
        let lead = self.lead.clone();
        let branch = match &self.ledger.autopilot {
            Some(run) if run.enabled => return Ok(()),
            Some(run) if run.aborted => {
                return Err("autopilot is giving its beads back; try again in a moment".to_owned());
            }
            Some(run) => run.branch.clone(),
            None => {
                self.acting_as(Some(Actor::Harness), |team| team.tell(&lead, notice, false));
                branch
            }
        };
        self.record_step(&lead, AutopilotStep::On { branch });
        self.emit(&lead, EventKind::Autopilot { enabled: true });
        Ok(())
    }

    pub fn switch_off(&mut self, reason: String, abort: bool) {
        let (lead, Some(run)) = (self.lead.clone(), &self.ledger.autopilot) else { return };
        let was_enabled = run.enabled;
        if was_enabled || abort && !run.aborted {
            self.record_step(&lead, AutopilotStep::Off { reason, abort });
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
        Some(AutopilotView {
            run: ledger.autopilot.clone()?,
            workers: workers().map(|(id, _)| id.clone()).collect(),
            all_spawned: workers().all(|(_, member)| member.is_autopilot_worker()),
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
        let mut names = (1..).map(|number| format!("{}-{number}", spec.name));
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

    pub fn brief(&mut self, agent: &str, title: String, root: Option<String>, text: &str) {
        let Some(assignment) = self.ledger.assignment(agent) else { return };
        let (member, bead, is_new) =
            (&self.ledger.members[agent], assignment.bead.clone(), !assignment.briefed);
        let is_aborted = self.ledger.autopilot.as_ref().is_some_and(|run| run.aborted);
        if member.has_left || member.turn.is_some() || is_aborted {
            return;
        }
        if is_new {
            self.discard_inputs(agent, u64::MAX);
            self.record_change(agent, Change::ResetDue);
            self.emit(agent, EventKind::BeadAssigned { bead, title });
        }
        self.record_step(agent, AutopilotStep::Briefed { root });
        let mut message = InputMessage::notice(self.resources.mask(text));
        (message.heading, message.is_task) = (Some("[From autopilot]".to_owned()), is_new);
        self.queue(agent, Source::Notice, message, false);
    }

    pub(super) fn record_bead_turn_end(&mut self, agent: &str, ending: &Ending) {
        if self.ledger.assignment(agent).is_some_and(|assignment| assignment.briefed) {
            let reason = if let Ending::Failed(reason) = ending { reason } else { "" };
            self.record_step(
                agent,
                AutopilotStep::TurnEnded { outcome: ending.outcome(), reason: reason.to_owned() },
            );
        }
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
            self.emit(agent, EventKind::BeadReleased { bead: assignment.bead, outcome });
        }
        self.record_step(agent, AutopilotStep::Released(outcome));
    }

    pub fn finish_run(&mut self, revision: u64, report: String, complete: bool) {
        let is_over = self.ledger.autopilot.as_ref().is_some_and(|run| run.assignments.is_empty());
        if !is_over || revision != self.ledger.revision {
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
        self.emit(&lead, EventKind::AutopilotStopped { report, complete });
    }
}
