//! A provider's `headers`.

use std::cell::RefCell;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::known_secrets::is_ordinary;
use super::values::expand;
use super::variables::Environment;

const SHAPE: &str = r#"`headers` must be an object of texts, such as {"x-team": "${TEAM_KEY}"}"#;
/// A wrong value in one of these breaks the request, or sends it to another site of the server.
const RESERVED: [&str; 4] = ["connection", "content-length", "host", "transfer-encoding"];
const FOR_KEYS: [&str; 4] = ["api-key", "authorization", "x-api-key", "x-goog-api-key"];
/// These hold public names, and masking those would mangle the files that agents read.
const PUBLIC: [&str; 9] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "content-type",
    "http-referer",
    "openai-beta",
    "user-agent",
    "x-goog-user-project",
    "x-title",
];

#[derive(Clone, Default)]
pub(super) struct Headers {
    pub map: HeaderMap,
    /// The texts that no error may show.
    pub private: Vec<String>,
    /// Those that are masked for agents too, each after the name to show in its place.
    pub secrets: Vec<(String, String)>,
}

impl Headers {
    /// No error quotes a value.
    pub fn read(written: &Value, environment: &Environment) -> Result<Self, String> {
        let mut headers = Self::default();
        if written.is_null() {
            return Ok(headers);
        }
        for (name, value) in written.as_object().ok_or(SHAPE)? {
            let name = HeaderName::try_from(name.trim())
                .map_err(|_| "one of its `headers` has a name with a space, a colon or the like")?;
            if RESERVED.contains(&name.as_str()) {
                return Err(format!("`headers` cannot set {name}"));
            }
            let added = headers.add(&name, value.as_str().ok_or(SHAPE)?, environment);
            added.map_err(|problem| format!("header {name}: {problem}"))?;
        }
        Ok(headers)
    }

    fn add(
        &mut self,
        name: &HeaderName,
        written: &str,
        environment: &Environment,
    ) -> Result<(), String> {
        let variables = RefCell::new(Vec::new());
        let text = expand(written.trim(), |variable| {
            environment.for_setting(variable).inspect(|it| variables.borrow_mut().push(it.clone()))
        })?;
        let mut value = HeaderValue::try_from(&text).map_err(|_| "it holds a control character")?;
        value.set_sensitive(true);
        self.map.insert(name, value);
        if !PUBLIC.contains(&name.as_str()) {
            // A server may echo the token without the scheme before it.
            let token = text.split_once(' ').map(|(_, rest)| rest.trim().to_owned());
            let token = token.filter(|token| !token.contains(' '));
            let parts = [text].into_iter().chain(token).chain(variables.into_inner());
            let parts = Vec::from_iter(parts.filter(|it| !is_ordinary(it)));
            // A plain label, such as a project's name, is likely to be all over that project's files.
            if is_for_secret(name.as_str()) || written.contains("${") {
                let label = name.as_str().to_uppercase().replace('-', "_");
                self.secrets.extend(parts.iter().map(|it| (label.clone(), it.clone())));
            }
            self.private.extend(parts);
        }
        Ok(())
    }

    /// Whether one of them is a header in which providers take their key.
    pub fn has_key(&self) -> bool {
        FOR_KEYS.iter().any(|name| self.map.contains_key(*name))
    }
}

/// The headers in `written` whose secret is in the file itself, and not in a variable.
pub(super) fn written_out(written: &Value) -> impl Iterator<Item = &String> {
    let headers = written.as_object().into_iter().flatten();
    headers
        .filter(move |(name, it)| {
            is_for_secret(name) && it.as_str().is_some_and(|it| !it.contains("${"))
        })
        .map(|(name, _)| name)
}

pub(super) fn is_for_secret(name: &str) -> bool {
    let lower = name.to_lowercase();
    lower.contains("auth") || lower == "cookie" || super::looks_secret(name)
}
