//! The log as persistence hooks are given it: all sessions' messages and purges, in one order.

use std::collections::HashMap;

use futures::TryStreamExt;
use planck_agent::AgentSpec;
use serde_json::{Value, json};
use sqlx::SqliteConnection;

use super::log::{decode, signed};
use super::{Database, rfc3339};
use crate::Error;

const MAX_ROWS: u32 = 1_000;
/// With one more message of the largest size, a part stays under the 16 MiB that MCP libraries take.
const MAX_BYTES: usize = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 8 << 20;
const CUT_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct LogPart {
    pub through: u64,
    pub messages: Vec<Value>,
    pub purged: Vec<String>,
}

/// What a message is told with.
struct Setting {
    id: String,
    name: Option<String>,
    agents: HashMap<String, AgentSpec>,
}

impl Database {
    /// The next part after the id `after`, with the messages of the agents that are `wanted`.
    pub async fn log_after(
        &self,
        after: u64,
        wanted: impl Fn(&AgentSpec) -> bool,
    ) -> Result<LogPart, Error> {
        self.read(async |db| {
            let (mut part, mut settings) =
                (LogPart { through: after, ..LogPart::default() }, HashMap::new());
            for (id, at, session, is_purge, body) in rows_after(db, after).await? {
                part.through = id;
                if is_purge {
                    part.purged.push(body);
                    continue;
                }
                if let std::collections::hash_map::Entry::Vacant(unknown) = settings.entry(session)
                {
                    unknown.insert(setting(db, session).await?);
                }
                // With no setting, the session was erased a moment ago.
                let Some((setting, mut message)) =
                    settings[&session].as_ref().zip(decode(&body)?.message())
                else {
                    continue;
                };
                let Some(agent) =
                    setting.agents.get(&message.agent_id).filter(|agent| wanted(agent))
                else {
                    continue;
                };
                if body.len() > MAX_MESSAGE_BYTES {
                    message.text.truncate(message.text.floor_char_boundary(CUT_MESSAGE_BYTES));
                }
                let mut told = json!({
                    "id": id,
                    "session": setting.id,
                    "session_name": setting.name.as_deref().unwrap_or_default(),
                    "agent": agent.name,
                    "created_at": rfc3339(at),
                });
                if let (Value::Object(told), Value::Object(fields)) = (&mut told, json!(message)) {
                    told.extend(fields);
                }
                part.messages.push(told);
            }
            Ok(part)
        })
        .await
    }

    /// The id up to which the hook of this name has been given the log.
    pub async fn place_of(&self, hook: &str) -> Result<u64, Error> {
        let query = sqlx::query_scalar("SELECT seq FROM deliveries WHERE hook = ?").bind(hook);
        Ok(self.read(async |db| query.fetch_optional(db).await).await?.unwrap_or(0))
    }

    pub async fn set_place(&self, hook: &str, id: u64) -> Result<(), Error> {
        self.update(
            sqlx::query("INSERT OR REPLACE INTO deliveries VALUES (?, ?)")
                .bind(hook)
                .bind(signed(id)),
        )
        .await
    }
}

async fn rows_after(
    db: &mut SqliteConnection,
    after: u64,
) -> sqlx::Result<Vec<(u64, i64, i64, bool, String)>> {
    let sql = "SELECT seq, at, session, kind = 'purged', body FROM log \
        WHERE seq > ? AND +kind IN ('message', 'purged') ORDER BY seq LIMIT ?";
    let mut found = sqlx::query_as::<_, (u64, i64, i64, bool, String)>(sql)
        .bind(signed(after))
        .bind(MAX_ROWS)
        .fetch(db);
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while bytes < MAX_BYTES
        && let Some(row) = found.try_next().await?
    {
        bytes += row.4.len();
        rows.push(row);
    }
    Ok(rows)
}

async fn setting(db: &mut SqliteConnection, session: i64) -> sqlx::Result<Option<Setting>> {
    let sql = "SELECT body FROM log WHERE session = ? AND kind = 'team' AND last_event IS NULL \
        AND body -> '$.team.joined' IS NOT NULL ORDER BY seq";
    let mut agents = HashMap::new();
    for body in sqlx::query_scalar::<_, String>(sql).bind(session).fetch_all(&mut *db).await? {
        let record = decode(&body)?;
        agents.extend(record.spec().map(|spec| (record.agent_id().to_owned(), spec.clone())));
    }
    let names = sqlx::query_as("SELECT id, name FROM sessions WHERE key = ?").bind(session);
    Ok(names.fetch_optional(db).await?.map(|(id, name)| Setting { id, name, agents }))
}
