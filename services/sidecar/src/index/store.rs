//! One tantivy index that several processes share.
//!
//! A process holds the lock and a writer only for a batch of work. So any of them can write, an
//! idle one holds no writer's memory or threads, and one that is killed leaves nothing stale.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tantivy::directory::error::OpenReadError;
use tantivy::index::SegmentMeta;
use tantivy::indexer::{
    IndexWriterOptions, LogMergePolicy, MergeCandidate, MergePolicy, NoMergePolicy,
};
use tantivy::{IndexWriter, ReloadPolicy, TantivyError, Term};

use super::passage::{FIELDS, Passage, SearchableBy, TOKENIZER};
use super::snapshot::Snapshot;
use super::words::TermSplitter;
use crate::lock;
use crate::state::{lock_file, private_folder};

type Result<T, E = TantivyError> = std::result::Result<T, E>;

/// Raise it when fields, terms, fingerprints or the chunking of passages change. Indexes are then
/// rebuilt.
pub const FORMAT: u32 = 1;
const WRITER_BYTES_PER_THREAD: usize = 40 << 20;
const LOCK_RETRY: Duration = Duration::from_millis(10);
/// Larger segments stay as they are, so that no merge keeps an edit waiting for long.
const MAX_MERGED_PASSAGES: usize = 4_000;

/// Metadata that is committed together with the passages.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Commit {
    format: u32,
    /// Changes when the index is made anew. 0 while there is none.
    pub epoch: u64,
    /// Changes with every commit.
    pub version: u64,
    /// How far the collection's owner has got in its input, such as the log of sessions.
    pub cursor: u64,
}

pub struct Store {
    folder: PathBuf,
    /// The cached snapshot, with the content of the `meta.json` that it was opened from.
    latest: Mutex<Option<(Vec<u8>, Snapshot)>>,
    rebuilds: AtomicUsize,
}

/// How much a writer is about to add.
#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Light,
    Heavy,
}

impl Store {
    pub fn new(folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { folder, latest: Mutex::default(), rebuilds: AtomicUsize::default() })
    }

    /// How often this process has found the index damaged, and emptied it.
    pub fn rebuilds(&self) -> usize {
        self.rebuilds.load(Ordering::Relaxed)
    }

    /// Runs `look` on the last commit of any process. A damaged index is emptied first.
    pub fn read<T>(&self, look: impl Fn(&Snapshot) -> Result<T>) -> Result<T, String> {
        let attempt = || catch_panic(|| look(&self.snapshot()?));
        let second_attempt = |error| {
            // If another process is writing, the error stands until it has finished.
            let Some(_lock) = self.lock(&|| true)? else { return Err(error) };
            self.empty_if_damaged()?;
            attempt()
        };
        attempt().or_else(second_attempt).map_err(|error| self.explain(&error))
    }

    /// Runs `change` under the write lock. What it does not commit is dropped. It waits for the
    /// lock until `gives_up` returns true.
    pub fn write<T>(
        &self,
        load: Load,
        gives_up: &dyn Fn() -> bool,
        mut change: impl FnMut(&mut Writer) -> Result<T>,
    ) -> Result<T, String> {
        let file_lock = self.lock(gives_up).map_err(|error| self.explain(&error.into()))?;
        let _lock = file_lock.ok_or("the index is busy in another process")?;
        let mut attempt = || {
            catch_panic(|| {
                let mut writer = self.writer(load)?;
                let outcome = change(&mut writer)?;
                writer.tantivy.wait_merging_threads()?;
                Ok(outcome)
            })
        };
        let outcome = attempt().or_else(|error| match self.empty_if_damaged()? {
            true => attempt(),
            false => Err(error),
        });
        // The cached snapshot may hold files open that have just been deleted.
        lock(&self.latest).take();
        outcome.map_err(|error| self.explain(&error))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let describe = || match fs::read(self.folder.join("meta.json")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        };
        let mut latest = lock(&self.latest);
        loop {
            let Some(meta) = describe()? else { return Ok(Snapshot::default()) };
            if let Some((_, snapshot)) = latest.as_ref().filter(|(known, _)| *known == meta) {
                return Ok(snapshot.clone());
            }
            let opened = self.open().and_then(|index| snapshot_of(&index));
            // A commit in between would have paired its passages with the wrong cursor.
            if describe()?.as_ref() == Some(&meta) {
                return Ok(latest.insert((meta, opened?)).1.clone());
            }
        }
    }

    fn open(&self) -> Result<tantivy::Index> {
        let index = tantivy::Index::open_in_dir(&self.folder)?;
        match index.schema() == FIELDS.schema {
            true => Ok(index),
            false => Err(TantivyError::SchemaError("it has other fields".to_owned())),
        }
    }

    /// Opens the index afresh, since tantivy reads its list of files only then.
    fn writer(&self, load: Load) -> Result<Writer> {
        if !self.folder.join("meta.json").try_exists()? {
            self.empty()?;
            private_folder(&self.folder)?;
            tantivy::Index::create_in_dir(&self.folder, FIELDS.schema.clone())?;
        }
        let before = self.snapshot()?;
        let index = self.open()?;
        index.tokenizers().register(TOKENIZER, TermSplitter::default());
        let options = IndexWriterOptions::builder()
            .num_worker_threads(if load == Load::Heavy { 2 } else { 1 })
            .memory_budget_per_thread(WRITER_BYTES_PER_THREAD)
            .num_merge_threads(1);
        let tantivy = index.writer_with_options(options.build())?;
        tantivy.set_merge_policy(Box::new(SmallMerges));
        // A writer that was killed leaves files whose names this one may need.
        tantivy.garbage_collect_files().wait()?;
        Ok(Writer { tantivy, commit: before.commit, before })
    }

    fn lock(&self, gives_up: &dyn Fn() -> bool) -> io::Result<Option<File>> {
        let file = lock_file(&self.folder.with_extension("lock"))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if gives_up() => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY),
            }
        }
    }

    /// Call it with the lock held.
    fn empty_if_damaged(&self) -> Result<bool> {
        let is_intact = catch_panic(|| {
            let index = self.open()?;
            snapshot_of(&index)?;
            Ok(index.validate_checksum()?.is_empty())
        });
        match is_intact {
            Ok(true) => Ok(false),
            Err(error) if is_system_error(&error) => Err(error),
            _ => {
                tracing::warn!("rebuilding the index in {}", self.folder.display());
                self.rebuilds.fetch_add(1, Ordering::Relaxed);
                Ok(self.empty().map(|()| true)?)
            }
        }
    }

    fn empty(&self) -> io::Result<()> {
        lock(&self.latest).take();
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    fn explain(&self, error: &TantivyError) -> String {
        format!("the index in {} cannot be used: {error}", self.folder.display())
    }
}

