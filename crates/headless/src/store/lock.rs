//! Named locks across all the processes that share the store. Each dies with its process.

use std::fs::File;

use super::{Backend, Database};
use crate::Error;

/// Let go when it is dropped.
pub(crate) struct Lock {
    _file: File,
}

impl Lock {
    /// Waits until it is held no longer, though not dropped.
    pub async fn lost(&self) {
        std::future::pending().await
    }

    pub fn is_held(&self) -> bool {
        true
    }
}

impl Database {
    /// `None` if it is held already, in this process or another. The name must suit a file.
    pub async fn try_lock(&self, name: &str) -> Result<Option<Lock>, Error> {
        let Backend::Sqlite(sqlite) = &self.backend;
        Ok(sqlite.try_lock(name).await?.map(|_file| Lock { _file }))
    }

    /// By any process, this one included.
    pub async fn is_locked(&self, name: &str) -> Result<bool, Error> {
        let Backend::Sqlite(sqlite) = &self.backend;
        Ok(sqlite.is_locked(name))
    }
}
