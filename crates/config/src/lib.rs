//! A workspace and all that is configured for it: settings, teams, skills, commands and secrets.
//!
//! [`Workspace`] says where the files are. [`Project`] reads them into a [`ConfigSnapshot`], and
//! again whenever they are about to be used. This crate is internal to Planck: only what
//! `planck-headless` re-exports at its root is stable.

mod app_secrets;
mod config;
mod cron;
mod editable;
mod error;
pub mod files;
mod folder;
mod loader;
mod paths;
pub mod private;
mod project;
mod proposals;
pub mod restrictions;
mod schedule;
mod scope;
mod secret_store;
mod secrets;
mod sign_ins;
mod stack;
mod util;
mod workspace;

pub use app_secrets::{
    AppSecrets, Cover, Covers, PendingCall, covers_of, read_plain, replace_in_place,
};
pub use config::budget::DEFAULT_DAILY_USD;
pub use config::permissions::Level;
pub use config::schedules::{Format, Webhook, WebhookEvent};
pub use config::{
    Address, AutopilotSettings, BUNDLED, ChatProvider, Config, CredentialRule, DatabaseUrl,
    ForgeSettings, Program, ProviderInfo, Reviewer, RuleLayer, SIDECAR_BUILD_FOLDERS, SandboxMode,
    SandboxSettings, Secrets, SidecarConfig, Sources, credentials, looks_secret,
};
pub use config::{BUNDLE_VARIABLES, KEY_PLACEHOLDER, PROXY_VARIABLES};
pub use config::{OAuthSettings, OLD_TRANSPORT_ADVICE};
pub use cron::CronSchedule;
pub use editable::{EditableFile, FileText};
pub use error::{Error, LoadError};
pub use folder::Folder;
pub use loader::{
    AgentProfile, ConfigSnapshot, MAX_DESCRIPTION_CHARS, MAX_NAME_CHARS, PromptFile, PromptFiles,
    TeamDefinition, ToolIdentity, Versions, instructions,
};
pub use paths::{
    absolute_path, find_program, folders_in, git_common_dir, home_of, safe_path, work_tree_root,
};
pub use project::Project;
pub use proposals::Proposal;
pub use schedule::{MAX_SCHEDULES, ParsedSchedule, ScheduleSpec};
pub use scope::SettingScope;
pub(crate) use secret_store::SecretStore;
pub use secret_store::{SecretInfo, SecretSource};
pub use secrets::checked_value;
pub use sign_ins::{OAuthClient, SignIn, SignIns, Tokens};
pub use stack::{REINSTALL, Stack, with_localhost_at};
pub use util::{lock, random_hex, sha256_hex};
pub use workspace::{UnguardedFolder, Workspace};
