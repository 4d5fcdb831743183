//! The connection that holds all of a harness's advisory locks. Writes that need a lock use this
//! same connection, so nothing can be stored once the lock is lost.
//!
//! The server closes the connection after it has been idle for one lease. The harness gives up on
//! it sooner, and so has stopped its work before another harness can take over.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use planck_config::lock;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, PgConnection};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{CONNECT_TIMEOUT, timed_out, within};
use crate::{Db, sql};

/// A shorter `idle_session_timeout`, if one is set, takes its place.
const LEASE: Duration = Duration::from_secs(30);
const BEATS_PER_LEASE: u32 = 10;

pub(super) struct LockConnection {
    options: PgConnectOptions,
    live: Mutex<Option<LiveConnection>>,
    keys: std::sync::Mutex<Keys>,
    has_work: Notify,
}

#[derive(Default)]
struct Keys {
    /// The keys that have an [`AdvisoryLock`]. The server would grant one connection the same lock
    /// twice.
    claimed: HashSet<i64>,
    /// Unlocked before the connection does anything else.
    dropped: Vec<i64>,
}

/// An open connection, with its lease.
struct LiveConnection {
    connection: PgConnection,
    lease: Duration,
    /// When the last query that the server answered was sent.
    heard: Instant,
    ended: CancellationToken,
}

/// An advisory lock.
pub(crate) struct AdvisoryLock {
    locks: Arc<LockConnection>,
    key: i64,
    pub lost: CancellationToken,
}

impl LockConnection {
    pub fn new(options: PgConnectOptions) -> Self {
        Self { options, live: Mutex::default(), keys: Default::default(), has_work: Notify::new() }
    }

    pub async fn try_lock(self: &Arc<Self>, key: i64) -> sqlx::Result<Option<AdvisoryLock>> {
        if !lock(&self.keys).claimed.insert(key) {
            return Ok(None);
        }
        // Created first, so that its drop releases the lock if the caller is cancelled midway.
        let mut hold = AdvisoryLock { locks: self.clone(), key, lost: CancellationToken::new() };
        let mut live = self.live.lock().await;
        loop {
            let is_new = live.is_none();
            let current = match &mut *live {
                Some(current) => current,
                None => live
                    .insert(within(CONNECT_TIMEOUT, LiveConnection::begin(&self.options)).await?),
            };
            hold.lost = current.ended.clone();
            let attempt = sql("SELECT pg_try_advisory_lock($1)").bind(key);
            match self.run(&mut live, async |db| db.one::<bool>(attempt).await).await {
                // The server has restarted since the last heartbeat, so retry on a new connection.
                Err(_) if !is_new && live.is_none() => {}
                taken => return Ok(taken?.then_some(hold)),
            }
        }
    }

    /// Drops the connection if it has failed.
    async fn run<T>(
        &self,
        live: &mut Option<LiveConnection>,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let LiveConnection { connection, lease, heard, .. } = live.as_mut().ok_or_else(lost)?;
        let (began, deadline) = (Instant::now(), *heard + *lease * 2 / 3);
        let attempt = async {
            self.unlock_dropped(&mut Db::Postgres(connection)).await?;
            let done = work(&mut Db::Postgres(connection)).await;
            match done {
                Err(error) if connection.ping().await.is_err() => Err(error),
                done => Ok(done),
            }
        };
        match timeout_at(deadline, attempt).await.unwrap_or_else(|_| Err(timed_out())) {
            Ok(done) => {
                *heard = began;
                done
            }
            Err(error) => {
                tracing::warn!("the connection that holds the database's locks is lost: {error}");
                *live = None;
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
            let mut live = self.live.lock().await;
            let _ = self.run(&mut live, async |db| db.execute(sql("SELECT 1")).await).await;
            let lease = match &*live {
                Some(live) => live.lease,
                None => {
                    lock(&self.keys).dropped.clear();
                    LEASE / BEATS_PER_LEASE
                }
            };
            drop(live);
            let _ = timeout(lease / BEATS_PER_LEASE, self.has_work.notified()).await;
        }
    }
}

impl LiveConnection {
    async fn begin(options: &PgConnectOptions) -> sqlx::Result<Self> {
        let mut connection = options.connect().await?;
        let mut db = Db::Postgres(&mut connection);
        let text = "SELECT least(nullif(setting::bigint, 0), $1) FROM pg_settings \
            WHERE name = 'idle_session_timeout'";
        let millis: u64 = db.one(sql(text).bind(LEASE.as_millis() as u64)).await?;
        let heard = Instant::now();
        // Set both, or the server could end an idle transaction, and the locks, before this side
        // gave up.
        let limits = format!(
            "SET idle_session_timeout = {millis}; SET idle_in_transaction_session_timeout = {millis}"
        );
        db.script(limits).await?;
        let lease = Duration::from_millis(millis);
        Ok(Self { connection, lease, heard, ended: CancellationToken::new() })
    }
}

impl Drop for LiveConnection {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl AdvisoryLock {
    /// Fails unless the lock has been held ever since it was taken.
    pub(crate) async fn run<T>(
        &self,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let mut live = self.locks.live.lock().await;
        if self.lost.is_cancelled() {
            return Err(lost());
        }
        self.locks.run(&mut live, work).await
    }
}

impl Drop for AdvisoryLock {
    fn drop(&mut self) {
        let mut keys = lock(&self.locks.keys);
        keys.claimed.remove(&self.key);
        keys.dropped.push(self.key);
        self.locks.has_work.notify_one();
    }
}

fn lost() -> sqlx::Error {
    io::Error::other("the connection that held the lock was lost").into()
}
