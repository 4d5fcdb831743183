//! Embeddings from a provider: OpenAI's `/embeddings`, or Google's `batchEmbedContents`.

use std::time::Duration;

use reqwest::header::{HeaderValue, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;

use super::embedder::{Failure, FailureKind, Purpose};
use crate::http::{self, WayOut};
use crate::{blocking, head};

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
    key: Option<String>,
    way_out: WayOut,
    client: OnceCell<Client>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(alias = "embeddings")]
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    #[serde(alias = "values")]
    embedding: Vec<f32>,
}

impl Remote {
    pub fn new(
        api: Api,
        base_url: &str,
        model: &str,
        key: Option<String>,
        way_out: WayOut,
    ) -> Self {
        let (url, model) = match api {
            Api::OpenAi => (format!("{base_url}/embeddings"), model.to_owned()),
            Api::Google => {
                let model = format!("models/{}", model.trim_start_matches("models/"));
                (format!("{base_url}/{model}:batchEmbedContents"), model)
            }
        };
        Self { api, url, model, key, way_out, client: OnceCell::new() }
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
        let way_out = self.way_out.clone();
        let build = || blocking(move || way_out.client()?.build().map_err(unreachable));
        let request = self.request(self.client.get_or_try_init(build).await?, texts, purpose)?;
        let response = request.send().await.map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let body = http::body(response, MAX_REPLY_BYTES).await.map_err(unreachable)?;
        let count = texts.len();
        let vectors = blocking(move || {
            body.and_then(|body| vectors(&body, count))
                .ok_or_else(|| "the embedding provider's reply has no usable vectors".to_owned())
        });
        Ok(vectors.await?)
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
        let (body, header, prefix) = match self.api {
            Api::OpenAi => {
                (json!({"model": self.model, "input": texts}), "authorization", "Bearer ")
            }
            Api::Google => {
                let requests = texts.iter().map(|text| {
                    json!({"model": self.model, "content": {"parts": [{"text": text}]}, "taskType": task})
                });
                (json!({"requests": requests.collect::<Vec<_>>()}), "x-goog-api-key", "")
            }
        };
        let request = client.post(&self.url).timeout(timeout).json(&body);
        let Some(key) = &self.key else { return Ok(request) };
        let mut value = HeaderValue::try_from(format!("{prefix}{key}"))
            .map_err(|_| "the embedding provider's key holds a character that no key has")?;
        value.set_sensitive(true);
        Ok(request.header(header, value))
    }
}

fn vectors(body: &[u8], count: usize) -> Option<Vec<Vec<f32>>> {
    let mut items = serde_json::from_slice::<Reply>(body).ok()?.data;
    items.sort_by_key(|item| item.index);
    let usable = |Embedding { embedding, .. }: &Embedding| {
        (1..=MAX_DIMENSIONS).contains(&embedding.len()) && embedding.iter().all(|x| x.is_finite())
    };
    (items.len() == count && items.iter().all(usable))
        .then(|| items.into_iter().map(|item| item.embedding).collect())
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
