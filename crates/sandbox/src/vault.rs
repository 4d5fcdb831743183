//! The credential proxy that agents' requests go through: the embedded one, or agent-vault.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use planck_config::{Config, ConfigSnapshot, Error, Project, Workspace, private};
use planck_protocol::batteries::{BatterySettings, Proxy};
use planck_vault::{AuditEntry, Embedded, Policy, Vault as Service};
use tokio::sync::{Mutex, watch};

use crate::refusals::Refusals;

/// After this long a policy is applied again, in case a server has lost it.
const LEASE: Duration = Duration::from_secs(60);
const PAUSE_BETWEEN_CLAIMS: Duration = Duration::from_secs(2);
const NO_VAULT: &str =
    "the stack needs AGENT_VAULT_URL, as the other containers cannot reach the embedded proxy";

/// Starts the proxy at first need, and keeps its rules in line with the configuration.
pub struct Vault {
    pub(crate) project: Arc<Project>,
    pub(crate) embedded: Embedded,
    /// The harness's own port, which agents must not reach.
    pub(crate) api_port: Option<u16>,
    pub(crate) refusals: std::sync::Mutex<Refusals>,
    applied: Mutex<Option<Applied>>,
}

struct Applied {
    config: Arc<Config>,
    proxy: Proxy,
    at: Instant,
}

impl Vault {
    pub fn new(project: Arc<Project>, api_port: Option<u16>) -> Arc<Self> {
        let embedded = Embedded::new(Some(project.workspace.state_dir().join("audit.jsonl")));
        let changes = project.changes();
        let (refusals, applied) = Default::default();
        let vault = Arc::new(Self { project, embedded, api_port, refusals, applied });
        tokio::spawn(apply_changes(Arc::downgrade(&vault), changes));
        vault
    }

    /// How to reach the proxy, which has the current rules.
    pub async fn proxy(&self) -> Result<Proxy, String> {
        self.apply(LEASE).await
    }

    /// Which vault is in use, if it answers.
    pub async fn health(&self) -> Result<String, String> {
        self.apply(Duration::ZERO).await?;
        self.service(&self.project.config()).health().await
    }

    /// Up to `limit` of the requests that agents have made, newest first.
    pub async fn audit(&self, limit: usize) -> Result<Vec<AuditEntry>, Error> {
        let config = self.project.config();
        let mut entries = self.service(&config).audit(limit).await.map_err(Error::Storage)?;
        // agent-vault records paths as they are.
        entries.iter_mut().for_each(|it| it.path = config.credentials.mask(&it.path).into_owned());
        Ok(entries)
    }

    /// Routes the batteries' container through the vault, which then also holds the embedding
    /// provider's key. Returns whether the vault is up.
    pub async fn route_batteries(&self, settings: &mut BatterySettings) -> bool {
        let proxy = match &self.project.config().credentials.remote {
            Some(remote) => {
                if !remote.batteries_policy.rules.is_empty() {
                    settings.embeddings.remove_key();
                }
                remote.of_batteries.apply(remote.batteries_policy.clone()).await
            }
            None => Err(NO_VAULT.to_owned()),
        };
        settings.internet_proxy.insert(proxy).is_ok()
    }

    /// Tells an agent with these tools for which hosts the proxy adds credentials.
    pub fn instructions(&self, tools: &[&str]) -> Option<String> {
        let config = self.project.config();
        let hosts: Vec<_> = config.credentials.rules().iter().map(|rule| &*rule.host).collect();
        let makes_requests = tools.contains(&"bash") || tools.contains(&"web_fetch");
        (!hosts.is_empty() && makes_requests).then(|| {
            format!("A proxy adds the user's credentials to your requests to: {}", hosts.join(", "))
        })
    }

    pub fn stop(&self) {
        self.embedded.stop();
    }

    /// Whoever registers first owns agent-vault, and commands can reach its API. So no command may
    /// run until Planck owns it. A vault that was claimed and is now down is assumed to still be
    /// Planck's.
    pub(crate) async fn require_claimed(&self) -> Result<(), String> {
        let (workspace, config) = (&self.project.workspace, self.project.config());
        let vault = &config.credentials.remote.as_ref().ok_or(NO_VAULT)?.of_agents;
        let Err(problem) = self.proxy().await else {
            return note_claim(workspace).map_err(|error| error.to_string());
        };
        match claim_file(workspace).exists() && vault.health().await.is_err() {
            true => Ok(()),
            false => Err(format!("it takes no call until the vault is Planck's: {problem}")),
        }
    }

    fn service<'a>(&'a self, config: &'a Config) -> &'a dyn Service {
        match &config.credentials.remote {
            Some(remote) => &remote.of_agents,
            None => &self.embedded,
        }
    }

    /// Applies the current rules, unless that was done less than `lease` ago.
    pub(crate) async fn apply(&self, lease: Duration) -> Result<Proxy, String> {
        let mut applied = self.applied.lock().await;
        let config = self.project.config();
        if let Some(last) = &*applied {
            if Arc::ptr_eq(&last.config, &config) && last.at.elapsed() < lease {
                return Ok(last.proxy.clone());
            }
            if last.config.credentials.remote.is_none() && config.credentials.remote.is_some() {
                // Close the embedded proxy, or commands that still use it would miss later rule
                // changes.
                let mut closed = Policy::default();
                closed.denies_unmatched = true;
                self.embedded.apply(closed.into()).await?;
            }
        }
        let mut policy = config.credentials.policy(self.api_port);
        Arc::make_mut(&mut policy).granted_hosts.extend(self.granted_hosts());
        let proxy = self.service(&config).apply(policy).await?;
        *applied = Some(Applied { config, proxy: proxy.clone(), at: Instant::now() });
        Ok(proxy)
    }
}

/// Puts changed rules into force for the commands that are running already.
async fn apply_changes(vault: Weak<Vault>, mut changes: watch::Receiver<Arc<ConfigSnapshot>>) {
    while changes.changed().await.is_ok()
        && let Some(vault) = vault.upgrade()
    {
        let is_in_use = vault.applied.lock().await.is_some();
        if is_in_use && let Err(problem) = vault.apply(Duration::MAX).await {
            tracing::warn!("changed rules are not in force yet: {problem}");
        }
    }
}

/// Registers Planck as agent-vault's owner and closes sign-up, before any command can reach it.
/// Retries until it succeeds, unless the vault was claimed before.
pub async fn claim_vault(workspace: &Workspace) -> Result<(), Error> {
    let made = private::folder(workspace.state_dir());
    made.map_err(|error| Error::Storage(format!("cannot make the state folder: {error}")))?;
    loop {
        let credentials = Config::read(workspace)?.credentials;
        let remote = credentials.remote.as_ref().ok_or_else(|| Error::Config(NO_VAULT.into()))?;
        match remote.of_agents.apply(credentials.policy(None)).await {
            Ok(_) => return note_claim(workspace),
            Err(_) if claim_file(workspace).exists() => return Ok(()),
            Err(problem) => tracing::warn!("waiting for the vault: {problem}"),
        }
        tokio::time::sleep(PAUSE_BETWEEN_CLAIMS).await;
    }
}

fn note_claim(workspace: &Workspace) -> Result<(), Error> {
    private::file(&claim_file(workspace)).map(drop)
}

fn claim_file(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("vault-claimed")
}
