//! The user's MCP servers as a person sees them: their state, and signing in and out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use futures::future::join_all;
use planck_config::{Address, BUNDLED, Error, SidecarConfig, SignIn, lock};
use reqwest::Url;
use serde::Serialize;

use super::endpoints::{Endpoints, OAuthError};
use super::sign_in::Attempt;
use super::{Authorizer, RemoteServer};
use crate::sidecars::Sidecars;
use crate::sidecars::http_client::is_loopback;
use crate::sidecars::supervisor::Sidecar;

/// The MCP servers that the user has added.
pub struct McpServers(pub(crate) Arc<Sidecars>);

/// One of them.
#[derive(Serialize)]
pub struct McpServer {
    /// Its name in the configuration.
    pub name: String,
    /// None for a program. The rest of an address may hold a key.
    pub origin: Option<String>,
    /// Whether it has listed its tools.
    pub state: McpServerState,
    /// How many of its tools agents may use.
    pub tools: usize,
    /// Whether the person is signed in, or should be.
    pub sign_in: SignInState,
    /// What is wrong, each with its fix.
    pub problems: Vec<String>,
}

/// How far a server has started.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum McpServerState {
    Starting,
    Ready,
    Unavailable,
}

/// How a sign-in to a server stands.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SignInState {
    /// The server has asked for none.
    NotNeeded,
    /// The server asks for one.
    Wanted,
    /// There is one, which the server no longer takes.
    Expired,
    /// There is one, but the server has asked for more scopes.
    NeedsMoreAccess,
    /// There is one.
    SignedIn,
}

impl McpServer {
    /// Its state in a few words.
    pub fn summary(&self) -> &'static str {
        match (self.sign_in, self.state) {
            (SignInState::Wanted, _) => "Needs a sign-in",
            (SignInState::Expired, _) => "Sign-in expired",
            (SignInState::NeedsMoreAccess, _) => "Needs more access",
            (_, McpServerState::Starting) => "Starting",
            (_, McpServerState::Unavailable) => "Unavailable",
            (SignInState::SignedIn, _) => "Signed in",
            (SignInState::NotNeeded, _) => "Ready",
        }
    }

    /// Whether a sign-in would mend it.
    pub fn wants_sign_in(&self) -> bool {
        !matches!(self.sign_in, SignInState::NotNeeded | SignInState::SignedIn)
    }

    /// Whether there is a sign-in to forget.
    pub fn can_sign_out(&self) -> bool {
        !matches!(self.sign_in, SignInState::NotNeeded | SignInState::Wanted)
    }
}

impl McpServers {
    /// Each server as it is now. It starts none.
    pub async fn list(&self) -> Vec<McpServer> {
        self.sidecars().await.iter().map(|sidecar| self.describe(sidecar)).collect()
    }

    /// Starts the server called `name`, or all, and waits a while for their tools.
    pub async fn start(&self, name: Option<&str>) -> Vec<McpServer> {
        let mut sidecars = self.sidecars().await;
        sidecars.retain(|sidecar| name.is_none_or(|name| name == sidecar.name));
        join_all(sidecars.iter().map(Sidecar::ready)).await;
        sidecars.iter().map(|sidecar| self.describe(sidecar)).collect()
    }

    /// The port on which the server's entry tells the shell to wait for the browser.
    pub async fn callback_port(&self, name: &str) -> Result<Option<u16>, Error> {
        Ok(self.remote(name).await?.settings.callback_port)
    }

    /// Returns the page to open. The browser then comes back to `callback`.
    pub async fn begin_sign_in(&self, name: &str, callback: &Url) -> Result<Url, Error> {
        let server = self.remote(name).await?;
        if callback.scheme() != "https" && !is_loopback(callback) {
            return Err(Error::Invalid(format!(
                "a sign-in can come back only to https or localhost; open this page there, or run \
                 `{}`",
                self.authorizer().login_command(name)
            )));
        }
        let attempt = Box::pin(Attempt::begin(self.authorizer(), server, callback)).await;
        let attempt = attempt.map_err(|cause| self.failure(name, &cause))?;
        let page = attempt.page.clone();
        lock(&self.authorizer().attempts).add(attempt.state.clone(), attempt, SystemTime::now());
        Ok(page)
    }

    /// Takes the query with which the browser came back, and returns the server's name. If that
    /// belongs to no waiting sign-in, the error is [`Error::NotFound`] and all go on waiting.
    pub async fn finish_sign_in(&self, answer: HashMap<String, String>) -> Result<String, Error> {
        let state = answer.get("state").map_or("", String::as_str);
        let attempt = lock(&self.authorizer().attempts).take(state, SystemTime::now());
        let attempt = attempt.ok_or_else(|| {
            Error::NotFound(
                "that sign-in is unknown, used or over 10 minutes old; begin a new one".into(),
            )
        })?;
        let RemoteServer { name, url, .. } = &attempt.server;
        let sign_in = attempt.finish(answer).await.map_err(|cause| self.failure(name, &cause))?;
        self.authorizer().update(url, |_| Some(sign_in)).await?;
        self.0.project.refresh().await;
        Ok(name.clone())
    }

