//! A workspace's SQLite database.

mod checkpoints;
mod deliveries;
mod log;
mod packing;
mod reading;
mod schedules;
mod sessions;
mod skill_loads;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use reading::Cut;
pub use sessions::{SessionInfo, SessionStatus};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use crate::{Error, Workspace};

/// Applied in order; `user_version` counts those that have been. Never edit a released one.
const MIGRATIONS: [&str; 6] = [
    include_str!("../../migrations/sqlite/1_sessions.sql"),
    include_str!("../../migrations/sqlite/2_deliveries.sql"),
    include_str!("../../migrations/sqlite/3_names.sql"),
    include_str!("../../migrations/sqlite/4_checkpoints.sql"),
    include_str!("../../migrations/sqlite/5_schedules.sql"),
    include_str!("../../migrations/sqlite/6_usage.sql"),
];
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// One connection writes. Another serves people's reads, so that they never hold up an agent.
pub(crate) struct Database {
    path: PathBuf,
    writer: Mutex<SqliteConnection>,
    reader: OnceCell<Mutex<SqliteConnection>>,
}

impl Database {
    pub async fn open(workspace: &Workspace) -> Result<Self, Error> {
        let path = workspace.state_dir().join("planck.db");
        // SQLite does not wait for another process that is turning on write-ahead logging.
        let (opener, lock) = (workspace.clone(), path.with_extension("lock"));
        let locked = tokio::task::spawn_blocking(move || opener.lock(&lock)).await;
        let _alone = locked.map_err(|error| Error::Storage(error.to_string()))??;
        let opened = async {
            // Commits reach the operating system but are not flushed to the disk, which keeps a
            // round fast. They survive any death of the process; a power cut can take the last few.
            let options =
                options(&path).create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
            // Freed space is overwritten, so that an erased session leaves no text behind.
            let options = options.pragma("secure_delete", "ON");
            let mut writer = options.synchronous(SqliteSynchronous::Normal).connect().await?;
            let version = migrate(&mut writer).await?;
            Ok((writer, version))
        };
        let (writer, version) = opened.await.map_err(|error| failure(&path, &error))?;
        if version > MIGRATIONS.len() {
            return Err(Error::Config(format!(
                "{} was written by a newer Planck; upgrade to open it",
                path.display()
            )));
        }
        Ok(Self { path, writer: Mutex::new(writer), reader: OnceCell::new() })
    }

    async fn write<T>(
        &self,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T, Error> {
        work(&mut *self.writer.lock().await).await.map_err(|error| failure(&self.path, &error))
    }

    async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T, Error> {
        let mut reader = self.reader().await.map_err(|error| failure(&self.path, &error))?;
        work(&mut reader).await.map_err(|error| failure(&self.path, &error))
    }

    async fn reader(&self) -> sqlx::Result<MutexGuard<'_, SqliteConnection>> {
        let connect = || async { options(&self.path).connect().await.map(Mutex::new) };
        Ok(self.reader.get_or_try_init(connect).await?.lock().await)
    }
}

fn options(path: &std::path::Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(BUSY_TIMEOUT)
        .disable_statement_logging()
}

fn failure(path: &std::path::Path, error: &sqlx::Error) -> Error {
    let cause =
        error.as_database_error().map_or_else(|| error.to_string(), |e| e.message().to_owned());
    Error::Storage(format!("{}: {cause}", path.display()))
}

/// Gives the version that it found.
async fn migrate(connection: &mut SqliteConnection) -> sqlx::Result<usize> {
    let found: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut *connection).await?;
    for (done, migration) in MIGRATIONS.iter().enumerate().skip(found as usize) {
        let mut transaction = connection.begin().await?;
        let script = format!("{migration}\nPRAGMA user_version = {};", done + 1);
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *transaction).await?;
        transaction.commit().await?;
    }
    Ok(found as usize)
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn rfc3339(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
}
