//! Teams of small agents, each with its own prompt, tools and model.
//!
//! A [`Team`] is started from what its [`Store`] holds, draws models and tools from its
//! [`Resources`], and reports what it does as [`Event`]s. This crate reads no configuration and
//! touches no file: `planck-headless` supplies those.
#![warn(missing_docs)]

mod agent;
mod approval;
mod autopilot;
mod caller_info;
mod consult;
mod event;
mod history;
mod hooks;
mod host;
mod masking;
mod notes;
mod prompt;
mod record;
mod resolve;
mod spec;
mod team;
mod text;
mod tool;
mod tool_list;
mod tools;
mod transcript;
mod unlisted;
mod worker;

pub use approval::{Decision, OpenApproval, Permission};
pub use async_trait::async_trait;
pub use autopilot::{
    Assignment, Autopilot, AutopilotHandle, AutopilotView, BeadOutcome, Briefing, Pause, RunLimits,
    RunOptions, RunSummary,
};
pub use caller_info::CallerInfo;
pub use consult::Consultant;
pub use event::{CompactionLevel, Event, EventKind, TurnOutcome};
pub use hooks::{HookTurn, Hooks};
pub use host::{CallReport, CallResult, ModelEntry, Resources, Store};
pub use planck_protocol::Actor;
pub use prompt::{Attachment, Prompt};
pub use record::{Command, Record, RecordKind};
pub use spec::{AgentSpec, ModelChoice};
pub use team::{
    AgentState, AgentStatus, NO_ANSWER, OpenQuestion, QueuedPrompt, Team, TeamError, TeamSetup,
    TeamState,
};
pub use tool::{
    Caller, Tool, ToolContext, ToolOutput, ToolRole, blocking_tool, ordered, read_only, tool,
};
pub use tools::{FOCUS_TOOLS, core_tools};
pub use transcript::{CallView, Role, TranscriptMessage};
pub use unlisted::{SEARCH_TOOLS, ToolGroup};
pub use worker::{TurnCause, TurnEnd, TurnStart, Worker};
