//! Every secret that this process knows of, so that none is shown to a model.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use planck_vault::{Rule, SHORTEST_SECRET, Scrubber};

use super::variables::{Environment, looks_secret};
use super::{Address, Config, DatabaseUrl, Sources};
use crate::{files, sign_ins};

/// Dummy keys, used for servers that need none or left in from an example.
const PLACEHOLDERS: [&str; 12] = [
    "not-needed",
    "not-required",
    "not-used",
    "no-key-required",
    "no-key-needed",
    "lm-studio",
    "change-me",
    "your-key",
    "your-key-here",
    "your-api-key",
    "your-api-key-here",
    "your-token-here",
];
/// A value of only letters, up to this length, is probably a word such as `postgres`.
const LONGEST_WORD: usize = 12;

#[derive(Default)]
pub(super) struct KnownSecrets {
    named: Vec<(String, String)>,
    /// Read on first use, because `planck serve` creates it after the configuration is loaded.
    api_key_file: PathBuf,
    scrubber: OnceLock<Arc<Scrubber>>,
}

impl KnownSecrets {
    pub fn gather(
        config: &Config,
        rules: &[Rule],
        sources: &Sources,
        environment: &Environment,
    ) -> Self {
        let providers = config.models.providers.values();
        let providers = providers.flat_map(|it| {
            let key = it.key.clone().map(|key| (it.variable.clone(), key));
            key.into_iter().chain(it.headers.secrets.clone())
        });
        let sidecars =
            config.sidecars.values().flat_map(|sidecar| sidecar_secrets(&sidecar.address));
        let webhook = config.schedules.webhook.iter().flat_map(|it| it.secrets.clone());
        let database = config.database_url.iter().flat_map(DatabaseUrl::secrets);
        let others =
            providers.chain(environment.secrets()).chain(sidecars).chain(database).chain(webhook);
        let others = others.chain(config.forge.secrets());
        let clients =
            config.sidecars.values().filter_map(|it| it.oauth.as_ref()?.client_secret.as_ref());
        let oauth = environment.sign_in_secrets().chain(clients);
        let others = others.chain(oauth.map(|it| (sign_ins::MASK_NAME.to_owned(), it.clone())));
        let others = others.chain(config.mirrors.secrets());
        let others = others.chain(sources.other_secrets.keys.iter().cloned());
        let injected = rules.iter().filter_map(|it| Some((it.secret.clone(), it.value.clone()?)));
        Self {
            named: injected.chain(others.filter(|(_, value)| !is_ordinary(value))).collect(),
            api_key_file: sources.global.env_path.with_file_name("api-key"),
            scrubber: OnceLock::new(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        name == "PLANCK_API_KEY" || self.named.iter().any(|(known, _)| known == name)
    }

    pub fn name_in(&self, text: &str) -> Option<&str> {
        let mut long = self.named.iter().filter(|(_, value)| value.len() >= SHORTEST_SECRET);
        long.find(|(_, value)| text.contains(value)).map(|(name, _)| name.as_str())
    }

    pub fn scrubber(&self) -> &Arc<Scrubber> {
        self.scrubber.get_or_init(|| {
            let api_key = files::read_text(&self.api_key_file).ok().flatten().unwrap_or_default();
            let named = self.named.iter().map(|(name, value)| (name.as_str(), value.as_str()));
            Arc::new(Scrubber::new(named.chain([("PLANCK_API_KEY", api_key.trim())])))
        })
    }
}

/// A sidecar's variables and headers whose names look secret, without any `Bearer` prefix.
fn sidecar_secrets(address: &Address) -> Vec<(String, String)> {
    let configured = match address {
        Address::Command(program) => Vec::from_iter(program.env.clone()),
        Address::Url(_, headers) => Vec::from_iter(headers.iter().filter_map(|(name, value)| {
            Some((name.to_string(), value.to_str().ok()?.rsplit(' ').next()?.to_owned()))
        })),
        Address::InProcess(_) => Vec::new(),
    };
    configured
        .into_iter()
        .filter(|(name, _)| name == "authorization" || looks_secret(name))
        .collect()
}

/// Whether `value` is so ordinary that masking it would mangle text that holds no secret.
pub(super) fn is_ordinary(value: &str) -> bool {
    let spelling = value.to_lowercase().replace(['_', ' '], "-");
    let is_word = value.len() <= LONGEST_WORD
        && value.chars().all(char::is_alphabetic)
        && (value == spelling || value == value.to_uppercase());
    is_word
        || PLACEHOLDERS.contains(&spelling.trim_start_matches("sk-"))
        || (value.starts_with('/') && Path::new(value).exists())
}
