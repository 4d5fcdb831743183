//! Reports each request that was sent, as a `tracing` event with the target `planck_ai::attempt`.

use std::time::Instant;

use crate::{Error, ErrorKind, Model, Usage};

/// One request on the wire. A retry is another.
pub(crate) struct Attempt(Instant);

impl Attempt {
    pub fn begin() -> Self {
        Self(Instant::now())
    }

    pub fn answered(self, model: &Model, whole: bool, usage: Usage) {
        self.report(model, if whole { "ok" } else { "interrupted" }, usage, false);
    }

    pub fn failed(self, model: &Model, error: &Error, retried: bool, usage: Usage) {
        let outcome = match error.kind {
            ErrorKind::Transient => "transient",
            ErrorKind::ContextTooLong => "context_too_long",
            ErrorKind::ReasoningRefused => "reasoning_refused",
            ErrorKind::ImagesRefused => "images_refused",
            ErrorKind::Credentials => "credentials",
            ErrorKind::Quota => "quota",
            ErrorKind::Rejected => "rejected",
        };
        self.report(model, outcome, usage, retried);
    }

    fn report(self, model: &Model, outcome: &str, usage: Usage, retried: bool) {
        tracing::debug!(
            provider = model.provider().name(),
            model = model.name(),
            outcome,
            retried,
            seconds = self.0.elapsed().as_secs_f64(),
            input_tokens = usage.input_tokens,
            output_tokens = usage.output_tokens,
            cached_tokens = usage.cached_tokens,
            cache_write_tokens = usage.cache_write_tokens,
            cost = usage.cost,
            "model request"
        );
    }
}
