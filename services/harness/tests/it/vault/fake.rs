//! A stand-in for agent-vault 0.39.1, which refuses what its source refuses. With
//! `PLANCK_TEST_AGENT_VAULT` set to the real program, the same tests run against that.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use planck_vault::{Embedded, Injection, Policy, Proxy, Rule, Vault};
use tempfile::TempDir;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::{Echo, echo, read_until, rule};
use crate::support::{Server, Value, json, until};

pub const EMAIL: &str = "owner@example.test";
pub const PASSWORD: &str = "dummy-owner-password-1";

pub struct VaultServer {
    pub url: String,
    _tasks: JoinSet<()>,
    _folder: TempDir,
}

#[derive(Default)]
struct State {
    owner: Option<(Value, Value)>,
    is_invite_only: bool,
    issued: usize,
    sessions: Vec<String>,
    /// By name: its token and its vault.
    agents: BTreeMap<String, (String, String)>,
    vaults: BTreeMap<String, Held>,
    /// Made ahead, as one certificate is handed out for all vaults.
    spare: Vec<(Embedded, Proxy)>,
    authority: String,
    proxy_port: u16,
}

/// The embedded proxy does its forwarding, with nothing to scrub.
struct Held {
    credentials: serde_json::Map<String, Value>,
    services: Vec<Value>,
    denies: bool,
    engine: (Embedded, Proxy),
}

type Answer = Result<Value, StatusCode>;

impl VaultServer {
    pub async fn start() -> Self {
        let (folder, mut tasks) = (tempfile::tempdir().unwrap(), JoinSet::new());
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (api, proxy) = (bind().await, bind().await);
        let [api_port, proxy_port] = [&api, &proxy].map(|it| it.local_addr().unwrap().port());
        let url = format!("http://127.0.0.1:{api_port}");
        if let Some(program) = std::env::var_os("PLANCK_TEST_AGENT_VAULT") {
            drop((api, proxy));
            let mut child = real(program, &folder, [api_port, proxy_port]).spawn().unwrap();
            tasks.spawn(async move { drop(child.wait().await) });
            let ready = || Server::client().get(format!("{url}/v1/mitm/ca.pem")).send();
            until(async || ready().await.is_ok_and(|it| it.status() == 200)).await;
            return Self { url, _tasks: tasks, _folder: folder };
        }
        let mut state = State { proxy_port, ..State::default() };
        for index in 0..4 {
            let log = folder.path().join(format!("{index}.jsonl"));
            let engine = Embedded::new(Some(log)).trusting(echo::AUTHORITY.der());
            let proxy = engine.apply(Arc::default()).await.unwrap();
            state.authority += &proxy.authority;
            state.spare.push((engine, proxy));
        }
        let state = Arc::new(Mutex::new(state));
        tasks.spawn(forward_all(proxy, state.clone()));
        let serve = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let body = serde_json::from_slice(&body).unwrap_or_default();
            state.lock().await.serve(method.as_str(), &uri, &headers, &body).await
        };
        tasks.spawn(async { axum::serve(api, axum::Router::new().fallback(serve)).await.unwrap() });
        Self { url, _tasks: tasks, _folder: folder }
    }

    pub async fn ask(&self, token: &str, method: Method, path: &str, body: Value) -> (u16, Value) {
        let request = Server::client().request(method, format!("{}/v1/{path}", self.url));
        let response = request.bearer_auth(token).json(&body).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    pub async fn as_owner(&self, method: Method, path: &str, body: Value) -> Value {
        let login = json!({"email": EMAIL, "password": PASSWORD});
        let (_, session) = self.ask("", Method::POST, "auth/login", login).await;
        let (status, answer) =
            self.ask(session["token"].as_str().unwrap(), method, path, body).await;
        assert!(status < 300, "{path}: {status} {answer}");
        answer
    }
}

/// It must resolve `api.localhost` and `other.localhost` to 127.0.0.1.
fn real(program: std::ffi::OsString, folder: &TempDir, [api, proxy]: [u16; 2]) -> Command {
    std::fs::write(folder.path().join("ca.pem"), Echo::authority()).unwrap();
    let mut command = Command::new(program);
    command.args(["server", "--port", &api.to_string(), "--mitm-port", &proxy.to_string()]);
    command
        .env_clear()
        .env("HOME", folder.path())
        .env("SSL_CERT_FILE", folder.path().join("ca.pem"));
    command.envs([
        ("AGENT_VAULT_MASTER_PASSWORD", "dummy-master-password"),
        ("AGENT_VAULT_ALLOW_PRIVATE_RANGES", "true"),
        ("AGENT_VAULT_TELEMETRY", "false"),
    ]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).kill_on_drop(true);
    command
}

impl State {
    async fn serve(
        &mut self,
        method: &str,
        uri: &Uri,
        headers: &HeaderMap,
        body: &Value,
    ) -> Response {
        let header = |name| headers.get(name).map_or("", |it| it.to_str().unwrap());
        let token = header("authorization").trim_start_matches("Bearer ");
        let agent = self.agents.values().find(|(own, _)| own == token).map(|(_, vault)| vault);
        let path = Vec::from_iter(uri.path().trim_start_matches("/v1").split('/').skip(1));
        let answer = match (method, &path[..]) {
            ("GET", ["mitm", "ca.pem"]) => {
                let port = [("x-mitm-port", self.proxy_port.to_string())];
                return (port, self.authority.clone()).into_response();
            }
            ("GET", ["status"]) => Ok(json!({"needs_first_user": self.owner.is_none()})),
            ("POST", ["auth", step]) => self.authenticate(step, body),
            ("GET", ["discover"]) if agent.is_some_and(|it| it == header("x-vault")) => {
                Ok(json!({}))
            }
            _ if agent.is_some() => Err(StatusCode::FORBIDDEN),
            _ if !self.sessions.iter().any(|it| it == token) => Err(StatusCode::UNAUTHORIZED),
            _ => self.administer(method, &path, uri.query().unwrap_or_default(), body).await,
        };
        let refuse = |status: StatusCode| (status, Json(json!({"error": status.to_string()})));
        answer.map(Json).map_err(refuse).into_response()
    }

