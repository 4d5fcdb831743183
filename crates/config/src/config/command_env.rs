//! The `env` setting: variables for agents' commands.

use serde_json::Value;

use super::values::expand;
use super::variables::Environment;
use super::{Config, Layer};

/// The variables that lead commands to the proxy.
pub const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"];
/// The variables that make commands trust the proxy's certificates.
#[rustfmt::skip]
pub const BUNDLE_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE",
];
/// The others that the proxy or the sandbox depends on, or that would override one that it does.
#[rustfmt::skip]
const RESERVED: [&str; 12] = [
    "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY", "PIP_PROXY", "CARGO_HTTP_PROXY",
    "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_NOPROXY", "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM", "HOME", "TMPDIR",
];
/// Linux starts no program that is given a variable of 128 KiB.
const MAX_VALUE_BYTES: usize = 32_000;

impl Config {
    pub(super) fn apply_env(&mut self, layer: &Layer<'_>, environment: &Environment) {
        for (name, written) in &layer.file.env {
            match check_name(name) {
                Ok(()) if !layer.trusted => self.withheld.push(format!("the variable `{name}`")),
                checked => match checked.and_then(|()| value_of(written, environment)) {
                    Ok(Some(value)) => drop(self.env.insert(name.clone(), value)),
                    Ok(None) => drop(self.env.remove(name)),
                    Err(why) => {
                        let problem =
                            format!("`{}` of `env` is left out: {why}", name.escape_debug());
                        self.notices.push(layer.error_at(name, &problem));
                    }
                },
            }
        }
    }

    /// Commands could print what they are given in any encoding, so they get no known secret.
    pub(super) fn keep_secrets_from_commands(&mut self) {
        let mut is_safe = |what: String, text: &str| {
            let secret = self.credentials.secret_in(text);
            self.notices.extend(secret.map(|secret| {
                format!(
                    "commands do not get {what}: it holds the secret {secret}. To have the proxy \
                     send that, run `planck credential add HOST {secret}`"
                )
            }));
            secret.is_none()
        };
        self.env.retain(|name, value| is_safe(format!("`{name}`"), value));
        self.mirrors.home_files.retain(|path, text| is_safe(format!("~/{}", path.display()), text));
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut reserved = PROXY_VARIABLES.iter().chain(&BUNDLE_VARIABLES).chain(&RESERVED);
    if !is_word {
        Err("a name has only letters, digits and `_`, and no digit first".to_owned())
    } else if name.starts_with("PLANCK_") || reserved.any(|it| it.eq_ignore_ascii_case(name)) {
        Err("the proxy or the sandbox depends on it".to_owned())
    } else {
        Ok(())
    }
}

/// None for `null`, which takes back an earlier file's entry.
fn value_of(written: &Value, environment: &Environment) -> Result<Option<String>, String> {
    let value = match written {
        Value::Null => return Ok(None),
        Value::String(text) => expand(text, |name| environment.for_setting(name))?,
        Value::Bool(_) | Value::Number(_) => written.to_string(),
        _ => return Err("its value must be text, a number, true or false".to_owned()),
    };
    match value.len() <= MAX_VALUE_BYTES && !value.contains('\0') {
        true => Ok(Some(value)),
        false => Err(format!("its value must have at most {MAX_VALUE_BYTES} bytes, and no NUL")),
    }
}
