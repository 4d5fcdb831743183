//! Autopilot's part of the ledger, and the steps that change it.

use std::iter::successors;

use super::ledger::{Ledger, Member};
use super::{Coordinator, Ending};
use crate::record::{Change, Entry, Source, Step, Words};
use crate::spec::Kind;
use crate::tools::BOARD_WORK;
use crate::{AgentSpec, Assignment, BeadOutcome, EventKind, PilotView};

/// The type of the workers that autopilot spawns.
const HIRED: &str = "autopilot-worker";

impl Member {
    fn is_hired(&self) -> bool {
        self.spec.kind == Kind::Spawned && self.spec.role == HIRED
    }

    /// One that waits for approval of its plans would need the lead for every bead.
    fn takes_beads(&self) -> bool {
        let may_close = self.spec.tools.iter().any(|tool| tool == "bd_done");
        may_close && !self.spec.is_lead() && !self.spec.plan_approval && !self.retiring
    }
}

impl Ledger {
    pub(super) fn take_step(&mut self, agent: &str, step: &Step) {
        if let Step::On { branch } = step {
            let run = self.autopilot.get_or_insert_default();
            (run.enabled, run.reason, run.branch) = (true, None, branch.clone());
        }
        let Some(run) = &mut self.autopilot else { return };
        let held = run.assignments.iter_mut().find(|held| held.agent_id == agent);
        match (step, held) {
            (Step::Off { reason, abort }, _) => {
                (run.enabled, run.aborted, run.reason) = (false, *abort, Some(reason.clone()))
            }
            (Step::Reserved { bead, cost }, _) => run.assignments.push(Assignment {
                agent_id: agent.to_owned(),
                agent: self.members[agent].spec.name.clone(),
                bead: bead.clone(),
                cost: *cost,
                ..Assignment::default()
            }),
            (Step::Briefed { root }, Some(held)) => {
                // Like a prompt, a new bead earns the team more delegations.
                self.wakes_since_prompt *= u32::from(held.briefed);
                (held.briefed, held.root, held.ending) = (true, root.clone(), None);
            }
            (Step::Paused { outcome, reason }, Some(held)) => {
                held.ending = Some((*outcome, reason.clone()))
            }
            (Step::Freed(outcome), Some(held)) => {
                run.closed.extend((*outcome == BeadOutcome::Closed).then(|| held.bead.clone()));
                run.assignments.retain(|held| held.agent_id != agent);
            }
            (Step::Concluded, _) => self.autopilot = None,
            _ => {}
        }
    }

    pub fn assignment(&self, agent: &str) -> Option<&Assignment> {
        self.autopilot.as_ref()?.assignments.iter().find(|held| held.agent_id == agent)
    }

    /// The assignment that the agent's turn is for: its own, or that of whoever it helps.
    pub fn served_assignment(&self, agent: &str) -> Option<&Assignment> {
        let served = self.members[agent].turn.as_ref().and_then(|turn| turn.duty);
        let chain = successors(served.and_then(|id| self.duties.get(&id)), |duty| {
            self.duties.get(&duty.terms.parent?)
        });
        let senders = chain.take_while(|duty| !self.members[&duty.to].spec.is_lead());
        let mut agents = [agent].into_iter().chain(senders.map(|duty| duty.terms.from.as_str()));
        agents.find_map(|agent| self.assignment(agent).filter(|held| held.briefed))
    }

    pub(super) fn charge_bead(&mut self, agent: &str, cost: f64) {
        let holder = self.served_assignment(agent).map(|held| held.agent_id.clone());
        if let (Some(holder), Some(run)) = (holder, &mut self.autopilot) {
            let held = run.assignments.iter_mut().filter(|held| held.agent_id == holder);
            held.for_each(|held| held.cost += cost);
            run.cost += cost;
        }
    }

    fn is_occupied(&self, agent: &str) -> bool {
        let waits = self.duties.values().any(|duty| duty.terms.from == agent || duty.to == agent);
        self.members[agent].turn.is_some() || waits && self.has_turns()
    }
}

