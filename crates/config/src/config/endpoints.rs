//! The providers that set-up offers.

use planck_ai::Provider;

use super::providers::PRESETS;
use super::{Config, ENVIRONMENT_PROVIDER};

/// A provider that is built in, or in the global `config.json`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProviderInfo {
    /// The name that `models` entries refer to it by.
    pub name: String,
    /// Its address.
    pub base_url: String,
    /// Whether it has a key, or needs none.
    pub is_ready: bool,
    /// A good first model, for one that is built in.
    pub suggested_model: Option<String>,
}

/// A provider, with its key set.
#[derive(Clone)]
pub struct ChatProvider {
    pub info: ProviderInfo,
    pub provider: Provider,
    /// The name of the variable that holds its key.
    pub variable: String,
}

impl Config {
    /// Each provider that can chat, with the variable that holds its key.
    pub fn chat_providers(&self) -> Vec<ChatProvider> {
        let providers = self.models.providers.iter();
        // No file can name the provider that the environment describes.
        let named = providers.filter(|(name, it)| !it.classifies && *name != ENVIRONMENT_PROVIDER);
        let known = named.map(|(name, endpoint)| ChatProvider {
            info: ProviderInfo {
                name: name.clone(),
                base_url: endpoint.provider.base_url(),
                is_ready: endpoint.unusable.is_none(),
                suggested_model: PRESETS
                    .iter()
                    .find(|it| it.name == name)
                    .map(|it| it.model.into()),
            },
            provider: endpoint.provider.clone(),
            variable: endpoint.variable.clone(),
        });
        known.collect()
    }
}
