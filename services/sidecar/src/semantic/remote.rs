//! Embeddings from a provider: OpenAI's `/embeddings`, or Google's `batchEmbedContents`.

use std::path::PathBuf;
use std::time::Duration;

use planck_sidecar_kit::meter::Meter;
use reqwest::header::{HeaderValue, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::embedder::{Failure, FailureKind, Purpose};
use crate::http::{self, WayOut};
use crate::settings::RemoteEmbeddings;
use crate::{Settings, blocking, head};

const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
const BATCH_TIMEOUT: Duration = Duration::from_secs(180);
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_DIMENSIONS: usize = 8_192;
/// A text no longer than this is not refused for its length.
const SHORT_TEXT_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub enum Api {
    OpenAi,
    Google,
}

pub struct Remote {
    api: Api,
    url: String,
    model: String,
    api_version: Option<String>,
    headers: Vec<(String, String)>,
    origin: String,
    /// In dollars per million tokens.
    price: f64,
    state_dir: PathBuf,
    way_out: WayOut,
    client: OnceCell<Client>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(alias = "embeddings")]
    data: Vec<Embedding>,
    #[serde(default, alias = "usageMetadata")]
    usage: Value,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    #[serde(alias = "values")]
    embedding: Vec<f32>,
}

impl Remote {
    pub fn new(api: Api, remote: RemoteEmbeddings, settings: &Settings) -> Self {
        let RemoteEmbeddings { base_url, model, api_version, headers, origin, price } = remote;
        let (url, model) = match api {
            Api::OpenAi => (format!("{base_url}/embeddings"), model),
            Api::Google => {
                let model = format!("models/{}", model.trim_start_matches("models/"));
                (format!("{base_url}/{model}:batchEmbedContents"), model)
            }
        };
        let (state_dir, way_out) = (settings.state_dir.clone(), settings.way_out());
        let price = price.unwrap_or(0.0);
        let client = OnceCell::new();
        Self { api, url, model, api_version, headers, origin, price, state_dir, way_out, client }
    }

    /// Identifies the model. It includes the URL, because a local server may give any model any
    /// name.
    pub fn identity(&self) -> String {
        format!("{} {}", self.url, self.model)
    }

