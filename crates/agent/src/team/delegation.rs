//! Work that one agent hands to another. Each delegation is settled exactly once, in `settle`.

use std::collections::HashSet;

use tokio::sync::oneshot;

use super::Coordinator;
use crate::record::{CallOutcome, Change, Delegation, InputMessage, Source};
use crate::spec::AgentKind;
use crate::worker::Ending;

/// The most delegations and waking notices between two prompts. It stops agents from keeping each
/// other busy for ever.
pub(super) const MAX_WAKES_PER_PROMPT: u32 = 200;

const AWAITS_APPROVAL: &str = "[This worker can change nothing until the orchestrator delegates to \
    it again with approve_plan: true. To have the plan revised, leave that out]";

#[derive(Default)]
pub(crate) struct DelegationRequest {
    pub text: String,
    pub reset: bool,
    pub approve_plan: bool,
    /// The key of the tool call that waits for the outcome; none for `send_agent`.
    pub call: Option<String>,
}

impl Coordinator {
    /// Queues a task from the agent `from` for the agent `to`, and returns the name of `to`.
    pub fn delegate(
        &mut self,
        from: &str,
        to: &str,
        request: DelegationRequest,
    ) -> Result<String, String> {
        self.check_delegation(from, to, &request)?;
        let (sender, worker) = (self.ledger.name(from).to_owned(), &self.ledger.members[to]);
        let needs_approval = worker.spec.plan_approval && to != self.lead;
        let planning =
            needs_approval && !(request.approve_plan && from == self.lead && worker.has_plan);
        let mut heading = match request.call {
            Some(_) => format!("[From {sender}, who waits for your final message]"),
            None => format!("[Task from {sender}; report with respond_agent when it is done]"),
        };
        if planning {
            heading += "\n[You can only read for now. Reply with your plan, for the orchestrator to approve]";
        } else if needs_approval {
            heading += "\n[Your plan is approved. Carry it out]";
        }
        let root =
            self.ledger.current_assignment(from).and_then(|assignment| assignment.root.as_ref());
        if root.is_some() && to != self.lead && worker.spec.kind != AgentKind::Subagent {
            heading +=
                "\n[For this task, your relative paths start in the sender's copy of the project]";
        }
        let message = InputMessage {
            from: Some(sender),
            heading: Some(heading),
            text: request.text,
            is_task: true,
            ..InputMessage::default()
        };
        let id = self.queue(to, Source::Delegation { reset: request.reset }, message, false);
        let parent = self.ledger.members[from].turn.as_ref().and_then(|turn| turn.delegation);
        let delegation = Delegation { from: from.to_owned(), parent, call: request.call, planning };
        self.record_change(to, Change::Delegated { id, delegation });
        Ok(self.ledger.name(to).to_owned())
    }

    fn check_delegation(
        &self,
        from: &str,
        to: &str,
        request: &DelegationRequest,
    ) -> Result<(), String> {
        let name = self.ledger.name(to);
        if self.is_interrupted(from) {
            Err("Not started: the turn was interrupted.".to_owned())
        } else if request.text.trim().is_empty() {
            Err(format!("The message is empty. Say what {name} should do."))
        } else if self.ledger.members[to].retiring {
            Err(format!("{name} is leaving the team, and takes no new work."))
        } else if let Some(assignment) = self.ledger.assignment(to) {
            Err(format!(
                "{name} is working on {} for autopilot, and takes nothing else.",
                assignment.bead
            ))
        } else if request.reset && to == self.lead {
            Err("The orchestrator's context is the user's conversation, and cannot be reset."
                .to_owned())
        } else if request.call.is_some() && self.waits_for(to, from) {
            Err(format!(
                "Refused: {name} is waiting for you, so this call would be a deadlock cycle. \
                 Put your question in your final message instead."
            ))
        } else if self.ledger.wakes_since_prompt >= MAX_WAKES_PER_PROMPT {
            Err(format!(
                "Refused: the team has reached its limit of {MAX_WAKES_PER_PROMPT} delegations \
                 for one prompt. Stop, and report where the work stands."
            ))
        } else {
            Ok(())
        }
    }

