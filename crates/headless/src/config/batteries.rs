//! The settings of the bundled sidecar.

use serde_json::{Value, json};

use super::schema::Embeddings;
use super::values::web_address;
use super::variables::Environment;
use super::{Config, Layer};
use crate::Workspace;

const MODEL_HUB: &str = "https://huggingface.co";

impl Config {
    /// What `planck_sidecar::Settings` is read from.
    pub fn battery_settings(&self, workspace: &Workspace) -> Value {
        let mut settings = self.batteries.clone();
        settings["allow_hosts"] = self.allow_hosts().into();
        settings["denies_unmatched"] = self.credentials.denies_unmatched().into();
        settings["ruled_hosts"] = self.credentials.ruled_hosts().into();
        settings["root"] = workspace.root().to_string_lossy().into();
        settings["state_dir"] = workspace.battery_dir().to_string_lossy().into();
        settings["cache_dir"] = workspace.battery_home().join("cache").to_string_lossy().into();
        settings
    }

    pub(super) fn take_batteries(&mut self, layers: &[Layer<'_>], environment: &Environment) {
        let (mut reflector, mut embeddings) = (true, None);
        for layer in layers {
            let file = &layer.file;
            // A project may always switch something off.
            match file.reflector {
                Some(true) if !layer.trusted && !reflector => {
                    self.withheld.push("reflector".into())
                }
                given => reflector = given.unwrap_or(reflector),
            }
            match &file.embeddings {
                None => {}
                Some(given) if layer.trusted || *given == Embeddings::Off => {
                    embeddings = Some((layer, given))
                }
                Some(Embeddings::Local) if embeddings.is_none() => {}
                Some(_) => self.withheld.push("embeddings".into()),
            }
        }
        let embeddings = match embeddings {
            None | Some((_, Embeddings::Local)) => json!({
                "type": "local",
                "folder": environment.get("PLANCK_EMBEDDING_MODEL"),
                "hub_url": self.server("HF_ENDPOINT", environment).unwrap_or(MODEL_HUB.to_owned()),
            }),
            Some((_, Embeddings::Off)) => json!({"type": "off"}),
            Some((layer, Embeddings::Remote { provider, model })) => {
                self.models.embedder(provider, model).unwrap_or_else(|problem| {
                    let problem = format!("search is by keyword only: {problem}");
                    self.notices.push(layer.fault("embeddings", &problem));
                    json!({"type": "off"})
                })
            }
        };
        self.batteries = json!({
            "reflector": reflector,
            "embeddings": embeddings,
            "searxng_url": self.server("SEARXNG_URL", environment),
            "tika_url": self.server("TIKA_URL", environment),
            "typesense": self.typesense(environment),
            "beads": beads(environment),
        });
    }

    fn typesense(&mut self, environment: &Environment) -> Option<Value> {
        let url = self.server("TYPESENSE_URL", environment)?;
        let key = environment.get("TYPESENSE_API_KEY");
        if key.is_none() {
            self.notices.push("TYPESENSE_URL is ignored: set TYPESENSE_API_KEY too".to_owned());
        }
        Some(json!({"url": url, "api_key": key?}))
    }

    fn server(&mut self, variable: &str, environment: &Environment) -> Option<String> {
        let url = web_address(&environment.get(variable)?);
        if url.is_none() {
            self.notices.push(format!(
                "{variable} is ignored: give a full address, such as http://localhost:8080"
            ));
        }
        Some(url?.as_str().trim_end_matches('/').to_owned())
    }
}

/// A wrong address is not ignored, as work would then go to a second board.
fn beads(environment: &Environment) -> Option<Value> {
    let url = web_address(&environment.get("BEADS_URL")?);
    let url = url.as_ref().map(|url| url.as_str().trim_end_matches('/'));
    Some(json!({"url": url, "token": environment.get("BEADS_TOKEN")}))
}
