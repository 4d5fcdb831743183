//! The points of a turn at which a host can step in.

use async_trait::async_trait;
use planck_ai::Message;

use crate::text::{head_and_tail, transcript};
use crate::{AgentSpec, Caller, TurnOutcome};

/// How much of each tool result a transcript keeps.
pub(crate) const RESULT_BYTES: usize = 3_000;

/// A failure is shown as a notice, and the turn goes on as if there were no hook. An interrupt
/// drops these futures; a time limit is the host's to set.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Texts for an agent with these tools, each under a name. Asked at the start of each context,
    /// whose system prompt they join, and of each turn, when those that have changed are appended.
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

    /// A turn of a teammate has ended; the messages are its own. This must not block.
    fn turn_ended(&self, _turn: &HookTurn<'_>, _outcome: TurnOutcome, _tool_calls: usize) {}
}

/// The agent that a hook is asked about.
#[non_exhaustive]
pub struct HookTurn<'a> {
    /// Who it is.
    pub caller: Caller,
    /// What it is.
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
