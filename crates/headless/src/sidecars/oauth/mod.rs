//! Signing in to MCP servers with OAuth.
//!
//! `sign_in` takes a person through the authorization server's page and stores the tokens. `bearer`
//! adds them to requests, and renews them. `servers` is what the page and the shell call.

mod bearer;
mod endpoints;
mod pending;
mod registration;
mod servers;
mod sign_in;

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex};

use planck_config::{Address, Error, OAuthSettings, Project, SidecarConfig, SignIn, private};
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use tokio_util::task::TaskTracker;

use self::pending::Pending;
use self::sign_in::Attempt;

pub(super) use bearer::Bearer;
pub use pending::SIGN_IN_TIME_LIMIT;
pub use servers::{McpServer, McpServerState, McpServers, SignInState};

/// Notices name the place by these words, and the page turns them into a link.
pub const SIGN_IN_PAGE_NAME: &str = "Settings > MCP servers";
/// Of 10 ms each. Together they outlast another process's request for tokens.
const LOCK_ATTEMPTS: u32 = 3_000;

/// What a process knows about sign-ins, beyond what is stored.
pub(in crate::sidecars) struct Authorizer {
    project: Arc<Project>,
    /// Shutdown waits for these.
    tasks: TaskTracker,
    /// The servers that want a sign-in, each with its `WWW-Authenticate` header if it sent one.
    challenges: Mutex<HashMap<Url, Option<String>>>,
    attempts: Mutex<Pending<Attempt>>,
}

/// A configured server that a person can sign in to.
#[derive(Clone)]
pub(in crate::sidecars) struct RemoteServer {
    name: String,
    url: Url,
    headers: Vec<(HeaderName, HeaderValue)>,
    settings: OAuthSettings,
}

impl RemoteServer {
    pub fn of(name: &str, config: &SidecarConfig) -> Option<Self> {
        let Address::Url(url, headers) = config.address.clone() else { return None };
        Some(Self { name: name.to_owned(), url, headers, settings: config.oauth.clone()? })
    }
}

impl Authorizer {
    pub fn new(project: Arc<Project>, tasks: TaskTracker) -> Arc<Self> {
        Arc::new(Self { project, tasks, challenges: Mutex::default(), attempts: Mutex::default() })
    }

    /// `text` without any known secret. A server may quote a token in an error.
    pub fn mask(&self, text: &str) -> String {
        self.project.mask(text).into_owned()
    }

    /// None also if the store is damaged, which the configuration reports.
    fn stored(&self, server: &Url) -> Option<SignIn> {
        self.project.sign_ins.get(server).ok().flatten()
    }

    async fn update(
        &self,
        server: &Url,
        change: impl FnOnce(Option<SignIn>) -> Option<SignIn> + Send + 'static,
    ) -> Result<(), Error> {
        let (project, server) = (self.project.clone(), server.clone());
        let saving = tokio::task::spawn_blocking(move || project.sign_ins.update(&server, change));
        saving.await.map_err(|error| Error::Storage(error.to_string()))?
    }

    /// Keeps every other task and process from using the server's refresh token.
    async fn lock_tokens(&self, server: &Url) -> Result<File, Error> {
        let lock =
            private::try_lock(&self.project.sign_ins.lock_file(server), LOCK_ATTEMPTS).await?;
        lock.ok_or_else(|| Error::InUse("another process is still renewing the sign-in".into()))
    }

    /// Reads as the end of "sidecar `x` ...".
    fn sign_in_advice(&self, server: &RemoteServer, missing_scopes: &[String]) -> String {
        let need = match missing_scopes {
            [] => "wants a sign-in".to_owned(),
            scopes => format!("wants a new sign-in that also allows `{}`", scopes.join(" ")),
        };
        let command = self.login_command(&server.name);
        let may_be_key = missing_scopes.is_empty() && !server.headers.is_empty();
        let otherwise = if may_be_key { ". If it takes a key, check its `headers`" } else { "" };
        format!("{need}: open {SIGN_IN_PAGE_NAME}, or run `{command}`{otherwise}")
    }

    fn login_command(&self, name: &str) -> String {
        let program = self.project.workspace.stack().map_or("planck", |_| "planck-stack");
        // People paste this into a shell, and a project chooses the name.
        match name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
            true => format!("{program} mcp login {name}"),
            false => format!("{program} mcp login '{}'", name.replace('\'', r"'\''")),
        }
    }
}