pub struct Writer {
    tantivy: IndexWriter,
    commit: Commit,
    /// The index as this writer found it.
    pub before: Snapshot,
}

impl Writer {
    pub fn add(&self, passage: &Passage, searchable_by: SearchableBy) -> Result<()> {
        self.tantivy.add_document(passage.to_document(searchable_by)).map(drop)
    }

    /// Removes the passages of `source` that have been added so far.
    pub fn remove(&self, source: &[u8]) {
        self.tantivy.delete_term(Term::from_field_bytes(FIELDS.source, source));
    }

    pub fn remove_all(&self) -> Result<()> {
        self.tantivy.delete_query(Box::new(tantivy::query::AllQuery)).map(drop)
    }

    pub fn set_cursor(&mut self, cursor: u64) {
        self.commit.cursor = cursor;
    }

    pub fn commit(&mut self) -> Result<()> {
        let epoch = if self.commit.epoch == 0 { random() } else { self.commit.epoch };
        self.commit = Commit { format: FORMAT, epoch, version: random(), ..self.commit };
        let mut prepared = self.tantivy.prepare_commit()?;
        prepared.set_payload(&serde_json::to_string(&self.commit)?);
        prepared.commit().map(drop)
    }

    /// Commits, and rewrites every file that still holds the text of a removed passage.
    pub fn commit_and_erase(&mut self) -> Result<()> {
        self.tantivy.set_merge_policy(Box::new(NoMergePolicy));
        self.commit()?;
        let segments = self.tantivy.index().searchable_segment_metas()?.into_iter();
        let with_deletes: Vec<_> =
            segments.filter(SegmentMeta::has_deletes).map(|s| s.id()).collect();
        for segment in with_deletes {
            self.tantivy.merge(&[segment]).wait()?;
        }
        // A merge keeps its sources alive until it has ended, and so does the last commit.
        self.commit()?;
        self.tantivy.garbage_collect_files().wait().map(drop)
    }
}

/// Joins small segments, and rewrites those of which a third has been removed.
#[derive(Debug)]
struct SmallMerges;

impl MergePolicy for SmallMerges {
    fn compute_merge_candidates(&self, segments: &[SegmentMeta]) -> Vec<MergeCandidate> {
        let has_many_deletes =
            |segment: &SegmentMeta| segment.num_deleted_docs() > segment.num_docs() / 2;
        let (with_deletes, others): (Vec<_>, Vec<_>) =
            segments.iter().cloned().partition(has_many_deletes);
        let mut by_size = LogMergePolicy::default();
        by_size.set_min_layer_size(100);
        by_size.set_max_docs_before_merge(MAX_MERGED_PASSAGES);
        let mut merges = by_size.compute_merge_candidates(&others);
        merges.extend(with_deletes.iter().map(|segment| MergeCandidate(vec![segment.id()])));
        merges
    }
}

fn snapshot_of(index: &tantivy::Index) -> Result<Snapshot> {
    let payload = index.load_metas()?.payload;
    let Some(payload) = payload else { return Ok(Snapshot::default()) };
    let commit = serde_json::from_str(&payload).ok().filter(|c: &Commit| c.format == FORMAT);
    let commit = commit.ok_or(TantivyError::SchemaError("it has another format".to_owned()))?;
    let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual);
    Ok(Snapshot::new(commit, reader.doc_store_cache_num_blocks(2).try_into()?.searcher()))
}

/// tantivy trusts its files, and may panic on a damaged one.
fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let crashed = |_| Err(TantivyError::InternalError("it crashed".to_owned()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed)
}

/// Whether the error comes from the system, such as too many open files, and so is no reason to
/// throw the index away.
fn is_system_error(error: &TantivyError) -> bool {
    match error {
        TantivyError::IoError(io_error)
        | TantivyError::OpenReadError(OpenReadError::IoError { io_error, .. }) => {
            io_error.raw_os_error().is_some()
        }
        other => matches!(other, TantivyError::LockFailure(..)),
    }
}

/// Never 0.
pub fn random() -> u64 {
    RandomState::new().hash_one(()) | 1
}
