//! The API's replies. They are spelled out here, apart from the libraries' types, because scripts
//! rely on each field.

use planck_headless::agent::{AgentState, OpenQuestion, QueuedPrompt, TeamState};
use planck_headless::{Planck, SessionInfo, StoredMessage, ai};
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
}

impl From<SessionInfo> for Session {
    fn from(SessionInfo { id, name, status, team, created_at, .. }: SessionInfo) -> Self {
        Self { id, name, status, team, created_at }
    }
}

#[derive(Serialize, ToSchema)]
pub struct SessionDetail {
    #[serde(flatten)]
    session: Session,
    busy: bool,
    agents: Vec<Agent>,
    queued: Vec<Queued>,
    questions: Vec<Question>,
    /// In US dollars.
    cost: f64,
}

impl SessionDetail {
    pub async fn of(
        planck: &Planck,
        session: &planck_headless::Session,
    ) -> Result<Self, planck_headless::Error> {
        let info = session.info().await?;
        let TeamState { busy, agents, queued, questions, cost, .. } = session.state().await?;
        let agents = agents.into_iter().map(
            |AgentState { id, name, role, status, usage, model, .. }| {
                let model = planck.model(&model).map(|entry| entry.id).ok();
                Agent { id, name, role, status, model, usage: usage.into() }
            },
        );
        let queued = queued.into_iter().map(Queued::from).collect();
        let questions = questions.into_iter().map(
            |OpenQuestion { id, agent_id, question, options, .. }| Question {
                id,
                agent_id,
                question,
                options,
            },
        );
        Ok(Self {
            session: info.into(),
            busy,
            agents: agents.collect(),
            queued,
            questions: questions.collect(),
            cost,
        })
    }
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
    usage: Usage,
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
        }
    }
}
