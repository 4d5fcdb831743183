//! Keeps instructions word for word beside a summary, and warns the person when they do not fit.

use super::{Agent, Turn, TurnError};
use crate::history::has_prompt;
use crate::text::head_and_tail;
use crate::tools;

/// Every later request pays for earlier prompts, so they get little room even in a large window.
const MAX_EARLIER_BYTES: usize = 64_000;
const MIN_INSTRUCTION_BYTES: usize = 500;
const QUOTED_CHARS: usize = 40;

impl Agent {
    /// The message that replaces those before `keep_from`.
    pub(super) async fn with_verbatim_text(
        &self,
        turn: &Turn,
        summary: &str,
        keep_from: usize,
        window: u64,
    ) -> Result<String, TurnError> {
        let mut text = format!("[Earlier messages were replaced by this summary]\n{summary}");
        let room = self.room_for_prompts(window);
        let latest = self.history.task.as_ref();
        let taken = latest.map_or(0, |(_, task)| task.len());
        let earlier = self.earlier_prompts(keep_from, room.saturating_sub(taken)).await?;
        for prompt in earlier {
            text += &format!("\n\n[An earlier prompt, word for word]\n{prompt}");
        }
        if let Some((_, task)) = latest.filter(|(at, _)| at.is_none_or(|at| at < keep_from)) {
            text += &self.latest_instruction(turn, task, room).await?;
        }
        if tools::has_open_items(&self.history.todo) {
            text += &format!("\n\n[Your todo list]\n{}", tools::render_todo(&self.history.todo));
        }
        Ok(text)
    }

    /// The bytes available for prompts that are kept word for word: a quarter of the window, or
    /// less if the system prompt and tools are large.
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
    ) -> Result<String, TurnError> {
        if task.len() <= room {
            return Ok(format!("\n\n[Your latest instruction, word for word]\n{task}"));
        }
        let saved = self.resources.spill(task, turn.start.caller.root.as_deref()).await;
        let note = saved.map(|path| format!("; `read` {path} for all"));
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

    /// The long prompts before the latest that fit in `room`, oldest first. Newer ones win.
    async fn earlier_prompts(&self, keep_from: usize, room: usize) -> Result<Vec<&str>, TurnError> {
        let tail = &self.history.messages()[keep_from..];
        let stays = |prompt: &str| {
            self.history.task.as_ref().is_some_and(|(_, task)| task == prompt)
                || has_prompt(tail, prompt)
        };
        let (mut room, mut kept, mut lost) = (room.min(MAX_EARLIER_BYTES), Vec::new(), Vec::new());
        for prompt in self.history.long_prompts.iter().rev().filter(|prompt| !stays(prompt)) {
            match room.checked_sub(prompt.len()) {
                Some(left) => {
                    room = left;
                    kept.push(prompt.as_str());
                }
                None => lost.push(prompt),
            }
        }
        if let Some(newest) = lost.first() {
            let start: String = newest.chars().take(QUOTED_CHARS).collect();
            self.notify(format!(
                "compaction had no room for {} of your earlier long prompts, such as {start:?}, so \
                 only the summary tells of them. Put rules that must last in AGENTS.md",
                lost.len()
            ))
            .await?;
        }
        kept.reverse();
        Ok(kept)
    }
}
