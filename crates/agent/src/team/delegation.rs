//! Work that one agent hands to another. Each delegation is settled exactly once, in `settle`.

use std::collections::HashSet;

use tokio::sync::oneshot;

use super::{Coordinator, Ending};
use crate::record::{Change, Delegation, Outcome, Source, Words};

/// Bounds how long agents can keep each other awake without a person.
const MAX_DELEGATIONS_PER_PROMPT: u32 = 200;

pub(super) struct Handover {
    pub to: String,
    pub text: String,
    pub reset: bool,
    /// The key of the tool call that waits for the outcome; none for `send_agent`.
    pub call: Option<String>,
}

impl Coordinator {
    pub(super) fn delegate(&mut self, from: &str, handover: Handover) -> Result<String, String> {
        let to = self.teammate(from, &handover.to)?;
        self.check(from, &to, &handover)?;
        let sender = self.ledger.name(from).to_owned();
        let heading = match handover.call {
            Some(_) => format!("[From {sender}, who waits for your final message]"),
            None => format!("[Task from {sender}; report with respond_agent when it is done]"),
        };
        let words = Words { from: Some(sender), heading: Some(heading), text: handover.text };
        let id = self.queue(&to, Source::Delegation { reset: handover.reset }, words, false);
        let parent = self.ledger.members[from].turn.as_ref().and_then(|turn| turn.duty);
        let delegation = Delegation { from: from.to_owned(), parent, call: handover.call };
        self.change(&to, Change::Delegated { id, delegation });
        Ok(self.ledger.name(&to).to_owned())
    }

    fn check(&self, from: &str, to: &str, handover: &Handover) -> Result<(), String> {
        let name = self.ledger.name(to);
        if self.is_interrupted(from) {
            Err("Not started: the turn was interrupted.".to_owned())
        } else if handover.text.trim().is_empty() {
            Err(format!("The message is empty. Say what {name} should do."))
        } else if handover.reset && to == self.lead {
            Err("The orchestrator's context is the user's conversation, and cannot be reset."
                .to_owned())
        } else if handover.call.is_some() && self.waits_for(to, from) {
            Err(format!(
                "Refused: {name} is waiting for you, so this call would be a deadlock cycle. \
                 Put your question in your final message instead."
            ))
        } else if self.ledger.delegations_since_prompt >= MAX_DELEGATIONS_PER_PROMPT {
            Err(format!(
                "Refused: the team has reached its limit of {MAX_DELEGATIONS_PER_PROMPT} delegations \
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

    /// The outcome for the tool call `key`, if it has delegated: also before a restart.
    pub fn outcome_of(&mut self, agent: &str, key: &str) -> Option<oneshot::Receiver<Outcome>> {
        let (waiter, outcome) = oneshot::channel();
        let turn = self.ledger.members[agent].turn.as_ref()?;
        if let Some(known) = turn.outcomes.get(key) {
            waiter.send(known.clone()).ok()?;
            return Some(outcome);
        }
        let mut duties = self.ledger.duties.values();
        duties.find(|duty| duty.terms.from == agent && duty.terms.call.as_deref() == Some(key))?;
        self.waiters.insert((agent.to_owned(), key.to_owned()), waiter);
        Some(outcome)
    }

    pub(super) fn respond(&mut self, agent: &str, text: String) -> Result<String, String> {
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
        for id in self.ledger.duties_where(|duty| duty.to == agent) {
            let duty = &self.ledger.duties[&id];
            let goes_on = matches!(ending, Ending::Done)
                && duty.terms.call.is_none()
                && self.awaits_reply(id);
            if goes_on || !self.ledger.has_begun(id) {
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

    /// Stops all that the agent does or has been asked to do. `why` completes "NAME ...".
    pub(super) fn dismiss(&mut self, agent: &str, why: &str) {
        for id in self.ledger.duties_where(|duty| duty.to == agent) {
            self.settle_unfinished(id, why);
        }
        self.interrupt(agent);
    }

    /// Nobody waits for the agent's calls any more, so the work on them stops.
    pub(super) fn abandon_calls(&mut self, agent: &str) {
        for id in self.ledger.duties_where(|d| d.terms.from == agent && d.terms.call.is_some()) {
            let worker = self.ledger.duties.get(&id).map(|duty| duty.to.clone());
            let at_work = worker.filter(|_| self.ledger.has_begun(id));
            self.settle_unfinished(id, "was interrupted");
            at_work.inspect(|worker| self.interrupt(worker));
        }
    }

    fn settle_unfinished(&mut self, id: u64, why: &str) {
        let Some(duty) = self.ledger.duties.get(&id) else { return };
        let progress = match self.ledger.has_begun(id) {
            true => "while working on this. It may have had effects",
            false => "before it started on this",
        };
        self.settle(id, Err(format!("{} {why} {progress}.", self.ledger.name(&duty.to))));
    }

    fn settle(&mut self, id: u64, outcome: Outcome) {
        let Some(duty) = self.ledger.duties.get(&id) else { return };
        let (to, Delegation { from, parent, call }) = (duty.to.clone(), duty.terms.clone());
        self.change(&to, Change::Settled { id, result: call.is_some().then(|| outcome.clone()) });
        if let Some(key) = call {
            if let Some(waiter) = self.waiters.remove(&(from, key)) {
                self.once_stored(move || drop(waiter.send(outcome)));
            }
        } else if !self.ledger.members[&from].gone {
            let name = self.ledger.name(&to).to_owned();
            let (heading, text) = match outcome {
                Ok(text) => (format!("[Reply from {name}; it needs no answer]"), text),
                Err(text) => (format!("[Your task for {name} was not finished]"), text),
            };
            let words = Words { from: Some(name), heading: Some(heading), text };
            self.queue(&from, Source::Reply { duty: parent }, words, false);
        }
    }
}
