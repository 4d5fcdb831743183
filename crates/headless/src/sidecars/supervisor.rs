//! Supervises one sidecar: starts it on first use, and restarts it when it has died.

use std::sync::{Arc, Weak};
use std::time::Duration;

use planck_config::{Address, BUNDLED, SidecarConfig};
use planck_protocol::call::SidecarCall;
use rmcp::model::CallToolResult;
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::SidecarHost;
use super::catalog::{Catalog, ListedPrompt, ListedTool};
use super::client::Job;
use super::connection::{CallError, Connection, Instance};
use super::deadline::Deadline;

/// The one bundled tool that goes through the vault.
const FETCH: &str = "web_fetch";
/// The first start may have to download or compile.
const START_TIMEOUT: Duration = Duration::from_secs(600);
/// How long after a sidecar starts a turn will wait for its tools.
const TOOL_LIST_WAIT: Duration = Duration::from_secs(20);
/// How long a round waits for a list that has changed.
const CHANGED_LIST_WAIT: Duration = Duration::from_secs(12);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub(super) struct Sidecar {
    pub name: String,
    pub config: SidecarConfig,
    host: SidecarHost,
    state: watch::Sender<State>,
    retired: CancellationToken,
    /// Held while the sidecar's process lives. Its replacement inherits this lock, so they never
    /// overlap.
    process_lock: Arc<Mutex<()>>,
    /// Held while a changed list is fetched, so that no agent goes on with the old one.
    refreshing: Mutex<()>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    catalog: Option<Catalog>,
    /// Counts the changes to the catalog of a running sidecar.
    revision: u64,
    /// Starts that have failed in a row, and why the last did.
    failures: u32,
    cause: Option<String>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Unstarted,
    Starting(Instant),
    Up(Arc<Connection>),
    Down(Instant),
}

impl Sidecar {
    pub fn new(
        host: SidecarHost,
        name: &str,
        config: SidecarConfig,
        retired: CancellationToken,
        replaced: Option<&Self>,
    ) -> Arc<Self> {
        replaced.inspect(|old| old.retire());
        Arc::new(Self {
            name: name.to_owned(),
            config,
            host,
            state: watch::Sender::default(),
            retired,
            process_lock: replaced.map(|old| old.process_lock.clone()).unwrap_or_default(),
            refreshing: Mutex::default(),
        })
    }

    pub fn retire(&self) {
        self.retired.cancel();
    }

    pub fn has_listed(&self) -> bool {
        self.state.borrow().catalog.is_some()
    }

    /// The listed tools, without those that the configuration turns off. Hooks are never filtered.
    pub fn listed_tools(&self) -> Vec<Arc<ListedTool>> {
        let state = self.state.borrow();
        let listed = state.catalog.iter().flat_map(|catalog| &catalog.listed_tools);
        listed
            .filter(|it| it.hook.is_some() || self.config.tools.admits(&it.name))
            .cloned()
            .collect()
    }

    /// Whether the server has tools for models, even if the configuration turns them off.
    pub fn has_own_tools(&self) -> bool {
        let state = self.state.borrow();
        let mut listed = state.catalog.iter().flat_map(|catalog| &catalog.listed_tools);
        listed.any(|it| it.spec.is_some() && !it.reads_resources)
    }

    pub fn prompts(&self) -> Vec<ListedPrompt> {
        self.state.borrow().catalog.iter().flat_map(|it| it.prompts.clone()).collect()
    }

    pub fn instructions(&self) -> String {
        self.state.borrow().catalog.iter().map(|it| it.instructions.as_str()).collect()
    }

    pub fn revision(&self) -> u64 {
        self.state.borrow().revision
    }

    /// Whether it is a program that starts in its own data folder.
    pub fn starts_elsewhere(&self) -> bool {
        matches!(&self.config.address, Address::Command(program) if program.cwd.is_none())
    }

    /// A notice for each name in the sidecar's tool filter that matches none of its tools.
    pub fn unmatched_filters(&self) -> Vec<String> {
        let state = self.state.borrow();
        let Some(catalog) = &state.catalog else { return Vec::new() };
        let tools: Vec<_> =
            catalog.listed_tools.iter().map(|listed_tool| &*listed_tool.name).collect();
        let notice =
            |name| format!("sidecar `{}` has no tool `{name}`, which its entry lists", self.name);
        self.config.tools.unmatched(&tools).into_iter().map(notice).collect()
    }

    pub fn problems(&self) -> Vec<String> {
        let state = self.state.borrow();
        let down = match (&state.cause, &state.phase) {
            (Some(cause), _) => Some(format!("could not be started: {cause}")),
            (None, Phase::Starting(since)) if since.elapsed() >= TOOL_LIST_WAIT => {
                Some("has not answered yet; its tools come when it does".to_owned())
            }
            _ => None,
        };
        let left_out = state.catalog.iter().flat_map(|catalog| catalog.left_out.clone());
        down.into_iter()
            .chain(left_out)
            .map(|text| format!("sidecar `{}` {text}", self.name))
            .collect()
    }

    /// Returns when its list of tools is current, or is not worth a longer wait.
    pub async fn ready(self: &Arc<Self>) {
        self.wake(false);
        let starting = match &*self.state.borrow() {
            State { phase: Phase::Starting(since), catalog: None, .. } => Some(*since),
            _ => None,
        };
        if let Some(since) = starting {
            let _ = timeout_at(since + TOOL_LIST_WAIT, self.started()).await;
        }
        self.refresh().await;
    }

