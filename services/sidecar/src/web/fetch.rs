//! `web_fetch`.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use planck_sidecar_kit::{Page, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;
use url::Url;

use super::cache::{self, Fetched};
use super::chromium::Chromium;
use super::content::{Content, content};
use super::download::download;
use super::network::{Network, Route};
use super::readable::{Converter, Readable};
use super::text::shorten;
use super::without_credentials;
use crate::Settings;
use crate::blocking;
use crate::documents::Documents;
use crate::index::Index;

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_AT_ONCE: usize = 8;
const MAX_URL_BYTES: usize = 8_000;
const MAX_TITLE_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    url: String,
    /// Skip the cache
    refresh: Option<bool>,
    /// Keep menus, comments and ads too
    whole: Option<bool>,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Only to continue a cut line
    column: Option<usize>,
}

struct Fetcher {
    route: Arc<Route>,
    index: Arc<Index>,
    documents: Arc<Documents>,
    converter: Converter,
    chromium: Chromium,
    slots: Semaphore,
}

pub fn tool(
    settings: &Settings,
    route: Arc<Route>,
    converter: Converter,
    index: Arc<Index>,
    documents: Arc<Documents>,
) -> Tool {
    let (chromium, slots) = (Chromium::new(settings), Semaphore::new(MAX_AT_ONCE));
    let fetcher = Arc::new(Fetcher { route, index, documents, converter, chromium, slots });
    let description = "Read a web page as Markdown, or a PDF, document, JSON or text at a URL.";
    let tool = Tool::new("web_fetch", description, move |arguments, call| {
        let fetcher = fetcher.clone();
        async move { fetcher.answer(arguments, call.max_bytes).await }
    });
    tool.read_only()
}

impl Fetcher {
    async fn answer(&self, arguments: Arguments, max_bytes: usize) -> Result<String, String> {
        let Arguments { url, refresh, whole, offset, limit, column } = arguments;
        let (url, page) = (parse(&url)?, Page::new(offset, limit, column)?);
        let continues = offset > Some(1) || column > Some(1);
        let whole = whole == Some(true);
        let key = cache::key(&url, &self.route) + if whole { " whole" } else { "" };
        if refresh != Some(true)
            && let Some(kept) = cache::find(&self.index, &key).await
            && kept.private_hosts.iter().all(|entry| self.route.policy.allows(entry))
            && (continues || kept.is_fresh())
        {
            let source = format!("from the cache, {} min old", kept.age() / 60);
            return show(&kept, &source, page, max_bytes);
        }
        let late = format!("it took more than {} s", TIMEOUT.as_secs());
        let network = Arc::new(Network::new(&self.route));
        let fetched = tokio::time::timeout(TIMEOUT, self.fetch(&network, &url, whole))
            .await
            .unwrap_or(Err(late));
        let fetched = Arc::new(fetched.map_err(|problem| {
            let (url, problem) =
                (shorten(without_credentials(&url).as_str(), 200), problem.trim_end_matches('.'));
            format!("Cannot fetch {url}: {problem}.")
        })?);
        if !network.host_log().may_hold_secrets {
            cache::keep(&self.index, &key, fetched.clone()).await;
        }
        show(&fetched, "fetched now", page, max_bytes)
    }

    async fn fetch(
        &self,
        network: &Arc<Network>,
        url: &Url,
        whole: bool,
    ) -> Result<Fetched, String> {
        let _slot = self.slots.acquire().await;
        let download = download(network, url).await?;
        let url = download.url.clone();
        let mut page = Fetched {
            url: without_credentials(&url).into(),
            title: String::new(),
            text: String::new(),
            note: String::new(),
            fetched_at: Timestamp::now(),
            max_age: download.max_age,
            private_hosts: Default::default(),
        };
        let converts_rtf = self.documents.converts_rtf();
        let (content, is_lossy) = blocking(move || content(download, converts_rtf)).await?;
        match content {
            Content::Text(text) => page.text = text,
            Content::Document { name, bytes } => {
                page.text = self.documents.text(&name, bytes).await.map_err(|why| why.reason)?;
            }
            Content::Html(html) => {
                let mut readable = self.converter.convert(&url, html, whole).await?;
                if readable.needs_scripts {
                    readable =
                        self.render(network, &url, whole, &mut page).await.unwrap_or(readable);
                }
                if readable.is_partial {
                    page.note += " Text that looks like menus, comments or ads is left out; \
                        `whole: true` keeps it.";
                }
                page.title = shorten(&readable.title, MAX_TITLE_BYTES);
                page.text = readable.markdown;
            }
        }
        if is_lossy && page.text.contains(char::REPLACEMENT_CHARACTER) {
            page.note +=
                " Some bytes are not valid in the page's charset and are shown as \u{fffd}.";
        }
        Ok(Fetched { private_hosts: network.host_log().allowed, ..page })
    }

    /// Renders the page with Chromium, and notes the outcome in `page`. An incomplete result
    /// expires at once, since its cause may soon be fixed.
    async fn render(
        &self,
        network: &Arc<Network>,
        url: &Url,
        whole: bool,
        page: &mut Fetched,
    ) -> Option<Readable> {
        let rendering = async {
            let (url, html) = self.chromium.render(network, url).await?;
            Ok::<_, String>((self.converter.convert(&url, html, whole).await?, url))
        };
        let rendered = rendering.await;
        page.note = match &rendered {
            Ok((_, url)) => {
                page.url = without_credentials(url).into();
                "Rendered by Chromium.".to_owned()
            }
            Err(problem) => format!("This page seems to need JavaScript, but {problem}."),
        };
        let refused = Vec::from_iter(network.host_log().refused).join(", ");
        if !refused.is_empty() {
            page.note += &format!(" It was refused hosts not in `allow_hosts`: {refused}.");
        }
        if rendered.is_err() || !refused.is_empty() {
            page.max_age = Some(0);
        }
        rendered.ok().map(|(readable, _)| readable)
    }
}

fn parse(text: &str) -> Result<Url, String> {
    if text.len() > MAX_URL_BYTES {
        return Err(format!("`url` is longer than {MAX_URL_BYTES} bytes."));
    }
    let advice = "Give a full address that starts with http:// or https://";
    let mut url = Url::parse(text).map_err(|error| format!("Bad `url`: {error}. {advice}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(format!("Only http and https addresses can be fetched. {advice}"));
    }
    // `#/settings` and `#!settings` choose a page of an application; others only a place in one.
    if !url.fragment().is_some_and(|fragment| fragment.starts_with(['/', '!'])) {
        url.set_fragment(None);
    }
    Ok(url)
}

/// The heading is added after paging, so that line numbers are the same for a cached and a fresh
/// copy.
fn show(fetched: &Fetched, source: &str, page: Page, max_bytes: usize) -> Result<String, String> {
    let room = max_bytes / 6;
    let mut heading = format!("URL: {} ({source})\n", shorten(&fetched.url, room));
    for (label, text) in [("Title", &fetched.title), ("Note", &fetched.note)] {
        if !text.is_empty() {
            heading += &format!("{label}: {}\n", shorten(text, room));
        }
    }
    heading.push('\n');
    let text = page.of(&fetched.text, max_bytes.saturating_sub(heading.len()))?;
    Ok(heading + &text)
}
