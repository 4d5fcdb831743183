//! `config.json`, as written.

use indexmap::IndexMap;
use planck_ai::{Effort, Price, Protocol};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{autopilot, budget, credentials, permissions, sandbox};

/// Fields that nothing reads. They are kept so that a misspelling can be pointed out.
pub type UnknownFields = IndexMap<String, Value>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "an object of settings")]
pub(super) struct File {
    pub default_model: Option<String>,
    pub default_team: Option<String>,
    pub utility_model: Option<String>,
    pub effort: Option<Effort>,
    pub top_skills: Option<usize>,
    pub providers: IndexMap<String, ProviderEntry>,
    pub models: Vec<ModelEntry>,
    pub budget: budget::Entry,
    /// Each entry is parsed separately, so that a bad one does not stop the rest.
    sidecars: IndexMap<String, Value>,
    #[serde(rename = "mcpServers")]
    mcp_servers: IndexMap<String, Value>,
    servers: IndexMap<String, Value>,
    pub reflector: Option<bool>,
    pub embeddings: Option<Embeddings>,
    pub allow_hosts: Vec<String>,
    pub credentials: Vec<credentials::Entry>,
    pub unmatched_hosts: Option<credentials::Unmatched>,
    pub permissions: permissions::Entries,
    pub sandbox: Option<sandbox::SandboxMode>,
    pub readable_paths: Vec<String>,
    pub writable_paths: Vec<String>,
    pub expose_ports: sandbox::Ports,
    pub env: IndexMap<String, Value>,
    pub titles: Option<bool>,
    pub autopilot: autopilot::Entry,
    pub schedules: Value,
    pub webhook: Value,
    pub database_url: Option<String>,
    pub forge: Value,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "an object with a `type`")]
pub(super) struct ProviderEntry {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub base_url: Option<String>,
    /// A preset's address, which a variable such as `GROQ_BASE_URL` overrides.
    #[serde(skip)]
    pub usual_url: Option<&'static str>,
    pub identifier: Option<String>,
    pub has_api_key: Option<bool>,
    /// These two are read by hand, since serde's errors would quote a secret.
    #[serde(default)]
    pub headers: Value,
    #[serde(default)]
    pub key_command: Value,
    pub region: Option<String>,
    pub project: Option<String>,
    pub retries: Option<u32>,
    pub idle_timeout_ms: Option<u64>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Anthropic,
    Openai,
    OpenaiResponses,
    Google,
    Typesafe,
    Azure,
    Bedrock,
    Vertex,
}

impl Kind {
    pub fn protocol(self) -> Protocol {
        match self {
            Self::Anthropic | Self::Bedrock | Self::Vertex => Protocol::Anthropic,
            Self::Openai | Self::Typesafe => Protocol::Chat,
            Self::OpenaiResponses | Self::Azure => Protocol::Responses,
            Self::Google => Protocol::Gemini,
        }
    }
}

impl ProviderEntry {
    pub fn new(kind: Kind, base_url: Option<&str>, identifier: Option<&str>) -> Self {
        Self {
            kind,
            base_url: base_url.map(str::to_owned),
            usual_url: None,
            identifier: identifier.map(str::to_owned),
            has_api_key: None,
            headers: Value::Null,
            key_command: Value::Null,
            region: None,
            project: None,
            retries: None,
            idle_timeout_ms: None,
            unknown: UnknownFields::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(expecting = "an object with `id`, `model` and `provider`")]
pub(super) struct ModelEntry {
    pub id: String,
    pub model: String,
    pub provider: String,
    pub context_window: Option<std::num::NonZeroU64>,
    pub max_tokens: Option<std::num::NonZeroU64>,
    pub params: Option<Map<String, Value>>,
    pub price: Option<Price>,
    pub images: Option<bool>,
    pub effort: Option<Effort>,
    #[serde(default)]
    pub fallback: Vec<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) enum Embeddings {
    Local,
    Off,
    Remote { provider: String, model: String, price: Option<f64> },
}

impl TryFrom<Value> for Embeddings {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let field = |name: &str| value[name].as_str().map(str::to_owned);
        match (value.as_str(), field("provider").zip(field("model"))) {
            (Some("local"), _) => Ok(Self::Local),
            (Some("off"), _) => Ok(Self::Off),
            (_, Some((provider, model))) => {
                let price = value["price"]["input"].as_f64().filter(|price| *price >= 0.0);
                if price.is_none() && !value["price"].is_null() {
                    return Err(r#"expected a `price` such as {"input": 0.02}"#);
                }
                Ok(Self::Remote { provider, model, price })
            }
            _ => Err(r#"expected "local", "off", or an object with `provider` and `model`"#),
        }
    }
}

impl File {
    pub fn sidecars(&self) -> impl Iterator<Item = (&str, &Value)> {
        let lists = self.servers.iter().chain(&self.mcp_servers).chain(&self.sidecars);
        lists.map(|(name, entry)| (name.as_str(), entry))
    }

    pub fn unknown_fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        let providers = self.providers.values().flat_map(|provider| &provider.unknown);
        let models = self.models.iter().flat_map(|model| &model.unknown);
        self.unknown.iter().chain(providers).chain(models).filter(|(name, _)| *name != "$schema")
    }
}
