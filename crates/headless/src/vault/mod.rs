//! The vault that agents' requests go through.

mod gateway;

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

pub(crate) use gateway::ModelGateway;
pub use planck_vault::AuditEntry;
pub(crate) use planck_vault::Proxy;
use planck_vault::{Embedded, Policy};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use crate::config::Config;
pub use crate::config::credentials::{CredentialRule, RuleLayer};
use crate::library::Shelf;
use crate::planck::Core;
use crate::{Error, Planck, stack};

/// After this long a policy is applied again, in case a server has lost it.
const LEASE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Vault(OnceLock<Arc<Keeper>>);

/// Keeps the vault in line with the configuration.
struct Keeper {
    embedded: Embedded,
    api_port: Option<u16>,
    shelf: watch::Receiver<Arc<Shelf>>,
    applied: Mutex<Option<Applied>>,
}

struct Applied {
    config: Arc<Config>,
    proxy: Proxy,
    at: Instant,
}

impl Vault {
    pub fn stop(&self) {
        self.0.get().inspect(|keeper| planck_vault::Vault::stop(&keeper.embedded));
    }
}

impl Core {
    /// Starts the vault at first need, and brings it in line with the configuration.
    pub async fn proxy(&self) -> Result<Proxy, String> {
        self.keeper().proxy(LEASE).await
    }

    /// Which vault is in use, if it answers.
    pub async fn vault_health(&self) -> Result<String, String> {
        let (keeper, config) = (self.keeper(), self.library.current().config.clone());
        keeper.proxy(Duration::ZERO).await?;
        keeper.vault(&config).health().await
    }

    /// Leads all that batteries in a container ask of the internet through the vault, which also
    /// holds the key of their provider of embeddings. Says whether the vault is up.
    pub async fn route_batteries(&self, settings: &mut Value) -> bool {
        let config = self.library.current().config.clone();
        let proxy = match &config.credentials.remote {
            Some(remote) => {
                if !remote.batteries_policy.rules.is_empty() {
                    settings["embeddings"]["api_key"] = Value::Null;
                }
                planck_vault::Vault::apply(&remote.of_batteries, remote.batteries_policy.clone())
                    .await
            }
            None => Err(stack::NO_VAULT.to_owned()),
        };
        settings["way_out"] = json!(proxy);
        proxy.is_ok()
    }

    fn keeper(&self) -> &Keeper {
        self.vault.0.get_or_init(|| {
            let keeper = Arc::new(Keeper {
                embedded: Embedded::new(Some(self.workspace.state_dir().join("audit.jsonl"))),
                api_port: self.host.api_port,
                shelf: self.library.changes(),
                applied: Mutex::default(),
            });
            tokio::spawn(follow(Arc::downgrade(&keeper), self.library.changes()));
            keeper
        })
    }
}

impl Planck {
    /// Up to `limit` of the requests that agents made through the vault, newest first.
    pub async fn audit(&self, limit: usize) -> Result<Vec<AuditEntry>, Error> {
        let config = self.0.library.current().config.clone();
        let mut entries =
            self.0.keeper().vault(&config).audit(limit).await.map_err(Error::Storage)?;
        // agent-vault records paths as they are.
        entries.iter_mut().for_each(|it| it.path = config.credentials.mask(&it.path).into_owned());
        Ok(entries)
    }
}

impl Keeper {
    fn vault<'a>(&'a self, config: &'a Config) -> &'a dyn planck_vault::Vault {
        match &config.credentials.remote {
            Some(remote) => &remote.of_agents,
            None => &self.embedded,
        }
    }

    async fn proxy(&self, lease: Duration) -> Result<Proxy, String> {
        let mut applied = self.applied.lock().await;
        let config = self.shelf.borrow().config.clone();
        if let Some(last) = &*applied {
            if Arc::ptr_eq(&last.config, &config) && last.at.elapsed() < lease {
                return Ok(last.proxy.clone());
            }
            if last.config.credentials.remote.is_none() && config.credentials.remote.is_some() {
                // Commands that still use it would not be told of later changes.
                let mut closed = Policy::default();
                closed.denies_unmatched = true;
                self.vault(&last.config).apply(closed.into()).await?;
            }
        }
        let proxy = self.vault(&config).apply(config.credentials.policy(self.api_port)).await?;
        *applied = Some(Applied { config, proxy: proxy.clone(), at: Instant::now() });
        Ok(proxy)
    }
}

/// For the commands that are running already.
async fn follow(keeper: Weak<Keeper>, mut shelf: watch::Receiver<Arc<Shelf>>) {
    while shelf.changed().await.is_ok()
        && let Some(keeper) = keeper.upgrade()
    {
        let is_in_use = keeper.applied.lock().await.is_some();
        if is_in_use && let Err(problem) = keeper.proxy(Duration::MAX).await {
            tracing::warn!("changed rules are not in force yet: {problem}");
        }
    }
}
