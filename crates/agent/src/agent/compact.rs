//! Decides when to compact a context, and by how much. Compaction deletes nothing from the log.

use planck_ai::Message;

use super::outage::Attempts;
use super::summary::SummaryFailure;
use super::verbatim::MAX_EARLIER_BYTES;
use super::{Agent, Turn, TurnError};

use crate::record::Entry;
use crate::{CompactionLevel, EventKind};

const KEPT_RESULTS: usize = 10;
const MAX_INEFFECTIVE_SUMMARIES: u32 = 3;
const MAX_SUMMARY_BYTES: usize = 24_000;
/// A first request smaller than this fits any window, so it is not worth asking the server.
const FITS_ANY_WINDOW: u64 = 3_000;

/// Why a summary is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SummaryReason<'a> {
    /// A person or the agent asked, perhaps saying what matters.
    Asked(&'a str),
    /// The context is past the threshold, and would still fit.
    Due,
    /// It does not fit, so a summary without a model is better than none.
    Overflow,
}

/// The limits on a context's size, in tokens.
struct Limits {
    window: u64,
    /// The most that a request may have, leaving room for the reply.
    ceiling: u64,
    /// Past this, the context must shrink.
    threshold: u64,
}

impl Limits {
    fn new(window: u64, turn: &Turn) -> Self {
        let reply = turn.model.model.options().max_tokens.unwrap_or(0).min(window / 2);
        let ceiling = window - reply.max(window / 10);
        let input = turn.model.model.input_limit().unwrap_or(window);
        let ceiling = ceiling.min(input);
        Self { window, ceiling, threshold: ceiling.min(window / 5 * 4).min(input / 10 * 9) }
    }
}

impl Agent {
    pub(super) async fn compact_if_full(
        &mut self,
        turn: &Turn,
        attempts: &mut Attempts,
    ) -> Result<(), TurnError> {
        if self.history.compaction_asked {
            self.record(Entry::CompactionAsked(false)).await?;
            self.compact_or_warn(turn, SummaryReason::Asked("")).await?;
        }
        if turn.model.model.known_context_window().is_none()
            && self.history.size() < FITS_ANY_WINDOW
        {
            return Ok(());
        }
        let limits = Limits::new(turn.window().await?, turn);
        self.warn_of_large_prefix(turn, &limits).await?;
        // Our figure for the window may be too small, so send the prompt and let the provider
        // decide.
        if self.prompt_alone_exceeds(limits.window) {
            return Ok(());
        }
        let cheap = self.cheap_size(turn).filter(|cheap| *cheap < limits.threshold);
        let threshold = cheap.unwrap_or(limits.threshold);
        if self.history.size() > threshold / 5 * 4 {
            self.clear_old_results(cheap.unwrap_or(limits.window) / 4).await?;
        }
        let size = self.history.size();
        let overflows = size > limits.ceiling;
        if size <= threshold || (!overflows && size < self.progress.next_summary_at) {
            return Ok(());
        }
        self.wait_if_paused(turn, attempts).await?;
        if self.progress.ineffective_summaries >= MAX_INEFFECTIVE_SUMMARIES {
            return Err(TurnError::Failed(format!(
                "compaction frees too little: {size} of the {} tokens in the window of {} stay in use. \
                 Shorten the prompt or AGENTS.md, grant fewer tools, or choose a larger model",
                limits.window, turn.model.id
            )));
        }
        let why = if overflows { SummaryReason::Overflow } else { SummaryReason::Due };
        if self.compact_or_warn(turn, why).await? {
            self.progress.ineffective_summaries += 1;
            self.progress.next_summary_at = 0;
        } else {
            self.progress.next_summary_at = size + limits.window / 20;
        }
        Ok(())
    }

    /// The size to stay under if larger requests have a higher price, with a margin for the error
    /// of our estimate. `None` if a summary and what it keeps word for word could fill half of
    /// that, since every round might then pay for a new summary.
    fn cheap_size(&self, turn: &Turn) -> Option<u64> {
        let size = turn.model.model.dearer_above()? / 20 * 19;
        let task = self.history.task.as_ref().map_or("", |(_, text)| text.as_str());
        let earlier = self.history.prompts.iter().filter(|prompt| *prompt != task);
        let earlier = earlier.map(String::len).sum::<usize>().min(MAX_EARLIER_BYTES);
        let kept = (MAX_SUMMARY_BYTES + task.len() + earlier) as u64 / 4;
        (self.history.scaled(self.history.prefix_estimate() + kept) < size / 2).then_some(size)
    }

    /// Shrinks the context after the provider has refused it as too long. Returns false if that is
    /// not possible.
    pub(super) async fn make_room(&mut self, turn: &Turn) -> Result<bool, TurnError> {
        if self.prompt_alone_exceeds(turn.window().await?) {
            self.record(Entry::Retracted).await?;
            return Ok(false);
        }
        self.compact(turn, SummaryReason::Overflow).await
    }

    fn prompt_alone_exceeds(&self, window: u64) -> bool {
        let prompt = self.history.messages().last().filter(|last| matches!(last, Message::User(_)));
        prompt.is_some_and(|prompt| prompt.estimate_tokens() > window)
    }

