//! The list of sessions.

use planck_agent::{Actor, Record};
use planck_config::{Error, random_hex};
use serde::Serialize;

use super::{Database, Lock, log, now, rfc3339, sql};

/// Streamed events are sent before they are stored, so an owner that crashed may have used ids that
/// the store has not seen. It cannot have used this many.
const EVENT_IDS_SKIPPED_AFTER_A_CRASH: i64 = 10_000;

/// What is known of a session without opening it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SessionInfo {
    /// Its id.
    pub id: String,
    /// The name that a person gave it, else a model's title or the start of its first prompt.
    pub name: String,
    /// Whether it has been closed.
    pub status: SessionStatus,
    /// The alias of its team.
    pub team: String,
    /// In RFC 3339, UTC.
    pub created_at: String,
}

/// Whether a session has been closed. A prompt reopens it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum SessionStatus {
    Active,
    Closed,
}

impl Database {
    /// Returns its key and its id.
    pub async fn create_session(
        &self,
        team: &str,
        name: Option<&str>,
        records: &[Record],
    ) -> Result<(i64, String), Error> {
        let id = random_hex::<8>();
        let text = "INSERT INTO sessions (id, name, team, created_at) VALUES ($1, $2, $3, $4) RETURNING key";
        let insert = sql(text).bind(&id).bind(name).bind(team).bind(now());
        let key = self.transaction(async |db| {
            let key = db.one(insert).await?;
            log::insert(db, key, records, &[]).await.map(|()| key)
        });
        Ok((key.await?, id))
    }

    pub async fn session_key(&self, id: &str) -> Result<i64, Error> {
        let query = sql("SELECT key FROM sessions WHERE id = $1 AND key > 0").bind(id);
        self.optional(query).await?.ok_or_else(|| no_session(id))
    }

    /// Newest first, from below the key `before`.
    pub async fn sessions(&self, before: i64, limit: u32) -> Result<Vec<SessionInfo>, Error> {
        let text = "SELECT id, name, closed, team, created_at FROM sessions WHERE key < $1 \
            AND key > 0 ORDER BY key DESC LIMIT $2";
        let query = sql(text).bind(before).bind(limit);
        let rows = self.all::<(String, Option<String>, bool, String, i64)>(query).await?;
        let sessions = rows.into_iter().map(|(id, name, closed, team, created_at)| SessionInfo {
            id,
            name: name.unwrap_or_else(|| "New session".to_owned()),
            status: if closed { SessionStatus::Closed } else { SessionStatus::Active },
            team,
            created_at: rfc3339(created_at),
        });
        Ok(sessions.collect())
    }

    pub async fn session(&self, key: i64, id: &str) -> Result<SessionInfo, Error> {
        self.sessions(key + 1, 1)
            .await?
            .pop()
            .filter(|info| info.id == id)
            .ok_or_else(|| no_session(id))
    }

    pub async fn unfinished_sessions(&self) -> Result<Vec<(i64, String)>, Error> {
        self.returning(sql("SELECT key, id FROM sessions WHERE unfinished")).await
    }

    pub async fn is_unfinished(&self, key: i64) -> Result<bool, Error> {
        let query = sql("SELECT unfinished FROM sessions WHERE key = $1").bind(key);
        Ok(self.optional(query).await?.unwrap_or(false))
    }

    /// Marks the session as unfinished. Returns the id of its next event, and its team's alias.
    pub async fn begin_work(
        &self,
        lock: &Lock,
        key: i64,
        id: &str,
        last_event: u64,
    ) -> Result<(u64, String), Error> {
        let text = "UPDATE sessions SET unfinished = TRUE, first_event = \
            CASE WHEN first_event > $1 THEN first_event ELSE $1 + 1 END \
            + CASE WHEN unfinished THEN $2 ELSE 0 END WHERE key = $3 RETURNING first_event, team";
        let query = sql(text).bind(last_event).bind(EVENT_IDS_SKIPPED_AFTER_A_CRASH).bind(key);
        let begun = self.write_holding(lock, async |db| db.optional(query).await).await?;
        begun.ok_or_else(|| no_session(id))
    }

    pub async fn end_work(&self, lock: &Lock, key: i64) -> Result<(), Error> {
        let query = sql("UPDATE sessions SET unfinished = FALSE WHERE key = $1").bind(key);
        self.write_holding(lock, async |db| db.execute(query).await.map(drop)).await
    }

    /// Reopens the session, and gives it the provisional name `title` if it has none. True if it
    /// was named.
    pub async fn note_prompt(&self, key: i64, title: Option<&str>) -> Result<bool, Error> {
        let text = "UPDATE sessions SET closed = FALSE, name = coalesce(name, $1), \
            name_is_provisional = name IS NULL AND $1 IS NOT NULL \
            WHERE key = $2 AND (closed OR name IS NULL) RETURNING name_is_provisional";
        Ok(self.returning(sql(text).bind(title).bind(key)).await?.pop().unwrap_or(false))
    }

    /// Unless `by_person`, only a provisional name is replaced. If the session was renamed, returns
    /// whether it has unfinished work.
    pub async fn rename_session(
        &self,
        key: i64,
        name: &str,
        by_person: bool,
    ) -> Result<Option<bool>, Error> {
        let text = "UPDATE sessions SET name = $1, name_is_provisional = FALSE \
            WHERE key = $2 AND ($3 OR name_is_provisional) RETURNING unfinished";
        Ok(self.returning(sql(text).bind(name).bind(key).bind(by_person)).await?.pop())
    }

    /// Adds to the session's log what an actor has done to it from outside its team, such as
    /// `closed`. No team replays these rows, so this needs no lock.
    pub async fn note_action(&self, key: i64, action: &str, actor: &Actor) -> Result<(), Error> {
        let text = "INSERT INTO log (session, at, kind, body) \
            SELECT key, $2, 'action', $3 FROM sessions WHERE key = $1";
        let body = serde_json::json!({"action": action, "actor": actor}).to_string();
        self.update(sql(text).bind(key).bind(now()).bind(body)).await.map(drop)
    }

    pub async fn close_session(&self, key: i64) -> Result<(), Error> {
        self.update(sql("UPDATE sessions SET closed = TRUE WHERE key = $1").bind(key))
            .await
            .map(drop)
    }

    /// On SQLite it also empties the write-ahead log, which holds copies of its pages.
    pub async fn erase_session(&self, key: i64, id: &str) -> Result<(), Error> {
        let note = "INSERT INTO log (session, at, kind, body) VALUES (0, $1, 'purged', $2)";
        let note = sql(note).bind(now()).bind(id);
        let delete = sql("DELETE FROM sessions WHERE key = $1").bind(key);
        let news = sql("DELETE FROM log WHERE session = 0 AND agent = $1").bind(key.to_string());
        let messages = sql("DELETE FROM webhook_messages WHERE id LIKE $1").bind(format!("{id}-%"));
        // The order matters. SQLite would reuse a deleted `seq`, so the note goes first. On
        // PostgreSQL an uncommitted note blocks deliveries, so it goes last, and a message can be
        // added until the session is deleted.
        let [first, second] = if self.is_shared() { [delete, note] } else { [note, delete] };
        self.transaction(async |db| {
            db.execute(news).await?;
            db.execute(first).await?;
            db.execute(messages).await?;
            db.execute(second).await
        })
        .await?;
        if !self.is_shared() {
            self.update(sql("PRAGMA wal_checkpoint(TRUNCATE)")).await?;
        }
        Ok(())
    }
}

fn no_session(id: &str) -> Error {
    Error::NotFound(format!("there is no session `{id}` in this workspace"))
}
