//! Inboxes, and the start and end of turns.

use tokio_util::sync::CancellationToken;

use super::delegation::MAX_WAKES_PER_PROMPT;
use super::ledger::Member;
use super::{Coordinator, TeamError};
use crate::record::{Change, Command, Entry, Input, Source, Words};
use crate::spec::Kind;
use crate::{AgentSpec, EventKind, ModelChoice, TurnOutcome};

const MAX_QUEUED: usize = 100;
const MAX_QUEUED_BYTES: usize = 16 << 20;

/// Tells an agent to take a turn.
pub(crate) struct Start {
    /// With the model that it is to use filled in.
    pub spec: AgentSpec,
    pub default_model: ModelChoice,
    /// Name and description of each other agent.
    pub teammates: Vec<(String, String)>,
    pub cancel: CancellationToken,
    /// What it was woken for, already stored.
    pub entries: Vec<Entry>,
    pub command: Option<Command>,
    /// It may only read and plan.
    pub planning: bool,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    NewWork,
    /// A reply or a notice about work that it already had.
    News,
    /// The turn was unfinished in the log.
    Restart,
}

/// How a turn ended.
#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Done,
    Failed(String),
    Interrupted,
}

impl Coordinator {
    pub(super) fn prompt(&mut self, text: String) -> Result<String, TeamError> {
        // Queued behind a turn that waits for the same person, it would never be read.
        match self.answer(None, text.clone()) {
            Ok(question) => Ok(question.to_string()),
            Err(_) => self.submit(Source::Person, text),
        }
    }

    pub(super) fn submit(&mut self, source: Source, text: String) -> Result<String, TeamError> {
        let lead = self.lead.clone();
        let Member { inbox, turn, .. } = &self.ledger.members[&lead];
        let bytes = inbox.iter().map(|input| input.words.text.len()).sum::<usize>() + text.len();
        if turn.is_some() && (inbox.len() >= MAX_QUEUED || bytes > MAX_QUEUED_BYTES) {
            return Err(TeamError::QueueFull);
        }
        let words = Words { from: None, heading: None, text: text.clone(), is_task: true };
        let id = self.queue(&lead, source, words, false).to_string();
        if self.ledger.members[&lead].turn.is_some() {
            self.emit(&lead, EventKind::MessageQueued { id: id.clone(), text });
        } else {
            self.begin_turn(&lead, Some(&id));
        }
        Ok(id)
    }

    pub(super) fn cancel_prompt(&mut self, id: &str) -> bool {
        let lead = self.lead.clone();
        let mut prompts =
            self.ledger.members[&lead].inbox.iter().filter(|i| i.source.is_from_person());
        let Some(input) = prompts.find(|input| input.id.to_string() == id) else { return false };
        self.change(&lead, Change::Dequeued(vec![input.id]));
        self.emit(&lead, EventKind::MessageCancelled { id: id.to_owned() });
        true
    }

