//! One sign-in, from the server's challenge to its stored tokens. rmcp does the discovery, PKCE and
//! the exchange of the code.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use planck_config::{SignIn, lock, random_hex};
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{StatusCode, Url};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig,
};
use serde_json::json;

use super::bearer::Grant;
use super::endpoints::{Endpoints, OAuthError, REQUEST_TIMEOUT, shortened, unreachable};
use super::{Authorizer, RemoteServer, registration};
use crate::sidecars::http_client::{following_redirects, is_loopback};

/// OpenID providers give a refresh token only for this scope.
const OFFLINE_SCOPE: &str = "offline_access";

/// A sign-in that waits for the person.
pub struct Attempt {
    pub server: RemoteServer,
    /// The authorization server's page.
    pub page: Url,
    pub state: String,
    /// It holds the PKCE verifier.
    manager: AuthorizationManager,
    /// All but the tokens.
    sign_in: SignIn,
    must_name_issuer: bool,
}

impl Attempt {
    /// The browser is to come back to `callback`.
    pub async fn begin(
        authorizer: &Authorizer,
        server: RemoteServer,
        callback: &Url,
    ) -> Result<Self, String> {
        let endpoints = Endpoints::of(&server.url);
        let (mut manager, mut metadata) = discover(authorizer, &server).await?;
        let issuer = metadata.issuer.clone().unwrap_or_default();
        let mut earlier = authorizer.stored(&server.url);
        if let Some(other) = earlier.take_if(|it| it.issuer != issuer)
            && server.settings.client_id.as_ref() == Some(&other.client.id)
        {
            return Err(format!(
                "it now sends people to {issuer}, but `oauth.client_id` belongs to {}; if that is \
                 right, sign out first",
                other.issuer
            ));
        }
        let scopes = scopes(&manager, &metadata, &server, earlier).await;
        let client =
            registration::client(&endpoints, &metadata, &server.settings, callback, &scopes)
                .await?;

        // Given a choice, rmcp would not know which way this client was registered with.
        let method = json!([registration::method_of(&client)]);
        metadata.additional_fields.insert(registration::METHODS_FIELD.to_owned(), method);
        manager.set_metadata(metadata.clone());
        let mut config = OAuthClientConfig::new(&client.id, callback.as_str());
        config.client_secret.clone_from(&client.secret);
        manager.configure_client(config).map_err(explain)?;
        let asked: Vec<_> = scopes.iter().map(String::as_str).collect();
        let page = manager.get_authorization_url(&asked).await.map_err(explain)?;
        let page = Url::parse(&page).map_err(|error| error.to_string())?;

        let mut query: HashMap<_, _> = page.query_pairs().into_owned().collect();
        let field = |name: &str| metadata.additional_fields.get(name).cloned().unwrap_or_default();
        let sign_in = SignIn {
            id: random_hex::<8>(),
            issuer,
            resource: query.remove("resource").unwrap_or_default(),
            token_endpoint: metadata.token_endpoint.clone(),
            revocation_endpoint: field("revocation_endpoint").as_str().map(str::to_owned),
            client,
            scopes,
            missing_scopes: Vec::new(),
            tokens: None,
        };
        let state = query.remove("state").ok_or("the link has no state")?;
        let must_name_issuer = field("authorization_response_iss_parameter_supported") == true;
        Ok(Self { server, page, state, manager, sign_in, must_name_issuer })
    }

    /// `answer` is the query with which the browser came back.
    pub async fn finish(&self, mut answer: HashMap<String, String>) -> Result<SignIn, String> {
        // Checked first, since not even an error may be believed from another issuer.
        let issuer = answer.remove("iss");
        if issuer.as_ref().map_or(self.must_name_issuer, |it| *it != self.sign_in.issuer) {
            return Err(format!("the answer is not from its issuer, {}", self.sign_in.issuer));
        }
        if let Some(error) = answer.remove("error") {
            let error = OAuthError { error, error_description: answer.remove("error_description") };
            return Err(match &*error.error {
                "access_denied" => "access was denied".to_owned(),
                _ => format!("its authorization server answered {}", error.text()),
            });
        }
        let code = answer.get("code").ok_or("the answer has no code")?;
        let exchange =
            self.manager.exchange_code_for_token_with_issuer(code, &self.state, issuer.as_deref());
        let granted = json!(exchange.await.map_err(explain)?).to_string();
        let grant = Grant::parse(granted.as_bytes()).ok_or("it gave no token")?;
        let scopes = self.manager.get_current_scopes().await;
        Ok(SignIn { tokens: Some(grant.into_tokens(None)), scopes, ..self.sign_in.clone() })
    }
}

