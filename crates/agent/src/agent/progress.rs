//! Reminds an agent of a todo list that it has not updated, and stops an agent that is stuck in a
//! loop.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};

use planck_ai::{Content, ToolCall};

use super::{Agent, TurnError};
use crate::history::History;
use crate::record::{Entry, InputMessage};
use crate::{ToolOutput, tools};

const ROUNDS_TO_REMIND: u32 = 3;
const ROUNDS_BETWEEN_REMINDERS: u32 = 10;
const STALE_ROUNDS_TO_WARN: u32 = 5;
const STALE_ROUNDS_TO_STOP: u32 = 10;
const MAX_REPEATS: usize = 3;
const WARNING: &str = "You are repeating calls and getting the same results. Try another way, or \
    stop and say what blocks you.";

/// What has happened since the agent was last given new work.
///
/// A round is stale if each of its calls was made before, with the same result. That catches
/// cycles of any length, and lets polling go on for as long as the answer changes.
#[derive(Default)]
pub(super) struct Progress {
    /// For the hash of each call and its result, the values of `History::rewrites` at which it
    /// counted as new.
    seen: HashMap<u64, Vec<u32>>,
    seen_inputs: HashSet<u64>,
    /// Whether this round has brought anything new; none until it has a result.
    round_is_fresh: Option<bool>,
    stale_rounds: u32,
    pub warned_of_window: bool,
    pub warned_of_cache: bool,
    pub warned_of_large_prefix: bool,
    /// Summaries in a row after which the context was still past the threshold.
    pub ineffective_summaries: u32,
    /// After a summary has failed, the size at which another is worth trying.
    pub next_summary_at: u64,
}

impl Progress {
    /// A message that the agent has not had before counts as progress, as a new result does.
    pub fn note_input(&mut self, entry: &Entry) {
        if let Entry::Input(InputMessage { text, .. }) = entry
            && self.seen_inputs.insert(self.seen_inputs.hasher().hash_one(text))
        {
            (self.stale_rounds, self.round_is_fresh) = (0, None);
        }
    }

    /// Notes a call and its result. Compaction may have removed the earlier result, so a repeat
    /// after a rewrite of the history counts as new, up to `MAX_REPEATS` times.
    pub fn note_result(&mut self, call: &ToolCall, output: &ToolOutput, rewrites: u32) {
        let mut hasher = DefaultHasher::new();
        (&call.name, call.arguments().ok(), output.is_error).hash(&mut hasher);
        for part in &output.content {
            match part {
                Content::Text(text) => text.hash(&mut hasher),
                Content::Image(image) => image.base64.hash(&mut hasher),
                _ => {}
            }
        }
        let times = self.seen.entry(hasher.finish()).or_default();
        let fresh = !times.contains(&rewrites) && times.len() <= MAX_REPEATS;
        times.extend(fresh.then_some(rewrites));
        *self.round_is_fresh.get_or_insert(false) |= fresh;
    }
}

impl Agent {
    pub(super) async fn check_progress(&mut self) -> Result<(), TurnError> {
        let progress = &mut self.progress;
        let fresh = progress.round_is_fresh.take();
        if let Some(fresh) = fresh {
            progress.stale_rounds = if fresh { 0 } else { progress.stale_rounds + 1 };
        }
        let (stale_rounds, History { todo, replies_since_todo, .. }) =
            (progress.stale_rounds, &self.history);
        if fresh.is_some()
            && tools::has_open_items(todo)
            && replies_since_todo % ROUNDS_BETWEEN_REMINDERS == ROUNDS_TO_REMIND
        {
            let text = format!(
                "Reminder: update your todo list if it is out of date.\n{}",
                tools::render_todo(todo)
            );
            self.record(Entry::Input(InputMessage::notice(text))).await?;
        }
        match stale_rounds {
            STALE_ROUNDS_TO_WARN if fresh.is_some() => {
                Ok(self.record(Entry::Input(InputMessage::notice(WARNING))).await?)
            }
            rounds @ STALE_ROUNDS_TO_STOP.. => Err(TurnError::Failed(format!(
                "stopped in a loop: {rounds} rounds in a row repeated earlier calls with the same results"
            ))),
            _ => Ok(()),
        }
    }
}
