//! The work that this process has in hand, and how it is brought to a safe point.

use std::sync::Weak;
use std::sync::atomic::Ordering;

use futures::future::join_all;
use planck_agent::{Team, TeamState};

use crate::{Planck, lock};

impl Planck {
    /// The state of each team that is working in this process.
    pub async fn busy_teams(&self) -> Vec<TeamState> {
        let states = join_all(self.running_teams().await.iter().map(Team::state)).await;
        states.into_iter().flatten().filter(|state| state.busy).collect()
    }

    /// Starts nothing new, and returns once every request to a model and every tool call has ended
    /// and is stored. That has no time limit: give it one, and then call
    /// [`shutdown`](Self::shutdown).
    pub async fn wind_down(&self) {
        self.0.scheduler.stop();
        self.0.stopping.store(true, Ordering::SeqCst);
        let teams = self.running_teams().await;
        let paused: Vec<_> = teams.iter().map(Team::wind_down).collect();
        tracing::info!(sessions = teams.len(), "stopping: no new work is started");
        join_all(paused).await;
    }

    async fn running_teams(&self) -> Vec<Team> {
        let slots: Vec<_> = lock(&self.0.slots).values().cloned().collect();
        let mut teams = Vec::new();
        for slot in slots.iter().filter_map(Weak::upgrade) {
            teams.extend(slot.running.lock().await.as_ref().map(|running| running.team.clone()));
        }
        teams
    }
}