    fn authenticate(&mut self, step: &str, body: &Value) -> Answer {
        let login = (body["email"].clone(), body["password"].clone());
        match (step, &self.owner) {
            ("register", _) if text(&login.1).len() < 8 => return Err(StatusCode::BAD_REQUEST),
            ("register", None) => self.owner = Some(login),
            ("register", _) if self.is_invite_only => return Err(StatusCode::FORBIDDEN),
            ("register", _) => return Ok(json!({"requires_verification": true})),
            ("login", Some(owner)) if *owner == login => {}
            _ => return Err(StatusCode::UNAUTHORIZED),
        }
        let token = self.issue("sess");
        self.sessions.push(token.clone());
        Ok(json!({"token": token}))
    }

    fn issue(&mut self, kind: &str) -> String {
        self.issued += 1;
        format!("av_{kind}_dummy{:016}", self.issued)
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
            ("PUT", ["admin", "settings"]) => self.is_invite_only = body["invite_only"] == true,
            ("GET", ["vaults"]) => {
                return Ok(
                    json!({"vaults": Value::from_iter(self.vaults.keys().map(|it| json!({"name": it})))}),
                );
            }
            ("POST", ["vaults"]) => {
                require(is_slug(&name), StatusCode::BAD_REQUEST)?;
                require(!self.vaults.contains_key(&name), StatusCode::CONFLICT)?;
                let (credentials, services, denies) = Default::default();
                let engine = self.spare.pop().unwrap();
                self.vaults.insert(name, Held { credentials, services, denies, engine });
            }
            ("POST", ["agents"]) => {
                let [grant] = &list(&body["vaults"])[..] else { panic!("one vault each: {body}") };
                assert!(body["role"] == "no-access" && grant["vault_role"] == "proxy", "{body}");
                let vault = text(&grant["vault_name"]).to_owned();
                require(is_slug(&name), StatusCode::BAD_REQUEST)?;
                require(self.vaults.contains_key(&vault), StatusCode::NOT_FOUND)?;
                require(!self.agents.contains_key(&name), StatusCode::CONFLICT)?;
                let token = self.issue("agt");
                self.agents.insert(name, (token.clone(), vault));
                return Ok(json!({"av_agent_token": token}));
            }
            ("POST", ["agents", name, "delete"]) => {
                self.agents.remove(*name).ok_or(StatusCode::NOT_FOUND)?;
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
                valid(!list(&body["keys"]).is_empty())?;
                self.credentials.retain(|key, _| !list(&body["keys"]).contains(&json!(key)));
            }
            ("PUT", "services") => {
                valid(
                    body["services"].is_array() && list(&body["services"]).iter().all(is_service),
                )?;
                self.services = list(&body["services"]);
            }
            ("PATCH", "settings") => {
                let way = text(&body["unmatched_host_policy"]);
                valid(["deny", "passthrough"].contains(&way))?;
                self.denies = way == "deny";
            }
            ("GET", "logs") => {
                let logs = self.engine.0.audit(200).await.unwrap().into_iter().map(|it| {
                    json!({"created_at": it.time, "method": it.method, "host": it.host, "path": it.path,
                        "status": it.status, "credential_keys": it.secrets, "error_code": ""})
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
        policy.allow_hosts.extend(["api.localhost", "other.localhost"].map(str::to_owned));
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
                    ..rule(&format!("{scheme}://{host}"))
                }));
            }
        }
        policy
    }
}

async fn forward_all(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(forward(client, state.clone()));
    }
}

/// Checks `token:vault`, and hands the connection to that vault's engine, which is to read all of it.
async fn forward(mut client: TcpStream, state: Arc<Mutex<State>>) -> Option<()> {
    let head = read_until(&mut client, "\r\n\r\n").await;
    let given = head.lines().find(|line| line.to_lowercase().starts_with("proxy-authorization"))?;
    let login = String::from_utf8(BASE64_STANDARD.decode(given.rsplit(' ').next()?).ok()?).ok()?;
    let state = state.lock().await;
    let Some((_, vault)) =
        state.agents.values().find(|(token, vault)| login == format!("{token}:{vault}"))
    else {
        let refusal = "HTTP/1.1 407 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
        drop(state);
        client.write_all(refusal.as_bytes()).await.ok()?;
        return tokio::io::copy(&mut client, &mut tokio::io::sink()).await.ok().map(drop);
    };
    let engine = state.vaults[vault].engine.1.clone();
    drop(state);
    let extra = if head.starts_with("CONNECT") { "planck-inspect: 1" } else { "connection: close" };
    let own =
        format!("proxy-authorization: Basic {}\r\n{extra}", BASE64_STANDARD.encode(engine.login));
    let mut engine = TcpStream::connect(engine.address).await.ok()?;
    engine.write_all(head.replace(given, &own).as_bytes()).await.ok()?;
    copy_bidirectional(&mut client, &mut engine).await.ok().map(drop)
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

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}
