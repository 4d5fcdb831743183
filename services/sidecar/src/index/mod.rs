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
pub use passage::{Id, Mark, Passage, Reach, hash};
pub use snapshot::Snapshot;
pub use store::{Load, Store, Writer};
use tokio::time::Instant;

use self::keyword::Keywords;
use self::typesense::Replica;
use self::words::Sought;
use crate::{Settings, blocking};

pub struct Index {
    pub workspace: Arc<Collection>,
    pub sessions: Arc<Collection>,
    pages: Arc<Store>,
}

/// Searchable passages. They are written to tantivy alone, and Typesense follows.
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

    pub async fn expire_pages(&self) -> Result<(), String> {
        let store = self.pages.clone();
        blocking(move || pages::expire(&store)).await
    }
}

impl Collection {
    /// The best passages, with a sentence for the model if Typesense could not answer.
    pub async fn search(&self, sought: &[Sought]) -> Result<(Vec<Id>, Option<String>), String> {
        let note = match &self.replica {
            None => None,
            Some(replica) => match replica.search(sought).await {
                Ok(ids) => return Ok((ids, None)),
                Err(why) => Some(format!("Typesense {why}, so the built-in index answered.")),
            },
        };
        Ok((self.store.search(sought).await?, note))
    }

    /// Has Typesense follow a commit, in the background.
    pub fn changed(&self) {
        self.replica.iter().for_each(Replica::changed);
    }

    /// Waits until Typesense has followed or failed to, or until `deadline`.
    pub async fn followed(&self, deadline: Instant) {
        if let Some(replica) = &self.replica {
            replica.followed(deadline).await;
        }
    }
}
