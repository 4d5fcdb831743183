//! How a provider knows who is asking: its key, and any further headers.

use std::sync::Arc;

use futures::future::BoxFuture;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::{Cloud, Error, ErrorKind, Provider};

/// Local servers take placeholders such as "x", which would match ordinary words.
const SHORTEST_HIDDEN: usize = 8;
/// How JSON Web Tokens (Entra's), Google's access tokens and Anthropic's begin.
const TOKEN_STARTS: [&str; 3] = ["eyJ", "ya29.", "sk-ant-oat"];

/// Supplies keys that expire.
pub trait KeySource: Send + Sync {
    /// The key to send now. Called for every request. An error must hold no key.
    fn key(&self) -> BoxFuture<'_, Result<String, String>>;

    /// The provider has refused `key`, so it is not to be given again from a cache.
    fn forget(&self, key: &str);

    /// `text` without any key that this source has given.
    fn mask(&self, text: &str) -> String;
}

#[derive(Clone, Default)]
pub(crate) struct Auth {
    key: Option<Key>,
    headers: HeaderMap,
    /// The parts of `headers` that no error may show.
    secrets: Vec<String>,
}

#[derive(Clone)]
enum Key {
    Fixed(String),
    /// A bearer token, whatever header the protocol has for keys.
    Token(String),
    Fetched(Arc<dyn KeySource>),
}

impl Provider {
    /// The key to send.
    pub fn with_key(mut self, key: &str) -> Self {
        self.auth.key = Some(key.trim().to_owned()).filter(|key| !key.is_empty()).map(Key::Fixed);
        self
    }

    /// A key to send as a bearer token, in any protocol.
    pub fn with_token(mut self, token: &str) -> Self {
        self.auth.key = Some(Key::Token(token.trim().to_owned()));
        self
    }

    /// Takes its keys from `source`. A request whose key is refused is sent once more, with a new one.
    pub fn with_key_source(mut self, source: Arc<dyn KeySource>) -> Self {
        self.auth.key = Some(Key::Fetched(source));
        self
    }

    /// Headers for every request, which replace any of the same name. `secrets` are the texts in
    /// them that are removed from errors.
    pub fn with_headers(mut self, headers: HeaderMap, secrets: Vec<String>) -> Self {
        (self.auth.headers, self.auth.secrets) = (headers, secrets);
        self
    }

    /// Adds a header, unless it has been given one of that name.
    pub(crate) fn with_default_header(mut self, name: &'static str, value: HeaderValue) -> Self {
        self.auth.headers.entry(name).or_insert(value);
        self
    }

    /// Whether it has been given a key, or headers that may hold one.
    pub fn has_key(&self) -> bool {
        self.auth.key.is_some() || !self.auth.secrets.is_empty()
    }

    /// Where its keys come from, if they expire.
    pub fn key_source(&self) -> Option<&dyn KeySource> {
        match &self.auth.key {
            Some(Key::Fetched(source)) => Some(&**source),
            _ => None,
        }
    }

    /// The header that carries `key`, and what goes before the key in it.
    pub fn key_header(&self, key: &str) -> (&'static str, &'static str) {
        let is_token = TOKEN_STARTS.iter().any(|start| key.starts_with(start));
        match (&self.auth.key, self.cloud()) {
            (Some(Key::Fetched(_)), _) | (_, Some(Cloud::Azure)) if is_token => {
                ("authorization", "Bearer ")
            }
            (_, Some(Cloud::Azure)) => ("api-key", ""),
            (Some(Key::Token(_)), _) | (_, Some(_)) => ("authorization", "Bearer "),
            _ => self.protocol().key_header(),
        }
    }

    /// The headers for a request that is sent with `key`: that key's, and those it was given.
    pub fn headers_with(&self, key: Option<&str>) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            let (name, prefix) = self.key_header(key);
            let mut value = HeaderValue::try_from(format!("{prefix}{key}")).map_err(|_| {
                Error::new(ErrorKind::Credentials, "the key holds a control character")
            })?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_static(name), value);
        }
        headers.extend(self.auth.headers.clone());
        Ok(headers)
    }

    /// The key that this process is to send. A gateway adds its own.
    pub(crate) async fn current_key(&self) -> Result<Option<String>, Error> {
        match self.auth.key.as_ref().filter(|_| self.gateway.is_none()) {
            None => Ok(None),
            Some(Key::Fixed(key) | Key::Token(key)) => Ok(Some(key.clone())),
            Some(Key::Fetched(source)) => source.key().await.map(Some).map_err(Error::no_key),
        }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.auth.headers.get(name)?.to_str().ok()
    }

    /// `text` without the key or the headers' values, which some servers echo.
    pub(crate) fn without_secrets(&self, text: &str) -> String {
        let (text, key) = match &self.auth.key {
            None => (text.to_owned(), None),
            Some(Key::Fixed(key) | Key::Token(key)) => (text.to_owned(), Some(key)),
            Some(Key::Fetched(source)) => (source.mask(text), None),
        };
        let secrets = key.into_iter().chain(&self.auth.secrets);
        secrets
            .filter(|secret| secret.len() >= SHORTEST_HIDDEN)
            .fold(text, |text, secret| text.replace(secret, "[key]"))
    }
}
