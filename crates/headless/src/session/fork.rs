//! A new session that starts where another was.

use planck_agent::{RecordKind, Team};
use planck_config::Error;

use super::Session;
use super::names::MAX_NAME_CHARS;

const SUFFIX: &str = " (fork)";

impl Session {
    /// A new session with this one's agents and conversations as they were before the prompt with
    /// this message id, or as they are now. Neither this session nor any file changes.
    pub async fn fork(&self, message: Option<u64>) -> Result<Self, Error> {
        let database = self.database();
        let key = self.key();
        let info = self.info().await?;
        let before = match message {
            Some(id) => self.own_prompt(id).await?.id,
            None => database.log_position(key).await?.before,
        };
        let mut records = database.team_records(key, before).await?;
        let conversations = database.records(key, Some(before)).await?.into_iter();
        records.extend(conversations.filter(|record| record.kind() != RecordKind::Team));
        let stem = info.name.trim_end_matches(SUFFIX).chars().take(MAX_NAME_CHARS - SUFFIX.len());
        let (name, records) = (String::from_iter(stem) + SUFFIX, Team::forked_records(records));
        let (key, id) = database.create_session(&info.team, Some(&name), &records).await?;
        database.note_action(key, "forked", &self.actor).await?;
        Ok(self.sessions().handle(key, &id).acting_as(self.actor.clone()))
    }
}
