//! What the bundled sidecar has spent on embeddings, and what it may spend.
//!
//! The sidecar has no store, and embeds between calls. So it adds each request to a file in its
//! state folder. The harness moves those sums to the store, and leaves the budget in the file.

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

const DAY_SECONDS: u64 = 86_400;
const MAX_BYTES: u64 = 4 << 20;

/// The file, locked until this is dropped. Its methods block.
pub struct Meter {
    file: File,
    pub reading: Reading,
}

/// The file's content. Its JSON is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// The workspace's `budget.daily_usd`.
    pub daily_usd: Option<f64>,
    /// A day, and the dollars that the store had for it when the harness last looked.
    pub stored: (i64, f64),
    /// What the store does not have yet.
    pub pending: Vec<Spent>,
}

/// The requests to one model on one day.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    /// Since the Unix epoch, in UTC.
    pub day: i64,
    pub model: String,
    pub requests: u64,
    pub tokens: u64,
    pub usd: f64,
}

impl Meter {
    /// The file's place, given the bundled sidecar's state folder.
    pub fn path(state_dir: &Path) -> PathBuf {
        state_dir.join("embedding-usage.json")
    }

    /// Waits for the lock. A missing or damaged file counts as empty.
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(state_dir)?;
        // In the stack, the harness must not follow a link that the sidecar's container has made.
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).custom_flags(flags);
        let file = options.open(Self::path(state_dir))?;
        file.lock()?;
        let mut bytes = Vec::new();
        (&file).take(MAX_BYTES).read_to_end(&mut bytes)?;
        // After a crash in `save`, the end of a longer text may follow the JSON.
        let first = serde_json::Deserializer::from_slice(&bytes).into_iter().next();
        Ok(Self { file, reading: first.and_then(Result::ok).unwrap_or_default() })
    }

    /// Writes in place, since the lock belongs to this very file.
    pub fn save(&self) -> io::Result<()> {
        let bytes = serde_json::to_vec(&self.reading)?;
        self.file.write_all_at(&bytes, 0)?;
        self.file.set_len(bytes.len() as u64)
    }
}

impl Reading {
    /// Counts one request of today.
    pub fn add(&mut self, model: &str, tokens: u64, usd: f64) {
        let day = today();
        let earlier = self.pending.extract_if(.., |it| it.day == day && it.model == model).next();
        let earlier = earlier.unwrap_or_default();
        self.pending.push(Spent {
            day,
            model: model.to_owned(),
            requests: earlier.requests.saturating_add(1),
            tokens: earlier.tokens.saturating_add(tokens),
            usd: earlier.usd + usd,
        });
    }

    /// Whether today's budget allows no more requests.
    pub fn is_used_up(&self) -> bool {
        let sums = self.pending.iter().map(|it| (it.day, it.usd)).chain([self.stored]);
        let spent: f64 = sums.filter(|(day, _)| *day == today()).map(|(_, usd)| usd).sum();
        self.daily_usd.is_some_and(|limit| spent >= limit)
    }
}

fn today() -> i64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / DAY_SECONDS) as i64
}
