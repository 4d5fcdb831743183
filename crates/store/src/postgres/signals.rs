//! Notifies other harnesses of changes, by `NOTIFY`. A signal holds no session text, and may be
//! lost, so receivers also poll.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use planck_config::lock;
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{Executor, PgPool};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{CONNECT_TIMEOUT, within};

/// Under the 8,000 bytes that a notification holds.
const SIGNALS_PER_NOTIFICATION: usize = 64;
/// After this long without a notification, the listener checks that its connection still works.
const QUIET: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A change in the session with this key and id.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signal(pub SignalKind, pub i64, pub String);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignalKind {
    Events,
    Request,
    Outcome,
    Closed,
    Erased,
}

/// Signals are sent separately from the writes that they announce. The server commits notifying
/// transactions one at a time, and agents must not wait for that.
#[derive(Default)]
pub(super) struct Outbox {
    signals: Mutex<HashSet<Signal>>,
    filled: Notify,
}

impl Outbox {
    pub fn add(&self, signal: Signal) {
        lock(&self.signals).insert(signal);
        self.filled.notify_one();
    }

    pub async fn send(self: Arc<Self>, pool: PgPool, channel: String) {
        loop {
            self.filled.notified().await;
            let signals: Vec<_> = lock(&self.signals).drain().collect();
            for some in signals.chunks(SIGNALS_PER_NOTIFICATION) {
                let notify = sqlx::query("SELECT pg_notify($1, $2)").bind(&channel);
                let notify = notify.bind(serde_json::json!(some).to_string());
                if let Err(error) = within(CONNECT_TIMEOUT, notify.execute(&pool)).await {
                    tracing::debug!("the other harnesses were not told: {error}");
                }
            }
        }
    }
}

/// The signals of every harness, this one included.
pub struct Listener {
    options: PgConnectOptions,
    channel: String,
    connection: Option<PgListener>,
    heard: VecDeque<Signal>,
}

impl Listener {
    pub(super) fn new(options: PgConnectOptions, channel: String) -> Self {
        Self { options, channel, connection: None, heard: VecDeque::new() }
    }

    pub async fn next(&mut self) -> Signal {
        loop {
            if let Some(signal) = self.heard.pop_front() {
                return signal;
            }
            if let Err(error) = self.listen().await {
                tracing::debug!("not listening to the other harnesses: {error}");
                self.connection = None;
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn listen(&mut self) -> sqlx::Result<()> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            None => {
                let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(CONNECT_TIMEOUT);
                let pool = pool.connect_lazy_with(self.options.clone());
                let mut connection = PgListener::connect_with(&pool).await?;
                within(CONNECT_TIMEOUT, connection.listen(&self.channel)).await?;
                self.connection.insert(connection)
            }
        };
        match timeout(QUIET, connection.recv()).await {
            Ok(notification) => {
                self.heard = serde_json::from_str(notification?.payload()).unwrap_or_default();
                Ok(())
            }
            Err(_) => within(CONNECT_TIMEOUT, connection.execute("SELECT 1")).await.map(drop),
        }
    }
}
