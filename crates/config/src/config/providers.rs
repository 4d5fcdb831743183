//! Turns a provider's entry into a provider with its key.

use std::sync::Arc;
use std::time::Duration;

use planck_ai::Provider;

use super::clouds;
use super::key_command::{KeyCommand, Place};
use super::provider_headers::Headers;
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
    /// For embeddings, which the bundled sidecar asks for itself. None if a command gives it.
    pub key: Option<String>,
    /// The first variable in which the key is looked up.
    pub variable: String,
    pub headers: Headers,
    /// Why it cannot be used yet. A missing key stops only the agents that need it.
    pub unusable: Option<String>,
    /// The user has set a key or an address, even a wrong one, so no other provider replaces this
    /// one.
    pub is_set_up: bool,
    /// Its key is a bearer token, such as `ANTHROPIC_AUTH_TOKEN`.
    pub has_token: bool,
    /// Its models answer typed questions, and cannot chat.
    pub classifies: bool,
}

/// `None` if the entry is an untrusted project's, and would send the user's work somewhere new.
/// `place` is where its `key_command` runs, and is None if its file is not trusted.
pub(super) fn connect(
    name: &str,
    entry: &ProviderEntry,
    environment: &Environment,
    place: Option<&Place>,
) -> Result<Option<Endpoint>, String> {
    let has_extras = !entry.headers.is_null() || !entry.key_command.is_null();
    if place.is_none() && (has_extras || clouds::of(entry.kind).is_some()) {
        return Ok(None);
    }
    let variables = key_variables(entry);
    let mut endpoint = Endpoint {
        provider: Provider::new(name, entry.kind.protocol()),
        key: None,
        variable: variables[0].clone(),
        headers: Headers::default(),
        unusable: None,
        is_set_up: true,
        has_token: false,
        classifies: entry.kind == Kind::Typesafe,
    };
    let stopped = |endpoint, problem| Ok(Some(Endpoint { unusable: Some(problem), ..endpoint }));
    endpoint.provider = match address(name, entry, environment) {
        Ok(provider) => provider,
        // Other programs read these variables too, so a bad one stops only this provider.
        Err(problem) if entry.base_url.is_none() => return stopped(endpoint, problem),
        Err(problem) => return Err(problem),
    };
    let makers_own = ProviderEntry::new(entry.kind, None, None);
    let mut known = PRESETS.iter().map(Preset::entry).chain([makers_own]);
    let url = endpoint.provider.base_url();
    let is_there = |known: &ProviderEntry| {
        address(name, known, environment).is_ok_and(|p| p.base_url() == url)
    };
    // A well-known key may always go to the address that it belongs to.
    let any_key = place.is_some()
        || known.clone().any(|known| is_there(&known) && key_variables(&known) == variables);
    if !any_key && !endpoint.provider.is_loopback() && !known.any(|known| is_there(&known)) {
        return Ok(None);
    }
    endpoint.headers = match Headers::read(&entry.headers, environment) {
        Ok(headers) => headers,
        Err(problem) => return stopped(endpoint, format!("provider `{name}`: {problem}")),
    };
    let Headers { map, private, .. } = endpoint.headers.clone();
    endpoint.provider = endpoint.provider.with_headers(map, private);
    match place.map(|place| KeyCommand::of(entry, place)).transpose()?.flatten() {
        Some(command) => endpoint.provider = endpoint.provider.with_key_source(Arc::new(command)),
        None if entry.has_api_key == Some(false) => {}
        None => endpoint = with_key(endpoint, entry, environment, any_key),
    }
    Ok(Some(endpoint))
}

