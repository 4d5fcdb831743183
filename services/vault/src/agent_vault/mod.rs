//! Drives a server of [agent-vault](https://github.com/Infisical/agent-vault), as of its 0.39.1.

mod plan;
mod server;

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use self::plan::Plan;
pub(crate) use self::plan::takes_host;
pub use self::server::AgentVaultServer;
use self::server::OwnerSession;
use crate::{AuditEntry, Policy, Proxy, Rule, Vault};

const LOG_PAGE: usize = 200;

/// One vault on an agent-vault server, with an agent account of the same name. That account may
/// only use the vault's proxy.
pub struct AgentVault {
    server: Arc<AgentVaultServer>,
    name: String,
}

#[derive(Deserialize)]
struct LogPage {
    logs: Vec<LogItem>,
    next_cursor: Option<i64>,
}

#[derive(Deserialize)]
struct LogItem {
    created_at: jiff::Timestamp,
    method: String,
    host: String,
    path: String,
    status: u16,
    credential_keys: Option<Vec<String>>,
    error_code: String,
}

impl AgentVault {
    /// `name` is 3 to 64 characters from `a-z`, `0-9` and `-`. Applying a policy replaces all rules
    /// and secrets of the vault with that name.
    pub fn new(server: Arc<AgentVaultServer>, name: String) -> Self {
        Self { server, name }
    }

    /// The reason that agent-vault cannot take this rule, if there is one. Such a rule is left out.
    pub fn why_unsupported(rule: &Rule) -> Option<&'static str> {
        plan::why_unsupported(rule)
    }

    /// Writes the policy to the server. Denying unmatched hosts is the first step and allowing them
    /// is the last, so a failure halfway never allows more than intended.
    async fn write_policy(&self, owner: &OwnerSession<'_>, policy: &Policy) -> Result<(), String> {
        let (Plan { credentials, services, .. }, vault) = (Plan::of(policy), &self.name);
        owner.create("vaults", json!({"name": vault})).await?;
        let settings = format!("vaults/{vault}/settings");
        let unmatched = |way| json!({"unmatched_host_policy": way});
        if policy.denies_unmatched {
            owner.call(Method::PATCH, &settings, unmatched("deny")).await?;
        }
        let held =
            owner.call(Method::GET, &format!("credentials?vault={vault}"), Value::Null).await?;
        let mut stale = held["keys"].as_array().cloned().unwrap_or_default();
        stale.retain(|key| key.as_str().is_some_and(|key| !credentials.contains_key(key)));
        if !stale.is_empty() {
            owner
                .call(Method::DELETE, "credentials", json!({"vault": vault, "keys": stale}))
                .await?;
        }
        if !credentials.is_empty() {
            let body = json!({"vault": vault, "credentials": credentials});
            owner.call(Method::POST, "credentials", body).await?;
        }
        let path = format!("vaults/{vault}/services");
        owner.call(Method::PUT, &path, json!({"services": services})).await?;
        if !policy.denies_unmatched {
            owner.call(Method::PATCH, &settings, unmatched("passthrough")).await?;
        }
        Ok(())
    }

    /// The agent account's token. The saved one is reused while it works, because a new one would
    /// invalidate the token that other processes are using.
    async fn token(&self, owner: &mut OwnerSession<'_>) -> Result<String, String> {
        let name = &self.name;
        if let Some(token) = owner.saved_token(name)
            && self.server.accepts(&token, name).await?
        {
            return Ok(token);
        }
        let grant = json!({"vault_name": name, "vault_role": "proxy"});
        let agent = json!({"name": name, "role": "no-access", "vaults": [grant]});
        let mut issued = owner.create("agents", agent.clone()).await?;
        if issued.is_none() {
            // The account exists. Deleting it, rather than rotating its token, also removes any
            // other role that it was given.
            owner.call(Method::POST, &format!("agents/{name}/delete"), json!({})).await?;
            issued = owner.create("agents", agent).await?;
        }
        let token = issued.as_ref().and_then(|issued| issued["av_agent_token"].as_str());
        let token = token.ok_or("agent-vault gave no token for its agent")?;
        owner.save_token(name, token)?;
        Ok(token.to_owned())
    }
}

#[async_trait]
impl Vault for AgentVault {
    async fn apply(&self, policy: Arc<Policy>) -> Result<Proxy, String> {
        let mut owner = self.server.log_in().await?;
        let filled = self.write_policy(&owner, &policy).await;
        filled.map_err(|problem| policy.scrubber.mask(&problem).into_owned())?;
        let login = format!("{}:{}", self.token(&mut owner).await?, self.name);
        let (address, name, authority) = self.server.proxy().await?;
        let name = Some(name).filter(|_| !address.ip().is_loopback());
        Ok(Proxy { address, name, login, authority, scrubs: false })
    }

    async fn health(&self) -> Result<String, String> {
        let (address, ..) = self.server.proxy().await?;
        let reached =
            tokio::time::timeout(server::TIMEOUT, tokio::net::TcpStream::connect(address));
        match reached.await {
            Ok(Ok(_)) => Ok(self.server.to_string()),
            _ => Err(format!(
                "agent-vault's proxy does not answer at {address}; check AGENT_VAULT_PROXY"
            )),
        }
    }

    async fn audit(&self, limit: usize) -> Result<Vec<AuditEntry>, String> {
        let owner = self.server.log_in().await?;
        let (mut entries, mut before) = (Vec::new(), Some(0));
        while let Some(cursor) = before.filter(|_| entries.len() < limit) {
            let size = LOG_PAGE.min(limit - entries.len());
            let path = format!("vaults/{}/logs?limit={size}&before={cursor}", self.name);
            let page = owner.call_unless(StatusCode::NOT_FOUND, Method::GET, &path, Value::Null);
            let Some(page) = page.await? else { break };
            let page: LogPage = serde_json::from_value(page)
                .map_err(|error| format!("agent-vault's log is not as expected: {error}"))?;
            before = page.next_cursor.filter(|_| !page.logs.is_empty());
            entries.extend(page.logs.into_iter().map(|item| AuditEntry {
                time: item.created_at,
                method: item.method,
                host: item.host,
                path: item.path,
                status: item.status,
                secrets: item.credential_keys.unwrap_or_default(),
                refusal: Some(item.error_code).filter(|code| !code.is_empty()),
            }));
        }
        Ok(entries)
    }
}
