//! Background commands. They outlive the turn that started them, and their end reaches its agent.
//!
//! Each has a file, locked while this process watches it. A file that nobody holds is a job that
//! died with its process or its session, and whose agent has yet to be told.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use planck_agent::Caller;

use crate::checkpoints::FollowedJob;
use crate::planck::Core;
use crate::{Error, Session, lock};

/// The running jobs, by id.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<HashMap<String, Job>>);

struct Job {
    caller: Caller,
    path: PathBuf,
    _locked: Option<File>,
    /// For undo. In a work tree of autopilot's there is none.
    followed: Option<FollowedJob>,
}

impl Jobs {
    /// Gives the sessions that had any.
    pub fn forget_all(&self) -> HashSet<String> {
        lock(&self.0).drain().map(|(_, job)| job.caller.session).collect()
    }

    fn take(&self, is_meant: impl Fn(&Job) -> bool) -> Vec<(String, Job)> {
        lock(&self.0).extract_if(|_, job| is_meant(job)).collect()
    }
}

impl Core {
    pub fn watch_job(self: &Arc<Self>, id: String, caller: Caller, label: &str) {
        let lost = format!(
            "The background command `{label}` was killed when its session or Planck stopped."
        );
        let path = self.jobs_dir().join(format!("{}.{}", caller.session, crate::random_hex::<8>()));
        let file = self.workspace.lock(&path).ok();
        file.iter().for_each(|mut file| drop(write!(file, "{} {lost}", caller.agent_id)));
        let followed = caller.root.is_none().then(|| self.follow_job(&caller.session));
        let job = Job { caller: caller.clone(), path, _locked: file, followed };
        lock(&self.jobs.0).insert(id.clone(), job);
        let core = self.clone();
        tokio::spawn(async move {
            let Some(workbench) = &core.workbench else { return };
            let end = workbench.wait(&id).await;
            let Some(mut job) = lock(&core.jobs.0).remove(&id) else { return };
            if let Some(mut followed) = job.followed.take() {
                followed.has_finished = matches!(end, Some((_, false)));
                drop(followed);
                core.store_job_changes(&caller.session).await;
            }
            let (text, stopped) = end.unwrap_or((lost, false));
            match core.report(&caller, &text, !stopped).await {
                Ok(()) => drop(fs::remove_file(&job.path)),
                Err(error) => tracing::warn!(
                    session = caller.session,
                    "the end of a background command was not delivered: {error}"
                ),
            }
        });
    }

    /// What an agent that has started a job can count on.
    pub async fn job_terms(&self, caller: &Caller) -> &'static str {
        let is_woken = self.host.attended && !self.host.exits_at_rest;
        // A bead's jobs end with its assignment, and those of a schedule with its run.
        let is_scheduled = async || {
            matches!(self.database.run_budget(&caller.session).await, Ok(Some((_, false))))
        };
        match is_woken && caller.root.is_none() && !is_scheduled().await {
            true => "[A notice will come when it ends.]",
            false => {
                "[Nothing will wake you when it ends, and it may be killed once you have given \
                 your final answer. If you need its result, wait for it before you answer.]"
            }
        }
    }

    /// Kills the jobs of a session, or of one of its agents. They learn of it with the next prompt.
    pub async fn stop_jobs(&self, session: &str, agent: Option<&str>) {
        let Some(workbench) = &self.workbench else { return };
        let is_meant =
            |by: &Caller| by.session == session && agent.is_none_or(|id| id == by.agent_id);
        for (id, _job) in self.jobs.take(|job| is_meant(&job.caller)) {
            workbench.interrupt(&id).await;
        }
        self.store_job_changes(session).await;
    }

    /// Ends the jobs that this prompt and later ones have started, or they would go on writing. No
    /// agent is told, since none will remember them.
    pub async fn take_back_jobs(&self, session: &str, prompt: u64) {
        let Some(workbench) = &self.workbench else { return };
        let is_later = |job: &Job| job.followed.as_ref().is_some_and(|it| it.prompt >= prompt);
        for (id, job) in self.jobs.take(|job| job.caller.session == session && is_later(job)) {
            workbench.interrupt(&id).await;
            workbench.wait(&id).await;
            let _ = fs::remove_file(&job.path);
        }
    }

    /// Takes the session's jobs that nobody watches: for each, its agent and what to tell it.
    pub fn lost_jobs(&self, session: &str) -> Vec<(String, String)> {
        let paths =
            fs::read_dir(self.jobs_dir()).into_iter().flatten().flatten().map(|entry| entry.path());
        let lost =
            paths.filter(|path| path.file_stem() == Some(session.as_ref())).filter_map(|path| {
                let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
                let note = std::io::read_to_string(&file).ok()?;
                let (agent, text) = note.split_once(' ')?;
                fs::remove_file(path).ok().map(|()| (agent.to_owned(), text.to_owned()))
            });
        lost.collect()
    }

    fn jobs_dir(&self) -> PathBuf {
        self.workspace.state_dir().join("jobs")
    }

    async fn report(
        self: &Arc<Self>,
        caller: &Caller,
        text: &str,
        wake: bool,
    ) -> Result<(), Error> {
        Session::open(self, &caller.session).await?.tell(&caller.agent_id, text, wake).await
    }
}