    fn waits_for(&self, agent: &str, other: &str) -> bool {
        let (mut frontier, mut seen) = (vec![agent], HashSet::new());
        while let Some(next) = frontier.pop() {
            frontier.extend(self.ledger.awaited_by(next).filter(|awaited| seen.insert(*awaited)));
        }
        seen.contains(other)
    }

    /// A receiver for the outcome of the tool call `key`, if that call has delegated work or asked
    /// a question. This works for calls from before a restart too.
    pub fn outcome_of(&mut self, agent: &str, key: &str) -> Option<oneshot::Receiver<CallOutcome>> {
        let (waiter, outcome) = oneshot::channel();
        let turn = self.ledger.members[agent].turn.as_ref()?;
        if let Some(known) = turn.outcomes.get(key) {
            waiter.send(known.clone()).ok()?;
            return Some(outcome);
        }
        let calls = self
            .ledger
            .delegations
            .values()
            .filter_map(|open| Some((&open.details.from, open.details.call.as_ref()?)));
        let questions =
            self.ledger.questions.values().map(|(asker, question)| (asker, &question.call));
        calls.chain(questions).find(|(waiting, call)| *waiting == agent && *call == key)?;
        self.waiters.insert((agent.to_owned(), key.to_owned()), waiter);
        Some(outcome)
    }

    pub(super) fn deliver(&mut self, agent: String, key: String, outcome: CallOutcome) {
        if let Some(waiter) = self.waiters.remove(&(agent, key)) {
            self.once_stored(move || drop(waiter.send(outcome)));
        }
    }

    pub fn respond(&mut self, agent: &str, text: String) -> Result<String, String> {
        let current = self.ledger.members[agent].turn.as_ref().and_then(|turn| turn.delegation);
        let mut begun = self.ledger.delegations_where(|open| open.to == agent);
        begun.retain(|id| self.ledger.has_begun(*id));
        let id = match current {
            Some(id) => begun.contains(&id).then_some(id),
            None => begun.last().copied(),
        };
        let id = id.ok_or("No agent is waiting for a response from you. Just end your turn.")?;
        let details = &self.ledger.delegations[&id].details;
        let sent = format!("Sent to {}.", self.ledger.name(&details.from));
        match details.call {
            Some(_) => self.record_change(agent, Change::Responded { id, text }),
            None => self.settle(id, Ok(text)),
        }
        Ok(sent)
    }

    /// At the end of the agent's turn, settles each of its tasks that it has finished with.
    pub(super) fn settle_finished(&mut self, agent: &str, ending: &Ending, final_text: &str) {
        let name = self.ledger.name(agent).to_owned();
        let said = match final_text.trim() {
            "" => String::new(),
            text => format!(" Its last words: {text}"),
        };
        let current = self.ledger.members[agent].turn.as_ref().and_then(|turn| turn.delegation);
        for id in self.ledger.delegations_where(|open| open.to == agent) {
            let open = &self.ledger.delegations[&id];
            // A task that waits for a teammate stays open when a turn for a different task ends.
            if !self.ledger.has_begun(id) || current != Some(id) && self.awaits_reply(id) {
                continue;
            }
            if matches!(ending, Ending::Done) && open.response.is_none() && self.awaits_reply(id) {
                let note = "still waits for a teammate. The rest will come as a message";
                self.return_call(id, Ok(format!("{final_text}\n[{name} {note}]")));
                continue;
            }
            let outcome = match (&open.response, ending) {
                (Some(response), Ending::Done) => Ok(response.clone()),
                (Some(response), Ending::Failed(reason)) => {
                    Err(format!("{name} failed: {reason}\nIt had answered: {response}"))
                }
                (_, Ending::Done) if said.is_empty() => {
                    Ok(format!("({name} ended its turn without a word.)"))
                }
                (_, Ending::Done) => Ok(final_text.to_owned()),
                (_, Ending::Failed(reason)) => Err(format!("{name} failed: {reason}.{said}")),
                (_, Ending::Interrupted) => Err(format!("{name} was interrupted.{said}")),
            };
            self.settle(id, outcome);
        }
    }

