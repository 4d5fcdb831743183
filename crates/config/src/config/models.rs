//! Finds the model that an agent, a flag or a setting names.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use planck_agent::{ModelChoice, ModelEntry};
use planck_ai::{Effort, Model, ModelOptions, Price, Protocol, Provider};
use planck_protocol::batteries::{Embeddings, RemoteEmbeddings};

use super::providers::Endpoint;
use super::schema;
use super::values::web_address;
use crate::stack;

const NO_MODEL: &str = "no model is configured: set a provider's key such as ANTHROPIC_API_KEY, or \
    PLANCK_BASE_URL and PLANCK_DEFAULT_MODEL, or add `providers` and `models` to ~/.planck/config.json";

#[derive(Default)]
pub struct Models {
    pub(super) providers: IndexMap<String, Endpoint>,
    pub(super) entries: IndexMap<String, ModelEntry>,
    /// Fallback model ids, by the id of the primary model.
    pub(super) fallbacks: IndexMap<String, Vec<String>>,
    pub default: Option<String>,
    /// For the models that set none.
    pub effort: Option<Effort>,
    /// The provider for unconfigured model names, when models come only from the environment.
    pub(super) open_provider: Option<String>,
    /// What a team member may have as its `base_url`.
    pub(super) member_urls: BTreeSet<String>,
    pub(super) stack_host: Option<String>,
}

impl Models {
    pub fn list(&self) -> Vec<ModelEntry> {
        self.entries.values().cloned().collect()
    }

    pub(crate) fn has_chat_model(&self) -> bool {
        self.entries.values().any(|entry| !self.classifies(entry))
    }

    pub fn has_classifier(&self) -> bool {
        self.entries.values().any(|entry| self.classifies(entry))
    }

    pub fn classifier(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        self.usable(choice, true)
    }

    /// A model to chat with.
    pub fn resolve(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        let mut entry = match &choice.base_url {
            Some(url) => self.at_member_url(url, choice)?,
            None => self.with_fallbacks(self.usable(choice, false)?),
        };
        if !choice.params.is_empty() {
            let mut options = entry.model.options().clone();
            options.params.extend(choice.params.clone());
            entry.model = entry.model.with_options(lift_max_tokens(options));
        }
        self.apply_effort(&mut entry, choice.effort);
        Ok(entry)
    }

    /// `chosen` wins over the model's own effort, and that over the general one.
    fn apply_effort(&self, entry: &mut ModelEntry, chosen: Option<Effort>) {
        let own = entry.model.options().effort;
        let effort = chosen.or(own).or(self.effort);
        if effort != own {
            let mut options = entry.model.options().clone();
            options.effort = effort;
            entry.model = entry.model.clone().with_options(options);
        }
        entry.fallbacks.iter_mut().for_each(|fallback| self.apply_effort(fallback, chosen));
    }

    /// The bundled sidecar's setting for embeddings by this provider's model.
    pub(super) fn embedder(
        &self,
        name: &str,
        model: &str,
        price: Option<f64>,
    ) -> Result<Embeddings, String> {
        let endpoint = self.providers.get(name);
        let Endpoint { provider, key, unusable, classifies, .. } =
            endpoint.ok_or_else(|| format!("there is no provider `{name}`"))?;
        let kind = match provider.protocol() {
            Protocol::Chat | Protocol::Responses if !classifies => Embeddings::Openai,
            Protocol::Gemini => Embeddings::Google,
            _ => return Err(format!("provider `{name}` makes no embeddings")),
        };
        if provider.key_source().is_some() {
            return Err(format!(
                "embeddings cannot use the `key_command` of provider `{name}`; give them a \
                 provider with a key that lasts"
            ));
        }
        let headers = provider.headers_with(key.as_deref()).map_err(|error| error.to_string())?;
        let headers = headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        let (base_url, api_version) = provider.embeddings_address(model);
        let setting = kind(RemoteEmbeddings {
            base_url,
            api_version,
            model: model.to_owned(),
            headers: headers.collect(),
            origin: Model::new(provider.clone(), model).origin().to_owned(),
            price: price.or_else(|| provider.embedding_price(model)),
        });
        unusable.clone().map_or(Ok(setting), Err)
    }

    /// The price of this model in the entries added so far.
    pub(super) fn price_of(&self, provider: &str, name: &str) -> Option<Price> {
        let models = self.entries.values().map(|entry| &entry.model);
        models
            .filter(|m| m.provider().name() == provider && m.name() == name)
            .find_map(|m| m.options().price)
    }

    /// A later entry of the same id replaces an earlier one.
    pub(super) fn add(&mut self, entry: &schema::ModelEntry) -> Result<(), String> {
        let mut options = ModelOptions::default();
        options.context_window = entry.context_window.map(Into::into);
        options.max_tokens = entry.max_tokens.map(Into::into);
        options.params = entry.params.clone().unwrap_or_default();
        options.price = entry.price;
        options.effort = entry.effort;
        options.text_only = entry.images == Some(false);
        let model =
            self.at(&entry.provider, &entry.model)?.model.with_options(lift_max_tokens(options));
        self.fallbacks.insert(entry.id.clone(), entry.fallback.clone());
        self.entries.insert(entry.id.clone(), ModelEntry::new(&entry.id, model));
        Ok(())
    }

