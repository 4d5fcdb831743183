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
    preset("anthropic", Kind::Anthropic, None, "claude-sonnet-5-6"),
    preset("openai", Kind::OpenaiResponses, None, "gpt-6.2-sol"),
    preset("google", Kind::Google, None, "gemini-3.8-flash"),
    preset(
        "openrouter",
        Kind::Openai,
        Some("https://openrouter.ai/api"),
        "anthropic/claude-sonnet-5.6",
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
        let identifier = self.base_url.map(|_| self.name);
        ProviderEntry {
            usual_url: self.base_url,
            ..ProviderEntry::new(self.kind, None, identifier)
        }
    }
}

#[derive(Clone)]
pub(super) struct Endpoint {
    pub provider: Provider,
    /// For embeddings, which the bundled sidecar asks for itself.
    pub key: Option<String>,
    /// The first variable in which the key is looked up.
    pub variable: String,
    /// Why it cannot be used yet. A missing key stops only the agents that need it.
    pub unusable: Option<String>,
    /// The user has set a key or an address, even a wrong one, so no other provider replaces this
    /// one.
    pub is_set_up: bool,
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
    let (variables, classifies) = (key_variables(entry), entry.kind == Kind::Typesafe);
    let provider = match address(name, entry, environment) {
        Ok(provider) => provider,
        // Other programs read these variables too, so a bad one stops only this provider.
        Err(problem) if entry.base_url.is_none() => {
            let provider = Provider::new(name, entry.kind.protocol());
            let variable = variables[0].clone();
            return Ok(Some(Endpoint {
                provider,
                key: None,
                variable,
                unusable: Some(problem),
                is_set_up: true,
                classifies,
            }));
        }
        Err(problem) => return Err(problem),
    };
    let makers_own = ProviderEntry::new(entry.kind, None, None);
    let mut known = PRESETS.iter().map(Preset::entry).chain([makers_own]);
    let is_there = |known: &ProviderEntry| {
        address(name, known, environment).is_ok_and(|p| p.base_url() == provider.base_url())
    };
    // A well-known key may always go to the address that it belongs to.
    let any_key = trusted
        || known.clone().any(|known| is_there(&known) && key_variables(&known) == variables);
    if !any_key && !provider.is_loopback() && !known.any(|known| is_there(&known)) {
        return Ok(None);
    }
    let variable = variables[0].clone();
    if entry.has_api_key == Some(false) {
        return Ok(Some(Endpoint {
            provider,
            key: None,
            variable,
            unusable: None,
            is_set_up: true,
            classifies,
        }));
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
        is_set_up: unusable.is_none(),
        unusable,
        classifies,
    }))
}

/// The provider, with no key yet.
fn address(
    name: &str,
    entry: &ProviderEntry,
    environment: &Environment,
) -> Result<Provider, String> {
    let mut provider = stack::with_localhost_at(
        Provider::new(name, entry.kind.protocol()),
        environment.stack_host.as_deref(),
    );
    let usual_url = entry.usual_url.or((entry.kind == Kind::Typesafe).then_some(TYPESAFE_URL));
    let variable = url_variable(entry);
    if let Some(url) = &entry.base_url {
        provider = provider.with_base_url(url).map_err(|error| error.to_string())?;
    } else if environment.withheld.contains(&variable)
        && key_variables(entry).iter().any(|key| environment.comes_from_project(key))
    {
        // The project's key is meant for the project's address, and must go to no other.
        return Err(format!(
            "the project's {variable} needs trust: read its .env, then run `planck trust`"
        ));
    } else if let Some(url) = url_from(&variable, environment) {
        provider = provider.with_base_url(&url).map_err(|error| format!("{variable}: {error}"))?;
    } else if let Some(url) = usual_url {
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

/// The variable by which the maker's own SDK is pointed at a gateway. It goes with the key:
/// `ANTHROPIC_BASE_URL` says where `ANTHROPIC_API_KEY` is to be sent.
fn url_variable(entry: &ProviderEntry) -> String {
    match key_variables(entry)[0].trim_end_matches("_API_KEY") {
        "GOOGLE" | "GEMINI" if entry.kind == Kind::Google => "GOOGLE_GEMINI_BASE_URL".to_owned(),
        identifier => format!("{identifier}_BASE_URL"),
    }
}

fn url_from(variable: &str, environment: &Environment) -> Option<String> {
    let mut url = environment.for_setting(variable)?;
    // Groq's SDK adds `/openai/v1` to its address.
    if variable == "GROQ_BASE_URL" && !url.contains("/openai") && !url.contains("/v1") {
        url = format!("{}/openai", url.trim_end_matches('/'));
    }
    Some(url)
}

/// Whether trusting the project would give this entry an address or a key that it now lacks.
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
