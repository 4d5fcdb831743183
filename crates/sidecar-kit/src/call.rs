//! What a tool is given, and what it gives back.

use std::fmt::Display;
use std::path::PathBuf;

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject};
use serde::Deserialize;
use serde_json::json;

use crate::Widget;

/// Escaped as JSON, text of this size still fits in the 16 MiB that rmcp accepts as one message.
const LARGEST_MAX_BYTES: usize = 2_000_000;

/// Who calls, as the harness says; a model cannot set these. The texts are empty when the caller
/// is a widget or some other MCP client.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Call {
    /// The session's id.
    pub session: String,
    /// The alias of its team.
    pub team: String,
    /// The agent's name.
    pub agent: String,
    /// The agent's type.
    pub role: String,
    /// The agent's id.
    pub agent_id: String,
    /// Whether it is its team's orchestrator. A side agent is not, whatever its type.
    pub leads: bool,
    /// Whether it may use or grant `bash`. The person at a widget may.
    pub may_run: bool,
    /// For `bd_done`: what the orchestrator or a person has asked it to do.
    pub task: String,
    /// For `bd_done`: the dollars that it has spent on that.
    pub task_cost: f64,
    /// Where the agent's relative paths start.
    pub root: Option<PathBuf>,
    /// The harness cuts a longer result.
    pub max_bytes: usize,
    /// Whether this tool replaces a built-in, to which it can [pass](Output::pass) the call.
    pub shadows: bool,
}

impl Default for Call {
    fn default() -> Self {
        let (session, team, agent, role, agent_id, task) = Default::default();
        let (leads, may_run, shadows, task_cost, root) = Default::default();
        Self {
            session,
            team,
            agent,
            role,
            agent_id,
            leads,
            may_run,
            task,
            task_cost,
            root,
            max_bytes: 50_000,
            shadows,
        }
    }
}

impl Call {
    pub(crate) fn from_meta(meta: Option<&serde_json::Value>) -> Result<Self, String> {
        let call = meta.map(serde_path_to_error::deserialize::<_, Self>).transpose();
        let call =
            call.map_err(|error| format!("The client sent a bad `planck/call`: {error}."))?;
        let call = call.unwrap_or_default();
        Ok(Self { max_bytes: call.max_bytes.min(LARGEST_MAX_BYTES), ..call })
    }
}

/// What a call gives the model. A string converts to a success, and a `Result` to either.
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
        output.meta.insert("planck/pass".into(), true.into());
        output
    }

    /// Offers `widget` to whoever watches the chat. The model never sees it.
    #[must_use]
    pub fn with_widget(mut self, widget: &Widget) -> Self {
        self.meta
            .insert("ui".into(), json!({"resourceUri": widget.uri(), "label": widget.title()}));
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
