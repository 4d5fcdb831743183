//! Each session's records and events.

use planck_agent::{Event, Record, RecordKind, TranscriptMessage};
use planck_config::Error;
use serde::Serialize;

use super::{Backend, Database, Db, Lock, Sql, failure, news, now, packing, rfc3339, sql};

/// Well under SQLite's limit of bound values in a statement.
const ROWS_PER_INSERT: usize = 64;
const EVENT_ROWS_PER_READ: u32 = 32;

struct Row<'a> {
    session: i64,
    kind: &'static str,
    agent: Option<&'a str>,
    last_event: Option<i64>,
    cost: Option<f64>,
    body: String,
}

pub(super) async fn insert(
    db: &mut Db<'_>,
    session: i64,
    records: &[Record],
    events: &[Event],
) -> sqlx::Result<()> {
    let key = session.to_string();
    let mut rows = rows((session, &key), records, events)
        .map_err(|error| sqlx::Error::Encode(error.into()))?;
    let replaced = records.iter().find_map(Record::rewinds_to);
    if rows.len() <= ROWS_PER_INSERT && replaced.is_none() {
        return insert_rows(db, rows).await;
    }
    db.transaction(async |db| {
        if let Some(message) = replaced {
            let text = "UPDATE log SET kind = 'replaced' WHERE session = $1 \
                AND kind IN ('message', 'context') AND last_event IS NULL AND seq >= $2";
            db.execute(sql(text).bind(session).bind(message)).await?;
        }
        while !rows.is_empty() {
            let batch = rows.drain(..rows.len().min(ROWS_PER_INSERT)).collect();
            insert_rows(db, batch).await?;
        }
        Ok(())
    })
    .await
}

/// `key` is `session` as text.
fn rows<'a>(
    (session, key): (i64, &'a str),
    records: &'a [Record],
    events: &[Event],
) -> serde_json::Result<Vec<Row<'a>>> {
    let mut rows = Vec::with_capacity(records.len() + 1);
    // These come first, as they are deleted later, and SQLite would reuse the highest `seq`.
    for event in events {
        for &kind in news::kinds_for(&event.kind) {
            let body = serde_json::to_string(&(event.id, event))?;
            rows.push(Row {
                session: 0,
                kind,
                agent: Some(key),
                last_event: None,
                cost: None,
                body,
            });
        }
    }
    for record in records {
        let kind = match record.kind() {
            RecordKind::Team => "team",
            RecordKind::Message => "message",
            _ => "context",
        };
        let agent = Some(record.agent_id());
        let cost = record.usage().map(|usage| usage.cost.max(0.0));
        rows.push(Row {
            session,
            kind,
            agent,
            last_event: None,
            cost,
            body: serde_json::to_string(record)?,
        });
    }
    if let Some(last) = events.last() {
        let last_event = Some(last.id as i64);
        rows.push(Row {
            session,
            kind: "events",
            agent: None,
            last_event,
            cost: None,
            body: packing::pack(events)?,
        });
    }
    Ok(rows)
}

async fn insert_rows(db: &mut Db<'_>, rows: Vec<Row<'_>>) -> sqlx::Result<()> {
    let at = now();
    let rows = rows.into_iter().map(|Row { session, kind, agent, last_event, cost, body }| {
        [
            session.into(),
            at.into(),
            kind.into(),
            agent.into(),
            last_event.into(),
            cost.into(),
            body.into(),
        ]
    });
    let query =
        sql("INSERT INTO log (session, at, kind, agent, last_event, cost, body)").values(rows);
    db.execute(query).await.map(drop)
}

/// Picks a page of a session's messages. Start from `default()`, which is the latest 200.
#[derive(Clone, Debug)]
pub struct MessageQuery {
    /// Only this agent's conversation.
    pub agent_id: Option<String>,
    /// The first messages after this id, in place of the latest.
    pub after: Option<u64>,
    /// Only messages before this id.
    pub before: Option<u64>,
    /// At most this many.
    pub limit: u32,
}

impl Default for MessageQuery {
    fn default() -> Self {
        Self { agent_id: None, after: None, before: None, limit: 200 }
    }
}

/// A message, with its place in the store.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoredMessage {
    /// Rises through the session.
    pub id: u64,
    /// In RFC 3339, UTC.
    pub created_at: String,
    /// The message.
    #[serde(flatten)]
    pub message: TranscriptMessage,
}

impl Database {
    pub async fn append(
        &self,
        lock: &Lock,
        session: i64,
        records: &[Record],
        events: &[Event],
    ) -> Result<(), Error> {
        self.write_holding(lock, async |db| insert(db, session, records, events).await).await?;
        match &self.backend {
            // PostgreSQL flushes every commit.
            Backend::Sqlite(sqlite) if records.iter().any(Record::is_from_person) => {
                sqlite.flush().await.map_err(|error| failure(&self.location, &error.into()))
            }
            _ => Ok(()),
        }
    }

