//! An MCP server and its authorization server, which can be made to misbehave.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use axum::{Form, Json, Router};
use base64::prelude::*;
use reqwest::Url;
use ring::digest::{SHA256, digest};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::super::listing;
use crate::support::*;

type Fields = HashMap<String, String>;

#[derive(Clone)]
pub struct Fake {
    pub origin: String,
    world: Arc<Mutex<World>>,
    refusal: Arc<Notify>,
}

#[derive(Default)]
pub struct World {
    pub metadata: Value,
    /// Each one's registration, by its id.
    pub clients: HashMap<String, Value>,
    /// The request that each code was given for.
    codes: HashMap<String, Fields>,
    /// The scopes of each token.
    pub access: HashMap<String, String>,
    pub refresh: HashMap<String, String>,
    pub issued: usize,
    pub is_down: bool,
    /// How many tokens the MCP server has refused.
    pub refused_tokens: usize,
    /// The token endpoint answers only once `refused_tokens` is this high.
    pub holds_until: usize,
}

impl Fake {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let metadata = json!({
            "issuer": format!("{origin}/tenant"),
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "response_types_supported": ["code"],
            "scopes_supported": ["read", "write", "offline_access"],
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        let resource = json!({
            "resource": format!("{origin}/mcp"),
            "authorization_servers": [metadata["issuer"]],
        });
        let fake = Self {
            origin,
            refusal: Arc::default(),
            world: Arc::new(Mutex::new(World { metadata, ..World::default() })),
        };
        let redirect = async |Query(to): Query<Fields>| {
            (to["status"].parse::<StatusCode>().unwrap(), [(header::LOCATION, to["to"].clone())])
        };
        let app = Router::new()
            .route("/mcp", post(mcp))
            .route("/other", post(mcp))
            .route("/moved", any(redirect))
            .route("/about", get(Json(resource)))
            // The last of the places where a client must look.
            .route(
                "/tenant/.well-known/openid-configuration",
                get(async |State(fake): State<Fake>| Json(fake.world().metadata.clone())),
            )
            .route("/register", post(register))
            .route("/authorize", get(authorize))
            .route("/token", post(token));
        tokio::spawn(axum::serve(listener, app.with_state(fake.clone())).into_future());
        fake
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn is_holding(&self) -> bool {
        let world = self.world();
        world.refused_tokens < world.holds_until
    }
}

async fn mcp(State(fake): State<Fake>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let mut world = fake.world();
    let token = headers.get(header::AUTHORIZATION).map(|it| it.to_str().unwrap());
    let challenge = |status: StatusCode, rest: &str| {
        let text = format!(r#"Bearer resource_metadata="{}/about", {rest}"#, fake.origin);
        (status, [(header::WWW_AUTHENTICATE, text)]).into_response()
    };
    let Some(scopes) = token.and_then(|it| world.access.get(it.strip_prefix("Bearer ")?)) else {
        world.refused_tokens += usize::from(token.is_some());
        fake.refusal.notify_one();
        return challenge(StatusCode::UNAUTHORIZED, r#"scope="read""#);
    };
    let result = match (request["method"].as_str().unwrap(), request["params"]["name"].as_str()) {
        _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        ("initialize", _) => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "fake", "version": "1"},
        }),
        ("tools/list", _) => json!({"tools": (["whoami", "publish", "teapot"].map(listing))}),
        (_, Some("teapot")) => return (StatusCode::IM_A_TEAPOT, "no").into_response(),
        (_, Some("publish")) if !scopes.contains("write") => {
            return challenge(
                StatusCode::FORBIDDEN,
                r#"error="insufficient_scope", scope="write""#,
            );
        }
        ("tools/call", _) => {
            json!({"content": [{"type": "text", "text": format!("{} may {scopes}", token.unwrap())}]})
        }
        _ => json!({}),
    };
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}

/// It gives a secret to a client that asked for none, as some servers do.
async fn register(State(fake): State<Fake>, Json(mut client): Json<Value>) -> Response {
    let mut world = fake.world();
    let id = format!("client-{}", world.clients.len());
    client["client_id"] = json!(id);
    client["client_secret"] = json!("dummy-registered-secret");
    client["token_endpoint_auth_method"] = json!("client_secret_post");
    world.clients.insert(id, client.clone());
    (StatusCode::CREATED, Json(client)).into_response()
}

/// The person agrees at once.
async fn authorize(State(fake): State<Fake>, Query(asked): Query<Fields>) -> Redirect {
    let mut world = fake.world();
    assert_eq!(world.clients[&asked["client_id"]]["redirect_uris"][0], asked["redirect_uri"]);
    assert_eq!((&*asked["response_type"], &*asked["code_challenge_method"]), ("code", "S256"));
    assert_eq!(asked["resource"], fake.url());
    let (code, issuer) =
        (format!("code-{}", asked["state"]), world.metadata["issuer"].as_str().unwrap());
    let answer = [("code", &*code), ("state", &*asked["state"]), ("iss", issuer)];
    let back = Url::parse_with_params(&asked["redirect_uri"], answer).unwrap();
    world.codes.insert(code, asked);
    Redirect::to(back.as_str())
}

async fn token(State(fake): State<Fake>, headers: HeaderMap, Form(form): Form<Fields>) -> Response {
    while fake.is_holding() {
        fake.refusal.notified().await;
    }
    let mut world = fake.world();
    let refuse =
        |status: StatusCode, error: &str| (status, Json(json!({"error": error}))).into_response();
    if world.is_down {
        return refuse(StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable");
    }
    if !world.clients.values().any(|client| is_authenticated(client, &headers, &form)) {
        return refuse(StatusCode::UNAUTHORIZED, "invalid_client");
    }
    assert_eq!(form["resource"], fake.url());
    let scopes = match &*form["grant_type"] {
        "refresh_token" => world.refresh.remove(&form["refresh_token"]),
        _ => world.codes.remove(&form["code"]).map(|asked| {
            let proof = digest(&SHA256, form["code_verifier"].as_bytes());
            assert_eq!(BASE64_URL_SAFE_NO_PAD.encode(proof), asked["code_challenge"]);
            assert_eq!(form["redirect_uri"], asked["redirect_uri"]);
            asked["scope"].clone()
        }),
    };
    let Some(scopes) = scopes else { return refuse(StatusCode::BAD_REQUEST, "invalid_grant") };
    world.issued += 1;
    let [access, refresh] = ["access", "refresh"].map(|it| format!("dummy-{it}-{}", world.issued));
    world.access.insert(access.clone(), scopes.clone());
    world.refresh.insert(refresh.clone(), scopes);
    let grant = json!({
        "token_type": "Bearer",
        "access_token": access,
        "refresh_token": refresh,
        "expires_in": 3600,
    });
    Json(grant).into_response()
}

fn is_authenticated(client: &Value, headers: &HeaderMap, form: &Fields) -> bool {
    let [id, secret] = ["client_id", "client_secret"].map(|field| client[field].as_str().unwrap());
    let header = headers.get(header::AUTHORIZATION).map(|it| it.to_str().unwrap().to_owned());
    let field = |name: &str| form.get(name).map(String::as_str);
    match client["token_endpoint_auth_method"] == "client_secret_post" {
        true => {
            (field("client_id"), field("client_secret"), header) == (Some(id), Some(secret), None)
        }
        false => {
            header == Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}"))))
        }
    }
}
