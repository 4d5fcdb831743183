//! Planck for a host program: layered configuration, teams, and sessions that survive a crash.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! What `docs/embedding.md` shows is stable. The module [`unstable`] is not.
#![warn(missing_docs)]

// `tests/layers.rs` says which of these may import which.
mod autopilot;
mod background;
mod batteries_server;
mod board;
mod budget;
mod checkpoints;
mod doctor;
mod facade;
mod forge;
mod guest;
mod host;
mod inbox;
mod jobs;
mod monitor;
mod notifications;
mod path_completion;
mod permissions;
mod schedules;
mod session;
mod sessionless_usage;
mod settings;
mod sidecars;
mod team;
mod text;
mod tools;
mod undo;
pub mod unstable;
mod usage;

pub use checkpoints::{ChangeKind, ChangedFile, KeptFile, TurnChanges, UndoOptions, Undone};
pub use facade::{BlockingPlanck, BlockingSession, Builder, Planck};
pub use planck_agent as agent;
pub use planck_ai as ai;
pub use planck_config::{Error, Workspace};
pub use planck_store::{MessageQuery, SessionInfo, SessionStatus, StoredMessage, UsageAxis};
pub use session::{Conclusion, Events, NewSession, Prompt, Session};
pub use sidecars::{Widget, WidgetChanges};
pub use usage::{Days, UsageRow};
