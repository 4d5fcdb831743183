//! What a tool is given, and what it gives back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use planck_protocol::call::{WorkbenchCall, result_limit};
use planck_protocol::keys;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::files::known::Known;
use crate::path_policy::PathPolicy;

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
    pub path_policy: Arc<PathPolicy>,
    /// More environment variables for a command.
    pub env: BTreeMap<String, String>,
    /// The ports of localhost that are forwarded to the harness, if the call names them.
    pub forward: Option<Vec<u16>>,
    /// The files that the workbench's home is to have, if the call names them.
    pub home_files: Option<BTreeMap<PathBuf, String>>,
    pub known: Arc<Known>,
    pub stop: CancellationToken,
}

impl Call {
    /// Reads the request's `planck/call` entry, if it has one.
    pub fn new(
        meta: Option<&Value>,
        root: &Path,
        path_policy: Arc<PathPolicy>,
        stop: CancellationToken,
    ) -> Result<Self, Failure> {
        let meta: Option<WorkbenchCall> =
            serde_path_to_error::deserialize(meta.unwrap_or(&Value::Null))
                .map_err(|error| format!("The client sent a bad `{}`: {error}.", keys::CALL))?;
        let meta = meta.unwrap_or_default();
        Ok(Self {
            id: meta.id,
            root: meta.root.map_or_else(|| root.to_owned(), |given| root.join(given)),
            max_bytes: result_limit(meta.max_bytes),
            images: meta.images.unwrap_or(true),
            path_policy,
            env: meta.env,
            forward: meta.forward,
            home_files: meta.home_files,
            known: Arc::new(meta.known.into()),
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
