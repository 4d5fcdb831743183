//! Turns a provider's entry into a provider with its key.

use std::time::Duration;

use planck_ai::Provider;

use super::schema::{Kind, ProviderEntry};
use super::variables::Environment;
use crate::stack;

const TYPESAFE_URL: &str = "https://api.typesafe.ai";

/// A provider that needs no entry: its key alone is enough.
pub(super) struct Preset {
    pub name: &'static str,
    kind: Kind,
    base_url: Option<&'static str>,
    pub model: &'static str,
}

pub(super) const PRESETS: [Preset; 8] = [
    preset("anthropic", Kind::Anthropic, None, "claude-sonnet-4-6"),
    preset("openai", Kind::OpenaiResponses, None, "gpt-5.4"),
    preset("google", Kind::Google, None, "gemini-3.5-flash"),
    preset(
        "openrouter",
        Kind::Openai,
        Some("https://openrouter.ai/api"),
        "anthropic/claude-sonnet-4.6",
    ),
    preset("deepseek", Kind::Openai, Some("https://api.deepseek.com"), "deepseek-v4-pro"),
    preset("groq", Kind::Openai, Some("https://api.groq.com/openai"), "openai/gpt-oss-120b"),
    preset("mistral", Kind::Openai, Some("https://api.mistral.ai"), "mistral-medium-latest"),
    preset("xai", Kind::Openai, Some("https://api.x.ai"), "grok-4.3"),
];

const fn preset(
    name: &'static str,
    kind: Kind,
    base_url: Option<&'static str>,
    model: &'static str,
) -> Preset {
    Preset { name, kind, base_url, model }
}

impl Preset {
    pub fn entry(&self) -> ProviderEntry {
        ProviderEntry::new(self.kind, self.base_url, self.base_url.map(|_| self.name))
    }
}

#[derive(Clone)]
pub(super) struct Endpoint {
    pub provider: Provider,
    /// For embeddings, which the bundled sidecar asks for itself.
    pub key: Option<String>,
    /// The name that the key is looked for under first.
    pub variable: String,
    /// Why it cannot be used yet. A missing key stops only the agents that need it.
    pub unusable: Option<String>,
    /// Its models answer typed questions, and cannot chat.
    pub classifies: bool,
}

/// `None` if the entry is an untrusted project's, and would send the user's work somewhere new.
pub(super) fn connect(
    name: &str,
    entry: &ProviderEntry,
    environment: &Environment,
    trusted: bool,
) -> Result<Option<Endpoint>, String> {
    let (provider, classifies) = (address(name, entry)?, entry.kind == Kind::Typesafe);
    let variables = key_variables(entry);
    let makers_own = ProviderEntry::new(entry.kind, None, None);
    let mut known = PRESETS.iter().map(Preset::entry).chain([makers_own]);
    let is_there = |known: &ProviderEntry| {
        address(name, known).is_ok_and(|p| p.base_url() == provider.base_url())
    };
    // A well-known key may always go to the address that it belongs to.
    let any_key = trusted
        || known.clone().any(|known| is_there(&known) && key_variables(&known) == variables);
    if !any_key && !provider.is_loopback() && !known.any(|known| is_there(&known)) {
        return Ok(None);
    }
    let variable = variables[0].clone();
    if entry.has_api_key == Some(false) {
        return Ok(Some(Endpoint { provider, key: None, variable, unusable: None, classifies }));
    }
    let lookup = |name: &String| match any_key {
        true => environment.key_for(name, &provider.base_url()),
        false => environment.of_project(name),
    };
    let key = variables.iter().find_map(lookup);
    let unusable = match &key {
        Some(_) => None,
        // Most local servers want none, and those that do will say so.
        None if provider.is_loopback() && entry.has_api_key.is_none() => None,
        None if any_key => Some(format!(
            "provider `{name}` has no key: set {variable}, or put it in ~/.planck/.env"
        )),
        None => Some(format!(
            "provider `{name}` has no key: put {variable} in the project's .planck/.env, or \
             run `planck trust` to let it have yours"
        )),
    };
    Ok(Some(Endpoint {
        provider: provider.with_key(key.as_deref().unwrap_or_default()),
        key,
        variable,
        unusable,
        classifies,
    }))
}

/// The provider, with no key yet.
fn address(name: &str, entry: &ProviderEntry) -> Result<Provider, String> {
    let mut provider = stack::placed(Provider::new(name, entry.kind.protocol()));
    if let Some(url) =
        entry.base_url.as_deref().or((entry.kind == Kind::Typesafe).then_some(TYPESAFE_URL))
    {
        provider = provider.with_base_url(url).map_err(|error| error.to_string())?;
    }
    if let Some(retries) = entry.retries {
        provider = provider.with_retries(retries);
    }
    if let Some(millis) = entry.idle_timeout_ms {
        provider = provider.with_idle_timeout(Duration::from_millis(millis));
    }
    Ok(provider)
}

/// Whether trust would give this entry an address or a key that it does not get without.
pub(super) fn gains_by_trust(name: &str, entry: &ProviderEntry, environment: &Environment) -> bool {
    let outside = |variable: &String| {
        environment.get(variable).is_some() && environment.of_project(variable).is_none()
    };
    match connect(name, entry, environment, false) {
        Ok(Some(endpoint)) => {
            let keyless = endpoint.provider.is_loopback() || endpoint.unusable.is_some();
            keyless && entry.has_api_key != Some(false) && key_variables(entry).iter().any(outside)
        }
        Ok(None) => true,
        Err(_) => false,
    }
}

fn key_variables(entry: &ProviderEntry) -> Vec<String> {
    let identifiers = match (&entry.identifier, entry.kind) {
        (Some(identifier), _) => vec![identifier.as_str()],
        (None, Kind::Anthropic) => vec!["ANTHROPIC"],
        (None, Kind::Google) => vec!["GOOGLE", "GEMINI"],
        (None, Kind::Typesafe) => vec!["TYPESAFE"],
        (None, Kind::Openai | Kind::OpenaiResponses) => vec!["OPENAI"],
    };
    identifiers
        .into_iter()
        .map(|identifier| format!("{}_API_KEY", identifier.to_uppercase().replace('-', "_")))
        .collect()
}
