//! agent-vault 0.39.1. It refuses what its source refuses.

mod proxy;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use planck_vault::{Embedded, HostPattern, Injection, Policy, Proxy, Rule, Vault};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use self::proxy::Authority;
use crate::{items, text};

/// The requests that changed something. A start answers them again.
const JOURNAL: &str = "agent-vault.db";

pub struct Settings {
    /// Where all that it holds is kept.
    pub folder: PathBuf,
    /// The names and addresses that it reaches although they are private.
    pub private_hosts: Vec<String>,
    /// An authority, as DER, that it accepts besides the system's.
    pub trusted: Option<Vec<u8>>,
}

struct State {
    settings: Settings,
    authority: Arc<Authority>,
    proxy_port: u16,
    accounts: Accounts,
    vaults: BTreeMap<String, Held>,
}

#[derive(Default)]
struct Accounts {
    owner: Option<(Value, Value)>,
    is_invite_only: bool,
    issued: usize,
    sessions: Vec<String>,
    /// By name: its token and its vault.
    agents: BTreeMap<String, (String, String)>,
}

/// The embedded proxy does its forwarding, with nothing to scrub.
struct Held {
    credentials: serde_json::Map<String, Value>,
    services: Vec<Value>,
    denies: bool,
    private_hosts: Vec<String>,
    engine: (Embedded, Proxy),
}

type Answer = Result<Value, StatusCode>;

pub async fn serve(settings: Settings, api: TcpListener, proxy: TcpListener) {
    let state = State::restore(settings, proxy.local_addr().unwrap().port()).await;
    let state = Arc::new(Mutex::new(state));
    let forwarding = proxy::forward_all(proxy, state.clone());
    let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let mut state = state.lock().await;
        let response = state.serve(method.as_str(), &uri, &headers, &body).await;
        if method != Method::GET && response.status().is_success() {
            state.record(json!([method.as_str(), uri.to_string(), body]));
        }
        response
    };
    let serving = axum::serve(api, axum::Router::new().fallback(answer));
    tokio::join!(serving, forwarding).0.unwrap();
}

impl State {
    async fn restore(settings: Settings, proxy_port: u16) -> Self {
        let journal = fs::read_to_string(settings.folder.join(JOURNAL)).unwrap_or_default();
        let authority = Authority::kept_in(&settings.folder).into();
        let (accounts, vaults) = Default::default();
        let mut state = Self { settings, authority, proxy_port, accounts, vaults };
        for line in journal.lines() {
            let (method, uri, body): (String, String, Value) = serde_json::from_str(line).unwrap();
            let session = state.accounts.sessions.last().map_or("", String::as_str);
            let headers = HeaderMap::from_iter([(AUTHORIZATION, session.parse().unwrap())]);
            state.serve(&method, &uri.parse().unwrap(), &headers, &body).await;
        }
        state
    }

    fn record(&self, request: Value) {
        let file =
            File::options().create(true).append(true).open(self.settings.folder.join(JOURNAL));
        file.unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
    }

    /// `login` is `token:vault`.
    fn engine_for(&self, login: &[u8]) -> Option<Proxy> {
        let mut agents = self.accounts.agents.values();
        let (_, vault) =
            agents.find(|(token, vault)| format!("{token}:{vault}").as_bytes() == login)?;
        Some(self.vaults[vault].engine.1.clone())
    }

