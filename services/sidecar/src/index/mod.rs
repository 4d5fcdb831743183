//! Keyword indexes: tantivy, and Typesense where there is one.

mod keyword;
mod pages;
mod passage;
mod snapshot;
mod store;
pub mod words;

use std::sync::Arc;

pub use keyword::{Keywords, MAX_HITS, MAX_TERMS};
pub use passage::{Mark, Passage, Reach, hash};
pub use snapshot::Snapshot;
pub use store::{Load, Store, Writer};

use crate::{Settings, blocking};

pub struct Index {
    pub workspace: Arc<Store>,
    pub sessions: Arc<Store>,
    pages: Arc<Store>,
}

impl Index {
    /// Opens nothing yet.
    pub fn new(settings: &Arc<Settings>) -> Arc<Self> {
        let store = |name| Store::new(settings.state_dir.join("index").join(name));
        Arc::new(Self {
            workspace: store("workspace"),
            sessions: store("sessions"),
            pages: store("pages"),
        })
    }

    /// What was last kept in the collection of fetched pages under `url`, unless it has expired.
    pub async fn page(&self, url: &str) -> Result<Option<String>, String> {
        let (store, url) = (self.pages.clone(), url.to_owned());
        blocking(move || pages::get(&store, &url)).await
    }

    /// Replaces what is kept under `url`, and drops the pages that have expired.
    pub async fn keep_page(
        &self,
        url: &str,
        page: String,
        expires: jiff::Timestamp,
    ) -> Result<(), String> {
        let (store, url) = (self.pages.clone(), url.to_owned());
        blocking(move || pages::keep(&store, &url, page, expires)).await
    }
}
