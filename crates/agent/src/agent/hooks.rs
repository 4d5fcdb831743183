//! Calls the host's hooks.

use planck_ai::Message;

use super::{Agent, Turn, TurnError};
use crate::record::{Briefings, Entry, InputMessage};
use crate::spec::AgentKind;
use crate::text::head_and_tail;
use crate::worker::Ending;
use crate::{AgentSpec, Caller, HookTurn};

const MAX_BRIEFING_BYTES: usize = 16_000;

impl Agent {
    /// `briefings`, updated with what the hooks say now. A hook that fails keeps its last text.
    pub(super) async fn briefings(
        &self,
        turn: &Turn,
        mut briefings: Briefings,
    ) -> Result<Briefings, TurnError> {
        let hooks = self.resources.hooks().filter(|_| turn.start.spec.kind != AgentKind::Subagent);
        let Some(hooks) = hooks else { return Ok(briefings) };
        let (about, tools) = (
            self.hook_turn(&turn.start.caller, &turn.start.spec, self.history.messages()),
            turn.tools.names(),
        );
        let answers = turn.start.cancel.run_until_cancelled(hooks.brief(&about, &tools)).await;
        for (name, answer) in answers.ok_or(TurnError::Interrupted)? {
            let text = match answer {
                Ok(text) => {
                    head_and_tail(&self.resources.mask(text.trim()), MAX_BRIEFING_BYTES, "")
                }
                Err(problem) => {
                    self.notify(problem).await?;
                    self.history.briefings.get(&name).cloned().unwrap_or_default()
                }
            };
            briefings.insert(name, text);
        }
        briefings.retain(|_, text| !text.is_empty());
        Ok(briefings)
    }

    /// Appends the hooks' texts that have changed since the agent was last told them.
    pub(super) async fn append_changed_briefings(&mut self, turn: &Turn) -> Result<(), TurnError> {
        let before = &self.history.briefings;
        // A missing hook may only be down for now, so its last text stays.
        let now = self.briefings(turn, before.clone()).await?;
        if now == *before {
            return Ok(());
        }
        let changed = now.iter().filter(|(name, text)| before.get(*name) != Some(text));
        let gone = before.keys().filter(|name| !now.contains_key(*name));
        let news = changed.map(|(_, text)| text.clone());
        let news = news.chain(gone.map(|name| format!("What `{name}` told you no longer holds.")));
        let notice = InputMessage::notice(news.collect::<Vec<_>>().join("\n\n"));
        Ok(self.record_all(vec![Entry::Input(notice), Entry::Briefed(now)]).await?)
    }

    /// The host's summary of the messages before `end`, if it has a hook that writes one.
    pub(super) async fn summary_from_hook(
        &self,
        turn: &Turn,
        end: usize,
        focus: &str,
        max_bytes: usize,
    ) -> Result<Option<String>, TurnError> {
        let Some(hooks) = self.resources.hooks() else { return Ok(None) };
        let about =
            self.hook_turn(&turn.start.caller, &turn.start.spec, &self.history.messages()[..end]);
        let answer =
            turn.start.cancel.run_until_cancelled(hooks.summarize(&about, focus, max_bytes));
        match answer.await.ok_or(TurnError::Interrupted)? {
            Ok(summary) => {
                let summary = summary.map(|text| head_and_tail(text.trim(), max_bytes, ""));
                Ok(summary.filter(|text| !text.is_empty()))
            }
            Err(problem) => Ok(self.notify(problem).await.map(|()| None)?),
        }
    }

    pub(super) fn run_turn_end_hook(&self, caller: &Caller, spec: &AgentSpec, ending: &Ending) {
        if let Some(hooks) = self.resources.hooks().filter(|_| spec.kind != AgentKind::Subagent) {
            let (messages, tool_calls) = self.history.this_turn();
            hooks.turn_ended(&self.hook_turn(caller, spec, messages), ending.outcome(), tool_calls);
        }
    }

    fn hook_turn<'a>(
        &'a self,
        caller: &Caller,
        spec: &'a AgentSpec,
        messages: &'a [Message],
    ) -> HookTurn<'a> {
        let task = self.history.task.as_ref().map_or("", |(_, task)| task);
        HookTurn { caller: caller.clone(), spec, task, messages }
    }
}
