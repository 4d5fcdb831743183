//! Who was at work when. An open checkpoint has a journal, in which every session notes its calls.
//! With the times of files, that tells a turn's changes from those that others made meanwhile.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::change::{Doubt, Entry, above};
use super::disk::{History, at_latest, file_clock, history_of};
use super::{now, objects};
use crate::Workspace;

/// How often an open checkpoint notes that its process lives.
const PULSE: Duration = Duration::from_secs(1);
/// After so long without that, the process is taken for dead.
const MAX_SILENCE: Duration = Duration::from_secs(5);
/// A job that runs for longer may be a server, beside which the person goes on working.
const MAX_JOB_TIME: Duration = Duration::from_secs(600);
const EXTENSION: &str = "calls";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Note {
    Opened {
        prompt: u64,
        at: i64,
        #[serde(default)]
        is_between_turns: bool,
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
    /// A background job that has outlived its turn.
    #[serde(default)]
    pub is_late: bool,
    /// A background job that did not end by itself.
    #[serde(default)]
    pub was_killed: bool,
    /// The paths that a background job's command may name.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub names: BTreeSet<String>,
}

/// Notes the start of a call, and its end however that comes.
pub(crate) struct Running<'a>(&'a Workspace, Call);

#[derive(Default)]
pub(super) struct Journal {
    session: String,
    pub prompt: u64,
    pub opened_at: i64,
    /// It follows only the session's background jobs.
    pub is_between_turns: bool,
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

/// Without its note, a call's changes pass for someone else's, which undo leaves alone.
pub(super) fn announce(workspace: &Workspace, call: &Call) {
    let note = Note::Call(call.clone());
    all(workspace).for_each(|journal| drop(note.append_to(&journal)));
}

pub(super) async fn pulse(journal: PathBuf) {
    loop {
        tokio::time::sleep(PULSE).await;
        let _ = Note::Alive(now()).append_to(&journal);
    }
}

impl Call {
    pub fn starting(workspace: &Workspace, session: &str, path: Option<String>) -> Self {
        let found = path.as_deref().and_then(|path| history_of(workspace.root(), path));
        let (session, since) = (session.to_owned(), file_clock().unwrap_or_else(|_| now()));
        Self {
            session,
            path,
            found,
            from: now(),
            since,
            to: None,
            is_late: false,
            was_killed: false,
            names: BTreeSet::new(),
        }
    }

    fn finished_soon(&self) -> bool {
        let is_brief = self.to.is_some_and(|to| to - self.from <= MAX_JOB_TIME.as_nanos() as i64);
        is_brief && !self.was_killed
    }

    /// Whether a change to `path` while it ran counts as its work. After its turn the person is at
    /// work again, so a job answers only for what it names, and the folders on the way there.
    fn answers_for(&self, path: &str) -> bool {
        let is_named = || {
            above(path).chain([path]).any(|it| self.names.contains(it))
                || self.names.iter().any(|name| above(name).any(|folder| folder == path))
        };
        !self.is_late || self.finished_soon() && is_named()
    }
}

impl<'a> Running<'a> {
    /// `path` is the one file that it changes, if that is known.
    pub fn start(workspace: &'a Workspace, session: &str, path: Option<String>) -> Self {
        let call = Call::starting(workspace, session, path);
        announce(workspace, &call);
        Self(workspace, call)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.1.to = Some(now());
        announce(self.0, &self.1);
    }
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
                Ok(Note::Opened { prompt, at, is_between_turns }) => {
                    (journal.prompt, journal.opened_at, journal.last_alive) = (prompt, at, at);
                    journal.is_between_turns = is_between_turns;
                }
                Ok(Note::Call(call)) => {
                    // A copy of its start may come after its end.
                    let key = (call.from, call.session.clone(), call.path.clone());
                    if calls.get(&key).is_none_or(|known: &Call| known.to.is_none()) {
                        calls.insert(key, call);
                    }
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

    /// Why a change to `path` with this stamp may not be the session's. A call that named the path
    /// goes before those that could change anything.
    pub fn doubt_at(&self, path: &str, changed: i64) -> Option<Doubt> {
        let ran_then = |call: &&Call| {
            let end =
                call.to.unwrap_or(self.last_alive.max(call.from) + 2 * PULSE.as_nanos() as i64);
            call.since <= at_latest(changed) && changed <= end
        };
        if let Some(write) = self.writes.get(path).and_then(|calls| calls.iter().rfind(ran_then)) {
            return (write.session != self.session).then_some(Doubt::Foreign);
        }
        let (own, others): (Vec<_>, Vec<_>) =
            self.commands.iter().filter(ran_then).partition(|call| call.session == self.session);
        if own.is_empty() {
            Some(Doubt::Foreign)
        } else if own.iter().any(|call| call.answers_for(path)) {
            (!others.is_empty()).then_some(Doubt::Contested)
        } else if others.is_empty() && own.iter().any(|call| call.finished_soon()) {
            Some(Doubt::AfterTurn)
        } else {
            Some(Doubt::DuringJob)
        }
    }

    /// Whether another session may have changed `path` by the time of this stamp.
    pub fn is_contested(&self, path: &str, changed: i64) -> bool {
        let writes = self.writes.get(path).into_iter().flatten();
        let mut calls =
            writes.filter(|call| call.path.as_deref() == Some(path)).chain(&self.commands);
        calls.any(|call| call.session != self.session && call.since <= at_latest(changed))
    }

    /// The session's commands that are running now.
    pub fn running_commands(&self) -> Vec<Call> {
        let is_alive = now() - self.last_alive < MAX_SILENCE.as_nanos() as i64;
        let runs = |call: &&Call| is_alive && call.to.is_none() && call.session == self.session;
        self.commands.iter().filter(runs).cloned().collect()
    }

    /// Whether it ran one in the turn itself, and not only a job of an earlier turn.
    pub fn began_a_command(&self) -> bool {
        self.commands.iter().any(|call| call.session == self.session && !call.is_late)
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
