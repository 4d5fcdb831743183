//! Who was at work when. An open checkpoint has a journal, in which every session notes its calls.
//! With the times of files, that tells a turn's changes from those that others made meanwhile.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::change::{Entry, above};
use super::disk::{History, at_latest};
use super::objects;
use crate::Workspace;

/// How often an open checkpoint notes that its process lives.
pub(super) const PULSE: Duration = Duration::from_secs(1);
const EXTENSION: &str = "calls";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Note {
    Opened {
        prompt: u64,
        at: i64,
    },
    /// At its start, and again at its end.
    Call(Call),
    Alive(i64),
    /// What was at an ignored path before a call named it.
    Saved(String, Option<Entry>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Call {
    pub session: String,
    /// The one file that it changes, if that is known.
    pub path: Option<String>,
    /// That file, as the call found it.
    pub found: Option<History>,
    pub from: i64,
    /// Its start, by the clock of files.
    pub since: i64,
    pub to: Option<i64>,
    /// It goes on after its call, for the rest of the turn.
    #[serde(default)]
    pub is_background: bool,
}

#[derive(Default)]
pub(super) struct Journal {
    session: String,
    pub prompt: u64,
    pub opened_at: i64,
    pub saved: BTreeMap<String, Option<Entry>>,
    /// The calls that could change anything, by their start.
    commands: Vec<Call>,
    /// The others, under their file and under each folder that it is in.
    writes: HashMap<String, Vec<Call>>,
    /// A call with no end lasted until its process died, or its checkpoint was closed.
    last_alive: i64,
}

pub(super) fn path_of(workspace: &Workspace, session: &str) -> PathBuf {
    objects::folder(workspace).join(session).with_extension(EXTENSION)
}

/// The journals of the open checkpoints.
pub(super) fn all(workspace: &Workspace) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(objects::folder(workspace)).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.extension() == Some(EXTENSION.as_ref()))
}

impl Note {
    /// In one write, since other processes append too. A journal that has gone is not made again.
    pub fn append_to(&self, journal: &Path) -> io::Result<()> {
        let line = format!("\n{}", serde_json::to_string(self)?);
        File::options().append(true).open(journal)?.write_all(line.as_bytes())
    }
}

impl Journal {
    pub fn read(path: &Path) -> io::Result<Self> {
        let session = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (mut journal, mut calls) = (Self { session, ..Self::default() }, BTreeMap::new());
        // A crash can cut a line short.
        for line in fs::read(path)?.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Note::Opened { prompt, at }) => {
                    (journal.prompt, journal.opened_at, journal.last_alive) = (prompt, at, at)
                }
                Ok(Note::Call(call)) => {
                    calls.insert((call.from, call.session.clone(), call.path.clone()), call);
                }
                Ok(Note::Alive(at)) => journal.last_alive = at,
                Ok(Note::Saved(path, entry)) => drop(journal.saved.entry(path).or_insert(entry)),
                Err(_) => {}
            }
        }
        for call in calls.into_values() {
            let Some(path) = &call.path else {
                journal.commands.push(call);
                continue;
            };
            for name in above(path).chain([&**path]) {
                journal.writes.entry(name.to_owned()).or_default().push(call.clone());
            }
        }
        Ok(journal)
    }

    /// Whether a change to `path` with this stamp was the session's. Where calls of two sessions
    /// were running, it goes to one that named the path, else to the one that began last.
    pub fn is_own(&self, path: &str, changed: i64) -> bool {
        let ran_then = |call: &&Call| {
            let end =
                call.to.unwrap_or(self.last_alive.max(call.from) + 2 * PULSE.as_nanos() as i64);
            call.since <= at_latest(changed) && changed <= end
        };
        let write = self.writes.get(path).and_then(|calls| calls.iter().rfind(ran_then));
        let call = write.or_else(|| self.commands.iter().rfind(ran_then));
        call.is_some_and(|call| call.session == self.session)
    }

    pub fn into_background_commands(mut self) -> Vec<Call> {
        self.commands.retain(|call| call.is_background && call.session == self.session);
        self.commands
    }

    pub fn ran_a_command(&self) -> bool {
        self.commands.iter().any(|call| call.session == self.session)
    }

    /// The session's calls that named this very file.
    pub fn writes_to<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Call> {
        let calls = self.writes.get(path).into_iter().flatten();
        calls.filter(move |call| call.session == self.session && call.path.as_deref() == Some(path))
    }

    /// The files that the session's calls named, and the folders that those are in.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        let is_own = |calls: &[Call]| calls.iter().any(|call| call.session == self.session);
        self.writes.iter().filter(move |(_, calls)| is_own(calls)).map(|(path, _)| &**path)
    }
}
