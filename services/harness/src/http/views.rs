//! The API's replies. They are spelled out here, apart from the libraries' types, because scripts
//! rely on each field.

use planck_headless::agent::{
    self, AgentState, OpenApproval, OpenQuestion, QueuedPrompt, TeamState,
};
use planck_headless::unstable::{Backend, SessionHit};
use planck_headless::{Error, SessionInfo, StoredMessage, ai};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Done {
    ok: bool,
}

impl Done {
    pub const OK: Self = Self { ok: true };
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    id: String,
    name: String,
    /// `active` or `closed`.
    #[schema(value_type = String)]
    status: planck_headless::SessionStatus,
    team: String,
    #[schema(format = DateTime)]
    created_at: String,
    /// In a search, a line around the match.
    #[serde(skip_serializing_if = "Option::is_none")]
    excerpt: Option<String>,
}

impl From<SessionHit> for Session {
    fn from(SessionHit { session, excerpt, .. }: SessionHit) -> Self {
        Self { excerpt: Some(excerpt), ..session.into() }
    }
}

impl From<SessionInfo> for Session {
    fn from(SessionInfo { id, name, status, team, created_at, .. }: SessionInfo) -> Self {
        Self { id, name, status, team, created_at, excerpt: None }
    }
}

#[derive(Serialize, ToSchema)]
pub struct SessionDetail {
    #[serde(flatten)]
    session: Session,
    busy: bool,
    /// Null unless it is on, or still has beads.
    autopilot: Option<Autopilot>,
    agents: Vec<Agent>,
    /// The subagents and workers that have left.
    departed: Vec<Agent>,
    queued: Vec<Queued>,
    questions: Vec<Question>,
    approvals: Vec<Approval>,
    /// In US dollars.
    cost: f64,
    budget: Budget,
}

impl SessionDetail {
    pub async fn of(planck: &Backend, session: &planck_headless::Session) -> Result<Self, Error> {
        Self::with(planck, session, session.state().await?).await
    }

    pub async fn with(
        planck: &Backend,
        session: &planck_headless::Session,
        state: TeamState,
    ) -> Result<Self, Error> {
        let describe = |agents: Vec<AgentState>| {
            agents.into_iter().map(|agent| Agent::of(planck, agent)).collect()
        };
        let planck_headless::unstable::Budget { session_usd, daily_usd, spent_today, .. } =
            planck.budget().await?;
        Ok(Self {
            session: session.info().await?.into(),
            busy: state.busy,
            autopilot: state.autopilot.map(Autopilot::from),
            agents: describe(state.agents),
            departed: describe(state.departed),
            queued: state.queued.into_iter().map(Queued::from).collect(),
            questions: state.questions.into_iter().map(Question::from).collect(),
            approvals: state.approvals.into_iter().map(Approval::from).collect(),
            cost: state.cost,
            budget: Budget { session_usd, daily_usd, spent_today },
        })
    }
}

#[derive(Serialize, ToSchema)]
struct Autopilot {
    /// Whether it takes new beads.
    enabled: bool,
    /// Whether it waits for new beads when none is ready.
    stay_on: bool,
    /// Null unless it waits out an outage.
    paused: Option<Paused>,
    assignments: Vec<Assignment>,
}

#[derive(Serialize, ToSchema)]
pub struct Paused {
    /// When the model is next tried, in RFC 3339.
    until: String,
    /// The provider's last error.
    reason: String,
}

impl From<&agent::Pause> for Paused {
    fn from(pause: &agent::Pause) -> Self {
        Self { until: pause.until.to_string(), reason: pause.reason.clone() }
    }
}

#[derive(Serialize, ToSchema)]
struct Assignment {
    agent_id: String,
    bead: String,
}

impl From<agent::Autopilot> for Autopilot {
    fn from(run: agent::Autopilot) -> Self {
        let view = |agent::Assignment { agent_id, bead, .. }| Assignment { agent_id, bead };
        Self {
            enabled: run.enabled,
            stay_on: run.stays_on,
            paused: run.next_pause_to_end().map(Paused::from),
            assignments: run.assignments.into_iter().map(view).collect(),
        }
    }
}

/// In US dollars. A limit that is not set is null.
#[derive(Serialize, ToSchema)]
struct Budget {
    session_usd: Option<f64>,
    daily_usd: Option<f64>,
    /// In this workspace, since midnight UTC.
    spent_today: f64,
}

