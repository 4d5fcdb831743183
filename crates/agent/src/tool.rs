//! Tools: what an agent can do besides talk.

use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use planck_ai::{Content, Model, ToolSpec, Usage};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::record::Entry;
use crate::team::{Link, ShutdownGuard};
use crate::{EventKind, Resources};

/// Something that a model can call. For most, [`tool`] or [`blocking_tool`] is enough.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, description and schema.
    fn spec(&self) -> &ToolSpec;

    /// Whether it waits for the calls before it in a reply, and holds back those after it. Other
    /// calls run in parallel.
    fn is_ordered(&self) -> bool {
        false
    }

    /// Whether it changes nothing. Only such tools are open to an exploring subagent, and to a
    /// worker whose plan is not approved yet.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Runs it. Once [`ToolContext::interrupted`], it has a second to say how far it got before it
    /// is dropped. A panic becomes an error result.
    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput;
}

/// Which members of a team may have a tool. A subagent is given only `Ordinary` ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolRole {
    /// Any agent that lists it, or is granted it.
    #[default]
    Ordinary,
    /// Only the lead.
    LeadOnly,
    /// Any teammate. The lead may grant it without having it.
    Teamwork,
    /// As `Teamwork`, and it reports a task as finished. An agent need say nothing after calling
    /// it, and autopilot gives tasks to the workers that have it.
    FinishesTask,
}

impl ToolRole {
    pub(crate) fn is_always_grantable(self) -> bool {
        matches!(self, Self::Teamwork | Self::FinishesTask)
    }
}

/// Who makes a call. The harness fills this in; a model cannot.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caller {
    /// The team's id, which is that of its session.
    pub session: String,
    /// The agent's id.
    pub agent_id: String,
    /// The agent's name.
    pub name: String,
    /// The agent's type.
    pub role: String,
    /// Where its relative paths start, if that is not the workspace.
    pub root: Option<String>,
}

/// What a tool is told about one call, and its access to the team.
#[derive(Clone)]
#[non_exhaustive]
pub struct ToolContext {
    /// The agent that makes the call.
    pub caller: Caller,
    /// Text beyond this is cut from the middle of the result.
    pub max_bytes: usize,
    /// Whether the model is shown images.
    pub takes_images: bool,
    /// Identifies this call among all of its agent's calls, across restarts. `call_id` cannot,
    /// because providers reuse ids.
    pub(crate) key: String,
    pub(crate) call_id: String,
    pub(crate) cancel: CancellationToken,
    pub(crate) link: Link,
    pub(crate) guard: ShutdownGuard,
    pub(crate) resources: Arc<dyn Resources>,
}

impl ToolContext {
    /// Resolves when the turn is interrupted.
    pub async fn interrupted(&self) {
        self.cancel.cancelled().await;
    }

    /// Sends the team's listeners a `notice` event, and returns once it is stored. No model sees
    /// it.
    pub async fn notify(&self, text: String) {
        let agent = self.caller.agent_id.clone();
        let _ = self.link.ask(move |team| team.emit(&agent, EventKind::Notice { text })).await;
    }

    /// For a tool that is about to spend money: fails if the team's budget, or that of the
    /// caller's bead, is used up.
    pub async fn check_budget(&self) -> Result<(), String> {
        self.link.check_budget(&self.caller.agent_id).await
    }

    /// Counts the tool's own use of `model` against the budget, and reports it as `side_usage`.
    pub async fn spend(&self, purpose: &str, model: &Model, usage: Usage) {
        let _ = self.link.spend(&self.caller.agent_id, purpose, model, usage).await;
    }
}

/// What a call gives the model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolOutput {
    /// Text and images.
    pub content: Vec<Content>,
    /// Whether the call failed.
    pub is_error: bool,
    /// Content for people and never for the model: the `ui` of the `tool_end` event.
    pub ui: Option<Value>,
    /// An entry to store with the result, from a tool that changes its caller's context.
    pub(crate) effect: Option<Entry>,
    pub(crate) instructions: Vec<String>,
}

impl ToolOutput {
    /// Any content, as a success or a failure.
    pub fn new(content: Vec<Content>, is_error: bool) -> Self {
        Self { content, is_error, ui: None, effect: None, instructions: Vec::new() }
    }

