//! Keyword search, whichever index does it.

use std::sync::Arc;

use async_trait::async_trait;

use super::passage::Id;
use super::store::Store;
use super::words::Sought;
use crate::blocking;

/// With one more for its version, as many searches as Typesense takes in one request.
pub const MAX_TERMS: usize = 48;
pub const MAX_HITS: usize = 60;
pub const MAX_HITS_PER_SOURCE: usize = 6;
/// What a match in the title counts, beside one in the text.
pub const TITLE_WEIGHT: f32 = 0.7;

#[async_trait]
pub trait Keywords: Send + Sync {
    /// Passages of the last commit that have any of the terms, best first, within the limits above.
    /// An error is a clause that says why this index cannot answer now.
    async fn search(&self, sought: &[Sought]) -> Result<Vec<Id>, String>;
}

#[async_trait]
impl Keywords for Arc<Store> {
    async fn search(&self, sought: &[Sought]) -> Result<Vec<Id>, String> {
        let (store, sought) = (self.clone(), sought.to_vec());
        blocking(move || store.read(|snapshot| snapshot.best(&sought))).await
    }
}
