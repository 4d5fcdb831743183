//! What a person says to a session.

use planck_agent::{Command, Event, EventKind, TurnOutcome};

use super::slash::{self, Intent};
use super::{MAX_PROMPT_BYTES, Session};
use crate::Error;
use crate::library::Shelf;

const TITLE_CHARS: usize = 60;

enum Order {
    Prompt(String),
    Command(Command),
}

impl Session {
    /// Gives the lead a prompt or a slash command, and returns its id once it is stored. During a
    /// turn a prompt joins at the next round, and a command waits for the end; while a question is
    /// open, a prompt is its answer. Reopens a closed session.
    pub async fn prompt(&self, text: &str) -> Result<String, Error> {
        Ok(self.submit(text).await?.0)
    }

    /// Prompts, waits until the whole team is at rest, and gives the lead's answer.
    pub async fn ask(&self, text: &str) -> Result<String, Error> {
        self.ask_watching(text, |_| {}).await
    }

    /// As [`ask`](Self::ask), showing `watcher` every event on the way.
    pub async fn ask_watching(
        &self,
        text: &str,
        mut watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
        let mut events = self.events(None).await?;
        let (_, prompted) = self.submit(text).await?;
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
                // An earlier one may have ended the work that came before this prompt.
                EventKind::Idle { .. } if event.id >= prompted => {
                    return failure.map_or(Ok(answer), Err);
                }
                _ => {}
            }
        }
        Err(Error::Interrupted)
    }

    /// Takes back a prompt that has not joined the conversation yet.
    pub async fn cancel_prompt(&self, id: &str) -> Result<(), Error> {
        let cancelled = self.0.with_team(async |team| team.cancel_prompt(id).await).await?;
        cancelled
            .then_some(())
            .ok_or_else(|| Error::NotFound(format!("no prompt `{id}` is waiting")))
    }

    /// Answers the `ask_user` question with this id, or the oldest one.
    pub async fn answer(&self, question: Option<&str>, text: &str) -> Result<(), Error> {
        check(text)?;
        self.0.with_team(async |team| team.answer(question, text).await).await
    }

    /// Also gives the id of the latest event once the prompt is in.
    async fn submit(&self, text: &str) -> Result<(String, u64), Error> {
        check(text)?;
        let (shelf, alias) = (self.0.core.library.refresh().await, self.info().await?.team);
        let order = self.understand(text, &shelf, &alias).await?;
        let title = matches!(order, Order::Prompt(_)).then(|| title(text));
        self.0.core.database.note_prompt(self.0.key, title.as_deref()).await?;
        let submitted = self.0.with_team(async |team| {
            // A team that was deleted, or does not load, goes on as the session knows it.
            if let Ok(definition) = shelf.team(&alias) {
                team.redefine(&definition.members).await?;
            }
            self.report_lost_jobs(team).await?;
            for problem in shelf.broken_edits() {
                team.notify(problem).await?;
            }
            let id = match order {
                Order::Prompt(prompt) => team.prompt(&prompt).await?,
                Order::Command(command) => team.command(command, text).await?,
            };
            Ok((id, self.0.feed.latest()))
        });
        submitted.await
    }

    async fn understand(&self, text: &str, shelf: &Shelf, team: &str) -> Result<Order, Error> {
        let prompt = match slash::interpret(text, shelf) {
            None => text.to_owned(),
            Some(Intent::Prompt(prompt)) => prompt,
            Some(Intent::Skill(skill, prompt)) => {
                self.0
                    .core
                    .database
                    .note_skill_load(team, &self.lead_name().await?, &skill.name)
                    .await?;
                prompt
            }
            Some(Intent::Clear) => return Ok(Order::Command(Command::Clear)),
            Some(Intent::Compact(focus)) => {
                return Ok(Order::Command(Command::Compact(focus.to_owned())));
            }
            Some(Intent::Model(words)) => {
                return Ok(Order::Command(Command::Show(self.choose_model(words, shelf).await?)));
            }
            Some(Intent::Help) => {
                let lines: Vec<_> = slash::commands(shelf)
                    .iter()
                    .map(|c| format!("/{}: {}", c.name, c.description))
                    .collect();
                return Ok(Order::Command(Command::Show(lines.join("\n"))));
            }
        };
        check(&prompt).map(|()| Order::Prompt(prompt))
    }

    /// `/model MODEL [AGENT]`. Gives what to tell the person.
    async fn choose_model(&self, words: &str, shelf: &Shelf) -> Result<String, Error> {
        if words.is_empty() {
            let ids: Vec<_> =
                shelf.config.models.list().into_iter().map(|entry| entry.id).collect();
            return Ok(format!("Type /model MODEL [AGENT]. The models are: {}", ids.join(", ")));
        }
        let (model, agent) = match words.split_once(char::is_whitespace) {
            Some((model, agent)) => (model, agent.trim().to_owned()),
            None => (words, self.lead_name().await?),
        };
        self.set_model(&agent, model).await?;
        Ok(format!("{agent} now uses {model}."))
    }

    async fn lead_name(&self) -> Result<String, Error> {
        Ok(self.state().await?.lead().map(|lead| lead.name.clone()).unwrap_or_default())
    }
}

fn check(text: &str) -> Result<(), Error> {
    if text.len() > MAX_PROMPT_BYTES {
        Err(Error::TooLarge(
            "the prompt is too large: the limit is 4 MB. Save it as a file, and name that".into(),
        ))
    } else if text.trim().is_empty() {
        Err(Error::Invalid("the prompt is empty".to_owned()))
    } else {
        Ok(())
    }
}

fn title(prompt: &str) -> String {
    let line = prompt.trim_start().lines().next().unwrap_or_default().trim_end();
    match line.char_indices().nth(TITLE_CHARS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line.to_owned(),
    }
}
