//! What searches share with the task that embeds a collection's passages.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::POLL;
use super::baseline::WithBaseline;
use super::embedder::Embedder;
use super::estimate::Estimate;
use super::records::{self, Records};
use super::store::Store;
use super::worker::Worker;
use crate::{blocking, lock};

pub struct Collection {
    pub folder: PathBuf,
    pub corpus: WithBaseline,
    pub is_sessions: bool,
    /// Set while sessions are being embedded. The workspace's collection waits for that to end.
    pub sessions_busy: watch::Sender<bool>,
    pub stop: CancellationToken,
    started: Once,
    /// The file of the model that answered last.
    records: Mutex<Option<Records>>,
    pub store: Mutex<Option<Store>>,
    pub changes: AtomicU64,
    pub wake: Notify,
    pub searches: watch::Sender<()>,
    pub progress: watch::Sender<Progress>,
}

#[derive(Clone, Default)]
pub struct Progress {
    /// The value of `changes` when the corpus was last listed.
    pub changes: u64,
    pub passages: usize,
    /// Set while some passages have no vector.
    pub estimate: Option<Estimate>,
    pub failure: Option<String>,
}

impl Collection {
    pub fn new(
        folder: PathBuf,
        corpus: WithBaseline,
        is_sessions: bool,
        sessions_busy: watch::Sender<bool>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            folder,
            corpus,
            is_sessions,
            sessions_busy,
            stop,
            started: Once::new(),
            records: Mutex::default(),
            store: Mutex::default(),
            changes: AtomicU64::new(1),
            wake: Notify::new(),
            searches: watch::Sender::default(),
            progress: watch::Sender::default(),
        })
    }

    pub fn changed(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
        self.wake.notify_one();
    }

    /// Starts the background task, if it has not been, once the size of a vector is known.
    pub fn start(self: Arc<Self>, embedder: Arc<Embedder>, dimensions: usize) {
        *lock(&self.records) = Some(Records::new(&self.folder, &embedder.id(), dimensions));
        self.started.call_once(|| {
            let worker = Worker::new(self.clone(), embedder);
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(worker.run()));
        });
    }

    /// Waits for pending passages to be embedded, as long as that can finish by `deadline`.
    /// Otherwise returns a note for the model.
    pub async fn catch_up(self: &Arc<Self>, deadline: Instant) -> Result<Option<String>, String> {
        let missing = timeout_at(deadline, self.with_store(|store| Ok(store.missing())));
        if missing.await.map_err(|_| "the vectors are still being loaded")??.is_none() {
            self.changed();
        }
        let changes = self.changes.load(Ordering::SeqCst);
        self.searches.send_replace(());
        let mut updates = self.progress.subscribe();
        loop {
            let progress = updates.borrow_and_update().clone();
            if progress.changes >= changes && progress.estimate.is_none() {
                return Ok(None);
            }
            let will_be_late =
                progress.estimate.is_some_and(|estimate| !estimate.may_finish_by(deadline));
            if will_be_late || progress.failure.is_some() || Instant::now() >= deadline {
                return Ok(Some(progress.note()));
            }
            let _ = timeout_at(deadline.min(Instant::now() + POLL), updates.changed()).await;
        }
    }

    /// Runs `work` on the store, brought up to date with its file.
    pub async fn with_store<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Store) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let this = self.clone();
        blocking(move || {
            let records = lock(&this.records).clone().ok_or("no model has answered yet")?;
            let mut store = lock(&this.store);
            store.take_if(|store| store.records != records);
            let store = store.get_or_insert_with(|| Store::new(records));
            store.refresh().and_then(|()| work(store)).map_err(storage_failed)
        })
        .await
    }

    /// Erases the vectors of passages that have gone. It blocks.
    pub fn collect_garbage(&self) -> Result<(), String> {
        records::collect_garbage(&self.folder, &self.corpus).map_err(storage_failed)?;
        self.unload();
        Ok(())
    }

    pub fn unload(&self) {
        lock(&self.store).take();
    }

    /// Reports how many passages have no vector.
    pub fn report(&self, left: usize) {
        self.progress.send_modify(|progress| {
            progress.estimate = progress.estimate.filter(|_| left > 0);
            progress.estimate.iter_mut().for_each(|estimate| estimate.advance(left as u64));
        });
    }

    pub fn set_busy(&self, busy: bool) {
        if self.is_sessions {
            self.sessions_busy.send_replace(busy);
        }
    }
}

impl Progress {
    fn note(&self) -> String {
        let covered = match self.estimate {
            Some(estimate) => {
                let done = self.passages.saturating_sub(estimate.left as usize);
                format!("covers {}% of the passages so far", done * 100 / self.passages.max(1))
            }
            None => "does not cover the latest changes".to_owned(),
        };
        match &self.failure {
            Some(reason) => format!("Search by meaning {covered}: {reason}."),
            None => format!("Search by meaning {covered}."),
        }
    }
}

pub fn storage_failed(error: io::Error) -> String {
    format!("the vectors cannot be read or saved ({error})")
}