    /// Resets the count of ineffective summaries once a request is under the threshold.
    pub(super) fn note_request_size(&mut self, tokens: u64, turn: &Turn) {
        let window = turn.model.model.known_context_window();
        if window.is_none_or(|window| tokens <= Limits::new(window, turn).threshold) {
            self.progress.ineffective_summaries = 0;
        }
    }

    async fn warn_of_large_prefix(
        &mut self,
        turn: &Turn,
        limits: &Limits,
    ) -> Result<(), TurnError> {
        let fixed = self.history.prefix_estimate();
        if fixed * 2 < limits.window
            || std::mem::replace(&mut self.progress.warned_of_large_prefix, true)
        {
            return Ok(());
        }
        let (name, model, window) = (&turn.start.spec.name, &turn.model.id, limits.window);
        let text = format!(
            "the prompt and tools of {name} take about {fixed} tokens, over half of the \
             {window} in the window of {model}"
        );
        Ok(self.notify(text).await?)
    }

    /// Replaces old tool results with notes. That invalidates the provider's prompt cache, so after
    /// the first time it must free `worthwhile` tokens.
    async fn clear_old_results(&mut self, worthwhile: u64) -> Result<(), TurnError> {
        let messages = self.history.messages();
        let mut results =
            (0..messages.len()).rev().filter(|at| matches!(messages[*at], Message::ToolResult(_)));
        let unread = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
        let before = results.nth(KEPT_RESULTS - 1).unwrap_or(0).min(unread.unwrap_or(0));
        let freed = self.history.scaled(self.history.clearable(before));
        if freed > 0 && (!self.history.has_cleared_results || freed >= worthwhile) {
            self.emit(EventKind::Compacting { level: CompactionLevel::Results }).await?;
            self.record(Entry::ResultsCleared { before }).await?;
        }
        Ok(())
    }

    async fn compact_or_warn(
        &mut self,
        turn: &Turn,
        why: SummaryReason<'_>,
    ) -> Result<bool, TurnError> {
        match self.compact(turn, why).await {
            Err(TurnError::Failed(reason)) if why != SummaryReason::Overflow => {
                Ok(self.notify(reason).await.map(|()| false)?)
            }
            result => result,
        }
    }

    /// Replaces all but a recent tail with a summary. False if there is nothing to replace.
    pub(super) async fn compact(
        &mut self,
        turn: &Turn,
        why: SummaryReason<'_>,
    ) -> Result<bool, TurnError> {
        // A provider that says "too long" knows its window better than we do.
        let window = turn.window().await?;
        let window =
            if why == SummaryReason::Overflow { window.min(self.history.size()) } else { window };
        let keep_from = self.tail_start(window);
        if keep_from == 0 {
            return Ok(false);
        }
        self.emit(EventKind::Compacting { level: CompactionLevel::Summary }).await?;
        let max_bytes = (window as usize / 2).clamp(1_000, MAX_SUMMARY_BYTES);
        let focus = if let SummaryReason::Asked(focus) = why { focus } else { "" };
        let summary = match self.summarize(turn, keep_from, focus, max_bytes).await? {
            Ok(summary) => summary,
            Err(SummaryFailure { reason, too_long })
                if too_long || why == SummaryReason::Overflow =>
            {
                self.notify(format!(
                    "no summary could be written, so an extract stands in for it: {reason}"
                ))
                .await?;
                self.extract(keep_from, max_bytes)
            }
            Err(SummaryFailure { reason, .. }) => {
                return Err(TurnError::Failed(format!(
                    "no summary could be written, so the conversation stays as it is: {reason}"
                )));
            }
        };
        let summary = self.with_verbatim_text(turn, &summary, keep_from, window).await?;
        let prefix = self.fresh_prefix(turn).await?;
        self.record_all(
            [Entry::Summarized { summary, keep_from }].into_iter().chain(prefix).collect(),
        )
        .await?;
        Ok(true)
    }

    /// The index of the first message that a summary leaves in place. It is never between a call
    /// and its result.
    fn tail_start(&self, window: u64) -> usize {
        let messages = self.history.messages();
        let allowance = (window / 6).min(self.history.scaled(self.history.estimate()) / 4);
        let room =
            (window / 5 * 3).saturating_sub(self.history.scaled(self.history.prefix_estimate()));
        let (mut start, mut size, mut unread) = (messages.len(), 0, true);
        for (at, message) in messages.iter().enumerate().rev() {
            size += self.history.scaled(message.estimate_tokens());
            let has_calls =
                matches!(message, Message::Assistant(reply) if reply.calls().next().is_some());
            // Messages that the model has not read yet stay if they fit. The latest prompt always
            // stays.
            let fits = match message {
                Message::ToolResult(_) => continue,
                Message::User(_) if unread && start == messages.len() => true,
                Message::User(_) if unread => size <= room,
                _ if unread && has_calls => size <= room,
                _ => size <= allowance,
            };
            if !fits {
                break;
            }
            start = at;
            unread &= !matches!(message, Message::Assistant(_));
        }
        start
    }
}
