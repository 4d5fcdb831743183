//! The one way to change a session. The HTTP API, the command line, MCP, schedules and other
//! harnesses all send a [`Submission`].

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use planck_agent::{Actor, Decision, ModelChoice, RunLimits};
use planck_ai::Effort;
use planck_config::Error;
use planck_store::SignalKind;
use serde::{Deserialize, Serialize};

use super::prompts::{check_size, check_text};
use super::relay::Route;
use super::{Prompt, Session};
use crate::checkpoints::{UndoOptions, Undone};

const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// A command, and who sends it. The records that it leads to store the actor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Submission {
    pub actor: Actor,
    pub command: Command,
}

/// What a session can be told to do. The [`Session`] method of the same name describes each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Command {
    Send(Prompt),
    Answer {
        question: Option<String>,
        text: String,
    },
    Decide {
        approval: String,
        decision: Decision,
        message: Option<String>,
    },
    CancelPrompt(String),
    Abort,
    Interrupt(String),
    SetModel {
        agent: String,
        model: String,
    },
    SetDefaultModel(String),
    SetEffort {
        agent: String,
        effort: Option<Effort>,
    },
    SetDefaultEffort(Effort),
    /// With a prompt for the lead, or without. With `stays_on`, the run waits for new beads.
    StartAutopilot {
        prompt: Option<String>,
        stays_on: bool,
        #[serde(default)]
        limits: RunLimits,
    },
    StopAutopilot,
    Undo(UndoOptions),
    Redo(UndoOptions),
    /// Without `by_person`, the name is a model's title, which never replaces a person's name.
    SetName {
        name: String,
        by_person: bool,
    },
    Tell {
        agent: String,
        text: String,
        wake: bool,
    },
    Notify(String),
    Purge,
}

/// The result of a [`Command`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    /// It is done, and there is nothing more to tell.
    Done,
    /// Work for the team is stored.
    Started {
        /// Empty for autopilot with no prompt.
        prompt_id: String,
        /// The first `idle` event with this id or a later one ends that work.
        event_id: u64,
    },
    /// The report of an undo or a redo, which is never sent to another harness.
    #[serde(skip)]
    Undone(Box<Undone>),
}

impl Command {
    pub(super) fn starts_work(&self) -> bool {
        matches!(self, Self::Send(_) | Self::StartAutopilot { .. })
    }

    /// An undo needs a team at rest, and so a session that no other harness owns.
    pub(super) fn can_be_relayed(&self) -> bool {
        !matches!(self, Self::Undo(_) | Self::Redo(_))
    }

    /// The text in it that may hold a secret.
    pub(super) fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Send(Prompt { text, .. })
            | Self::Answer { text, .. }
            | Self::Tell { text, .. }
            | Self::SetName { name: text, .. }
            | Self::Notify(text) => Some(text),
            Self::Decide { message: text, .. } | Self::StartAutopilot { prompt: text, .. } => {
                text.as_mut()
            }
            _ => None,
        }
    }
}

