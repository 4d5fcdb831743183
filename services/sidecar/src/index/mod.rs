//! Keyword indexes: tantivy, and Typesense where there is one.

use std::sync::Arc;

use crate::Settings;

pub struct Index;

impl Index {
    /// Opens nothing yet.
    pub fn new(_settings: &Arc<Settings>) -> Arc<Self> {
        Arc::new(Self)
    }

    /// What was last kept in the collection of fetched pages under `url`, unless it has expired.
    pub async fn page(&self, _url: &str) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// Replaces what is kept under `url`, and drops the pages that have expired.
    pub async fn keep_page(
        &self,
        _url: &str,
        _page: String,
        _expires: jiff::Timestamp,
    ) -> Result<(), String> {
        Ok(())
    }
}
