//! What a person says to a session.

use futures::future::{BoxFuture, OptionFuture};
use planck_agent::Actor;
use planck_agent::{Command, Role, Team, TeamError, TeamState};
use planck_config::{ConfigSnapshot, Error, sha256_hex};
use planck_store::{MessageQuery, StoredMessage};
use serde::{Deserialize, Serialize};

use super::slash::{self, Intent, SlashCommand};
use super::{MAX_PROMPT_BYTES, Receipt, Session, Sessions};
use crate::checkpoints::UndoOptions;
use crate::text::first_line;

/// A prompt with options. Start from [`Prompt::new`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prompt {
    /// What the person typed. With attachments, it may be empty.
    pub text: String,
    /// Paths that [`Session::attach`] gave.
    pub attachments: Vec<String>,
    /// The id of a stored prompt that this one replaces. Every conversation goes back to before
    /// that message, and files stay as they are. The team must be at rest.
    pub replace: Option<u64>,
    /// An idempotency key: the session takes the same text with the same key once, even across
    /// restarts, until that text is undone or edited. A repeat has the id
    /// [`REPEATED`](planck_agent::Prompt::REPEATED). A built-in command ignores an empty key.
    pub key: Option<String>,
}

impl Prompt {
    /// A prompt of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Something to do to the team just before it is given a prompt.
pub(crate) type Preparation =
    Box<dyn FnOnce(Team) -> BoxFuture<'static, Result<(), TeamError>> + Send>;

/// What the team is given for a person's text.
enum TeamInput {
    Prompt(planck_agent::Prompt),
    Command(Command),
}

impl Session {
    /// Stores a prompt or carries out a slash command, in a session that this process may own.
    pub(crate) async fn take_prompt(
        &self,
        prompt: &Prompt,
        preparation: Option<Preparation>,
    ) -> Result<Receipt, Error> {
        let receipt = |prompt_id| Receipt::Started { prompt_id, event_id: self.latest_event() };
        let snapshot = self.project().refresh().await;
        let alias = self.info().await?.team;
        self.project().app_secrets.search_once(snapshot.config.clone()).await;
        let intent = slash::interpret(&prompt.text, &snapshot);
        let key = prompt.key.as_ref().filter(|key| !key.is_empty() || !is_command(&intent));
        let key = key.map(|key| sha256_hex(format!("{key}\0{}", prompt.text).as_bytes()));
        // The team checks an ordinary prompt's key. A command or a replacement has effects before
        // it reaches the team, so its key is checked here.
        let early_key = key.as_ref().filter(|_| is_command(&intent) || prompt.replace.is_some());
        let _one_at_a_time = OptionFuture::from(early_key.map(|_| self.slot.keyed.lock())).await;
        if let Some(key) = early_key
            && self.has_used(key).await?
        {
            return Ok(receipt(planck_agent::Prompt::REPEATED.to_owned()));
        }
        let mut input = self.to_team_input(prompt, intent, &snapshot, &alias).await?;
        if let TeamInput::Prompt(sent) = &mut input {
            sent.key.clone_from(&key);
        }
        let newcomers = match prompt.replace {
            Some(message) => {
                self.own_prompt(message).await?;
                self.joined_since(message, self.state().await?).await?
            }
            None => Vec::new(),
        };
        let title = match &input {
            TeamInput::Prompt(sent) if prompt.text.trim().is_empty() => {
                sent.attachments.first().map(|file| first_line(&file.name))
            }
            TeamInput::Prompt(_) => Some(first_line(&self.project().mask(&prompt.text))),
            TeamInput::Command(_) => None,
        };
        let is_first = self.database().note_prompt(self.slot.key, title.as_deref()).await?;
        let hand_over = async |team: &Team| {
            // If the team's file was deleted or does not load, the session keeps its stored
            // definition.
            if let Ok(definition) = snapshot.team(&alias) {
                team.acting_as(Actor::Harness).redefine(&definition.members).await?;
            }
            // A rewind would discard the notices, so keep them for later.
            if prompt.replace.is_none() {
                self.deliver_notices(team).await?;
            }
            for problem in snapshot.broken_edits() {
                team.notify(problem).await?;
            }
            if let Some(prepare) = preparation {
                prepare(team.clone()).await?;
            }
            let id = match (input, prompt.replace) {
                (TeamInput::Prompt(sent), None) => team.send(sent).await?,
                (TeamInput::Prompt(sent), Some(message)) => {
                    team.resend(message, newcomers, sent).await?
                }
                (TeamInput::Command(command), _) => {
                    let id = team.command(command, &prompt.text).await?;
                    if let Some(key) = key.clone() {
                        team.use_key(key).await?;
                    }
                    id
                }
            };
            if is_first {
                self.write_title_at_rest(team, &prompt.text);
            }
            Ok(receipt(id))
        };
        match prompt.replace {
            Some(message) => self.with_rewound_team(message, hand_over).await,
            None => self.with_team(hand_over).await,
        }
    }

