//! Tracks background jobs. A job counts as a call that lasts until the job ends, across any number
//! of checkpoints.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use planck_config::{Workspace, lock};
use tokio_util::task::AbortOnDropHandle;

use super::calls::{self, Call, Journal, JournalRecord, announce, heartbeat};
use super::{Checkpoints, now};

/// The calls of this process's jobs.
#[derive(Default)]
pub(super) struct RunningJobs(Mutex<Vec<Arc<Mutex<Call>>>>);

/// One session's jobs that were running when this list was made.
pub(super) struct SessionJobs(Vec<Arc<Mutex<Call>>>);

/// Dropping this records the job's end.
pub(crate) struct FollowedJob {
    /// The id of the prompt whose turn started it.
    pub prompt: u64,
    /// Whether the job ended by itself, and was not killed.
    pub has_finished: bool,
    workspace: Workspace,
    call: Arc<Mutex<Call>>,
    _heartbeat: AbortOnDropHandle<()>,
}

impl Checkpoints {
    pub fn follow_job(&self, session: &str, command: &str) -> FollowedJob {
        let workspace = self.workspace.clone();
        let names = names_in(command, workspace.root());
        let call = Call { names, ..Call::starting(&workspace, session, None) };
        announce(&workspace, &call);
        let call = Arc::new(Mutex::new(call));
        lock(&self.jobs.0).push(call.clone());
        let turn = lock(&self.turns).get(session).cloned();
        let prompt = turn.map_or(0, |turn| turn.prompt.load(Ordering::SeqCst));
        let _heartbeat =
            AbortOnDropHandle::new(tokio::spawn(heartbeat(calls::path_of(&workspace, session))));
        FollowedJob { prompt, has_finished: false, workspace, call, _heartbeat }
    }
}

/// The words of `command`, as paths relative to the workspace. A folder after `cd` is left out.
fn names_in(command: &str, root: &Path) -> BTreeSet<String> {
    let command = command.replace(&format!("{}/", root.display()), "./");
    let words = command.split(|it: char| it.is_whitespace() || "'\"`<>=;|&()".contains(it));
    let (mut names, mut previous) = (BTreeSet::new(), "");
    for word in words.filter(|word| !word.is_empty()) {
        if !["cd", "pushd", "-C"].contains(&previous) {
            names.insert(word.trim_start_matches("./").trim_end_matches('/').to_owned());
        }
        previous = word;
    }
    names
}

impl Drop for FollowedJob {
    fn drop(&mut self) {
        let mut call = lock(&self.call);
        (call.to, call.was_killed) = (Some(now()), !self.has_finished);
        announce(&self.workspace, &call);
    }
}

impl RunningJobs {
    pub fn of(&self, session: &str) -> SessionJobs {
        let mut all = lock(&self.0);
        all.retain(|call| lock(call).to.is_none());
        SessionJobs(all.iter().filter(|call| lock(call).session == session).cloned().collect())
    }
}

impl SessionJobs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// If this process has no jobs, another process's, as listed in its between-turns `journal`.
    pub fn or_those_of(self, journal: &Journal) -> Self {
        if !self.is_empty() || !journal.is_between_turns {
            return self;
        }
        Self(
            journal.running_commands().into_iter().map(|call| Arc::new(Mutex::new(call))).collect(),
        )
    }

    /// Marks the jobs as having outlived their turn.
    pub fn mark_late(&self) {
        self.0.iter().for_each(|call| lock(call).is_late = true);
    }

    /// Records the jobs in a new journal. A job that has ended meanwhile is recorded with its end.
    pub fn note_in(&self, journal: &Path) {
        self.0
            .iter()
            .for_each(|call| drop(JournalRecord::Call(lock(call).clone()).append_to(journal)));
    }
}
