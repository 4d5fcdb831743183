//! Embeds the passages of a collection that have no vector, in the background.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::collection::{Collection, storage_failed};
use super::embedder::{Embedder, Failure, FailureKind, Purpose};
use super::estimate::{Estimate, backoff};
use super::records::Records;
use super::store::Store;
use super::{Corpus, Digest, IDLE_TIMEOUT, POLL, baseline, try_lock};
use crate::{blocking, lock};

/// Changes are collected for this long before they are embedded, unless a search is waiting.
const DEBOUNCE: Duration = Duration::from_secs(2);
/// Up to this many passages are embedded at normal priority. More are embedded at low priority.
const MAX_FEW_PASSAGES: usize = 64;
/// After this many refusals in a row, the problem is probably the provider and not the passages.
const MAX_REFUSALS_IN_A_ROW: u32 = 3;

pub struct Worker {
    collection: Arc<Collection>,
    embedder: Arc<Embedder>,
    /// Newest first. Another process may have embedded some since they were listed.
    queue: VecDeque<Digest>,
    /// Passages that the provider refused. This process does not try them again.
    refused: HashSet<Digest>,
    refusals_in_a_row: u32,
    /// Shrinks while batches are refused.
    batch_size: usize,
    failures: u32,
}

impl Worker {
    pub fn new(collection: Arc<Collection>, embedder: Arc<Embedder>) -> Self {
        let (queue, refused, batch_size) = (VecDeque::new(), HashSet::new(), embedder.batch_size());
        Self { collection, embedder, queue, refused, refusals_in_a_row: 0, batch_size, failures: 0 }
    }

    pub async fn run(mut self) {
        let collection = self.collection.clone();
        let mut searches = collection.searches.subscribe();
        loop {
            collection.set_busy(true);
            let outcome = self.embed_all().await;
            collection.set_busy(false);
            match outcome {
                Ok(()) => self.wait_for_work(&mut searches).await,
                Err(failure) => {
                    tracing::warn!("passages cannot be embedded: {}", failure.reason);
                    self.failures += 1;
                    let retry_at = Instant::now() + backoff(self.failures, failure.retry_after);
                    collection.progress.send_modify(|now| now.failure = Some(failure.reason));
                    searches.mark_unchanged();
                    sleep(backoff(1, failure.retry_after)).await;
                    // A search ends the wait early: its query was embedded, so the embedder works
                    // again.
                    let _ = timeout_at(retry_at, searches.changed()).await;
                }
            }
        }
    }

    /// Returns when there may be work. Meanwhile it unloads the vectors if nobody searches.
    async fn wait_for_work(&mut self, searches: &mut watch::Receiver<()>) {
        let collection = self.collection.clone();
        self.queue = VecDeque::new();
        let mut loaded = true;
        while self.is_current() {
            tokio::select! {
                () = collection.wake.notified() => {}
                _ = searches.changed() => {
                    if !self.is_current() {
                        return;
                    }
                    loaded = true;
                }
                () = sleep(IDLE_TIMEOUT), if loaded => {
                    let collection = collection.clone();
                    tokio::task::spawn_blocking(move || collection.unload());
                    loaded = false;
                }
            }
        }
        let _ = timeout(DEBOUNCE, searches.changed()).await;
    }

    fn is_current(&self) -> bool {
        self.collection.progress.borrow().changes == self.collection.changes.load(Ordering::SeqCst)
    }

    async fn embed_all(&mut self) -> Result<(), Failure> {
        let collection = self.collection.clone();
        let (mut list_again_at, mut had_work) = (Instant::now(), false);
        let mut must_list = true;
        loop {
            if must_list || !self.is_current() && Instant::now() >= list_again_at {
                let start = Instant::now();
                self.list().await?;
                // Listing a large corpus after every edit would leave no time to embed it.
                list_again_at = Instant::now() + DEBOUNCE.max(start.elapsed() * 10);
            }
            let left = collection.with_store(|store| Ok(store.missing())).await?;
            must_list = left.is_none() || left > Some(0) && self.queue.is_empty();
            let Some(left) = left.filter(|_| !must_list) else { continue };
            collection.report(left);
            if left == 0 {
                break;
            }
            had_work = true;
            self.embed_batch(if left > MAX_FEW_PASSAGES {
                Purpose::Backlog
            } else {
                Purpose::FewPassages
            })
            .await?;
        }
        self.succeeded();
        // Collect garbage only after adding vectors. While an index is being rebuilt, all of them
        // look unused.
        let garbage = |store: &mut Store| Ok(store.is_mostly_garbage());
        if had_work && self.is_current() && collection.with_store(garbage).await? {
            blocking(move || collection.collect_garbage()).await?;
        }
        Ok(())
    }

