//! Under autopilot, waits out a model's outage in the middle of a turn, so that no work is lost.

use std::time::Duration;

use planck_ai::{Error, Message, Outage, Request};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::{Agent, Turn, TurnError};
use crate::team::{PauseGate, PauseState};

/// A longer wait for a retry becomes a pause, which the other agents share and people are told of.
const LONGEST_PRIVATE_WAIT: Duration = Duration::from_secs(10);
/// Limits on tokens are counted by the minute or the hour. A request that is refused for longer than
/// that, while the model takes others, is too large to ever get through.
const LONGEST_RATE_WINDOW: Duration = Duration::from_secs(3_600);
/// The smallest request that shows whether a model answers at all.
const TEST_PROMPT: &str = "Reply with the word OK.";

/// What one request has been through.
#[derive(Default)]
pub(super) struct Attempts {
    /// Held while this request is the one that tries a paused model.
    probe: Option<OwnedMutexGuard<()>>,
    /// Whether the model answered a test request after this one's last failure.
    has_failed_alone: bool,
    /// Since when it has met nothing but a rate limit.
    limited_since: Option<Instant>,
    /// Whether the model answered the test request just before this try, if one was sent.
    test_before_try: Option<bool>,
}

impl Agent {
    /// Returns once the turn's model is not paused, or it is this agent's turn to try it.
    pub(super) async fn wait_if_paused(
        &self,
        turn: &Turn,
        attempts: &mut Attempts,
    ) -> Result<(), TurnError> {
        while let Some(PauseState { gate, time_left, reason }) = self.pause_state(turn).await? {
            if attempts.probe.is_none() {
                let in_line = gate.probe.clone().lock_owned();
                attempts.probe = Some(self.wait_for(in_line, turn, &gate, reason).await?);
            } else if time_left.is_zero() {
                return Ok(());
            } else {
                self.wait_for(tokio::time::sleep(time_left), turn, &gate, reason).await?;
            }
        }
        attempts.probe = None;
        Ok(())
    }

    /// Before another try of a request that a rate limit has refused for long, finds out whether the
    /// model takes a small one. After the try, that would come before the provider's `Retry-After`.
    pub(super) async fn test_if_long_limited(
        &self,
        turn: &Turn,
        attempts: &mut Attempts,
    ) -> Result<(), TurnError> {
        if attempts.limited_since.is_some_and(|since| since.elapsed() >= LONGEST_RATE_WINDOW) {
            attempts.test_before_try = Some(self.answers_test(turn).await?);
        }
        Ok(())
    }

    /// Whether to give up the stream's own retries, and leave the waiting to a pause.
    pub(super) async fn prefers_pause(
        &self,
        turn: &Turn,
        error: &Error,
        wait: Duration,
    ) -> Result<bool, TurnError> {
        let is_long = error.outage() == Outage::Stated && wait > LONGEST_PRIVATE_WAIT;
        Ok(error.outage() != Outage::No
            && turn.start.pause_keeper.ask(|team| team.has_autopilot()).await?
            && (is_long || self.pause_state(turn).await?.is_some()))
    }

    /// Pauses the model if `error` is part of an outage. Returns whether to send the request again.
    pub(super) async fn pause_for(
        &mut self,
        turn: &mut Turn,
        error: &Error,
        attempts: &mut Attempts,
    ) -> Result<bool, TurnError> {
        if error.outage() == Outage::No
            || error.is_rate_limited() && attempts.test_before_try == Some(true)
            || !turn.start.pause_keeper.ask(|team| team.has_autopilot()).await?
        {
            self.note_answer(turn, attempts).await?;
            return Ok(false);
        }
        let may_test = attempts.probe.is_some() || self.pause_state(turn).await?.is_none();
        if error.outage() == Outage::Possible && may_test && self.answers_test(turn).await? {
            self.note_answer(turn, attempts).await?;
            // The outage may have ended just now, so only a second failure is this request's own.
            return Ok(!std::mem::replace(&mut attempts.has_failed_alone, true));
        }
        let (model, reason) = (turn.start.spec.model.clone(), error.to_string());
        let asked = error.retry_after();
        let is_paused =
            turn.start.pause_keeper.ask(move |team| team.pause(&model, &reason, asked)).await?;
        // A refused test shows a real outage, so the hour starts again.
        let since = attempts.limited_since.filter(|_| attempts.test_before_try.is_none());
        let limited_since = error.is_rate_limited().then(|| since.unwrap_or_else(Instant::now));
        *attempts = Attempts { limited_since, ..Attempts::default() };
        if is_paused {
            // A fallback may have taken over, and the first model may be the first to come back.
            let first = self.resources.model(&turn.start.spec.model).map_err(TurnError::Failed)?;
            self.switch_model(turn, first).await?;
        }
        Ok(is_paused)
    }

    /// The model has answered. If this agent was trying it for all, the pause ends. An answer to a
    /// request from before the pause says nothing of what the provider takes now.
    pub(super) async fn note_answer(
        &self,
        turn: &Turn,
        attempts: &mut Attempts,
    ) -> Result<(), TurnError> {
        if let Some(_until_resumed) = attempts.probe.take() {
            let model = turn.start.spec.model.clone();
            turn.start.pause_keeper.ask(move |team| team.resume(&model)).await?;
        }
        Ok(())
    }

    /// Tells an outage from a request that the provider fails on, by sending another.
    async fn answers_test(&self, turn: &Turn) -> Result<bool, TurnError> {
        let (model, messages) = (&turn.model.model, [Message::user(TEST_PROMPT)]);
        let stream = model.stream(&Request::new("", &[], &messages)).without_retries();
        let answer = turn.start.cancel.run_until_cancelled(stream.complete()).await;
        match answer.ok_or(TurnError::Interrupted)? {
            Ok(reply) => self.link.spend(&self.id, "outage test", model, reply.usage).await?,
            Err(error) => return Ok(error.outage() == Outage::No),
        }
        Ok(true)
    }

    /// How long the turn's model stays paused.
    pub(super) async fn time_paused(&self, turn: &Turn) -> Result<Duration, TurnError> {
        Ok(self.pause_state(turn).await?.map(|pause| pause.time_left).unwrap_or_default())
    }

    async fn pause_state(&self, turn: &Turn) -> Result<Option<PauseState>, TurnError> {
        let model = turn.start.spec.model.clone();
        Ok(turn.start.pause_keeper.ask(move |team| team.pause_state(&model)).await?)
    }

    /// The pause is in the log, so a shutdown need not wait for this.
    async fn wait_for<T>(
        &self,
        wait: impl Future<Output = T>,
        turn: &Turn,
        gate: &PauseGate,
        reason: String,
    ) -> Result<T, TurnError> {
        let waiting = async {
            tokio::select! {
                biased;
                () = turn.start.cancel.cancelled() => Err(TurnError::Interrupted),
                () = gate.given_up.cancelled() => Err(TurnError::Failed(reason)),
                value = wait => Ok(value),
            }
        };
        self.guard.release_during(waiting).await
    }
}
