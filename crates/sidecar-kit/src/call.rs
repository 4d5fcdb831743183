//! What a tool is given, and what it gives back.

use std::fmt::Display;
use std::path::PathBuf;

use planck_protocol::call::{KnownFiles, SidecarCall, result_limit};
use planck_protocol::keys;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject};
use serde::Deserialize;
use serde_json::json;

use crate::Widget;

/// The caller's identity, which the harness sets and a model cannot. The strings are empty when the
/// caller is a widget or some other MCP client.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "SidecarCall")]
#[non_exhaustive]
pub struct Call {
    /// The session's id.
    pub session: String,
    /// The alias of the session's team.
    pub team: String,
    /// The agent's name.
    pub agent: String,
    /// The agent's type.
    pub role: String,
    /// The agent's id.
    pub agent_id: String,
    /// Whether the agent is its team's orchestrator. A side agent is not, whatever its type.
    pub leads: bool,
    /// Where the agent's relative paths start.
    pub root: Option<PathBuf>,
    /// The size limit of the result. The harness truncates a longer one.
    pub max_bytes: usize,
    /// Whether the agent's model can be shown images.
    pub images: bool,
    /// Whether this tool replaces a built-in, to which it can [pass](Output::pass) the call.
    pub shadows: bool,
    /// For a tool that replaces a built-in: whether the agent may use or grant `bash`. Always true
    /// for an action, since its caller is a person.
    pub may_run: bool,
    /// For a tool that replaces a built-in: what the orchestrator has asked the agent to do.
    pub task: String,
    /// The dollars that the agent has spent on `task`.
    pub task_cost: f64,
}

impl From<SidecarCall> for Call {
    fn from(sent: SidecarCall) -> Self {
        Self {
            session: sent.session.unwrap_or_default(),
            team: sent.team.unwrap_or_default(),
            agent: sent.agent.unwrap_or_default(),
            role: sent.role.unwrap_or_default(),
            agent_id: sent.agent_id.unwrap_or_default(),
            leads: sent.leads.unwrap_or_default(),
            root: sent.root.map(PathBuf::from),
            max_bytes: result_limit(sent.max_bytes),
            images: sent.images.unwrap_or(true),
            shadows: sent.shadows.unwrap_or_default(),
            may_run: sent.may_run.unwrap_or_default(),
            task: sent.task.unwrap_or_default(),
            task_cost: sent.task_cost.unwrap_or_default(),
        }
    }
}

impl Default for Call {
    fn default() -> Self {
        SidecarCall::default().into()
    }
}

impl Call {
    pub(crate) fn from_meta(meta: Option<&serde_json::Value>) -> Result<Self, String> {
        let Some(meta) = meta else { return Ok(Self::default()) };
        serde_path_to_error::deserialize(meta)
            .map_err(|error| format!("The client sent a bad `{}`: {error}.", keys::CALL))
    }
}

/// A tool's result, as the model sees it. A string converts to a success, and a `Result` to a
/// success or a failure.
#[derive(Clone, Debug)]
pub struct Output {
    text: String,
    is_error: bool,
    meta: JsonObject,
}

impl Output {
    /// A success.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: false, meta: JsonObject::new() }
    }

    /// A failure. Say what to try next.
    pub fn error(text: impl Display) -> Self {
        Self { is_error: true, ..Self::text(text.to_string()) }
    }

    /// Leaves the call to the built-in that this tool [replaces](Call::shadows).
    pub fn pass() -> Self {
        let mut output = Self::error("This tool does not handle that.");
        output.meta.insert(keys::PASS.into(), true.into());
        output
    }

    /// Offers `widget` to whoever watches the chat. The model never sees it.
    #[must_use]
    pub fn with_widget(mut self, widget: &Widget) -> Self {
        self.meta
            .insert("ui".into(), json!({"resourceUri": widget.uri(), "label": widget.title()}));
        self
    }

    /// Tells the harness which versions of files the agent has seen. Only for the bundled sidecar.
    #[doc(hidden)]
    #[must_use]
    pub fn with_files(mut self, files: &KnownFiles) -> Self {
        // A path that is not UTF-8 cannot be a JSON key.
        self.meta.extend(serde_json::to_value(files).map(|files| (keys::FILES.into(), files)));
        self
    }

    pub(crate) fn into_result(self) -> CallToolResult {
        let content = vec![ContentBlock::text(self.text)];
        let mut result = match self.is_error {
            true => CallToolResult::error(content),
            false => CallToolResult::success(content),
        };
        result.meta = Some(self.meta).filter(|meta| !meta.is_empty()).map(MetaObject);
        result
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl<T: Into<Output>, E: Display> From<Result<T, E>> for Output {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::error, Into::into)
    }
}
