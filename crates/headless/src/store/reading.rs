//! Reads that serve a person: a consistent place in the log, and a search through it.

use futures::TryStreamExt;
use planck_agent::{Role, TranscriptMessage};

use super::Database;
use super::log::decode;
use crate::Error;

/// Between two batches the connection is free for others.
const ROWS_PER_BATCH: u32 = 256;
/// What a row costs to fetch, in bytes that could be scanned in that time.
const ROW_COST: usize = 1_000;

/// A place between two writes.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    /// Every row with a lower `seq` was there, and no other.
    pub before: u64,
    pub last_event: u64,
}

impl Database {
    pub async fn cut(&self, session: i64) -> Result<Cut, Error> {
        let sql = "SELECT (SELECT coalesce(max(seq), 0) + 1 FROM log), \
            (SELECT coalesce(max(last_event), 0) FROM log WHERE session = ? AND kind = 'events')";
        let query = sqlx::query_as(sql).bind(session);
        let (before, last_event) = self.read(async |db| query.fetch_one(db).await).await?;
        Ok(Cut { before, last_event })
    }

    /// The latest prompt or reply of a session that `pick` takes. Only rows whose JSON passes
    /// `may_match` are decoded. Gives up once the `allowance` of bytes is spent.
    pub async fn find_message<T>(
        &self,
        session: &str,
        allowance: &mut usize,
        may_match: impl Fn(&str) -> bool,
        pick: impl Fn(&TranscriptMessage) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let sql = r#"SELECT seq, octet_length(body),
            iif(instr(substr(body, 1, 200), '"entry":{"result":'), '', body)
            FROM log WHERE session = (SELECT key FROM sessions WHERE id = ?) AND kind = 'message'
            AND last_event IS NULL AND seq < ? ORDER BY seq DESC LIMIT ?"#;
        let (mut before, mut rows) = (i64::MAX, ROWS_PER_BATCH);
        while rows == ROWS_PER_BATCH && *allowance > 0 {
            rows = 0;
            let query = sqlx::query_as::<_, (i64, u32, String)>(sql).bind(session).bind(before);
            let found = self.read(async |db| {
                let mut batch = query.bind(ROWS_PER_BATCH).fetch(db);
                while *allowance > 0
                    && let Some((seq, bytes, body)) = batch.try_next().await?
                {
                    (before, rows) = (seq, rows + 1);
                    *allowance = allowance.saturating_sub(bytes as usize + ROW_COST);
                    let message = if may_match(&body) { decode(&body)?.message() } else { None };
                    let said = message.filter(|it| matches!(it.role, Role::User | Role::Assistant));
                    if let Some(found) = said.as_ref().and_then(&pick) {
                        return Ok(Some(found));
                    }
                }
                Ok(None)
            });
            if let Some(found) = found.await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
