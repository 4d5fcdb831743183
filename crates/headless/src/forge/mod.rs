//! Pull requests for landed work, what comes back from them, and cards made from issues.
//!
//! The forge, git and the board share no transaction. So each step is written to the [`Ledger`]
//! before it is taken, or is safe to repeat, and catching up finishes whatever a crash has left.

mod connection;
mod description;
mod doctor;
mod feedback;
mod follow;
mod issues;
mod ledger;
mod mirror;
mod publish;
mod push;
mod rename;
mod status;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use planck_config::{Error, ForgeSettings, private};
use planck_protocol::board::BoardError;
use tokio_util::sync::CancellationToken;

use self::ledger::Ledger;
use crate::autopilot::Autopilot;
use crate::notifications::Notifications;

pub use self::ledger::WaitingIssue;
pub use self::publish::Published;
pub use self::status::{ForgeStatus, PullStatus};

/// Each pull request costs about five requests a poll, and GitHub allows 5,000 an hour.
const PULLS_PER_INTERVAL: usize = 10;

/// The project's forge. Cheap to clone.
#[derive(Clone)]
pub struct Forge {
    pub(crate) autopilot: Arc<Autopilot>,
    pub(crate) notifications: Arc<Notifications>,
    /// Cancelled at shutdown.
    pub(crate) stop: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Forge(#[from] planck_forge::Error),
    /// The work cannot be pushed as it is, so trying again would not help.
    #[error("{0}")]
    Unfit(String),
    #[error(transparent)]
    Other(#[from] Error),
}

impl Forge {
    /// Opens one pull request for these cards, or one for `each`, and pushes what has changed in
    /// those that are open. With no `ids`, it takes all that needs no person's decision.
    pub async fn publish(&self, ids: &[String], each: bool) -> Result<Published, Error> {
        Ok(Box::pin(self.connect().await?.publish(ids, each)).await?)
    }

    /// Reads what has happened on the forge, if there is one, and brings the cards up to date.
    /// With `may_push`, it also pushes rework if `forge.push_rework` says so.
    pub async fn catch_up(&self, may_push: bool) -> Result<(), Error> {
        Ok(self.poll_once(may_push).await?)
    }

    /// Makes a card of an issue that waits for a person, or with None, declines it. `accepted` is the
    /// [digest](WaitingIssue::digest) of the text that they have read. Says what it did.
    pub async fn decide_issue(&self, number: u64, accepted: Option<&str>) -> Result<String, Error> {
        Ok(Box::pin(self.connect().await?.decide_issue(number, accepted)).await?)
    }

    /// For a long-running program: polls in the background, or stands by while another process does.
    pub fn start(&self) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(self.clone().poll()));
    }

    async fn poll(self) {
        let project = &self.autopilot.project;
        let lock_file = project.workspace.state_dir().join("forge/poller");
        let (mut changes, mut lock, mut last_error) = (project.changes(), None, None);
        loop {
            let Ok(Some(settings)) = self.settings() else {
                lock = None;
                let _ = changes.changed().await;
                continue;
            };
            if lock.is_none() {
                lock = private::try_lock(&lock_file, 1).await.ok().flatten();
            }
            let mut pause = Duration::ZERO;
            if lock.is_some() {
                let polled = self.poll_once(true).await;
                if let Err(Failure::Forge(planck_forge::Error::RateLimited(wait))) = polled {
                    pause = wait;
                }
                let error = polled.err().map(|error| project.mask(&error.to_string()).into_owned());
                if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                    tracing::warn!("the forge: {error}");
                }
                last_error = error;
            }
            let pulls = Ledger::read(&self.folder(&settings)).map_or(0, |it| it.pulls.len());
            let intervals = pulls.div_ceil(PULLS_PER_INTERVAL).max(1) as u32;
            tokio::time::sleep(pause.max(settings.poll_interval * intervals)).await;
        }
    }

    async fn poll_once(&self, may_push: bool) -> Result<(), Failure> {
        // A global setting need not suit every project. The status says what is wrong with it.
        if !matches!(self.settings(), Ok(Some(_))) {
            return Ok(());
        }
        Box::pin(self.connect().await?.catch_up(may_push)).await
    }

    fn settings(&self) -> Result<Option<ForgeSettings>, String> {
        let project = &self.autopilot.project;
        project.config().forge(&project.workspace)
    }
}

impl Failure {
    /// Whether the next request would fail too.
    fn is_outage(&self) -> bool {
        use planck_forge::Error::{RateLimited, Unavailable};
        matches!(self, Self::Forge(Unavailable(_) | RateLimited(_)))
    }
}

impl From<BoardError> for Failure {
    fn from(error: BoardError) -> Self {
        Self::Other(error.into())
    }
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Other(Error::Failed(why))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Forge(error) => Self::Failed(error.to_string()),
            Failure::Unfit(why) => Self::InUse(why),
            Failure::Other(error) => error,
        }
    }
}