    async fn serve(
        &mut self,
        method: &str,
        uri: &Uri,
        headers: &HeaderMap,
        body: &Value,
    ) -> Response {
        let header = |name| headers.get(name).map_or("", |it| it.to_str().unwrap());
        let token = header("authorization").trim_start_matches("Bearer ");
        let agent =
            self.accounts.agents.values().find(|(own, _)| own == token).map(|(_, vault)| vault);
        let path = Vec::from_iter(uri.path().trim_start_matches("/v1").split('/').skip(1));
        let answer = match (method, &path[..]) {
            ("GET", ["mitm", "ca.pem"]) => {
                let port = [("x-mitm-port", self.proxy_port.to_string())];
                return (port, self.authority.pem.clone()).into_response();
            }
            ("GET", ["health"]) => Ok(json!({"status": "ok"})),
            ("GET", ["status"]) => Ok(json!({"needs_first_user": self.accounts.owner.is_none()})),
            ("POST", ["auth", step]) => self.authenticate(step, body),
            ("GET", ["discover"]) if agent.is_some_and(|it| it == header("x-vault")) => {
                Ok(json!({}))
            }
            _ if agent.is_some() => Err(StatusCode::FORBIDDEN),
            _ if !self.accounts.sessions.iter().any(|it| it == token) => {
                Err(StatusCode::UNAUTHORIZED)
            }
            _ => self.administer(method, &path, uri.query().unwrap_or_default(), body).await,
        };
        let refuse = |status: StatusCode| (status, Json(json!({"error": status.to_string()})));
        answer.map(Json).map_err(refuse).into_response()
    }

    fn authenticate(&mut self, step: &str, body: &Value) -> Answer {
        let login = (body["email"].clone(), body["password"].clone());
        match (step, &self.accounts.owner) {
            ("register", _) if text(&login.1).len() < 8 => return Err(StatusCode::BAD_REQUEST),
            ("register", None) => self.accounts.owner = Some(login),
            ("register", _) if self.accounts.is_invite_only => return Err(StatusCode::FORBIDDEN),
            ("register", _) => return Ok(json!({"requires_verification": true})),
            ("login", Some(owner)) if *owner == login => {}
            _ => return Err(StatusCode::UNAUTHORIZED),
        }
        let token = self.issue("sess");
        self.accounts.sessions.push(token.clone());
        Ok(json!({"token": token}))
    }

    fn issue(&mut self, kind: &str) -> String {
        self.accounts.issued += 1;
        format!("av_{kind}_dummy{:016}", self.accounts.issued)
    }

    async fn administer(
        &mut self,
        method: &str,
        path: &[&str],
        query: &str,
        body: &Value,
    ) -> Answer {
        let name = text(&body["name"]).to_owned();
        match (method, path) {
            ("PUT", ["admin", "settings"]) => {
                self.accounts.is_invite_only = body["invite_only"] == true
            }
            ("GET", ["vaults"]) => {
                return Ok(
                    json!({"vaults": Value::from_iter(self.vaults.keys().map(|it| json!({"name": it})))}),
                );
            }
            ("POST", ["vaults"]) => {
                require(is_slug(&name), StatusCode::BAD_REQUEST)?;
                require(!self.vaults.contains_key(&name), StatusCode::CONFLICT)?;
                let held = Held::new(&name, &self.settings).await;
                self.vaults.insert(name, held);
            }
            ("POST", ["agents"]) => {
                let [grant] = items(&body["vaults"]) else { panic!("one vault each: {body}") };
                assert!(body["role"] == "no-access" && grant["vault_role"] == "proxy", "{body}");
                let vault = text(&grant["vault_name"]).to_owned();
                require(is_slug(&name), StatusCode::BAD_REQUEST)?;
                require(self.vaults.contains_key(&vault), StatusCode::NOT_FOUND)?;
                require(!self.accounts.agents.contains_key(&name), StatusCode::CONFLICT)?;
                let token = self.issue("agt");
                self.accounts.agents.insert(name, (token.clone(), vault));
                return Ok(json!({"av_agent_token": token}));
            }
            ("POST", ["agents", name, "delete"]) => {
                self.accounts.agents.remove(*name).ok_or(StatusCode::NOT_FOUND)?;
            }
            (_, ["credentials"]) | (_, ["vaults", _, _]) => {
                let named = query.strip_prefix("vault=").unwrap_or(text(&body["vault"]));
                let held = self.vaults.get_mut(path.get(1).copied().unwrap_or(named));
                return held
                    .ok_or(StatusCode::NOT_FOUND)?
                    .serve(method, path[path.len() - 1], body)
                    .await;
            }
            _ => return Err(StatusCode::NOT_FOUND),
        }
        Ok(json!({}))
    }
}

