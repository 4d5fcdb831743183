//! A workspace's database: a SQLite file, or PostgreSQL. It holds sessions' logs, checkpoints,
//! schedules and usage. This crate is internal to Planck, and any release may change it.

pub mod change;
mod checkpoints;
mod copy;
mod deliveries;
mod health;
mod lock;
mod log;
mod news;
mod packing;
mod postgres;
mod query;
mod reading;
mod schedule_run;
mod schedules;
mod sessions;
mod sharing;
mod skill_loads;
mod sqlite;
mod usage;
mod value;

pub use checkpoints::{ReadSteps, Stage, Undo};
pub use copy::{StoreCopy, copy_store};
pub use lock::Lock;
pub use log::{MessageQuery, StoredMessage};
pub use news::News;
use planck_config::{DatabaseUrl, Error, Workspace};
use postgres::{Address, Postgres};
pub use postgres::{Listener, Signal, SignalKind};
use query::{Db, Sql, sql};
pub use reading::LogPosition;
pub use schedule_run::{RunStatus, ScheduleRun};
pub use schedules::WebhookMessage;
pub use schedules::{NewRun, RunParams, ScheduleRow};
pub use sessions::{SessionInfo, SessionStatus};
pub use sharing::REQUEST_LIFE;
use sqlite::Sqlite;
pub use usage::{UsageAxis, UsageRecord, today};
use value::FromRow;

/// One step of the schema. Both texts make the same tables, with the same columns.
struct Migration {
    sqlite: &'static str,
    postgres: &'static str,
}

macro_rules! migration {
    ($file:literal) => {
        Migration {
            sqlite: include_str!(concat!("../migrations/sqlite/", $file)),
            postgres: include_str!(concat!("../migrations/postgres/", $file)),
        }
    };
}

/// Applied in order; a store's version counts those that have been. Never edit a released one.
const MIGRATIONS: [Migration; 6] = [
    migration!("1_sessions.sql"),
    migration!("2_deliveries.sql"),
    migration!("3_names.sql"),
    migration!("4_checkpoints.sql"),
    migration!("5_schedules.sql"),
    migration!("6_usage.sql"),
];

pub struct Database {
    backend: Backend,
    /// Where the database is, for messages. It holds no password.
    location: String,
    url: Option<DatabaseUrl>,
}

enum Backend {
    Sqlite(Box<Sqlite>),
    Postgres(Box<Postgres>),
}

impl Database {
    pub async fn open(workspace: &Workspace, url: Option<DatabaseUrl>) -> Result<Self, Error> {
        let (backend, location) = match url.as_ref().map(Address::of).transpose()? {
            Some(address) => (
                Backend::Postgres(Postgres::open(&address, workspace).await?.into()),
                address.location,
            ),
            None => {
                let location = sqlite::path(workspace).display().to_string();
                (Backend::Sqlite(Sqlite::open(workspace).await?.into()), location)
            }
        };
        Ok(Self { backend, location, url })
    }

    /// Whether harnesses on other machines may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }

    /// Chooses between two forms of a query that cannot be written the same for both databases.
    fn dialect<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_shared() { postgres } else { sqlite }
    }

    async fn write<T>(
        &self,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> Result<T, Error> {
        let done = match &self.backend {
            Backend::Sqlite(sqlite) => {
                work(&mut Db::Sqlite(&mut *sqlite.writer.lock().await)).await
            }
            Backend::Postgres(server) => Box::pin(server.run(work)).await,
        };
        done.map_err(|error| failure(&self.location, &error))
    }

    async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> Result<T, Error> {
        let Backend::Sqlite(sqlite) = &self.backend else { return self.write(work).await };
        let mut reader = sqlite.reader().await.map_err(|error| failure(&self.location, &error))?;
        work(&mut Db::Sqlite(&mut reader)).await.map_err(|error| failure(&self.location, &error))
    }

    async fn all<T: FromRow>(&self, query: Sql) -> Result<Vec<T>, Error> {
        self.read(async |db| db.all(query).await).await
    }

    async fn optional<T: FromRow>(&self, query: Sql) -> Result<Option<T>, Error> {
        self.read(async |db| db.optional(query).await).await
    }

    async fn one<T: FromRow>(&self, query: Sql) -> Result<T, Error> {
        self.read(async |db| db.one(query).await).await
    }

    /// Returns the number of rows that it changed.
    async fn update(&self, query: Sql) -> Result<u64, Error> {
        self.write(async |db| db.execute(query).await).await
    }

    /// Runs on the write connection: for a write that returns rows, or a read that must not queue
    /// behind users' reads.
    async fn returning<T: FromRow>(&self, query: Sql) -> Result<Vec<T>, Error> {
        self.write(async |db| db.all(query).await).await
    }

    async fn transaction<T>(
        &self,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> Result<T, Error> {
        self.write(async |db| db.transaction(work).await).await
    }
}

fn failure(location: &str, error: &sqlx::Error) -> Error {
    let cause = match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    };
    Error::Storage(format!("{location}: {cause}"))
}

fn too_new(location: &str) -> Error {
    Error::Config(format!("{location} was written by a newer Planck; upgrade to open it"))
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn rfc3339(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
}
