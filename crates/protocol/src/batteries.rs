//! The settings that the harness gives the bundled sidecar. They may hold keys, so they have no
//! `Debug`.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What the batteries are told of the workspace and its configuration. Each server's address is
/// `http` or `https`, with no slash at the end.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BatterySettings {
    /// The workspace's real path.
    pub root: PathBuf,
    /// This workspace's private folder, outside it. Other processes may be using it too.
    pub state_dir: PathBuf,
    /// The folder for what all workspaces share, such as the embedding model.
    pub cache_dir: PathBuf,
    /// The folder of the beads' and the checks' clones, in which a caller's root may be.
    #[serde(default)]
    pub sandboxes_dir: Option<PathBuf>,
    /// Whether indexing starts at once, as in a long-lived process, or waits for the first search.
    #[serde(default)]
    pub eager: bool,
    /// Whether the skill reflector is on.
    pub reflector: bool,
    /// What computes the vectors for search by meaning.
    pub embeddings: Embeddings,
    /// Private addresses that agents may reach: each a `host:port`, or a host with any port.
    pub allow_hosts: Vec<String>,
    /// Whether agents may reach only the hosts that a rule in `credentials` names.
    #[serde(default)]
    pub denies_unmatched: bool,
    /// The `host` of each rule in `credentials`.
    #[serde(default)]
    pub ruled_hosts: Vec<String>,
    /// The vault for agents' requests, or why it is down. A sidecar that runs by itself has none.
    pub proxy: Option<Result<Proxy, String>>,
    /// The vault for the batteries' own requests to the internet, or why it is down. Only a
    /// sidecar in a container has one.
    pub internet_proxy: Option<Result<Proxy, String>>,
    /// The address of SearXNG.
    pub searxng_url: Option<String>,
    /// The address of Tika.
    pub tika_url: Option<String>,
    /// Typesense, if it is to hold the search index.
    pub typesense: Option<Typesense>,
    /// Beads, if it is to hold the board.
    pub beads: Option<Beads>,
}

/// How to reach Typesense.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Typesense {
    /// Its address.
    pub url: String,
    /// Its key.
    pub api_key: String,
}

/// How to reach `bd serve`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Beads {
    /// None if `BEADS_URL` is set to something that is not an address.
    pub url: Option<String>,
    /// Its bearer token.
    pub token: Option<String>,
}

/// What computes embeddings.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Embeddings {
    /// Nothing: search is by keyword only.
    #[default]
    Off,
    /// A model on this machine.
    Local {
        /// A folder that holds the model already (`PLANCK_EMBEDDING_MODEL`).
        folder: Option<PathBuf>,
        /// The model hub to download it from otherwise (`HF_ENDPOINT`).
        hub_url: String,
    },
    /// A provider with OpenAI's API.
    Openai(RemoteEmbeddings),
    /// A provider with Gemini's API.
    Google(RemoteEmbeddings),
}

/// A provider's embedding model.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RemoteEmbeddings {
    /// It ends with the API's version, such as `/v1`.
    pub base_url: String,
    /// The provider's name for the model.
    pub model: String,
    /// Azure's `api-version`, where its address has one.
    pub api_version: Option<String>,
    /// The provider's key and other headers. Empty if it needs none, or a vault adds them.
    pub headers: Vec<(String, String)>,
    /// Its name in the sums of usage, as `protocol:provider/name`.
    #[serde(default)]
    pub origin: String,
    /// In US dollars per million tokens, if it is known.
    pub price: Option<f64>,
}

impl Embeddings {
    /// The provider's model, if a provider computes them.
    pub fn remote(&self) -> Option<&RemoteEmbeddings> {
        match self {
            Self::Openai(remote) | Self::Google(remote) => Some(remote),
            Self::Off | Self::Local { .. } => None,
        }
    }

    /// Removes the provider's key, for a process that must not hold it.
    pub fn remove_key(&mut self) {
        if let Self::Openai(remote) | Self::Google(remote) = self {
            remote.headers.clear();
        }
    }
}

/// A vault's proxy, which adds credentials to the requests of processes that hold no secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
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
        format!("http://{}@{}", self.login, self.host_and_port())
    }

    /// Its `host:port`.
    pub fn host_and_port(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.address.to_string())
    }
}
