//! A session's place in this process. The process owns the session only while its team has work:
//! it takes a lock and rebuilds the team from the log, and lets both go at rest. So an idle
//! session costs no memory, and `planck run` can take up one that a server has used.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use planck_agent::{Event, Team, TeamError, TeamSetup, TeamState};
use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use super::feed::Feed;
use super::relay::{Relay, SERVING};
use super::scribe::Scribe;
use crate::budget::Allowance;
use crate::planck::Core;
use crate::resources::TeamResources;
use crate::store::{Lock, News, Signal};
use crate::{Error, autopilot, lock};

/// Covers the moment between another process's last event and its letting go.
const LOCK_ATTEMPTS: u32 = 20;

pub(crate) struct Slot {
    pub(super) core: Arc<Core>,
    pub(super) key: i64,
    pub(super) id: String,
    pub(super) feed: Feed,
    pub(super) relay: Relay,
    /// The session's lock, while anything in this process keeps it.
    lock: std::sync::Mutex<Weak<Lock>>,
    locking: Mutex<()>,
    /// Held from the check of a command's key until that key is stored.
    pub(super) keyed: Mutex<()>,
    warned: Arc<std::sync::Mutex<HashSet<String>>>,
    /// Held while the team is started, given a command or let go, so that none overtakes another.
    pub running: Mutex<Option<Running>>,
}

pub(crate) struct Running {
    pub(super) team: Team,
    /// Dies with the process.
    lock: Arc<Lock>,
    autopilot: AbortOnDropHandle<()>,
    /// Ends the tasks that watch over it.
    watchers: DropGuard,
}