#[derive(Serialize, ToSchema)]
struct Agent {
    id: String,
    name: String,
    #[serde(rename = "type")]
    role: String,
    /// `idle`, `working` or `waiting`.
    #[schema(value_type = String)]
    status: planck_headless::agent::AgentStatus,
    /// Null while its model cannot be used.
    model: Option<String>,
    /// Null if none is set, and its model is not known to reason.
    #[schema(value_type = Option<String>)]
    effort: Option<ai::Effort>,
    usage: Usage,
    context: Context,
}

impl Agent {
    fn of(planck: &Backend, agent: AgentState) -> Self {
        let AgentState { id, name, role, status, usage, context_tokens, model, .. } = agent;
        let entry = planck.model(&model).ok();
        let window = entry.as_ref().and_then(|entry| entry.model.known_context_window());
        let context = Context { used: context_tokens, window };
        Self {
            id,
            name,
            role,
            status,
            effort: entry.as_ref().and_then(|entry| entry.model.effort()),
            model: entry.map(|entry| entry.id),
            usage: usage.into(),
            context,
        }
    }
}

/// In tokens.
#[derive(Serialize, ToSchema)]
struct Context {
    used: u64,
    /// Null until it is known.
    window: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
    cost: f64,
}

impl From<ai::Usage> for Usage {
    fn from(ai::Usage { input_tokens, output_tokens, cached_tokens, cost, .. }: ai::Usage) -> Self {
        Self { input_tokens, output_tokens, cached_tokens, cost }
    }
}

/// A question that waits for a person.
#[derive(Serialize, ToSchema)]
struct Question {
    id: String,
    agent_id: String,
    question: String,
    options: Vec<String>,
}

impl From<OpenQuestion> for Question {
    fn from(OpenQuestion { id, agent_id, question, options, .. }: OpenQuestion) -> Self {
        Self { id, agent_id, question, options }
    }
}

/// A call that has not started, and waits for a person.
#[derive(Serialize, ToSchema)]
struct Approval {
    id: String,
    agent_id: String,
    call_id: String,
    name: String,
    args: Value,
    reason: String,
}

impl From<OpenApproval> for Approval {
    fn from(OpenApproval { id, agent_id, call_id, name, args, reason, .. }: OpenApproval) -> Self {
        Self { id, agent_id, call_id, name, args, reason }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Attachment {
    /// In the workspace.
    path: String,
    name: String,
    /// Whether a model that takes images is shown it.
    image: bool,
}

impl From<agent::Attachment> for Attachment {
    fn from(agent::Attachment { path, name, image, .. }: agent::Attachment) -> Self {
        Self { path, name, image }
    }
}

/// A prompt that has not joined the conversation yet.
#[derive(Serialize, ToSchema)]
pub struct Queued {
    id: String,
    text: String,
}

impl From<QueuedPrompt> for Queued {
    fn from(QueuedPrompt { id, text, .. }: QueuedPrompt) -> Self {
        Self { id, text }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Message {
    id: u64,
    #[schema(format = DateTime)]
    created_at: String,
    agent_id: String,
    /// `user`, `assistant`, `tool` or `notice`.
    #[schema(value_type = String)]
    role: planck_headless::agent::Role,
    text: String,
    /// The teammate that sent it, or the tool that gave it.
    name: Option<String>,
    thinking: String,
    tool_calls: Vec<ToolCall>,
    /// The call that a tool answers.
    call_id: Option<String>,
    error: bool,
    /// The widget that a tool offers: `sidecar`, `uri`, `label` and perhaps `data`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    ui: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<Attachment>,
    /// True for the summary that stands in for earlier messages.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    summary: bool,
}

#[derive(Serialize, ToSchema)]
struct ToolCall {
    id: String,
    name: String,
    args: Value,
}

impl From<StoredMessage> for Message {
    fn from(StoredMessage { id, created_at, message, .. }: StoredMessage) -> Self {
        let calls = message.tool_calls.into_iter().map(|call| ToolCall {
            id: call.id,
            name: call.name,
            args: call.args,
        });
        Self {
            id,
            created_at,
            agent_id: message.agent_id,
            role: message.role,
            text: message.text,
            name: message.name,
            thinking: message.thinking,
            tool_calls: calls.collect(),
            call_id: message.call_id,
            error: message.error,
            ui: message.ui,
            attachments: message.attachments.into_iter().map(Attachment::from).collect(),
            summary: message.summary,
        }
    }
}
