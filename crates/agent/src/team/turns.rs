//! The start and the end of turns.

use tokio_util::sync::CancellationToken;

use super::Coordinator;
use crate::masking::mask;
use crate::record::{Change, Command, Entry, Input, Source};
use crate::spec::AgentKind;
use crate::worker::Ending;
use crate::{AgentSpec, Caller, EventKind, TurnCause, TurnEnd, TurnStart};

impl Coordinator {
    /// Starts a turn for each idle agent that has input, and resumes the turns that a restart cut
    /// short.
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
                self.wake(&agent, Vec::new(), TurnCause::Restart);
            }
        }
    }

    /// Starts a turn for the first input that can start one. `unannounced` is the id of a prompt
    /// that had no `message_queued` event, and so needs no `messages_flushed`.
    pub(super) fn begin_turn(&mut self, agent: &str, unannounced: Option<&str>) {
        let member = &self.ledger.members[agent];
        // A command that an abort has muted still runs before the inputs that were sent after it.
        let can_start = |input: &&Input| !input.quiet || matches!(input.source, Source::Command(_));
        let Some(first) = member.inbox.iter().find(can_start).cloned() else { return };
        // The input may have waited in the inbox, so its sender need not be the current actor.
        self.acting_as(first.actor.clone(), |team| team.begin_turn_for(agent, first, unannounced));
    }

    fn begin_turn_for(&mut self, agent: &str, first: Input, unannounced: Option<&str>) {
        let member = &self.ledger.members[agent];
        let (delegation, command, cause) = match &first.source {
            Source::Person => (None, None, TurnCause::NewWork),
            Source::Command(command) => (None, Some(command.clone()), TurnCause::NewWork),
            Source::Delegation { .. } => (Some(first.id), None, TurnCause::NewWork),
            Source::Reply { delegation } => (*delegation, None, TurnCause::FollowUp),
            Source::Notice if member.reset_due => (None, None, TurnCause::NewWork),
            Source::Notice => (None, None, TurnCause::FollowUp),
        };
        let resets = member.reset_due || first.source == Source::Delegation { reset: true };
        self.record_change(agent, Change::TurnStarted { delegation, command: command.clone() });
        self.emit(agent, EventKind::TurnStart {});
        let mut entries = Vec::from_iter(resets.then_some(Entry::Cleared));
        if let Some(command) = command.clone() {
            entries.extend(self.run_command(command, first.id));
            self.dequeue(agent, &[first], unannounced);
        }
        entries.iter().for_each(|entry| self.record_entry(agent, entry.clone()));
        if command.is_none() {
            entries.extend(self.take_inputs(agent, unannounced));
        }
        self.wake(agent, entries, cause);
    }

    /// Runs the part of a command that needs no model. `id` is the id of the command's input.
    fn run_command(&mut self, command: Command, id: u64) -> Option<Entry> {
        match command {
            Command::Compact(_) => None,
            Command::Show(text) => Some(Entry::Shown { text }),
            Command::Clear => {
                self.switch_off("the context was cleared".to_owned(), true);
                self.cancel_all_delegations();
                for agent in self.ledger.members.keys().cloned().collect::<Vec<_>>() {
                    self.discard_inputs(&agent, id);
                    if agent != self.lead && !self.ledger.members[&agent].has_left {
                        self.interrupt(&agent);
                        self.record_change(&agent, Change::ResetDue);
                    }
                }
                Some(Entry::Cleared)
            }
        }
    }

    fn wake(&mut self, agent: &str, entries: Vec<Entry>, cause: TurnCause) {
        let member = &self.ledger.members[agent];
        let (Some(turn), Some(seat)) = (&member.turn, self.seats.get_mut(agent)) else { return };
        let others = self
            .ledger
            .teammates()
            .filter(|(id, _)| *id != agent && member.spec.kind != AgentKind::Subagent);
        let root = self.ledger.current_assignment(agent).and_then(|it| it.root.clone());
        let start = TurnStart {
            caller: Caller {
                session: self.id.clone(),
                agent_id: agent.to_owned(),
                name: member.spec.name.clone(),
                role: member.spec.role.clone(),
                root,
            },
            link: self.link.clone(),
            pause_keeper: self.parent.as_ref().unwrap_or(&self.link).clone(),
            spec: AgentSpec { model: self.ledger.model_of(member), ..member.spec.clone() },
            default_model: self.ledger.model_choice(&AgentSpec::default()),
            teammates: others
                .map(|(_, m)| (m.spec.name.clone(), m.spec.description.clone()))
                .collect(),
            cancel: CancellationToken::new(),
            entries,
            command: turn.command.clone(),
            planning: turn.planning,
            has_bead: self.ledger.assignment(agent).is_some_and(|assignment| assignment.briefed),
            cause,
            is_delegated: turn.delegation.is_some() && member.spec.kind != AgentKind::Subagent,
        };
        if turn.interrupted {
            start.cancel.cancel();
        }
        seat.running = Some(start.cancel.clone());
        let starts = seat.starts.clone();
        self.once_stored(move || drop(starts.try_send(start)));
    }

    pub fn end_turn(&mut self, agent: &str, end: TurnEnd) {
        let TurnEnd { ending, final_text, context_tokens } = end;
        // An interrupt that came after the last reply has already failed the agent's delegations,
        // so the turn counts as interrupted.
        let mut ending = if self.is_interrupted(agent) { Ending::Interrupted } else { ending };
        if let Ending::Failed(reason) = &mut ending {
            mask(&*self.resources, reason);
            self.record_entry(agent, Entry::Failed { reason: reason.clone() });
        }
        self.emit(
            agent,
            EventKind::TurnEnd { outcome: ending.outcome(), text: final_text.clone() },
        );
        self.cancel_awaited_delegations(agent);
        self.withdraw_questions(agent);
        self.withdraw_approvals(agent, None);
        self.settle_finished(agent, &ending, &final_text);
        self.record_bead_turn_end(agent, &ending, &final_text);
        let member = &self.ledger.members[agent];
        if let Some(tokens) = context_tokens
            && !member.reset_due
            && member.context_tokens != tokens
        {
            self.record_change(agent, Change::ContextMeasured(tokens));
        }
        self.record_change(agent, Change::TurnEnded);
        self.end_unused_pauses();
        if self.ledger.members[agent].has_left {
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
        self.record_change(agent, Change::Interrupted);
        if let Some(cancel) = self.seats.get(agent).and_then(|seat| seat.running.clone()) {
            self.once_stored(move || cancel.cancel());
        }
        self.cancel_awaited_delegations(agent);
        self.withdraw_questions(agent);
        self.withdraw_approvals(agent, None);
    }

    /// A person stops one agent, which may be a subagent.
    pub(super) fn stop_agent(&mut self, wanted: &str) -> Result<(), String> {
        let agent =
            self.ledger.named(wanted).cloned().map_or_else(|| self.teammate("", wanted), Ok)?;
        self.stop_all_work(&agent, "was interrupted by the user");
        self.mute_all(&agent);
        Ok(())
    }

    pub(super) fn abort(&mut self) {
        self.switch_off("it was aborted".to_owned(), true);
        let agents: Vec<_> = self.ledger.members.keys().cloned().collect();
        self.cancel_all_delegations();
        agents.iter().for_each(|agent| self.interrupt(agent));
        agents.iter().for_each(|agent| self.mute_all(agent));
    }
}
