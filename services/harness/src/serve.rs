//! `planck serve`.

use planck_headless::unstable::Backend;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::serve::ListenerExt;
use planck_headless::Workspace;
use planck_headless::agent::{Event, EventKind, ModelChoice};
use reqwest::Url;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;

use crate::cli::Serve;
use crate::http::{self, Access};
use crate::metrics::Metrics;
use crate::stop::{Signals, Stop};
use crate::{logs, terminal};

/// How long the last replies may take to reach their clients.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const OPEN_FILES: u64 = 65_536;

pub async fn serve(workspace: Workspace, options: Serve) -> anyhow::Result<()> {
    ensure!(
        !options.no_auth || options.ip.is_loopback(),
        "--no-auth is accepted on loopback only: anyone who reached {} could run commands",
        options.ip
    );
    let mut signals = Signals::listen()?;
    let stop = Stop::default();

    raise_open_file_limit();
    let wanted = SocketAddr::new(options.ip, options.port);
    let listener = TcpListener::bind(wanted)
        .await
        .with_context(|| format!("cannot listen on {wanted} (choose another --port?)"))?;
    let builder = crate::builder(workspace.clone(), true)?.attended(true).approve_all(options.yes);
    let metrics = Arc::new(Metrics::new());
    let counter = metrics.clone();
    let builder = builder.on_event(log).on_event(move |_, event| counter.count_event(event));
    let builder = builder.api_port(listener.local_addr()?.port());
    let planck = Backend::open_monitored(builder, metrics.clone()).await?;
    let address = address(listener.local_addr()?, options.public_url.clone())?;
    fs::write(address_file(&workspace), address.as_str())
        .context("cannot save the server's address")?;
    let key = if options.no_auth { None } else { Some(workspace.api_key()?) };

    planck.start_sidecars();
    planck.resume_unfinished().await?;
    planck.schedules().start();
    planck.notifications().start();
    planck.forge().start();
    if let Err(error) = planck.model(&ModelChoice::default()) {
        tracing::warn!("{error}");
    }
    announce(&workspace, listener.local_addr()?, &address, key.as_deref())?;

    let access = Access::new(key, options.ip, options.public_url);
    let app = http::app(planck.clone(), access, address, metrics, stop.clone());
    // Otherwise small events wait for the acknowledgement of the one before.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    // Given the router itself, axum would copy all of its routes for each connection.
    let serving = axum::serve(listener, app.into_make_service())
        .with_graceful_shutdown(stop.finished.clone().cancelled_owned());
    let serving = tokio::spawn(serving.into_future());
    let grace = signals.next(options.grace.duration()).await;
    stop.shut_down(&planck, grace, &mut signals).await;
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, serving).await;
    Ok(())
}

/// A streaming session uses about three descriptors, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(OPEN_FILES, |hard| hard.min(OPEN_FILES));
    limit.current = limit.current.map(|soft| soft.max(wanted));
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::warn!("the limit of open files stays as it is: {error}");
    }
}

/// Prints the login link, except with JSON logs: a log collector reads standard output too, and
/// must not get the key.
fn announce(
    workspace: &Workspace,
    listening: SocketAddr,
    address: &Url,
    key: Option<&str>,
) -> anyhow::Result<()> {
    let workspace = workspace.root().display();
    if logs::is_json() {
        tracing::info!(%workspace, %listening, %address, "serving; `planck login-link` prints the way in");
        return Ok(());
    }
    terminal::println(&format!("Planck is serving {workspace}. Open:"))?;
    terminal::println(
        &key.map_or_else(|| address.to_string(), |key| login_link(address.clone(), key)),
    )
}

/// Prompts, replies and tools' arguments and results stay out of the log.
pub fn log(session: &str, Event { kind, agent_id: agent, .. }: &Event) {
    match kind {
        EventKind::Error { reason, .. } => tracing::warn!(session, agent, reason, "turn failed"),
        EventKind::Retry { reason, .. } => tracing::info!(session, agent, reason, "retrying"),
        EventKind::TurnEnd { outcome, .. } => {
            tracing::debug!(session, agent, ?outcome, "turn ended")
        }
        EventKind::ToolEnd { name, error, .. } => {
            tracing::debug!(session, agent, name, error, "tool ended")
        }
        EventKind::UsageDelta { delta, .. } => {
            tracing::debug!(session, agent, ?delta, "model replied")
        }
        _ => {}
    }
}

/// The link for the address at which this workspace was last served.
pub fn saved_login_link(workspace: &Workspace) -> anyhow::Result<String> {
    let saved = fs::read_to_string(address_file(workspace))
        .unwrap_or_else(|_| "http://localhost:4000".to_owned());
    Ok(login_link(saved.parse()?, &workspace.api_key()?))
}

fn address(bound: SocketAddr, public: Option<Url>) -> anyhow::Result<Url> {
    let is_localhost = bound.ip().is_unspecified() || bound.ip() == std::net::Ipv4Addr::LOCALHOST;
    let local =
        if is_localhost { format!("localhost:{}", bound.port()) } else { bound.to_string() };
    Ok(public.unwrap_or(format!("http://{local}").parse()?))
}

fn address_file(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("address")
}

fn login_link(mut address: Url, key: &str) -> String {
    address.set_path("/login");
    address.query_pairs_mut().append_pair("key", key);
    address.into()
}