    /// The records that start the session's team: without the conversations from the message
    /// `replaced` on, if one is given.
    pub async fn records(&self, session: i64, replaced: Option<u64>) -> Result<Vec<Record>, Error> {
        let text = "SELECT body FROM log WHERE session = $1 AND kind IN ('team', 'message', 'context') \
            AND (kind = 'team' OR seq < $2) ORDER BY seq";
        self.decode_all(sql(text).bind(session).bind(replaced.unwrap_or(u64::MAX))).await
    }

    /// The records that describe the session's team, from before the row `before`.
    pub async fn team_records(&self, session: i64, before: u64) -> Result<Vec<Record>, Error> {
        let text = "SELECT body FROM log WHERE session = $1 AND kind = 'team' AND last_event IS NULL \
            AND seq < $2 ORDER BY seq";
        self.decode_all(sql(text).bind(session).bind(before)).await
    }

    /// When the last of its [`team_records`](Self::team_records) was stored.
    pub async fn last_team_record_at(&self, session: i64) -> Result<jiff::Timestamp, Error> {
        let text = "SELECT coalesce(max(at), 0) FROM log \
            WHERE session = $1 AND kind = 'team' AND last_event IS NULL";
        let at = self.one::<i64>(sql(text).bind(session)).await?;
        Ok(jiff::Timestamp::from_millisecond(at).unwrap_or_default())
    }

    async fn decode_all(&self, query: Sql) -> Result<Vec<Record>, Error> {
        self.read(async |db| {
            db.all::<String>(query).await?.iter().map(|body| decode(body)).collect()
        })
        .await
    }

    pub async fn messages(
        &self,
        session: i64,
        page: &MessageQuery,
    ) -> Result<Vec<StoredMessage>, Error> {
        let order = if page.after.is_some() { "ASC" } else { "DESC" };
        let text = format!(
            "SELECT seq, at, body FROM log WHERE kind = 'message' AND last_event IS NULL \
            AND session = $1 AND seq > $2 AND seq < $3 AND ($4 IS NULL OR agent = $4) \
            ORDER BY seq {order} LIMIT $5"
        );
        let (after, before) = (page.after.unwrap_or(0), page.before.unwrap_or(u64::MAX));
        let query = sql(text).bind(session).bind(after).bind(before);
        let query = query.bind(page.agent_id.as_ref()).bind(page.limit);
        self.read(async |db| {
            let mut messages = Vec::new();
            for (id, at, body) in db.all::<(u64, i64, String)>(query).await? {
                let message = decode(&body)?.message();
                messages.extend(message.map(|message| StoredMessage {
                    id,
                    created_at: rfc3339(at),
                    message,
                }));
            }
            messages.sort_by_key(|message| message.id);
            Ok(messages)
        })
        .await
    }

    /// The next stored events after the id `after`; none if there are no more.
    pub async fn events(&self, session: i64, after: u64) -> Result<Vec<Event>, Error> {
        let text = "SELECT last_event, body FROM log WHERE session = $1 AND kind = 'events' \
            AND last_event > $2 ORDER BY last_event LIMIT $3";
        let mut events = self.unpack_all(sql(text).bind(session).bind(after)).await?;
        events.retain(|event| event.id > after);
        Ok(events)
    }

    /// The latest stored events up to `through`, which must be the last id of a stored batch. Empty
    /// if there are no more.
    pub async fn events_through(&self, session: i64, through: u64) -> Result<Vec<Event>, Error> {
        let text = "SELECT last_event, body FROM log WHERE session = $1 AND kind = 'events' \
            AND last_event <= $2 ORDER BY last_event DESC LIMIT $3";
        let mut events = self.unpack_all(sql(text).bind(session).bind(through)).await?;
        events.sort_by_key(|event| event.id);
        Ok(events)
    }

    async fn unpack_all(&self, query: Sql) -> Result<Vec<Event>, Error> {
        self.read(async |db| {
            let mut events = Vec::new();
            for (last, body) in db.all::<(u64, String)>(query.bind(EVENT_ROWS_PER_READ)).await? {
                let run = packing::unpack(&body, last)
                    .map_err(|error| sqlx::Error::Decode(error.into()))?;
                events.extend(run);
            }
            Ok(events)
        })
        .await
    }

    pub async fn last_event(&self, session: i64) -> Result<u64, Error> {
        let text =
            "SELECT coalesce(max(last_event), 0) FROM log WHERE session = $1 AND kind = 'events'";
        self.one(sql(text).bind(session)).await
    }
}

pub(super) fn decode(body: &str) -> sqlx::Result<Record> {
    serde_json::from_str(body).map_err(|error| sqlx::Error::Decode(error.into()))
}
