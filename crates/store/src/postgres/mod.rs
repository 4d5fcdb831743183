//! The store on a PostgreSQL server, which several harnesses may share. Each has a small pool, a
//! connection that holds its locks, and one that listens.

mod lock_connection;
mod schema;
mod signals;

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use lock_connection::LockConnection;
use planck_config::{DatabaseUrl, Error, Workspace, private, sha256_hex};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, PgConnection, PgPool};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::signals::Outbox;
use super::{Db, failure, sql};

pub(super) use lock_connection::AdvisoryLock;
pub(super) use schema::prepare;
pub use signals::{Listener, Signal, SignalKind};

const POOL_SIZE: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
/// These make the server drop a vanished harness's connections, and so release its locks.
const SETTINGS: [(&str, &str); 7] = [
    ("idle_in_transaction_session_timeout", "15s"),
    ("tcp_keepalives_idle", "15"),
    ("tcp_keepalives_interval", "5"),
    ("tcp_keepalives_count", "3"),
    ("tcp_user_timeout", "30s"),
    ("client_min_messages", "error"),
    // A plan made for a short session must not be reused for one a thousand times as long.
    ("plan_cache_mode", "force_custom_plan"),
];

/// Where a server is, and how to connect.
pub(super) struct Address {
    options: PgConnectOptions,
    /// Where the server is, for messages. It holds no password.
    pub location: String,
}

impl Address {
    pub fn of(url: &DatabaseUrl) -> Result<Self, Error> {
        let mut options = url.options().map_err(Error::Config)?.disable_statement_logging();
        if options.get_application_name().is_none() {
            options = options.application_name("planck");
        }
        let host = options.get_socket().map(|folder| folder.display().to_string());
        let location = format!(
            "PostgreSQL at {}:{}/{}",
            host.as_deref().unwrap_or(options.get_host()),
            options.get_port(),
            options.get_database().unwrap_or(options.get_username())
        );
        Ok(Self { options: options.options(SETTINGS), location })
    }

    pub async fn connect(&self) -> Result<PgConnection, Error> {
        let connected = within(CONNECT_TIMEOUT, self.options.connect()).await;
        connected.map_err(|error| failure(&self.location, &error))
    }
}

pub(super) struct Postgres {
    options: PgConnectOptions,
    pool: PgPool,
    locks: Arc<LockConnection>,
    /// Locks and channels belong to the whole database, so their names are mixed with this.
    schema: String,
    outbox: Arc<Outbox>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Postgres {
    pub async fn open(address: &Address, workspace: &Workspace) -> Result<Self, Error> {
        let schema = prepare(&mut address.connect().await?, &address.location, workspace).await?;
        let state = workspace.state_dir();
        let made = private::folder(state);
        made.map_err(|error| Error::Storage(format!("{}: {error}", state.display())))?;
        let options = address.options.clone();
        let pool = PgPoolOptions::new().max_connections(POOL_SIZE).acquire_timeout(CONNECT_TIMEOUT);
        let pool = pool.connect_lazy_with(options.clone());
        let locks = Arc::new(LockConnection::new(options.clone()));
        let outbox = Arc::<Outbox>::default();
        let _tasks = [
            tokio::spawn(locks.clone().keep_alive()),
            tokio::spawn(outbox.clone().send(pool.clone(), channel(&schema))),
        ];
        Ok(Self {
            options,
            pool,
            locks,
            schema,
            outbox,
            _tasks: _tasks.map(AbortOnDropHandle::new),
        })
    }

    pub async fn run<T>(
        &self,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        // The pool reports only a timeout, and not why it could not connect.
        let mut connection = self.pool.acquire().await.map_err(|error| match error {
            sqlx::Error::PoolTimedOut => timed_out(),
            other => other,
        })?;
        let done = within(QUERY_TIMEOUT, work(&mut Db::Postgres(&mut connection))).await;
        if matches!(done, Err(sqlx::Error::Io(_))) {
            connection.close_on_drop();
        }
        done
    }

    pub async fn try_lock(&self, name: &str) -> sqlx::Result<Option<AdvisoryLock>> {
        self.locks.try_lock(self.lock_key(name)).await
    }

    /// The [keys](Self::lock_key) of the locks that any harness holds.
    pub async fn held_locks(&self) -> sqlx::Result<HashSet<i64>> {
        let text = "SELECT (classid::bigint << 32) | objid::bigint FROM pg_locks \
            WHERE locktype = 'advisory' AND objsubid = 1 AND granted \
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        Ok(self.run(async |db| db.all::<i64>(sql(text)).await).await?.into_iter().collect())
    }

    pub fn lock_key(&self, name: &str) -> i64 {
        let digest = sha256_hex(format!("{}/{name}", self.schema).as_bytes());
        i64::from_str_radix(&digest[..15], 16).unwrap_or_default()
    }

    pub fn signal(&self, signal: Signal) {
        self.outbox.add(signal);
    }

    pub fn listener(&self) -> Listener {
        Listener::new(self.options.clone(), channel(&self.schema))
    }
}

fn channel(schema: &str) -> String {
    format!("planck_{}", &sha256_hex(schema.as_bytes())[..16])
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(timed_out()))
}

fn timed_out() -> sqlx::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the server does not answer").into()
}
