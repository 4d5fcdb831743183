//! Turns text into vectors, locally or at a provider. While the embedder is failing, searches do
//! not wait for it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::estimate::{Estimate, backoff};
use super::local::Local;
use super::remote::{Api, Remote};
use super::{MIN_WAIT, POLL, download};
use crate::head;
use crate::helper::Helper;
use crate::settings::Embeddings;
use crate::{Settings, lock, sha256_hex};

const MAX_TEXT_BYTES: usize = 6_000;

pub struct Embedder {
    source: Source,
    health: Mutex<Health>,
}

enum Source {
    Local(Local),
    Remote(Remote),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    Query,
    /// So few that a search may be waiting for them.
    FewPassages,
    Backlog,
}

pub struct Failure {
    /// A few words for the model, with no key and nothing that a server said.
    pub reason: String,
    pub kind: FailureKind,
    pub retry_after: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// Other texts may well be accepted.
    Input,
    /// The next call starts a new process.
    Crash,
    Outage,
}

/// The recent failures of queries.
#[derive(Default)]
struct Health {
    /// Why the last query failed, and when to try another.
    outage: Option<(String, Instant)>,
    failures: u32,
    /// A query is still running although its search has stopped waiting for it.
    overdue: bool,
}

impl Embedder {
    pub fn new(settings: &Settings, helper: &Helper) -> Option<Self> {
        let source = match settings.embeddings.clone() {
            Embeddings::Off => return None,
            Embeddings::Local { folder, hub_url } => {
                Source::Local(Local::new(folder, hub_url, settings, helper))
            }
            Embeddings::Openai(remote) => {
                Source::Remote(Remote::new(Api::OpenAi, remote, settings))
            }
            Embeddings::Google(remote) => {
                Source::Remote(Remote::new(Api::Google, remote, settings))
            }
        };
        Some(Self { source, health: Mutex::default() })
    }

    /// Differs between embedders whose vectors cannot be compared, and suits a file's name.
    pub fn id(&self) -> String {
        match &self.source {
            Source::Local(_) => download::NAME.to_owned(),
            Source::Remote(remote) => sha256_hex(remote.identity().as_bytes())[..16].to_owned(),
        }
    }

    pub fn batch_size(&self) -> usize {
        match self.source {
            Source::Local(_) => 8,
            Source::Remote(_) => 32,
        }
    }

    /// Embeds a query. The work, which may include a download, continues after `deadline` until
    /// `stop`. If it succeeds, however late, `then` is called with the number of dimensions.
    pub async fn query(
        self: &Arc<Self>,
        text: &str,
        deadline: Instant,
        stop: CancellationToken,
        then: impl FnOnce(usize) + Send + 'static,
    ) -> Result<Vec<f32>, String> {
        let deadline = self.query_deadline(deadline)?;
        let (this, texts) = (self.clone(), [text.to_owned()]);
        let (answer, mut answered) = oneshot::channel();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let outcome = this.embed(&texts, Purpose::Query).await.map(|vectors| vectors.concat());
            if let Ok(vector) = &outcome {
                then(vector.len());
            }
            // Send under the lock, so that the search cannot mark a finished query as overdue.
            let mut health = lock(&this.health);
            health.record(outcome.as_ref().err());
            let _ = answer.send(outcome.map_err(|failure| failure.reason));
        }));
        loop {
            let look_at = deadline.min(Instant::now() + POLL);
            if let Ok(outcome) = timeout_at(look_at, &mut answered).await {
                return outcome.map_err(|_| "the embedder has stopped")?;
            }
            let will_be_late =
                self.download().is_some_and(|estimate| !estimate.may_finish_by(deadline));
            let mut health = lock(&self.health);
            if (will_be_late || Instant::now() >= deadline) && answered.is_empty() {
                health.overdue = true;
                return Err(self.why_overdue(&health));
            }
        }
    }

    /// Until when a search should wait for its query, or why it should not try.
    fn query_deadline(&self, deadline: Instant) -> Result<Instant, String> {
        let (health, now) = (lock(&self.health), Instant::now());
        match &health.outage {
            _ if health.overdue => Err(self.why_overdue(&health)),
            Some((reason, retry_at)) if now < *retry_at => Err(reason.clone()),
            Some(_) => Ok(deadline.min(now + MIN_WAIT)),
            None => Ok(deadline),
        }
    }

    /// Why a query is overdue.
    fn why_overdue(&self, health: &Health) -> String {
        match (self.download(), &health.outage, &self.source) {
            (Some(estimate), ..) => {
                let share = 100 - estimate.left * 100 / download::total_bytes();
                format!("the embedding model is being downloaded ({share}%)")
            }
            (None, Some((reason, _)), _) => reason.clone(),
            (None, None, Source::Local(_)) => "the embedding model is still starting".to_owned(),
            (None, None, Source::Remote(_)) => "the embedding provider is slow".to_owned(),
        }
    }

    fn download(&self) -> Option<Estimate> {
        match &self.source {
            Source::Local(local) => local.download(),
            Source::Remote(_) => None,
        }
    }

    /// One vector for each of `texts`.
    pub async fn embed(
        &self,
        texts: &[String],
        purpose: Purpose,
    ) -> Result<Vec<Vec<f32>>, Failure> {
        let texts: Vec<_> = texts.iter().map(|text| head(text, MAX_TEXT_BYTES)).collect();
        match &self.source {
            Source::Local(local) => local.embed(&texts, purpose).await,
            Source::Remote(remote) => remote.embed(&texts, purpose).await,
        }
    }
}

impl Health {
    fn record(&mut self, failure: Option<&Failure>) {
        self.overdue = false;
        let Some(failure) = failure else { return *self = Self::default() };
        tracing::warn!("a query cannot be embedded: {}", failure.reason);
        self.failures += 1;
        if failure.kind == FailureKind::Outage || self.failures > 1 {
            let retry_at = Instant::now() + backoff(self.failures, failure.retry_after);
            self.outage = Some((failure.reason.clone(), retry_at));
        }
    }
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, kind: FailureKind::Outage, retry_after: Duration::ZERO }
    }
}
