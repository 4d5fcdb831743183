//! Keeps instructions word for word beside a summary, and warns the person when they do not fit.

use super::{Agent, Turn, TurnError};
use crate::history::has_prompt;
use crate::text::head_and_tail;
use crate::tools;

/// Every later request pays for earlier prompts, so they get little room even in a large window.
pub(super) const MAX_EARLIER_BYTES: usize = 64_000;
/// A prompt of this size is likely to be a list of rules, so it is kept before shorter ones.
const LONG_PROMPT_BYTES: usize = 2_000;
const MAX_SHORT_PROMPTS_BYTES: usize = 8_000;
const EARLIER_PROMPT: &str = "\n\n[An earlier prompt, word for word. Do not redo what is done]\n";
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
            text.extend([EARLIER_PROMPT, prompt]);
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

    /// The prompts before the latest that fit in `room`, oldest first. Newer ones win.
    async fn earlier_prompts(&self, keep_from: usize, room: usize) -> Result<Vec<&str>, TurnError> {
        let tail = &self.history.messages()[keep_from..];
        let stays = |prompt: &str| {
            self.history.task.as_ref().is_some_and(|(_, task)| task == prompt)
                || has_prompt(tail, prompt)
        };
        let newest_first = self.history.prompts.iter().enumerate().rev();
        let (long, short): (Vec<_>, Vec<_>) = newest_first
            .filter(|(_, prompt)| !stays(prompt))
            .partition(|(_, prompt)| prompt.len() >= LONG_PROMPT_BYTES);
        let mut room = room.min(MAX_EARLIER_BYTES);
        let (mut kept, lost): (Vec<_>, Vec<_>) =
            long.into_iter().partition(|(_, prompt)| take_room(&mut room, prompt));
        room = room.min(MAX_SHORT_PROMPTS_BYTES);
        kept.extend(short.into_iter().filter(|(_, prompt)| take_room(&mut room, prompt)));
        if let Some((_, newest)) = lost.first() {
            let start: String = newest.chars().take(QUOTED_CHARS).collect();
            self.notify(format!(
                "compaction had no room for {} of your earlier long prompts, such as {start:?}, so \
                 only the summary tells of them. Put rules that must last in AGENTS.md",
                lost.len()
            ))
            .await?;
        }
        kept.sort();
        Ok(kept.into_iter().map(|(_, prompt)| prompt.as_str()).collect())
    }
}

/// Whether `prompt` fits. If so, `room` shrinks by its size.
fn take_room(room: &mut usize, prompt: &str) -> bool {
    let left = room.checked_sub(EARLIER_PROMPT.len() + prompt.len());
    *room = left.unwrap_or(*room);
    left.is_some()
}
