//! Semantic search: finds passages by their meaning, using embeddings.
//!
//! A search embeds its query. The first that succeeds starts the collection's [`worker`] task,
//! which from then on keeps the [`store`] in step with the corpus.

mod baseline;
mod collection;
mod download;
mod embedder;
mod estimate;
mod local;
mod model;
mod records;
mod remote;
mod store;
mod worker;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use baseline::WithBaseline;
use collection::Collection;
use embedder::Embedder;
pub use model::run_helper;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::helper::Helper;
use crate::{Settings, blocking, state};

/// After this long without use, the model and the vectors leave memory.
const IDLE_TIMEOUT: Duration = Duration::from_secs(180);
/// How often to poll for what sends no signal: another process's lock, or a stall.
const POLL: Duration = Duration::from_millis(100);
/// The least that a search waits: too short to notice, but enough for a working embedder to answer.
const MIN_WAIT: Duration = Duration::from_millis(250);

/// A hash of the text that is embedded for a passage. It stays the same as long as that text does.
pub type Digest = u64;

/// The passages of one collection. Its methods block.
pub trait Corpus: Send + Sync {
    /// The digests of all passages, the most recently written first. A digest may occur twice.
    fn digests(&self) -> Result<Vec<Digest>, String>;

    /// The words to embed for each of `digests`; `None` for one that has gone.
    fn texts(&self, digests: &[Digest]) -> Result<Vec<Option<String>>, String>;
}

pub struct SemanticSearch {
    folder: PathBuf,
    embedder: Option<Arc<Embedder>>,
    sessions_busy: watch::Sender<bool>,
}

/// The vectors of one collection. Its background work ends when it is dropped.
pub struct Vectors {
    collection: Arc<Collection>,
    embedder: Option<Arc<Embedder>>,
    _stop: DropGuard,
}

pub struct Nearest {
    /// Best first, without those too far away to be of use. Some may have gone from the corpus.
    pub digests: Vec<Digest>,
    /// A sentence for the model, if meaning was not used or covers only part of the collection.
    pub note: Option<String>,
}

impl SemanticSearch {
    /// Loads and starts nothing yet.
    pub fn new(settings: &Arc<Settings>, helper: &Helper) -> Arc<Self> {
        Arc::new(Self {
            folder: settings.state_dir.join("vectors"),
            embedder: Embedder::new(settings, helper).map(Arc::new),
            sessions_busy: watch::Sender::new(false),
        })
    }

    /// `name` is `workspace` or `sessions`. Reads nothing yet.
    pub fn vectors(self: &Arc<Self>, name: &str, corpus: Arc<dyn Corpus>) -> Vectors {
        let stop = CancellationToken::new();
        let collection = Collection::new(
            self.folder.join(name),
            WithBaseline(corpus),
            name == "sessions",
            self.sessions_busy.clone(),
            stop.clone(),
        );
        Vectors { collection, embedder: self.embedder.clone(), _stop: stop.drop_guard() }
    }
}

impl Vectors {
    /// Says that the corpus may have changed. What is new is embedded in the background.
    pub fn changed(&self) {
        self.collection.changed();
    }

    /// Erases, on disk too, the vectors of passages that have gone.
    pub async fn forget_removed(&self) -> Result<(), String> {
        let collection = self.collection.clone();
        blocking(move || collection.collect_garbage()).await
    }

    /// The passages nearest to `query`. It waits for the model and for pending passages until
    /// `deadline`, but at least for [`MIN_WAIT`].
    pub async fn nearest(&self, query: &str, limit: usize, deadline: Instant) -> Nearest {
        let deadline = deadline.max(Instant::now() + MIN_WAIT);
        self.search(query, limit, deadline).await.unwrap_or_else(|reason| Nearest {
            digests: Vec::new(),
            note: Some(format!("Searched by keyword only: {reason}.")),
        })
    }

    async fn search(
        &self,
        query: &str,
        limit: usize,
        deadline: Instant,
    ) -> Result<Nearest, String> {
        let embedder = self.embedder.as_ref().ok_or("embeddings are off")?;
        let (collection, for_passages) = (self.collection.clone(), embedder.clone());
        let start = move |dimensions| collection.start(for_passages, dimensions);
        let vector = embedder.query(query, deadline, self.collection.stop.clone(), start).await?;
        let note = self.collection.catch_up(deadline).await?;
        let digests =
            self.collection.with_store(move |store| store.nearest(&vector, limit)).await?;
        Ok(Nearest { digests, note })
    }
}

/// Opens the file whose lock guards `name` in `folder`, making both if need be.
fn lock_file(folder: &Path, name: &str) -> io::Result<File> {
    state::lock_file(&folder.join(name).with_extension("lock"))
}

/// `None` while another process holds the lock.
fn try_lock(folder: &Path, name: &str) -> io::Result<Option<File>> {
    let file = lock_file(folder, name)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
