//! Gets the client that a sign-in goes by: the configured one, or a newly registered one.

use planck_config::{OAuthClient, OAuthSettings};
use reqwest::Url;
use rmcp::transport::auth::AuthorizationMetadata;
use serde::Deserialize;
use serde_json::json;

use super::endpoints::{Endpoints, OAuthError};
use crate::sidecars::http_client::is_loopback;

pub const METHODS_FIELD: &str = "token_endpoint_auth_methods_supported";
const NO_SECRET: &str = "none";
const IN_HEADER: &str = "client_secret_basic";
const IN_BODY: &str = "client_secret_post";

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

/// Each sign-in registers anew, since its callback and scopes may differ and servers forget clients.
/// rmcp's own registration does not tell how the server wants a secret to be sent.
pub async fn client(
    endpoints: &Endpoints,
    metadata: &AuthorizationMetadata,
    settings: &OAuthSettings,
    callback: &Url,
    scopes: &[String],
) -> Result<OAuthClient, String> {
    let methods = metadata.additional_fields.get(METHODS_FIELD).and_then(|it| it.as_array());
    let takes = |method: &&str| methods.is_some_and(|all| all.iter().any(|it| it == method));
    let prefers_body = takes(&IN_BODY) && !takes(&IN_HEADER);
    if let Some(id) = settings.client_id.clone() {
        let secret = settings.client_secret.clone().filter(|it| !it.is_empty());
        return Ok(OAuthClient { id, secret, sends_secret_in_body: prefers_body });
    }
    let by_hand =
        format!("register a client for {callback} there, and put its id in `oauth.client_id`");
    let Some(endpoint) = &metadata.registration_endpoint else {
        return Err(format!("its authorization server registers no new clients; {by_hand}"));
    };
    let method = [NO_SECRET, IN_HEADER, IN_BODY].into_iter().find(takes).unwrap_or(NO_SECRET);
    let mut request = json!({
        "client_name": "Planck",
        "application_type": if is_loopback(callback) { "native" } else { "web" },
        "redirect_uris": [callback.as_str()],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    if !scopes.is_empty() {
        request["scope"] = scopes.join(" ").into();
    }
    let reply = endpoints.post_json(endpoint, &request).await?;
    let registered: Registered = serde_json::from_slice(reply.body()).map_err(|_| {
        let why = OAuthError::of(&reply).text();
        format!("its authorization server did not register Planck: {why}; {by_hand}")
    })?;
    let method = registered.token_endpoint_auth_method.as_deref().unwrap_or(method);
    Ok(OAuthClient {
        id: registered.client_id,
        secret: registered.client_secret.filter(|it| !it.is_empty()),
        sends_secret_in_body: method == IN_BODY || method != IN_HEADER && prefers_body,
    })
}

/// The way in which `client` sends its secret, as metadata spells it.
pub fn method_of(client: &OAuthClient) -> &'static str {
    if client.sends_secret_in_body { IN_BODY } else { IN_HEADER }
}
