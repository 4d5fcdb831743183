//! Planck as an MCP server, through which another agent uses the teams, search and the board.

mod server;
mod sessions;
mod tools;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use planck_headless::Workspace;
use planck_headless::unstable::Backend;
use reqwest::Url;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::io::{AsyncRead, copy, duplex, stdin, stdout};

use self::server::Server;
use crate::stop::{Grace, Signals, Stop};

const PIPE_BYTES: usize = 64 << 10;
/// Long, because some clients do not reconnect once their MCP session has expired.
const CLIENT_IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub struct Command {
    /// Grant every tool approval. Otherwise a call that needs one is refused
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    grace: Grace,
    #[command(subcommand)]
    servers: Option<crate::mcp_servers::Command>,
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        if let Some(command) = self.servers {
            return command.run(workspace).await;
        }
        let mut signals = Signals::listen()?;
        let stop = Stop::default();
        let grace = self.grace.duration();
        let builder = crate::builder(workspace, false)?.attended(true).without_approver();
        let planck =
            Backend::open(builder.approve_all(self.yes).on_event(crate::serve::log)).await?;
        let server = Server::new(planck.clone(), stop.clone(), None);
        let (grace, served) = tokio::select! {
            served = serve_stdio(server) => (grace, served),
            allowed = signals.next(grace) => (allowed, Ok(())),
        };
        stop.shut_down(&planck, grace, &mut signals).await;
        served
    }
}

/// Serves until the input has ended and every request in it is answered.
async fn serve_stdio(server: Server) -> anyhow::Result<()> {
    let input = input_that_ends_waits(&server);
    match server.serve((input, stdout())).await {
        Ok(service) => Ok(service.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("standard input does not speak MCP"),
    }
}

fn input_that_ends_waits(server: &Server) -> impl AsyncRead + Send + Unpin + use<> {
    let (mut feed, input) = duplex(PIPE_BYTES);
    let cancel_waits = server.cancel_waits.clone();
    tokio::spawn(async move {
        let _ = copy(&mut stdin(), &mut feed).await;
        cancel_waits.cancel();
    });
    input
}

/// The service for `/mcp`. `address` is the URL of the server's web page.
pub fn over_http(
    planck: Backend,
    stop: Stop,
    address: Url,
) -> StreamableHttpService<Server, LocalSessionManager> {
    let server = Server::new(planck, stop, Some(address));
    let mut clients = LocalSessionManager::default();
    clients.session_config.keep_alive = Some(CLIENT_IDLE_TIMEOUT);
    // `Access` checks the Host and the Origin of every route.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    let config = config.with_max_request_body_bytes(crate::http::MAX_BODY_BYTES);
    StreamableHttpService::new(move || Ok(server.clone()), Arc::new(clients), config)
}
