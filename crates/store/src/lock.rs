//! Named locks across all the processes that share the store. Each dies with its process.

use std::fs::File;
use std::time::Duration;

use planck_config::Error;

use super::postgres::AdvisoryLock;
use super::{Backend, Database, Db, failure};

const PAUSE: Duration = Duration::from_millis(10);

/// Released when dropped.
pub struct Lock(Held);

enum Held {
    File { _file: File },
    Advisory(AdvisoryLock),
}

impl Lock {
    /// Resolves when the lock is lost with its connection. For a file lock, it never resolves.
    pub async fn lost(&self) {
        match &self.0 {
            Held::File { .. } => std::future::pending().await,
            Held::Advisory(hold) => hold.lost.cancelled().await,
        }
    }

    pub fn is_held(&self) -> bool {
        !matches!(&self.0, Held::Advisory(hold) if hold.lost.is_cancelled())
    }
}

impl Database {
    /// `None` if it is held already, in this process or another. The name must suit a file.
    pub async fn try_lock(&self, name: &str) -> Result<Option<Lock>, Error> {
        Ok(match &self.backend {
            Backend::Sqlite(sqlite) => {
                sqlite.try_lock(name).await?.map(|_file| Lock(Held::File { _file }))
            }
            Backend::Postgres(server) => {
                let hold = server.try_lock(name).await;
                hold.map_err(|error| failure(&self.location, &error))?.map(Held::Advisory).map(Lock)
            }
        })
    }

    /// As [`try_lock`](Self::try_lock), up to `attempts` times.
    pub async fn wait_for_lock(&self, name: &str, attempts: u32) -> Result<Option<Lock>, Error> {
        for _ in 1..attempts {
            match self.try_lock(name).await? {
                None => tokio::time::sleep(PAUSE).await,
                taken => return Ok(taken),
            }
        }
        self.try_lock(name).await
    }

    /// Whether any process holds the lock, including this one.
    pub async fn is_locked(&self, name: &str) -> Result<bool, Error> {
        Ok(self.locks().await?(name))
    }

    /// As [`is_locked`](Self::is_locked), for many names with one query.
    pub async fn locks(&self) -> Result<Box<dyn Fn(&str) -> bool + Send + Sync + '_>, Error> {
        Ok(match &self.backend {
            Backend::Sqlite(sqlite) => Box::new(|name| sqlite.is_locked(name)),
            Backend::Postgres(server) => {
                let held = server.held_locks().await;
                let held = held.map_err(|error| failure(&self.location, &error))?;
                Box::new(move |name| held.contains(&server.lock_key(name)))
            }
        })
    }

    /// Removes the file of a lock that nobody will take again.
    pub fn forget_lock(&self, name: &str) {
        if let Backend::Sqlite(sqlite) = &self.backend {
            let _ = std::fs::remove_file(sqlite.lock_path(name));
        }
    }

    /// A write that cannot happen once `lock` is lost.
    pub(super) async fn write_holding<T>(
        &self,
        lock: &Lock,
        work: impl AsyncFnOnce(&mut Db<'_>) -> sqlx::Result<T>,
    ) -> Result<T, Error> {
        match &lock.0 {
            Held::File { .. } => self.write(work).await,
            // Boxed, so that this large future does not add to the size of every write on SQLite.
            Held::Advisory(hold) => {
                Box::pin(hold.run(work)).await.map_err(|error| failure(&self.location, &error))
            }
        }
    }
}
