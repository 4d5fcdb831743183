//! Configures agent-vault in place of the embedded proxy, and routes providers through it.

use std::sync::Arc;

use planck_ai::Model;
use planck_vault::{AgentVault, AgentVaultServer, HostPattern, Injection, Policy, Rule};

use super::model_gateway::ModelGateway;
use super::providers::Endpoint;
use super::values::web_address;
use super::variables::Environment;
use super::{Config, Sources};
use crate::sha256_hex;

const LOGIN: [&str; 2] = ["AGENT_VAULT_EMAIL", "AGENT_VAULT_PASSWORD"];

pub struct Remote {
    pub server: Arc<AgentVaultServer>,
    /// The vault with the credential rules. Providers' keys are in a separate vault.
    pub of_agents: AgentVault,
    /// For the requests that the batteries make for themselves, where they have a container.
    pub of_batteries: AgentVault,
    /// Gives the batteries the embedding provider's key.
    pub batteries_policy: Arc<Policy>,
}

impl Config {
    /// An error here stops Planck from starting, because running without the vault would send
    /// requests where the user does not expect them.
    pub(super) fn apply_agent_vault(
        &mut self,
        sources: &Sources,
        environment: &Environment,
    ) -> Result<(), String> {
        let Some(url) = environment.get("AGENT_VAULT_URL") else { return Ok(()) };
        let url = web_address(&url)
            .ok_or("AGENT_VAULT_URL must be a full address, such as http://localhost:14321")?;
        let [Some(email), Some(password)] = LOGIN.map(|name| environment.get(name)) else {
            return Err(format!("AGENT_VAULT_URL needs its owner's {}", LOGIN.join(" and ")));
        };
        let tokens = sources.rules.path.with_file_name("agent-vault.json");
        let proxy = environment.get("AGENT_VAULT_PROXY");
        let server = Arc::new(AgentVaultServer::new(url, proxy, (&email, &password), tokens));
        let name = format!("planck-{}", &sha256_hex(sources.origin.as_bytes())[..12]);
        let vault = |name| AgentVault::new(server.clone(), name);
        self.route_providers(vault(format!("{name}-models")));
        self.credentials.remote = Some(Remote {
            of_batteries: vault(format!("{name}-batteries")),
            batteries_policy: self.batteries_policy().into(),
            of_agents: vault(name),
            server,
        });
        Ok(())
    }

    /// It has a rule for each header of the embedding provider, or for none.
    fn batteries_policy(&self) -> Policy {
        let mut policy = Policy::default();
        let Some(chosen) = self.batteries.embeddings.remote() else { return policy };
        let is_chosen = |it: &&Endpoint| {
            Model::new(it.provider.clone(), &chosen.model).origin() == chosen.origin
        };
        let Some(endpoint) = self.models.providers.values().find(is_chosen) else { return policy };
        let rules = chosen.headers.iter().map(|(header, value)| {
            let (prefix, secret) =
                value.strip_prefix("Bearer ").map_or(("", &**value), |token| ("Bearer ", token));
            rule(endpoint, (header, prefix), secret)
        });
        policy.rules = rules.collect::<Option<_>>().unwrap_or_default();
        policy
    }

    /// A provider that agent-vault does not support, such as one on loopback, is called directly.
    /// So is one with a `key_command` or `headers`: the vault has one fixed set of them for a host.
    fn route_providers(&mut self, vault: AgentVault) {
        let (mut policy, mut routed) = (Policy::default(), Vec::new());
        policy.denies_unmatched = true;
        for (name, endpoint) in &self.models.providers {
            let Some(rule) = rule_of(endpoint) else { continue };
            if policy.rules.iter().any(|other| other.host == rule.host && other.value != rule.value)
            {
                self.notices.push(format!(
                    "provider `{name}` is asked directly: agent-vault has another key for {}",
                    rule.host
                ));
                continue;
            }
            policy.rules.push(rule);
            routed.push(name.clone());
        }
        let gateway = Arc::new(ModelGateway::new(vault, policy));
        for name in routed {
            self.models.change_provider(&name, |provider| provider.through(gateway.clone()));
        }
    }
}

/// None if the provider has more than a fixed key, or agent-vault does not support it.
fn rule_of(endpoint: &Endpoint) -> Option<Rule> {
    let key = endpoint.key.as_ref().filter(|_| endpoint.headers.map.is_empty())?;
    rule(endpoint, endpoint.provider.key_header(key), key)
}

fn rule(endpoint: &Endpoint, (header, prefix): (&str, &str), value: &str) -> Option<Rule> {
    let Endpoint { provider, variable, .. } = endpoint;
    let origin = web_address(&provider.base_url())?.origin().ascii_serialization();
    let rule = Rule {
        host: HostPattern::parse(&origin).ok()?,
        injection: Injection::new(Some(header), Some(prefix), None).ok()?,
        secret: variable.clone(),
        value: Some(value.to_owned()),
    };
    Some(rule).filter(|rule| !provider.is_loopback() && AgentVault::why_unsupported(rule).is_none())
}
