//! Work that one agent hands to another. Each delegation is settled exactly once, in `settle`.

use std::collections::HashSet;

use tokio::sync::oneshot;

use super::{Coordinator, Ending};
use crate::record::{Change, Delegation, Outcome, Source, Words};
use crate::spec::Kind;

/// Bounds how long agents can keep each other awake without a person.
pub(super) const MAX_WAKES_PER_PROMPT: u32 = 200;

const AWAITS_APPROVAL: &str = "[This worker can change nothing until the orchestrator delegates to \
    it again with approve_plan: true. To have the plan revised, leave that out]";

#[derive(Default)]
pub(crate) struct Handover {
    pub text: String,
    pub reset: bool,
    pub approve_plan: bool,
    /// The key of the tool call that waits for the outcome; none for `send_agent`.
    pub call: Option<String>,
}

impl Coordinator {
    /// Gives the name of the agent `to`.
    pub fn delegate(&mut self, from: &str, to: &str, handover: Handover) -> Result<String, String> {
        self.check(from, to, &handover)?;
        let (sender, worker) = (self.ledger.name(from).to_owned(), &self.ledger.members[to]);
        let gated = worker.spec.plan_approval && to != self.lead;
        let planning = gated && !(handover.approve_plan && from == self.lead && worker.has_plan);
        let mut heading = match handover.call {
            Some(_) => format!("[From {sender}, who waits for your final message]"),
            None => format!("[Task from {sender}; report with respond_agent when it is done]"),
        };
        if planning {
            heading += "\n[You can only read for now. Reply with your plan, for the orchestrator to approve]";
        } else if gated {
            heading += "\n[Your plan is approved. Carry it out]";
        }
        let root = self.ledger.served_assignment(from).and_then(|held| held.root.as_ref());
        if let Some(root) = root.filter(|_| to != self.lead && worker.spec.kind != Kind::Subagent) {
            heading += &format!("\n[For this task, your relative paths start at {root}]");
        }
        let words = Words {
            from: Some(sender),
            heading: Some(heading),
            text: handover.text,
            is_task: true,
            ..Words::default()
        };
        let id = self.queue(to, Source::Delegation { reset: handover.reset }, words, false);
        let parent = self.ledger.members[from].turn.as_ref().and_then(|turn| turn.duty);
        let delegation =
            Delegation { from: from.to_owned(), parent, call: handover.call, planning };
        self.change(to, Change::Delegated { id, delegation });
        Ok(self.ledger.name(to).to_owned())
    }