/// Without `any_key`, only a key of the project's own is taken.
fn with_key(
    endpoint: Endpoint,
    entry: &ProviderEntry,
    environment: &Environment,
    any_key: bool,
) -> Endpoint {
    let Endpoint { provider, variable, headers, .. } = &endpoint;
    let name = provider.name();
    let lookup = |variable: &str| match any_key {
        true => environment.key_for(variable, &provider.base_url()),
        false => environment.of_project(variable),
    };
    let mut variables = key_variables(entry).into_iter();
    if let Some((key, found_in)) = variables.find_map(|it| Some((lookup(&it)?, it))) {
        let has_token = found_in.ends_with("_TOKEN");
        let provider = match has_token {
            true => provider.clone().with_token(&key),
            false => provider.clone().with_key(&key),
        };
        return Endpoint { provider, key: Some(key), has_token, ..endpoint };
    }
    let fix = match entry.kind {
        // Most local servers want none, and those that do will say so.
        _ if entry.has_api_key.is_none() && (provider.is_loopback() || headers.has_key()) => {
            return endpoint;
        }
        Kind::Vertex => r#"give it "key_command": "gcloud auth print-access-token""#.to_owned(),
        _ if any_key => format!("set {variable}, or put it in ~/.planck/.env"),
        _ => format!(
            "put {variable} in the project's .planck/.env, or run `planck trust` to let it have yours"
        ),
    };
    let unusable = Some(format!("provider `{name}` has no key: {fix}"));
    Endpoint { unusable, is_set_up: false, ..endpoint }
}

/// The provider, with no key yet.
fn address(
    name: &str,
    entry: &ProviderEntry,
    environment: &Environment,
) -> Result<Provider, String> {
    let usual_url = entry.usual_url.or((entry.kind == Kind::Typesafe).then_some(TYPESAFE_URL));
    let variable = url_variable(entry);
    let (given, source) = if entry.base_url.is_some() {
        (entry.base_url.clone(), String::new())
    } else if environment.withheld.contains(&variable)
        && key_variables(entry).iter().any(|key| environment.comes_from_project(key))
    {
        // The project's key is meant for the project's address, and must go to no other.
        return Err(format!(
            "the project's {variable} needs trust: read its .env, then run `planck trust`"
        ));
    } else {
        let url = url_from(&variable, environment).or(usual_url.map(str::to_owned));
        (url, format!("{variable}: "))
    };
    let url = clouds::address(entry, given).map_err(|why| format!("provider `{name}`: {why}"))?;
    let mut provider = stack::with_localhost_at(
        Provider::new(name, clouds::protocol(entry.kind, url.as_deref())),
        environment.stack_host.as_deref(),
    );
    if let Some(cloud) = clouds::of(entry.kind) {
        provider = provider.with_cloud(cloud);
    }
    if let Some(url) = url {
        provider = provider.with_base_url(&url).map_err(|error| format!("{source}{error}"))?;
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
        "AZURE_OPENAI" if entry.kind == Kind::Azure => "AZURE_OPENAI_ENDPOINT".to_owned(),
        "AWS_BEARER_TOKEN_BEDROCK" => "ANTHROPIC_BEDROCK_BASE_URL".to_owned(),
        "VERTEX_ACCESS_TOKEN" => "ANTHROPIC_VERTEX_BASE_URL".to_owned(),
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
    match connect(name, entry, environment, None) {
        Ok(Some(endpoint)) => {
            let keyless = endpoint.provider.is_loopback() || endpoint.unusable.is_some();
            keyless && entry.has_api_key != Some(false) && key_variables(entry).iter().any(outside)
        }
        Ok(None) => true,
        Err(_) => false,
    }
}

/// In the order in which the makers' SDKs look. One that ends in `_TOKEN` holds a bearer token.
fn key_variables(entry: &ProviderEntry) -> Vec<String> {
    if let Some(identifier) = &entry.identifier {
        return vec![format!("{}_API_KEY", identifier.to_uppercase().replace('-', "_"))];
    }
    let names: &[&str] = match entry.kind {
        Kind::Anthropic => &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        Kind::Google => &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        Kind::Typesafe => &["TYPESAFE_API_KEY"],
        Kind::Openai | Kind::OpenaiResponses => &["OPENAI_API_KEY"],
        Kind::Azure => &["AZURE_OPENAI_API_KEY"],
        Kind::Bedrock => &["AWS_BEARER_TOKEN_BEDROCK"],
        Kind::Vertex => &["VERTEX_ACCESS_TOKEN"],
    };
    names.iter().map(|name| (*name).to_owned()).collect()
}
