//! Keeps questions and approvals from ringing the phone of a person who is already answering them.
//! Nobody watches a scheduled run, so each of its waits is told at once.

use jiff::{SignedDuration, Timestamp};
use planck_agent::{EventKind, TeamState};
use planck_config::Error;
use planck_store::News;
use serde_json::Value;

use super::{Message, Notifications};
use crate::board::BoardError;

/// How long a session's first wait must be open before it is told.
const FIRST_DELAY: SignedDuration = SignedDuration::from_secs(3);
/// The same for a wait that comes within [`RECENTLY`] of a message about another.
const LATER_DELAY: SignedDuration = SignedDuration::from_mins(1);
const RECENTLY: SignedDuration = SignedDuration::from_hours(1);

/// What becomes of a piece of news.
pub(super) enum Telling {
    Now(Box<Message>),
    Later(Timestamp),
    Never,
}

impl Notifications {
    pub(super) async fn telling_of(&self, news: &News) -> Result<Telling, Error> {
        let run = self.database.run_at(&news.session, news.at).await?;
        let wait = match &news.event.kind {
            EventKind::Question { id, .. } | EventKind::Approval { id, .. } if run.is_none() => id,
            _ => {
                let message = self.message_for(news, run).await;
                return Ok(message.map_or(Telling::Never, |it| Telling::Now(Box::new(it))));
            }
        };
        let prefix = format!("{}-wait-", news.session);
        let delay = match self.database.latest_message_at(&prefix).await? {
            // That message has counted this wait.
            Some(told) if told > news.at => return Ok(Telling::Never),
            Some(told) if news.at.duration_since(told) < RECENTLY => LATER_DELAY,
            _ => FIRST_DELAY,
        };
        let due = news.at.checked_add(delay).unwrap_or(news.at);
        if due > Timestamp::now() {
            return Ok(Telling::Later(due));
        }
        // A session that cannot be read is no reason to keep silent.
        let open = self.open_waits(&news.session).await.unwrap_or_else(|_| vec![wait.clone()]);
        let Some(mut message) = self.message_for(news, None).await.filter(|_| open.contains(wait))
        else {
            return Ok(Telling::Never);
        };
        message.id = format!("{prefix}{}", news.event.id);
        if open.len() > 1 {
            message.detail += &format!(" (and {} more)", open.len() - 1);
        }
        Ok(Telling::Now(Box::new(message)))
    }

    /// Whether this stored message calls a person to what is known to wait no longer.
    pub(super) async fn is_answered(&self, body: &str) -> bool {
        let message: Value = serde_json::from_str(body).unwrap_or_default();
        let field = |name| message[name].as_str().unwrap_or_default();
        match field("need") {
            _ if !field("run").is_empty() => false,
            "question" | "approval" => {
                self.open_waits(field("session")).await.is_ok_and(|open| open.is_empty())
            }
            "blocked_card" => match self.board.get(field("bead")).await {
                Ok(card) => !card.needs_person(),
                Err(error) => matches!(error, BoardError::NotFound(_)),
            },
            _ => false,
        }
    }

    /// The ids of the session's questions and approvals.
    async fn open_waits(&self, session: &str) -> Result<Vec<String>, Error> {
        let key = self.database.session_key(session).await?;
        let state = TeamState::of(&self.database.team_records(key, u64::MAX).await?);
        let questions = state.questions.into_iter().map(|question| question.id);
        Ok(questions.chain(state.approvals.into_iter().map(|approval| approval.id)).collect())
    }
}
