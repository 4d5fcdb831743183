//! Planck as an MCP server, through which another agent uses the teams, search and the board.

mod server;
mod sessions;
mod tools;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use planck_headless::{Planck, Workspace};
use reqwest::Url;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::io::{AsyncRead, copy, duplex, stdin, stdout};

use self::server::Server;
use crate::stop::{Grace, Signals, Stop};

const PIPE_BYTES: usize = 64 << 10;
/// Some clients do not connect again when their session is forgotten.
const IDLE_CLIENT: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub struct Command {
    /// Grant every tool approval. Otherwise a call that needs one is refused
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    grace: Grace,
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        let (mut signals, stop, grace) =
            (Signals::listen()?, Stop::default(), self.grace.duration());
        let builder = crate::builder(workspace, false)?.attended(true).without_approver();
        let planck = builder.approve_all(self.yes).on_event(crate::serve::log).build().await?;
        let server = Server::new(planck.clone(), stop.clone(), None);
        let (grace, served) = tokio::select! {
            served = serve_stdio(server) => (grace, served),
            allowed = signals.next(grace) => (allowed, Ok(())),
        };
        stop.carry_out(&planck, grace, &mut signals).await;
        served
    }
}

/// Until the input ends, and what it has asked is answered.
async fn serve_stdio(server: Server) -> anyhow::Result<()> {
    let input = input_that_ends_waits(&server);
    match server.serve((input, stdout())).await {
        Ok(service) => Ok(service.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("standard input does not speak MCP"),
    }
}

fn input_that_ends_waits(server: &Server) -> impl AsyncRead + Send + Unpin + use<> {
    let ((mut feed, input), leaving) = (duplex(PIPE_BYTES), server.leaving.clone());
    tokio::spawn(async move {
        let _ = copy(&mut stdin(), &mut feed).await;
        leaving.cancel();
    });
    input
}

/// For `/mcp` of the server whose page is at `address`.
pub fn over_http(
    planck: Planck,
    stop: Stop,
    address: Url,
) -> StreamableHttpService<Server, LocalSessionManager> {
    let server = Server::new(planck, stop, Some(address));
    let mut clients = LocalSessionManager::default();
    clients.session_config.keep_alive = Some(IDLE_CLIENT);
    // `Access` checks the Host and the Origin of every route.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    let config = config.with_max_request_body_bytes(crate::http::MAX_BODY_BYTES);
    StreamableHttpService::new(move || Ok(server.clone()), Arc::new(clients), config)
}
