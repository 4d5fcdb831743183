//! What is kept word for word beside a summary, and what the person is told when it cannot be.

use super::{Agent, Halt, Turn};
use crate::text::head_and_tail;
use crate::tools;

const MIN_INSTRUCTION_BYTES: usize = 500;

impl Agent {
    /// The message that replaces those before `keep_from`.
    pub(super) async fn with_kept_text(
        &self,
        turn: &Turn,
        summary: &str,
        keep_from: usize,
        window: u64,
    ) -> Result<String, Halt> {
        let mut text = format!("[Earlier messages were replaced by this summary]\n{summary}");
        let room = self.room_for_prompts(window);
        let latest = self.history.task.as_ref();
        if let Some((_, task)) = latest.filter(|(at, _)| at.is_none_or(|at| at < keep_from)) {
            text += &self.latest_instruction(turn, task, room).await?;
        }
        if tools::has_open_items(&self.history.todo) {
            text += &format!("\n\n[Your todo list]\n{}", tools::render_todo(&self.history.todo));
        }
        Ok(text)
    }

    /// In bytes: a quarter of the window, or less where the system prompt and tools crowd it.
    fn room_for_prompts(&self, window: u64) -> usize {
        let fixed = self.history.scaled(self.history.prefix_estimate());
        let tokens = (window / 4).min((window / 5 * 4).saturating_sub(fixed) / 3);
        let bytes = tokens.saturating_mul(4_000) / self.history.scaled(1_000);
        (bytes as usize).max(MIN_INSTRUCTION_BYTES)
    }

    async fn latest_instruction(
        &self,
        turn: &Turn,
        task: &str,
        room: usize,
    ) -> Result<String, Halt> {
        if task.len() <= room {
            return Ok(format!("\n\n[Your latest instruction, word for word]\n{task}"));
        }
        let note = self.resources.spill(task).await.map(|path| format!("; `read` {path} for all"));
        self.notify(format!(
            "after compaction {} keeps only the start and end of its latest instruction word for \
             word, {room} of {} bytes. Split the task, or choose a model with a larger window",
            turn.start.spec.name,
            task.len()
        ))
        .await?;
        let cut = head_and_tail(task, room, &note.unwrap_or_default());
        Ok(format!("\n\n[Your latest instruction, without its middle]\n{cut}"))
    }
}
