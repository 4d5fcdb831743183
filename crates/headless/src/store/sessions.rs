//! The list of sessions.

use planck_agent::Record;
use serde::Serialize;
use sqlx::Connection;

use super::{Database, log, now, rfc3339};
use crate::{Error, random_hex};

/// Streamed events go out before they are stored, so an owner that died may have used ids that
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
    /// Gives its key and its id.
    pub async fn create_session(
        &self,
        team: &str,
        name: Option<&str>,
        records: &[Record],
    ) -> Result<(i64, String), Error> {
        let id = random_hex::<8>();
        let sql = "INSERT INTO sessions (id, name, team, created_at) VALUES (?, ?, ?, ?)";
        let insert = sqlx::query(sql).bind(&id).bind(name).bind(team).bind(now());
        let key = self.write(async |db| {
            let mut transaction = db.begin().await?;
            let key = insert.execute(&mut *transaction).await?.last_insert_rowid();
            log::insert(&mut transaction, key, records, &[]).await?;
            transaction.commit().await.map(|()| key)
        });
        Ok((key.await?, id))
    }

    pub async fn session_key(&self, id: &str) -> Result<i64, Error> {
        let query =
            sqlx::query_scalar("SELECT key FROM sessions WHERE id = ? AND key > 0").bind(id);
        self.read(async |db| query.fetch_optional(db).await).await?.ok_or_else(|| no_session(id))
    }

    /// Newest first, from below the key `before`.
    pub async fn sessions(&self, before: i64, limit: u32) -> Result<Vec<SessionInfo>, Error> {
        let sql = "SELECT id, name, closed, team, created_at FROM sessions WHERE key < ? \
            AND key > 0 ORDER BY key DESC LIMIT ?";
        let query = sqlx::query_as::<_, (String, Option<String>, bool, String, i64)>(sql)
            .bind(before)
            .bind(limit);
        let rows = self.read(async |db| query.fetch_all(db).await).await?;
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
        let query = sqlx::query_as("SELECT key, id FROM sessions WHERE unfinished");
        self.write(async |db| query.fetch_all(db).await).await
    }

    pub async fn is_unfinished(&self, key: i64) -> Result<bool, Error> {
        let query = sqlx::query_scalar("SELECT unfinished FROM sessions WHERE key = ?").bind(key);
        Ok(self.read(async |db| query.fetch_optional(db).await).await?.unwrap_or(false))
    }

    /// Marks the session as being worked in, and gives the id of its next event, and its team.
    pub async fn begin_work(
        &self,
        key: i64,
        id: &str,
        last_event: u64,
    ) -> Result<(u64, String), Error> {
        let sql = "UPDATE sessions SET first_event = max(first_event, ? + 1) + unfinished * ?, unfinished = 1 \
                   WHERE key = ? RETURNING first_event, team";
        let query = sqlx::query_as(sql)
            .bind(last_event as i64)
            .bind(EVENT_IDS_SKIPPED_AFTER_A_CRASH)
            .bind(key);
        self.write(async |db| query.fetch_all(db).await).await?.pop().ok_or_else(|| no_session(id))
    }

    pub async fn end_work(&self, key: i64) -> Result<(), Error> {
        self.update(sqlx::query("UPDATE sessions SET unfinished = 0 WHERE key = ?").bind(key)).await
    }

    /// Reopens it, and names it `title` for now if it has no name. True if it did that.
    pub async fn note_prompt(&self, key: i64, title: Option<&str>) -> Result<bool, Error> {
        let sql = "UPDATE sessions SET closed = 0, name = coalesce(name, ?1), \
            name_is_provisional = name IS NULL AND ?1 IS NOT NULL \
            WHERE key = ?2 AND (closed OR name IS NULL) RETURNING name_is_provisional";
        let query = sqlx::query_scalar(sql).bind(title).bind(key);
        Ok(self.write(async |db| query.fetch_all(db).await).await?.pop().unwrap_or(false))
    }

    /// Unless it is `by_person`, only a provisional name gives way. If the session was renamed,
    /// gives whether a process has work in it, or died with some.
    pub async fn rename_session(
        &self,
        key: i64,
        name: &str,
        by_person: bool,
    ) -> Result<Option<bool>, Error> {
        let sql = "UPDATE sessions SET name = ?, name_is_provisional = 0 \
            WHERE key = ? AND (? OR name_is_provisional) RETURNING unfinished";
        let query = sqlx::query_scalar(sql).bind(name).bind(key).bind(by_person);
        Ok(self.write(async |db| query.fetch_all(db).await).await?.pop())
    }

    pub async fn close_session(&self, key: i64) -> Result<(), Error> {
        self.update(sqlx::query("UPDATE sessions SET closed = 1 WHERE key = ?").bind(key)).await
    }

    /// Also empties the write-ahead log, which holds copies of its pages.
    pub async fn erase_session(&self, key: i64, id: &str) -> Result<(), Error> {
        let note = "INSERT INTO log (session, at, kind, body) VALUES (0, ?, 'purged', ?)";
        self.write(async |db| {
            let mut transaction = db.begin().await?;
            sqlx::query(note).bind(now()).bind(id).execute(&mut *transaction).await?;
            sqlx::query("DELETE FROM sessions WHERE key = ?")
                .bind(key)
                .execute(&mut *transaction)
                .await?;
            transaction.commit().await?;
            sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(db).await.map(drop)
        })
        .await
    }

    pub(super) async fn update(
        &self,
        query: sqlx::query::Query<'_, sqlx::Sqlite, sqlx::sqlite::SqliteArguments>,
    ) -> Result<(), Error> {
        self.write(async |db| query.execute(db).await.map(drop)).await
    }
}

fn no_session(id: &str) -> Error {
    Error::NotFound(format!("there is no session `{id}` in this workspace"))
}
