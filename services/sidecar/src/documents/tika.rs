//! Asks a Tika server for a document's text.

use std::fmt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use reqwest::{Client, StatusCode, header};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::bytes::Bytes;

use super::MAX_TEXT_BYTES;
use super::child::Children;
use super::fault::Fault;
use crate::{blocking, http, lock};

const AT_ONCE: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(120);
/// After a timeout, so that the next pages of the document do not each wait as long.
const REST: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 5 * MAX_TEXT_BYTES;
pub const MAX_EMBEDDED: usize = 200;

pub struct Tika {
    url: String,
    client: OnceCell<Client>,
    places: Semaphore,
    timed_out: Mutex<Option<Instant>>,
}

/// Why Tika gave no text.
#[derive(Clone)]
pub enum Miss {
    Down(String),
    Refused,
    NoText,
}

impl Tika {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            client: OnceCell::new(),
            places: Semaphore::new(AT_ONCE),
            timed_out: Mutex::default(),
        }
    }

    pub async fn text(
        &self,
        name: &str,
        content: Bytes,
        children: &Children,
    ) -> Result<String, Miss> {
        let _place = self.places.acquire().await;
        let answer = self.ask(name, content).await?;
        children.extract("tika", &answer).await.map_err(|fault| match fault {
            Fault::ImageOnly => Miss::NoText,
            Fault::Stopped(why) => Miss::Down(why),
            _ => Miss::Refused,
        })
    }

    async fn ask(&self, name: &str, content: Bytes) -> Result<Vec<u8>, Miss> {
        let too_slow = || Miss::Down("it did not answer in time".to_owned());
        if lock(&self.timed_out).is_some_and(|when| when.elapsed() < REST) {
            return Err(too_slow());
        }
        let failed = |error: reqwest::Error| {
            if !error.is_timeout() {
                return Miss::Down(http::cause(&error));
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
            StatusCode::OK => {
                http::body(response, MAX_ANSWER_BYTES).await.map_err(failed)?.ok_or(Miss::Refused)
            }
            StatusCode::NO_CONTENT => Err(Miss::NoText),
            StatusCode::UNPROCESSABLE_ENTITY | StatusCode::PAYLOAD_TOO_LARGE => Err(Miss::Refused),
            status => Err(Miss::Down(format!("it answered {status}"))),
        }
    }

    async fn client(&self) -> Result<&Client, Miss> {
        // A proxy for the internet has no business seeing the user's documents.
        let build = || http::client().no_proxy().build().map_err(|error| http::cause(&error));
        self.client.get_or_try_init(|| blocking(build)).await.map_err(Miss::Down)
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

impl Miss {
    pub fn is_lasting(&self) -> bool {
        !matches!(self, Self::Down(_))
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down(why) => write!(formatter, "Tika failed ({why})"),
            Self::Refused => formatter.write_str("Tika could not parse it"),
            Self::NoText => formatter.write_str("Tika found no text in it"),
        }
    }
}
