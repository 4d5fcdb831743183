//! Reads that serve a person: a consistent place in the log, and a search through it.

use futures::TryStreamExt;
use planck_agent::{Role, TranscriptMessage};

use super::log::decode;
use super::{Database, sql};
use crate::Error;

/// Between two batches the connection is free for others.
const ROWS_PER_BATCH: u32 = 256;
/// What a row costs to fetch, in bytes that could be scanned in that time.
const ROW_COST: usize = 1_000;

/// A place between two writes.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    /// Every row of the session with a lower `seq` was there, and no other.
    pub before: u64,
    pub last_event: u64,
}

impl Database {
    pub async fn cut(&self, session: i64) -> Result<Cut, Error> {
        // On PostgreSQL, only a session's own rows are committed in the order of their numbers.
        let last_row = self.dialect(
            "SELECT max(seq) FROM log",
            "SELECT max((SELECT max(seq) FROM log WHERE session = $1 AND kind = kinds.name)) \
            FROM unnest(ARRAY['team', 'message', 'context', 'events']) AS kinds (name)",
        );
        let text = format!(
            "SELECT coalesce(({last_row}), 0) + 1, \
            (SELECT coalesce(max(last_event), 0) FROM log WHERE session = $1 AND kind = 'events')"
        );
        let (before, last_event) = self.one(sql(text).bind(session)).await?;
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
        let text = r#"SELECT seq, octet_length(body),
            CASE WHEN substr(body, 1, 200) LIKE '%"entry":{"result":%' THEN '' ELSE body END
            FROM log WHERE session = (SELECT key FROM sessions WHERE id = $1) AND kind = 'message'
            AND last_event IS NULL AND seq < $2 ORDER BY seq DESC LIMIT $3"#;
        let (mut before, mut rows) = (i64::MAX, ROWS_PER_BATCH);
        while rows == ROWS_PER_BATCH && *allowance > 0 {
            rows = 0;
            let query = sql(text).bind(session).bind(before).bind(ROWS_PER_BATCH);
            let found = self.read(async |db| {
                let mut batch = db.stream::<(i64, u32, String)>(query);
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
