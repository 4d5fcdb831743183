//! The settings of the bundled sidecar.

use std::path::{Path, PathBuf};

use planck_protocol::batteries::{BatterySettings, Beads, Embeddings, RemoteEmbeddings, Typesense};

use super::schema::Embeddings as Choice;
use super::values::web_address;
use super::variables::Environment;
use super::{Config, Layer};
use crate::Workspace;

const MODEL_HUB: &str = "https://huggingface.co";

impl Config {
    /// Everything except the proxies, which are added when the sidecar starts.
    pub fn battery_settings(&self, workspace: &Workspace) -> BatterySettings {
        BatterySettings {
            allow_hosts: self.allow_hosts().to_vec(),
            denies_unmatched: self.credentials.denies_unmatched(),
            ruled_hosts: self.credentials.ruled_hosts(),
            root: as_utf8(workspace.root()),
            state_dir: as_utf8(&workspace.battery_dir()),
            sandboxes_dir: Some(as_utf8(&workspace.sandboxes_dir())),
            cache_dir: as_utf8(&workspace.battery_home().join("cache")),
            ..self.batteries.clone()
        }
    }

    /// The provider's model, if a provider computes the embeddings.
    pub fn remote_embeddings(&self) -> Option<&RemoteEmbeddings> {
        self.batteries.embeddings.remote()
    }

    pub(super) fn apply_batteries(&mut self, layers: &[Layer<'_>], environment: &Environment) {
        let (mut reflector, mut embeddings) = (true, None);
        for layer in layers {
            let file = &layer.file;
            // An untrusted project may switch something off, but not on.
            match file.reflector {
                Some(true) if !layer.trusted && !reflector => {
                    self.withheld.push("reflector".into())
                }
                configured => reflector = configured.unwrap_or(reflector),
            }
            match &file.embeddings {
                None => {}
                Some(configured) if layer.trusted || *configured == Choice::Off => {
                    embeddings = Some((layer, configured))
                }
                Some(Choice::Local) if embeddings.is_none() => {}
                Some(_) => self.withheld.push("embeddings".into()),
            }
        }
        let embeddings = match embeddings {
            None | Some((_, Choice::Local)) => Embeddings::Local {
                folder: environment.get("PLANCK_EMBEDDING_MODEL").map(PathBuf::from),
                hub_url: self
                    .server_url("HF_ENDPOINT", environment)
                    .unwrap_or(MODEL_HUB.to_owned()),
            },
            Some((_, Choice::Off)) => Embeddings::Off,
            Some((layer, Choice::Remote { provider, model, price })) => {
                self.models.embedder(provider, model, *price).unwrap_or_else(|problem| {
                    let problem = format!("search is by keyword only: {problem}");
                    self.notices.push(layer.error_at("embeddings", &problem));
                    Embeddings::Off
                })
            }
        };
        self.batteries = BatterySettings {
            reflector,
            embeddings,
            searxng_url: self.server_url("SEARXNG_URL", environment),
            tika_url: self.server_url("TIKA_URL", environment),
            typesense: self.typesense(environment),
            beads: beads(environment),
            ..BatterySettings::default()
        };
    }

    fn typesense(&mut self, environment: &Environment) -> Option<Typesense> {
        let url = self.server_url("TYPESENSE_URL", environment)?;
        let key = environment.get("TYPESENSE_API_KEY");
        if key.is_none() {
            self.notices.push("TYPESENSE_URL is ignored: set TYPESENSE_API_KEY too".to_owned());
        }
        Some(Typesense { url, api_key: key? })
    }

    fn server_url(&mut self, variable: &str, environment: &Environment) -> Option<String> {
        let url = web_address(&environment.get(variable)?);
        if url.is_none() {
            self.notices.push(format!(
                "{variable} is ignored: give a full address, such as http://localhost:8080"
            ));
        }
        Some(url?.as_str().trim_end_matches('/').to_owned())
    }
}

/// A bad address is kept, and fails at first use. Ignoring it would send work to a second board.
fn beads(environment: &Environment) -> Option<Beads> {
    let url = web_address(&environment.get("BEADS_URL")?);
    let url = url.map(|url| url.as_str().trim_end_matches('/').to_owned());
    Some(Beads { url, token: environment.get("BEADS_TOKEN") })
}

/// The settings are sent as JSON, which can only hold UTF-8 paths.
fn as_utf8(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}