    /// Fetches its lists again, if it runs and has said that they have changed.
    pub async fn refresh(&self) {
        let connection = match &self.state.borrow().phase {
            Phase::Up(connection) if !connection.is_closed() => connection.clone(),
            _ => return,
        };
        let Ok(_alone) = timeout(CHANGED_LIST_WAIT, self.refreshing.lock()).await else { return };
        if let Some(catalog) = connection.changed_catalog(CHANGED_LIST_WAIT).await {
            self.state.send_modify(|state| {
                state.catalog = Some(catalog);
                state.revision += 1;
            });
        }
    }

    /// A sidecar that failed to start is retried only after a backoff, unless `skips_backoff`.
    pub async fn connection(
        self: &Arc<Self>,
        skips_backoff: bool,
    ) -> Result<Arc<Connection>, CallError> {
        self.wake(skips_backoff);
        self.started().await.ok_or(CallError::NotRunning)
    }

    pub async fn call(
        self: &Arc<Self>,
        listed_tool: &ListedTool,
        arguments: Value,
        call_meta: SidecarCall,
        job: &Arc<Job>,
    ) -> Result<CallToolResult, CallError> {
        let proxy = &match self.name == BUNDLED && listed_tool.name == FETCH {
            true => Some(self.host.vault.proxy().await.map_err(CallError::Refused)?),
            false => None,
        };
        self.ask_until(&job.deadline, listed_tool.hook.is_none(), |connection| {
            let (arguments, call_meta) = (arguments.clone(), call_meta.clone());
            async move {
                proxy.iter().try_for_each(|proxy| connection.require_proxy(proxy))?;
                match listed_tool.reads_resources {
                    true => connection.call_resource_tool(&arguments, job).await,
                    false => connection.call(&listed_tool.name, arguments, call_meta, job).await,
                }
            }
        })
        .await
    }

    /// The time to start the sidecar counts against `limit`. `skips_backoff` is as for
    /// `connection`.
    pub async fn ask<T, F: Future<Output = Result<T, CallError>>>(
        self: &Arc<Self>,
        limit: Duration,
        skips_backoff: bool,
        request: impl Fn(Arc<Connection>) -> F,
    ) -> Result<T, CallError> {
        self.ask_until(&Deadline::new(limit), skips_backoff, request).await
    }

    pub async fn ask_until<T, F: Future<Output = Result<T, CallError>>>(
        self: &Arc<Self>,
        deadline: &Deadline,
        skips_backoff: bool,
        request: impl Fn(Arc<Connection>) -> F,
    ) -> Result<T, CallError> {
        for _ in 0..2 {
            let connection = deadline.run(self.connection(skips_backoff)).await;
            let connection = connection.unwrap_or(Err(CallError::NotRunning))?;
            match deadline.run(request(connection.clone())).await {
                Ok(Err(CallError::Restarted)) => {}
                Ok(Err(CallError::Refused(why))) => {
                    return Err(CallError::Refused(self.config.secrets.mask(&why)));
                }
                Ok(answer) => return answer,
                Err(limit) => {
                    tokio::spawn(connection.close_if_stuck());
                    return Err(CallError::TimedOut(limit));
                }
            }
        }
        Err(CallError::NotRunning)
    }

    async fn started(&self) -> Option<Arc<Connection>> {
        let mut state = self.state.subscribe();
        let state =
            state.wait_for(|state| !matches!(state.phase, Phase::Starting(_))).await.ok()?;
        if let Phase::Up(connection) = &state.phase { Some(connection.clone()) } else { None }
    }

    fn wake(self: &Arc<Self>, skips_backoff: bool) {
        if self.retired.is_cancelled() {
            return;
        }
        let is_due = self.state.send_if_modified(|state| {
            let backoff =
                Duration::from_secs((1 << state.failures.min(10)) / 2).min(LONGEST_BACKOFF);
            let is_due = match &state.phase {
                Phase::Unstarted => true,
                Phase::Starting(_) => false,
                Phase::Up(connection) => connection.is_closed(),
                Phase::Down(since) => {
                    skips_backoff || state.failures == 1 || since.elapsed() >= backoff
                }
            };
            if is_due {
                state.phase = Phase::Starting(Instant::now());
            }
            is_due
        });
        if is_due {
            let weak = Arc::downgrade(self);
            let process_lock = self.process_lock.clone();
            let retired = self.retired.clone();
            let instance = Instance::new(self.host.clone(), &self.name, &self.config);
            self.host.supervision.spawn(supervise(weak, instance, process_lock, retired));
        }
    }

    fn note_start(&self, outcome: Result<(Arc<Connection>, Catalog), String>) {
        self.state.send_modify(|state| match outcome {
            Ok((connection, catalog)) => {
                *state = State {
                    phase: Phase::Up(connection),
                    catalog: Some(catalog),
                    revision: state.revision,
                    ..State::default()
                }
            }
            Err(cause) => {
                tracing::info!(sidecar = self.name, "could not be started: {cause}");
                state.failures += 1;
                (state.phase, state.cause) = (Phase::Down(Instant::now()), Some(cause));
            }
        });
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.retire();
    }
}

/// Runs a sidecar from one start to its end. It holds the sidecar weakly, so that dropping Planck ends it.
async fn supervise(
    sidecar: Weak<Sidecar>,
    mut instance: Instance,
    process_lock: Arc<Mutex<()>>,
    retired: CancellationToken,
) {
    let _lock = process_lock.lock().await;
    let outcome = match retired.run_until_cancelled(timeout(START_TIMEOUT, instance.open())).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) => Err("it did not answer in 10 minutes".to_owned()),
        None => Err("it was stopped".to_owned()),
    };
    let is_up = outcome.is_ok();
    sidecar.upgrade().inspect(|sidecar| sidecar.note_start(outcome));
    if is_up {
        retired.run_until_cancelled(instance.ended()).await;
    }
    instance.close().await;
}
