//! A harness among others on one store: it hears their signals, and takes over what they leave.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Session, Slot};
use crate::planck::Core;
use crate::store::{Listener, News, Signal};
use crate::{Error, lock};

const SWEEP_PAUSE: Duration = Duration::from_secs(1);
/// A session that cannot be stored would otherwise pay for the same reply every second.
const LONGEST_RESPITE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Peers {
    /// Whether this process resumes any session whose owner dies.
    pub takes_over: AtomicBool,
    tasks: Mutex<Vec<AbortOnDropHandle<()>>>,
}

/// For each unfinished session that was resumed here, when that may be again, and the pause to then.
type Respites = HashMap<i64, (Instant, Duration)>;

impl Core {
    pub fn join_peers(self: &Arc<Self>) {
        let Some(listener) = self.database.listener() else { return };
        let core = Arc::downgrade(self);
        let tasks = [tokio::spawn(listen(core.clone(), listener)), tokio::spawn(patrol(core))];
        lock(&self.peers.tasks).extend(tasks.map(AbortOnDropHandle::new));
    }

    /// For a team that a failed write has stopped. On PostgreSQL, the patrol resumes it.
    pub(super) fn resume_when_disk_has_room(self: &Arc<Self>, key: i64, id: &str) {
        let resumes = self.peers.takes_over.load(Ordering::SeqCst) && !self.database.is_shared();
        if !resumes || !self.workspace.is_disk_full() {
            return;
        }
        let (core, id) = (self.clone(), id.to_owned());
        tokio::spawn(async move {
            while core.workspace.is_disk_full() && !core.is_leaving() {
                sleep(SWEEP_PAUSE).await;
            }
            match Session::new(&core, key, &id).resume().await {
                Err(error) if !core.is_leaving() => {
                    tracing::error!(session = id, "cannot resume: {error}")
                }
                _ => {}
            }
        });
    }

    /// It is to take on no more work.
    pub(super) fn is_leaving(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    fn slot(&self, key: i64) -> Option<Arc<Slot>> {
        lock(&self.slots).get(&key).and_then(Weak::upgrade)
    }

    fn hear(self: Arc<Self>, Signal(news, key, id): Signal) {
        match (news, self.slot(key)) {
            (News::Events, Some(slot)) => slot.feed.nudge(),
            (News::Request, Some(slot)) if slot.holds_lock() => Session(slot).serve_soon(),
            (News::Outcome | News::Erased, Some(slot)) => {
                slot.relay.settled.send_replace(());
                if news == News::Erased {
                    slot.feed.erase();
                }
            }
            _ => {}
        }
        if matches!(news, News::Closed | News::Erased) {
            // A background command stays with the harness that started it.
            tokio::spawn(async move { self.stop_jobs(&id, None).await });
        }
    }

    async fn sweep(self: &Arc<Self>, respites: &mut Respites) -> Result<(), Error> {
        let takes_over = self.peers.takes_over.load(Ordering::SeqCst);
        for (key, id) in self.database.requested_sessions().await? {
            if takes_over || self.slot(key).is_some_and(|slot| slot.holds_lock()) {
                Session::new(self, key, &id).serve_soon();
            }
        }
        let mut unfinished: HashMap<_, _> =
            self.database.unfinished_sessions().await?.into_iter().collect();
        respites.retain(|key, _| unfinished.contains_key(key));
        let is_awaited = |slot: Arc<Slot>| slot.relay.is_awaited.load(Ordering::SeqCst);
        unfinished.retain(|key, _| takes_over || self.slot(*key).is_some_and(is_awaited));
        if unfinished.is_empty() {
            return Ok(());
        }
        let (_resuming, is_locked) = (self.resuming.lock().await, self.database.locks().await?);
        for (key, id) in unfinished {
            let (due, pause) = respites.get(&key).copied().unwrap_or((Instant::now(), SWEEP_PAUSE));
            if is_locked(&id) || due > Instant::now() || self.is_leaving() {
                continue;
            }
            match Session::new(self, key, &id).resume().await {
                Ok(()) => tracing::info!(session = id, "took over an unfinished turn"),
                Err(Error::InUse(_)) => continue,
                Err(error) => tracing::error!(session = id, "cannot resume: {error}"),
            }
            respites.insert(key, (Instant::now() + pause, LONGEST_RESPITE.min(pause * 2)));
        }
        Ok(())
    }
}

async fn listen(core: Weak<Core>, mut listener: Listener) {
    loop {
        let signal = listener.next().await;
        let Some(core) = core.upgrade() else { return };
        core.hear(signal);
    }
}

async fn patrol(core: Weak<Core>) {
    let (mut respites, mut was_well) = (Respites::new(), true);
    loop {
        sleep(SWEEP_PAUSE).await;
        let Some(core) = core.upgrade().filter(|core| !core.is_leaving()) else { return };
        let swept = core.sweep(&mut respites).await;
        if let (true, Err(error)) = (was_well, &swept) {
            tracing::warn!("{error}; unfinished turns go on when it is back");
        }
        was_well = swept.is_ok();
    }
}
