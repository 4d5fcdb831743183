//! A method for each command, so that callers need not build a submission.

use planck_agent::{Decision, Event, EventKind, RunLimits, TurnOutcome};
use planck_ai::Effort;
use planck_config::Error;

use super::{Command, Prompt, Receipt, Session};
use crate::checkpoints::{UndoOptions, Undone};

impl Session {
    /// Gives the lead a prompt or a slash command, and returns its id once it is stored. During a
    /// turn a prompt joins at the next round, and a command waits for the end; while a question is
    /// open, a prompt is its answer. Reopens a closed session.
    pub async fn prompt(&self, text: &str) -> Result<String, Error> {
        self.send(&Prompt::new(text)).await
    }

    /// As [`prompt`](Self::prompt), with attachments or in place of an earlier message.
    pub async fn send(&self, prompt: &Prompt) -> Result<String, Error> {
        Ok(self.start_work(Command::Send(prompt.clone())).await?.0)
    }

    /// Prompts, waits until the whole team is at rest, and returns the lead's answer.
    pub async fn ask(&self, text: &str) -> Result<String, Error> {
        self.ask_watching(text, |_| {}).await
    }

    /// As [`ask`](Self::ask), showing `watcher` every event on the way.
    pub async fn ask_watching(
        &self,
        text: &str,
        watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
        self.run_to_rest(Command::Send(Prompt::new(text)), watcher).await
    }

    /// Takes back a prompt that has not joined the conversation yet.
    pub async fn cancel_prompt(&self, id: &str) -> Result<(), Error> {
        self.command(Command::CancelPrompt(id.to_owned())).await.map(drop)
    }

    /// Answers the `ask_user` question with this id, or the oldest one.
    pub async fn answer(&self, question: Option<&str>, text: &str) -> Result<(), Error> {
        let (question, text) = (question.map(str::to_owned), text.to_owned());
        self.command(Command::Answer { question, text }).await.map(drop)
    }

    /// Decides the approval with this id. A denial's `message` goes to the model.
    pub async fn decide(
        &self,
        approval: &str,
        decision: Decision,
        message: Option<&str>,
    ) -> Result<(), Error> {
        let (approval, message) = (approval.to_owned(), message.map(str::to_owned));
        self.command(Command::Decide { approval, decision, message }).await.map(drop)
    }

    /// Sets the model of every agent that names none, from its next round on.
    pub async fn set_default_model(&self, model: &str) -> Result<(), Error> {
        self.command(Command::SetDefaultModel(model.to_owned())).await.map(drop)
    }

    /// Sets the model of the agent with this id or name, from its next round on.
    pub async fn set_model(&self, agent: &str, model: &str) -> Result<(), Error> {
        let (agent, model) = (agent.to_owned(), model.to_owned());
        self.command(Command::SetModel { agent, model }).await.map(drop)
    }

    /// Sets the effort of every agent that names none, from its next round on.
    pub async fn set_default_effort(&self, effort: Effort) -> Result<(), Error> {
        self.command(Command::SetDefaultEffort(effort)).await.map(drop)
    }

    /// Sets the effort of the agent with this id or name, from its next round on. `None` takes an
    /// earlier choice back.
    pub async fn set_effort(&self, agent: &str, effort: Option<Effort>) -> Result<(), Error> {
        self.command(Command::SetEffort { agent: agent.to_owned(), effort }).await.map(drop)
    }

    /// Interrupts every agent and switches autopilot off, and returns when they have stopped.
    /// Prompts that wait stay queued.
    pub async fn abort(&self) -> Result<(), Error> {
        self.command(Command::Abort).await.map(drop)
    }

    /// Interrupts the agent with this id or name, and the work that it waits for. Whoever gave it
    /// its task is told, and goes on.
    pub async fn interrupt(&self, agent: &str) -> Result<(), Error> {
        self.command(Command::Interrupt(agent.to_owned())).await.map(drop)
    }

    /// Has the team work the board, until nothing is ready or the budget is used up. Switched off,
    /// it finishes the beads that it has; [`abort`](Self::abort) gives them back.
    pub async fn set_autopilot(&self, enabled: bool) -> Result<(), Error> {
        match enabled {
            true => self.start_autopilot(false, RunLimits::default()).await,
            false => self.command(Command::StopAutopilot).await.map(drop),
        }
    }

    /// Switches autopilot on, and has it wait for new beads whenever none is ready. The session is
    /// busy until it is [switched off](Self::set_autopilot), or the budget is used up.
    pub async fn keep_autopilot_on(&self) -> Result<(), Error> {
        self.start_autopilot(true, RunLimits::default()).await
    }

