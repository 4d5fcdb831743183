//! The providers that set-up offers.

use super::providers::PRESETS;
use super::{Config, ENVIRONMENT_PROVIDER};
use crate::ProviderInfo;
use crate::settings::Known;

impl Config {
    /// Each provider that can chat, with the variable that holds its key.
    pub fn chat_providers(&self) -> Vec<Known> {
        let providers = self.models.providers.iter();
        // No file can name the provider that the environment describes.
        let named = providers.filter(|(name, it)| !it.classifies && *name != ENVIRONMENT_PROVIDER);
        let known = named.map(|(name, endpoint)| Known {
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
