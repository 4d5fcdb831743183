//! The vault that agents' requests go through.

use std::net::SocketAddr;

use crate::planck::Core;

#[derive(Default)]
pub(crate) struct Vault;

/// The way out for those who hold no secret.
#[derive(Clone, PartialEq)]
pub(crate) struct Proxy {
    pub address: SocketAddr,
    /// `user:password`, as in a proxy's URL.
    pub login: String,
    /// The certificate of its authority, as PEM.
    pub authority: String,
}

impl Core {
    /// Starts the vault at first need, and brings it in line with the configuration.
    pub async fn proxy(&self) -> Result<Proxy, String> {
        Err("there is no vault".into())
    }
}
