//! A session's state in this process. The process owns the session only while its team has work: it
//! takes a lock and rebuilds the team from the log, and releases both at rest. So an idle session
//! costs no memory, and `planck run` can continue a session that a server has used.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use planck_agent::{Event, Team};
use planck_config::{Error, lock};
use planck_store::{Lock, Signal, SignalKind};
use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::Sessions;
use super::feed::Feed;
use super::relay::Relay;

/// Covers the moment between another process's last event and its release of the lock.
const LOCK_ATTEMPTS: u32 = 20;

pub(super) struct Slot {
    pub sessions: Arc<Sessions>,
    pub key: i64,
    pub id: String,
    pub feed: Feed,
    pub relay: Relay,
    /// The session's lock, while anything in this process keeps it.
    lock: std::sync::Mutex<Weak<Lock>>,
    locking: Mutex<()>,
    /// Held from the check of a command's key until that key is stored.
    pub keyed: Mutex<()>,
    /// A write failed while the disk was full. There may be room again by the time the team stops.
    pub hit_full_disk: AtomicBool,
    /// What the session's listeners have been warned of.
    pub warned: std::sync::Mutex<HashSet<String>>,
    /// Held while the team is started, given a command or released, to keep those in order.
    pub running: Mutex<Option<Running>>,
}

pub(super) struct Running {
    pub team: Team,
    /// Dies with the process.
    pub lock: Arc<Lock>,
    pub extension_tasks: Vec<AbortOnDropHandle<()>>,
    /// Dropping this ends the tasks that watch the team and its lock.
    pub watchers: DropGuard,
}

impl Slot {
    pub fn of(sessions: &Arc<Sessions>, key: i64, id: &str) -> Arc<Self> {
        let mut slots = lock(&sessions.slots);
        slots.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slot = Arc::new(Self {
                sessions: sessions.clone(),
                key,
                id: id.to_owned(),
                feed: Feed::default(),
                relay: Relay::default(),
                lock: std::sync::Mutex::default(),
                locking: Mutex::default(),
                keyed: Mutex::default(),
                hit_full_disk: AtomicBool::new(false),
                warned: std::sync::Mutex::default(),
                running: Mutex::default(),
            });
            slots.insert(key, Arc::downgrade(&slot));
            slot
        })
    }

    pub fn signal(&self, kind: SignalKind) {
        self.sessions.database().signal(|| Signal(kind, self.key, self.id.clone()));
    }

    pub fn announce(&self, event: Event) {
        for sink in &self.sessions.setup.sinks {
            // The sink's panic has been printed. It is the host's bug, and must not end the team.
            let _ = catch_unwind(AssertUnwindSafe(|| sink(&self.id, &event)));
        }
        self.feed.publish(event);
    }

    pub async fn release_at_rest(self: Arc<Self>, team: Team, released: CancellationToken) {
        loop {
            let mut running = self.running.lock().await;
            if released.is_cancelled() {
                return;
            }
            let state = team.state().await;
            if state.is_err() && self.hit_full_disk.swap(false, Ordering::SeqCst) {
                self.sessions.resume_when_disk_has_room(self.key, &self.id);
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
        let Some(Running { team, lock, extension_tasks, watchers }) = running.take() else {
            return;
        };
        drop(extension_tasks);
        let at_rest = !team.is_busy() && team.state().await.is_ok();
        team.stop().await;
        drop(watchers);
        self.relay.is_awaited.store(!lock.is_held(), Ordering::SeqCst);
        if at_rest && let Err(error) = self.sessions.database().end_work(&lock, self.key).await {
            tracing::warn!(session = self.id, "{error}");
        }
        self.feed.disown();
    }

    /// `None` if another process has the lock. Within this one, `running` keeps order.
    pub async fn try_own(&self, attempts: u32) -> Result<Option<Arc<Lock>>, Error> {
        let _lock = self.locking.lock().await;
        if let Some(held) = self.held_lock() {
            return Ok(Some(held));
        }
        let taken = self.sessions.database().wait_for_lock(&self.id, attempts).await?.map(Arc::new);
        Ok(taken.inspect(|taken| *lock(&self.lock) = Arc::downgrade(taken)))
    }

    pub async fn take_lock(&self) -> Result<Arc<Lock>, Error> {
        self.try_own(LOCK_ATTEMPTS).await?.ok_or_else(|| {
            Error::InUse(format!(
                "another Planck process is working in session {}; wait for it, or stop it",
                self.id
            ))
        })
    }

    pub fn holds_lock(&self) -> bool {
        self.held_lock().is_some()
    }

    fn held_lock(&self) -> Option<Arc<Lock>> {
        lock(&self.lock).upgrade().filter(|lock| lock.is_held())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut slots = lock(&self.sessions.slots);
        if slots.get(&self.key).is_some_and(|slot| slot.strong_count() == 0) {
            slots.remove(&self.key);
        }
    }
}
