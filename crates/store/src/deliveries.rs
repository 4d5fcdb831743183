//! The log as it is delivered to persistence hooks: all sessions' messages and purges, in one
//! order.

use std::collections::HashMap;

use futures::TryStreamExt;
use planck_agent::AgentSpec;
use planck_config::Error;
use serde_json::{Value, json};

use super::log::decode;
use super::{Database, Db, Sql, rfc3339, sql};

const MAX_ROWS: u32 = 1_000;
/// With one more message of the largest size, a part stays under the 16 MiB that MCP libraries take.
const MAX_BYTES: usize = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 8 << 20;
const CUT_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct LogPart {
    pub through: u64,
    pub messages: Vec<Value>,
    pub purged: Vec<String>,
    /// This part reaches the end of the log, and was not ended by a limit.
    pub is_last: bool,
}

/// The session's and agents' names, which are added to each delivered message.
struct SessionLabels {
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
        let rows = self.rows_after(after).await?;
        self.read(async |db| {
            let (rows, is_last) = take_part(db, rows).await?;
            let mut part = LogPart { through: after, is_last, ..LogPart::default() };
            let mut labels_by_session = HashMap::new();
            for (id, at, session, is_purge, body) in rows {
                part.through = id;
                if is_purge {
                    part.purged.push(body);
                    continue;
                }
                if let std::collections::hash_map::Entry::Vacant(unknown) =
                    labels_by_session.entry(session)
                {
                    unknown.insert(labels(db, session).await?);
                }
                // If the labels are missing, the session was erased a moment ago.
                let Some((labels, mut message)) =
                    labels_by_session[&session].as_ref().zip(decode(&body)?.message())
                else {
                    continue;
                };
                let Some(agent) =
                    labels.agents.get(&message.agent_id).filter(|agent| wanted(agent))
                else {
                    continue;
                };
                if body.len() > MAX_MESSAGE_BYTES {
                    message.text.truncate(message.text.floor_char_boundary(CUT_MESSAGE_BYTES));
                }
                let mut entry = json!({
                    "id": id,
                    "session": labels.id,
                    "session_name": labels.name.as_deref().unwrap_or_default(),
                    "agent": agent.name,
                    "created_at": rfc3339(at),
                });
                if let (Value::Object(entry), Value::Object(fields)) = (&mut entry, json!(message))
                {
                    entry.extend(fields);
                }
                part.messages.push(entry);
            }
            Ok(part)
        })
        .await
    }

    /// The id up to which the log has been delivered to this hook.
    pub async fn hook_cursor(&self, hook: &str) -> Result<u64, Error> {
        let query = sql("SELECT seq FROM deliveries WHERE hook = $1").bind(hook);
        Ok(self.optional(query).await?.unwrap_or(0))
    }

    pub async fn set_hook_cursor(&self, hook: &str, id: u64) -> Result<(), Error> {
        let text = "INSERT INTO deliveries VALUES ($1, $2) \
            ON CONFLICT (hook) DO UPDATE SET seq = excluded.seq";
        self.update(sql(text).bind(hook).bind(id)).await.map(drop)
    }

    async fn rows_after(&self, after: u64) -> Result<Sql, Error> {
        if !self.is_shared() {
            let text = "SELECT seq, at, session, kind = 'purged', body FROM log \
                WHERE seq > $1 AND +kind IN ('message', 'purged') ORDER BY seq LIMIT $2";
            return Ok(sql(text).bind(after).bind(MAX_ROWS));
        }
        // PostgreSQL sends every row of a result, so the query itself must apply the byte limit.
        let text = "SELECT seq, at, session, kind = 'purged', body FROM ( \
                SELECT *, sum(octet_length(body)) OVER (ORDER BY seq) AS bytes FROM log \
                WHERE seq > $1 AND seq <= $2 AND kind IN ('message', 'purged') ORDER BY seq LIMIT $3 \
            ) AS part WHERE bytes - octet_length(body) < $4 ORDER BY seq";
        let settled: u64 = self.one(sql("SELECT settled_seq()")).await?;
        Ok(sql(text).bind(after).bind(settled).bind(MAX_ROWS).bind(MAX_BYTES as u64))
    }
}

type Row = (u64, i64, i64, bool, String);

/// Reads rows up to the byte limit. Also returns whether it reached the end of the log.
async fn take_part(db: &mut Db<'_>, rows: Sql) -> sqlx::Result<(Vec<Row>, bool)> {
    let mut found = db.stream::<Row>(rows);
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while bytes < MAX_BYTES
        && let Some(row) = found.try_next().await?
    {
        bytes += row.4.len();
        rows.push(row);
    }
    let is_last = bytes < MAX_BYTES && rows.len() < MAX_ROWS as usize;
    Ok((rows, is_last))
}

async fn labels(db: &mut Db<'_>, session: i64) -> sqlx::Result<Option<SessionLabels>> {
    // Text inside a record cannot match the pattern, as its quotes are escaped.
    let text = r#"SELECT body FROM log WHERE session = $1 AND kind = 'team' AND last_event IS NULL
        AND body LIKE '%"team":{"joined":%' ORDER BY seq"#;
    let mut agents = HashMap::new();
    for body in db.all::<String>(sql(text).bind(session)).await? {
        let record = decode(&body)?;
        agents.extend(record.spec().map(|spec| (record.agent_id().to_owned(), spec.clone())));
    }
    let names = sql("SELECT id, name FROM sessions WHERE key = $1").bind(session);
    Ok(db.optional(names).await?.map(|(id, name)| SessionLabels { id, name, agents }))
}
