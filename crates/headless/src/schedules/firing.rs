//! Starts a run, when its time has come or a person asks.

use planck_agent::Actor;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use planck_config::{Error, random_hex};
use planck_store::{NewRun, RunStatus, ScheduleRun};
use tokio::time::{sleep, timeout};

use super::Schedules;
use super::catalog::Entry;
use super::prompt_and_follow::prompt_and_follow;
use crate::session::{NewSession, Session};

/// Long enough to cover a restart or a takeover.
const MAX_LATENESS: Duration = Duration::from_secs(3600);
/// How long a run may take to stop, since autopilot first gives its beads back.
const STOP_TIMEOUT: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(200);
const MISSED: &str = "No server ran at that time, or in the hour after.";

impl Schedules {
    /// Starts a run in this process, also of a schedule that is paused.
    pub async fn run_now(self: &Arc<Self>, name: &str) -> Result<ScheduleRun, Error> {
        let schedules = self;
        let entry = self.entry(name).await?;
        let started = match open_run(schedules, name).await? {
            Some(_) => None,
            None => {
                start(
                    schedules,
                    &entry,
                    None,
                    Ok(create_session(schedules, &entry, Timestamp::now()).await?),
                )
                .await?
            }
        };
        started.ok_or_else(|| Error::InUse(format!("a run of `{name}` is still under way")))
    }

    /// Waits for the run with this id to end. If the process that ran it has died, this one takes
    /// it over. Before returning, tries to send the webhook's pending messages.
    pub async fn finish_run(self: &Arc<Self>, id: &str) -> Result<ScheduleRun, Error> {
        let ended = await_end(self, id).await?;
        self.notifications.flush().await;
        ended.ok_or_else(|| Error::NotFound(format!("there is no run `{id}`")))
    }
}

/// If several scheduled times have passed, at most one run starts, for the latest.
pub(super) async fn fire(
    schedules: &Arc<Schedules>,
    name: &str,
    due: Timestamp,
) -> Result<(), Error> {
    let entry = match schedules.entry(name).await {
        Ok(entry) if entry.due == Some(due) => entry,
        Ok(_) | Err(Error::NotFound(_)) => return Ok(()),
        Err(error) => return Err(error),
    };
    let (cron, now) = (&entry.parsed.cron, Timestamp::now());
    let time = cron.latest(now).map_or(due, |latest| latest.max(due));
    if !schedules.database.has_run_for(name, time).await? {
        if let Some(earlier) = run_in_the_way(schedules, &entry).await? {
            tracing::info!(schedule = name, "a time is skipped: the last run is still under way");
            schedules.database.count_skip(&earlier.id).await?;
        } else if now > time + MAX_LATENESS && !entry.parsed.spec.catch_up {
            start(schedules, &entry, Some(time), Err((RunStatus::Missed, MISSED.to_owned())))
                .await?;
        } else {
            let session = create_session(schedules, &entry, time).await;
            let session = session.map_err(|error| (RunStatus::Failed, error.to_string()));
            start(schedules, &entry, Some(time), session).await?;
        }
    }
    schedules.database.advance(name, due, cron.after(now.max(time))).await
}

async fn open_run(schedules: &Schedules, name: &str) -> Result<Option<ScheduleRun>, Error> {
    Ok(schedules.database.runs_of(name, 1).await?.pop().filter(|run| run.ended_at.is_none()))
}

/// The schedule's run under way, if any. One that has waited too long for a person is stopped
/// first.
async fn run_in_the_way(
    schedules: &Arc<Schedules>,
    entry: &Entry,
) -> Result<Option<ScheduleRun>, Error> {
    let Some(run) = open_run(schedules, &entry.name).await? else { return Ok(None) };
    if let Some(session) = &run.session
        && schedules.database.give_up_on(&run.id, entry.parsed.max_wait_ms()).await?
    {
        match async { schedules.session_of(&entry.name, session).await?.abort().await }.await {
            Ok(()) => drop(timeout(STOP_TIMEOUT, await_end(schedules, &run.id)).await),
            Err(error) => tracing::warn!(session, "an unanswered run cannot be stopped: {error}"),
        }
    }
    open_run(schedules, &entry.name).await
}

/// None if its session has been erased.
async fn await_end(schedules: &Arc<Schedules>, id: &str) -> Result<Option<ScheduleRun>, Error> {
    loop {
        match schedules.database.run(id).await? {
            Some(run) if run.ended_at.is_none() => prompt_and_follow(schedules, &run),
            ended => return Ok(ended),
        }
        if schedules.stop.run_until_cancelled(sleep(POLL)).await.is_none() {
            return Err(Error::Interrupted);
        }
    }
}

async fn create_session(
    schedules: &Arc<Schedules>,
    entry: &Entry,
    time: Timestamp,
) -> Result<Session, Error> {
    for warning in entry.warnings(&schedules.project.snapshot()) {
        tracing::warn!(schedule = entry.name, "{warning}");
    }
    let name = Some(format!("{} · {}", entry.name, entry.parsed.cron.local(time)));
    let (team, model) = (entry.parsed.spec.team.clone(), entry.parsed.spec.model.clone());
    let actor = Some(Actor::Schedule { name: entry.name.clone() });
    let effort = entry.parsed.spec.effort;
    schedules.sessions.create(NewSession { team, name, model, effort, actor }).await
}

/// Stores the run, which is what starts it. If `session` is `Err`, records a run that never
/// started, with that status and summary. Returns None if another process stored the run first.
async fn start(
    schedules: &Arc<Schedules>,
    entry: &Entry,
    due: Option<Timestamp>,
    session: Result<Session, (RunStatus, String)>,
) -> Result<Option<ScheduleRun>, Error> {
    let (status, summary) =
        session.as_ref().err().cloned().unwrap_or((RunStatus::Running, String::new()));
    let (id, session) = (random_hex::<8>(), session.ok());
    let new = NewRun {
        id: &id,
        schedule: &entry.name,
        due,
        session: session.as_ref().map(Session::id),
        spec: &entry.parsed.spec,
        status,
        summary: &summary,
    };
    if !schedules.database.add_run(&new).await?
        && let Some(unused) = session
    {
        unused.purge().await?;
    }
    Ok(schedules.database.run(&id).await?.inspect(|run| prompt_and_follow(schedules, run)))
}
