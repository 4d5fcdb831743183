//! Turns text into vectors, here or at a provider, and spares searches the wait for one that fails.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::local::Local;
use super::pace::{Pace, backoff};
use super::remote::{Api, Remote};
use super::{MOMENT, POLL, download};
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
    pub fault: Fault,
    pub retry_after: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Other texts may well be accepted.
    Input,
    /// The next call starts a new process.
    Crash,
    Outage,
}

/// How queries have fared.
#[derive(Default)]
struct Health {
    /// Why the last one failed, and when to try another.
    outage: Option<(String, Instant)>,
    failures: u32,
    /// One is under way that its search has given up on.
    overdue: bool,
}

impl Embedder {
    pub fn new(settings: &Settings, helper: &Helper) -> Option<Self> {
        let way_out = settings.way_out.clone();
        let source = match settings.embeddings.clone() {
            Embeddings::Off => return None,
            Embeddings::Local { folder, hub_url } => {
                Source::Local(Local::new(folder, hub_url, settings, helper))
            }
            Embeddings::Openai { base_url, model, api_key } => {
                Source::Remote(Remote::new(Api::OpenAi, &base_url, &model, api_key, way_out))
            }
            Embeddings::Google { base_url, model, api_key } => {
                Source::Remote(Remote::new(Api::Google, &base_url, &model, api_key, way_out))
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

    /// The work, which may include a download, goes on without the caller until `stop`. If it
    /// succeeds, however late, `then` is given the number of dimensions.
    pub async fn query(
        self: &Arc<Self>,
        text: &str,
        deadline: Instant,
        stop: CancellationToken,
        then: impl FnOnce(usize) + Send + 'static,
    ) -> Result<Vec<f32>, String> {
        let deadline = self.patience(deadline)?;
        let (this, texts) = (self.clone(), [text.to_owned()]);
        let (answer, mut answered) = oneshot::channel();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let outcome = this.embed(&texts, Purpose::Query).await.map(|vectors| vectors.concat());
            if let Ok(vector) = &outcome {
                then(vector.len());
            }
            // Sent under the lock, so that the search cannot call it overdue once it is over.
            let mut health = lock(&this.health);
            health.record(outcome.as_ref().err());
            let _ = answer.send(outcome.map_err(|failure| failure.reason));
        }));
        loop {
            let look_at = deadline.min(Instant::now() + POLL);
            if let Ok(outcome) = timeout_at(look_at, &mut answered).await {
                return outcome.map_err(|_| "the embedder has stopped")?;
            }
            let hopeless = self.download().is_some_and(|pace| !pace.may_finish_by(deadline));
            let mut health = lock(&self.health);
            if (hopeless || Instant::now() >= deadline) && answered.is_empty() {
                health.overdue = true;
                return Err(self.excuse(&health));
            }
        }
    }

    /// Until when a search should wait for its query, or why it should not try.
    fn patience(&self, deadline: Instant) -> Result<Instant, String> {
        let (health, now) = (lock(&self.health), Instant::now());
        match &health.outage {
            _ if health.overdue => Err(self.excuse(&health)),
            Some((reason, retry_at)) if now < *retry_at => Err(reason.clone()),
            Some(_) => Ok(deadline.min(now + MOMENT)),
            None => Ok(deadline),
        }
    }

    /// Why a query is overdue.
    fn excuse(&self, health: &Health) -> String {
        match (self.download(), &health.outage, &self.source) {
            (Some(pace), ..) => {
                let share = 100 - pace.left * 100 / download::total_bytes();
                format!("the embedding model is being downloaded ({share}%)")
            }
            (None, Some((reason, _)), _) => reason.clone(),
            (None, None, Source::Local(_)) => "the embedding model is still starting".to_owned(),
            (None, None, Source::Remote(_)) => "the embedding provider is slow".to_owned(),
        }
    }

    fn download(&self) -> Option<Pace> {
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
        if failure.fault == Fault::Outage || self.failures > 1 {
            let retry_at = Instant::now() + backoff(self.failures, failure.retry_after);
            self.outage = Some((failure.reason.clone(), retry_at));
        }
    }
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, fault: Fault::Outage, retry_after: Duration::ZERO }
    }
}