    pub(super) fn tell(&mut self, agent: &str, text: String, wake: bool) {
        if self.ledger.members.get(agent).is_some_and(|member| !member.gone) {
            let quiet = !wake || self.ledger.wakes_since_prompt >= MAX_WAKES_PER_PROMPT;
            self.queue(agent, Source::Notice, Words::notice(text), quiet);
        }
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
                self.wake(&agent, Vec::new(), Cause::Restart);
            }
        }
    }

    /// `unannounced` is a prompt that nobody was told is waiting.
    fn begin_turn(&mut self, agent: &str, unannounced: Option<&str>) {
        let member = &self.ledger.members[agent];
        // A command that an abort left waiting still comes before what was sent after it.
        let leads = |input: &&Input| !input.quiet || matches!(input.source, Source::Command(_));
        let Some(first) = member.inbox.iter().find(leads).cloned() else { return };
        let (duty, command, cause) = match &first.source {
            Source::Person => (None, None, Cause::NewWork),
            Source::Command(command) => (None, Some(command.clone()), Cause::NewWork),
            Source::Delegation { .. } => (Some(first.id), None, Cause::NewWork),
            Source::Reply { duty } => (*duty, None, Cause::News),
            Source::Notice => (None, None, Cause::News),
        };
        let resets = member.reset_due || first.source == Source::Delegation { reset: true };
        self.change(agent, Change::TurnStarted { duty, command: command.clone() });
        self.emit(agent, EventKind::TurnStart {});
        let mut entries = Vec::from_iter(resets.then_some(Entry::Cleared));
        match command {
            Some(command) => {
                self.dequeue(agent, &[first], unannounced);
                entries.extend(self.carry_out(command));
            }
            None => entries.extend(self.take_inputs(agent, unannounced)),
        }
        entries.iter().for_each(|entry| self.enter(agent, entry.clone()));
        self.wake(agent, entries, cause);
    }

    /// The part of a command that needs no model.
    fn carry_out(&mut self, command: Command) -> Option<Entry> {
        match command {
            Command::Compact(_) => None,
            Command::Show(text) => Some(Entry::Shown { text }),
            Command::Clear => {
                let workers = self.ledger.teammates().filter(|(id, _)| **id != self.lead);
                for worker in workers.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                    self.change(&worker, Change::ResetDue);
                }
                Some(Entry::Cleared)
            }
        }
    }

    fn wake(&mut self, agent: &str, entries: Vec<Entry>, cause: Cause) {
        let member = &self.ledger.members[agent];
        let (Some(turn), Some(seat)) = (&member.turn, self.seats.get_mut(agent)) else { return };
        let others = self
            .ledger
            .teammates()
            .filter(|(id, _)| *id != agent && member.spec.kind != Kind::Subagent);
        let start = Start {
            spec: AgentSpec { model: self.ledger.model_of(member), ..member.spec.clone() },
            default_model: self.ledger.model_choice(&AgentSpec::default()),
            teammates: others
                .map(|(_, m)| (m.spec.name.clone(), m.spec.description.clone()))
                .collect(),
            cancel: CancellationToken::new(),
            entries,
            command: turn.command.clone(),
            planning: turn.planning,
            cause,
        };
        if turn.interrupted {
            start.cancel.cancel();
        }
        seat.running = Some(start.cancel.clone());
        let starts = seat.starts.clone();
        self.once_stored(move || drop(starts.try_send(start)));
    }

    /// Moves the prompts, replies and notices that wait for a running agent into its conversation.
    /// If it has `finished`, only those that would have woken it give it a reason to go on.
    /// Also gives its model, which a person may have changed.
    pub fn admit(&mut self, agent: &str, finished: bool) -> (Vec<Entry>, ModelChoice) {
        let member = &self.ledger.members[agent];
        let model = self.ledger.model_of(member);
        let stays_shut = self.is_interrupted(agent)
            || (finished && self.ledger.joining(agent).all(|input| input.quiet));
        let entries = if stays_shut { Vec::new() } else { self.take_inputs(agent, None) };
        entries.iter().for_each(|entry| self.enter(agent, entry.clone()));
        (entries, model)
    }

    fn take_inputs(&mut self, agent: &str, unannounced: Option<&str>) -> Vec<Entry> {
        let inputs: Vec<_> = self.ledger.joining(agent).cloned().collect();
        if !inputs.is_empty() {
            self.dequeue(agent, &inputs, unannounced);
        }
        inputs.into_iter().map(|input| Entry::Input(input.words)).collect()
    }

    fn dequeue(&mut self, agent: &str, inputs: &[Input], unannounced: Option<&str>) {
        self.change(agent, Change::Dequeued(inputs.iter().map(|input| input.id).collect()));
        let prompts = inputs.iter().filter(|input| input.source.is_from_person());
        let ids: Vec<_> =
            prompts.map(|i| i.id.to_string()).filter(|id| Some(&**id) != unannounced).collect();
        if !ids.is_empty() {
            self.emit(agent, EventKind::MessagesFlushed { ids });
        }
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
        self.withdraw_questions(agent);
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
        self.withdraw_questions(agent);
    }

    pub(super) fn abort(&mut self) {
        let agents: Vec<_> = self.ledger.members.keys().cloned().collect();
        for id in self.ledger.duties_where(|_| true) {
            self.call_off(id, "was interrupted by the user");
        }
        agents.iter().for_each(|agent| self.interrupt(agent));
        agents.iter().for_each(|agent| self.hush_all(agent));
    }

    pub(super) fn hush_all(&mut self, agent: &str) {
        let loud = self.ledger.members[agent].inbox.iter().filter(|input| !input.quiet);
        self.hush(agent, loud.map(|input| input.id).collect());
    }

    pub(super) fn hush(&mut self, agent: &str, inputs: Vec<u64>) {
        if !inputs.is_empty() {
            self.change(agent, Change::Hushed(inputs));
        }
    }
}
