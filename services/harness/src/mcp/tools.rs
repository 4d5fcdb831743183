//! What a calling agent is told of the tools. Field comments become descriptions.

use planck_headless::ai::ToolSpec;
use planck_sidecar_kit::schema;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;

pub const LIST_TEAMS: &str = "list_teams";
pub const LIST_SESSIONS: &str = "list_sessions";
pub const START: &str = "start_session";
pub const SEND: &str = "send_prompt";
pub const WAIT: &str = "wait_for_result";
pub const ABORT: &str = "abort_session";

const READS: bool = true;
const WRITES: bool = false;

/// The sidecar's tools with new descriptions, since its own assume an agent inside Planck.
#[rustfmt::skip]
const BATTERIES: [(&str, bool, &str); 7] = [
    ("search_workspace", READS, "Search the workspace's files and documents, by keyword and meaning."),
    ("session_search", READS, "Search the conversations of all sessions."),
    ("bd_list", READS, "List the tasks (beads) on the board that people and teams share."),
    ("bd_get", READS, "Read one task on the board."),
    ("bd_create", WRITES, "Add a task to the board. A `check` is taken only where commands run without approval."),
    ("bd_claim", WRITES, "Take a task on the board, so that no team starts on it."),
    ("bd_done", WRITES, "Close a finished task. One that has a check is closed only by a team or a person."),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// For older ones: the last session_id that you were given
    pub before: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// An alias from list_teams; the default team if absent
    pub team: Option<String>,
    /// What people see in the list of sessions
    pub name: Option<String>,
    /// A model from list_teams, for the agents that name none
    pub model: Option<String>,
    /// off, low, medium, high or max
    pub effort: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sending {
    pub session_id: String,
    /// The whole task: the team cannot see your conversation
    pub text: String,
    /// Any label. A session takes the same text again only under a new key
    pub key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub session_id: String,
    /// How long to wait: 40 if absent, 3600 at most, and 0 only looks
    pub seconds: Option<u32>,
    /// Go on waiting while a person decides on an approval
    #[serde(default)]
    pub past_approvals: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    pub session_id: String,
}

pub fn is_battery(tool: &str) -> bool {
    BATTERIES.iter().any(|(name, ..)| *name == tool)
}

pub fn all(batteries: &[ToolSpec]) -> Vec<Tool> {
    let send = "Give a session's team a prompt, or the answer to its question. Returns once that is \
        stored; then call wait_for_result. Safe to repeat if the reply was lost.";
    let wait = "Wait for a session's team, and give its status, answer and cost. The status is done, \
        failed, interrupted, idle, question (answer with send_prompt), approval (only a person can \
        decide) or working (call this again). Safe to repeat; giving up does not stop the team.";
    let mut tools = vec![
        tool(
            LIST_TEAMS,
            READS,
            "List the teams with their members, and the models.",
            schema::<Nothing>(),
        ),
        tool(LIST_SESSIONS, READS, "List the latest sessions, newest first.", schema::<Listing>()),
        tool(START, WRITES, "Start a session: one conversation with one team.", schema::<Start>()),
        tool(SEND, WRITES, send, schema::<Sending>()),
        // Waiting is not read-only: it resumes a turn that was left unfinished.
        tool(WAIT, WRITES, wait, schema::<Wait>()),
        tool(
            ABORT,
            WRITES,
            "Stop all of a session's agents. The session can go on later.",
            schema::<Which>(),
        ),
    ];
    tools.extend(BATTERIES.into_iter().filter_map(|(name, reads, about)| {
        let spec = batteries.iter().find(|spec| spec.name == name)?;
        Some(tool(name, reads, about, spec.parameters.as_object()?.clone()))
    }));
    tools
}

fn tool(name: &'static str, reads: bool, about: &'static str, schema: JsonObject) -> Tool {
    Tool::new(name, about, schema).annotate(ToolAnnotations::new().read_only(reads))
}
