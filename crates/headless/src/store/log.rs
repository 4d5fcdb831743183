//! Each session's records and events.

use planck_agent::{Event, Record, RecordKind};
use sqlx::{Connection, QueryBuilder, SqliteConnection};

use super::{Database, now, packing, rfc3339};
use crate::{Error, MessageQuery, StoredMessage};

/// Well under SQLite's limit of bound values in a statement.
const ROWS_PER_INSERT: usize = 64;
const EVENT_ROWS_PER_READ: u32 = 32;

struct Row<'a> {
    kind: &'static str,
    agent: Option<&'a str>,
    last_event: Option<i64>,
    cost: Option<f64>,
    body: String,
}

pub(super) async fn insert(
    db: &mut SqliteConnection,
    session: i64,
    records: &[Record],
    events: &[Event],
) -> sqlx::Result<()> {
    let mut rows = rows(records, events).map_err(|error| sqlx::Error::Encode(error.into()))?;
    let replaced = records.iter().find_map(Record::rewinds_to);
    if rows.len() <= ROWS_PER_INSERT && replaced.is_none() {
        return insert_rows(db, session, rows).await;
    }
    let mut transaction = db.begin().await?;
    if let Some(message) = replaced {
        let sql = "UPDATE log SET kind = 'replaced' WHERE session = ? AND kind IN ('message', 'context') \
            AND last_event IS NULL AND seq >= ?";
        sqlx::query(sql).bind(session).bind(signed(message)).execute(&mut *transaction).await?;
    }
    while !rows.is_empty() {
        let batch = rows.drain(..rows.len().min(ROWS_PER_INSERT)).collect();
        insert_rows(&mut transaction, session, batch).await?;
    }
    transaction.commit().await
}

fn rows<'a>(records: &'a [Record], events: &[Event]) -> serde_json::Result<Vec<Row<'a>>> {
    let mut rows = Vec::with_capacity(records.len() + 1);
    for record in records {
        let kind = match record.kind() {
            RecordKind::Team => "team",
            RecordKind::Message => "message",
            _ => "context",
        };
        let (agent, cost) =
            (Some(record.agent_id()), Some(record.cost()).filter(|cost| *cost > 0.0));
        rows.push(Row {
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
            kind: "events",
            agent: None,
            last_event,
            cost: None,
            body: packing::pack(events)?,
        });
    }
    Ok(rows)
}

async fn insert_rows(
    db: &mut SqliteConnection,
    session: i64,
    rows: Vec<Row<'_>>,
) -> sqlx::Result<()> {
    let at = now();
    let mut query =
        QueryBuilder::new("INSERT INTO log (session, at, kind, agent, last_event, cost, body) ");
    query.push_values(rows, |mut values, row| {
        values.push_bind(session).push_bind(at).push_bind(row.kind).push_bind(row.agent);
        values.push_bind(row.last_event).push_bind(row.cost).push_bind(row.body);
    });
    query.build().execute(db).await.map(drop)
}

impl Database {
    pub async fn append(
        &self,
        session: i64,
        records: &[Record],
        events: &[Event],
    ) -> Result<(), Error> {
        self.write(async |db| insert(db, session, records, events).await).await
    }

    /// The records that start the session's team: without the conversations from the message
    /// `replaced` on, if one is given.
    pub async fn records(&self, session: i64, replaced: Option<u64>) -> Result<Vec<Record>, Error> {
        let sql = "SELECT body FROM log WHERE session = ? AND kind IN ('team', 'message', 'context') \
            AND (kind = 'team' OR seq < ?) ORDER BY seq";
        self.decode_all(sql, session, replaced.unwrap_or(u64::MAX)).await
    }

    /// Those that describe its team, from before the row `before`.
    pub async fn team_records(&self, session: i64, before: u64) -> Result<Vec<Record>, Error> {
        let sql = "SELECT body FROM log WHERE session = ? AND kind = 'team' AND last_event IS NULL \
            AND seq < ? ORDER BY seq";
        self.decode_all(sql, session, before).await
    }

