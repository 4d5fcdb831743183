//! `web_fetch` and `search_web`.

mod cache;
mod chromium;
pub mod content;
mod download;
mod fetch;
mod ipv6;
mod network;
pub mod readable;
mod searxng;
mod text;

use std::sync::Arc;

use planck_sidecar_kit::Tool;
pub use readable::run_helper;
use url::Url;

use self::network::Route;
use self::readable::Converter;
use crate::Settings;
use crate::documents::Documents;
use crate::helper::Helper;
use crate::index::Index;

const MAX_PAGE_BYTES: usize = 10 << 20;
const TOO_LARGE: &str = "it is larger than 10 MB, the limit for a fetched page";
/// Text can outgrow its page: links become absolute, and JSON is indented.
const MAX_TEXT_BYTES: usize = 3 * MAX_PAGE_BYTES;

pub fn tools(
    settings: &Arc<Settings>,
    helper: &Helper,
    index: &Arc<Index>,
    documents: &Arc<Documents>,
) -> Vec<Tool> {
    let route = Route::for_agents(settings);
    let fetch =
        fetch::tool(settings, route, Converter::new(helper), index.clone(), documents.clone());
    searxng::tool(settings).into_iter().chain([fetch]).collect()
}

/// `url` without its credentials.
fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for an address that can have none.
    let _ = url.set_username("").and(url.set_password(None));
    url
}
