//! A session's switch for autopilot.

use std::time::Duration;

use planck_agent::{Event, Team, TeamError, TeamState};

use super::relay::{Request, Route};
use super::{Prompt, Session};
use crate::Error;
use crate::autopilot::{self, Start};

/// The name of a session that has had no prompt.
const NAME: &str = "Autopilot";
const GIVING_BACK: Duration = Duration::from_secs(60);

impl Session {
    /// Has the team work the board, until nothing is ready or the budget is used up. Switched off,
    /// it finishes the beads that it has; [`abort`](Self::abort) gives them back.
    pub async fn set_autopilot(&self, enabled: bool) -> Result<(), Error> {
        if enabled {
            return self.start_autopilot(None).await.map(drop);
        }
        let Route::Here(_own) = self.route(|| Request::StopAutopilot).await? else { return Ok(()) };
        self.0.with_team(async |team| team.pilot().switch_off("it was switched off").await).await
    }

    /// Switches autopilot on, with a prompt for the lead or without, and goes on as
    /// [`ask_watching`](Self::ask_watching) does. The report is the `autopilot_stopped` event.
    pub async fn run_autopilot(
        &self,
        prompt: Option<&str>,
        watcher: impl FnMut(&Event),
    ) -> Result<String, Error> {
        let events = self.events(None).await?;
        let begun = self.start_autopilot(prompt).await?;
        self.answer_at_rest(events, begun, watcher).await
    }

    /// Gives the id of the latest event once it is on.
    pub(super) async fn start_autopilot(&self, prompt: Option<&str>) -> Result<u64, Error> {
        let _own = match self.route(|| Request::StartAutopilot(prompt.map(str::to_owned))).await? {
            Route::Here(own) => own,
            Route::Elsewhere((_, begun)) => return Ok(begun),
        };
        let Some(text) = prompt else { return self.launch_autopilot().await };
        Ok(self.submit(&Prompt::new(text), Some(self.prepare_autopilot().await?)).await?.1)
    }

    async fn prepare_autopilot(&self) -> Result<Start, Error> {
        let start = autopilot::prepare(&self.0.core).await?;
        self.relieve_the_dead().await;
        Ok(start)
    }

    async fn launch_autopilot(&self) -> Result<u64, Error> {
        let (start, core) = (self.prepare_autopilot().await?, &self.0.core);
        let definition = core.library.current().team(&self.info().await?.team);
        core.database.note_prompt(self.0.key, Some(NAME)).await?;
        let switch_on = async |team: &Team| {
            if let Ok(definition) = definition {
                team.redefine(&definition.members).await?;
            }
            // Before, since a run with nothing to do may be over at once.
            let latest = self.0.feed.latest();
            engage(team, start).await.map(|()| latest + 1)
        };
        self.0.with_team(switch_on).await
    }

    /// Runs `work` while no command is being given to the team.
    pub(crate) async fn between_commands<T>(&self, work: impl Future<Output = T>) -> T {
        let _alone = self.0.running.lock().await;
        work.await
    }

    /// Aborts the other sessions whose process died while their autopilot held beads, which gives
    /// those back. Whether there was one.
    pub(crate) async fn relieve_the_dead(&self) -> bool {
        let (core, mut found) = (&self.0.core, false);
        drop(core.resuming.lock().await);
        for (key, id) in core.database.unfinished_sessions().await.unwrap_or_default() {
            let other = Self::new(core, key, &id);
            let is_dead = matches!(core.database.is_locked(&id).await, Ok(false));
            if key != self.0.key && is_dead && other.holds_beads().await {
                let notice =
                    format!("its process had died, so session {} takes over its beads", self.id());
                found |= other.give_beads_back().await.is_ok();
                other.notify(&notice).await;
            }
        }
        found
    }

    pub(super) async fn holds_beads(&self) -> bool {
        let records = self.0.core.database.team_records(self.0.key, u64::MAX).await;
        let run = TeamState::of(&records.unwrap_or_default()).autopilot;
        run.is_some_and(|run| !run.assignments.is_empty())
    }

    pub(super) async fn give_beads_back(&self) -> Result<(), Error> {
        let team = self.0.with_team(async |team| team.abort().await.map(|()| team.clone())).await?;
        let _ = tokio::time::timeout(GIVING_BACK, team.idle()).await;
        Ok(())
    }
}

pub(super) async fn engage(team: &Team, start: Start) -> Result<(), TeamError> {
    team.pilot().switch_on(start.branch, start.notice).await?;
    match start.warning {
        Some(warning) => team.notify(&warning).await,
        None => Ok(()),
    }
}
