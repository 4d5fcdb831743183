//! Appends the instructions that come with tools' results, such as those of a folder.

use super::{Agent, Turn, TurnError};
use crate::history::has_prompt;
use crate::record::{Entry, InputMessage};
use crate::text::head_and_tail;

const MAX_BYTES: u64 = 40_000;

impl Agent {
    /// The history alone says what the agent has been told. So instructions come again once a
    /// summary, a clearing or an undo has removed them, and not after a restart.
    pub(super) async fn append_due_instructions(&mut self, turn: &Turn) -> Result<(), TurnError> {
        let due = std::mem::take(&mut self.due_instructions);
        if due.is_empty() {
            return Ok(());
        }
        // At four bytes a token, this is an eighth of the window.
        let max_bytes = (turn.window().await? / 2).min(MAX_BYTES) as usize;
        let mut appended = 0;
        for text in due {
            let text = head_and_tail(&self.resources.mask(&text), max_bytes, "; `read` it for all");
            let (size, notice) = (text.len(), InputMessage::notice(text));
            // What does not fit into this round comes with the next call in that folder.
            if appended < max_bytes
                && !has_prompt(self.history.messages(), &notice.clone().text_for_model())
            {
                appended += size;
                self.record(Entry::Input(notice)).await?;
            }
        }
        Ok(())
    }
}
