//! The MCP servers that extend the harness: the user's, and the bundled one.

mod board_storage;
mod card_answers;
mod catalog;
mod client;
mod connection;
mod container;
mod deadline;
mod elicitation;
mod form;
mod guest;
mod handle;
mod hooks;
mod http;
mod http_client;
mod instructions;
mod listing;
mod oauth;
mod persistence;
mod process;
mod prompts;
mod requests;
mod resources;
mod roots;
mod schema;
mod supervisor;
mod tool;
mod widgets;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use planck_config::{Address, BUNDLED, Project, Secrets, SidecarConfig, Workspace, lock};
use planck_sandbox::Vault;
use planck_store::Database;
use tokio_util::task::TaskTracker;

use self::catalog::ListedTool;
use self::oauth::Authorizer;
use self::supervisor::Sidecar;
use crate::background::Background;

pub(crate) use board_storage::BoardStorage;
pub(crate) use connection::InProcess;
pub(crate) use container::{ANSWER_TIMEOUT, Purpose, Request as ContainerRequest, check_batteries};
pub(crate) use handle::ResourceChanges;
pub(crate) use http_client::client as http_client;
pub use oauth::{
    McpServer, McpServerState, McpServers, SIGN_IN_PAGE_NAME, SIGN_IN_TIME_LIMIT, SignInState,
};
pub(crate) use persistence::Scope;
pub use prompts::ArgumentCompletion;
pub use widgets::{Widget, WidgetChanges};

const PIPE_BYTES: usize = 64 << 10;
/// Longer than any of the bundled tools' own limits.
const BUNDLED_TIMEOUT: Duration = Duration::from_secs(600);

/// What starting and calling any sidecar takes.
#[derive(Clone)]
pub(super) struct SidecarHost {
    pub workspace: Workspace,
    pub vault: Arc<Vault>,
    /// Serves the bundled sidecar, if the program has one.
    pub bundled: Option<InProcess>,
    /// Holds each sidecar's task, until its process has ended.
    pub supervision: TaskTracker,
    authorizer: Arc<Authorizer>,
}

/// Keeps the running sidecars in line with the configuration.
pub(crate) struct Sidecars {
    project: Arc<Project>,
    /// For the log that persistence hooks are given.
    database: Arc<Database>,
    background: Background,
    host: SidecarHost,
    /// The bundled one first, then the user's in the order of their configuration.
    running: Mutex<Vec<Arc<Sidecar>>>,
}

impl Sidecars {
    pub fn new(
        project: Arc<Project>,
        database: Arc<Database>,
        background: Background,
        vault: Arc<Vault>,
        bundled: Option<InProcess>,
    ) -> Arc<Self> {
        let (workspace, supervision) = (project.workspace.clone(), TaskTracker::new());
        let authorizer = Authorizer::new(project.clone(), supervision.clone());
        let host = SidecarHost { workspace, vault, bundled, supervision, authorizer };
        Arc::new(Self { project, database, background, host, running: Mutex::default() })
    }

    /// Whether the program has the bundled sidecar, and with it the board.
    pub fn has_bundled(&self) -> bool {
        self.host.bundled.is_some()
    }

    fn all(&self) -> Vec<Arc<Sidecar>> {
        lock(&self.running).clone()
    }

    fn named(&self, name: &str) -> Option<Arc<Sidecar>> {
        lock(&self.running).iter().find(|sidecar| sidecar.name == name).cloned()
    }

    /// The tools that each sidecar last listed. One that is down keeps its tools, so that agents'
    /// contexts do not change.
    fn listed_tools(&self) -> Vec<(Arc<Sidecar>, Arc<ListedTool>)> {
        let listed_tools = |sidecar: Arc<Sidecar>| {
            sidecar
                .listed_tools()
                .into_iter()
                .map(move |listed_tool| (sidecar.clone(), listed_tool))
        };
        self.all().into_iter().flat_map(listed_tools).collect()
    }

    /// Whether the bundled sidecar has listed its tools. True if there is no bundled sidecar.
    pub fn has_bundled_tools(&self) -> bool {
        self.named(BUNDLED).is_none_or(|bundled| bundled.has_listed())
    }

    pub fn unmatched_filters(&self) -> Vec<String> {
        self.all().iter().flat_map(|sidecar| sidecar.unmatched_filters()).collect()
    }

    /// Starts the configured sidecars, and waits a while for new ones to list their tools.
    pub async fn ready(&self) {
        join_all(self.configured().iter().map(Sidecar::ready)).await;
    }

    /// Fetches the lists that servers have said are changed. The result differs from the last if
    /// any of their tools may do so.
    pub async fn tools_revision(&self) -> u64 {
        let all = self.all();
        join_all(all.iter().map(|sidecar| sidecar.refresh())).await;
        all.iter().map(|sidecar| sidecar.revision()).sum()
    }

    /// The sidecars that are not running, and the tools that were left out, each with the cause.
    pub fn problems(&self) -> Vec<String> {
        self.configured().iter().flat_map(|sidecar| self.problems_of(sidecar)).collect()
    }

    /// Whether the sidecar of this name has no [`problems`](Self::problems).
    pub fn is_healthy(&self, name: &str) -> bool {
        self.named(name).is_some_and(|sidecar| self.problems_of(&sidecar).is_empty())
    }

    /// Also cancels all background work. Returns once the sidecars' processes have ended.
    pub async fn stop(&self) {
        self.background.stop.cancel();
        self.host.supervision.close();
        self.host.supervision.wait().await;
    }

    /// Returns the configured sidecars, after replacing changed ones and stopping removed ones.
    fn configured(&self) -> Vec<Arc<Sidecar>> {
        let mut running = lock(&self.running);
        let config = self.project.config();
        let bundled = self.has_bundled().then(|| {
            let address = Address::InProcess(config.battery_settings(&self.host.workspace).into());
            let (timeout, secrets) = (BUNDLED_TIMEOUT, Secrets::default());
            (
                BUNDLED,
                SidecarConfig {
                    address,
                    timeout,
                    secrets,
                    roots: None,
                    tools: Default::default(),
                    oauth: None,
                },
            )
        });
        let users = config.sidecars.iter().map(|(name, config)| (name.as_str(), config.clone()));
        let mut before = std::mem::take(&mut *running);
        for (name, config) in bundled.into_iter().chain(users) {
            running.push(match before.extract_if(.., |sidecar| sidecar.name == name).next() {
                Some(same) if same.config == config => same,
                replaced => {
                    let retired = self.background.stop.child_token();
                    Sidecar::new(self.host.clone(), name, config, retired, replaced.as_deref())
                }
            });
        }
        before.iter().for_each(|removed| removed.retire());
        running.clone()
    }
}