    /// The message with this id, which must be a prompt of the person's.
    pub(crate) async fn own_prompt(&self, message: u64) -> Result<StoredMessage, Error> {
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
    pub(crate) async fn joined_since(
        &self,
        message: u64,
        now: TeamState,
    ) -> Result<Vec<String>, Error> {
        let then = self.stored_state(message).await?.agents;
        let ids = now.agents.into_iter().map(|agent| agent.id);
        Ok(ids.filter(|id| then.iter().all(|earlier| earlier.id != *id)).collect())
    }

    async fn to_team_input(
        &self,
        prompt: &Prompt,
        intent: Option<Intent<'_>>,
        snapshot: &ConfigSnapshot,
        team: &str,
    ) -> Result<TeamInput, Error> {
        let Prompt { text, attachments, replace, .. } = prompt;
        let check = if attachments.is_empty() { check_text } else { check_size };
        check(text)?;
        if is_command(&intent) && (replace.is_some() || !attachments.is_empty()) {
            return Err(Error::Invalid(
                "this command takes no attachments, and cannot replace a message".to_owned(),
            ));
        }
        let (mut images, mut is_from_server) = (Vec::new(), false);
        let text = match intent {
            None => match self.sessions().setup.sidecars.expand_prompt(text).await? {
                Some((expanded, shown)) => {
                    (images, is_from_server) = (shown, true);
                    expanded
                }
                None => text.to_owned(),
            },
            Some(Intent::Prompt(prompt)) => prompt,
            Some(Intent::Skill(skill, prompt)) => {
                self.database()
                    .note_skill_load(team, &self.lead_name().await?, &skill.name)
                    .await?;
                prompt
            }
            Some(Intent::Refused(why)) => return Err(Error::Invalid(why)),
            Some(Intent::Clear) => return Ok(TeamInput::Command(Command::Clear)),
            Some(Intent::Compact(focus)) => {
                return Ok(TeamInput::Command(Command::Compact(focus.to_owned())));
            }
            Some(Intent::Model(words)) => {
                return Ok(TeamInput::Command(Command::Show(
                    self.choose_model(words, snapshot).await?,
                )));
            }
            Some(Intent::Undo { redo, force }) => {
                let options = UndoOptions { force, ..UndoOptions::default() };
                let undone =
                    if redo { self.redo(&options).await } else { self.undo(&options).await };
                return Ok(TeamInput::Command(Command::Show(undone?.summary())));
            }
            Some(Intent::Help) => {
                let lines: Vec<_> = self
                    .sessions()
                    .commands(snapshot)
                    .await
                    .iter()
                    .map(|c| format!("/{}: {}", c.name, c.description))
                    .collect();
                return Ok(TeamInput::Command(Command::Show(lines.join("\n"))));
            }
        };
        check(&text)?;
        let mut prompt = self.with_attachments(text, attachments).await?;
        prompt.images.extend(images);
        prompt.is_from_server = is_from_server;
        Ok(TeamInput::Prompt(prompt))
    }

    async fn has_used(&self, key: &str) -> Result<bool, Error> {
        let records = self.database().records(self.slot.key, None).await?;
        Ok(records.iter().any(|record| record.used_key() == Some(key)))
    }

    /// `/model MODEL [AGENT]`. Returns what to tell the person.
    async fn choose_model(&self, words: &str, snapshot: &ConfigSnapshot) -> Result<String, Error> {
        if words.is_empty() {
            let ids: Vec<_> =
                snapshot.config.models.list().into_iter().map(|entry| entry.id).collect();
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

impl Sessions {
    /// All that can be typed after a `/`. The prompts of MCP servers come last.
    pub async fn commands(&self, snapshot: &ConfigSnapshot) -> Vec<SlashCommand> {
        let mut commands = slash::commands(snapshot);
        for (name, description) in self.setup.sidecars.prompt_commands().await {
            if commands.iter().all(|command| command.name != name) {
                commands.push(SlashCommand { name, description });
            }
        }
        commands
    }
}

/// Whether it is a built-in command, and so no prompt for the lead.
fn is_command(intent: &Option<Intent<'_>>) -> bool {
    !matches!(intent, None | Some(Intent::Prompt(_) | Intent::Skill(..)))
}

pub(super) fn check_text(text: &str) -> Result<(), Error> {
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
