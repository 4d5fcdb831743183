//! Reads PDF and office documents as text.

mod cache;
mod child;
mod error;
pub mod extract;
mod kind;
mod open;
mod read;
mod tika;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

pub use extract::run_helper;
pub use read::tools;
use tokio::sync::OnceCell;
use tokio_util::bytes::Bytes;

use self::cache::{Cache, Source};
use self::child::ExtractorPool;
use self::error::ExtractError;
use self::kind::Kind;
use self::tika::{Tika, TikaFailure};
use crate::helper::Helper;
use crate::{Settings, blocking, lock, sha256_hex};

/// The same limit as for uploads, so that any attachment can be read.
pub const MAX_DOCUMENT_BYTES: usize = 100 << 20;
/// Raise it whenever an extractor's output changes. Cached and indexed texts are then made again.
pub const TEXT_VERSION: u64 = 6;
/// A longer text is cut, and says so.
const MAX_TEXT_BYTES: usize = 20_000_000;

pub struct Documents {
    cache: Cache,
    extractors: ExtractorPool,
    tika: Option<Tika>,
    /// Running extractions by the hash of their content, so that calls for the same document share
    /// one.
    in_progress: Mutex<HashMap<String, Weak<OnceCell<Extraction>>>>,
}

#[derive(Debug)]
pub struct Unreadable {
    /// A clause that follows "Cannot read `name`: ".
    pub reason: String,
    /// The problem is in the document, so trying again would not help.
    pub is_permanent: bool,
}

#[derive(Clone)]
struct Extraction {
    text: Result<Arc<str>, ExtractError>,
    /// Why Tika gave no text, if a Tika server is configured.
    tika_failure: Option<TikaFailure>,
}

impl Documents {
    pub fn new(settings: &Arc<Settings>, helper: &Helper) -> Arc<Self> {
        Arc::new(Self {
            cache: Cache::new(settings.state_dir.join("documents")),
            extractors: ExtractorPool::new(helper),
            tika: settings.tika_url.as_deref().map(Tika::new),
            in_progress: Mutex::default(),
        })
    }

    pub async fn expire(&self) -> Result<(), String> {
        self.cache.expire().await
    }

    /// Whether the indexer should take a file of this name for a document.
    pub fn is_indexed(&self, path: &Path) -> bool {
        Kind::by_name(path).is_some_and(|kind| self.can_convert(kind))
    }

    /// The text of the document `content`, whose file is called `name`.
    pub async fn text(&self, name: &str, content: Vec<u8>) -> Result<String, Unreadable> {
        let Extraction { text, tika_failure } = self.read(name, content).await;
        text.map(|text| text.to_string()).map_err(|error| error.explain(tika_failure.as_ref()))
    }

    /// Without Tika, an RTF file is read as plain text.
    pub fn converts_rtf(&self) -> bool {
        self.tika.is_some()
    }

    fn can_convert(&self, kind: Kind) -> bool {
        kind != Kind::Rtf || self.converts_rtf()
    }

    async fn read(&self, name: &str, content: Vec<u8>) -> Extraction {
        let failed = |error| Extraction { text: Err(error), tika_failure: None };
        if content.len() > MAX_DOCUMENT_BYTES {
            return failed(ExtractError::TooLarge);
        }
        let Some(kind) = Kind::of(&content, Path::new(name)) else {
            return failed(ExtractError::NotADocument);
        };
        let content = Bytes::from(content);
        let hashed = content.clone();
        let Ok(hash) = blocking(move || Ok(sha256_hex(&hashed))).await else {
            return failed(ExtractError::Stopped("it could not be hashed".to_owned()));
        };
        let shared = self.share(&hash);
        shared.get_or_init(|| self.convert(name, kind, &hash, content)).await.clone()
    }

    fn share(&self, hash: &str) -> Arc<OnceCell<Extraction>> {
        let mut in_progress = lock(&self.in_progress);
        in_progress.retain(|_, work| work.strong_count() > 0);
        let work = in_progress.get(hash).and_then(Weak::upgrade).unwrap_or_default();
        in_progress.insert(hash.to_owned(), Arc::downgrade(&work));
        work
    }

    async fn convert(&self, name: &str, kind: Kind, hash: &str, content: Bytes) -> Extraction {
        let mut tika_failure = None;
        if let Some(tika) = &self.tika {
            let asking = tika.text(name, content.clone(), &self.extractors);
            match self.cache.get_or_make(hash, Source::Tika, asking).await {
                Ok(text) => return Extraction { text: Ok(text), tika_failure },
                Err(failure) => tika_failure = Some(failure),
            }
        }
        let extracting = self.extractors.extract(kind.job(), &content);
        Extraction {
            text: self.cache.get_or_make(hash, Source::BuiltIn, extracting).await,
            tika_failure,
        }
    }
}
