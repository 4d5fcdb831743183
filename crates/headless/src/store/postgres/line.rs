//! The connection that holds all of a harness's advisory locks. What a lock guards is written
//! through this same connection, so nothing can be stored once the lock has gone.
//!
//! The server ends the connection when it has heard nothing for a lease. This side gives it up
//! sooner, and so has stopped its work before another harness can take that over.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, PgConnection};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{CONNECT_TIMEOUT, silence, within};
use crate::lock;
use crate::store::{Db, sql};

/// A shorter `idle_session_timeout`, if one is set, takes its place.
const LEASE: Duration = Duration::from_secs(30);
const BEATS_PER_LEASE: u32 = 10;

pub(super) struct Line {
    options: PgConnectOptions,
    tenure: Mutex<Option<Tenure>>,
    keys: std::sync::Mutex<Keys>,
    has_work: Notify,
}

#[derive(Default)]
struct Keys {
    /// Those that have a [`Hold`]. The server would give one connection the same lock twice.
    claimed: HashSet<i64>,
    /// Unlocked before the connection does anything else.
    dropped: Vec<i64>,
}

/// One connection, for as long as it lasts.
struct Tenure {
    connection: PgConnection,
    lease: Duration,
    /// When the last thing was sent that the server has answered.
    heard: Instant,
    ended: CancellationToken,
}

/// An advisory lock.
pub(crate) struct Hold {
    line: Arc<Line>,
    key: i64,
    pub lost: CancellationToken,
}

impl Line {
    pub fn new(options: PgConnectOptions) -> Self {
        let (tenure, keys, has_work) = Default::default();
        Self { options, tenure, keys, has_work }
    }

    pub async fn try_lock(self: &Arc<Self>, key: i64) -> sqlx::Result<Option<Hold>> {
        if !lock(&self.keys).claimed.insert(key) {
            return Ok(None);
        }
        // Made first, so that a caller that goes away in the middle leaves no lock behind.
        let mut hold = Hold { line: self.clone(), key, lost: CancellationToken::new() };
        let mut tenure = self.tenure.lock().await;
        loop {
            let is_new = tenure.is_none();
            let current = match &mut *tenure {
                Some(current) => current,
                None => tenure.insert(within(CONNECT_TIMEOUT, Tenure::begin(&self.options)).await?),
            };
            hold.lost = current.ended.clone();
            let attempt = sql("SELECT pg_try_advisory_lock($1)").bind(key);
            match self.run(&mut tenure, async |db| db.one::<bool>(attempt).await).await {
                // The server has been restarted since the last beat.
                Err(_) if !is_new && tenure.is_none() => {}
                taken => return Ok(taken?.then_some(hold)),
            }
        }
    }

    /// Ends the tenure if the connection has failed.
    async fn run<T>(
        &self,
        tenure: &mut Option<Tenure>,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let Tenure { connection, lease, heard, .. } = tenure.as_mut().ok_or_else(lost)?;
        let (began, deadline) = (Instant::now(), *heard + *lease * 2 / 3);
        let attempt = async {
            self.unlock_dropped(&mut Db::Postgres(connection)).await?;
            let done = work(&mut Db::Postgres(connection)).await;
            match done {
                Err(error) if connection.ping().await.is_err() => Err(error),
                done => Ok(done),
            }
        };
        match timeout_at(deadline, attempt).await.unwrap_or_else(|_| Err(silence())) {
            Ok(done) => {
                *heard = began;
                done
            }
            Err(error) => {
                tracing::warn!("the connection that holds the database's locks is lost: {error}");
                *tenure = None;
                Err(error)
            }
        }
    }

    async fn unlock_dropped(&self, db: &mut Db<'_>) -> sqlx::Result<()> {
        loop {
            let Some(key) = lock(&self.keys).dropped.first().copied() else { return Ok(()) };
            db.execute(sql("SELECT pg_advisory_unlock($1)").bind(key)).await?;
            lock(&self.keys).dropped.remove(0);
        }
    }

    pub async fn keep_alive(self: Arc<Self>) {
        loop {
            let mut tenure = self.tenure.lock().await;
            let _ = self.run(&mut tenure, async |db| db.execute(sql("SELECT 1")).await).await;
            let lease = match &*tenure {
                Some(tenure) => tenure.lease,
                None => {
                    lock(&self.keys).dropped.clear();
                    LEASE / BEATS_PER_LEASE
                }
            };
            drop(tenure);
            let _ = timeout(lease / BEATS_PER_LEASE, self.has_work.notified()).await;
        }
    }
}

impl Tenure {
    async fn begin(options: &PgConnectOptions) -> sqlx::Result<Self> {
        let mut connection = options.connect().await?;
        let mut db = Db::Postgres(&mut connection);
        let text = "SELECT least(nullif(setting::bigint, 0), $1) FROM pg_settings \
            WHERE name = 'idle_session_timeout'";
        let millis: u64 = db.one(sql(text).bind(LEASE.as_millis() as u64)).await?;
        let heard = Instant::now();
        // Otherwise a transaction could lose the locks before this side had given them up.
        let limits = format!(
            "SET idle_session_timeout = {millis}; SET idle_in_transaction_session_timeout = {millis}"
        );
        db.script(limits).await?;
        let lease = Duration::from_millis(millis);
        Ok(Self { connection, lease, heard, ended: CancellationToken::new() })
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl Hold {
    /// Fails unless the lock has been held ever since it was taken.
    pub(in crate::store) async fn run<T>(
        &self,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let mut tenure = self.line.tenure.lock().await;
        if self.lost.is_cancelled() {
            return Err(lost());
        }
        self.line.run(&mut tenure, work).await
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut keys = lock(&self.line.keys);
        keys.claimed.remove(&self.key);
        keys.dropped.push(self.key);
        self.line.has_work.notify_one();
    }
}

fn lost() -> sqlx::Error {
    io::Error::other("the connection that held the lock was lost").into()
}