    /// Forgets the tokens, and has their issuer revoke them. Returns a warning if that failed.
    pub async fn sign_out(&self, name: &str) -> Result<Option<String>, Error> {
        let (authorizer, config) = (self.authorizer(), self.config(name).await?);
        let signed_out = || Error::NotFound(format!("you are not signed in to `{name}`"));
        let Address::Url(url, _) = &config.address else { return Err(signed_out()) };
        let _lock = authorizer.lock_tokens(url).await?;
        let sign_in = self.0.project.sign_ins.get(url)?.ok_or_else(signed_out)?;
        authorizer.update(url, |_| None).await?;
        self.0.project.refresh().await;
        Ok(revoke(url, &sign_in).await.err().map(|cause| {
            authorizer.mask(&format!(
                "Planck has forgotten the tokens, but could not have them revoked: {cause}. To \
                 withdraw its access, use your account at {}",
                sign_in.issuer
            ))
        }))
    }

    fn authorizer(&self) -> &Authorizer {
        &self.0.host.authorizer
    }

    async fn sidecars(&self) -> Vec<Arc<Sidecar>> {
        self.0.project.refresh().await;
        self.0.configured().into_iter().filter(|sidecar| sidecar.name != BUNDLED).collect()
    }

    async fn config(&self, name: &str) -> Result<SidecarConfig, Error> {
        let config = self.0.project.refresh().await.config.clone();
        config.sidecars.get(name).cloned().ok_or_else(|| {
            let known: Vec<_> = config.sidecars.keys().map(|name| format!("`{name}`")).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            Error::NotFound(format!("there is no MCP server `{name}`; in force are: {known}"))
        })
    }

    async fn remote(&self, name: &str) -> Result<RemoteServer, Error> {
        RemoteServer::of(name, &self.config(name).await?).ok_or_else(|| {
            Error::Invalid(format!(
                "`{name}` takes no sign-in: its entry has a `command`, credentials of its own, or \
                 `\"oauth\": false`"
            ))
        })
    }

    fn failure(&self, name: &str, cause: &str) -> Error {
        let cause = self.0.named(name).map_or(cause.to_owned(), |it| it.config.secrets.mask(cause));
        Error::Config(format!("cannot sign in to `{name}`: {}", self.authorizer().mask(&cause)))
    }

    fn describe(&self, sidecar: &Sidecar) -> McpServer {
        // A notice names its server, which a list does already.
        let subject = format!("sidecar `{}`", sidecar.name);
        let problems = self.0.problems_of(sidecar).into_iter();
        let problems: Vec<_> = problems.map(|it| it.replacen(&subject, "It", 1)).collect();
        let origin = match &sidecar.config.address {
            Address::Url(url, _) => Some(url.origin().ascii_serialization()),
            _ => None,
        };
        let server = RemoteServer::of(&sidecar.name, &sidecar.config);
        McpServer {
            name: sidecar.name.clone(),
            origin,
            state: match (sidecar.has_listed(), problems.is_empty()) {
                (true, _) => McpServerState::Ready,
                (false, true) => McpServerState::Starting,
                (false, false) => McpServerState::Unavailable,
            },
            tools: sidecar.listed_tools().iter().filter(|it| it.spec.is_some()).count(),
            sign_in: server.map_or(SignInState::NotNeeded, |it| self.authorizer().state(&it.url)),
            problems,
        }
    }
}

impl Sidecars {
    /// Adds a sign-in that a call has asked for. One that the start asked for is its failure's cause.
    pub(in crate::sidecars) fn problems_of(&self, sidecar: &Sidecar) -> Vec<String> {
        let (mut problems, authorizer) = (sidecar.problems(), &self.host.authorizer);
        if let Some(server) = RemoteServer::of(&sidecar.name, &sidecar.config)
            && sidecar.has_listed()
        {
            let missing = authorizer.stored(&server.url).map(|it| it.missing_scopes);
            let missing = missing.unwrap_or_default();
            if !missing.is_empty() || lock(&authorizer.challenges).contains_key(&server.url) {
                let advice = authorizer.sign_in_advice(&server, &missing);
                problems.push(format!("sidecar `{}` {advice}", sidecar.name));
            }
        }
        problems
    }
}

impl Authorizer {
    fn state(&self, server: &Url) -> SignInState {
        let is_challenged = lock(&self.challenges).contains_key(server);
        match self.stored(server) {
            None if is_challenged => SignInState::Wanted,
            None => SignInState::NotNeeded,
            Some(it) if is_challenged || it.tokens.is_none() => SignInState::Expired,
            Some(it) if !it.missing_scopes.is_empty() => SignInState::NeedsMoreAccess,
            Some(_) => SignInState::SignedIn,
        }
    }
}

/// Revoking a refresh token ends the access tokens that came with it.
async fn revoke(server: &Url, sign_in: &SignIn) -> Result<(), String> {
    let Some(tokens) = &sign_in.tokens else { return Ok(()) };
    let endpoint = sign_in.revocation_endpoint.as_ref().ok_or("their issuer offers no way")?;
    let form = match &tokens.refresh {
        Some(refresh) => [("token", &**refresh), ("token_type_hint", "refresh_token")],
        None => [("token", &*tokens.access), ("token_type_hint", "access_token")],
    };
    let reply = Endpoints::of(server).post_form(endpoint, &sign_in.client, &form).await?;
    if reply.status().is_success() { Ok(()) } else { Err(OAuthError::of(&reply).text()) }
}
