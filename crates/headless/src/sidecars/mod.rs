//! The MCP servers that extend the harness: the user's, and the bundled one.

mod catalog;
mod connection;
mod guest;
mod hooks;
mod http;
mod persistence;
mod process;
mod side_agent;
mod supervisor;
mod tool;
mod widgets;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use connection::InProcess;
use futures::future::join_all;
pub(crate) use http::client as http_client;
pub(crate) use persistence::Scope;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use widgets::{Widget, WidgetChanges};

use self::catalog::Offer;
use self::supervisor::Sidecar;
use crate::config::{Address, BUNDLED, Secrets, SidecarConfig};
use crate::lock;
use crate::planck::Core;

const PIPE_BYTES: usize = 64 << 10;
/// Longer than any of the bundled tools' own limits.
const BUNDLED_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) struct Sidecars {
    /// The bundled one first, then the user's in the order of their configuration.
    running: Mutex<Vec<Arc<Sidecar>>>,
    /// Hooks, deliveries and side agents.
    background: TaskTracker,
    /// Sidecars' connections and processes, until they have ended.
    supervision: TaskTracker,
    stop: CancellationToken,
    /// Side agents run one at a time, so that each sees the skills of the one before.
    side_agent_turn: Semaphore,
    side_agent_places: Semaphore,
}

impl Default for Sidecars {
    fn default() -> Self {
        let (background, supervision) = (TaskTracker::new(), TaskTracker::new());
        // A closed tracker still takes tasks, and can be waited on.
        background.close();
        supervision.close();
        Self {
            running: Mutex::default(),
            background,
            supervision,
            stop: CancellationToken::new(),
            side_agent_turn: Semaphore::new(1),
            side_agent_places: Semaphore::new(side_agent::MAX_WAITING),
        }
    }
}

impl Sidecars {
    fn all(&self) -> Vec<Arc<Sidecar>> {
        lock(&self.running).clone()
    }

    fn named(&self, name: &str) -> Option<Arc<Sidecar>> {
        lock(&self.running).iter().find(|sidecar| sidecar.name == name).cloned()
    }

    /// What each last listed. One that is down keeps its tools, so that contexts stay as they are.
    fn offers(&self) -> Vec<(Arc<Sidecar>, Arc<Offer>)> {
        let offers = |sidecar: Arc<Sidecar>| {
            sidecar.offers().into_iter().map(move |offer| (sidecar.clone(), offer))
        };
        self.all().into_iter().flat_map(offers).collect()
    }

    /// Whether the bundled one has listed its tools, if there is one.
    pub fn has_bundled_tools(&self) -> bool {
        self.named(BUNDLED).is_none_or(|bundled| bundled.has_listed())
    }

    pub fn unmatched_filters(&self) -> Vec<String> {
        self.all().iter().flat_map(|sidecar| sidecar.unmatched_filters()).collect()
    }

    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.background.spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    pub async fn settled(&self) {
        self.background.wait().await;
    }

    /// Returns once their processes have ended.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.supervision.wait().await;
    }
}

impl Core {
    /// Brings the sidecars in line with the configuration, and waits a while for new ones' tools.
    pub async fn ready_sidecars(self: &Arc<Self>) {
        join_all(self.configured_sidecars().iter().map(Sidecar::ready)).await;
    }

    /// Those that do not run, and the tools that were left out, each with the cause.
    pub fn sidecar_problems(self: &Arc<Self>) -> Vec<String> {
        self.configured_sidecars().iter().flat_map(|sidecar| sidecar.problems()).collect()
    }

    fn configured_sidecars(self: &Arc<Self>) -> Vec<Arc<Sidecar>> {
        let mut running = lock(&self.sidecars.running);
        let config = self.library.current().config.clone();
        let bundled = self.host.batteries.as_ref().map(|_| {
            let address = Address::InProcess(config.battery_settings(&self.workspace));
            (
                BUNDLED,
                SidecarConfig {
                    address,
                    timeout: BUNDLED_TIMEOUT,
                    secrets: Secrets::default(),
                    tools: Default::default(),
                },
            )
        });
        let users = config.sidecars.iter().map(|(name, config)| (name.as_str(), config.clone()));
        let mut before = std::mem::take(&mut *running);
        for (name, config) in bundled.into_iter().chain(users) {
            running.push(match before.extract_if(.., |sidecar| sidecar.name == name).next() {
                Some(same) if same.config == config => same,
                replaced => Sidecar::new(self, name, config, replaced.as_deref()),
            });
        }
        before.iter().for_each(|removed| removed.retire());
        running.clone()
    }
}
