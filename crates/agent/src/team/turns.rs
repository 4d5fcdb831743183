//! Inboxes, and the start and end of turns.

use tokio_util::sync::CancellationToken;

use super::Coordinator;
use crate::record::{Change, Entry, Input, Source, Words};
use crate::{AgentSpec, EventKind, TurnOutcome};

/// Tells an agent to take a turn.
pub(crate) struct Start {
    /// With the session's default model filled in.
    pub spec: AgentSpec,
    /// Name and description of each other agent.
    pub teammates: Vec<(String, String)>,
    pub cancel: CancellationToken,
    /// What it was woken for, already stored. Empty when a turn from before a restart goes on.
    pub entries: Vec<Entry>,
    /// It was woken by new work, and not only by a reply.
    pub is_new_work: bool,
}

/// How a turn ended.
#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Done,
    Failed(String),
    Interrupted,
}

impl Coordinator {
    pub(super) fn prompt(&mut self, text: String) -> String {
        let lead = self.lead.clone();
        let words = Words { from: None, heading: None, text: text.clone() };
        let id = self.queue(&lead, Source::Person, words, false).to_string();
        if self.ledger.members[&lead].turn.is_some() {
            self.emit(&lead, EventKind::MessageQueued { id: id.clone(), text });
        } else {
            self.begin_turn(&lead, Some(&id));
        }
        id
    }

    pub(super) fn cancel_prompt(&mut self, id: &str) -> bool {
        let lead = self.lead.clone();
        let mut prompts =
            self.ledger.members[&lead].inbox.iter().filter(|i| i.source == Source::Person);
        let Some(input) = prompts.find(|input| input.id.to_string() == id) else { return false };
        self.change(&lead, Change::Dequeued(vec![input.id]));
        self.emit(&lead, EventKind::MessageCancelled { id: id.to_owned() });
        true
    }

    pub(super) fn queue(&mut self, agent: &str, source: Source, words: Words, quiet: bool) -> u64 {
        let id = self.ledger.last_id + 1;
        self.change(agent, Change::Queued(Input { id, source, words, quiet }));
        id
    }

