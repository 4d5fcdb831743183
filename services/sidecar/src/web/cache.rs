//! Fetched pages, as they are kept in the index. A failure here costs only another fetch.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use url::Url;

use super::network::Route;
use super::without_credentials;
use crate::documents::TEXT_VERSION;
use crate::index::Index;
use crate::{blocking, sha256_hex};

const LIFETIME: SignedDuration = SignedDuration::from_hours(1);
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Fetched {
    /// Where it came from in the end, without credentials.
    pub url: String,
    pub title: String,
    pub text: String,
    /// Sentences for the model about how the page was read.
    pub note: String,
    pub fetched_at: Timestamp,
    /// After this many seconds, the copy is used only to continue paging.
    pub max_age: Option<i64>,
    /// The entries of `allow_hosts` that were contacted for this page, each as `host:port`.
    pub private_hosts: BTreeSet<String>,
}

impl Fetched {
    /// In seconds.
    pub fn age(&self) -> i64 {
        Timestamp::now().duration_since(self.fetched_at).as_secs().max(0)
    }

    pub fn is_fresh(&self) -> bool {
        self.max_age.is_none_or(|max_age| self.age() < max_age)
    }
}

pub async fn find(index: &Index, key: &str) -> Option<Fetched> {
    let kept = timeout(TIMEOUT, index.page(key)).await.ok()?;
    let kept = kept.inspect_err(|error| tracing::warn!("the page cache: {error}")).ok()??;
    blocking(move || serde_json::from_str(&kept).map_err(|error| error.to_string())).await.ok()
}

pub async fn keep(index: &Index, key: &str, page: Arc<Fetched>) {
    let keeping = async {
        let expires = page.fetched_at + LIFETIME;
        let json = move || serde_json::to_string(&page).map_err(|error| error.to_string());
        index.keep_page(key, blocking(json).await?, expires).await
    };
    if let Err(error) = timeout(TIMEOUT, keeping).await.unwrap_or(Err("no answer".to_owned())) {
        tracing::warn!("the page cache: {error}");
    }
}

/// The cache key. It includes a hash of any login, whether the host has a credential rule, whether
/// unmatched hosts are denied, and the extractors' version. A change in any of them fetches the
/// page again.
pub fn key(url: &Url, route: &Route) -> String {
    let bare = without_credentials(url);
    let login = (bare != *url).then(|| sha256_hex(url.as_str().as_bytes()));
    let ruled = route.has_rule(url).then(|| "ruled".to_owned());
    let denying = route.policy.denies_unmatched.then(|| "denying".to_owned());
    let words = [Some(bare.into()), Some(TEXT_VERSION.to_string()), login, ruled, denying];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}
