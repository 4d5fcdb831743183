//! Cooperation between harnesses that share a store: handles their signals, and takes over their
//! unfinished sessions.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use planck_config::{Error, lock};
use planck_store::{Listener, Signal, SignalKind};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Sessions, Slot};

const SWEEP_PAUSE: Duration = Duration::from_secs(1);
/// Without a backoff, a session that cannot be stored would pay for the same reply every second.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Peers {
    /// Whether this process resumes any session whose owner dies.
    pub takes_over: AtomicBool,
    tasks: Mutex<Vec<AbortOnDropHandle<()>>>,
}

/// By the key of each unfinished session that was resumed here: when it may next be resumed, and
/// how long to wait after that.
type ResumeBackoff = HashMap<i64, (Instant, Duration)>;

impl Sessions {
    pub(super) fn join_peers(self: &Arc<Self>) {
        let Some(listener) = self.database().listener() else { return };
        let sessions = Arc::downgrade(self);
        let tasks = [
            tokio::spawn(listen(sessions.clone(), listener)),
            tokio::spawn(sweep_periodically(sessions)),
        ];
        lock(&self.peers.tasks).extend(tasks.map(AbortOnDropHandle::new));
    }

    /// For a team that a full disk has stopped. On PostgreSQL, the periodic sweep resumes it.
    pub(super) fn resume_when_disk_has_room(self: &Arc<Self>, key: i64, id: &str) {
        let resumes = self.peers.takes_over.load(Ordering::SeqCst) && !self.database().is_shared();
        if !resumes {
            return;
        }
        let (sessions, id) = (self.clone(), id.to_owned());
        tokio::spawn(async move {
            while sessions.setup.project.workspace.is_disk_full() && !sessions.is_stopping() {
                sleep(SWEEP_PAUSE).await;
            }
            match sessions.handle(key, &id).resume().await {
                Err(error) if !sessions.is_stopping() => {
                    tracing::error!(session = id, "cannot resume: {error}")
                }
                _ => {}
            }
        });
    }

    fn slot(&self, key: i64) -> Option<Arc<Slot>> {
        lock(&self.slots).get(&key).and_then(Weak::upgrade)
    }

    fn handle_signal(self: Arc<Self>, Signal(kind, key, id): Signal) {
        match (kind, self.slot(key)) {
            (SignalKind::Events, Some(slot)) => slot.feed.nudge(),
            (SignalKind::Request, Some(slot)) if slot.holds_lock() => {
                self.handle(key, &id).serve_soon()
            }
            (SignalKind::Outcome | SignalKind::Erased, Some(slot)) => {
                slot.relay.settled.send_replace(());
                if kind == SignalKind::Erased {
                    slot.feed.erase();
                }
            }
            _ => {}
        }
        if matches!(kind, SignalKind::Closed | SignalKind::Erased) {
            // A background command stays with the harness that started it.
            tokio::spawn(async move { self.stop_background_work(&id).await });
        }
    }

    async fn sweep(self: &Arc<Self>, backoff: &mut ResumeBackoff) -> Result<(), Error> {
        let takes_over = self.peers.takes_over.load(Ordering::SeqCst);
        for (key, id) in self.database().requested_sessions().await? {
            if takes_over || self.slot(key).is_some_and(|slot| slot.holds_lock()) {
                self.handle(key, &id).serve_soon();
            }
        }
        let mut unfinished: HashMap<_, _> =
            self.database().unfinished_sessions().await?.into_iter().collect();
        backoff.retain(|key, _| unfinished.contains_key(key));
        let is_awaited = |slot: Arc<Slot>| slot.relay.is_awaited.load(Ordering::SeqCst);
        unfinished.retain(|key, _| takes_over || self.slot(*key).is_some_and(is_awaited));
        if unfinished.is_empty() {
            return Ok(());
        }
        let _resuming = self.resuming.lock().await;
        let is_locked = self.database().locks().await?;
        for (key, id) in unfinished {
            let (due, pause) = backoff.get(&key).copied().unwrap_or((Instant::now(), SWEEP_PAUSE));
            if is_locked(&id) || due > Instant::now() || self.is_stopping() {
                continue;
            }
            match self.handle(key, &id).resume().await {
                Ok(()) => tracing::info!(session = id, "took over an unfinished turn"),
                Err(Error::InUse(_)) => continue,
                Err(error) => tracing::error!(session = id, "cannot resume: {error}"),
            }
            backoff.insert(key, (Instant::now() + pause, LONGEST_BACKOFF.min(pause * 2)));
        }
        Ok(())
    }
}

async fn listen(sessions: Weak<Sessions>, mut listener: Listener) {
    loop {
        let signal = listener.next().await;
        let Some(sessions) = sessions.upgrade() else { return };
        sessions.handle_signal(signal);
    }
}

async fn sweep_periodically(sessions: Weak<Sessions>) {
    let (mut backoff, mut was_well) = (ResumeBackoff::new(), true);
    loop {
        sleep(SWEEP_PAUSE).await;
        let Some(sessions) = sessions.upgrade().filter(|sessions| !sessions.is_stopping()) else {
            return;
        };
        let swept = sessions.sweep(&mut backoff).await;
        if let (true, Err(error)) = (was_well, &swept) {
            tracing::warn!("{error}; unfinished turns go on when it is back");
        }
        was_well = swept.is_ok();
    }
}
