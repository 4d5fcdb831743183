//! Gets one reply from the model. If the provider refuses the context, repairs it and asks again.

use std::pin::pin;
use std::time::Duration;

use planck_ai::{Error, ErrorKind, Event, Model, Reply, ReplyStream, Stop};

use super::omissions::Omissions;
use super::outage::Attempts;
use super::{Agent, Turn, TurnError};
use crate::record::{Entry, InputMessage};
use crate::{EventKind, ModelEntry};

/// Below this size, our estimate is too rough to show that a server has dropped input.
const MIN_TOKENS_TO_COMPARE: u64 = 4_000;
/// Claude caches no prompt of under a few thousand tokens.
const MIN_TOKENS_TO_CACHE: u64 = 8_000;
/// A model with a fallback gets only this many retries, and only after waits up to this long.
const RETRIES_BEFORE_FALLBACK: u32 = 2;
const WAIT_BEFORE_FALLBACK: Duration = Duration::from_secs(10);

pub(super) fn should_fall_back(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Transient | ErrorKind::Quota) || error.is_unreachable()
}

pub(super) fn is_too_slow(attempt: u32, wait: Duration) -> bool {
    attempt > RETRIES_BEFORE_FALLBACK || wait > WAIT_BEFORE_FALLBACK
}

pub(super) fn retry_event(attempt: u32, wait: Duration, cause: &impl ToString) -> EventKind {
    EventKind::Retry { attempt, wait_ms: wait.as_millis() as u64, reason: cause.to_string() }
}

impl Agent {
    pub(super) async fn ask_model(&mut self, turn: &mut Turn) -> Result<(), TurnError> {
        let (mut repaired, mut attempts) = (Vec::new(), Attempts::default());
        let mut omissions = Omissions::default();
        loop {
            self.wait_if_paused(turn, &mut attempts).await?;
            self.pause_if_winding_down(turn).await?;
            self.check_budget().await?;
            self.test_if_long_limited(turn, &mut attempts).await?;
            let error = match self.stream_reply(turn, &omissions).await? {
                Ok(reply) => {
                    if reply.stop != Stop::Interrupted {
                        self.note_answer(turn, &mut attempts).await?;
                        self.keep_omissions(omissions, turn).await?;
                    }
                    return self.accept(reply, turn).await;
                }
                Err(error) => error,
            };
            if should_fall_back(&error) && !turn.model.fallbacks.is_empty() {
                self.fall_back(turn, &error, &mut attempts).await?;
                omissions = Omissions::default();
                continue;
            }
            if self.pause_for(turn, &error, &mut attempts).await? {
                omissions = Omissions::default();
                self.emit(retry_event(1, self.time_paused(turn).await?, &error)).await?;
                continue;
            }
            if self.omit_more(&mut omissions, &error, turn) {
                self.emit(retry_event(1, Duration::ZERO, &error)).await?;
                continue;
            }
            // Each remedy is tried once: the same request is never sent again unchanged.
            if repaired.contains(&error.kind()) || !self.repair_context(turn, error.kind()).await? {
                return Err(TurnError::Failed(error.to_string()));
            }
            repaired.push(error.kind());
            omissions = Omissions::default();
            self.emit(retry_event(repaired.len() as u32, Duration::ZERO, &error)).await?;
        }
    }

    /// Streams one reply. If the turn is interrupted, returns the part that has arrived.
    async fn stream_reply(
        &self,
        turn: &Turn,
        omissions: &Omissions,
    ) -> Result<Result<Reply, Error>, TurnError> {
        let entries = omissions.entries();
        let trial = (!entries.is_empty()).then(|| self.history.after(entries));
        let mut request = trial.as_ref().unwrap_or(&self.history).request();
        request.cache_key = Some(&self.id);
        let mut stream = turn.model.model.stream(&request);
        let mut interrupted = pin!(turn.start.cancel.cancelled());
        loop {
            let next = tokio::select! {
                biased;
                () = &mut interrupted => break,
                next = stream.next() => next,
            };
            let has_spent = self.record_unfinished_usage(&mut stream, &turn.model.model).await?;
            if has_spent && next.is_ok() {
                self.check_budget().await?;
            }
            let kind = match next {
                Ok(None) => break,
                Ok(Some(Event::Text(text))) => EventKind::TextDelta { text },
                Ok(Some(Event::Thinking(text))) => EventKind::ThinkingDelta { text },
                Ok(Some(Event::Retry { attempt, wait, cause, .. })) => {
                    let falls_back = is_too_slow(attempt, wait) && !turn.model.fallbacks.is_empty();
                    if falls_back || self.prefers_pause(turn, &cause, wait).await? {
                        return Ok(Err(cause));
                    }
                    self.pause_if_winding_down(turn).await?;
                    retry_event(attempt, wait, &cause)
                }
                Ok(Some(_)) => continue,
                Err(error) => return Ok(Err(error)),
            };
            self.emit(kind).await?;
        }
        Ok(Ok(stream.into_reply()))
    }