impl Held {
    async fn new(name: &str, settings: &Settings) -> Self {
        let mut engine = Embedded::new(Some(settings.folder.join(format!("{name}.jsonl"))));
        if let Some(authority) = &settings.trusted {
            engine = engine.trusting(authority);
        }
        let proxy = engine.apply(Arc::default()).await.unwrap();
        let (credentials, services, denies) = Default::default();
        let private_hosts = settings.private_hosts.clone();
        Self { credentials, services, denies, private_hosts, engine: (engine, proxy) }
    }

    async fn serve(&mut self, method: &str, part: &str, body: &Value) -> Answer {
        let valid = |is: bool| require(is, StatusCode::BAD_REQUEST);
        match (method, part) {
            ("GET", "credentials") => {
                return Ok(json!({"keys": Vec::from_iter(self.credentials.keys())}));
            }
            ("POST", "credentials") => {
                let given = body["credentials"].as_object().cloned().unwrap_or_default();
                valid(!given.is_empty() && given.keys().all(|key| is_key(key)))?;
                self.credentials.extend(given);
            }
            ("DELETE", "credentials") => {
                valid(!items(&body["keys"]).is_empty())?;
                self.credentials.retain(|key, _| !items(&body["keys"]).contains(&json!(key)));
            }
            ("PUT", "services") => {
                valid(
                    body["services"].is_array() && items(&body["services"]).iter().all(is_service),
                )?;
                self.services = items(&body["services"]).into();
            }
            ("PATCH", "settings") => {
                let way = text(&body["unmatched_host_policy"]);
                valid(["deny", "passthrough"].contains(&way))?;
                self.denies = way == "deny";
            }
            ("GET", "logs") => {
                let logs = self.engine.0.audit(200).await.unwrap().into_iter().map(|it| {
                    let code = if it.status == 403 { "no_match" } else { "upstream_error" };
                    let code = it.refusal.map_or("", |_| code);
                    json!({"created_at": it.time, "method": it.method, "host": it.host, "path": it.path,
                        "status": it.status, "credential_keys": it.secrets, "error_code": code})
                });
                return Ok(json!({"logs": Value::from_iter(logs), "next_cursor": null}));
            }
            _ => return Err(StatusCode::NOT_FOUND),
        }
        self.engine.0.apply(self.policy().into()).await.unwrap();
        Ok(json!({}))
    }

    fn policy(&self) -> Policy {
        let mut policy = Policy::default();
        policy.denies_unmatched = self.denies;
        policy.allow_hosts.clone_from(&self.private_hosts);
        policy.allow_hosts.retain(|_| !self.denies);
        for service in &self.services {
            let host = text(&service["host"]);
            policy.allow_hosts.push(host.to_owned());
            for (header, template) in service["auth"]["headers"].as_object().into_iter().flatten() {
                let (prefix, key) =
                    text(template).trim_end_matches(" }}").split_once("{{ ").unwrap();
                // It ignores the scheme.
                policy.rules.extend(["http", "https"].map(|scheme| Rule {
                    injection: Injection::new(Some(header), Some(prefix), None).unwrap(),
                    secret: key.to_owned(),
                    value: self.credentials.get(key).map(|value| text(value).to_owned()),
                    host: HostPattern::parse(&format!("{scheme}://{host}")).unwrap(),
                }));
            }
        }
        policy
    }
}

fn is_service(service: &Value) -> bool {
    let host = text(&service["host"]).split(':').next().unwrap().trim_start_matches("*.");
    let is_name =
        host.rsplit_once('.').is_some_and(|(_, last)| last.chars().all(char::is_alphabetic));
    let headers = service["auth"]["headers"].as_object();
    let is_header = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_auth = match text(&service["auth"]["type"]) {
        "custom" => headers.is_some_and(|it| !it.is_empty() && it.keys().all(is_header)),
        other => other == "passthrough" && headers.is_none(),
    };
    is_slug(text(&service["name"])) && is_name && is_auth
}

fn is_slug(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9'));
    (3..=64).contains(&name.len()) && name.split('-').all(is_word)
}

fn is_key(key: &str) -> bool {
    key.starts_with(char::is_uppercase)
        && key.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
}

fn require(holds: bool, otherwise: StatusCode) -> Result<(), StatusCode> {
    if holds { Ok(()) } else { Err(otherwise) }
}
