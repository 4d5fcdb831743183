//! Planck for a host program: layered configuration, teams, and sessions that survive a crash.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
#![warn(missing_docs)]

mod app_secrets;
mod autopilot;
mod blocking;
mod board;
mod budget;
mod builder;
mod checkpoints;
mod checkup;
mod config;
mod confinement;
mod error;
mod files;
mod jobs;
mod library;
mod planck;
mod resources;
mod restrictions;
mod schedules;
mod session;
mod settings;
mod sidecars;
mod stack;
mod store;
mod tools;
mod usage;
mod vault;
mod workspace;

pub use autopilot::AutopilotStatus;
pub use blocking::{BlockingPlanck, BlockingSession};
pub use board::{Bead, BeadEdit, Board, Imported, NewBead, Work};
pub use builder::Builder;
pub use checkpoints::{ChangeKind, ChangedFile, KeptFile, TurnChanges};
pub use checkup::{Area, Check, CheckStatus};
pub use error::Error;
pub use library::{Recipe, TeamDefinition};
pub use planck::{NewSession, Planck};
pub use planck_agent as agent;
pub use planck_ai as ai;
pub use schedules::{
    RunStatus, Schedule, ScheduleRun, ScheduleSpec, WebhookMessage, WebhookStatus,
};
pub use session::*;
pub use settings::*;
pub use sidecars::{Widget, WidgetChanges};
pub use stack::Stack;
pub use store::{SessionInfo, SessionStatus, StoreCopy};
pub use usage::{Days, UsageAxis, UsageRow};
pub use vault::*;
pub use workspace::Workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No section under these locks can leave its data half changed, so poisoning means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    hex(&bytes)
}

fn sha256_hex(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}
