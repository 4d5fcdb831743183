//! What the calling agent knows of files, so that `write` replaces nothing that it has not seen.
//!
//! The harness stores this with the agent's conversation. It sends it with a call, and the result
//! carries the entries that have changed.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::ops::RangeInclusive;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use encoding_rs::Encoding;
use planck_protocol::call::{self, KnownFiles, MAX_HASHED_BYTES};
pub use planck_protocol::call::{KnownFile, version_of};

use super::open;
use crate::lock;

/// The kernel stamps files by a clock that lags by up to one tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// A change this soon after a command starts counts as the agent's own, as with `sed -i`. A later
/// change, while tests or a server run on that file, is more likely a person's.
const OWN_CHANGE_WITHIN: Duration = Duration::from_secs(2);
const REMEMBERED_COMMANDS: usize = 5_000;

/// The `known` field of `planck/call`, and what the call adds to it.
#[derive(Default)]
pub struct Known {
    agent: String,
    files: KnownFiles,
    since: Option<SystemTime>,
    updates: Mutex<KnownFiles>,
}

impl From<call::Known> for Known {
    fn from(call::Known { agent, files, since }: call::Known) -> Self {
        Self { agent, files, since, updates: Mutex::default() }
    }
}

/// When each agent's latest commands ran.
#[derive(Clone, Default)]
pub struct CommandHistory(Arc<Mutex<VecDeque<(String, Period)>>>);

type Period = RangeInclusive<SystemTime>;

impl Known {
    pub fn encoding(&self, path: &Path) -> Option<&'static Encoding> {
        Encoding::for_label(self.files.get(path)?.encoding.as_ref()?.as_bytes())
    }

    /// Whether the file, which now has this `version`, holds changes that the agent has neither
    /// seen nor made. For a file that it never read, only those made during this turn count.
    pub fn is_stale(&self, path: &Path, version: u64, commands: &CommandHistory) -> bool {
        let Some(since) = self.since else { return false };
        match self.files.get(path) {
            Some(known) => known.version != Some(version),
            None => path.metadata().is_ok_and(|file| {
                let changed = change_time(&file);
                changed > since && !commands.was_running(&self.agent, changed)
            }),
        }
    }

    /// A partial read keeps the earlier version, since it does not show changes in the rest of the
    /// file.
    pub fn record_read(&self, path: &Path, mut file: KnownFile, is_part: bool) {
        if let Some(earlier) = self.files.get(path).filter(|_| is_part) {
            file.version = earlier.version;
        }
        self.record(path, file);
    }

    /// The agent has changed the file itself, which keeps its encoding.
    pub fn record_change(&self, path: &Path, version: Option<u64>) {
        let encoding = self.files.get(path).and_then(|known| known.encoding.clone());
        self.record(path, KnownFile { version, encoding });
    }

    /// The agent has saved the file in this encoding, or else in UTF-8.
    pub fn record_saved(
        &self,
        path: &Path,
        version: Option<u64>,
        encoding: Option<&'static Encoding>,
    ) {
        self.record(path, KnownFile { version, encoding: encoding.map(|it| it.name().to_owned()) });
    }

    pub fn has_seen(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    fn record(&self, path: &Path, file: KnownFile) {
        // A path that is not UTF-8 cannot be a JSON key.
        if path.to_str().is_some() && self.files.get(path) != Some(&file) {
            lock(&self.updates).insert(path.to_owned(), file);
        }
    }

    /// The entries that this call has added or changed.
    pub fn updates(&self) -> KnownFiles {
        lock(&self.updates).clone()
    }

    /// Runs a command. For a command, the harness sends only the known files that the command
    /// names. Changes to those files just after it starts count as the agent's own. Any other
    /// change may be a person's.
    pub async fn during_command<T>(
        &self,
        commands: &CommandHistory,
        run: impl Future<Output = T>,
    ) -> T {
        let current = self.files.iter().filter(|(path, known)| version_at(path) == known.version);
        let current = Vec::from_iter(current);
        let began = SystemTime::now();
        let outcome = run.await;
        commands.add(&self.agent, began - CLOCK_TICK..=SystemTime::now());
        for (path, _) in current {
            let version = version_at(path);
            if path.metadata().is_ok_and(|file| change_time(&file) < began + OWN_CHANGE_WITHIN) {
                self.record_change(path, version);
            }
        }
        outcome
    }
}

impl CommandHistory {
    fn add(&self, agent: &str, period: Period) {
        let mut commands = lock(&self.0);
        commands.truncate(REMEMBERED_COMMANDS);
        commands.push_front((agent.to_owned(), period));
    }

    fn was_running(&self, agent: &str, time: SystemTime) -> bool {
        lock(&self.0).iter().any(|(owner, period)| owner == agent && period.contains(&time))
    }
}

/// A number that changes with the content of an open file.
pub fn version(file: &File, metadata: &Metadata) -> Option<u64> {
    if metadata.len() > MAX_HASHED_BYTES {
        return Some(version_of(&[], metadata));
    }
    let mut content = vec![0; metadata.len() as usize];
    file.read_exact_at(&mut content, 0).ok()?;
    Some(version_of(&content, metadata))
}

/// As [`version`], for a file that has just been given this content.
pub fn saved_version(path: &Path, content: &[u8]) -> Option<u64> {
    Some(version_of(content, &path.metadata().ok()?))
}

fn version_at(path: &Path) -> Option<u64> {
    let (file, metadata) = open::regular(path, "").ok()?;
    version(&file, &metadata)
}

/// The file's ctime. `mv` and `cp -p` preserve the modification time, but not this one.
fn change_time(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}
