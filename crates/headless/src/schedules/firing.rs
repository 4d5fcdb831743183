//! Starts a run, when its time has come or a person asks.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::catalog::Entry;
use super::following::follow;
use super::{RunStatus, ScheduleRun, webhook};
use crate::planck::Core;
use crate::store::NewRun;
use crate::{Error, NewSession, Planck, Session, random_hex};

/// Covers a restart or a takeover.
const MAX_LATENESS: Duration = Duration::from_secs(3600);
/// Autopilot gives its beads back first.
const STOPPING: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(200);
const MISSED: &str = "No server ran at that time, or in the hour after.";

impl Planck {
    /// Starts a run in this process, also of a schedule that is paused.
    pub async fn run_schedule(&self, name: &str) -> Result<ScheduleRun, Error> {
        let (core, entry) = (&self.0, self.0.schedule_entry(name).await?);
        let started = match open_run(core, name).await? {
            Some(_) => None,
            None => {
                start(core, &entry, None, Ok(found(core, &entry, Timestamp::now()).await?)).await?
            }
        };
        started.ok_or_else(|| Error::InUse(format!("a run of `{name}` is still under way")))
    }

    /// Waits for the end of the run with this id, and carries it on if its process has died. The
    /// webhook has been tried by then.
    pub async fn finish_run(&self, id: &str) -> Result<ScheduleRun, Error> {
        let ended = await_end(&self.0, id).await?;
        webhook::deliver(&self.0).await?;
        ended.ok_or_else(|| Error::NotFound(format!("there is no run `{id}`")))
    }
}

/// Several times that have passed give one run at most, for the latest.
pub(super) async fn fire(core: &Arc<Core>, name: &str, due: Timestamp) -> Result<(), Error> {
    let entry = match core.schedule_entry(name).await {
        Ok(entry) if entry.due == Some(due) => entry,
        Ok(_) | Err(Error::NotFound(_)) => return Ok(()),
        Err(error) => return Err(error),
    };
    let (rhythm, now) = (&entry.plan.rhythm, Timestamp::now());
    let time = rhythm.latest(now).map_or(due, |latest| latest.max(due));
    if !core.database.has_run_for(name, time).await? {
        if let Some(earlier) = run_in_the_way(core, &entry).await? {
            tracing::info!(schedule = name, "a time is skipped: the last run is still under way");
            core.database.count_skip(&earlier.id).await?;
        } else if now > time + MAX_LATENESS && !entry.plan.spec.catch_up {
            start(core, &entry, Some(time), Err((RunStatus::Missed, MISSED.to_owned()))).await?;
        } else {
            let session = found(core, &entry, time).await;
            let session = session.map_err(|error| (RunStatus::Failed, error.to_string()));
            start(core, &entry, Some(time), session).await?;
        }
    }
    core.database.advance(name, due, rhythm.after(now.max(time))).await
}

async fn open_run(core: &Core, name: &str) -> Result<Option<ScheduleRun>, Error> {
    Ok(core.database.runs_of(name, 1).await?.pop().filter(|run| run.ended_at.is_none()))
}

/// One that has waited too long for a person is stopped first.
async fn run_in_the_way(core: &Arc<Core>, entry: &Entry) -> Result<Option<ScheduleRun>, Error> {
    let Some(run) = open_run(core, &entry.name).await? else { return Ok(None) };
    if let Some(session) = &run.session
        && core.database.give_up_on(&run.id, entry.plan.patience_ms()).await?
    {
        match async { Session::open(core, session).await?.abort().await }.await {
            Ok(()) => drop(timeout(STOPPING, await_end(core, &run.id)).await),
            Err(error) => tracing::warn!(session, "an unanswered run cannot be stopped: {error}"),
        }
    }
    open_run(core, &entry.name).await
}

/// None if its session has been erased.
async fn await_end(core: &Arc<Core>, id: &str) -> Result<Option<ScheduleRun>, Error> {
    loop {
        match core.database.run(id).await? {
            Some(run) if run.ended_at.is_none() => follow(core, &run),
            ended => return Ok(ended),
        }
        if core.scheduler.stop.run_until_cancelled(sleep(POLL)).await.is_none() {
            return Err(Error::Interrupted);
        }
    }
}

async fn found(core: &Arc<Core>, entry: &Entry, time: Timestamp) -> Result<Session, Error> {
    for warning in entry.warnings(&core.library.current()) {
        tracing::warn!(schedule = entry.name, "{warning}");
    }
    let name = Some(format!("{} · {}", entry.name, entry.plan.rhythm.local(time)));
    let (team, model) = (entry.plan.spec.team.clone(), entry.plan.spec.model.clone());
    Planck(core.clone()).create_session(NewSession { team, name, model }).await
}

/// Stores the run, which is what starts it. None if another process was quicker.
async fn start(
    core: &Arc<Core>,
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
        spec: &entry.plan.spec,
        status,
        summary: &summary,
    };
    if !core.database.add_run(&new).await?
        && let Some(unused) = session
    {
        unused.purge().await?;
    }
    Ok(core.database.run(&id).await?.inspect(|run| follow(core, run)))
}