    /// Whether the agent with this task has delegated part of it, and has not read the reply yet.
    fn awaits_reply(&self, id: u64) -> bool {
        let inbox = &self.ledger.members[&self.ledger.delegations[&id].to].inbox;
        self.ledger.delegations.values().any(|open| open.details.parent == Some(id))
            || inbox.iter().any(|input| input.source == Source::Reply { delegation: Some(id) })
    }

    /// Interrupts the agent, and cancels both the tasks that it was given and those that it
    /// delegated. `why` follows the agent's name in a sentence, as in "was interrupted".
    pub(super) fn stop_all_work(&mut self, agent: &str, why: &str) {
        for id in self.ledger.delegations_where(|open| open.to == agent) {
            self.cancel_delegation(id, why);
        }
        // The lead's delegations go on. Only an abort cancels those.
        if agent != self.lead {
            self.cancel_sent_delegations(agent);
        }
        self.interrupt(agent);
    }

    pub(super) fn cancel_all_delegations(&mut self) {
        for id in self.ledger.delegations_where(|_| true) {
            self.cancel_delegation(id, "was interrupted by the user");
        }
    }

    pub(super) fn cancel_sent_delegations(&mut self, agent: &str) {
        for id in self.ledger.delegations_where(|open| open.details.from == agent) {
            self.cancel_delegation(id, "was interrupted");
        }
    }

    /// Cancels the delegations that the agent's tool calls were waiting for, since nobody would
    /// read their results.
    pub(super) fn cancel_awaited_delegations(&mut self, agent: &str) {
        for id in
            self.ledger.delegations_where(|d| d.details.from == agent && d.details.call.is_some())
        {
            self.cancel_delegation(id, "was interrupted");
        }
    }

    /// Fails a delegation, interrupts the turn that works on it, and cancels all that was delegated
    /// for it in turn.
    fn cancel_delegation(&mut self, id: u64, why: &str) {
        let Some(worker) = self.ledger.delegations.get(&id).map(|open| open.to.clone()) else {
            return;
        };
        let progress = match self.ledger.has_begun(id) {
            true => "while working on this. It may have had effects",
            false => "before it started on this",
        };
        self.settle(id, Err(format!("{} {why} {progress}.", self.ledger.name(&worker))));
        // Only the user may stop the lead's turn.
        if worker == self.lead {
            return;
        }
        for part in self.ledger.delegations_where(|open| open.details.parent == Some(id)) {
            self.cancel_delegation(part, "was interrupted");
        }
        let member = &self.ledger.members[&worker];
        let is_current = member.turn.as_ref().is_some_and(|turn| turn.delegation == Some(id));
        let replies = member
            .inbox
            .iter()
            .filter(|input| input.source == Source::Reply { delegation: Some(id) });
        self.mute(&worker, replies.map(|input| input.id).collect());
        if is_current {
            self.interrupt(&worker);
        }
    }

    /// Gives `result` to the tool call that waits for this delegation. Returns false if none does.
    fn return_call(&mut self, id: u64, result: CallOutcome) -> bool {
        let open = &self.ledger.delegations[&id];
        let (to, from, Some(key)) =
            (open.to.clone(), open.details.from.clone(), open.details.call.clone())
        else {
            return false;
        };
        self.record_change(&to, Change::Returned { id, result: result.clone() });
        self.deliver(from, key, result);
        true
    }

    fn settle(&mut self, id: u64, outcome: CallOutcome) {
        let Some(open) = self.ledger.delegations.get(&id) else { return };
        let (to, Delegation { from, parent, planning, .. }) =
            (open.to.clone(), open.details.clone());
        let outcome =
            outcome.map(|text| if planning { format!("{text}\n{AWAITS_APPROVAL}") } else { text });
        let done = outcome.is_ok();
        if !self.return_call(id, outcome.clone()) && !self.ledger.members[&from].has_left {
            let name = self.ledger.name(&to).to_owned();
            let (heading, text) = match outcome {
                Ok(text) => (format!("[Reply from {name}; it needs no answer]"), text),
                Err(text) => (format!("[Your task for {name} was not finished]"), text),
            };
            let message = InputMessage {
                from: Some(name),
                heading: Some(heading),
                text,
                ..InputMessage::default()
            };
            self.queue(&from, Source::Reply { delegation: parent }, message, false);
        }
        self.record_change(&to, Change::Settled { id, done });
    }
}
