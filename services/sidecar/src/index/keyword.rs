//! Keyword search, whichever index does it.

use std::sync::Arc;

use async_trait::async_trait;

use super::passage::Id;
use super::store::Store;
use super::words::QueryTerm;
use crate::blocking;

/// Typesense takes a limited number of searches in one request: one for each term, and one for the
/// version.
pub const MAX_TERMS: usize = 48;
pub const MAX_HITS: usize = 60;
pub const MAX_HITS_PER_SOURCE: usize = 6;
/// The weight of a match in the title, relative to one in the text.
pub const TITLE_WEIGHT: f32 = 0.7;

#[async_trait]
pub trait KeywordSearch: Send + Sync {
    /// Passages of the last commit that have any of the terms, best first, within the limits above.
    /// An error is a clause that says why this index cannot answer now.
    async fn search(&self, query_terms: &[QueryTerm]) -> Result<Vec<Id>, String>;
}

#[async_trait]
impl KeywordSearch for Arc<Store> {
    async fn search(&self, query_terms: &[QueryTerm]) -> Result<Vec<Id>, String> {
        let (store, query_terms) = (self.clone(), query_terms.to_vec());
        blocking(move || store.read(|snapshot| snapshot.best(&query_terms))).await
    }
}