    /// Queues the passages that have no vector.
    async fn list(&mut self) -> Result<(), String> {
        let (collection, changes) =
            (self.collection.clone(), self.collection.changes.load(Ordering::SeqCst));
        let (digests, distinct) = blocking(move || {
            let mut digests = collection.corpus.digests()?;
            let mut distinct = HashSet::with_capacity(digests.len());
            digests.retain(|digest| distinct.insert(*digest));
            Ok((digests, distinct))
        })
        .await?;
        let passages = distinct.len() - baseline::COUNT;
        let refused = self.refused.clone();
        let compare = move |store: &mut Store| {
            store.compare(distinct);
            refused.into_iter().for_each(|digest| store.mark_skipped(digest));
            Ok(digests.iter().copied().filter(|digest| store.lacks(*digest)).collect())
        };
        self.queue = self.collection.with_store(compare).await?;
        let (left, step) = (self.queue.len() as u64, self.embedder.batch_size() as u64);
        self.collection.progress.send_modify(|progress| {
            // After a failure, start a new estimate: the time lost says nothing about the speed
            // from now on.
            let ongoing = progress.estimate.filter(|_| progress.failure.is_none());
            let mut estimate = ongoing.unwrap_or_else(|| Estimate::new(left, step));
            estimate.left = left;
            progress.estimate = (left > 0).then_some(estimate);
            (progress.changes, progress.passages) = (changes, passages);
        });
        Ok(())
    }

    /// Embeds one batch, or waits a little if another process is embedding this collection.
    async fn embed_batch(&mut self, purpose: Purpose) -> Result<(), Failure> {
        let collection = self.collection.clone();
        if !collection.is_sessions {
            let _ = collection.sessions_busy.subscribe().wait_for(|busy| !busy).await;
        }
        let folder = collection.folder.clone();
        let file_lock = blocking(move || try_lock(&folder, "embedding").map_err(storage_failed));
        let Some(_lock) = file_lock.await? else {
            sleep(POLL).await;
            return Ok(());
        };
        let (records, digests, texts) = self.next_batch().await?;
        if digests.is_empty() {
            return Ok(());
        }
        let vectors = match self.embedder.embed(&texts, purpose).await {
            Err(failure) if failure.kind == FailureKind::Input => {
                return self.refused(digests, failure).await;
            }
            vectors => vectors?,
        };
        if vectors.iter().any(|vector| vector.len() != records.dimensions) {
            return Err("the size of the model's vectors has changed".to_owned().into());
        }
        let append = move || records.append(&collection.corpus, &digests, &vectors);
        blocking(move || append().map_err(storage_failed)).await?;
        self.batch_size = self.embedder.batch_size().min(self.batch_size * 2);
        self.succeeded();
        Ok(())
    }

    async fn next_batch(&mut self) -> Result<(Records, Vec<Digest>, Vec<String>), String> {
        let (mut queue, size) = (std::mem::take(&mut self.queue), self.batch_size);
        let take = move |store: &mut Store| {
            let lacking = std::iter::from_fn(|| queue.pop_front()).filter(|d| store.lacks(*d));
            let batch: Vec<_> = lacking.take(size).collect();
            Ok((store.records.clone(), batch, queue))
        };
        let (records, batch, queue) = self.collection.with_store(take).await?;
        self.queue = queue;
        let collection = self.collection.clone();
        blocking(move || {
            let (mut digests, mut texts) = (Vec::new(), Vec::new());
            for (digest, text) in batch.iter().zip(collection.corpus.texts(&batch)?) {
                match text.filter(|text| !text.trim().is_empty()) {
                    Some(text) => {
                        digests.push(*digest);
                        texts.push(text);
                    }
                    None => {
                        lock(&collection.store).iter_mut().for_each(|s| s.mark_skipped(*digest))
                    }
                }
            }
            Ok((records, digests, texts))
        })
        .await
    }

    /// Halves the batch to find the passage at fault.
    async fn refused(&mut self, digests: Vec<Digest>, failure: Failure) -> Result<(), Failure> {
        if let [digest] = digests[..] {
            // Test the provider with a harmless text. If it refuses that too, this passage is not
            // to blame.
            self.embedder.embed(&[baseline::TEXTS[0].to_owned()], Purpose::FewPassages).await?;
            self.refused.insert(digest);
            self.refusals_in_a_row += 1;
            if self.refusals_in_a_row > MAX_REFUSALS_IN_A_ROW {
                return Err(failure);
            }
            let skip = move |store: &mut Store| {
                store.mark_skipped(digest);
                Ok(())
            };
            return Ok(self.collection.with_store(skip).await?);
        }
        self.batch_size = digests.len() / 2;
        digests.into_iter().rev().for_each(|digest| self.queue.push_front(digest));
        Ok(())
    }

    fn succeeded(&mut self) {
        (self.failures, self.refusals_in_a_row) = (0, 0);
        self.collection.progress.send_modify(|progress| progress.failure = None);
    }
}
