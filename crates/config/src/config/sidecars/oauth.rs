//! An entry's `oauth`, for a server that cannot register Planck by itself.

use reqwest::header::AUTHORIZATION;
use serde::Deserialize;
use serde_json::Value;

use super::Address;
use crate::config::UnknownFields;
use crate::config::values::type_error;
use crate::config::variables::Environment;

/// It has no `Debug`, because of the secret.
#[derive(Clone, Default, PartialEq)]
pub struct OAuthSettings {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// If empty, those that the server names.
    pub scopes: Vec<String>,
    /// Where the shell listens for the browser. If none, on any free port.
    pub callback_port: Option<u16>,
    /// The id of the sign-in in force. Signing in or out thus changes the entry, and every process
    /// connects afresh as it does after an edit.
    sign_in: Option<String>,
}

/// The aliases are other harnesses' spellings.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object, or false")]
pub(super) struct OAuthEntry {
    enabled: Option<bool>,
    #[serde(alias = "clientId")]
    client_id: Option<String>,
    #[serde(alias = "clientSecret")]
    client_secret: Option<String>,
    #[serde(alias = "scope")]
    scopes: Option<Scopes>,
    #[serde(alias = "callbackPort")]
    callback_port: Option<u16>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of scopes")]
enum Scopes {
    List(Vec<String>),
    Spaced(String),
}

impl OAuthEntry {
    /// Takes `oauth` out of an entry's `fields`, and leaves there the parts of it that are unknown.
    pub fn take(fields: &mut UnknownFields) -> Result<Self, String> {
        let mut entry: Self = match fields.shift_remove("oauth") {
            None | Some(Value::Null) => Self::default(),
            Some(Value::Bool(enabled)) => Self { enabled: Some(enabled), ..Self::default() },
            Some(value) => serde_path_to_error::deserialize(value)
                .map_err(|error| format!("in `oauth`, {}", type_error(&error)))?,
        };
        if entry.client_secret.is_some() && entry.client_id.is_none() {
            return Err("in `oauth`, `client_secret` needs a `client_id`".into());
        }
        fields.extend(entry.unknown.drain(..).map(|(name, it)| (format!("oauth.{name}"), it)));
        Ok(entry)
    }

    /// None if nobody can sign in: it is a program, or has credentials of its own.
    pub fn settings(
        self,
        address: &Address,
        environment: &Environment,
        expand: impl Fn(&String) -> Result<String, String>,
    ) -> Result<Option<OAuthSettings>, String> {
        let Address::Url(url, headers) = address else { return Ok(None) };
        let has_credentials =
            !url.username().is_empty() || headers.iter().any(|(name, _)| name == AUTHORIZATION);
        if has_credentials || self.enabled == Some(false) {
            return Ok(None);
        }
        let scopes = match self.scopes {
            Some(Scopes::List(list)) => list.join(" "),
            Some(Scopes::Spaced(text)) => text,
            None => String::new(),
        };
        let sign_in = environment.sign_in(url).filter(|it| it.tokens.is_some());
        Ok(Some(OAuthSettings {
            client_id: self.client_id.as_ref().map(&expand).transpose()?,
            client_secret: self.client_secret.as_ref().map(&expand).transpose()?,
            scopes: scopes.split_whitespace().map(str::to_owned).collect(),
            callback_port: self.callback_port,
            sign_in: sign_in.map(|it| it.id.clone()),
        }))
    }
}
