//! The back end of Planck's own server and command line. Any release may change it.

pub use planck_config::{
    CredentialRule, FileText, PromptFile, Proposal, ProviderInfo, RuleLayer, ScheduleSpec,
    SecretInfo, SecretSource, SettingScope, Stack, TeamDefinition,
};
pub use planck_protocol::board::{
    CheckRun, Comment, ConcernKind, Decision, DecisionKind, HistoryEntry, Proof, ProofLevel,
    RunKind, RunOutcome, Stage,
};
pub use planck_protocol::check::{Area, Check, CheckStatus};
pub use planck_protocol::git::{DiffPart, FileDiff};
pub use planck_sandbox::{claim_vault, prepare_mounts, probe_socket};
pub use planck_store::{RunStatus, ScheduleRun, StoreCopy, WebhookMessage, copy_store};
pub use planck_vault::AuditEntry;

pub use crate::autopilot::{
    AutopilotStatus, Decided, InterruptedRun, LastStop, LineComment, MergePlan, NewRun,
    PlannedCard, Preflight, ReviewRequest, RunInProgress, UnreadableSession, risk_order,
    run_limits,
};
pub use crate::batteries_server::serve_batteries;
pub use crate::board::{
    Bead, BeadEdit, Board, BoardError, Imported, NewBead, Status as BeadStatus, Work,
    board_mcp_tools,
};
pub use crate::budget::Budget;
pub use crate::doctor::{Doctor, LiveCheck};
pub use crate::facade::Backend;
pub use crate::forge::{Forge, ForgeStatus, Published, PullStatus, WaitingIssue};
pub use crate::guest::GuestTools;
pub use crate::inbox::{Inbox, Progress, RunReport, Waiting};
pub use crate::monitor::Monitor;
pub use crate::notifications::{Notifications, WebhookStatus};
pub use crate::schedules::{Schedule, Schedules};
pub use crate::session::{
    Command, Draft, MAX_ATTACHMENT_BYTES, MAX_PROMPT_BYTES, MessagePage, Receipt, SessionHit,
    SessionSearch, SlashCommand, Snapshot, Submission,
};
pub use crate::settings::{Connection, Defaults, ModelInfo, Settings, SkillVersion};
pub use crate::sidecars::{
    ArgumentCompletion, McpServer, McpServerState, McpServers, SIGN_IN_PAGE_NAME,
    SIGN_IN_TIME_LIMIT, SignInState,
};
pub use crate::usage::UsageReports;
