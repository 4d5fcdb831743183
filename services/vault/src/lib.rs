//! The credential proxy. It holds the secrets and the rules for hosts, and adds credentials to the
//! requests of agents, which hold none.
#![warn(missing_docs)]

mod agent_vault;
mod audit;
mod embedded;
#[doc(hidden)]
pub mod fuzzing;
mod guard;
mod policy;
mod refused;
mod scrub;
mod secret_files;

use std::sync::Arc;

pub use agent_vault::{AgentVault, AgentVaultServer};
use async_trait::async_trait;
pub use audit::AuditEntry;
pub use embedded::{Embedded, INSPECT_HEADER, REFUSAL_HEADER, connect_tls};
pub use planck_protocol::batteries::Proxy;
use planck_protocol::failure::cause;
pub use policy::{HostPattern, Injection, MirrorLogin, Policy, Rule};
pub use refused::Refused;
pub use scrub::{SHORTEST_SECRET, Scrubber};
pub use secret_files::{Format, Masks, PLACEHOLDER, SecretText, is_dotenv, is_dotenv_example};

/// A proxy that adds credentials. Its errors are sentences for a person, and hold no secret.
#[async_trait]
pub trait Vault: Send + Sync {
    /// Starts the proxy if needed, and puts `policy` in force, also inside tunnels that are open.
    async fn apply(&self, policy: Arc<Policy>) -> Result<Proxy, String>;

    /// A description of this vault, or an error if it does not answer.
    async fn health(&self) -> Result<String, String>;

    /// Up to `limit` requests, newest first.
    async fn audit(&self, limit: usize) -> Result<Vec<AuditEntry>, String>;

    /// Stops the proxy, if it runs in this process.
    fn stop(&self) {}
}

#[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
