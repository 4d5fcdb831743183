//! Gets the body at an address, through the vault at every redirect.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION};
use url::Url;

use super::network::Network;
use super::text::{decode, shorten, without_tags};
use super::{MAX_PAGE_BYTES, TOO_LARGE, content, without_credentials};
use crate::http;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const ERROR_BODY_BYTES: usize = 16_000;
const ERROR_EXCERPT_BYTES: usize = 400;
const ACCEPTED: &str = "text/markdown, text/html, application/xhtml+xml, */*;q=0.8";

pub struct Download {
    /// Where the redirects ended.
    pub url: Url,
    /// In lower case, with its parameters. Empty if the server gave none.
    pub content_type: String,
    /// For how many seconds the server lets it be reused, if it says.
    pub max_age: Option<i64>,
    pub body: Vec<u8>,
}

pub async fn download(network: &Network, url: &Url) -> Result<Download, String> {
    let late = format!("it did not arrive within {} s. Try again later", TIMEOUT.as_secs());
    tokio::time::timeout(TIMEOUT, follow(network, url.clone())).await.map_err(|_| late)?
}

async fn follow(network: &Network, mut url: Url) -> Result<Download, String> {
    for redirects in 0..=MAX_REDIRECTS {
        let at_this_hop = |problem| match redirects {
            0 => problem,
            _ => format!(
                "it redirects to {}, and {problem}",
                shorten(without_credentials(&url).as_str(), 200)
            ),
        };
        let response = network.get(&url, ACCEPTED).await.map_err(at_this_hop)?;
        let location = header(&response, LOCATION);
        if !response.status().is_redirection() || location.is_empty() {
            return read(response, url.clone()).await.map_err(at_this_hop);
        }
        url = redirected(&url, &location)?;
    }
    Err(format!("it redirects more than {MAX_REDIRECTS} times. It may need cookies or a login"))
}

fn redirected(from: &Url, location: &str) -> Result<Url, String> {
    let bad = |error| format!("it redirects to a bad address ({error})");
    let mut to = without_credentials(from).join(location).map_err(bad)?;
    if to.origin() == from.origin() && to.username().is_empty() {
        // These fail only for an address with no host.
        let _ = to.set_username(from.username()).and(to.set_password(from.password()));
    }
    if to.fragment().is_none() {
        to.set_fragment(from.fragment());
    }
    Ok(to)
}

async fn read(response: Response, url: Url) -> Result<Download, String> {
    let content_type = header(&response, CONTENT_TYPE).to_ascii_lowercase();
    if !response.status().is_success() {
        return Err(failure(response, &content_type).await);
    }
    content::refuse_media(&content_type)?;
    // The client removes this header when it has decompressed the body.
    if let packing @ ("br" | "zstd" | "compress") = header(&response, CONTENT_ENCODING).as_str() {
        return Err(format!("the server compressed it with {packing}, which was not asked for"));
    }
    let max_age = max_age(&header(&response, CACHE_CONTROL).to_ascii_lowercase());
    let broke = |error| format!("the download broke off: {}. Try again", http::cause(&error));
    let body = http::body(response, MAX_PAGE_BYTES).await.map_err(broke)?.ok_or(TOO_LARGE)?;
    Ok(Download { url, content_type, max_age, body })
}

async fn failure(mut response: Response, content_type: &str) -> String {
    let mut body = Vec::new();
    while body.len() < ERROR_BODY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(ERROR_BODY_BYTES);
    let is_html = content_type.contains("html");
    let (text, _) = decode(&body, content_type, is_html);
    let text = if is_html { without_tags(&text) } else { text };
    match shorten(&text, ERROR_EXCERPT_BYTES).as_str() {
        "" => format!("the server answered {}", response.status()),
        excerpt => format!("the server answered {}: \"{excerpt}\"", response.status()),
    }
}

fn max_age(cache_control: &str) -> Option<i64> {
    let ages = cache_control.split(',').filter_map(|directive| match directive.trim() {
        "no-cache" | "no-store" => Some(0),
        other => other.strip_prefix("max-age=")?.parse().ok(),
    });
    ages.min()
}

fn header(response: &Response, name: HeaderName) -> String {
    let value = response.headers().get(name);
    value.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).unwrap_or_default()
}
