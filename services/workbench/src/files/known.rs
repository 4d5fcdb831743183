//! What the calling agent knows of files, so that `write` replaces nothing that it has not seen.
//!
//! The harness stores this with the agent's conversation. It sends it with a call, and the result
//! carries the entries that have changed.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::ops::RangeInclusive;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::open;
use crate::lock;

/// A larger file is known by its size and time, so that reading a page of it stays quick.
const MAX_HASHED_BYTES: u64 = 4_000_000;
/// The kernel stamps files by a clock that lags by up to one tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// A command such as `sed -i` changes its file at once. What changes later, while tests or a server
/// run on that file, is more likely a person's.
const OWN_CHANGE_WITHIN: Duration = Duration::from_secs(2);
const REMEMBERED_COMMANDS: usize = 5_000;

/// By real path.
pub type Files = BTreeMap<PathBuf, KnownFile>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownFile {
    /// None if the file was missing, or has content that the agent has not seen.
    pub version: Option<u64>,
    /// The one that `read` was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
}

/// The `known` field of `planck/call`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Known {
    agent: String,
    files: Files,
    /// When the agent's turn began. Without it, `write` does not look for changes by others.
    since: Option<SystemTime>,
    #[serde(skip)]
    learned: Mutex<Files>,
}

/// When each agent's latest commands ran.
#[derive(Clone, Default)]
pub struct Commands(Arc<Mutex<VecDeque<(String, Period)>>>);

type Period = RangeInclusive<SystemTime>;

impl Known {
    pub fn encoding(&self, path: &Path) -> Option<&'static Encoding> {
        Encoding::for_label(self.files.get(path)?.encoding.as_ref()?.as_bytes())
    }

    /// Whether the file, which now has this `version`, holds changes that the agent has neither
    /// seen nor made. For a file that it never read, only those made during this turn count.
    pub fn is_stale(&self, path: &Path, version: u64, commands: &Commands) -> bool {
        let Some(since) = self.since else { return false };
        match self.files.get(path) {
            Some(known) => known.version != Some(version),
            None => path.metadata().is_ok_and(|file| {
                let changed = change_time(&file);
                changed > since && !commands.was_running(&self.agent, changed)
            }),
        }
    }

    /// A part of a file says nothing of what has changed in the rest.
    pub fn note_read(&self, path: &Path, mut file: KnownFile, is_part: bool) {
        if let Some(earlier) = self.files.get(path).filter(|_| is_part) {
            file.version = earlier.version;
        }
        self.note(path, file);
    }

    /// The agent has changed the file itself, which keeps its encoding.
    pub fn note_change(&self, path: &Path, version: Option<u64>) {
        let encoding = self.files.get(path).and_then(|known| known.encoding.clone());
        self.note(path, KnownFile { version, encoding });
    }

    /// The agent has made a new file, which is UTF-8.
    pub fn note_creation(&self, path: &Path, content: &[u8]) {
        self.note(path, KnownFile { version: saved_version(path, content), encoding: None });
    }

    fn note(&self, path: &Path, file: KnownFile) {
        // JSON has no other keys.
        if path.to_str().is_some() && self.files.get(path) != Some(&file) {
            lock(&self.learned).insert(path.to_owned(), file);
        }
    }

    /// The entries that this call has added or changed.
    pub fn learned(&self) -> Files {
        lock(&self.learned).clone()
    }

    /// Runs a command, with which the harness sends only the files that it names. Their changes
    /// as it starts are taken for the agent's own. Any other may as well have been saved by a person.
    pub async fn during_command<T>(&self, commands: &Commands, run: impl Future<Output = T>) -> T {
        let current = self.files.iter().filter(|(path, known)| version_at(path) == known.version);
        let (current, began) = (Vec::from_iter(current), SystemTime::now());
        let outcome = run.await;
        commands.add(&self.agent, began - CLOCK_TICK..=SystemTime::now());
        for (path, _) in current {
            let version = version_at(path);
            if path.metadata().is_ok_and(|file| change_time(&file) < began + OWN_CHANGE_WITHIN) {
                self.note_change(path, version);
            }
        }
        outcome
    }
}

impl Commands {
    fn add(&self, agent: &str, period: Period) {
        let mut commands = lock(&self.0);
        commands.truncate(REMEMBERED_COMMANDS);
        commands.push_front((agent.to_owned(), period));
    }

    fn was_running(&self, agent: &str, time: SystemTime) -> bool {
        lock(&self.0).iter().any(|(whose, period)| whose == agent && period.contains(&time))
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

/// As [`version`], for a file that has been loaded.
pub fn version_of(content: &[u8], metadata: &Metadata) -> u64 {
    let mut hasher = DefaultHasher::new();
    if metadata.len() > MAX_HASHED_BYTES {
        let stamp = [metadata.len() as i64, metadata.mtime(), metadata.mtime_nsec()];
        stamp.into_iter().for_each(|number| hasher.write_i64(number));
    } else {
        hasher.write(content);
    }
    // Small enough for any reader of JSON.
    hasher.finish() >> 11
}

/// As [`version`], for a file that has just been given this content.
pub fn saved_version(path: &Path, content: &[u8]) -> Option<u64> {
    Some(version_of(content, &path.metadata().ok()?))
}

fn version_at(path: &Path) -> Option<u64> {
    let (file, metadata) = open::regular(path, "").ok()?;
    version(&file, &metadata)
}

/// Unlike the time of modification, `mv` and `cp -p` do not keep it.
fn change_time(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}
