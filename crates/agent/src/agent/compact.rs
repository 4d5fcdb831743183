//! Makes a context smaller. Nothing leaves the log.

use planck_ai::{Content, Message};

use super::{Agent, Halt};
use crate::EventKind;
use crate::record::Entry;
use crate::text::head_and_tail;

impl Agent {
    /// Cuts the context to about half. False if it is too small for that to help.
    pub(super) async fn shrink(&mut self) -> Result<bool, Halt> {
        let (messages, size) = (self.history.messages(), self.history.estimate());
        let keep_from = tail_start(messages, size / 4);
        let said = messages[..keep_from].iter().filter(|m| matches!(m, Message::User(_)));
        let said: Vec<_> = said.map(|message| Content::to_text(message.content())).collect();
        if said.len() == keep_from {
            return Ok(false);
        }
        let said = head_and_tail(&said.join("\n\n"), size.max(2_000) as usize, "");
        let summary = format!(
            "[Earlier messages were removed to fit the window. You had been told:]\n{said}"
        );
        self.emit(EventKind::Compacting {}).await?;
        self.record(Entry::Summarized { summary, keep_from }).await?;
        Ok(true)
    }
}

/// Where the longest tail within `tokens` starts, never between a call and its result.
fn tail_start(messages: &[Message], tokens: u64) -> usize {
    let (mut start, mut size) = (messages.len(), 0);
    for (at, message) in messages.iter().enumerate().rev() {
        size += message.estimate_tokens();
        if size > tokens {
            break;
        }
        if !matches!(message, Message::ToolResult(_)) {
            start = at;
        }
    }
    start
}