impl Session {
    /// Carries out a command here, or has the harness that owns the session do so. The future is
    /// boxed because one command can lead to another.
    pub fn submit(&self, submission: Submission) -> BoxFuture<'_, Result<Receipt, Error>> {
        async move {
            match self.route(&submission.command).await? {
                Route::Here(_lock) => {
                    self.acting_as(submission.actor).perform(submission.command).await
                }
                Route::Elsewhere => self.forward(submission).await,
            }
        }
        .boxed()
    }

    /// Submits `command` as this handle's actor.
    pub(crate) async fn command(&self, command: Command) -> Result<Receipt, Error> {
        self.submit(Submission { actor: self.actor.clone(), command }).await
    }

    async fn perform(&self, command: Command) -> Result<Receipt, Error> {
        let done = match &command {
            Command::Send(prompt) => return self.take_prompt(prompt, None).await,
            Command::Answer { question, text } => {
                check_text(text)?;
                self.with_team(async |team| team.answer(question.as_deref(), text).await).await
            }
            Command::Decide { approval, decision, message } => {
                self.take_decision(approval, *decision, message.as_deref()).await
            }
            Command::CancelPrompt(id) => {
                let cancelled = self.with_team(async |team| team.cancel_prompt(id).await).await?;
                let gone = || Error::NotFound(format!("no prompt `{id}` is waiting"));
                cancelled.then_some(()).ok_or_else(gone)
            }
            Command::Abort => self.abort_within(ABORT_TIMEOUT).await,
            Command::Interrupt(agent) => {
                match self.with_team(async |team| team.interrupt(agent).await).await {
                    Err(Error::Invalid(no_such_agent)) => Err(Error::NotFound(no_such_agent)),
                    other => other,
                }
            }
            Command::SetModel { agent, model } => {
                self.check_model(model).await?;
                self.with_team(async |team| team.set_model(agent, model).await).await
            }
            Command::SetDefaultModel(model) => {
                self.check_model(model).await?;
                self.with_team(async |team| team.set_default_model(model).await).await
            }
            Command::SetEffort { agent, effort } => {
                self.with_team(async |team| team.set_effort(agent, *effort).await).await
            }
            Command::SetDefaultEffort(effort) => {
                self.with_team(async |team| team.set_default_effort(*effort).await).await
            }
            Command::SetName { name, by_person } => self.store_name(name, *by_person).await,
            Command::Tell { agent, text, wake } => {
                let attended = self.host().attended;
                self.with_team(async |team| {
                    team.tell(agent, text, *wake && (attended || team.is_busy())).await
                })
                .await
            }
            Command::Notify(text) => self.with_team(async |team| team.notify(text).await).await,
            Command::Purge => self.erase().await,
            Command::StartAutopilot { .. }
            | Command::StopAutopilot
            | Command::Undo(_)
            | Command::Redo(_) => return self.perform_by_extension(&command).await,
        };
        done.map(|()| Receipt::Done)
    }

    async fn perform_by_extension(&self, command: &Command) -> Result<Receipt, Error> {
        for extension in self.extensions() {
            if let Some(receipt) = extension.perform(self, command).await? {
                return Ok(receipt);
            }
        }
        Err(Error::Invalid("this Planck does not take that command".to_owned()))
    }

    /// Aborts the team, and waits at most `limit` for it to come to rest.
    pub(crate) async fn abort_within(&self, limit: Duration) -> Result<(), Error> {
        let team = self.with_team(async |team| team.abort().await.map(|()| team.clone())).await?;
        let _ = tokio::time::timeout(limit, team.idle()).await;
        Ok(())
    }

    async fn take_decision(
        &self,
        approval: &str,
        decision: Decision,
        message: Option<&str>,
    ) -> Result<(), Error> {
        check_size(message.unwrap_or_default())?;
        // The call is checked once more, against the permissions as they are now.
        self.project().refresh().await;
        let decided = self.with_team(async |team| team.decide(approval, decision, message).await);
        let gone = || Error::NotFound(format!("no approval `{approval}` is waiting"));
        decided.await?.then_some(()).ok_or_else(gone)
    }

    async fn check_model(&self, model: &str) -> Result<(), Error> {
        let snapshot = self.project().refresh().await;
        snapshot.config.models.resolve(&ModelChoice::named(model)).map(drop).map_err(Error::Config)
    }

    async fn erase(&self) -> Result<(), Error> {
        let (slot, database) = (&self.slot, self.database());
        for extension in self.extensions() {
            extension.before_purge(self).await?;
        }
        slot.sessions.stop_background_work(self.id()).await;
        let mut running = slot.running.lock().await;
        slot.release(&mut running).await;
        let _lock = slot.take_lock().await?;
        self.remove_attachments().await?;
        for extension in self.extensions() {
            extension.erase(self).await?;
        }
        database.erase_session(slot.key, self.id()).await?;
        database.forget_lock(self.id());
        slot.signal(SignalKind::Erased);
        slot.feed.erase();
        drop(running);
        for extension in self.extensions() {
            extension.after_purge(self.id()).await;
        }
        Ok(())
    }
}
