//! What every HTTP client of the batteries shares.

use std::time::Duration;

pub use planck_protocol::failure::cause;
use planck_vault::Proxy;
use reqwest::{Certificate, Client, ClientBuilder, Response};

pub const USER_AGENT: &str = concat!("planck/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The route of the batteries' own requests to the internet. It is direct, except in a container:
/// there it is a vault's proxy, or the reason that the vault is down.
#[derive(Clone, Default)]
pub struct WayOut(pub Option<Result<Proxy, String>>);

impl WayOut {
    pub fn client(&self) -> Result<ClientBuilder, String> {
        let Some(proxy) = self.0.clone().transpose()? else { return Ok(client()) };
        through(&proxy, true).map_err(|error| cause(&error))
    }
}

pub fn through(proxy: &Proxy, is_secure: bool) -> reqwest::Result<ClientBuilder> {
    let client = client().proxy(reqwest::Proxy::all(proxy.url())?);
    Ok(match is_secure {
        true => client.tls_certs_merge(Certificate::from_pem_bundle(proxy.authority.as_bytes())?),
        // Loading the system's certificates takes longer than a local request.
        false => client.tls_certs_only([]),
    })
}

/// A client that follows no redirects. Building it loads the system's certificates, so build it
/// only when it is first needed.
pub fn client() -> ClientBuilder {
    // This fails only if a provider is already installed, which is fine.
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(USER_AGENT)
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
