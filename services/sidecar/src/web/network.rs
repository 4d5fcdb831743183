//! The way to an address: past the guard, then directly or through the user's proxy.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Mutex;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reqwest::{Client, Proxy};
use url::Url;

use super::guard::{Checked, Guard, Refusal};
use crate::{blocking, http, lock};

const MAX_REFUSALS_KEPT: usize = 3;

/// The network as one call sees it.
pub struct Network {
    guard: Guard,
    proxies: Matcher,
    private: Mutex<Private>,
}

/// The private addresses that a call asked for, each as `host:port`.
#[derive(Clone, Default)]
pub struct Private {
    pub reached: BTreeSet<String>,
    pub refused: BTreeSet<String>,
}

pub enum Route {
    Direct(Vec<SocketAddr>),
    Proxy(Box<Intercept>),
}

impl Network {
    pub fn new(guard: Guard) -> Self {
        Self { guard, proxies: Matcher::from_system(), private: Mutex::default() }
    }

    pub fn private(&self) -> Private {
        lock(&self.private).clone()
    }

    pub async fn route(&self, url: &Url) -> Result<Route, String> {
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host(), url.port_or_known_default())
        else {
            return Err("only http and https addresses can be fetched".to_owned());
        };
        let checked = self.guard.check(&host, port).await;
        let mut private = lock(&self.private);
        match &checked {
            Ok(Checked { is_private: true, .. }) => {
                private.reached.insert(format!("{host}:{port}"));
            }
            Err(Refusal::Private { entry }) if private.refused.len() < MAX_REFUSALS_KEPT => {
                private.refused.insert(entry.clone());
            }
            _ => {}
        }
        let origin = url.origin().ascii_serialization().parse().ok();
        choose(checked, origin.and_then(|origin| self.proxies.intercept(&origin)))
    }

    /// A client for requests to the origin of `url`, and to no other.
    pub async fn client(&self, url: &Url) -> Result<Client, String> {
        let failed = |error: reqwest::Error| http::cause(&error);
        let client = match self.route(url).await? {
            Route::Direct(addresses) => {
                let name = url.host_str().unwrap_or_default();
                let client = http::client().no_proxy().resolve_to_addrs(name, &addresses);
                // Loading the system's certificates takes longer than a local request.
                if url.scheme() == "http" { client.tls_certs_only([]) } else { client }
            }
            Route::Proxy(through) => {
                let mut proxy = Proxy::all(through.uri().to_string()).map_err(failed)?;
                if let Some(login) = through.basic_auth() {
                    proxy = proxy.custom_http_auth(login.clone());
                }
                http::client().proxy(proxy)
            }
        };
        blocking(move || client.build().map_err(failed)).await
    }
}

fn choose(checked: Result<Checked, Refusal>, proxy: Option<Intercept>) -> Result<Route, String> {
    match (checked, proxy) {
        (Ok(Checked { is_private: false, .. }) | Err(Refusal::Unresolved { .. }), Some(proxy)) => {
            match proxy.uri().scheme_str() {
                Some("http" | "https") => Ok(Route::Proxy(Box::new(proxy))),
                _ => Err("the user's proxy is a SOCKS proxy, which is not supported".to_owned()),
            }
        }
        (Ok(checked), _) => Ok(Route::Direct(checked.addresses)),
        (Err(refusal), _) => Err(refusal.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_address_goes_through_the_proxy_if_there_is_one() {
        let public = || Ok(Checked { addresses: Vec::new(), is_private: false });
        let proxies = Matcher::builder().all("http://proxy.invalid").build();
        let proxy = proxies.intercept(&"https://site.invalid".parse().unwrap());
        assert!(matches!(choose(public(), proxy), Ok(Route::Proxy(_))));
        assert!(matches!(choose(public(), None), Ok(Route::Direct(_))));
    }
}
