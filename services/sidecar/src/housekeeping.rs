//! A periodic job that drops expired cache entries. Otherwise a cache drops them only when it is
//! written to.

use std::sync::Arc;

use planck_sidecar_kit::Tool;

use crate::documents::Documents;
use crate::index::Index;

pub fn tools(index: &Arc<Index>, documents: &Arc<Documents>) -> Vec<Tool> {
    let (index, documents) = (index.clone(), documents.clone());
    let expire = move |_| {
        let (index, documents) = (index.clone(), documents.clone());
        async move { documents.expire().await.and(index.expire_pages().await) }
    };
    vec![Tool::housekeeping("expire_caches", expire)]
}