    /// Records the usage of the requests of `stream` that failed or paused. Returns false if there
    /// were none.
    pub(super) async fn record_unfinished_usage(
        &self,
        stream: &mut ReplyStream,
        model: &Model,
    ) -> Result<bool, TurnError> {
        let Some(usage) = stream.take_unfinished_usage() else { return Ok(false) };
        self.link.spend(&self.id, "unfinished", model, usage).await?;
        Ok(true)
    }

    /// Switches to the next fallback for the rest of this turn. The next turn tries the first model
    /// again.
    async fn fall_back(
        &mut self,
        turn: &mut Turn,
        error: &Error,
        attempts: &mut Attempts,
    ) -> Result<(), TurnError> {
        let mut fallbacks = std::mem::take(&mut turn.model.fallbacks);
        let next = fallbacks.remove(0);
        let reason = format!("{error}; {} takes over from {}", next.id, turn.model.id);
        self.emit(retry_event(1, Duration::ZERO, &reason)).await?;
        self.switch_model(turn, ModelEntry { fallbacks, ..next }).await?;
        self.compact_if_full(turn, attempts).await
    }

    /// Changes the context to avoid an error of this kind. Returns false if no change can help.
    async fn repair_context(&mut self, turn: &Turn, kind: ErrorKind) -> Result<bool, TurnError> {
        match kind {
            ErrorKind::ContextTooLong => return self.make_room(turn).await,
            ErrorKind::ReasoningRefused => self.record(Entry::Unsealed).await?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn accept(&mut self, mut reply: Reply, turn: &mut Turn) -> Result<(), TurnError> {
        crate::resolve::calls(&mut reply, &Vec::from_iter(turn.tools.specs()));
        self.warn_of_dropped_input(&reply, turn).await?;
        self.warn_of_missed_cache(&reply, turn).await?;
        self.note_request_size(reply.usage.input_tokens.max(self.history.size()), turn);
        if let Some(warning) = self.resources.cost_warning(&turn.model.model, &reply.usage) {
            self.notify(warning).await?;
        }
        let next = self.check_reply(&reply, turn);
        let is_unbilled = reply.stop == Stop::Interrupted && reply.usage.input_tokens == 0;
        if !is_unbilled || !reply.text().trim().is_empty() {
            // Stored together, so that a restart cannot take half an answer for a whole one.
            let follow_up = next.as_ref().ok().copied().flatten();
            let follow_up = follow_up.map(|text| Entry::Input(InputMessage::notice(text)));
            self.record_all([Entry::Reply(reply)].into_iter().chain(follow_up).collect()).await?;
        }
        next.map(drop)
    }

    /// A gateway may ignore the cache mark, and every round then costs 10 to 20 times as much.
    async fn warn_of_missed_cache(&mut self, reply: &Reply, turn: &Turn) -> Result<(), TurnError> {
        let usage = &reply.usage;
        let has_missed = usage.input_tokens >= MIN_TOKENS_TO_CACHE
            && usage.cached_tokens + usage.cache_write_tokens == 0
            && !usage.estimated_tokens
            && self.history.this_turn().1 > 0
            && turn.model.model.depends_on_gateway_to_cache();
        if !has_missed || std::mem::replace(&mut self.progress.warned_of_cache, true) {
            return Ok(());
        }
        let text = format!(
            "{} reports no cached tokens, so each round may pay for the whole conversation again. \
             If its gateway speaks Messages, set the provider's `type` to `anthropic`",
            turn.model.id
        );
        Ok(self.notify(text).await?)
    }

    /// Some local servers drop old messages to fit a small window, and say nothing.
    async fn warn_of_dropped_input(&mut self, reply: &Reply, turn: &Turn) -> Result<(), TurnError> {
        let (read, sent) = (reply.usage.input_tokens, self.history.estimate());
        if read == 0
            || reply.usage.estimated_tokens
            || sent < MIN_TOKENS_TO_COMPARE
            || read > sent / 2
            || self.progress.warned_of_window
        {
            return Ok(());
        }
        self.progress.warned_of_window = true;
        let text = format!(
            "{} read {read} tokens of about {sent} sent: its server may be truncating the conversation. \
             Raise the context window there (Ollama: OLLAMA_CONTEXT_LENGTH), or set \
             `context_window` to what it serves",
            turn.model.id
        );
        Ok(self.notify(text).await?)
    }
}
