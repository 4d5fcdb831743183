//! What a person says to a session.

use futures::future::OptionFuture;
use planck_agent::{Command, Event, EventKind, Role, Team, TeamState, TurnOutcome};

use super::relay::{Request, Route};
use super::slash::{self, Intent};
use super::{
    Events, MAX_PROMPT_BYTES, MessageQuery, Session, StoredMessage, UndoOptions, autopilot, names,
};
use crate::autopilot::Start;
use crate::library::Shelf;
use crate::{Error, sha256_hex};

/// A prompt with more than words. Start from [`Prompt::new`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// What the person typed. With attachments, it may be empty.
    pub text: String,
    /// Paths that [`Session::attach`] gave.
    pub attachments: Vec<String>,
    /// The id of a stored message of the person's, whose place it takes. Every conversation goes
    /// back to before that message, and files stay as they are. The team must be at rest.
    pub replace: Option<u64>,
    /// Makes it safe to send again: the session takes the same text with the same key once, also
    /// across restarts, until that text is undone or edited. A repeat has the id
    /// [`REPEATED`](planck_agent::Prompt::REPEATED). A built-in command ignores an empty key.
    pub key: Option<String>,
}

impl Prompt {
    /// Words alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

enum Order {
    Prompt(planck_agent::Prompt),
    Command(Command),
}

impl Session {
    /// Gives the lead a prompt or a slash command, and returns its id once it is stored. During a
    /// turn a prompt joins at the next round, and a command waits for the end; while a question is
    /// open, a prompt is its answer. Reopens a closed session.
    pub async fn prompt(&self, text: &str) -> Result<String, Error> {
        self.send(&Prompt::new(text)).await
    }

    /// As [`prompt`](Self::prompt), with attachments or in place of an earlier message.
    pub async fn send(&self, prompt: &Prompt) -> Result<String, Error> {
        Ok(self.submit(prompt, None).await?.0)
    }

    /// Prompts, waits until the whole team is at rest, and gives the lead's answer.
    pub async fn ask(&self, text: &str) -> Result<String, Error> {
        self.ask_watching(text, |_| {}).await
    }

    /// As [`ask`](Self::ask), showing `watcher` every event on the way.
    pub async fn ask_watching(
        &self,
        text: &str,
        watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
        let events = self.events(None).await?;
        let (_, prompted) = self.submit(&Prompt::new(text), None).await?;
        self.answer_at_rest(events, prompted, watcher).await
    }

    /// Follows `events` to the first rest from the event `prompted` on.
    pub(super) async fn answer_at_rest(
        &self,
        mut events: Events,
        prompted: u64,
        mut watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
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
        let request = || Request::CancelPrompt(id.to_owned());
        let Route::Here(_own) = self.route(request).await? else { return Ok(()) };
        let cancelled = self.0.with_team(async |team| team.cancel_prompt(id).await).await?;
        cancelled
            .then_some(())
            .ok_or_else(|| Error::NotFound(format!("no prompt `{id}` is waiting")))
    }

    /// Answers the `ask_user` question with this id, or the oldest one.
    pub async fn answer(&self, question: Option<&str>, text: &str) -> Result<(), Error> {
        let request =
            || Request::Answer { question: question.map(str::to_owned), text: text.to_owned() };
        let Route::Here(_own) = self.route(request).await? else { return Ok(()) };
        check(text)?;
        self.0.with_team(async |team| team.answer(question, text).await).await
    }

    /// Also gives the id of the latest event once the prompt is in.
    pub(super) async fn submit(
        &self,
        prompt: &Prompt,
        with: Option<Start>,
    ) -> Result<(String, u64), Error> {
        let _own = match self.route(|| Request::Send(prompt.clone())).await? {
            Route::Here(own) => own,
            Route::Elsewhere(receipt) => return Ok(receipt),
        };
        let (shelf, alias) = (self.0.core.library.refresh().await, self.info().await?.team);
        self.0.core.find_app_secrets_once().await;
        let intent = slash::interpret(&prompt.text, &shelf);
        let key = prompt.key.as_ref().filter(|key| !key.is_empty() || !is_command(&intent));
        let key = key.map(|key| sha256_hex(format!("{key}\0{}", prompt.text).as_bytes()));
        // The team checks a prompt's key. These two have effects before the team hears of them.
        let early_key = key.as_ref().filter(|_| is_command(&intent) || prompt.replace.is_some());
        let _one_at_a_time = OptionFuture::from(early_key.map(|_| self.0.keyed.lock())).await;
        if let Some(key) = early_key
            && self.has_used(key).await?
        {
            return Ok((planck_agent::Prompt::REPEATED.to_owned(), self.0.feed.latest()));
        }
        let mut order = self.understand(prompt, intent, &shelf, &alias).await?;
        if let Order::Prompt(sent) = &mut order {
            sent.key.clone_from(&key);
        }
        let newcomers = match prompt.replace {
            Some(message) => {
                self.own_prompt(message).await?;
                self.joined_since(message, self.state().await?).await?
            }
            None => Vec::new(),
        };
        let title = match &order {
            Order::Prompt(sent) if prompt.text.trim().is_empty() => {
                sent.attachments.first().map(|file| names::first_line(&file.name))
            }
            Order::Prompt(_) => Some(names::first_line(&self.0.core.mask(&prompt.text))),
            Order::Command(_) => None,
        };
        let is_first = self.0.core.database.note_prompt(self.0.key, title.as_deref()).await?;
        let hand_over = async |team: &Team| {
            // A team that was deleted, or does not load, goes on as the session knows it.
            if let Ok(definition) = shelf.team(&alias) {
                team.redefine(&definition.members).await?;
            }
            // A rewind would discard what the agents are told.
            if prompt.replace.is_none() {
                self.report_lost_jobs(team).await?;
            }
            for problem in shelf.broken_edits() {
                team.notify(problem).await?;
            }
            if let Some(start) = with {
                autopilot::engage(team, start).await?;
            }
            let id = match (order, prompt.replace) {
                (Order::Prompt(sent), None) => team.send(sent).await?,
                (Order::Prompt(sent), Some(message)) => {
                    team.resend(message, newcomers, sent).await?
                }
                (Order::Command(command), _) => {
                    let id = team.command(command, &prompt.text).await?;
                    if let Some(key) = key.clone() {
                        team.use_key(key).await?;
                    }
                    id
                }
            };
            if is_first {
                self.entitle_at_rest(team, &prompt.text);
            }
            Ok((id, self.0.feed.latest()))
        };
        match prompt.replace {
            Some(message) => self.0.with_rewound_team(message, hand_over).await,
            None => self.0.with_team(hand_over).await,
        }
    }

