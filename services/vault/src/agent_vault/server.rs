//! The server's API, and the tokens that processes of one workspace share.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, watch};

use crate::{Scrubber, cause};

pub const TIMEOUT: Duration = Duration::from_secs(10);
const USUAL_PROXY_PORT: &str = "14322";
/// The name under which the owner's session token is saved.
const OWNER: &str = "owner";

/// The address of an agent-vault server and its owner's login. The first account that registers on
/// a server becomes its owner.
pub struct AgentVaultServer {
    url: Url,
    proxy: Option<String>,
    login: Value,
    tokens_file: PathBuf,
    known_tokens: watch::Sender<Arc<Scrubber>>,
    client: OnceCell<Client>,
}

/// A session as the server's owner. It locks the token file, so only one process of the workspace
/// has a session at a time.
pub(super) struct OwnerSession<'a> {
    server: &'a AgentVaultServer,
    file: File,
    /// Keyed by the server's address and a name, so that no token is sent to another server.
    tokens: BTreeMap<String, String>,
}

impl AgentVaultServer {
    /// `proxy` is a `host:port`; by default, the server's own host and the port that it names.
    pub fn new(
        url: Url,
        proxy: Option<String>,
        (email, password): (&str, &str),
        tokens_file: PathBuf,
    ) -> Self {
        let login = json!({"email": email, "password": password, "device_label": "Planck"});
        let (known_tokens, client) = Default::default();
        Self { url, proxy, login, tokens_file, known_tokens, client }
    }

    /// A scrubber for the tokens that the server has issued.
    pub fn scrubber(&self) -> Arc<Scrubber> {
        self.known_tokens.borrow().clone()
    }

    pub(super) async fn log_in(&self) -> Result<OwnerSession<'_>, String> {
        let path = self.tokens_file.clone();
        let locking = tokio::task::spawn_blocking(move || {
            let mut options = File::options();
            let file = options
                .create(true)
                .truncate(false)
                .read(true)
                .write(true)
                .mode(0o600)
                .open(path)?;
            file.lock()?;
            io::Result::Ok((
                serde_json::from_reader(io::BufReader::new(&file)).unwrap_or_default(),
                file,
            ))
        });
        let locked = locking.await.unwrap_or_else(|panic| Err(panic.into()));
        let (tokens, file) = locked.map_err(|error| self.token_file_error(&error))?;
        let mut owner = OwnerSession { server: self, file, tokens };
        owner.publish();
        // Closing registration also tests whether the saved session still works.
        let closing = json!({"invite_only": true});
        let expired = StatusCode::UNAUTHORIZED;
        let is_new = self.json(self.request(Method::GET, "v1/status").await?).await?["needs_first_user"]
            == true;
        if is_new
            || owner.saved_token(OWNER).is_none()
            || owner
                .call_unless(expired, Method::PUT, "admin/settings", closing.clone())
                .await?
                .is_none()
        {
            owner.save_token(OWNER, &self.session(is_new).await?)?;
            owner.call(Method::PUT, "admin/settings", closing).await?;
        }
        Ok(owner)
    }

    async fn session(&self, is_new: bool) -> Result<String, String> {
        let ask =
            async |path| self.json(self.request(Method::POST, path).await?.json(&self.login)).await;
        // Another workspace may have registered just now, in which case logging in works.
        let registered = if is_new { Some(ask("v1/auth/register").await) } else { None };
        let answer = match registered {
            Some(Ok(answer)) if answer["token"].is_string() => Ok(answer),
            Some(Err(problem)) => ask("v1/auth/login").await.or(Err(problem)),
            _ => ask("v1/auth/login").await,
        };
        let answer = answer
            .map_err(|why| format!("{why}; check AGENT_VAULT_EMAIL and AGENT_VAULT_PASSWORD"))?;
        answer["token"].as_str().map(str::to_owned).ok_or_else(|| format!("{self} gave no session"))
    }

    /// Whether `token` is that of an agent in `vault`.
    pub(super) async fn accepts(&self, token: &str, vault: &str) -> Result<bool, String> {
        let request = self.request(Method::GET, "discover").await?;
        let response = self.send(request.bearer_auth(token).header("x-vault", vault)).await?;
        match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Ok(false),
            _ => self.read(response).await.map(|_| true),
        }
    }

    /// The proxy's socket address, its `host:port`, and its CA certificate.
    pub(super) async fn proxy(&self) -> Result<(SocketAddr, String, String), String> {
        let response = self.send(self.request(Method::GET, "v1/mitm/ca.pem").await?).await?;
        let port = response.headers().get("x-mitm-port").and_then(|port| port.to_str().ok());
        let usual = format!(
            "{}:{}",
            self.url.host_str().unwrap_or_default(),
            port.unwrap_or(USUAL_PROXY_PORT)
        );
        let authority = response.text().await.unwrap_or_default();
        if !authority.starts_with("-----BEGIN CERTIFICATE-----") {
            return Err(format!("{self} runs no proxy; start it with a --mitm-port"));
        }
        let given =
            self.proxy.as_deref().map(|it| it.trim_start_matches("http://").trim_end_matches('/'));
        let name = given.unwrap_or(&usual);
        let found = tokio::net::lookup_host(name).await;
        // By default agent-vault listens on IPv4 only.
        let address = found.into_iter().flatten().min_by_key(SocketAddr::is_ipv6);
        let unknown = "agent-vault's proxy was not found; set AGENT_VAULT_PROXY to its host:port";
        Ok((address.ok_or(unknown)?, name.to_owned(), authority))
    }

    async fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, String> {
        let build = async || {
            // This fails only if a provider is already installed, which is fine.
            let _ = Arc::unwrap_or_clone(crate::crypto_provider()).install_default();
            let client = Client::builder().no_proxy().timeout(TIMEOUT);
            let client = client.redirect(reqwest::redirect::Policy::none());
            if self.url.scheme() == "http" { client.tls_certs_only([]) } else { client }.build()
        };
        let client = self.client.get_or_try_init(build).await.map_err(|error| cause(&error))?;
        Ok(client.request(method, format!("{}/{path}", self.url.as_str().trim_end_matches('/'))))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, String> {
        request.send().await.map_err(|error| {
            format!(
                "{self} does not answer ({}); start it, or check AGENT_VAULT_URL",
                cause(&error)
            )
        })
    }

    async fn json(&self, request: RequestBuilder) -> Result<Value, String> {
        self.read(self.send(request).await?).await
    }

    async fn read(&self, response: Response) -> Result<Value, String> {
        let (status, path) = (response.status(), response.url().path().to_owned());
        let body: Value = response.json().await.unwrap_or_default();
        match body["message"].as_str().or(body["error"].as_str()) {
            _ if status.is_success() => Ok(body),
            why => {
                Err(format!("{self} answered {path} with {status}: {}", why.unwrap_or("no reason")))
            }
        }
    }

    fn token_file_error(&self, error: &io::Error) -> String {
        format!("{}: {error}", self.tokens_file.display())
    }
}

