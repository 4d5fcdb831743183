//! Keeps one sidecar: starts it at first need, and again when it has died.

use std::sync::{Arc, Weak};
use std::time::Duration;

use rmcp::model::CallToolResult;
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::catalog::{Catalog, Offer};
use super::connection::{Connection, Fault, Session};
use crate::config::{BUNDLED, SidecarConfig};
use crate::planck::Core;

/// The one bundled tool that goes through the vault.
const FETCH: &str = "web_fetch";
/// The first start may have to download or compile.
const START_TIMEOUT: Duration = Duration::from_secs(600);
/// How long after a start turns wait for a sidecar's tools.
const PATIENCE: Duration = Duration::from_secs(20);
/// A deadline much further off could overflow.
const LONGEST_CALL: Duration = Duration::from_secs(365 * 86_400);
const LONGEST_REST: Duration = Duration::from_secs(60);

pub(super) struct Sidecar {
    pub name: String,
    pub config: SidecarConfig,
    core: Weak<Core>,
    state: watch::Sender<State>,
    retired: CancellationToken,
    /// Held while a process of this name lives, and handed on when the configuration changes.
    seat: Arc<Mutex<()>>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    catalog: Option<Catalog>,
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
        core: &Arc<Core>,
        name: &str,
        config: SidecarConfig,
        replaced: Option<&Self>,
    ) -> Arc<Self> {
        replaced.inspect(|old| old.retire());
        Arc::new(Self {
            name: name.to_owned(),
            config,
            core: Arc::downgrade(core),
            state: watch::Sender::default(),
            retired: core.sidecars.stop.child_token(),
            seat: replaced.map(|old| old.seat.clone()).unwrap_or_default(),
        })
    }

    pub fn retire(&self) {
        self.retired.cancel();
    }

    pub fn has_listed(&self) -> bool {
        self.state.borrow().catalog.is_some()
    }

    /// Without the tools that its configuration turns off. Those lists do not concern hooks.
    pub fn offers(&self) -> Vec<Arc<Offer>> {
        let state = self.state.borrow();
        let listed = state.catalog.iter().flat_map(|catalog| &catalog.offers);
        listed
            .filter(|it| it.hook.is_some() || self.config.tools.admits(&it.name))
            .cloned()
            .collect()
    }

    /// A notice for each name in its configuration's lists of tools that it does not have.
    pub fn unmatched_filters(&self) -> Vec<String> {
        let state = self.state.borrow();
        let Some(catalog) = &state.catalog else { return Vec::new() };
        let tools: Vec<_> = catalog.offers.iter().map(|offer| &*offer.name).collect();
        let notice =
            |name| format!("sidecar `{}` has no tool `{name}`, which its entry lists", self.name);
        self.config.tools.unmatched(&tools).into_iter().map(notice).collect()
    }

    pub fn problems(&self) -> Vec<String> {
        let state = self.state.borrow();
        let down = match (&state.cause, &state.phase) {
            (Some(cause), _) => Some(format!("could not be started: {cause}")),
            (None, Phase::Starting(since)) if since.elapsed() >= PATIENCE => {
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
        let (connection, starting) = match &*self.state.borrow() {
            State { phase: Phase::Up(connection), .. } => (Some(connection.clone()), None),
            State { phase: Phase::Starting(since), catalog: None, .. } => (None, Some(*since)),
            _ => (None, None),
        };
        if let Some(since) = starting {
            let _ = timeout_at(since + PATIENCE, self.started()).await;
        }
        if let Some(connection) = connection
            && let Some(catalog) = connection.changed_catalog(PATIENCE).await
        {
            self.state.send_modify(|state| state.catalog = Some(catalog));
        }
    }

    /// One that failed to start is left to rest, unless someone `insists`.
    pub async fn connection(self: &Arc<Self>, insists: bool) -> Result<Arc<Connection>, Fault> {
        self.wake(insists);
        self.started().await.ok_or(Fault::NotRunning)
    }

    pub async fn call(
        self: &Arc<Self>,
        offer: &Offer,
        arguments: Value,
        about: Value,
        limit: Duration,
    ) -> Result<CallToolResult, Fault> {
        let proxy =
            &match self.core.upgrade().filter(|_| self.name == BUNDLED && offer.name == FETCH) {
                Some(core) => Some(core.proxy().await.map_err(Fault::Refused)?),
                None => None,
            };
        self.ask(limit, offer.hook.is_none(), |connection| {
            let (arguments, about) = (arguments.clone(), about.clone());
            async move {
                proxy.iter().try_for_each(|proxy| connection.insist_on(proxy))?;
                connection.call(&offer.name, arguments, about).await
            }
        })
        .await
    }

    /// The time to start it counts against `limit`. `insists` is as for `connection`.
    pub async fn ask<T, F: Future<Output = Result<T, Fault>>>(
        self: &Arc<Self>,
        limit: Duration,
        insists: bool,
        request: impl Fn(Arc<Connection>) -> F,
    ) -> Result<T, Fault> {
        let deadline = Instant::now() + limit.min(LONGEST_CALL);
        for _ in 0..2 {
            let connection = timeout_at(deadline, self.connection(insists)).await;
            let connection = connection.unwrap_or(Err(Fault::NotRunning))?;
            match timeout_at(deadline, request(connection.clone())).await {
                Ok(Err(Fault::Restarted)) => {}
                Ok(Err(Fault::Refused(why))) => {
                    return Err(Fault::Refused(self.config.secrets.mask(&why)));
                }
                Ok(answer) => return answer,
                Err(_) => {
                    tokio::spawn(connection.close_if_stuck());
                    return Err(Fault::Late(limit));
                }
            }
        }
        Err(Fault::NotRunning)
    }

    async fn started(&self) -> Option<Arc<Connection>> {
        let mut state = self.state.subscribe();
        let state =
            state.wait_for(|state| !matches!(state.phase, Phase::Starting(_))).await.ok()?;
        if let Phase::Up(connection) = &state.phase { Some(connection.clone()) } else { None }
    }

    fn wake(self: &Arc<Self>, insists: bool) {
        let Some(core) = self.core.upgrade().filter(|_| !self.retired.is_cancelled()) else {
            return;
        };
        let is_due = self.state.send_if_modified(|state| {
            let rest = Duration::from_secs((1 << state.failures.min(10)) / 2).min(LONGEST_REST);
            let is_due = match &state.phase {
                Phase::Unstarted => true,
                Phase::Starting(_) => false,
                Phase::Up(connection) => connection.is_closed(),
                Phase::Down(since) => insists || state.failures == 1 || since.elapsed() >= rest,
            };
            if is_due {
                state.phase = Phase::Starting(Instant::now());
            }
            is_due
        });
        if is_due {
            let (weak, seat, retired) =
                (Arc::downgrade(self), self.seat.clone(), self.retired.clone());
            let session = Session::new(&core, &self.name, &self.config);
            core.sidecars.supervision.spawn(supervise(weak, session, seat, retired));
        }
    }

    fn note_start(&self, outcome: Result<(Arc<Connection>, Catalog), String>) {
        self.state.send_modify(|state| match outcome {
            Ok((connection, catalog)) => {
                *state = State {
                    phase: Phase::Up(connection),
                    catalog: Some(catalog),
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

/// One life of a sidecar. It holds the sidecar weakly, so that dropping Planck ends it.
async fn supervise(
    sidecar: Weak<Sidecar>,
    mut session: Session,
    seat: Arc<Mutex<()>>,
    retired: CancellationToken,
) {
    let _seated = seat.lock().await;
    let outcome = match retired.run_until_cancelled(timeout(START_TIMEOUT, session.open())).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) => Err("it did not answer in 10 minutes".to_owned()),
        None => Err("it was stopped".to_owned()),
    };
    let is_up = outcome.is_ok();
    sidecar.upgrade().inspect(|sidecar| sidecar.note_start(outcome));
    if is_up {
        retired.run_until_cancelled(session.ended()).await;
    }
    session.close().await;
}
