//! Keeps extracted text on disk, by the hash of the document.
//!
//! A file holds the hash of its text on the first line, so a damaged one is only a miss.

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
/// A sweep lists the whole folder, so it does not follow every entry.
const BYTES_BETWEEN_SWEEPS: u64 = 16 << 20;
const BLOCK_BYTES: u64 = 4096;

/// Each has entries of its own, so that a stand-in's text never hides Tika's.
#[derive(Clone, Copy)]
pub enum Source {
    Own,
    Tika,
}

pub struct Cache {
    folder: PathBuf,
    unswept_bytes: AtomicU64,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, unswept_bytes: AtomicU64::new(BYTES_BETWEEN_SWEEPS) }
    }

    pub async fn get_or_make<E>(
        &self,
        hash: &str,
        source: Source,
        make: impl Future<Output = Result<String, E>>,
    ) -> Result<Arc<str>, E> {
        let source = match source {
            Source::Own => "own",
            Source::Tika => "tika",
        };
        let path = self.folder.join(format!("{hash}.{TEXT_VERSION}.{source}"));
        let kept = path.clone();
        if let Ok(Some(text)) = blocking(move || Ok(load(&kept))).await {
            return Ok(text);
        }
        let text = Arc::<str>::from(make.await?);
        let (folder, kept, sweeps) = (self.folder.clone(), text.clone(), self.is_due(&text));
        let saving = blocking(move || {
            // First, as it may make the room.
            if sweeps {
                sweep(&folder);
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
            sweep(&folder);
            Ok(())
        })
        .await
    }

    fn is_due(&self, text: &str) -> bool {
        let added = (text.len() as u64).max(BLOCK_BYTES);
        let unswept = self.unswept_bytes.fetch_add(added, Ordering::Relaxed) + added;
        if unswept > BYTES_BETWEEN_SWEEPS {
            self.unswept_bytes.store(0, Ordering::Relaxed);
        }
        unswept > BYTES_BETWEEN_SWEEPS
    }
}

fn load(path: &Path) -> Option<Arc<str>> {
    let file = File::open(path).ok()?;
    let stored = io::read_to_string(&file).ok()?;
    let (hash, text) = stored.split_once('\n')?;
    // Marks it as used, for the sweep.
    let _ = file.set_modified(SystemTime::now());
    (hash == sha256_hex(text.as_bytes())).then(|| text.into())
}

fn save(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    private_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    write!(draft, "{}\n{text}", sha256_hex(text.as_bytes()))?;
    draft.persist(path).map(drop).map_err(io::Error::from)
}

/// Removes what has gone unused for long, and what was used longest ago until the rest fits.
fn sweep(folder: &Path) {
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