impl fmt::Display for AgentVaultServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "agent-vault at {}", self.url.origin().ascii_serialization())
    }
}

impl OwnerSession<'_> {
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value, String> {
        self.server.json(self.request(method, path, body).await?).await
    }

    /// Creates the resource at `path`. `None` if it already exists.
    pub async fn create(&self, path: &str, body: Value) -> Result<Option<Value>, String> {
        self.call_unless(StatusCode::CONFLICT, Method::POST, path, body).await
    }

    /// None if the answer has the `expected` status.
    pub async fn call_unless(
        &self,
        expected: StatusCode,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<Option<Value>, String> {
        let response = self.server.send(self.request(method, path, body).await?).await?;
        if response.status() == expected {
            Ok(None)
        } else {
            self.server.read(response).await.map(Some)
        }
    }

    pub fn saved_token(&self, name: &str) -> Option<String> {
        self.tokens.get(&self.key(name)).cloned()
    }

    /// The write is not atomic. A crash loses only tokens, which the server can issue again.
    pub fn save_token(&mut self, name: &str, token: &str) -> Result<(), String> {
        self.tokens.insert(self.key(name), token.to_owned());
        self.publish();
        let text = json!(self.tokens).to_string();
        let saved = self.file.set_len(0).and_then(|()| self.file.write_all_at(text.as_bytes(), 0));
        saved.map_err(|error| self.server.token_file_error(&error))
    }

    fn key(&self, name: &str) -> String {
        format!("{} {name}", self.server.url.origin().ascii_serialization())
    }

    fn publish(&self) {
        let tokens = self.tokens.values().map(|token| ("AGENT_VAULT_TOKEN", token.as_str()));
        self.server.known_tokens.send_replace(Arc::new(Scrubber::new(tokens)));
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<RequestBuilder, String> {
        let request = self.server.request(method, &format!("v1/{path}")).await?;
        let request = request.bearer_auth(self.saved_token(OWNER).unwrap_or_default());
        Ok(if body.is_null() { request } else { request.json(&body) })
    }
}
