//! With PostgreSQL, a submission for a session that another harness owns is left in the store as a
//! request. That harness carries it out, or else whichever owns the session next.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use planck_config::{Error, lock};
use planck_store::{Lock, REQUEST_LIFE, SignalKind};
use tokio::time::{Instant, timeout};

use super::slash::{self, Intent};
use super::{Command, Receipt, Session, Submission};

/// Longer than a vanished owner keeps its locks.
const RELAY_TIMEOUT: Duration = REQUEST_LIFE.saturating_sub(Duration::from_secs(15));
/// How often to check whether the owner has gone, or a signal was lost.
const POLL: Duration = Duration::from_millis(200);

tokio::task_local! {
    /// Set while a request is carried out. Holds its id if the request stores a prompt or an
    /// answer.
    pub(super) static SERVING: Option<i64>;
}

pub(super) enum Route {
    /// No other harness can take the session while this is kept.
    Here(Option<Arc<Lock>>),
    /// Another harness owns the session.
    Elsewhere,
}

/// A request's outcome, as it is stored.
pub(super) fn encode(outcome: &Result<Receipt, Error>) -> String {
    serde_json::json!(outcome).to_string()
}

impl Session {
    pub(super) async fn route(&self, command: &Command) -> Result<Route, Error> {
        let is_serving = SERVING.try_with(|_| ()).is_ok();
        if !self.database().is_shared() || is_serving || !command.can_be_relayed() {
            return Ok(Route::Here(None));
        }
        match self.slot.try_own(1).await? {
            Some(lock) => Ok(Route::Here(Some(lock))),
            None => Ok(Route::Elsewhere),
        }
    }

    pub(super) async fn forward(&self, mut request: Submission) -> Result<Receipt, Error> {
        let (slot, database) = (&self.slot, self.database());
        // Mask secrets here too, as the request is stored just like the log.
        if let Some(text) = request.command.text_mut() {
            super::prompts::check_size(text)?;
            *text = self.project().mask(text).into_owned();
        }
        let mut settled = slot.relay.settled.subscribe();
        let id = database.add_request(slot.key, serde_json::json!(request).to_string()).await?;
        slot.relay.is_awaited.fetch_or(request.command.starts_work(), Ordering::SeqCst);
        slot.signal(SignalKind::Request);
        let deadline = Instant::now() + RELAY_TIMEOUT;
        while Instant::now() < deadline {
            if timeout(POLL, settled.changed()).await.is_err() {
                self.serve_soon();
            }
            match database.request_outcome(id).await {
                Ok(Some(Some(outcome))) => {
                    return serde_json::from_str(&outcome).map_err(|_| other_version())?;
                }
                Ok(None) if matches!(request.command, Command::Purge) => return Ok(Receipt::Done),
                Ok(None) => return Err(Error::NotFound("the session has been erased".to_owned())),
                // Keep waiting after an error, as the request survives a restart of the database
                // server.
                Ok(Some(None)) | Err(_) => {}
            }
        }
        let late = format!("the harness that works in session {} does not answer", self.id());
        Err(match database.withdraw_request(id).await {
            Ok(true) => Error::InUse(format!("{late}; nothing was done, so try again")),
            _ => Error::Storage(format!("{late}; look whether it was done before you try again")),
        })
    }

    /// Carries out the open requests, if this harness owns the session or can take it.
    pub(super) fn serve_soon(&self) {
        if !self.slot.relay.is_due.swap(true, Ordering::SeqCst) {
            tokio::spawn(self.clone().serve());
        }
    }

    async fn serve(self) {
        let _lock = self.slot.relay.serving.lock().await;
        self.slot.relay.is_due.store(false, Ordering::SeqCst);
        if let Err(error) = self.serve_all().await {
            tracing::warn!(session = self.id(), "requests have to wait: {error}");
        }
    }

    async fn serve_all(&self) -> Result<(), Error> {
        let (slot, database) = (&self.slot, self.database());
        let Some(lock) = slot.try_own(1).await? else { return Ok(()) };
        while !slot.sessions.is_stopping()
            && let Some((id, body, was_begun)) = database.take_request(&lock, slot.key).await?
        {
            let outcome = self.carry_out(id, &body, was_begun).await;
            if outcome.is_err() && slot.sessions.is_stopping() {
                break;
            }
            database.settle_request(&lock, id, encode(&outcome)).await?;
            slot.signal(SignalKind::Outcome);
        }
        Ok(())
    }

    async fn carry_out(&self, id: i64, body: &str, was_begun: bool) -> Result<Receipt, Error> {
        let request: Submission = serde_json::from_str(body).map_err(|_| other_version())?;
        // A prompt is stored atomically with its outcome, so it is safe to retry. A slash command
        // is not.
        if let (true, Command::Send(prompt)) = (was_begun, &request.command)
            && let Some(intent) = slash::interpret(&prompt.text, &self.project().snapshot())
            && !matches!(intent, Intent::Prompt(_) | Intent::Skill(..))
        {
            let message = "its harness stopped during this command; look whether it was done";
            return Err(Error::Storage(message.to_owned()));
        }
        let stores_words =
            request.command.starts_work() || matches!(request.command, Command::Answer { .. });
        let done = SERVING.scope(stores_words.then_some(id), self.submit(request)).await;
        lock(&self.slot.relay.request).take();
        done
    }
}

fn other_version() -> Error {
    Error::InUse("a harness of another version works in this session; wait for it".to_owned())
}

/// One session's state of the relay.
#[derive(Default)]
pub(super) struct Relay {
    /// The id of the request whose prompt or answer is being given to the team.
    pub request: std::sync::Mutex<Option<i64>>,
    pub settled: tokio::sync::watch::Sender<()>,
    /// Something in this process waits for the turn, and so takes it over if nobody else does.
    pub is_awaited: std::sync::atomic::AtomicBool,
    serving: tokio::sync::Mutex<()>,
    is_due: std::sync::atomic::AtomicBool,
}