/// Finds the server's authorization server, and checks that it is safe to use.
async fn discover(
    authorizer: &Authorizer,
    server: &RemoteServer,
) -> Result<(AuthorizationManager, AuthorizationMetadata), String> {
    if server.url.scheme() != "https" && !is_loopback(&server.url) {
        return Err("a token would travel unencrypted; give its https address".into());
    }
    let (mut address, challenge) = ask_without_token(server).await?;
    // A server that is open in part challenges only some calls.
    let challenge = challenge.or_else(|| lock(&authorizer.challenges).get(&server.url)?.clone());
    // The query may hold a key, which the authorization server has no need of.
    address.set_query(None);
    address.set_fragment(None);
    let endpoints = Arc::new(Endpoints::of(&server.url));
    let manager = AuthorizationManager::new_with_oauth_http_client(address, endpoints.clone());
    let manager = manager.await.map_err(explain)?;
    let found =
        manager.resolve_metadata_from_challenge(challenge.as_deref()).await.map_err(explain)?;
    if !found.source.is_discovered() {
        return Err("it offers no sign-in; if it takes a key, put that in its `headers`".into());
    }
    let metadata = found.metadata;
    endpoints.checked(&metadata.authorization_endpoint)?;
    endpoints.checked(&metadata.token_endpoint)?;
    // rmcp would go on if the list is absent, which the specification forbids.
    if !metadata.code_challenge_methods_supported.iter().flatten().any(|it| it == "S256") {
        return Err("its authorization server does not offer PKCE with S256".into());
    }
    Ok((manager, metadata))
}

/// The server's address after redirects, and its challenge if it gave one.
async fn ask_without_token(server: &RemoteServer) -> Result<(Url, Option<String>), String> {
    let failed = |error| unreachable(&server.url, error);
    let request = following_redirects(&server.url).map_err(failed)?.post(server.url.clone());
    let request = request
        .headers(server.headers.iter().cloned().collect())
        .header(ACCEPT, "application/json, text/event-stream")
        .json(&json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}));
    let response = request.timeout(REQUEST_TIMEOUT).send().await.map_err(failed)?;
    let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
    let challenge = challenges.filter_map(|it| it.to_str().ok()).collect::<Vec<_>>().join(", ");
    let is_challenge = response.status() == StatusCode::UNAUTHORIZED && !challenge.is_empty();
    Ok((response.url().clone(), is_challenge.then_some(challenge)))
}

/// Those of the earlier sign-in stay, so that gaining one scope loses no other.
async fn scopes(
    manager: &AuthorizationManager,
    metadata: &AuthorizationMetadata,
    server: &RemoteServer,
    earlier: Option<SignIn>,
) -> Vec<String> {
    let mut scopes = IndexSet::<String>::from_iter(server.settings.scopes.clone());
    if scopes.is_empty() {
        scopes.extend(manager.select_initial_scopes(&[]).await);
    }
    scopes.extend(earlier.into_iter().flat_map(|it| [it.scopes, it.missing_scopes].concat()));
    // With no scope at all the server grants its default ones, which this one alone would displace.
    if !scopes.is_empty()
        && metadata.scopes_supported.iter().flatten().any(|it| it == OFFLINE_SCOPE)
    {
        scopes.insert(OFFLINE_SCOPE.to_owned());
    }
    scopes.into_iter().collect()
}

fn explain(error: AuthError) -> String {
    shortened(&planck_protocol::failure::cause(&error))
}
