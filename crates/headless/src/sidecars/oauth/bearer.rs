//! Adds the stored token to each request, and renews it.

use std::sync::Arc;

use jiff::Timestamp;
use planck_config::{Error, SignIn, Tokens, lock};
use reqwest::{StatusCode, Url};
use rmcp::transport::auth::WWWAuthenticateParams;
use serde::Deserialize;
use serde_json::Value;

use super::endpoints::{Endpoints, OAuthError};
use super::{Authorizer, RemoteServer};
use crate::sidecars::http_client::{HttpError, Refusal, status_of};

/// How long before its end a token is renewed, unless that is over half its life.
const MARGIN_SECONDS: i64 = 60;
/// The answers that no retry can change. After any other, the person stays signed in.
const FINAL_ERRORS: [&str; 3] = ["invalid_grant", "invalid_client", "unauthorized_client"];

/// The credentials of one connection. It reads the store for each request, since another process
/// may have renewed the token, or signed out.
#[derive(Clone)]
pub(in crate::sidecars) struct Bearer {
    authorizer: Arc<Authorizer>,
    server: Arc<RemoteServer>,
}

/// What a token endpoint gives.
#[derive(Deserialize)]
pub(super) struct Grant {
    access_token: String,
    refresh_token: Option<String>,
    /// A number, which some servers put in quotes.
    #[serde(default)]
    expires_in: Value,
}

impl Bearer {
    pub fn new(authorizer: &Arc<Authorizer>, server: RemoteServer) -> Self {
        lock(&authorizer.challenges).remove(&server.url);
        Self { authorizer: authorizer.clone(), server: Arc::new(server) }
    }

    pub fn tokens(&self) -> Option<Tokens> {
        self.authorizer.stored(&self.server.url)?.tokens
    }

    /// Sends `request` with the token, if there is one. The token is renewed at most once: first if
    /// it is about to expire, or else when the server refuses it, which leaves the request undone.
    pub async fn send<T, F: Future<Output = Result<T, HttpError>>>(
        &self,
        request: impl Fn(Option<String>) -> F,
    ) -> Result<T, HttpError> {
        let mut renewal = None;
        if let Some(tokens) = self.tokens().filter(is_due) {
            renewal = Some(self.renew(tokens.access).await);
        }
        let mut token = self.tokens().map(|tokens| tokens.access);
        let mut reply = request(token.clone()).await;
        if let Some(refused) = token.clone().filter(|_| renewal.is_none() && is_refused(&reply)) {
            renewal = Some(self.renew(refused.clone()).await);
            token = self.tokens().map(|tokens| tokens.access);
            if token.as_ref().is_some_and(|token| *token != refused) {
                reply = request(token.clone()).await;
            }
        }
        if let Some(Err(cause)) = renewal.filter(|_| is_refused(&reply)) {
            let login = self.authorizer.login_command(&self.server.name);
            let advice = format!(
                "its sign-in cannot be renewed now, and is kept: {cause}. If that lasts, run `{login}`"
            );
            return Err(Refusal(advice).into());
        }
        if reply.is_ok() && token.is_some() {
            lock(&self.authorizer.challenges).remove(&self.server.url);
        }
        match reply {
            Ok(reply) => Ok(reply),
            Err(error) => Err(self.note_refusal(error, token.is_some()).await),
        }
    }

    /// If `error` asks for a sign-in, notes that for the next one, and returns advice in its place.
    async fn note_refusal(&self, error: HttpError, had_token: bool) -> HttpError {
        let (authorizer, url) = (&self.authorizer, &self.server.url);
        let challenge = error.auth_challenge().map(str::to_owned);
        let asked = WWWAuthenticateParams::parse(challenge.as_deref().unwrap_or_default(), url);
        let mut missing = Vec::new();
        if asked.is_insufficient_scope() && had_token {
            let granted = authorizer.stored(url).map(|it| it.scopes).unwrap_or_default();
            missing.extend(asked.scope.unwrap_or_default().split_whitespace().map(str::to_owned));
            missing.retain(|scope| !granted.contains(scope));
            if missing.is_empty() {
                return error;
            }
            // Stored, because the sign-in may happen in another process.
            let noted = missing.clone();
            let noting = authorizer.update(url, |it| it.map(|it| with_missing_scopes(it, noted)));
            noting.await.unwrap_or_else(|error| tracing::warn!("{error}"));
        } else if asked.is_insufficient_scope()
            || status_of(&error) == Some(StatusCode::UNAUTHORIZED)
        {
            lock(&authorizer.challenges).insert(url.clone(), challenge);
        } else {
            return error;
        }
        Refusal(format!("it {}", authorizer.sign_in_advice(&self.server, &missing))).into()
    }