    /// A success.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(vec![Content::Text(text.into())], false)
    }

    /// A failure. Say what to try next.
    pub fn error(text: impl Display) -> Self {
        Self::new(vec![Content::Text(text.to_string())], true)
    }

    /// Adds instructions that hold where the call has worked. The agent gets each as a message after
    /// the results of the round, unless its context has that message already.
    pub fn with_instructions(self, instructions: Vec<String>) -> Self {
        Self { instructions, ..self }
    }

    pub(crate) fn crashed() -> Self {
        Self::error("The tool crashed. It may have had effects.")
    }

    pub(crate) fn stopped() -> Self {
        Self::error("Interrupted while running. It may have had effects.")
    }
}

impl<T: Into<String>, E: Display> From<Result<T, E>> for ToolOutput {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::error, Self::text)
    }
}

/// A tool from an async function. The type of its argument gives the schema, with that type's
/// field comments as descriptions. An interrupt drops its future.
pub fn tool<A, F, R>(name: &str, description: &str, run: F) -> Arc<dyn Tool>
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: Fn(A, ToolContext) -> R + Send + Sync + 'static,
    R: Future<Output: Into<ToolOutput>> + Send + 'static,
{
    Arc::new(FnTool {
        spec: ToolSpec::new(name, description, schema::<A>()),
        run,
        arguments: PhantomData,
    })
}

/// `tool`, marked as [changing nothing](Tool::is_read_only).
pub fn read_only(tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
    Arc::new(Marked { ordered: tool.is_ordered(), read_only: true, tool })
}

/// `tool`, marked as [running in call order](Tool::is_ordered).
pub fn ordered(tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
    Arc::new(Marked { ordered: true, read_only: tool.is_read_only(), tool })
}

/// As [`tool`], from a function that blocks. It runs on a thread of its own, which an interrupt
/// leaves to finish.
pub fn blocking_tool<A, F, R>(name: &str, description: &str, run: F) -> Arc<dyn Tool>
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: Fn(A, ToolContext) -> R + Send + Sync + 'static,
    R: Into<ToolOutput>,
{
    let run = Arc::new(run);
    tool(name, description, move |arguments, context| {
        let run = run.clone();
        async move {
            let thread = tokio::task::spawn_blocking(move || run(arguments, context).into());
            thread.await.unwrap_or_else(|_| ToolOutput::crashed())
        }
    })
}

struct Marked {
    tool: Arc<dyn Tool>,
    ordered: bool,
    read_only: bool,
}

#[async_trait]
impl Tool for Marked {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    fn is_ordered(&self) -> bool {
        self.ordered
    }

    fn is_read_only(&self) -> bool {
        self.read_only
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        self.tool.call(arguments, context).await
    }
}

struct FnTool<A, F> {
    spec: ToolSpec,
    run: F,
    arguments: PhantomData<fn(A)>,
}

#[async_trait]
impl<A, F, R> Tool for FnTool<A, F>
where
    A: DeserializeOwned + Send + 'static,
    F: Fn(A, ToolContext) -> R + Send + Sync + 'static,
    R: Future<Output: Into<ToolOutput>> + Send + 'static,
{
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        let arguments = match serde_path_to_error::deserialize(arguments) {
            Ok(arguments) => arguments,
            Err(error) => return ToolOutput::error(format!("Bad arguments: {error}")),
        };
        let cancel = context.cancel.clone();
        let finished = cancel.run_until_cancelled((self.run)(arguments, context)).await;
        finished.map_or_else(ToolOutput::stopped, Into::into)
    }
}

/// The JSON Schema of `A`, in the subset that every provider accepts. Keywords that cost tokens and
/// tell a model nothing are removed.
fn schema<A: JsonSchema>() -> Value {
    let trim = RecursiveTransform(|schema: &mut Schema| {
        for noise in ["title", "format", "default"] {
            schema.remove(noise);
        }
        if let Some(Value::Array(types)) = schema.get("type")
            && let [only, null] = &types[..]
            && null == "null"
        {
            schema.insert("type".to_owned(), only.clone());
        }
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    });
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut root = settings.with_transform(trim).into_generator().into_root_schema_for::<A>();
    root.remove("description");
    root.ensure_object().entry("properties").or_insert_with(|| serde_json::json!({}));
    root.to_value()
}
