//! The vault that agents' requests go through.

use std::sync::{Arc, OnceLock, Weak};

pub use planck_vault::AuditEntry;
pub(crate) use planck_vault::Proxy;
use planck_vault::{Embedded, Vault as _};
use tokio::sync::{Mutex, watch};

use crate::config::Config;
pub use crate::config::credentials::{CredentialRule, RuleLayer};
use crate::library::Shelf;
use crate::planck::Core;
use crate::{Error, Planck};

#[derive(Default)]
pub(crate) struct Vault(OnceLock<Arc<Keeper>>);

/// Keeps the vault in line with the configuration.
struct Keeper {
    embedded: Embedded,
    api_port: Option<u16>,
    shelf: watch::Receiver<Arc<Shelf>>,
    applied: Mutex<Option<(Arc<Config>, Proxy)>>,
}

impl Vault {
    pub fn stop(&self) {
        self.0.get().inspect(|keeper| keeper.embedded.stop());
    }
}

impl Core {
    /// Starts the vault at first need, and brings it in line with the configuration.
    pub async fn proxy(&self) -> Result<Proxy, String> {
        self.keeper().proxy().await
    }

    /// Which vault is in use, if it answers.
    pub async fn vault_health(&self) -> Result<String, String> {
        self.proxy().await?;
        self.keeper().embedded.health().await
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
        self.0.keeper().embedded.audit(limit).await.map_err(Error::Storage)
    }
}

impl Keeper {
    async fn proxy(&self) -> Result<Proxy, String> {
        let mut applied = self.applied.lock().await;
        let config = self.shelf.borrow().config.clone();
        if let Some((_, proxy)) = applied.as_ref().filter(|(known, _)| Arc::ptr_eq(known, &config))
        {
            return Ok(proxy.clone());
        }
        let proxy = self.embedded.apply(config.credentials.policy(self.api_port)).await?;
        *applied = Some((config, proxy.clone()));
        Ok(proxy)
    }
}

/// For the commands that are running already.
async fn follow(keeper: Weak<Keeper>, mut shelf: watch::Receiver<Arc<Shelf>>) {
    while shelf.changed().await.is_ok()
        && let Some(keeper) = keeper.upgrade()
    {
        let is_in_use = keeper.applied.lock().await.is_some();
        if is_in_use && let Err(problem) = keeper.proxy().await {
            tracing::warn!("changed rules are not in force yet: {problem}");
        }
    }
}