    /// Runs in a task that an interrupt does not cancel and that shutdown waits for. Once the old
    /// refresh token is spent, losing the answer would lose the sign-in.
    async fn renew(&self, stale: String) -> Result<(), Error> {
        let (authorizer, url) = (self.authorizer.clone(), self.server.url.clone());
        if authorizer.tasks.is_closed() {
            return Err(Error::ShuttingDown);
        }
        let renewal = async move { authorizer.renew(&url, &stale).await };
        self.authorizer.tasks.spawn(renewal).await.map_err(|it| Error::Failed(it.to_string()))?
    }
}

impl Authorizer {
    /// Stores new tokens, or none if the issuer refuses for good.
    async fn renew(&self, server: &Url, stale: &str) -> Result<(), Error> {
        let _lock = self.lock_tokens(server).await?;
        let Some(sign_in) = self.project.sign_ins.get(server)? else { return Ok(()) };
        // Whoever had the lock before may have done the work.
        let unrenewed = sign_in.tokens.filter(|it| it.access == stale || is_due(it));
        let Some(refresh) = unrenewed.and_then(|it| it.refresh) else { return Ok(()) };
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &*refresh),
            ("resource", &*sign_in.resource),
        ];
        let endpoints = Endpoints::of(server);
        let reply = endpoints.post_form(&sign_in.token_endpoint, &sign_in.client, &form).await;
        let reply = reply.map_err(Error::Failed)?;
        let tokens = Grant::parse(reply.body()).map(|grant| grant.into_tokens(Some(refresh)));
        if tokens.is_none() {
            let error = OAuthError::of(&reply);
            if reply.status().is_server_error() || !FINAL_ERRORS.contains(&&*error.error) {
                let cause = format!("its authorization server answered {}", error.text());
                return Err(Error::Failed(cause));
            }
        }
        // The person may have signed in anew meanwhile.
        let id = sign_in.id;
        let renewed = move |it: SignIn| if it.id == id { SignIn { tokens, ..it } } else { it };
        self.update(server, |stored| stored.map(renewed)).await
    }
}

impl Grant {
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(json).ok().filter(|grant| !grant.access_token.is_empty())
    }

    /// The earlier refresh token stays, unless the grant has a new one.
    pub fn into_tokens(self, earlier_refresh: Option<String>) -> Tokens {
        let life = self.expires_in.as_i64().or_else(|| self.expires_in.as_str()?.parse().ok());
        let usable = life.filter(|it| *it > 0).map(|it| it - MARGIN_SECONDS.min(it / 2));
        Tokens {
            access: self.access_token,
            refresh: self.refresh_token.filter(|it| !it.is_empty()).or(earlier_refresh),
            renew_at: usable.map(|seconds| Timestamp::now().as_second().saturating_add(seconds)),
        }
    }
}

fn is_due(tokens: &Tokens) -> bool {
    tokens.refresh.is_some() && tokens.renew_at.is_some_and(|at| at <= Timestamp::now().as_second())
}

fn is_refused<T>(reply: &Result<T, HttpError>) -> bool {
    reply.as_ref().err().and_then(status_of) == Some(StatusCode::UNAUTHORIZED)
}

fn with_missing_scopes(mut sign_in: SignIn, scopes: Vec<String>) -> SignIn {
    sign_in.missing_scopes.retain(|scope| !scopes.contains(scope));
    sign_in.missing_scopes.extend(scopes);
    sign_in
}