    fn check(&self, from: &str, to: &str, handover: &Handover) -> Result<(), String> {
        let name = self.ledger.name(to);
        if self.is_interrupted(from) {
            Err("Not started: the turn was interrupted.".to_owned())
        } else if handover.text.trim().is_empty() {
            Err(format!("The message is empty. Say what {name} should do."))
        } else if self.ledger.members[to].retiring {
            Err(format!("{name} is leaving the team, and takes no new work."))
        } else if let Some(held) = self.ledger.assignment(to) {
            Err(format!(
                "{name} is working on {} for autopilot, and takes nothing else.",
                held.bead
            ))
        } else if handover.reset && to == self.lead {
            Err("The orchestrator's context is the user's conversation, and cannot be reset."
                .to_owned())
        } else if handover.call.is_some() && self.waits_for(to, from) {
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

    /// The outcome for the tool call `key`, if it has delegated or asked: also before a restart.
    pub fn outcome_of(&mut self, agent: &str, key: &str) -> Option<oneshot::Receiver<Outcome>> {
        let (waiter, outcome) = oneshot::channel();
        let turn = self.ledger.members[agent].turn.as_ref()?;
        if let Some(known) = turn.outcomes.get(key) {
            waiter.send(known.clone()).ok()?;
            return Some(outcome);
        }
        let calls = self
            .ledger
            .duties
            .values()
            .filter_map(|duty| Some((&duty.terms.from, duty.terms.call.as_ref()?)));
        let questions =
            self.ledger.questions.values().map(|(asker, question)| (asker, &question.call));
        calls.chain(questions).find(|(waiting, call)| *waiting == agent && *call == key)?;
        self.waiters.insert((agent.to_owned(), key.to_owned()), waiter);
        Some(outcome)
    }

    pub(super) fn deliver(&mut self, agent: String, key: String, outcome: Outcome) {
        if let Some(waiter) = self.waiters.remove(&(agent, key)) {
            self.once_stored(move || drop(waiter.send(outcome)));
        }
    }

    pub fn respond(&mut self, agent: &str, text: String) -> Result<String, String> {
        let served = self.ledger.members[agent].turn.as_ref().and_then(|turn| turn.duty);
        let open = self.ledger.duties_where(|duty| duty.to == agent);
        let open: Vec<_> = open.into_iter().filter(|id| self.ledger.has_begun(*id)).collect();
        let id = match served {
            Some(id) => open.contains(&id).then_some(id),
            None => open.last().copied(),
        };
        let id = id.ok_or("No agent is waiting for a response from you. Just end your turn.")?;
        let terms = &self.ledger.duties[&id].terms;
        let sent = format!("Sent to {}.", self.ledger.name(&terms.from));
        match terms.call {
            Some(_) => self.change(agent, Change::Responded { id, text }),
            None => self.settle(id, Ok(text)),
        }
        Ok(sent)
    }

    /// At the end of the agent's turn, answers each delegation that it has no more to do for.
    pub(super) fn settle_finished(&mut self, agent: &str, ending: &Ending, last_words: &str) {
        let name = self.ledger.name(agent).to_owned();
        let said = match last_words.trim() {
            "" => String::new(),
            words => format!(" Its last words: {words}"),
        };
        let served = self.ledger.members[agent].turn.as_ref().and_then(|turn| turn.duty);
        for id in self.ledger.duties_where(|duty| duty.to == agent) {
            let duty = &self.ledger.duties[&id];
            // One that waits for a teammate does not fail with the turn of another.
            if !self.ledger.has_begun(id) || served != Some(id) && self.awaits_reply(id) {
                continue;
            }
            if matches!(ending, Ending::Done) && duty.response.is_none() && self.awaits_reply(id) {
                let note = "still waits for a teammate. The rest will come as a message";
                self.return_call(id, Ok(format!("{last_words}\n[{name} {note}]")));
                continue;
            }
            let outcome = match (&duty.response, ending) {
                (Some(response), Ending::Done) => Ok(response.clone()),
                (Some(response), Ending::Failed(reason)) => {
                    Err(format!("{name} failed: {reason}\nIt had answered: {response}"))
                }
                (_, Ending::Done) if said.is_empty() => {
                    Ok(format!("({name} ended its turn without a word.)"))
                }
                (_, Ending::Done) => Ok(last_words.to_owned()),
                (_, Ending::Failed(reason)) => Err(format!("{name} failed: {reason}.{said}")),
                (_, Ending::Interrupted) => Err(format!("{name} was interrupted.{said}")),
            };
            self.settle(id, outcome);
        }
    }

    /// Whether the agent that serves this delegation has handed part of it on, and not yet heard.
    fn awaits_reply(&self, id: u64) -> bool {
        let inbox = &self.ledger.members[&self.ledger.duties[&id].to].inbox;
        self.ledger.duties.values().any(|duty| duty.terms.parent == Some(id))
            || inbox.iter().any(|input| input.source == Source::Reply { duty: Some(id) })
    }

    /// Stops all that the agent does, has been asked to do or has handed on. `why` completes
    /// "NAME ...".
    pub(super) fn dismiss(&mut self, agent: &str, why: &str) {
        for id in self.ledger.duties_where(|duty| duty.to == agent) {
            self.call_off(id, why);
        }
        // To stop all that the lead has started is an abort.
        if agent != self.lead {
            self.call_off_sent(agent);
        }
        self.interrupt(agent);
    }

    pub(super) fn call_off_all(&mut self) {
        for id in self.ledger.duties_where(|_| true) {
            self.call_off(id, "was interrupted by the user");
        }
    }

    pub(super) fn call_off_sent(&mut self, agent: &str) {
        for id in self.ledger.duties_where(|duty| duty.terms.from == agent) {
            self.call_off(id, "was interrupted");
        }
    }

    /// Nobody waits for the agent's calls any more, so the work on them stops.
    pub(super) fn abandon_calls(&mut self, agent: &str) {
        for id in self.ledger.duties_where(|d| d.terms.from == agent && d.terms.call.is_some()) {
            self.call_off(id, "was interrupted");
        }
    }

    /// Ends a delegation unfinished, with the turn that serves it and all that was handed on for it.
    fn call_off(&mut self, id: u64, why: &str) {
        let Some(worker) = self.ledger.duties.get(&id).map(|duty| duty.to.clone()) else { return };
        let progress = match self.ledger.has_begun(id) {
            true => "while working on this. It may have had effects",
            false => "before it started on this",
        };
        self.settle(id, Err(format!("{} {why} {progress}.", self.ledger.name(&worker))));
        // The lead's turn is the user's to stop.
        if worker == self.lead {
            return;
        }
        for part in self.ledger.duties_where(|duty| duty.terms.parent == Some(id)) {
            self.call_off(part, "was interrupted");
        }
        let member = &self.ledger.members[&worker];
        let is_served = member.turn.as_ref().is_some_and(|turn| turn.duty == Some(id));
        let replies =
            member.inbox.iter().filter(|input| input.source == Source::Reply { duty: Some(id) });
        self.hush(&worker, replies.map(|input| input.id).collect());
        if is_served {
            self.interrupt(&worker);
        }
    }

    /// Whether a tool call was waiting for this delegation.
    fn return_call(&mut self, id: u64, result: Outcome) -> bool {
        let duty = &self.ledger.duties[&id];
        let (to, from, Some(key)) =
            (duty.to.clone(), duty.terms.from.clone(), duty.terms.call.clone())
        else {
            return false;
        };
        self.change(&to, Change::Returned { id, result: result.clone() });
        self.deliver(from, key, result);
        true
    }

    fn settle(&mut self, id: u64, outcome: Outcome) {
        let Some(duty) = self.ledger.duties.get(&id) else { return };
        let (to, Delegation { from, parent, planning, .. }) = (duty.to.clone(), duty.terms.clone());
        let outcome =
            outcome.map(|text| if planning { format!("{text}\n{AWAITS_APPROVAL}") } else { text });
        let done = outcome.is_ok();
        if !self.return_call(id, outcome.clone()) && !self.ledger.members[&from].gone {
            let name = self.ledger.name(&to).to_owned();
            let (heading, text) = match outcome {
                Ok(text) => (format!("[Reply from {name}; it needs no answer]"), text),
                Err(text) => (format!("[Your task for {name} was not finished]"), text),
            };
            let words =
                Words { from: Some(name), heading: Some(heading), text, ..Words::default() };
            self.queue(&from, Source::Reply { duty: parent }, words, false);
        }
        self.change(&to, Change::Settled { id, done });
    }
}
