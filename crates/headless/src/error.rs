//! What can go wrong, by whose move it is.

use planck_agent::TeamError;

/// A failure. Its text names the cause and, where there is one, the fix.
#[derive(Clone, Debug, thiserror::Error)]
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
