//! The store as a file in the workspace's state folder.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use planck_config::{Error, Workspace, private};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use super::{Db, MIGRATIONS, failure, sql, too_new};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// One connection writes. Another serves users' reads, so that those never hold up an agent.
pub(super) struct Sqlite {
    workspace: Workspace,
    pub writer: Mutex<SqliteConnection>,
    reader: OnceCell<Mutex<SqliteConnection>>,
}

impl Sqlite {
    pub async fn open(workspace: &Workspace) -> Result<Self, Error> {
        let path = path(workspace);
        // SQLite does not wait for another process that is turning on write-ahead logging.
        let lock = path.with_extension("lock");
        let locked = tokio::task::spawn_blocking(move || private::lock(&lock)).await;
        let _lock = locked.map_err(|error| Error::Storage(error.to_string()))??;
        let writer = Mutex::new(connect(&path, &path.display().to_string()).await?);
        Ok(Self { workspace: workspace.clone(), writer, reader: OnceCell::new() })
    }

    pub async fn reader(&self) -> sqlx::Result<MutexGuard<'_, SqliteConnection>> {
        let connect = || async { options(&path(&self.workspace)).connect().await.map(Mutex::new) };
        Ok(self.reader.get_or_try_init(connect).await?.lock().await)
    }

    /// Waits until all commits so far are on the disk. Other sessions go on writing meanwhile.
    pub async fn flush(&self) -> std::io::Result<()> {
        // Sync only the WAL: closing a handle to the database file would drop SQLite's locks on it.
        let log = path(&self.workspace).with_extension("db-wal");
        tokio::task::spawn_blocking(move || File::open(log)?.sync_data()).await?
    }

    pub async fn try_lock(&self, name: &str) -> Result<Option<File>, Error> {
        private::try_lock(&self.lock_path(name), 1).await
    }

    pub fn is_locked(&self, name: &str) -> bool {
        File::open(self.lock_path(name))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn lock_path(&self, name: &str) -> PathBuf {
        self.workspace.state_dir().join("locks").join(name)
    }
}

pub(super) fn path(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("planck.db")
}

/// Opens a connection for writing, and migrates the tables. Errors name `location`.
pub(super) async fn connect(path: &Path, location: &str) -> Result<SqliteConnection, Error> {
    let opened = async {
        // Commits reach the operating system but are not flushed to disk, which keeps a round fast.
        // They survive any crash of the process. Input that is acknowledged to a user must survive
        // a power cut too, and is flushed by `Sqlite::flush`.
        let options = options(path).create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
        // Freed space is overwritten, so that an erased session leaves no text behind.
        let options = options.pragma("secure_delete", "ON");
        let mut writer = options.synchronous(SqliteSynchronous::Normal).connect().await?;
        let version = migrate(&mut Db::Sqlite(&mut writer)).await?;
        Ok((writer, version))
    };
    let (writer, version) = opened.await.map_err(|error| failure(location, &error))?;
    if version > MIGRATIONS.len() { Err(too_new(location)) } else { Ok(writer) }
}

pub(super) fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(BUSY_TIMEOUT)
        .disable_statement_logging()
}

/// Returns the version that it found.
async fn migrate(db: &mut Db<'_>) -> sqlx::Result<usize> {
    let found = db.one::<u32>(sql("PRAGMA user_version")).await? as usize;
    for (done, migration) in MIGRATIONS.iter().enumerate().skip(found) {
        let script = format!("{}\nPRAGMA user_version = {};", migration.sqlite, done + 1);
        db.transaction(async |db| db.script(script).await).await?;
    }
    Ok(found)
}
