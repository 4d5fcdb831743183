//! Reports each request that was sent to a model's observer.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Model, Usage};

/// How one HTTP request to a model went. Each retry is a request of its own.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AttemptReport {
    /// How it ended.
    pub outcome: AttemptOutcome,
    /// From sending it to the last token.
    pub took: Duration,
    /// What it used, even if it failed.
    pub usage: Usage,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptOutcome {
    /// The whole reply came.
    Answered,
    /// The caller stopped reading.
    Interrupted,
    /// It failed.
    Failed {
        /// Why.
        kind: ErrorKind,
        /// Whether it was due to be sent again.
        is_retried: bool,
    },
}

type Callback = dyn Fn(&Model, &AttemptReport) + Send + Sync;

#[derive(Clone)]
pub(crate) struct Observer(pub Arc<Callback>);

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}

/// A request that is under way.
pub(crate) struct Attempt(Instant);

impl Attempt {
    pub fn begin() -> Self {
        Self(Instant::now())
    }

    pub fn answered(self, model: &Model, whole: bool, usage: Usage) {
        let outcome = if whole { AttemptOutcome::Answered } else { AttemptOutcome::Interrupted };
        self.report(model, outcome, usage);
    }

    pub fn failed(self, model: &Model, error: &Error, is_retried: bool, usage: Usage) {
        self.report(model, AttemptOutcome::Failed { kind: error.kind, is_retried }, usage);
    }

    fn report(self, model: &Model, outcome: AttemptOutcome, usage: Usage) {
        let report = AttemptReport { outcome, took: self.0.elapsed(), usage };
        tracing::debug!(model = model.origin(), ?report, "model request");
        model.observer.iter().for_each(|observer| observer.0(model, &report));
    }
}
