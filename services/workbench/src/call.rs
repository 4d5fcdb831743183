//! What a tool is given, and what it gives back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::files::known::Known;
use crate::reach::Reach;

const DEFAULT_MAX_BYTES: usize = 50_000;
/// Escaped as JSON, text of this size still fits in the 16 MiB that rmcp accepts as one message.
const LARGEST_MAX_BYTES: usize = 2_000_000;

pub const INTERRUPTED: &str =
    "The call was interrupted before it finished and may have had effects.";
pub const NOT_STARTED: &str = "The call was stopped in time and was not started. Nothing changed.";

/// The settings of one tool call.
#[derive(Clone)]
pub struct Call {
    pub id: Option<String>,
    pub root: PathBuf,
    /// The most text that the result may hold, markers included.
    pub max_bytes: usize,
    pub images: bool,
    pub reach: Arc<Reach>,
    /// More variables for a command.
    pub env: BTreeMap<String, String>,
    /// The ports of localhost that are to lead to the harness, if the call names them.
    pub forward: Option<Vec<u16>>,
    pub known: Arc<Known>,
    pub stop: CancellationToken,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallMeta {
    id: Option<String>,
    root: Option<PathBuf>,
    max_bytes: Option<usize>,
    images: Option<bool>,
    env: BTreeMap<String, String>,
    forward: Option<Vec<u16>>,
    known: Known,
}

impl Call {
    /// Reads the request's `planck/call` entry, if it has one.
    pub fn new(
        meta: Option<&Value>,
        root: &Path,
        reach: Arc<Reach>,
        stop: CancellationToken,
    ) -> Result<Self, Failure> {
        let meta: Option<CallMeta> = serde_path_to_error::deserialize(meta.unwrap_or(&Value::Null))
            .map_err(|error| format!("The client sent a bad `planck/call`: {error}."))?;
        let meta = meta.unwrap_or_default();
        Ok(Self {
            id: meta.id,
            root: meta.root.map_or_else(|| root.to_owned(), |given| root.join(given)),
            max_bytes: meta.max_bytes.unwrap_or(DEFAULT_MAX_BYTES).min(LARGEST_MAX_BYTES),
            images: meta.images.unwrap_or(true),
            reach,
            env: meta.env,
            forward: meta.forward,
            known: Arc::new(meta.known),
            stop,
        })
    }
}

pub enum Reply {
    Text(String),
    Image { caption: String, mime_type: &'static str, base64: String },
    JobStarted { text: String, id: String },
    JobEnded { text: String, stopped: bool },
}

/// A failed call, in words that tell the model what to try next.
pub struct Failure(pub String);

pub type Outcome = Result<Reply, Failure>;

impl Failure {
    pub fn crashed() -> Self {
        "The tool crashed and may have had effects. Check what it did, then try another way.".into()
    }
}

impl<T: Into<String>> From<T> for Failure {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

/// Runs file work off the runtime's thread.
pub async fn blocking(work: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Failure::crashed()))
}
