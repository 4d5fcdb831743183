//! Keyword indexes: tantivy, and Typesense where there is one.

mod keyword;
mod pages;
mod passage;
mod snapshot;
mod store;
mod typesense;
pub mod words;

use std::sync::Arc;

pub use keyword::{MAX_HITS, MAX_TERMS};
pub use passage::{Id, Passage, Revision, SearchableBy, hash};
pub use snapshot::Snapshot;
pub use store::{Load, Store, Writer};
use tokio::time::Instant;

use self::keyword::KeywordSearch;
use self::typesense::Replica;
use self::words::QueryTerm;
use crate::{Settings, blocking};

pub struct Index {
    pub workspace: Arc<Collection>,
    pub sessions: Arc<Collection>,
    pages: Arc<Store>,
}

/// A set of searchable passages. They are written to tantivy, and copied from there to Typesense.
pub struct Collection {
    pub name: &'static str,
    pub store: Arc<Store>,
    replica: Option<Replica>,
}

impl Index {
    /// Opens nothing yet.
    pub fn new(settings: &Arc<Settings>) -> Arc<Self> {
        let store = |name| Store::new(settings.state_dir.join("index").join(name));
        let collection = |name| {
            let store = store(name);
            let replica = Replica::new(settings, name, &store);
            Arc::new(Collection { name, store, replica })
        };
        Arc::new(Self {
            workspace: collection("workspace"),
            sessions: collection("sessions"),
            pages: store("pages"),
        })
    }

    /// The cached page for `url`, unless it has expired.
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

    pub async fn expire_pages(&self) -> Result<(), String> {
        let store = self.pages.clone();
        blocking(move || pages::expire(&store)).await
    }
}

impl Collection {
    /// The best passages, with a sentence for the model if Typesense could not answer.
    pub async fn search(
        &self,
        query_terms: &[QueryTerm],
    ) -> Result<(Vec<Id>, Option<String>), String> {
        let note = match &self.replica {
            None => None,
            Some(replica) => match replica.search(query_terms).await {
                Ok(ids) => return Ok((ids, None)),
                Err(why) => Some(format!("Typesense {why}, so the built-in index answered.")),
            },
        };
        Ok((self.store.search(query_terms).await?, note))
    }

    /// Starts copying the latest commit to Typesense, in the background.
    pub fn changed(&self) {
        self.replica.iter().for_each(Replica::changed);
    }

    /// Waits until Typesense has the latest commit, the copy has failed, or `deadline` has passed.
    pub async fn wait_until_synced(&self, deadline: Instant) {
        if let Some(replica) = &self.replica {
            replica.wait_until_synced(deadline).await;
        }
    }
}
