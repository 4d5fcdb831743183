//! With a shared store, what is asked of a session that another harness owns is left for that one
//! in the store. Whoever owns the session next carries out what is still there.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use planck_agent::Decision;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::slash::{self, Intent};
use super::{Prompt, Session};
use crate::Error;
use crate::store::{Lock, News, REQUEST_LIFE};

/// Longer than an owner that has vanished keeps its locks.
const PATIENCE: Duration = REQUEST_LIFE.saturating_sub(Duration::from_secs(15));
/// How often it looks whether the owner has gone, or a signal was lost.
const POLL: Duration = Duration::from_millis(200);

tokio::task_local! {
    /// Set while a request is carried out: to its id, if it stores a person's words.
    pub(super) static SERVING: Option<i64>;
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Send(#[serde(with = "PromptFields")] Prompt),
    Answer { question: Option<String>, text: String },
    Decide { approval: String, decision: Decision, message: Option<String> },
    CancelPrompt(String),
    Abort,
    Interrupt(String),
    SetModel { agent: String, model: String },
    SetDefaultModel(String),
    StartAutopilot(Option<String>),
    StopAutopilot,
    SetName { name: String, by_person: bool },
    Tell { agent: String, text: String, wake: bool },
    Notify(String),
    Purge,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Prompt")]
struct PromptFields {
    text: String,
    attachments: Vec<String>,
    replace: Option<u64>,
    key: Option<String>,
}

/// For a prompt, its id and that of the latest event once it was in.
pub(super) type Receipt = (String, u64);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Done(Receipt),
    Failed(#[serde(with = "ErrorKinds")] Error),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Error", rename_all = "snake_case")]
enum ErrorKinds {
    Config(String),
    Invalid(String),
    TooLarge(String),
    NotFound(String),
    InUse(String),
    Storage(String),
    Failed(String),
    Interrupted,
}

pub(super) enum Route {
    /// No other harness can take the session while this is kept.
    Here(Option<Arc<Lock>>),
    /// Its owner has done it.
    Elsewhere(Receipt),
}

impl Outcome {
    pub fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl Session {
    /// Either the caller is to do the work, or it has been done.
    pub(super) async fn route(&self, request: impl FnOnce() -> Request) -> Result<Route, Error> {
        if !self.0.core.database.is_shared() || SERVING.try_with(|_| ()).is_ok() {
            return Ok(Route::Here(None));
        }
        match self.0.try_own(1).await? {
            Some(lock) => Ok(Route::Here(Some(lock))),
            None => Box::pin(self.forward(request())).await.map(Route::Elsewhere),
        }
    }

    async fn forward(&self, mut request: Request) -> Result<Receipt, Error> {
        let (slot, database) = (&self.0, &self.0.core.database);
        if let Some(text) = request.words() {
            super::prompts::check_size(text)?;
            *text = slot.core.mask(text).into_owned();
        }
        let mut settled = slot.relay.settled.subscribe();
        let id = database.add_request(slot.key, serde_json::json!(request).to_string()).await?;
        slot.relay.is_awaited.fetch_or(request.is_prompt(), Ordering::SeqCst);
        slot.signal(News::Request);
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if timeout(POLL, settled.changed()).await.is_err() {
                self.serve_soon();
            }
            match database.request_outcome(id).await {
                Ok(Some(Some(outcome))) => return decode(&outcome),
                Ok(None) if matches!(request, Request::Purge) => return Ok(Receipt::default()),
                Ok(None) => return Err(Error::NotFound("the session has been erased".to_owned())),
                // The request outlasts a restart of the server.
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
        if !self.0.relay.is_due.swap(true, Ordering::SeqCst) {
            tokio::spawn(self.clone().serve());
        }
    }

    /// Boxed, since a request is carried out by the method that would have forwarded it.
    fn serve(self) -> BoxFuture<'static, ()> {
        async move {
            let _alone = self.0.relay.serving.lock().await;
            self.0.relay.is_due.store(false, Ordering::SeqCst);
            if let Err(error) = self.serve_all().await {
                tracing::warn!(session = self.id(), "requests have to wait: {error}");
            }
        }
        .boxed()
    }

    async fn serve_all(&self) -> Result<(), Error> {
        let (slot, database) = (&self.0, &self.0.core.database);
        let Some(lock) = slot.try_own(1).await? else { return Ok(()) };
        while !slot.core.is_leaving()
            && let Some((id, body, was_begun)) = database.take_request(&lock, slot.key).await?
        {
            let outcome = match self.carry_out(id, &body, was_begun).await {
                Ok(receipt) => Outcome::Done(receipt),
                Err(_) if slot.core.is_leaving() => break,
                Err(error) => Outcome::Failed(error),
            };
            database.settle_request(&lock, id, outcome.encode()).await?;
            slot.signal(News::Outcome);
        }
        Ok(())
    }

    async fn carry_out(&self, id: i64, body: &str, was_begun: bool) -> Result<Receipt, Error> {
        let request: Request = serde_json::from_str(body).map_err(|_| other_version())?;
        // A person's words are stored with their outcome, but what a command does may not be.
        if let (true, Request::Send(prompt)) = (was_begun, &request)
            && let Some(intent) = slash::interpret(&prompt.text, &self.0.core.library.current())
            && !matches!(intent, Intent::Prompt(_) | Intent::Skill(..))
        {
            let doubt = "its harness stopped during this command; look whether it was done";
            return Err(Error::Storage(doubt.to_owned()));
        }
        let stores_words = request.is_prompt() || matches!(request, Request::Answer { .. });
        let done = SERVING.scope(stores_words.then_some(id), self.perform(request)).await;
        crate::lock(&self.0.relay.request).take();
        done
    }

    async fn perform(&self, request: Request) -> Result<Receipt, Error> {
        let done = match request {
            Request::Send(prompt) => return self.submit(&prompt, None).await,
            Request::StartAutopilot(prompt) => {
                return Ok((String::new(), self.start_autopilot(prompt.as_deref()).await?));
            }
            Request::StopAutopilot => self.set_autopilot(false).await,
            Request::Answer { question, text } => self.answer(question.as_deref(), &text).await,
            Request::Decide { approval, decision, message } => {
                self.decide(&approval, decision, message.as_deref()).await
            }
            Request::CancelPrompt(id) => self.cancel_prompt(&id).await,
            Request::Abort => self.abort().await,
            Request::Interrupt(agent) => self.interrupt(&agent).await,
            Request::SetModel { agent, model } => self.set_model(&agent, &model).await,
            Request::SetDefaultModel(model) => self.set_default_model(&model).await,
            Request::SetName { name, by_person } => self.set_name(&name, by_person).await,
            Request::Tell { agent, text, wake } => self.tell(&agent, &text, wake).await,
            Request::Notify(text) => self.try_notify(&text).await,
            Request::Purge => self.purge().await,
        };
        done.map(|()| Receipt::default())
    }
}

impl Request {
    fn is_prompt(&self) -> bool {
        matches!(self, Self::Send(_) | Self::StartAutopilot(_))
    }

    /// The text in it that may hold a secret, which is no more to be stored here than in the log.
    fn words(&mut self) -> Option<&mut String> {
        match self {
            Self::Send(Prompt { text, .. })
            | Self::Answer { text, .. }
            | Self::Tell { text, .. }
            | Self::SetName { name: text, .. }
            | Self::Notify(text) => Some(text),
            Self::Decide { message: text, .. } | Self::StartAutopilot(text) => text.as_mut(),
            _ => None,
        }
    }
}

fn decode(outcome: &str) -> Result<Receipt, Error> {
    match serde_json::from_str(outcome).map_err(|_| other_version())? {
        Outcome::Done(receipt) => Ok(receipt),
        Outcome::Failed(error) => Err(error),
    }
}

fn other_version() -> Error {
    Error::InUse("a harness of another version works in this session; wait for it".to_owned())
}

/// A session's part in this.
#[derive(Default)]
pub(super) struct Relay {
    /// The request whose words the team is being given.
    pub request: std::sync::Mutex<Option<i64>>,
    pub settled: tokio::sync::watch::Sender<()>,
    /// Something in this process waits for the turn, and so takes it over if nobody else does.
    pub is_awaited: std::sync::atomic::AtomicBool,
    serving: tokio::sync::Mutex<()>,
    is_due: std::sync::atomic::AtomicBool,
}