    /// If a single text is refused, it is halved and sent again, since no API says how much its
    /// model takes.
    pub async fn embed(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<Vec<f32>>, Failure> {
        let mut texts = texts.to_vec();
        loop {
            match (self.post(&texts, purpose).await, &mut texts[..]) {
                (Err(Failure { kind: FailureKind::Input, .. }), [text])
                    if text.len() > SHORT_TEXT_BYTES =>
                {
                    *text = head(text, text.len() / 2);
                }
                (outcome, _) => return outcome,
            }
        }
    }

    async fn post(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<Vec<f32>>, Failure> {
        self.check_budget().await?;
        let way_out = self.way_out.clone();
        let build = || blocking(move || way_out.client()?.build().map_err(unreachable));
        let request = self.request(self.client.get_or_try_init(build).await?, texts, purpose)?;
        let response = request.send().await.map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let body = http::body(response, MAX_REPLY_BYTES).await.map_err(unreachable);
        let estimate = texts.iter().map(|text| text.len().div_ceil(4) as u64).sum();
        let (count, price) = (texts.len(), self.price);
        let (state_dir, origin) = (self.state_dir.clone(), self.origin.clone());
        let vectors = blocking(move || {
            let reply = body.map(|body| serde_json::from_slice::<Reply>(&body?).ok());
            // The provider has accepted the request, so it charges even for a reply that is lost.
            let tokens = reply.iter().flatten().find_map(Reply::tokens).unwrap_or(estimate);
            let mut meter = Meter::open(&state_dir).map_err(uncounted)?;
            meter.reading.add(&origin, tokens, tokens as f64 * price / 1e6);
            meter.save().map_err(uncounted)?;
            let vectors = reply?.and_then(|reply| reply.vectors(count));
            vectors.ok_or_else(|| "the embedding provider's reply has no usable vectors".to_owned())
        });
        Ok(vectors.await?)
    }

    async fn check_budget(&self) -> Result<(), String> {
        let (state_dir, is_free) = (self.state_dir.clone(), self.price == 0.0);
        blocking(move || {
            match !is_free && Meter::open(&state_dir).map_err(uncounted)?.reading.is_used_up() {
                true => Err("the workspace's `budget.daily_usd` is used up".to_owned()),
                false => Ok(()),
            }
        })
        .await
    }

    fn request(
        &self,
        client: &Client,
        texts: &[&str],
        purpose: Purpose,
    ) -> Result<RequestBuilder, String> {
        let (timeout, task) = match purpose {
            Purpose::Query => (QUERY_TIMEOUT, "RETRIEVAL_QUERY"),
            Purpose::FewPassages | Purpose::Backlog => (BATCH_TIMEOUT, "RETRIEVAL_DOCUMENT"),
        };
        let body = match self.api {
            Api::OpenAi => json!({"model": self.model, "input": texts}),
            Api::Google => {
                let requests = texts.iter().map(|text| {
                    json!({"model": self.model, "content": {"parts": [{"text": text}]}, "taskType": task})
                });
                json!({"requests": requests.collect::<Vec<_>>()})
            }
        };
        let mut request = client.post(&self.url).timeout(timeout).json(&body);
        if let Some(version) = &self.api_version {
            request = request.query(&[("api-version", version)]);
        }
        self.headers.iter().try_fold(request, |request, (name, value)| {
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| "the embedding provider's key holds a character that no key has")?;
            value.set_sensitive(true);
            Ok(request.header(name, value))
        })
    }
}

impl Reply {
    fn tokens(&self) -> Option<u64> {
        let names = ["prompt_tokens", "total_tokens", "promptTokenCount"];
        names.iter().find_map(|name| self.usage[name].as_u64().filter(|count| *count > 0))
    }

    fn vectors(self, count: usize) -> Option<Vec<Vec<f32>>> {
        let mut items = self.data;
        items.sort_by_key(|item| item.index);
        let usable = |Embedding { embedding, .. }: &Embedding| {
            (1..=MAX_DIMENSIONS).contains(&embedding.len())
                && embedding.iter().all(|x| x.is_finite())
        };
        (items.len() == count && items.iter().all(usable))
            .then(|| items.into_iter().map(|item| item.embedding).collect())
    }
}

fn uncounted(error: std::io::Error) -> String {
    format!("the cost of embeddings cannot be counted ({error})")
}

/// The body is never shown: providers quote the key in it.
async fn refusal(response: Response) -> Failure {
    let status = response.status().as_u16();
    let seconds = response.headers().get(RETRY_AFTER).and_then(|v| v.to_str().ok()?.parse().ok());
    let body = http::body(response, MAX_ERROR_BYTES).await.ok().flatten().unwrap_or_default();
    let says = |words: &str| memchr::memmem::find(&body, words.as_bytes()).is_some();
    // Google answers 400 to a bad key, and llama.cpp answers 500 to a long text.
    let (kind, problem) = match status {
        401 | 403 => (FailureKind::Outage, "refused the key"),
        400 if says("API key") => (FailureKind::Outage, "refused the key"),
        400 | 413 | 422 => (FailureKind::Input, "refused the request"),
        500 if says("too large") => (FailureKind::Input, "refused the request"),
        300..400 => (FailureKind::Outage, "redirects, so its base_url needs changing"),
        404 => (FailureKind::Outage, "does not have the model"),
        429 => (FailureKind::Outage, "is limiting requests"),
        _ => (FailureKind::Outage, "failed"),
    };
    Failure {
        reason: format!("the embedding provider {problem} (HTTP {status})"),
        kind,
        retry_after: Duration::from_secs(seconds.unwrap_or(0)),
    }
}

fn unreachable(error: reqwest::Error) -> String {
    format!("the embedding provider cannot be reached ({})", http::cause(&error.without_url()))
}
