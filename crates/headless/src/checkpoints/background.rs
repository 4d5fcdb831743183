//! A background job is a call that lasts until the job ends, through any number of checkpoints.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use super::calls::{self, Call, Journal, Note, announce, pulse};
use super::now;
use crate::planck::Core;
use crate::{Workspace, lock};

tokio::task_local! {
    /// That of the call in progress, which may leave a job behind.
    pub(super) static COMMAND: String;
}

/// The calls of this process's jobs.
#[derive(Default)]
pub(super) struct RunningJobs(Mutex<Vec<Arc<Mutex<Call>>>>);

/// Those of one session that were running when someone asked.
pub(super) struct SessionJobs(Vec<Arc<Mutex<Call>>>);

/// Dropping it notes the job's end.
pub(crate) struct FollowedJob {
    /// The id of the prompt whose turn started it.
    pub prompt: u64,
    /// Whether it has ended by itself.
    pub has_finished: bool,
    workspace: Workspace,
    call: Arc<Mutex<Call>>,
    _pulse: AbortOnDropHandle<()>,
}

impl Core {
    pub fn follow_job(&self, session: &str) -> FollowedJob {
        let workspace = self.workspace.clone();
        let names = COMMAND.try_with(|it| names_in(it, workspace.root())).unwrap_or_default();
        let call = Call { names, ..Call::starting(&workspace, session, None) };
        announce(&workspace, &call);
        let call = Arc::new(Mutex::new(call));
        lock(&self.checkpoints.jobs.0).push(call.clone());
        let turn = lock(&self.checkpoints.turns).get(session).cloned();
        let prompt = turn.map_or(0, |turn| turn.prompt.load(Ordering::SeqCst));
        let _pulse =
            AbortOnDropHandle::new(tokio::spawn(pulse(calls::path_of(&workspace, session))));
        FollowedJob { prompt, has_finished: false, workspace, call, _pulse }
    }
}

/// Its words, each as a path from the workspace. A folder that it only enters is left out.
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

    /// If this process has none, those that another runs, as its checkpoint between turns shows.
    pub fn or_those_of(self, journal: &Journal) -> Self {
        if !self.is_empty() || !journal.is_between_turns {
            return self;
        }
        Self(
            journal.running_commands().into_iter().map(|call| Arc::new(Mutex::new(call))).collect(),
        )
    }

    /// Their turn has ended.
    pub fn mark_late(&self) {
        self.0.iter().for_each(|call| lock(call).is_late = true);
    }

    /// For a new journal. One that has ended meanwhile is noted with its end.
    pub fn note_in(&self, journal: &Path) {
        self.0.iter().for_each(|call| drop(Note::Call(lock(call).clone()).append_to(journal)));
    }
}