impl Coordinator {
    fn step(&mut self, agent: &str, step: Step) {
        self.change(agent, Change::Autopilot(step));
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
                self.tell(&lead, notice, false);
                branch
            }
        };
        self.step(&lead, Step::On { branch });
        self.emit(&lead, EventKind::Autopilot { enabled: true });
        Ok(())
    }

    pub fn switch_off(&mut self, reason: String, abort: bool) {
        let (lead, Some(run)) = (self.lead.clone(), &self.ledger.autopilot) else { return };
        let was_enabled = run.enabled;
        if was_enabled || abort && !run.aborted {
            self.step(&lead, Step::Off { reason, abort });
        }
        if was_enabled {
            self.emit(&lead, EventKind::Autopilot { enabled: false });
        }
    }

    pub fn pilot_view(&self) -> Option<PilotView> {
        let ledger = &self.ledger;
        let workers = || ledger.teammates().filter(|(_, member)| member.takes_beads());
        let around = ledger.members.iter().filter(|(_, it)| !it.gone || it.turn.is_some());
        Some(PilotView {
            run: ledger.autopilot.clone()?,
            workers: workers().map(|(id, _)| id.clone()).collect(),
            all_hired: workers().all(|(_, member)| member.is_hired()),
            occupied: around
                .map(|(id, _)| id.clone())
                .filter(|id| ledger.is_occupied(id))
                .collect(),
            spent: ledger.spent,
            revision: ledger.revision,
        })
    }

    pub fn hire(&mut self, mut spec: AgentSpec) -> Result<(), String> {
        let grantable = self.grantable(&self.lead);
        spec.tools.retain(|tool| grantable.contains(tool) || BOARD_WORK.contains(&tool.as_str()));
        let mut names = (1..).map(|number| format!("{}-{number}", spec.name));
        let name = names.find(|name| self.ledger.named(name).is_none()).unwrap_or_default();
        self.join(AgentSpec { name, role: HIRED.to_owned(), kind: Kind::Spawned, ..spec }).map(drop)
    }

    pub fn reserve(&mut self, agent: &str, bead: String, cost: f64) {
        let ledger = &self.ledger;
        if ledger.autopilot.as_ref().is_some_and(|run| run.enabled)
            && ledger.members.get(agent).is_some_and(|member| !member.gone && member.takes_beads())
            && !ledger.is_occupied(agent)
            && ledger.assignment(agent).is_none()
        {
            self.step(agent, Step::Reserved { bead, cost });
        }
    }

    pub fn brief(&mut self, agent: &str, title: String, root: Option<String>, text: &str) {
        let Some(held) = self.ledger.assignment(agent) else { return };
        let (member, bead, is_new) =
            (&self.ledger.members[agent], held.bead.clone(), !held.briefed);
        let is_aborted = self.ledger.autopilot.as_ref().is_some_and(|run| run.aborted);
        if member.gone || member.turn.is_some() || is_aborted {
            return;
        }
        if is_new {
            self.discard_inputs(agent, u64::MAX);
            self.change(agent, Change::ResetDue);
            self.emit(agent, EventKind::BeadAssigned { bead, title });
        }
        self.step(agent, Step::Briefed { root });
        let mut words = Words::notice(self.resources.mask(text));
        (words.heading, words.is_task) = (Some("[From autopilot]".to_owned()), is_new);
        self.queue(agent, Source::Notice, words, false);
    }

    pub(super) fn note_pause(&mut self, agent: &str, ending: &Ending) {
        if self.ledger.assignment(agent).is_some_and(|held| held.briefed) {
            let reason = if let Ending::Failed(reason) = ending { reason } else { "" };
            self.step(agent, Step::Paused { outcome: ending.outcome(), reason: reason.to_owned() });
        }
    }

    pub fn recall(&mut self, agent: &str) {
        if self.ledger.assignment(agent).is_some_and(|held| held.briefed) {
            self.call_off_sent(agent);
            self.interrupt(agent);
            self.hush_all(agent);
        }
    }

    pub fn free(&mut self, agent: &str, outcome: BeadOutcome) {
        let Some(held) = self.ledger.assignment(agent).cloned() else { return };
        if held.briefed {
            // Its prompt names a folder that is gone.
            self.change(agent, Change::ResetDue);
            self.emit(agent, EventKind::BeadReleased { bead: held.bead, outcome });
        }
        self.step(agent, Step::Freed(outcome));
    }

    pub fn conclude(&mut self, revision: u64, report: String, complete: bool) {
        let is_over = self.ledger.autopilot.as_ref().is_some_and(|run| run.assignments.is_empty());
        if !is_over || revision != self.ledger.revision {
            return;
        }
        let (lead, report) = (self.lead.clone(), self.resources.mask(&report).into_owned());
        self.switch_off(String::new(), false);
        let hired = self.ledger.present().filter(|(_, member)| member.is_hired());
        for agent in hired.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.change(&agent, Change::Retiring);
        }
        self.step(&lead, Step::Concluded);
        self.enter(&lead, Entry::Shown { text: report.clone() });
        self.tell(&lead, report.clone(), false);
        self.emit(&lead, EventKind::AutopilotStopped { report, complete });
    }
}
