//! What the batteries are told of the workspace and its configuration.

use std::path::PathBuf;

use serde::Deserialize;

use crate::http::WayOut;

/// Read from the JSON of `planck_headless::Workspace::battery_settings`.
#[derive(Deserialize)]
pub struct Settings {
    /// The workspace, free of links.
    pub(crate) root: PathBuf,
    /// This workspace's private folder, outside it. Other processes may be using it too.
    pub(crate) state_dir: PathBuf,
    /// For what all workspaces share, such as the embedding model.
    pub(crate) cache_dir: PathBuf,
    /// The process is long-lived, so work starts ahead of need. Otherwise it waits for a call.
    #[serde(default)]
    pub(crate) eager: bool,
    pub(crate) reflector: bool,
    pub(crate) embeddings: Embeddings,
    /// Private addresses that agents may reach: each a `host:port`, or a host with any port.
    pub(crate) allow_hosts: Vec<String>,
    #[serde(default)]
    pub(crate) denies_unmatched: bool,
    /// The `host` of each rule in `credentials`.
    #[serde(default)]
    pub(crate) ruled_hosts: Vec<String>,
    /// The harness's vault, or why it is down. A sidecar that runs by itself has none.
    pub(crate) proxy: Option<Result<planck_vault::Proxy, String>>,
    #[serde(default)]
    pub(crate) way_out: WayOut,
    /// This and the other addresses are `http` or `https`, with no slash at the end.
    pub(crate) searxng_url: Option<String>,
    pub(crate) tika_url: Option<String>,
    pub(crate) typesense: Option<Typesense>,
    pub(crate) beads: Option<Beads>,
}

impl Settings {
    /// Planck's own files and folders, by their real paths: links can put them in the workspace.
    pub(crate) fn private_paths(&self) -> Vec<PathBuf> {
        // Beside these lie the state of other workspaces, and the user's keys.
        let folders =
            [&self.state_dir, &self.cache_dir].map(|it| it.parent().unwrap_or(it).to_owned());
        let layers = [self.root.join(".planck"), folders[1].clone()];
        let files = layers.iter().flat_map(|layer| [layer.join(".env"), layer.join("config.json")]);
        files.chain(folders).map(|path| path.canonicalize().unwrap_or(path)).collect()
    }

    /// What to do about a server that does not work, if this is the stack. Its address and its
    /// settings are Compose's there, and not the user's to correct.
    pub(crate) fn stack_advice(&self, service: &str) -> Option<String> {
        self.way_out.is_from_container().then(|| {
            format!(
                "The user can see why with `planck-stack logs {service}`, and start it with \
                 `planck-stack start`"
            )
        })
    }

    /// For a long-lived process: index and watch the workspace from the start, and not only from
    /// the first search.
    #[must_use]
    pub fn eager(self, eager: bool) -> Self {
        Self { eager, ..self }
    }
}

#[derive(Clone, Deserialize)]
pub(crate) struct Typesense {
    pub url: String,
    pub api_key: String,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Beads {
    /// None if what was given is no address.
    pub url: Option<String>,
    pub token: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Embeddings {
    Off,
    Local {
        /// A folder that holds the model already (`PLANCK_EMBEDDING_MODEL`).
        folder: Option<PathBuf>,
        /// The model hub (`HF_ENDPOINT`).
        hub_url: String,
    },
    /// `base_url` ends with the API's version, such as `/v1`.
    Openai {
        base_url: String,
        model: String,
        api_key: Option<String>,
    },
    Google {
        base_url: String,
        model: String,
        api_key: Option<String>,
    },
}
