//! What only a shared store needs: signals, streamed text that is stored early, and the requests
//! that one harness leaves for the owner of a session.

use std::time::Duration;

use planck_agent::{Event, Record};
use planck_config::Error;

use super::postgres::{Listener, Signal};
use super::{Backend, Database, Lock, log, now, packing, sql};

/// After this long, the sender of a request has given up or died.
pub const REQUEST_LIFE: Duration = Duration::from_secs(60);
const IS_OPEN: &str = "outcome IS NULL AND made_at > now() - $1 * interval '1 second'";

impl Database {
    pub fn signal(&self, signal: impl FnOnce() -> Signal) {
        if let Backend::Postgres(server) = &self.backend {
            server.signal(signal());
        }
    }

    pub fn listener(&self) -> Option<Listener> {
        match &self.backend {
            Backend::Sqlite(_) => None,
            Backend::Postgres(server) => Some(server.listener()),
        }
    }

    /// Stores events that have no record with them, and so need not wait for the server's disk.
    pub async fn append_stream(
        &self,
        lock: &Lock,
        session: i64,
        events: &[Event],
    ) -> Result<(), Error> {
        let text = "INSERT INTO log (session, at, kind, last_event, body) \
            VALUES ($1, $2, 'events', $3, $4) RETURNING set_config('synchronous_commit', 'off', TRUE)";
        let body = packing::pack(events).map_err(|error| Error::Storage(error.to_string()))?;
        let query = sql(text).bind(session).bind(now()).bind(events.last().map(|last| last.id));
        self.write_holding(lock, async |db| db.execute(query.bind(body)).await.map(drop)).await
    }

    /// Stores a step together with the outcome of the request that caused it, or neither.
    pub async fn append_settling(
        &self,
        lock: &Lock,
        (session, records, events): (i64, &[Record], &[Event]),
        (request, outcome): (i64, String),
    ) -> Result<(), Error> {
        self.write_holding(lock, async |db| {
            db.transaction(async |db| {
                log::insert(db, session, records, events).await?;
                // No row is returned if an earlier owner has settled the request, which rolls this
                // back.
                db.one::<i64>(settling(request, outcome)).await.map(drop)
            })
            .await
        })
        .await
    }

    pub async fn add_request(&self, session: i64, body: String) -> Result<i64, Error> {
        let text = "INSERT INTO requests (session, body) VALUES ($1, $2) RETURNING id";
        self.write(async |db| db.one(sql(text).bind(session).bind(body)).await).await
    }

    /// The session's oldest open request: its id, its body, and whether an owner had begun on it.
    pub async fn take_request(
        &self,
        lock: &Lock,
        session: i64,
    ) -> Result<Option<(i64, String, bool)>, Error> {
        let text = format!(
            "UPDATE requests SET taken = TRUE FROM (SELECT id, taken FROM requests \
            WHERE {IS_OPEN} AND session = $2 ORDER BY id LIMIT 1 FOR UPDATE) AS oldest \
            WHERE requests.id = oldest.id RETURNING requests.id, body, oldest.taken"
        );
        let query = sql(text).bind(REQUEST_LIFE.as_secs()).bind(session);
        self.write_holding(lock, async |db| db.optional(query).await).await
    }

    pub async fn settle_request(&self, lock: &Lock, id: i64, outcome: String) -> Result<(), Error> {
        self.write_holding(lock, async |db| db.execute(settling(id, outcome)).await.map(drop)).await
    }

    /// `None` if the request has gone with its session, and `Some(None)` while it is open.
    pub async fn request_outcome(&self, id: i64) -> Result<Option<Option<String>>, Error> {
        self.optional(sql("SELECT outcome FROM requests WHERE id = $1").bind(id)).await
    }

    /// False if an owner has begun on it.
    pub async fn withdraw_request(&self, id: i64) -> Result<bool, Error> {
        Ok(self.update(sql("DELETE FROM requests WHERE id = $1 AND NOT taken").bind(id)).await? > 0)
    }

    /// The key and id of each session that has open requests. Old requests are deleted.
    pub async fn requested_sessions(&self) -> Result<Vec<(i64, String)>, Error> {
        let text = format!(
            "WITH old AS (DELETE FROM requests WHERE made_at < now() - $1 * interval '5 seconds') \
            SELECT key, id FROM sessions WHERE key IN (SELECT session FROM requests WHERE {IS_OPEN})"
        );
        self.returning(sql(text).bind(REQUEST_LIFE.as_secs())).await
    }
}

fn settling(request: i64, outcome: String) -> super::Sql {
    let text = "UPDATE requests SET outcome = $1, body = '' WHERE id = $2 AND outcome IS NULL RETURNING id";
    sql(text).bind(outcome).bind(request)
}
