//! Asks a Tika server for a document's text.

use std::fmt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use reqwest::{Client, StatusCode, header};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::bytes::Bytes;

use super::MAX_TEXT_BYTES;
use super::child::ExtractorPool;
use super::error::ExtractError;
use crate::{blocking, http, lock};

const MAX_AT_ONCE: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(120);
/// How long Tika is skipped after a timeout, so that reading the next pages does not time out
/// again.
const PAUSE_AFTER_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 5 * MAX_TEXT_BYTES;
pub const MAX_EMBEDDED: usize = 200;

pub struct Tika {
    url: String,
    client: OnceCell<Client>,
    slots: Semaphore,
    timed_out: Mutex<Option<Instant>>,
}

/// Why Tika gave no text.
#[derive(Clone)]
pub enum TikaFailure {
    Down(String),
    Refused,
    NoText,
}

impl Tika {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            client: OnceCell::new(),
            slots: Semaphore::new(MAX_AT_ONCE),
            timed_out: Mutex::default(),
        }
    }

    pub async fn text(
        &self,
        name: &str,
        content: Bytes,
        extractors: &ExtractorPool,
    ) -> Result<String, TikaFailure> {
        let _slot = self.slots.acquire().await;
        let answer = self.ask(name, content).await?;
        extractors.extract("tika", &answer).await.map_err(|error| match error {
            ExtractError::ImageOnly => TikaFailure::NoText,
            ExtractError::Stopped(why) => TikaFailure::Down(why),
            _ => TikaFailure::Refused,
        })
    }

    async fn ask(&self, name: &str, content: Bytes) -> Result<Vec<u8>, TikaFailure> {
        let too_slow = || TikaFailure::Down("it did not answer in time".to_owned());
        if lock(&self.timed_out).is_some_and(|when| when.elapsed() < PAUSE_AFTER_TIMEOUT) {
            return Err(too_slow());
        }
        let failed = |error: reqwest::Error| {
            if !error.is_timeout() {
                return TikaFailure::Down(http::cause(&error));
            }
            *lock(&self.timed_out) = Some(Instant::now());
            too_slow()
        };
        let client = self.client().await?;
        let send = |route: &str| {
            (client.put(format!("{}/rmeta/{route}", self.url)).timeout(TIMEOUT))
                .header(header::ACCEPT, "application/json")
                .header(header::CONTENT_DISPOSITION, disposition(name))
                .header("writeLimit", MAX_TEXT_BYTES)
                .header("maxEmbeddedResources", MAX_EMBEDDED)
                .body(content.clone())
                .send()
        };
        // Plain text is the second choice, as it has no pages, headings or tables.
        let mut response = send("xml").await.map_err(failed)?;
        if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
            response = send("text").await.map_err(failed)?;
        }
        match response.status() {
            StatusCode::OK => http::body(response, MAX_ANSWER_BYTES)
                .await
                .map_err(failed)?
                .ok_or(TikaFailure::Refused),
            StatusCode::NO_CONTENT => Err(TikaFailure::NoText),
            StatusCode::UNPROCESSABLE_ENTITY | StatusCode::PAYLOAD_TOO_LARGE => {
                Err(TikaFailure::Refused)
            }
            status => Err(TikaFailure::Down(format!("it answered {status}"))),
        }
    }

    async fn client(&self) -> Result<&Client, TikaFailure> {
        // The user's documents must not go through an internet proxy.
        let build = || http::client().no_proxy().build().map_err(|error| http::cause(&error));
        self.client.get_or_try_init(|| blocking(build)).await.map_err(TikaFailure::Down)
    }
}

/// Tika uses only the extension, and the rest of a name could break the header.
fn disposition(name: &str) -> String {
    let extension = Path::new(name).extension().and_then(|extension| extension.to_str());
    match extension.filter(|it| it.len() <= 8 && it.chars().all(|c| c.is_ascii_alphanumeric())) {
        Some(extension) => format!("attachment; filename=document.{extension}"),
        None => "attachment; filename=document".to_owned(),
    }
}

impl TikaFailure {
    pub fn is_permanent(&self) -> bool {
        !matches!(self, Self::Down(_))
    }
}

impl fmt::Display for TikaFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down(why) => write!(formatter, "Tika failed ({why})"),
            Self::Refused => formatter.write_str("Tika could not parse it"),
            Self::NoText => formatter.write_str("Tika found no text in it"),
        }
    }
}
