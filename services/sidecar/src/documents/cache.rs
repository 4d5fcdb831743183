//! Keeps extracted text on disk, by the hash of the document.
//!
//! Each file starts with the hash of its text, so a damaged file counts as a cache miss.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use super::TEXT_VERSION;
use crate::state::private_folder;
use crate::{blocking, sha256_hex};

const MAX_BYTES: u64 = 256 << 20;
const MAX_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
/// Eviction lists the whole folder, so it runs only after this much has been added.
const BYTES_BETWEEN_EVICTIONS: u64 = 16 << 20;
const BLOCK_BYTES: u64 = 4096;

/// Which extractor made a text. Each has its own entries, so that a text from the built-in fallback
/// is never served in place of Tika's.
#[derive(Clone, Copy)]
pub enum Source {
    BuiltIn,
    Tika,
}

pub struct Cache {
    folder: PathBuf,
    bytes_since_eviction: AtomicU64,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, bytes_since_eviction: AtomicU64::new(BYTES_BETWEEN_EVICTIONS) }
    }

    pub async fn get_or_make<E>(
        &self,
        hash: &str,
        source: Source,
        make: impl Future<Output = Result<String, E>>,
    ) -> Result<Arc<str>, E> {
        let source = match source {
            Source::BuiltIn => "own",
            Source::Tika => "tika",
        };
        let path = self.folder.join(format!("{hash}.{TEXT_VERSION}.{source}"));
        let kept = path.clone();
        if let Ok(Some(text)) = blocking(move || Ok(load(&kept))).await {
            return Ok(text);
        }
        let text = Arc::<str>::from(make.await?);
        let (folder, kept, evicts) = (self.folder.clone(), text.clone(), self.is_due(&text));
        let saving = blocking(move || {
            // Evict first, which may free the disk space that is needed.
            if evicts {
                evict(&folder);
            }
            save(&folder, &path, &kept).map_err(|error| error.to_string())
        });
        if let Err(error) = saving.await {
            tracing::warn!("cannot cache a document's text in {}: {error}", self.folder.display());
        }
        Ok(text)
    }

    pub async fn expire(&self) -> Result<(), String> {
        let folder = self.folder.clone();
        blocking(move || {
            evict(&folder);
            Ok(())
        })
        .await
    }

    fn is_due(&self, text: &str) -> bool {
        let added = (text.len() as u64).max(BLOCK_BYTES);
        let added_since_eviction =
            self.bytes_since_eviction.fetch_add(added, Ordering::Relaxed) + added;
        if added_since_eviction > BYTES_BETWEEN_EVICTIONS {
            self.bytes_since_eviction.store(0, Ordering::Relaxed);
        }
        added_since_eviction > BYTES_BETWEEN_EVICTIONS
    }
}

fn load(path: &Path) -> Option<Arc<str>> {
    let file = File::open(path).ok()?;
    let stored = io::read_to_string(&file).ok()?;
    let (hash, text) = stored.split_once('\n')?;
    // Marks the entry as recently used, for eviction.
    let _ = file.set_modified(SystemTime::now());
    (hash == sha256_hex(text.as_bytes())).then(|| text.into())
}

fn save(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    private_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    write!(draft, "{}\n{text}", sha256_hex(text.as_bytes()))?;
    draft.persist(path).map(drop).map_err(io::Error::from)
}

/// Removes entries that have long been unused, and then the least recently used until the rest fit.
fn evict(folder: &Path) {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(BLOCK_BYTES), entry.path()))
    };
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<_> = listing.filter_map(describe).collect();
    entries.sort_unstable();
    let mut total = 0;
    for (used, size, path) in entries.into_iter().rev() {
        total += size;
        if total > MAX_BYTES || used.elapsed().is_ok_and(|unused| unused > MAX_UNUSED) {
            // Another process may have been quicker.
            let _ = fs::remove_file(path);
        }
    }
}
