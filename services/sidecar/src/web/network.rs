//! Sends requests through the harness's vault. Without one, they go through an embedded vault that
//! has no secrets and only blocks addresses.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use planck_vault::{Embedded, HostPattern, Policy, Proxy, REFUSAL_HEADER, Vault};
use reqwest::header::{ACCEPT, HeaderMap};
use reqwest::{Client, Response};
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::ipv6;
use crate::{Settings, blocking, http, lock};

const MAX_REFUSALS_KEPT: usize = 3;

/// The proxy, policy and HTTP clients that all calls share.
pub struct Route {
    given: Option<Result<Proxy, String>>,
    own: Embedded,
    pub policy: Arc<Policy>,
    /// The hosts to which the vault sends a credential.
    ruled_hosts: Vec<HostPattern>,
    /// For HTTP and for HTTPS.
    clients: [OnceCell<Client>; 2],
}

/// The network as one call sees it.
pub struct Network {
    pub route: Arc<Route>,
    host_log: Mutex<HostLog>,
}

/// The hosts that one call has contacted, each as `host:port`.
#[derive(Clone, Default)]
pub struct HostLog {
    /// The hosts that are in `allow_hosts`.
    pub allowed: BTreeSet<String>,
    /// The hosts that were refused because they are not in `allow_hosts`.
    pub refused: BTreeSet<String>,
    /// A credential went through a vault that does not scrub replies.
    pub may_hold_secrets: bool,
}

impl Route {
    pub fn for_agents(settings: &Settings) -> Arc<Self> {
        let mut policy = Policy::default();
        policy.allow_hosts.clone_from(&settings.allow_hosts);
        policy.denies_unmatched = settings.denies_unmatched;
        let ruled = settings.ruled_hosts.iter().flat_map(|host| HostPattern::parse(host));
        Self::new(settings.proxy.clone(), policy, ruled.collect())
    }

    /// A route to a server that the user configured, which may therefore be private.
    pub fn to_server(host: Option<&str>) -> Arc<Self> {
        let mut policy = Policy::default();
        policy.allow_hosts.extend(host.map(str::to_owned));
        Self::new(None, policy, Vec::new())
    }

    fn new(
        given: Option<Result<Proxy, String>>,
        policy: Policy,
        ruled_hosts: Vec<HostPattern>,
    ) -> Arc<Self> {
        let (own, policy) = (Embedded::new(None), Arc::new(policy));
        Arc::new(Self { given, own, policy, ruled_hosts, clients: Default::default() })
    }

    pub async fn proxy(&self) -> Result<Proxy, String> {
        match &self.given {
            Some(given) => given.clone(),
            None => self.own.apply(self.policy.clone()).await,
        }
    }

    pub fn has_rule(&self, url: &Url) -> bool {
        let place = url.host_str().zip(url.port_or_known_default());
        place.is_some_and(|(host, port)| self.ruled_hosts.iter().any(|it| it.covers(host, port)))
    }

    async fn get(&self, url: &Url, accepted: &str) -> Result<Response, String> {
        let is_secure = url.scheme() == "https";
        let client = self.client(is_secure).await?;
        let request = client.get(url.clone()).header(ACCEPT, accepted).build();
        let request = request.map_err(|error| self.explain(&error))?;
        match url.host() {
            Some(Host::Ipv6(address)) if is_secure => {
                let sent = ipv6::send(&self.proxy().await?, address, request).await;
                sent.map_err(|error| format!("the request failed: {}", http::cause(&*error)))
            }
            _ => client.execute(request).await.map_err(|error| self.explain(&error)),
        }
    }

    /// The only connection that is made from here is to the vault, so the site is not to blame.
    fn explain(&self, error: &reqwest::Error) -> String {
        let (cause, given) = (http::cause(error), self.given.iter().flatten().next());
        match given.and_then(|proxy| proxy.name.as_deref()) {
            Some(name) if error.is_connect() => {
                format!("the vault at {name} is down or did not take the request: {cause}")
            }
            _ => format!("the request failed: {cause}"),
        }
    }

    async fn client(&self, is_secure: bool) -> Result<&Client, String> {
        let build = async || {
            let proxy = self.proxy().await?;
            blocking(move || client(&proxy, is_secure).map_err(|error| http::cause(&error))).await
        };
        self.clients[usize::from(is_secure)].get_or_try_init(build).await
    }
}

fn client(proxy: &Proxy, is_secure: bool) -> reqwest::Result<Client> {
    let client = http::through(proxy, is_secure)?.pool_max_idle_per_host(0);
    // The vault's own timeout is shorter, and gives a better message.
    client.connect_timeout(std::time::Duration::from_secs(25)).build()
}

impl Network {
    pub fn new(route: &Arc<Route>) -> Self {
        Self { route: route.clone(), host_log: Mutex::default() }
    }

    pub fn host_log(&self) -> HostLog {
        lock(&self.host_log).clone()
    }

    pub async fn get(&self, url: &Url, accepted: &str) -> Result<Response, String> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err("only http and https addresses can be fetched".to_owned());
        }
        let response = self.route.get(url, accepted).await?;
        if self.record_response(url, response.headers()) {
            return Ok(response);
        }
        let reason = response.text().await.map_err(|error| http::cause(&error))?;
        Err(reason
            .split_once(": ")
            .map_or(&*reason, |(_, it)| it)
            .trim_end_matches(['.', '\n'])
            .into())
    }

    /// Records a response from `url` in the host log. Returns whether the vault let the request
    /// through.
    pub fn record_response(&self, url: &Url, answer: &HeaderMap) -> bool {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        let (entry, mut host_log) =
            (format!("{host}:{}", port.unwrap_or_default()), lock(&self.host_log));
        let refusal = answer.get(REFUSAL_HEADER);
        let scrubs = self.route.given.iter().flatten().all(|proxy| proxy.scrubs);
        host_log.may_hold_secrets |= !scrubs && self.route.has_rule(url);
        match refusal {
            None if self.route.policy.allows(&entry) => host_log.allowed.insert(entry),
            Some(kind) if kind == "unlisted" && host_log.refused.len() < MAX_REFUSALS_KEPT => {
                host_log.refused.insert(entry)
            }
            _ => false,
        };
        refusal.is_none()
    }
}
