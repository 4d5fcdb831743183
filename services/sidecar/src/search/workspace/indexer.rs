//! Runs checks in the background: at the start, after changes, and before each search.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::check::{Checker, Shared};
use super::document_queue::DocumentQueue;
use super::inotify::Queue;
use crate::documents::Documents;
use crate::search::hybrid::HybridSearch;
use crate::{Settings, blocking, lock};

/// Changes come in bursts, so a check waits this long after one. A search does not wait for this.
const DEBOUNCE: Duration = Duration::from_millis(300);
const MAX_DEBOUNCE: Duration = Duration::from_secs(5);

/// Its work ends when it is dropped.
pub struct Indexer {
    /// Counts the searches that have asked for a check.
    asked: watch::Sender<u64>,
    checked: watch::Receiver<Checked>,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

#[derive(Default)]
struct Checked {
    /// The last request that was made before the check began.
    request: u64,
    note: Option<String>,
}

impl Indexer {
    pub fn start(
        settings: &Arc<Settings>,
        hybrid: &Arc<HybridSearch>,
        documents: &Arc<Documents>,
    ) -> Self {
        let stop = CancellationToken::new();
        let shared = Arc::new(Shared {
            settings: settings.clone(),
            hybrid: hybrid.clone(),
            documents: documents.clone(),
            document_queue: DocumentQueue::default(),
            check_lock: Mutex::default(),
            stop: stop.clone(),
        });
        let ((asked, requests), (reports, checked)) =
            (watch::channel(0), watch::channel(Checked::default()));
        tokio::spawn(stop.clone().run_until_cancelled_owned(run(
            shared.clone(),
            requests,
            reports,
        )));
        tokio::spawn(stop.clone().run_until_cancelled_owned(DocumentQueue::run(shared.clone())));
        Self { asked, checked, shared, _stop: stop.drop_guard() }
    }

    /// Waits until the index has everything that was written before this call. Returns a note for
    /// each thing that it still lacks.
    pub async fn catch_up(&self, deadline: Instant) -> Vec<String> {
        let (mut request, mut checked) = (0, self.checked.clone());
        self.asked.send_modify(|count| {
            *count += 1;
            request = *count;
        });
        let note = match timeout_at(deadline, checked.wait_for(|it| it.request >= request)).await {
            Ok(Ok(checked)) => checked.note.clone(),
            _ => Some("These results are partial: files are still being indexed.".to_owned()),
        };
        note.into_iter().chain(self.shared.document_queue.catch_up(deadline).await).collect()
    }
}

async fn run(shared: Arc<Shared>, mut requests: watch::Receiver<u64>, to: watch::Sender<Checked>) {
    let queue = Queue::new().map(Arc::new);
    let checker = Arc::new(Mutex::new(Checker::new(shared.clone(), queue.clone())));
    loop {
        let (request, start) = (*requests.borrow_and_update(), Instant::now());
        let checker = checker.clone();
        let note = blocking(move || lock(&checker).check()).await.unwrap_or_else(|why| {
            tracing::warn!("the workspace cannot be indexed: {why}");
            Some(format!("These results may be out of date: {why}."))
        });
        shared.hybrid.notify_if_changed().await;
        to.send_replace(Checked { request, note });
        // A file that is written without pause must not keep a core busy.
        let pause = (start.elapsed() * 10).clamp(DEBOUNCE, MAX_DEBOUNCE);
        let changed = async {
            match &queue {
                Some(queue) => queue.has_events().await,
                None => std::future::pending().await,
            }
            sleep(pause).await;
        };
        tokio::select! {
            () = changed => {}
            asked = requests.changed() => if asked.is_err() { return },
        }
    }
}
