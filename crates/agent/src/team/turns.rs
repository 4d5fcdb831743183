//! The start and the end of turns.

use tokio_util::sync::CancellationToken;

use super::Coordinator;
use crate::masking::mask;
use crate::record::{Change, Command, Entry, Input, Source};
use crate::spec::Kind;
use crate::{AgentSpec, EventKind, ModelChoice, TurnOutcome};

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
    /// The work tree of the bead that the turn is for.
    pub root: Option<String>,
    /// That is another's bead, and this agent's context outlasts it.
    pub is_visiting: bool,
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

impl Ending {
    pub fn outcome(&self) -> TurnOutcome {
        match self {
            Self::Done => TurnOutcome::Done,
            Self::Failed(_) => TurnOutcome::Failed,
            Self::Interrupted => TurnOutcome::Interrupted,
        }
    }
}

impl Coordinator {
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
                if !self.resources.is_attended() {
                    self.withdraw_questions(&agent);
                }
                self.wake(&agent, Vec::new(), Cause::Restart);
            }
        }
    }

    /// `unannounced` is a prompt that nobody was told is waiting.
    pub(super) fn begin_turn(&mut self, agent: &str, unannounced: Option<&str>) {
        let member = &self.ledger.members[agent];
        // A command that an abort left waiting still comes before what was sent after it.
        let leads = |input: &&Input| !input.quiet || matches!(input.source, Source::Command(_));
        let Some(first) = member.inbox.iter().find(leads).cloned() else { return };
        let (duty, command, cause) = match &first.source {
            Source::Person => (None, None, Cause::NewWork),
            Source::Command(command) => (None, Some(command.clone()), Cause::NewWork),
            Source::Delegation { .. } => (Some(first.id), None, Cause::NewWork),
            Source::Reply { duty } => (*duty, None, Cause::News),
            Source::Notice if member.reset_due => (None, None, Cause::NewWork),
            Source::Notice => (None, None, Cause::News),
        };
        let resets = member.reset_due || first.source == Source::Delegation { reset: true };
        self.change(agent, Change::TurnStarted { duty, command: command.clone() });
        self.emit(agent, EventKind::TurnStart {});
        let mut entries = Vec::from_iter(resets.then_some(Entry::Cleared));
        match command {
            Some(command) => {
                entries.extend(self.carry_out(command, first.id));
                self.dequeue(agent, &[first], unannounced);
            }
            None => entries.extend(self.take_inputs(agent, unannounced)),
        }
        entries.iter().for_each(|entry| self.enter(agent, entry.clone()));
        self.wake(agent, entries, cause);
    }

    /// The part of the command with this input `id` that needs no model.
    fn carry_out(&mut self, command: Command, id: u64) -> Option<Entry> {
        match command {
            Command::Compact(_) => None,
            Command::Show(text) => Some(Entry::Shown { text }),
            Command::Clear => {
                self.switch_off("the context was cleared".to_owned(), true);
                self.call_off_all();
                for agent in self.ledger.members.keys().cloned().collect::<Vec<_>>() {
                    self.discard_inputs(&agent, id);
                    if agent != self.lead && !self.ledger.members[&agent].gone {
                        self.interrupt(&agent);
                        self.change(&agent, Change::ResetDue);
                    }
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
            root: self.ledger.served_assignment(agent).and_then(|held| held.root.clone()),
            is_visiting: turn.duty.is_some() && member.spec.kind != Kind::Subagent,
        };
        if turn.interrupted {
            start.cancel.cancel();
        }
        seat.running = Some(start.cancel.clone());
        let starts = seat.starts.clone();
        self.once_stored(move || drop(starts.try_send(start)));
    }

    pub fn end_turn(&mut self, agent: &str, ending: Ending, last_words: String, tokens: u64) {
        // An interrupt that came after the last reply has already given out the outcomes.
        let mut ending = if self.is_interrupted(agent) { Ending::Interrupted } else { ending };
        if let Ending::Failed(reason) = &mut ending {
            mask(&*self.resources, reason);
            self.enter(agent, Entry::Failed { reason: reason.clone() });
        }
        self.emit(
            agent,
            EventKind::TurnEnd { outcome: ending.outcome(), text: last_words.clone() },
        );
        self.abandon_calls(agent);
        self.withdraw_questions(agent);
        self.withdraw_approvals(agent, None);
        self.settle_finished(agent, &ending, &last_words);
        self.note_pause(agent, &ending);
        let member = &self.ledger.members[agent];
        if !member.reset_due && member.context_tokens != tokens {
            self.change(agent, Change::Measured(tokens));
        }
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
        self.withdraw_approvals(agent, None);
    }

    /// A person stops one agent, which may be a subagent.
    pub(super) fn stop_agent(&mut self, wanted: &str) -> Result<(), String> {
        let agent =
            self.ledger.named(wanted).cloned().map_or_else(|| self.teammate("", wanted), Ok)?;
        self.dismiss(&agent, "was interrupted by the user");
        self.hush_all(&agent);
        Ok(())
    }

    pub(super) fn abort(&mut self) {
        self.switch_off("it was aborted".to_owned(), true);
        let agents: Vec<_> = self.ledger.members.keys().cloned().collect();
        self.call_off_all();
        agents.iter().for_each(|agent| self.interrupt(agent));
        agents.iter().for_each(|agent| self.hush_all(agent));
    }
}