    /// Gives a turn to every agent that has none running and a reason to.
    pub(super) fn start_turns(&mut self) {
        let due = self.ledger.members.iter().filter(|(id, member)| match member.turn {
            Some(_) => self.seats.get(*id).is_some_and(|seat| seat.running.is_none()),
            None => member.inbox.iter().any(|input| !input.quiet),
        });
        for agent in due.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            if self.ledger.members[&agent].turn.is_none() {
                self.begin_turn(&agent, None);
            } else {
                let reason = "Planck was restarted during this turn".to_owned();
                self.emit(&agent, EventKind::Retry { attempt: 1, wait_ms: 0, reason });
                self.wake(&agent, Vec::new(), true);
            }
        }
    }

    /// `unannounced` is a prompt that nobody was told is waiting.
    fn begin_turn(&mut self, agent: &str, unannounced: Option<&str>) {
        let inbox = &self.ledger.members[agent].inbox;
        let Some(first) = inbox.iter().find(|input| !input.quiet).cloned() else { return };
        let duty = match first.source {
            Source::Person => None,
            Source::Delegation { .. } => Some(first.id),
            Source::Reply { duty } => duty,
        };
        self.change(agent, Change::TurnStarted { duty });
        self.emit(agent, EventKind::TurnStart {});
        let mut entries = Vec::new();
        if first.source == (Source::Delegation { reset: true }) {
            self.enter(agent, Entry::Cleared);
            entries.push(Entry::Cleared);
        }
        entries.extend(self.take_inputs(agent, Some(first.id), unannounced));
        self.wake(agent, entries, !matches!(first.source, Source::Reply { .. }));
    }

    fn wake(&mut self, agent: &str, entries: Vec<Entry>, is_new_work: bool) {
        let member = &self.ledger.members[agent];
        let cancel = CancellationToken::new();
        if member.turn.as_ref().is_some_and(|turn| turn.interrupted) {
            cancel.cancel();
        }
        let spec =
            AgentSpec { model: self.ledger.model_choice(&member.spec), ..member.spec.clone() };
        let others = self.ledger.present().filter(|(id, _)| *id != agent);
        let teammates =
            others.map(|(_, m)| (m.spec.name.clone(), m.spec.description.clone())).collect();
        let Some(seat) = self.seats.get_mut(agent) else { return };
        seat.running = Some(cancel.clone());
        let starts = seat.starts.clone();
        self.once_stored(move || {
            drop(starts.try_send(Start { spec, teammates, cancel, entries, is_new_work }))
        });
    }

    /// Moves the prompts and replies that wait for a running agent into its conversation.
    pub fn admit(&mut self, agent: &str) -> Vec<Entry> {
        if self.is_interrupted(agent) { Vec::new() } else { self.take_inputs(agent, None, None) }
    }

    fn take_inputs(
        &mut self,
        agent: &str,
        delegation: Option<u64>,
        unannounced: Option<&str>,
    ) -> Vec<Entry> {
        let joins = |input: &&Input| {
            Some(input.id) == delegation || !matches!(input.source, Source::Delegation { .. })
        };
        let inputs: Vec<_> =
            self.ledger.members[agent].inbox.iter().filter(joins).cloned().collect();
        if inputs.is_empty() {
            return Vec::new();
        }
        self.change(agent, Change::Dequeued(inputs.iter().map(|input| input.id).collect()));
        let prompts = inputs.iter().filter(|input| input.source == Source::Person);
        let ids: Vec<_> =
            prompts.map(|i| i.id.to_string()).filter(|id| Some(&**id) != unannounced).collect();
        if !ids.is_empty() {
            self.emit(agent, EventKind::MessagesFlushed { ids });
        }
        let entries: Vec<_> = inputs.into_iter().map(|input| Entry::Input(input.words)).collect();
        entries.iter().for_each(|entry| self.enter(agent, entry.clone()));
        entries
    }

    pub fn end_turn(&mut self, agent: &str, ending: Ending, last_words: String) {
        // An interrupt that came after the last reply has already given out the outcomes.
        let ending = if self.is_interrupted(agent) { Ending::Interrupted } else { ending };
        let outcome = match &ending {
            Ending::Done => TurnOutcome::Done,
            Ending::Interrupted => TurnOutcome::Interrupted,
            Ending::Failed(reason) => {
                self.enter(agent, Entry::Failed { reason: reason.clone() });
                TurnOutcome::Failed
            }
        };
        self.emit(agent, EventKind::TurnEnd { outcome, text: last_words.clone() });
        self.abandon_calls(agent);
        self.settle_finished(agent, &ending, &last_words);
        self.change(agent, Change::TurnEnded);
        if self.ledger.members[agent].gone {
            self.seats.remove(agent);
        } else if let Some(seat) = self.seats.get_mut(agent) {
            seat.running = None;
        }
    }

    pub(super) fn is_interrupted(&self, agent: &str) -> bool {
        self.ledger.members[agent].turn.as_ref().is_none_or(|turn| turn.interrupted)
    }

    /// Stops the agent's turn, and with it the turns of those that it waits for.
    pub(super) fn interrupt(&mut self, agent: &str) {
        if self.is_interrupted(agent) {
            return;
        }
        self.change(agent, Change::Interrupted);
        if let Some(cancel) = self.seats.get(agent).and_then(|seat| seat.running.clone()) {
            self.once_stored(move || cancel.cancel());
        }
        self.abandon_calls(agent);
    }

    pub(super) fn abort(&mut self) {
        let agents: Vec<_> = self.ledger.members.keys().cloned().collect();
        agents.iter().for_each(|agent| self.dismiss(agent, "was interrupted by the user"));
        for agent in &agents {
            if self.ledger.members[agent].inbox.iter().any(|input| !input.quiet) {
                self.change(agent, Change::Hushed);
            }
        }
    }
}
