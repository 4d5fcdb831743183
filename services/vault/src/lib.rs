//! Holds secrets and host rules, and adds credentials to the requests of those who hold none.
#![warn(missing_docs)]

mod agent_vault;
mod audit;
mod embedded;
mod guard;
mod policy;
mod scrub;
mod secret_files;

use std::net::SocketAddr;
use std::sync::Arc;

pub use agent_vault::{AgentVault, AgentVaultServer};
use async_trait::async_trait;
pub use audit::AuditEntry;
pub use embedded::{Embedded, INSPECT_HEADER, REFUSAL_HEADER};
pub use policy::{HostPattern, Injection, Policy, Rule};
pub use scrub::{SHORTEST_SECRET, Scrubber};
pub use secret_files::{Format, Masks, PLACEHOLDER, SecretText, is_dotenv, is_dotenv_example};
use serde::{Deserialize, Serialize};

/// A proxy that knows secrets. An error is a sentence for a person, and holds no secret.
#[async_trait]
pub trait Vault: Send + Sync {
    /// Starts it if need be, and puts `policy` in force for the requests of open tunnels too.
    async fn apply(&self, policy: Arc<Policy>) -> Result<Proxy, String>;

    /// Which vault this is, if it answers.
    async fn health(&self) -> Result<String, String>;

    /// Up to `limit` requests, newest first.
    async fn audit(&self, limit: usize) -> Result<Vec<AuditEntry>, String>;

    /// Ends what runs in this process.
    fn stop(&self) {}
}

/// The way out for those who hold no secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Proxy {
    /// Where it listens. It speaks plain HTTP.
    pub address: SocketAddr,
    /// Its `host:port`, where another container would find it at another address.
    pub name: Option<String>,
    /// `user:password`, as in a proxy's URL.
    pub login: String,
    /// The certificate of its authority, as PEM.
    pub authority: String,
    /// Whether it removes secrets from replies.
    pub scrubs: bool,
}

impl Proxy {
    /// As for `HTTPS_PROXY`.
    pub fn url(&self) -> String {
        format!("http://{}@{}", self.login, self.place())
    }

    /// Its `host:port`.
    pub fn place(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.address.to_string())
    }
}

/// The innermost error, which names the cause and holds no address.
fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
