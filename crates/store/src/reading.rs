//! Reads for users: a consistent position in the log, and a search through it.

use futures::TryStreamExt;
use planck_agent::{Role, TranscriptMessage};
use planck_config::Error;

use super::log::decode;
use super::{Database, sql};

/// Between two batches the connection is free for others.
const ROWS_PER_BATCH: u32 = 256;
/// The cost of fetching a row, as the number of bytes that could be scanned in the same time.
const ROW_COST: usize = 1_000;

/// A position in a session's log, between two writes.
#[derive(Clone, Copy)]
pub struct LogPosition {
    /// Exactly the session's rows with a lower `seq` were stored at this position.
    pub before: u64,
    pub last_event: u64,
}

impl Database {
    pub async fn log_position(&self, session: i64) -> Result<LogPosition, Error> {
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
        Ok(LogPosition { before, last_event })
    }

    /// The first result of `pick` over a session's prompts and replies, newest first, with that
    /// message's id. Only rows whose JSON passes `may_match` are decoded. Stops when the
    /// `remaining` bytes are used up.
    pub async fn find_message<T>(
        &self,
        session: &str,
        remaining: &mut usize,
        may_match: impl Fn(&str) -> bool,
        pick: impl Fn(&TranscriptMessage) -> Option<T>,
    ) -> Result<Option<(u64, T)>, Error> {
        let text = r#"SELECT seq, octet_length(body),
            CASE WHEN substr(body, 1, 200) LIKE '%"entry":{"result":%' THEN '' ELSE body END
            FROM log WHERE session = (SELECT key FROM sessions WHERE id = $1) AND kind = 'message'
            AND last_event IS NULL AND seq < $2 ORDER BY seq DESC LIMIT $3"#;
        let (mut before, mut rows) = (i64::MAX, ROWS_PER_BATCH);
        while rows == ROWS_PER_BATCH && *remaining > 0 {
            rows = 0;
            let query = sql(text).bind(session).bind(before).bind(ROWS_PER_BATCH);
            let found = self.read(async |db| {
                let mut batch = db.stream::<(i64, u32, String)>(query);
                while *remaining > 0
                    && let Some((seq, bytes, body)) = batch.try_next().await?
                {
                    (before, rows) = (seq, rows + 1);
                    *remaining = remaining.saturating_sub(bytes as usize + ROW_COST);
                    let message = if may_match(&body) { decode(&body)?.message() } else { None };
                    let said = message.filter(|it| matches!(it.role, Role::User | Role::Assistant));
                    if let Some(found) = said.as_ref().and_then(&pick) {
                        return Ok(Some((seq as u64, found)));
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