    /// Also updates the models of this provider that have been added already.
    pub(super) fn change_provider(
        &mut self,
        name: &str,
        change: impl FnOnce(Provider) -> Provider,
    ) {
        let Some(Endpoint { provider, .. }) = self.providers.get_mut(name) else { return };
        *provider = change(provider.clone());
        let models = self.entries.values_mut().map(|entry| &mut entry.model);
        for model in models.filter(|model| model.provider().name() == name) {
            *model =
                Model::new(provider.clone(), model.name()).with_options(model.options().clone());
        }
    }

    fn with_fallbacks(&self, mut entry: ModelEntry) -> ModelEntry {
        let fallbacks = self.fallbacks.get(&entry.id).into_iter().flatten();
        entry.fallbacks =
            fallbacks.flat_map(|id| self.usable(&ModelChoice::named(id), false)).collect();
        entry
    }

    /// The model of a team member that has a `base_url`. A provider that is configured at that
    /// address serves it, with its key. Any other address gets no key.
    fn at_member_url(&self, url: &str, choice: &ModelChoice) -> Result<ModelEntry, String> {
        if !self.member_urls.contains(url) {
            return Err(format!(
                "no trusted team has the `base_url` {url}: read its TEAM.json, then run `planck trust`"
            ));
        }
        let id =
            choice.model_id.as_deref().ok_or("a member with a `base_url` needs a `model_id`")?;
        let named = choice.provider.as_ref().and_then(|name| self.providers.get(name));
        // The preset `openai` speaks Responses, which few other servers do.
        let protocol =
            named.map(|it| it.provider.protocol()).filter(|it| *it != Protocol::Responses);
        let address =
            web_address(url).ok_or(format!("the `base_url` {url} is not a full address"))?;
        let name = address.authority().rsplit('@').next().unwrap_or_default();
        let provider = Provider::new(name, protocol.unwrap_or(Protocol::Chat));
        let provider = stack::with_localhost_at(provider, self.stack_host.as_deref())
            .with_base_url(url)
            .map_err(|error| error.to_string())?;
        let configured =
            self.providers.iter().find(|(_, Endpoint { provider: other, unusable, .. })| {
                unusable.is_none()
                    && (other.protocol(), other.base_url())
                        == (provider.protocol(), provider.base_url())
            });
        match configured {
            Some((name, _)) => self.find(Some(name), Some(id), false),
            None => Ok(ModelEntry::new(id, Model::new(provider, id))),
        }
    }

    /// Whether it answers typed questions, and cannot chat.
    pub fn classifies(&self, entry: &ModelEntry) -> bool {
        self.providers
            .get(entry.model.provider().name())
            .is_some_and(|endpoint| endpoint.classifies)
    }

    fn usable(&self, choice: &ModelChoice, classifier: bool) -> Result<ModelEntry, String> {
        let entry =
            self.find(choice.provider.as_deref(), choice.model_id.as_deref(), classifier)?;
        match (self.classifies(&entry), classifier) {
            (true, false) => Err(format!(
                "model `{}` answers only `classify`, and cannot run an agent",
                entry.id
            )),
            (false, true) => Err(format!("model `{}` is not of a `typesafe` provider", entry.id)),
            _ => self
                .endpoint(entry.model.provider().name())?
                .unusable
                .clone()
                .map_or(Ok(entry), Err),
        }
    }

    fn find(
        &self,
        provider: Option<&str>,
        id: Option<&str>,
        classifier: bool,
    ) -> Result<ModelEntry, String> {
        let served = || {
            self.entries
                .values()
                .filter(|e| provider.is_none_or(|name| e.model.provider().name() == name))
        };
        let default = self.default.as_deref().filter(|_| !classifier);
        let Some(id) = id.or(default.filter(|_| provider.is_none())) else {
            let usual = served().find(|entry| Some(entry.id.as_str()) == default);
            return usual
                .or_else(|| served().find(|e| self.classifies(e) == classifier))
                .cloned()
                .ok_or_else(|| match provider {
                    Some(name) => {
                        format!("provider `{name}` has no such model configured; add a `model_id`")
                    }
                    None => NO_MODEL.to_owned(),
                });
        };
        if let Some(entry) =
            served().find(|e| e.id == id).or_else(|| served().find(|e| e.model.name() == id))
        {
            return Ok(entry.clone());
        }
        let qualified = id
            .split_once('/')
            .filter(|(name, _)| self.providers.get(*name).is_some_and(|e| e.unusable.is_none()));
        match (provider, qualified, &self.open_provider) {
            (Some(name), ..) => self.at(name, id),
            (None, Some((name, model)), _) => self.find(Some(name), Some(model), classifier),
            (None, None, Some(name)) => self.at(name, id),
            _ if self.entries.is_empty() => Err(NO_MODEL.to_owned()),
            _ => Err(format!(
                "there is no model `{id}`; the configured ones are {}",
                names(self.entries.keys())
            )),
        }
    }

    fn at(&self, provider: &str, model: &str) -> Result<ModelEntry, String> {
        Ok(ModelEntry::new(model, Model::new(self.endpoint(provider)?.provider.clone(), model)))
    }

    fn endpoint(&self, name: &str) -> Result<&Endpoint, String> {
        self.providers.get(name).ok_or_else(|| {
            format!("there is no provider `{name}`; add it to `providers` in config.json")
        })
    }
}

/// Each protocol has its own name for the output limit, so it cannot stay a plain parameter.
fn lift_max_tokens(mut options: ModelOptions) -> ModelOptions {
    let configured = options.params.shift_remove("max_tokens").and_then(|limit| limit.as_u64());
    options.max_tokens = configured.or(options.max_tokens);
    options
}

fn names<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(String::as_str).collect::<Vec<_>>().join(", ")
}
