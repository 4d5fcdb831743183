//! Background commands. They outlive the turn that started them, and its agent is told when they
//! end.
//!
//! Each job has a file, locked while this process watches it. An unlocked file is a job that died
//! with its process or its session, and whose agent has not been told yet.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use planck_agent::Caller;
use planck_config::{Workspace, lock, private, random_hex};
use planck_sandbox::Workbench;

use crate::checkpoints::{Checkpoints, FollowedJob};
use crate::session::{Extension, Session};

const LABEL_CHARS: usize = 100;

pub(crate) struct Jobs {
    /// The folder of the jobs' files.
    folder: PathBuf,
    workbench: Option<Arc<Workbench>>,
    checkpoints: Arc<Checkpoints>,
    /// By id.
    running: Mutex<HashMap<String, Job>>,
}

struct Job {
    caller: Caller,
    /// The one that runs it.
    workbench: Arc<Workbench>,
    path: PathBuf,
    _locked: Option<File>,
    /// Tracks the job's changes for undo. None in a bead's clone.
    followed: Option<FollowedJob>,
}

impl Jobs {
    pub fn new(
        workspace: &Workspace,
        workbench: Option<Arc<Workbench>>,
        checkpoints: Arc<Checkpoints>,
    ) -> Arc<Self> {
        let folder = workspace.state_dir().join("jobs");
        Arc::new(Self { folder, workbench, checkpoints, running: Mutex::default() })
    }

    /// Waits in the background for the job with this id, and tells its agent how it ended.
    pub fn watch(self: &Arc<Self>, session: Session, id: String, caller: Caller, command: &str) {
        let Some(Ok(workbench)) = self.workbench.as_ref().map(|it| it.at(caller.root.as_deref()))
        else {
            return;
        };
        let lost = format!(
            "The background command `{command:.LABEL_CHARS$}` was killed when its session or Planck stopped."
        );
        let path = self.folder.join(format!("{}.{}", caller.session, random_hex::<8>()));
        let file = private::lock(&path).ok();
        file.iter().for_each(|mut file| drop(write!(file, "{} {lost}", caller.agent_id)));
        let followed =
            caller.root.is_none().then(|| self.checkpoints.follow_job(&caller.session, command));
        let job = Job {
            caller: caller.clone(),
            workbench: workbench.clone(),
            path,
            _locked: file,
            followed,
        };
        lock(&self.running).insert(id.clone(), job);
        let jobs = self.clone();
        tokio::spawn(async move {
            let end = workbench.wait(&id).await;
            let Some(mut job) = lock(&jobs.running).remove(&id) else { return };
            if let Some(mut followed) = job.followed.take() {
                followed.has_finished = matches!(end, Some((_, false)));
                drop(followed);
                jobs.checkpoints.store_job_changes(&caller.session).await;
            }
            let (text, stopped) = end.unwrap_or((lost, false));
            match session.tell(&caller.agent_id, &text, !stopped).await {
                Ok(()) => drop(fs::remove_file(&job.path)),
                Err(error) => tracing::warn!(
                    session = caller.session,
                    "the end of a background command was not delivered: {error}"
                ),
            }
        });
    }

    /// Kills the jobs of a session, or of one of its agents. The agents are told at the next
    /// prompt.
    pub async fn stop(&self, session: &str, agent: Option<&str>) {
        let is_target =
            |by: &Caller| by.session == session && agent.is_none_or(|id| id == by.agent_id);
        for (id, job) in self.take(|job| is_target(&job.caller)) {
            job.workbench.interrupt(&id).await;
        }
        self.checkpoints.store_job_changes(session).await;
    }

    /// For an undo. Ends the jobs that this prompt and later ones have started, or they would go on
    /// writing. No agent is told, since none will remember them.
    pub async fn stop_since(&self, session: &str, prompt: u64) {
        let is_later = |job: &Job| job.followed.as_ref().is_some_and(|it| it.prompt >= prompt);
        for (id, job) in self.take(|job| job.caller.session == session && is_later(job)) {
            job.workbench.interrupt(&id).await;
            job.workbench.wait(&id).await;
            let _ = fs::remove_file(&job.path);
        }
    }

    /// Stops watching every job, runs `kill`, and then stores what the jobs had changed.
    pub async fn shut_down(&self, kill: impl Future<Output = ()>) {
        let sessions: HashSet<_> =
            lock(&self.running).drain().map(|(_, job)| job.caller.session).collect();
        kill.await;
        for session in sessions {
            self.checkpoints.store_job_changes(&session).await;
        }
    }

    fn take(&self, is_target: impl Fn(&Job) -> bool) -> Vec<(String, Job)> {
        lock(&self.running).extract_if(|_, job| is_target(job)).collect()
    }
}

#[async_trait]
impl Extension for Jobs {
    /// Reports the session's jobs that no process watches any more.
    fn take_notices(&self, session: &str) -> Vec<(String, String)> {
        let paths =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let lost =
            paths.filter(|path| path.file_stem() == Some(session.as_ref())).filter_map(|path| {
                let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
                let note = std::io::read_to_string(&file).ok()?;
                let (agent, text) = note.split_once(' ')?;
                fs::remove_file(path).ok().map(|()| (agent.to_owned(), text.to_owned()))
            });
        lost.collect()
    }

    async fn stop_background_work(&self, session: &str) {
        self.stop(session, None).await;
    }

    async fn after_purge(&self, session: &str) {
        self.take_notices(session);
    }
}

/// Tells an agent that has started a job whether it will hear of the job's end.
pub(crate) async fn what_to_expect(session: &Session, caller: &Caller) -> &'static str {
    let is_woken = session.host().attended && !session.host().exits_at_rest;
    // A bead's jobs end with its assignment, and those of a schedule with its run.
    match is_woken && caller.root.is_none() && !session.is_in_scheduled_run().await {
        true => "[A notice will come when it ends.]",
        false => {
            "[Nothing will wake you when it ends, and it may be killed once you have given your \
             final answer. If you need its result, wait for it before you answer.]"
        }
    }
}
