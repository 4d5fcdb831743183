//! Takes model requests through a vault that only this process can use, so that no command can spend.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::BoxFuture;
use planck_ai::Gateway;
use planck_vault::{AgentVault, Policy, Proxy, Vault};
use reqwest::{Certificate, Client, ClientBuilder, Response, StatusCode};

use crate::lock;

pub(crate) struct ModelGateway {
    vault: AgentVault,
    policy: Arc<Policy>,
    client: Mutex<Option<Client>>,
    /// Held during set-up, so that agents starting together set the gateway up only once.
    setting_up: tokio::sync::Mutex<()>,
}

impl ModelGateway {
    pub fn new(vault: AgentVault, policy: Policy) -> Self {
        Self {
            vault,
            policy: Arc::new(policy),
            client: Mutex::default(),
            setting_up: tokio::sync::Mutex::default(),
        }
    }
}

impl Gateway for ModelGateway {
    fn client(&self, builder: fn() -> ClientBuilder) -> BoxFuture<'_, Result<Client, String>> {
        async move {
            let _lock = self.setting_up.lock().await;
            if let Some(client) = lock(&self.client).clone() {
                return Ok(client);
            }
            let proxy = self.vault.apply(self.policy.clone()).await?;
            let client = through(&proxy, builder());
            let client =
                client.map_err(|error| format!("agent-vault's proxy: {}", error.without_url()))?;
            Ok(lock(&self.client).insert(client).clone())
        }
        .boxed()
    }

    /// Drops the client after a proxy error, so that the next request sets it up again. The server
    /// may have lost its data, or another process may have replaced its providers.
    fn may_be_at_fault(&self, response: Option<&Response>) -> bool {
        let is_ours = response.is_none_or(|response| {
            response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
                || response.headers().contains_key("x-agent-vault-proxy-error")
        });
        lock(&self.client).take_if(|_| is_ours);
        is_ours
    }
}

fn through(proxy: &Proxy, builder: ClientBuilder) -> reqwest::Result<Client> {
    let authority = Certificate::from_pem_bundle(proxy.authority.as_bytes())?;
    builder.proxy(reqwest::Proxy::all(proxy.url())?).tls_certs_only(authority).build()
}