    async fn decode_all(
        &self,
        sql: &'static str,
        session: i64,
        before: u64,
    ) -> Result<Vec<Record>, Error> {
        let query = sqlx::query_scalar::<_, String>(sql).bind(session).bind(signed(before));
        self.read(async |db| query.fetch_all(db).await?.iter().map(|body| decode(body)).collect())
            .await
    }

    pub async fn messages(
        &self,
        session: i64,
        page: &MessageQuery,
    ) -> Result<Vec<StoredMessage>, Error> {
        let mut query = QueryBuilder::new(
            "SELECT seq, at, body FROM log WHERE kind = 'message' AND last_event IS NULL",
        );
        query.push(" AND session = ").push_bind(session);
        query.push(" AND seq > ").push_bind(signed(page.after.unwrap_or(0)));
        query.push(" AND seq < ").push_bind(signed(page.before.unwrap_or(u64::MAX)));
        if let Some(agent) = &page.agent_id {
            query.push(" AND agent = ").push_bind(agent);
        }
        query.push(if page.after.is_some() {
            " ORDER BY seq LIMIT "
        } else {
            " ORDER BY seq DESC LIMIT "
        });
        query.push_bind(page.limit);
        self.read(async |db| {
            let mut messages = Vec::new();
            for (id, at, body) in query.build_query_as::<(u64, i64, String)>().fetch_all(db).await?
            {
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
        let sql = "SELECT last_event, body FROM log WHERE session = ? AND kind = 'events' \
            AND last_event > ? ORDER BY last_event LIMIT ?";
        let mut events = self.unpack_all(sql, session, after).await?;
        events.retain(|event| event.id > after);
        Ok(events)
    }

    /// The latest stored events up to `through`, which ends a run; none if there are no more.
    pub async fn events_through(&self, session: i64, through: u64) -> Result<Vec<Event>, Error> {
        let sql = "SELECT last_event, body FROM log WHERE session = ? AND kind = 'events' \
            AND last_event <= ? ORDER BY last_event DESC LIMIT ?";
        let mut events = self.unpack_all(sql, session, through).await?;
        events.sort_by_key(|event| event.id);
        Ok(events)
    }

    async fn unpack_all(
        &self,
        sql: &'static str,
        session: i64,
        id: u64,
    ) -> Result<Vec<Event>, Error> {
        let query = sqlx::query_as::<_, (u64, String)>(sql)
            .bind(session)
            .bind(signed(id))
            .bind(EVENT_ROWS_PER_READ);
        self.read(async |db| {
            let mut events = Vec::new();
            for (last, body) in query.fetch_all(db).await? {
                let run = packing::unpack(&body, last)
                    .map_err(|error| sqlx::Error::Decode(error.into()))?;
                events.extend(run);
            }
            Ok(events)
        })
        .await
    }

    pub async fn last_event(&self, session: i64) -> Result<u64, Error> {
        let sql =
            "SELECT coalesce(max(last_event), 0) FROM log WHERE session = ? AND kind = 'events'";
        self.read(async |db| sqlx::query_scalar(sql).bind(session).fetch_one(db).await).await
    }

    pub async fn spend_outside_sessions(&self, usd: f64) -> Result<(), Error> {
        let sql = "INSERT INTO daily_spend VALUES (? / 86400000, ?) \
            ON CONFLICT (day) DO UPDATE SET usd = usd + excluded.usd";
        self.update(sqlx::query(sql).bind(now()).bind(usd)).await
    }

    /// In this workspace, since midnight UTC.
    pub async fn spent_today(&self) -> Result<f64, Error> {
        let query =
            sqlx::query_scalar("SELECT total(usd) FROM daily_spend WHERE day = ? / 86400000")
                .bind(now());
        self.write(async |db| query.fetch_one(db).await).await
    }
}

pub(super) fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

pub(super) fn decode(body: &str) -> sqlx::Result<Record> {
    serde_json::from_str(body).map_err(|error| sqlx::Error::Decode(error.into()))
}
