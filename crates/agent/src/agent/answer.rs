//! Makes sure that a turn ends with a complete answer. After a reply that is cut off, empty, or a
//! call written as text, the model is asked to go on, or the turn fails.

use planck_ai::{Content, Message, Reply, Stop};

use super::{Agent, Turn, TurnError};
use crate::{ToolRole, resolve};

const MAX_CONTINUATIONS: u32 = 3;
const CONTINUE: &str = "Your reply was cut off. Continue from its last character, with no \
    preamble, and repeat nothing.";
const ANSWER: &str =
    "Your reply was empty. Go on with the work, or if it is done, give your final answer.";
const MAX_CALLS_AS_TEXT: u32 = 2;
const CALL_PROPERLY: &str = "Your reply was a tool call written as text, so nothing ran. Make it \
    as a real tool call. If the text was meant as your answer, send it with a sentence that says so.";

/// The replies in a row that were cut, empty, or calls written as text.
#[derive(Default)]
pub(super) struct Unfinished {
    /// Their text so far, which the next reply continues.
    text: String,
    cuts: u32,
    was_empty: bool,
    calls_as_text: u32,
}

impl Agent {
    /// Keeps the text of `reply` as the turn's answer so far. If the reply is no complete answer,
    /// returns the message that asks the model for more.
    pub(super) fn check_reply(
        &mut self,
        reply: &Reply,
        turn: &mut Turn,
    ) -> Result<Option<&'static str>, TurnError> {
        let (earlier, said) = (std::mem::take(&mut turn.unfinished), reply.text());
        let has_text = !said.trim().is_empty();
        if has_text {
            self.final_text = format!("{}{said}", earlier.text);
        }
        let failure = match &reply.stop {
            Stop::Interrupted => return Err(TurnError::Interrupted),
            Stop::Refused(reason) => format!("the model refused to go on ({reason})"),
            _ if reply.calls().next().is_some() => return Ok(None),
            Stop::Length if has_text && earlier.cuts < MAX_CONTINUATIONS => {
                let (text, cuts) = (self.final_text.clone(), earlier.cuts + 1);
                turn.unfinished = Unfinished { text, cuts, ..earlier };
                return Ok(Some(CONTINUE));
            }
            Stop::Length => format!(
                "the reply was cut off at the output limit; raise `max_tokens` for {}",
                turn.model.id
            ),
            _ if has_text => return self.check_text(earlier.calls_as_text, turn),
            Stop::Other(reason) => format!("the model stopped with `{reason}`"),
            _ if self.has_reported() => return Ok(None),
            _ if earlier.was_empty && (turn.start.spec.is_lead() || earlier.cuts > 0) => {
                "the model gave an empty reply twice".to_owned()
            }
            _ if earlier.was_empty => {
                // Cleared, so that the delegating agent does not take an earlier remark for the
                // answer.
                self.final_text.clear();
                return Ok(None);
            }
            _ => {
                turn.unfinished = Unfinished { was_empty: true, ..earlier };
                return Ok(Some(ANSWER));
            }
        };
        Err(TurnError::Failed(failure))
    }

    /// A call that is written as text is never run: it may be a quotation from a file or a page.
    fn check_text(
        &mut self,
        earlier_calls: u32,
        turn: &mut Turn,
    ) -> Result<Option<&'static str>, TurnError> {
        if !resolve::is_call_as_text(&self.final_text, &Vec::from_iter(turn.tools.specs())) {
            return Ok(None);
        }
        self.final_text.clear();
        if earlier_calls == MAX_CALLS_AS_TEXT {
            return Err(TurnError::Failed(format!(
                "{} keeps writing its tool calls as text. If you run its server, turn on the \
                 parsing of tool calls there (llama.cpp: `--jinja`, vLLM: `--tool-call-parser`)",
                turn.model.id
            )));
        }
        turn.unfinished.calls_as_text = earlier_calls + 1;
        Ok(Some(CALL_PROPERLY))
    }

    /// Whether the last reply gave the agent's answer through a tool, so that an empty reply is
    /// fine.
    fn has_reported(&self) -> bool {
        let last = self.history.this_turn().0.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        });
        let reports = |tool: &str| {
            tool == "respond_agent" || self.resources.tool_role(tool) == ToolRole::FinishesTask
        };
        last.is_some_and(|reply| reply.calls().any(|call| reports(&call.name)))
    }

    /// After a restart, recovers the complete or partial answer at the end of the history.
    pub(super) fn recover_answer(&mut self, turn: &mut Turn) {
        let last = self.history.final_reply();
        let messages = self.history.messages();
        let pairs = messages[..messages.len() - usize::from(last.is_some())].rchunks(2);
        let parts = pairs.map_while(|pair| match pair {
            [Message::Assistant(cut), Message::User(told)] => {
                let told = Content::to_text(told);
                (told.ends_with(CONTINUE) || told.ends_with(ANSWER)).then(|| cut.text())
            }
            _ => None,
        });
        let start = parts.fold(String::new(), |later, part| part + &later);
        self.final_text = format!("{start}{}", last.map(Reply::text).unwrap_or_default());
        if last.is_none() {
            turn.unfinished.text = start;
        }
    }
}
