//! The audit log: JSON lines in two rotating files, which several processes share.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_FILE_BYTES: u64 = 2 << 20;

/// One request or tunnel. It holds no secret, header, query or body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AuditEntry {
    /// When it was answered.
    pub time: Timestamp,
    /// The HTTP method. It is `CONNECT` for a tunnel whose traffic was not inspected.
    pub method: String,
    /// As `host:port`.
    pub host: String,
    /// The start of its path.
    pub path: String,
    /// The status of the answer, or 499 if the client left before it.
    pub status: u16,
    /// The names of the secrets that were sent.
    pub secrets: Vec<String>,
    /// Why the vault refused the request, if it did.
    pub refusal: Option<String>,
}

#[derive(Clone)]
pub(crate) struct AuditLog(pub PathBuf);

impl AuditLog {
    pub async fn record(&self, entry: AuditEntry) {
        if let Err(problem) = self.locked(move |path| append(path, &entry)).await {
            tracing::warn!("a request is missing from the audit log: {problem}");
        }
    }

    pub async fn newest(&self, limit: usize) -> Result<Vec<AuditEntry>, String> {
        self.locked(move |path| {
            let mut entries = Vec::new();
            for path in [path, &older(path)].into_iter().filter(|path| path.exists()) {
                let text = fs::read(path)?;
                // A crash may have left half a line.
                let lines = text.rsplit(|byte| *byte == b'\n');
                let parsed = lines.flat_map(serde_json::from_slice::<AuditEntry>);
                entries.extend(parsed.take(limit - entries.len()));
            }
            Ok(entries)
        })
        .await
    }

    async fn locked<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let path = self.0.clone();
        let done = tokio::task::spawn_blocking(move || {
            let lock = open(&path.with_extension("lock"))?;
            lock.lock()?;
            work(&path)
        });
        let done = done.await.unwrap_or_else(|panic| Err(panic.into()));
        done.map_err(|error| format!("{}: {error}", self.0.display()))
    }
}

fn append(path: &Path, entry: &AuditEntry) -> io::Result<()> {
    if path.metadata().is_ok_and(|file| file.len() >= MAX_FILE_BYTES) {
        fs::rename(path, older(path))?;
    }
    open(path)?.write_all((serde_json::to_string(entry)? + "\n").as_bytes())
}

fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

fn older(path: &Path) -> PathBuf {
    path.with_extension("1.jsonl")
}
