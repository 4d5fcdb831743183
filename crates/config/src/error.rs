//! What can go wrong. Each kind tells the caller what to do next.

use planck_agent::TeamError;
use planck_protocol::board::BoardError;
use serde::{Deserialize, Serialize};

/// A failure. Its text names the cause and, where there is one, the fix.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Error {
    /// A file or a setting needs fixing.
    #[error("{0}")]
    Config(String),
    /// The request makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The request is past a stated limit.
    #[error("{0}")]
    TooLarge(String),
    /// There is no such session, team or agent.
    #[error("{0}")]
    NotFound(String),
    /// Not now: another process is working in the session, or its queue is full.
    #[error("{0}")]
    InUse(String),
    /// The store cannot be read or written. What it has acknowledged is safe.
    #[error("{0}")]
    Storage(String),
    /// The lead's turn failed.
    #[error("{0}")]
    Failed(String),
    /// The lead's turn was interrupted.
    #[error("interrupted")]
    Interrupted,
    /// This process takes no more work. Another, or the next one, can.
    #[error("Planck is shutting down")]
    ShuttingDown,
}

/// Why a `config.json` or a `TEAM.json` does not load.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    pub message: String,
    /// The file has a restriction that Planck cannot apply. Its last good version lacks that
    /// restriction, so no agent may go on with that version.
    pub(crate) has_unknown_restriction: bool,
}

impl From<String> for LoadError {
    fn from(message: String) -> Self {
        Self { message, has_unknown_restriction: false }
    }
}

impl LoadError {
    pub(crate) fn unknown_restriction(message: String) -> Self {
        Self { message, has_unknown_restriction: true }
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        Self::Config(error.message)
    }
}

impl From<BoardError> for Error {
    fn from(error: BoardError) -> Self {
        match error {
            BoardError::NotFound(text) => Self::NotFound(text),
            BoardError::Conflict(text) => Self::InUse(text),
            BoardError::Invalid(text) => Self::Invalid(text),
            BoardError::TooLarge(text) => Self::TooLarge(text),
            BoardError::Unavailable(text) => Self::Failed(text),
            BoardError::NoBoard => Self::Config(error.to_string()),
        }
    }
}

impl From<TeamError> for Error {
    fn from(error: TeamError) -> Self {
        match error {
            TeamError::Refused(reason) => Self::Invalid(reason),
            full @ TeamError::QueueFull => Self::InUse(full.to_string()),
            stopped => Self::Storage(stopped.to_string()),
        }
    }
}
