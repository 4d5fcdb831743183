//! Reads PDF and office documents as text.

mod cache;
mod child;
mod extract;
mod fault;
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
use self::child::Children;
use self::fault::Fault;
use self::kind::Kind;
use self::tika::{Miss, Tika};
use crate::helper::Helper;
use crate::{Settings, blocking, lock, sha256_hex};

/// As for an upload, so that whatever can be attached can be read.
pub const MAX_DOCUMENT_BYTES: usize = 100 << 20;
/// Raise it when a document's text changes. What was cached or indexed before is then made anew.
pub const TEXT_VERSION: u64 = 4;
/// A longer text is cut, and says so.
const MAX_TEXT_BYTES: usize = 20_000_000;

pub struct Documents {
    cache: Cache,
    children: Children,
    tika: Option<Tika>,
    /// By the hash of the content, so that calls for the same one share the work.
    under_way: Mutex<HashMap<String, Weak<OnceCell<Reading>>>>,
}

#[derive(Debug)]
pub struct Unreadable {
    /// A clause that follows "Cannot read `name`: ".
    pub reason: String,
    /// The fault is in the document, so another try would end the same way.
    pub lasting: bool,
}

#[derive(Clone)]
struct Reading {
    text: Result<Arc<str>, Fault>,
    /// Why the text is not Tika's, though there is a Tika.
    tika_miss: Option<Miss>,
}

impl Documents {
    pub fn new(settings: &Arc<Settings>, helper: &Helper) -> Arc<Self> {
        Arc::new(Self {
            cache: Cache::new(settings.state_dir.join("documents")),
            children: Children::new(helper),
            tika: settings.tika_url.as_deref().map(Tika::new),
            under_way: Mutex::default(),
        })
    }

    pub async fn expire(&self) -> Result<(), String> {
        self.cache.expire().await
    }

    /// Whether the indexer should take a file of this name for a document.
    pub fn is_indexed(&self, path: &Path) -> bool {
        Kind::by_name(path).is_some_and(|kind| self.takes(kind))
    }

    /// The text of the document `content`, whose file is called `name`.
    pub async fn text(&self, name: &str, content: Vec<u8>) -> Result<String, Unreadable> {
        let Reading { text, tika_miss } = self.read(name, content).await;
        text.map(|text| text.to_string()).map_err(|fault| fault.explain(tika_miss.as_ref()))
    }

    /// Without Tika, RTF is the text file that it also is.
    pub fn converts_rtf(&self) -> bool {
        self.tika.is_some()
    }

    fn takes(&self, kind: Kind) -> bool {
        kind != Kind::Rtf || self.converts_rtf()
    }

    async fn read(&self, name: &str, content: Vec<u8>) -> Reading {
        let failed = |fault| Reading { text: Err(fault), tika_miss: None };
        if content.len() > MAX_DOCUMENT_BYTES {
            return failed(Fault::TooLarge);
        }
        let Some(kind) = Kind::of(&content, Path::new(name)) else {
            return failed(Fault::NotADocument);
        };
        let content = Bytes::from(content);
        let hashed = content.clone();
        let Ok(hash) = blocking(move || Ok(sha256_hex(&hashed))).await else {
            return failed(Fault::Stopped("it could not be hashed".to_owned()));
        };
        let shared = self.share(&hash);
        shared.get_or_init(|| self.convert(name, kind, &hash, content)).await.clone()
    }

    fn share(&self, hash: &str) -> Arc<OnceCell<Reading>> {
        let mut under_way = lock(&self.under_way);
        under_way.retain(|_, work| work.strong_count() > 0);
        let work = under_way.get(hash).and_then(Weak::upgrade).unwrap_or_default();
        under_way.insert(hash.to_owned(), Arc::downgrade(&work));
        work
    }

    async fn convert(&self, name: &str, kind: Kind, hash: &str, content: Bytes) -> Reading {
        let mut tika_miss = None;
        if let Some(tika) = &self.tika {
            let asking = tika.text(name, content.clone(), &self.children);
            match self.cache.get_or_make(hash, Source::Tika, asking).await {
                Ok(text) => return Reading { text: Ok(text), tika_miss },
                Err(miss) => tika_miss = Some(miss),
            }
        }
        let extracting = self.children.extract(kind.job(), &content);
        Reading { text: self.cache.get_or_make(hash, Source::Own, extracting).await, tika_miss }
    }
}