    /// The message with this id, which must be a prompt of the person's.
    pub(super) async fn own_prompt(&self, message: u64) -> Result<StoredMessage, Error> {
        let query = MessageQuery {
            before: Some(message.saturating_add(1)),
            limit: 1,
            ..MessageQuery::default()
        };
        let found = self.messages(&query).await?.pop().filter(|found| found.id == message);
        let found = found
            .ok_or_else(|| Error::NotFound(format!("this session has no message {message}")))?;
        if found.message.role != Role::User || found.message.name.is_some() {
            return Err(Error::Invalid(format!("message {message} is not a prompt of yours")));
        }
        Ok(found)
    }

    /// The agents of `now` that have joined since this message.
    pub(super) async fn joined_since(
        &self,
        message: u64,
        now: TeamState,
    ) -> Result<Vec<String>, Error> {
        let then = self.stored_state(message).await?.agents;
        let ids = now.agents.into_iter().map(|agent| agent.id);
        Ok(ids.filter(|id| then.iter().all(|earlier| earlier.id != *id)).collect())
    }

    async fn understand(
        &self,
        prompt: &Prompt,
        intent: Option<Intent<'_>>,
        shelf: &Shelf,
        team: &str,
    ) -> Result<Order, Error> {
        let Prompt { text, attachments, replace, .. } = prompt;
        let check_text = if attachments.is_empty() { check } else { check_size };
        check_text(text)?;
        if is_command(&intent) && (replace.is_some() || !attachments.is_empty()) {
            return Err(Error::Invalid(
                "this command takes no attachments, and cannot replace a message".to_owned(),
            ));
        }
        let text = match intent {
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
            Some(Intent::Refused(why)) => return Err(Error::Invalid(why)),
            Some(Intent::Clear) => return Ok(Order::Command(Command::Clear)),
            Some(Intent::Compact(focus)) => {
                return Ok(Order::Command(Command::Compact(focus.to_owned())));
            }
            Some(Intent::Model(words)) => {
                return Ok(Order::Command(Command::Show(self.choose_model(words, shelf).await?)));
            }
            Some(Intent::Undo { redo, force }) => {
                let options = UndoOptions { force, ..UndoOptions::default() };
                let undone =
                    if redo { self.redo(&options).await } else { self.undo(&options).await };
                return Ok(Order::Command(Command::Show(undone?.summary())));
            }
            Some(Intent::Help) => {
                let lines: Vec<_> = slash::commands(shelf)
                    .iter()
                    .map(|c| format!("/{}: {}", c.name, c.description))
                    .collect();
                return Ok(Order::Command(Command::Show(lines.join("\n"))));
            }
        };
        check_text(&text)?;
        self.with_attachments(text, attachments).await.map(Order::Prompt)
    }

    async fn has_used(&self, key: &str) -> Result<bool, Error> {
        let records = self.0.core.database.records(self.0.key, None).await?;
        Ok(records.iter().any(|record| record.used_key() == Some(key)))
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

/// Whether it is a built-in command, and so no prompt for the lead.
fn is_command(intent: &Option<Intent<'_>>) -> bool {
    !matches!(intent, None | Some(Intent::Prompt(_) | Intent::Skill(..)))
}

fn check(text: &str) -> Result<(), Error> {
    check_size(text)?;
    if text.trim().is_empty() {
        return Err(Error::Invalid("the prompt is empty".to_owned()));
    }
    Ok(())
}

pub(super) fn check_size(text: &str) -> Result<(), Error> {
    if text.len() > MAX_PROMPT_BYTES {
        return Err(Error::TooLarge(
            "the prompt is too large: the limit is 4 MB. Save it as a file, and name that".into(),
        ));
    }
    Ok(())
}