    pub(crate) async fn start_autopilot(
        &self,
        stays_on: bool,
        limits: RunLimits,
    ) -> Result<(), Error> {
        self.command(Command::StartAutopilot { prompt: None, stays_on, limits }).await.map(drop)
    }

    /// Switches autopilot on, with a prompt for the lead or without, and goes on as
    /// [`ask_watching`](Self::ask_watching) does. The report is the `autopilot_stopped` event.
    pub async fn run_autopilot(
        &self,
        prompt: Option<&str>,
        watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
        self.run_autopilot_within(RunLimits::default(), prompt, watcher).await
    }

    /// As [`run_autopilot`](Self::run_autopilot), with a budget or a deadline for the run.
    pub async fn run_autopilot_within(
        &self,
        limits: RunLimits,
        prompt: Option<&str>,
        watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
        let prompt = prompt.map(str::to_owned);
        self.run_to_rest(Command::StartAutopilot { prompt, stays_on: false, limits }, watcher).await
    }

    /// Takes back a prompt: every message from it on, and what its tools did to the workspace. The
    /// team must be at rest. If the last undo was cut short, this only finishes and reports it.
    pub async fn undo(&self, options: &UndoOptions) -> Result<Undone, Error> {
        self.undo_or_redo(Command::Undo(options.clone())).await
    }

    /// Reverses the latest undo, if no prompt has come since. If the last redo was cut short, this
    /// only finishes it.
    pub async fn redo(&self, options: &UndoOptions) -> Result<Undone, Error> {
        self.undo_or_redo(Command::Redo(options.clone())).await
    }

    /// Aborts it, kills its background commands and marks it closed. Nothing is deleted.
    pub async fn close(&self) -> Result<(), Error> {
        self.abort().await?;
        self.stop_background_work().await;
        self.database().close_session(self.key()).await?;
        self.database().note_action(self.key(), "closed", &self.actor).await
    }

    /// Stops it and deletes all that is stored of it, attachments and checkpoints included, for good.
    /// Persistence hooks are told, and one that is down is told when it is back.
    pub async fn purge(&self) -> Result<(), Error> {
        self.command(Command::Purge).await.map(drop)
    }

    /// Gives an agent a notice. With `wake` it starts a turn. A team at rest is woken only if a
    /// person attends, since otherwise whoever asked has gone.
    pub(crate) async fn tell(&self, agent: &str, text: &str, wake: bool) -> Result<(), Error> {
        let (agent, text) = (agent.to_owned(), text.to_owned());
        self.command(Command::Tell { agent, text, wake }).await.map(drop)
    }

    /// Sends a notice to the session's listeners, or logs it if that fails. No model sees it.
    pub(crate) async fn notify(&self, text: &str) {
        if self.command(Command::Notify(text.to_owned())).await.is_err() {
            tracing::warn!(session = self.id(), "{text}");
        }
    }

    async fn undo_or_redo(&self, command: Command) -> Result<Undone, Error> {
        match self.command(command).await? {
            Receipt::Undone(undone) => Ok(*undone),
            other => Err(unexpected(&other)),
        }
    }

    /// Returns the fields of [`Receipt::Started`].
    async fn start_work(&self, command: Command) -> Result<(String, u64), Error> {
        match self.command(command).await? {
            Receipt::Started { prompt_id, event_id } => Ok((prompt_id, event_id)),
            other => Err(unexpected(&other)),
        }
    }

    /// Starts work, follows it until the whole team is at rest, and returns the lead's answer.
    async fn run_to_rest(
        &self,
        command: Command,
        mut watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
        let mut events = self.events(None).await?;
        let (_, prompted) = self.start_work(command).await?;
        let state = self.state().await?;
        let (mut answer, mut failure) = (String::new(), None);
        while let Some(event) = events.next().await? {
            watcher(&event);
            match event.kind {
                _ if state.lead().is_none_or(|lead| lead.id != event.agent_id) => {}
                EventKind::TurnStart { .. } => failure = None,
                EventKind::Error { reason, .. } => failure = Some(Error::Failed(reason)),
                EventKind::TurnEnd { outcome: TurnOutcome::Interrupted, .. } => {
                    failure = Some(Error::Interrupted)
                }
                EventKind::TurnEnd { text, .. } if !text.is_empty() => answer = text,
                // An earlier `idle` may belong to the work before this prompt.
                EventKind::Idle { .. } if event.id >= prompted => {
                    return failure.map_or(Ok(answer), Err);
                }
                _ => {}
            }
        }
        Err(Error::Interrupted)
    }
}

fn unexpected(receipt: &Receipt) -> Error {
    Error::Storage(format!("the session answered with the wrong kind of receipt: {receipt:?}"))
}
