//! The events that a person is told of, across all sessions: waits, and the ends of runs.
//!
//! Each is copied to a row of the log that belongs to session 0, in the write that stores the event
//! itself. So no crash comes between the two, and finding them reads no other session. The row's
//! `agent` is the key of the event's session, and its `body` is the event's id and the event.

use jiff::Timestamp;
use planck_agent::{BeadOutcome, Event, EventKind};
use planck_config::Error;

use super::{Database, sql};

/// Not yet turned into a message for the webhook.
const UNTOLD: &str = "untold";
/// The end of a run, until a person dismisses it.
const REPORT: &str = "report";
const DISMISSED: &str = "dismissed report";
const UNTOLD_PER_READ: u32 = 100;

/// An event that a person is told of.
pub struct News {
    /// Rises across all sessions.
    pub id: u64,
    pub at: Timestamp,
    /// The key of its session.
    pub session_key: i64,
    /// The id of its session.
    pub session: String,
    pub event: Event,
}

/// The kinds of the rows that the event is copied to.
pub(super) fn kinds_for(event: &EventKind) -> &'static [&'static str] {
    match event {
        EventKind::AutopilotStopped { .. } => &[UNTOLD, REPORT],
        EventKind::Question { .. }
        | EventKind::Approval { .. }
        | EventKind::BeadReleased { outcome: BeadOutcome::NeedsPerson, .. }
        | EventKind::AutopilotWaiting { .. } => &[UNTOLD],
        _ => &[],
    }
}

impl News {
    /// Whether storing this event also stores news.
    pub fn is_made_by(event: &Event) -> bool {
        !kinds_for(&event.kind).is_empty()
    }
}

impl Database {
    /// The oldest news past the id `after` that has not been [marked as told](Self::mark_told).
    pub async fn untold_news(&self, after: u64) -> Result<Vec<News>, Error> {
        self.news(UNTOLD, after, "ASC", UNTOLD_PER_READ).await
    }

    pub async fn mark_told(&self, id: u64) -> Result<(), Error> {
        let query = sql("DELETE FROM log WHERE seq = $1 AND session = 0 AND kind = $2");
        self.update(query.bind(id).bind(UNTOLD)).await.map(drop)
    }

    /// The latest ends of runs that have not been dismissed, newest first.
    pub async fn reports(&self, limit: u32) -> Result<Vec<News>, Error> {
        self.news(REPORT, 0, "DESC", limit).await
    }

    /// The latest end of a run, dismissed or not.
    pub async fn last_report(&self) -> Result<Option<News>, Error> {
        let (shown, dismissed) =
            (self.reports(1).await?, self.news(DISMISSED, 0, "DESC", 1).await?);
        Ok(shown.into_iter().chain(dismissed).max_by_key(|news| news.id))
    }

    /// False if there is no such report. Dismissing one twice is no error.
    pub async fn dismiss_report(&self, id: u64) -> Result<bool, Error> {
        let text = "UPDATE log SET kind = $2 WHERE seq = $1 AND session = 0 AND kind IN ($2, $3)";
        Ok(self.update(sql(text).bind(id).bind(DISMISSED).bind(REPORT)).await? > 0)
    }

    /// Leaves out a row that cannot be decoded, which would otherwise hide all the rest.
    async fn news(
        &self,
        kind: &str,
        after: u64,
        order: &str,
        limit: u32,
    ) -> Result<Vec<News>, Error> {
        let text = format!(
            "SELECT seq, at, key, id, body FROM (SELECT seq, at, agent, body FROM log \
            WHERE session = 0 AND kind = $1 AND last_event IS NULL AND seq > $2 \
            ORDER BY seq {order} LIMIT $3) \
            AS news JOIN sessions ON key = CAST(agent AS BIGINT) ORDER BY seq {order}"
        );
        let query = sql(text).bind(kind).bind(after).bind(limit);
        let rows = self.all::<(u64, i64, i64, String, String)>(query).await?;
        let all = rows.into_iter().filter_map(|(id, at, session_key, session, body)| {
            let (event_id, mut event): (u64, Event) = serde_json::from_str(&body).ok()?;
            event.id = event_id;
            let at = Timestamp::from_millisecond(at).unwrap_or_default();
            Some(News { id, at, session_key, session, event })
        });
        Ok(all.collect())
    }
}
