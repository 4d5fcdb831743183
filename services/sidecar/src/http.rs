//! What every HTTP client of the batteries shares.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Follows no redirect. Building it loads the system's certificates, so do that at first need.
pub fn client() -> ClientBuilder {
    // Fails only if one is installed already, which is as good.
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("planck/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
}

/// The whole body, or `None` as soon as it is known to exceed `max_bytes`.
pub async fn body(mut response: Response, max_bytes: usize) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length().is_some_and(|length| length > max_bytes as u64) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

/// The innermost error, which names the cause and holds no address.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