impl Slot {
    pub(super) fn of(core: &Arc<Core>, key: i64, id: &str) -> Arc<Self> {
        let mut slots = lock(&core.slots);
        slots.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slot = Arc::new(Self {
                core: core.clone(),
                key,
                id: id.to_owned(),
                feed: Feed::default(),
                relay: Relay::default(),
                lock: std::sync::Mutex::default(),
                locking: Mutex::default(),
                keyed: Mutex::default(),
                warned: Arc::default(),
                running: Mutex::default(),
            });
            slots.insert(key, Arc::downgrade(&slot));
            slot
        })
    }

    /// Gives `command` the running team, which is started if need be.
    pub(super) async fn with_team<T>(
        self: &Arc<Self>,
        command: impl AsyncFnOnce(&Team) -> Result<T, TeamError>,
    ) -> Result<T, Error> {
        let mut running = self.running.lock().await;
        if running.as_ref().is_some_and(|running| !running.lock.is_held()) {
            self.release(&mut running).await;
        }
        let team = match &*running {
            Some(running) => &running.team,
            None => &running.insert(self.start(None).await?).team,
        };
        self.note_request(team).await?;
        Ok(command(team).await?)
    }

    /// As [`with_team`](Self::with_team), with every conversation as it was before the message
    /// `replaced`. The store keeps them as they are unless `command` stores the rewind.
    pub(super) async fn with_rewound_team<T>(
        self: &Arc<Self>,
        replaced: u64,
        command: impl AsyncFnOnce(&Team) -> Result<T, TeamError>,
    ) -> Result<T, Error> {
        let mut running = self.running.lock().await;
        if running.as_ref().is_some_and(|running| running.team.is_busy()) {
            return Err(still_working());
        }
        self.release(&mut running).await;
        // Held here until the rewind is stored, so that a caller that goes away leaves no team with
        // histories that the store does not have.
        let rewound = self.start(Some(replaced)).await?;
        self.note_request(&rewound.team).await?;
        let done = command(&rewound.team).await;
        *running = Some(rewound);
        if done.is_err() {
            self.release(&mut running).await;
        }
        Ok(done?)
    }

    /// For a `command` that changes the stored conversations. The team must be at rest, and is let
    /// go afterwards.
    pub(super) async fn with_resting_team<T>(
        self: &Arc<Self>,
        command: impl AsyncFnOnce(&Team) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut running = self.running.lock().await;
        if let Some(Running { team, .. }) = &*running
            && team.state().await.is_ok_and(|state| state.busy)
        {
            return Err(still_working());
        }
        self.release(&mut running).await;
        let resting = self.start(Some(u64::MAX)).await?;
        let done = command(&resting.team).await;
        self.release(&mut Some(resting)).await;
        done
    }

    async fn start(self: &Arc<Self>, replaced: Option<u64>) -> Result<Running, Error> {
        let running = self.start_team(replaced).await?;
        let was_cut_short = Session(self.clone()).finish_undo(&running.team).await;
        if let Ok(false) = was_cut_short {
            return Ok(running);
        }
        self.release(&mut Some(running)).await;
        was_cut_short?;
        self.start_team(replaced).await
    }

    async fn start_team(self: &Arc<Self>, replaced: Option<u64>) -> Result<Running, Error> {
        if self.core.stopping.load(Ordering::SeqCst) {
            return Err(Error::Storage("Planck is shutting down".to_owned()));
        }
        self.core.library.loaded().await;
        let (lock, database) = (self.take_lock().await?, &self.core.database);
        let last_event = database.last_event(self.key).await?;
        let records = database.records(self.key, replaced).await?;
        if replaced.is_some() && TeamState::of(&records).busy {
            return Err(still_working());
        }
        let (next_event_id, team) =
            database.begin_work(&lock, self.key, &self.id, last_event).await?;
        let (core, warned, allowance) =
            (self.core.clone(), self.warned.clone(), Allowance::of(&self.id));
        let resources = Arc::new(TeamResources { core, team, warned, allowance });
        let scribe = Scribe::new(self, &lock, last_event);
        let mut setup = TeamSetup::new(&self.id, records, scribe.clone(), resources);
        setup.next_event_id = next_event_id;
        let (slot, held) = (self.clone(), Arc::downgrade(&lock));
        setup.on_event = Box::new(move |event| {
            // Otherwise the turn has not failed: its next owner goes on with it.
            if held.upgrade().is_some_and(|lock| lock.is_held()) {
                slot.announce(event);
            }
        });
        let team = Team::start(setup)?;
        self.feed.own(last_event);
        let released = CancellationToken::new();
        tokio::spawn(self.clone().release_at_rest(team.clone(), released.clone()));
        if database.is_shared() {
            let (team, lock) = (team.clone(), lock.clone());
            tokio::spawn(released.clone().run_until_cancelled_owned(async move {
                tokio::join!(scribe.share_stream(), async {
                    lock.lost().await;
                    team.stop().await;
                })
            }));
        }
        let autopilot = autopilot::drive(self.core.clone(), Session(self.clone()), team.pilot());
        Ok(Running { team, lock, autopilot, watchers: released.drop_guard() })
    }

    /// Says whose request the next words of a person belong to, if anyone's.
    async fn note_request(&self, team: &Team) -> Result<(), TeamError> {
        let request = SERVING.try_with(|request| *request).ok().flatten();
        if request.is_some() {
            // A caller that went away may have left a prompt of its own on the way to the team.
            team.state().await?;
        }
        *lock(&self.relay.request) = request;
        Ok(())
    }

    pub(super) fn signal(&self, news: News) {
        self.core.database.signal(|| Signal(news, self.key, self.id.clone()));
    }

    fn announce(&self, event: Event) {
        for sink in &self.core.host.sinks {
            // The panic has been printed, and is the host's: it must not end the team.
            let _ = catch_unwind(AssertUnwindSafe(|| sink(&self.id, &event)));
        }
        self.feed.publish(event);
    }

    async fn release_at_rest(self: Arc<Self>, team: Team, released: CancellationToken) {
        loop {
            let mut running = self.running.lock().await;
            if released.is_cancelled() {
                return;
            }
            let state = team.state().await;
            if state.is_err() {
                self.core.resume_when_disk_has_room(self.key, &self.id);
            }
            if !state.is_ok_and(|state| state.busy) {
                return self.release(&mut running).await;
            }
            drop(running);
            let _ = team.idle().await;
        }
    }

    /// Stops the team, whatever it is doing, and lets the session go.
    pub async fn release(&self, running: &mut Option<Running>) {
        let Some(Running { team, lock, autopilot, watchers }) = running.take() else { return };
        drop(autopilot);
        let at_rest = !team.is_busy() && team.state().await.is_ok();
        team.stop().await;
        drop(watchers);
        self.relay.is_awaited.store(!lock.is_held(), Ordering::SeqCst);
        if at_rest && let Err(error) = self.core.database.end_work(&lock, self.key).await {
            tracing::warn!(session = self.id, "{error}");
        }
        self.feed.disown();
    }

    /// `None` if another process has the lock. Within this one, `running` keeps order.
    pub(super) async fn try_own(&self, attempts: u32) -> Result<Option<Arc<Lock>>, Error> {
        let _alone = self.locking.lock().await;
        if let Some(held) = self.held_lock() {
            return Ok(Some(held));
        }
        let taken = self.core.database.wait_for_lock(&self.id, attempts).await?.map(Arc::new);
        Ok(taken.inspect(|taken| *lock(&self.lock) = Arc::downgrade(taken)))
    }

    pub(super) async fn take_lock(&self) -> Result<Arc<Lock>, Error> {
        self.try_own(LOCK_ATTEMPTS).await?.ok_or_else(|| {
            Error::InUse(format!(
                "another Planck process is working in session {}; wait for it, or stop it",
                self.id
            ))
        })
    }

    pub(super) fn holds_lock(&self) -> bool {
        self.held_lock().is_some()
    }

    fn held_lock(&self) -> Option<Arc<Lock>> {
        lock(&self.lock).upgrade().filter(|lock| lock.is_held())
    }
}

fn still_working() -> Error {
    Error::InUse(
        "a prompt cannot be replaced or undone during a turn; stop the team first".to_owned(),
    )
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut slots = lock(&self.core.slots);
        if slots.get(&self.key).is_some_and(|slot| slot.strong_count() == 0) {
            slots.remove(&self.key);
        }
    }
}
