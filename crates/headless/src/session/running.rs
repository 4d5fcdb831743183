//! Starts a session's team when a command needs it, and hands it to that command.

use std::sync::Arc;

use planck_agent::{Actor, Team, TeamError, TeamSetup, TeamState};
use planck_config::{Error, lock};
use tokio_util::sync::CancellationToken;

use super::Session;
use super::log_writer::SessionLogWriter;
use super::relay::SERVING;
use super::slot::Running;

impl Session {
    /// Gives `command` the running team, which is started if need be.
    pub(crate) async fn with_team<T>(
        &self,
        command: impl AsyncFnOnce(&Team) -> Result<T, TeamError>,
    ) -> Result<T, Error> {
        let mut running = self.slot.running.lock().await;
        if running.as_ref().is_some_and(|running| !running.lock.is_held()) {
            self.slot.release(&mut running).await;
        }
        let team = match &*running {
            Some(running) => &running.team,
            None => &running.insert(self.start(None).await?).team,
        };
        self.note_request(team).await?;
        Ok(command(&team.acting_as(self.actor.clone())).await?)
    }

    /// As [`with_team`](Self::with_team), with every conversation as it was before the message
    /// `replaced`. The store keeps them as they are unless `command` stores the rewind.
    pub(super) async fn with_rewound_team<T>(
        &self,
        replaced: u64,
        command: impl AsyncFnOnce(&Team) -> Result<T, TeamError>,
    ) -> Result<T, Error> {
        let mut running = self.slot.running.lock().await;
        if running.as_ref().is_some_and(|running| running.team.is_busy()) {
            return Err(still_working());
        }
        self.slot.release(&mut running).await;
        // The team stays out of `running` until the rewind is stored, so that a cancelled caller
        // leaves no team whose histories differ from the store's.
        let rewound = self.start(Some(replaced)).await?;
        self.note_request(&rewound.team).await?;
        let done = command(&rewound.team.acting_as(self.actor.clone())).await;
        *running = Some(rewound);
        if done.is_err() {
            self.slot.release(&mut running).await;
        }
        Ok(done?)
    }

    /// For a `command` that changes the stored conversations. The team must be at rest, and is let
    /// go afterwards.
    pub(crate) async fn with_resting_team<T>(
        &self,
        command: impl AsyncFnOnce(&Team) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut running = self.slot.running.lock().await;
        if let Some(Running { team, .. }) = &*running
            && team.state().await.is_ok_and(|state| state.busy)
        {
            return Err(still_working());
        }
        self.slot.release(&mut running).await;
        let resting = self.start(Some(u64::MAX)).await?;
        let done = command(&resting.team.acting_as(self.actor.clone())).await;
        self.slot.release(&mut Some(resting)).await;
        done
    }

    /// Runs `work` while no command is being given to the team.
    pub(crate) async fn between_commands<T>(&self, work: impl Future<Output = T>) -> T {
        let _lock = self.slot.running.lock().await;
        work.await
    }

    async fn start(&self, replaced: Option<u64>) -> Result<Running, Error> {
        let own = self.acting_as(Actor::Harness);
        let running = own.start_team(replaced).await?;
        let has_changed_log = own.recover(&running.team).await;
        if let Ok(false) = has_changed_log {
            return Ok(running);
        }
        self.slot.release(&mut Some(running)).await;
        has_changed_log?;
        own.start_team(replaced).await
    }

    async fn recover(&self, team: &Team) -> Result<bool, Error> {
        for extension in self.extensions() {
            if extension.recover(self, team).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn start_team(&self, replaced: Option<u64>) -> Result<Running, Error> {
        let (slot, database) = (&self.slot, self.database());
        if slot.sessions.is_stopping() {
            return Err(Error::ShuttingDown);
        }
        self.project().ensure_loaded().await;
        let lock = slot.take_lock().await?;
        let last_event = database.last_event(slot.key).await?;
        let records = database.records(slot.key, replaced).await?;
        if replaced.is_some() && TeamState::of(&records).busy {
            return Err(still_working());
        }
        let (next_event_id, alias) =
            database.begin_work(&lock, slot.key, &slot.id, last_event).await?;
        let resources = (slot.sessions.setup.resources)(self.clone(), alias);
        let writer = SessionLogWriter::new(slot, &lock, last_event);
        let mut setup = TeamSetup::new(&slot.id, records, writer.clone(), resources);
        setup.next_event_id = next_event_id;
        let (announcer, held) = (slot.clone(), Arc::downgrade(&lock));
        setup.on_event = Box::new(move |event| {
            // With the lock lost, the turn has not failed: the next owner goes on with it.
            if held.upgrade().is_some_and(|lock| lock.is_held()) {
                announcer.announce(event);
            }
        });
        let team = Team::start(setup)?.acting_as(self.actor.clone());
        slot.feed.own(last_event);
        let released = CancellationToken::new();
        tokio::spawn(slot.clone().release_at_rest(team.clone(), released.clone()));
        if database.is_shared() {
            let (team, lock) = (team.clone(), lock.clone());
            tokio::spawn(released.clone().run_until_cancelled_owned(async move {
                tokio::join!(writer.share_stream(), async {
                    lock.lost().await;
                    team.stop().await;
                })
            }));
        }
        let tasks = self.extensions().iter().filter_map(|it| it.team_started(self, &team));
        Ok(Running {
            extension_tasks: tasks.collect(),
            team,
            lock,
            watchers: released.drop_guard(),
        })
    }

    /// Tells the log's writer which relayed request the next prompt or answer settles, if any.
    async fn note_request(&self, team: &Team) -> Result<(), TeamError> {
        let request = SERVING.try_with(|request| *request).ok().flatten();
        if request.is_some() {
            // Wait for the team to handle any prompt that a cancelled caller had already sent.
            team.state().await?;
        }
        *lock(&self.slot.relay.request) = request;
        Ok(())
    }
}

fn still_working() -> Error {
    Error::InUse(
        "a prompt cannot be replaced or undone during a turn; stop the team first".to_owned(),
    )
}
