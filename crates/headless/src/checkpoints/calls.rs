//! Records which session ran which call when. Each open checkpoint has a journal, to which every
//! session appends its calls. Together with file timestamps, that separates a turn's changes from
//! those that others made meanwhile.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use planck_config::Workspace;
use planck_store::change::{Entry, Uncertainty, parent_folders};
use serde::{Deserialize, Serialize};

use super::disk::{FileTimes, at_latest, file_clock, file_times};
use super::{now, objects};

/// How often an open checkpoint records that its process is alive.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// After this long without a heartbeat, the process is presumed dead.
const MAX_SILENCE: Duration = Duration::from_secs(5);
/// A job that runs longer may be a server, and the user may be editing files while it runs.
const MAX_JOB_TIME: Duration = Duration::from_secs(600);
const EXTENSION: &str = "calls";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum JournalRecord {
    Opened {
        prompt: u64,
        at: i64,
        #[serde(default)]
        is_between_turns: bool,
    },
    /// Written at the call's start, and again at its end.
    Call(Call),
    Alive(i64),
    /// What was at an ignored path before a call named it.
    Saved(String, Option<Entry>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Call {
    pub session: String,
    /// The one file that the call changes, if that is known.
    pub path: Option<String>,
    /// The times of that file when the call started.
    pub found: Option<FileTimes>,
    /// The file was gone when the call ended, as after a patch that deletes or moves it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_removed: bool,
    pub from: i64,
    /// The call's start, by the [`file_clock`].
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

/// Records the start of a call, and records its end when dropped.
pub(crate) struct RunningCall<'a>(&'a Workspace, Call);

#[derive(Default)]
pub(super) struct Journal {
    session: String,
    pub prompt: u64,
    pub opened_at: i64,
    /// This checkpoint tracks only the session's background jobs.
    pub is_between_turns: bool,
    pub saved: BTreeMap<String, Option<Entry>>,
    /// The calls that could change any file, by start time.
    commands: Vec<Call>,
    /// The calls that change one file, keyed by that file and by each of its parent folders.
    writes: HashMap<String, Vec<Call>>,
    /// The last heartbeat. A call with no recorded end is assumed to have lasted until then.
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

/// Appends `call` to every open journal. If that fails, the call's changes look like someone
/// else's, and undo leaves them alone.
pub(super) fn announce(workspace: &Workspace, call: &Call) {
    let note = JournalRecord::Call(call.clone());
    all(workspace).for_each(|journal| drop(note.append_to(&journal)));
}

pub(super) async fn heartbeat(journal: PathBuf) {
    loop {
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        let _ = JournalRecord::Alive(now()).append_to(&journal);
    }
}

impl Call {
    pub fn starting(workspace: &Workspace, session: &str, path: Option<String>) -> Self {
        let found = path.as_deref().and_then(|path| file_times(workspace.root(), path));
        let (session, since) = (session.to_owned(), file_clock().unwrap_or_else(|_| now()));
        Self {
            session,
            path,
            found,
            has_removed: false,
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

    /// Whether a change to `path` during this call counts as its work. After the turn the user may
    /// be editing again, so a job then accounts only for the paths it names and their parent
    /// folders.
    fn accounts_for(&self, path: &str) -> bool {
        let is_named = || {
            parent_folders(path).chain([path]).any(|it| self.names.contains(it))
                || self.names.iter().any(|name| parent_folders(name).any(|folder| folder == path))
        };
        !self.is_late || self.finished_soon() && is_named()
    }
}

impl<'a> RunningCall<'a> {
    /// `path` is the one file that the call changes, if that is known.
    pub fn start(workspace: &'a Workspace, session: &str, path: Option<String>) -> Self {
        let call = Call::starting(workspace, session, path);
        announce(workspace, &call);
        Self(workspace, call)
    }
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        self.1.to = Some(now());
        let existed = self.1.path.as_deref().filter(|_| self.1.found.is_some());
        self.1.has_removed = existed.is_some_and(|path| file_times(self.0.root(), path).is_none());
        announce(self.0, &self.1);
    }
}

impl JournalRecord {
    /// Appends in one write, since other processes append too. A deleted journal is not recreated.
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
                Ok(JournalRecord::Opened { prompt, at, is_between_turns }) => {
                    (journal.prompt, journal.opened_at, journal.last_alive) = (prompt, at, at);
                    journal.is_between_turns = is_between_turns;
                }
                Ok(JournalRecord::Call(call)) => {
                    // A copy of a call's start record may come after its end record.
                    let key = (call.from, call.session.clone(), call.path.clone());
                    if calls.get(&key).is_none_or(|known: &Call| known.to.is_none()) {
                        calls.insert(key, call);
                    }
                }
                Ok(JournalRecord::Alive(at)) => journal.last_alive = at,
                Ok(JournalRecord::Saved(path, entry)) => {
                    journal.saved.entry(path).or_insert(entry);
                }
                Err(_) => {}
            }
        }
        for call in calls.into_values() {
            let Some(path) = &call.path else {
                journal.commands.push(call);
                continue;
            };
            for name in parent_folders(path).chain([&**path]) {
                journal.writes.entry(name.to_owned()).or_default().push(call.clone());
            }
        }
        Ok(journal)
    }

    /// Why a change to `path` at the time `changed` may not be this session's. A call that named
    /// the path takes precedence over calls that could change anything.
    pub fn uncertainty_at(&self, path: &str, changed: i64) -> Option<Uncertainty> {
        let ran_then = |call: &&Call| {
            let end = call.to.unwrap_or(
                self.last_alive.max(call.from) + 2 * HEARTBEAT_INTERVAL.as_nanos() as i64,
            );
            call.since <= at_latest(changed) && changed <= end
        };
        if let Some(write) = self.writes.get(path).and_then(|calls| calls.iter().rfind(ran_then)) {
            return (write.session != self.session).then_some(Uncertainty::Foreign);
        }
        let (own, others): (Vec<_>, Vec<_>) =
            self.commands.iter().filter(ran_then).partition(|call| call.session == self.session);
        if own.is_empty() {
            Some(Uncertainty::Foreign)
        } else if own.iter().any(|call| call.accounts_for(path)) {
            (!others.is_empty()).then_some(Uncertainty::Contested)
        } else if others.is_empty() && own.iter().any(|call| call.finished_soon()) {
            Some(Uncertainty::AfterTurn)
        } else {
            Some(Uncertainty::DuringJob)
        }
    }

    /// Whether another session may have changed `path` by the time `changed`.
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

    /// Whether the session started a command in this turn. Jobs of earlier turns do not count.
    pub fn began_a_command(&self) -> bool {
        self.commands.iter().any(|call| call.session == self.session && !call.is_late)
    }

    pub fn ran_a_command(&self) -> bool {
        self.commands.iter().any(|call| call.session == self.session)
    }

    /// The session's calls that named exactly this file.
    pub fn writes_to<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Call> {
        let calls = self.writes.get(path).into_iter().flatten();
        calls.filter(move |call| call.session == self.session && call.path.as_deref() == Some(path))
    }

    /// The files that the session's calls named, and their parent folders.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        let is_own = |calls: &[Call]| calls.iter().any(|call| call.session == self.session);
        self.writes.iter().filter(move |(_, calls)| is_own(calls)).map(|(path, _)| &**path)
    }
}
