//! Calls the host's hooks.

use planck_ai::Message;

use super::{Agent, Halt, Turn};
use crate::record::{Briefings, Entry, Words};
use crate::spec::Kind;
use crate::team::Ending;
use crate::text::head_and_tail;
use crate::{AgentSpec, HookTurn};

const MAX_BRIEFING_BYTES: usize = 16_000;

impl Agent {
    /// What the hooks say now, laid over `briefings`. One that fails is taken to say what it last did.
    pub(super) async fn briefings(
        &self,
        turn: &Turn,
        mut briefings: Briefings,
    ) -> Result<Briefings, Halt> {
        let hooks = self.resources.hooks().filter(|_| turn.start.spec.kind != Kind::Subagent);
        let Some(hooks) = hooks else { return Ok(briefings) };
        let (about, tools) =
            (self.hook_turn(&turn.start.spec, self.history.messages()), turn.tools.names());
        let answers = turn.start.cancel.run_until_cancelled(hooks.brief(&about, &tools)).await;
        for (name, answer) in answers.ok_or(Halt::Interrupted)? {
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

    /// Appends what the hooks say now, where that is not what the agent has been told.
    pub(super) async fn brief_again(&mut self, turn: &Turn) -> Result<(), Halt> {
        let before = &self.history.briefings;
        // A hook that is not there may only be down, so what it said stands.
        let now = self.briefings(turn, before.clone()).await?;
        if now == *before {
            return Ok(());
        }
        let changed = now.iter().filter(|(name, text)| before.get(*name) != Some(text));
        let gone = before.keys().filter(|name| !now.contains_key(*name));
        let news = changed.map(|(_, text)| text.clone());
        let news = news.chain(gone.map(|name| format!("What `{name}` told you no longer holds.")));
        let notice = Words::notice(news.collect::<Vec<_>>().join("\n\n"));
        Ok(self.record_all(vec![Entry::Input(notice), Entry::Briefed(now)]).await?)
    }

    /// A compactor's summary of the messages before `end`, if there is one and it gives any.
    pub(super) async fn hooked_summary(
        &self,
        turn: &Turn,
        end: usize,
        focus: &str,
        max_bytes: usize,
    ) -> Result<Option<String>, Halt> {
        let Some(hooks) = self.resources.hooks() else { return Ok(None) };
        let about = self.hook_turn(&turn.start.spec, &self.history.messages()[..end]);
        let answer =
            turn.start.cancel.run_until_cancelled(hooks.summarize(&about, focus, max_bytes));
        match answer.await.ok_or(Halt::Interrupted)? {
            Ok(summary) => {
                let summary = summary.map(|text| head_and_tail(text.trim(), max_bytes, ""));
                Ok(summary.filter(|text| !text.is_empty()))
            }
            Err(problem) => Ok(self.notify(problem).await.map(|()| None)?),
        }
    }

    pub(super) fn report_turn(&self, spec: &AgentSpec, ending: &Ending) {
        if let Some(hooks) = self.resources.hooks().filter(|_| spec.kind != Kind::Subagent) {
            let (messages, tool_calls) = self.history.this_turn();
            hooks.turn_ended(&self.hook_turn(spec, messages), ending.outcome(), tool_calls);
        }
    }

    fn hook_turn<'a>(&'a self, spec: &'a AgentSpec, messages: &'a [Message]) -> HookTurn<'a> {
        let task = self.history.task.as_ref().map_or("", |(_, task)| task);
        HookTurn { caller: self.caller(spec), spec, task, messages }
    }
}
