//! The points of a turn at which a host can step in.

use async_trait::async_trait;
use planck_ai::Message;

use crate::text::{head_and_tail, transcript};
use crate::{AgentSpec, Caller, TurnOutcome};

/// How much of each tool result a transcript keeps.
pub(crate) const RESULT_BYTES: usize = 3_000;

/// The host's hooks into a turn. If one fails, its error becomes a `notice` event and the turn goes
/// on without it. An interrupt drops these futures. The team sets no time limit on them, so the
/// host should.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Returns texts for an agent with these tools, each under its hook's name. At the start of a
    /// context they join the system prompt. At the start of every later turn, those that have
    /// changed are appended to the conversation.
    async fn brief(
        &self,
        _turn: &HookTurn<'_>,
        _tools: &[&str],
    ) -> Vec<(String, Result<String, String>)> {
        Vec::new()
    }

    /// A summary of the messages of `turn` in `max_bytes`, or `None` to have a model write it.
    async fn summarize(
        &self,
        _turn: &HookTurn<'_>,
        _focus: &str,
        _max_bytes: usize,
    ) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// Called when a turn of any agent but a subagent has ended, with that turn's messages. It must
    /// not block.
    fn turn_ended(&self, _turn: &HookTurn<'_>, _outcome: TurnOutcome, _tool_calls: usize) {}
}

/// The agent that a hook is asked about.
#[non_exhaustive]
pub struct HookTurn<'a> {
    /// The agent's identity.
    pub caller: Caller,
    /// The agent's definition.
    pub spec: &'a AgentSpec,
    /// What it was last asked to do.
    pub task: &'a str,
    /// The part of its conversation that the hook concerns.
    pub messages: &'a [Message],
}

impl HookTurn<'_> {
    /// The messages as text, with long results cut, and the middle too if it exceeds `max_bytes`.
    pub fn transcript(&self, max_bytes: usize) -> String {
        head_and_tail(&transcript(self.messages, RESULT_BYTES, &[]), max_bytes, "")
    }
}
