//! One MCP connection to a sidecar, over any transport.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, io};

use futures::FutureExt;
use futures::future::BoxFuture;
use planck_config::{Address, SidecarConfig};
use planck_protocol::batteries::{BatterySettings, Proxy};
use planck_protocol::call::SidecarCall;
use planck_sandbox::mcp;
use rmcp::model::{
    CallToolResult, ClientCapabilities, ClientConfig, ClientRequest, Implementation,
    ListToolsRequest, PaginatedRequestParams, PingRequest, ProtocolVersion,
    ResourceUpdatedNotificationParam,
};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::sync::broadcast;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::catalog::{Catalog, MAX_TOOLS};
use super::process::Process;
use super::widgets::MEDIA_TYPE;
use super::{PIPE_BYTES, SidecarHost, container, http};

/// Over HTTP, only a ping can detect that a server has died in the middle of a call.
const HEARTBEAT: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
const VAULT_RECHECK: Duration = Duration::from_secs(5);
/// The reference count of `calls` when no call is open: the instance and its connection.
const IDLE: usize = 2;
const MAX_PAGES: usize = 1_000;
const QUEUED_CHANGES: usize = 64;

/// Serves the bundled sidecar, with these settings, on this stream.
pub(crate) type InProcess =
    Arc<dyn Fn(Value, DuplexStream) -> BoxFuture<'static, io::Result<()>> + Send + Sync>;

type Pipes = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

/// Why a request has no answer. It reads as the end of "sidecar `x` ...".
pub(super) enum CallError {
    NotRunning,
    Died,
    /// The sidecar stopped or restarted after the connection was made, and did not take the
    /// request.
    Restarted,
    TimedOut(Duration),
    Refused(String),
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRunning | Self::Restarted => write!(f, "is not running"),
            Self::Died => write!(f, "stopped during the call"),
            Self::TimedOut(limit) => write!(f, "did not answer in {limit:?}"),
            Self::Refused(reason) => write!(f, "answered with an error: {reason}"),
        }
    }
}

/// One run of a sidecar: its process or server, and the connection to that.
pub(super) struct Instance {
    name: String,
    config: SidecarConfig,
    host: SidecarHost,
    /// The proxy that the bundled sidecar was given.
    proxy: Option<Proxy>,
    /// The sidecar is in a container, and was started while the vault was down.
    lacks_egress: bool,
    calls: Arc<()>,
    closed: CancellationToken,
    service: Option<AbortOnDropHandle<()>>,
    process: Option<Process>,
    server: Option<AbortOnDropHandle<()>>,
}

impl Instance {
    pub fn new(host: SidecarHost, name: &str, config: &SidecarConfig) -> Self {
        Self {
            name: name.to_owned(),
            config: config.clone(),
            host,
            proxy: None,
            lacks_egress: false,
            calls: Arc::default(),
            closed: CancellationToken::new(),
            service: None,
            process: None,
            server: None,
        }
    }

    pub async fn open(&mut self) -> Result<(Arc<Connection>, Catalog), String> {
        let opened = async {
            let notifications = Arc::new(Notifications {
                tools_changed: AtomicBool::new(false),
                resources: broadcast::Sender::new(QUEUED_CHANGES),
            });
            let service = self.handshake(notifications.clone()).await?;
            let (peer, closed) = (service.peer().clone(), self.closed.clone());
            let is_remote = matches!(self.config.address, Address::Url(..));
            let connection = Arc::new(Connection {
                peer,
                notifications,
                closed: closed.clone(),
                is_remote,
                proxy: self.proxy.clone(),
                calls: self.calls.clone(),
            });
            let serving = service.waiting().map(move |_| closed.cancel());
            self.service = Some(AbortOnDropHandle::new(tokio::spawn(serving)));
            let catalog = connection.catalog().await;
            Ok((connection, catalog.map_err(|fault| format!("asked for its tools, it {fault}"))?))
        };
        let outcome = match (opened.await, &mut self.process) {
            (Err(cause), Some(process)) => Err(process.explain(cause).await),
            (outcome, _) => outcome,
        };
        outcome.map_err(|cause| self.host.authorizer.mask(&self.config.secrets.mask(&cause)))
    }

    async fn handshake(
        &mut self,
        notifications: Arc<Notifications>,
    ) -> Result<RunningService<RoleClient, Arc<Notifications>>, String> {
        let service = match &self.config.address {
            Address::Command(program) => {
                let (process, pipes) =
                    Process::start(&self.name, program, &self.host.workspace, &self.config.secrets)
                        .await?;
                let process = self.process.insert(process);
                tokio::select! {
                    service = notifications.serve(pipes) => service,
                    // Also watch for exit, since a child of the program may keep its output open.
                    () = process.exited() => return Err("it stopped".to_owned()),
                }
            }
            Address::Url(url, headers) => {
                let transport =
                    http::transport(&self.host, &self.name, &self.config, url, headers)?;
                notifications.serve(transport).await
            }
            Address::InProcess(settings) => {
                notifications.serve(self.start_bundled((**settings).clone()).await?).await
            }
        };
        service.map_err(|error| match &self.config.address {
            Address::Url(url, _) => http::refusal(&error, url),
            _ => "it did not answer as an MCP server".to_owned(),
        })
    }

    /// In this process, or in the stack's container.
    async fn start_bundled(&mut self, mut settings: BatterySettings) -> Result<Pipes, String> {
        let proxy = self.host.vault.proxy().await;
        settings.proxy = Some(proxy.clone());
        self.proxy = proxy.ok();
        if let Some(stack) = self.host.workspace.stack() {
            self.lacks_egress = !self.host.vault.route_batteries(&mut settings).await;
            let (read, write) = container::connect(stack, settings).await?.into_split();
            return Ok((Box::new(read), Box::new(write)));
        }
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let serve = self.host.bundled.as_ref().ok_or("this program has none")?;
        let serving = serve(json!(settings), theirs).map(|served| {
            served.unwrap_or_else(|error| tracing::error!("the bundled sidecar: {error}"))
        });
        self.server = Some(AbortOnDropHandle::new(tokio::spawn(serving)));
        let (read, write) = tokio::io::split(ours);
        Ok((Box::new(read), Box::new(write)))
    }

    /// Resolves when the vault is up, and a restart would interrupt no call.
    async fn egress_opens(&self) {
        loop {
            sleep(VAULT_RECHECK).await;
            if self.host.vault.route_batteries(&mut BatterySettings::default()).await
                && Arc::strong_count(&self.calls) <= IDLE
            {
                return;
            }
        }
    }

    /// Resolves when the connection is of no more use.
    pub async fn ended(&mut self) {
        if let Some(process) = &mut self.process {
            self.closed.run_until_cancelled(process.exited()).await;
            // Its last answer may still be in the pipe.
            let _ = timeout(Duration::from_millis(200), self.closed.cancelled()).await;
        } else if self.lacks_egress {
            self.closed.run_until_cancelled(self.egress_opens()).await;
        } else {
            self.closed.cancelled().await;
        }
    }

    pub async fn close(mut self) {
        self.closed.cancel();
        self.service = None;
        if let Some(process) = self.process.take() {
            process.end().await;
        }
    }
}

/// Receives a server's notifications.
struct Notifications {
    tools_changed: AtomicBool,
    resources: broadcast::Sender<String>,
}

impl ClientHandler for Notifications {
    fn get_info(&self) -> ClientConfig {
        let apps =
            json!({"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": [MEDIA_TYPE]}}});
        let capabilities: ClientCapabilities = serde_json::from_value(apps).unwrap_or_default();
        ClientConfig::new(capabilities, Implementation::new("planck", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::SeqCst);
    }

    async fn on_resource_updated(
        &self,
        updated: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let _ = self.resources.send(updated.uri);
    }
}

pub(super) struct Connection {
    pub peer: Peer<RoleClient>,
    notifications: Arc<Notifications>,
    closed: CancellationToken,
    is_remote: bool,
    proxy: Option<Proxy>,
    /// Each open call holds a clone.
    calls: Arc<()>,
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled() || self.peer.is_transport_closed()
    }

    /// Closes the connection, to force a restart, if the sidecar was started with another proxy or
    /// none.
    pub fn require_proxy(&self, proxy: &Proxy) -> Result<(), CallError> {
        if self.proxy.as_ref() == Some(proxy) {
            return Ok(());
        }
        self.closed.cancel();
        Err(CallError::Restarted)
    }

    /// The sidecar's tools, if it has announced a change and lists them within `limit`.
    pub async fn changed_catalog(&self, limit: Duration) -> Option<Catalog> {
        let changed = &self.notifications.tools_changed;
        changed.swap(false, Ordering::SeqCst).then_some(())?;
        let catalog = timeout(limit, self.catalog()).await.ok().and_then(Result::ok);
        changed.fetch_or(catalog.is_none(), Ordering::SeqCst);
        catalog
    }

    /// The URIs of the resources that change from now on.
    pub fn changes(&self) -> broadcast::Receiver<String> {
        self.notifications.resources.subscribe()
    }

    async fn catalog(&self) -> Result<Catalog, CallError> {
        let mut listed = Vec::new();
        let mut cursors = HashSet::new();
        let mut cursor = None;
        let offers_tools =
            self.peer.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
        // Some servers give the same cursor for ever.
        while cursors.insert(cursor.clone())
            && cursors.len() <= MAX_PAGES
            && listed.len() <= MAX_TOOLS
        {
            let request =
                ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = match self
                .answer(self.peer.send_request(ClientRequest::ListToolsRequest(request)))
                .await
            {
                Err(CallError::Refused(_)) if !offers_tools => break,
                // As plain JSON, so that one malformed tool does not lose the others.
                page => json!(page?),
            };
            listed.extend(page["tools"].as_array().into_iter().flatten().cloned());
            cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(str::to_owned);
        }
        Ok(Catalog::of(listed))
    }

    /// Dropping the future cancels the call at the server.
    pub async fn call(
        &self,
        name: &str,
        arguments: Value,
        call_meta: SidecarCall,
    ) -> Result<CallToolResult, CallError> {
        let _open = self.calls.clone();
        self.answer(self.peer.call_tool(mcp::request(name, arguments, Some(call_meta)))).await
    }

    /// Waits for the answer to `request`, for as long as the server lives.
    pub async fn answer<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, CallError> {
        let answer = tokio::select! {
            biased;
            answer = request => answer,
            () = self.lost() => Err(ServiceError::TransportClosed),
        };
        answer.map_err(|error| self.fault(error))
    }

    pub async fn lost(&self) {
        let beating = async {
            loop {
                sleep(HEARTBEAT).await;
                if let Err(CallError::Died | CallError::Restarted) = self.ping().await {
                    return;
                }
            }
        };
        tokio::select! {
            () = self.closed.cancelled() => {}
            () = beating, if self.is_remote => {}
        }
    }

    /// Closes the connection if a ping gets no answer, so that the next call restarts the server.
    /// With a call open the server may only be busy, and that call has its own time limit.
    pub async fn close_if_stuck(self: Arc<Self>) {
        if timeout(PING_TIMEOUT, self.ping()).await.is_err()
            && Arc::strong_count(&self.calls) == IDLE
        {
            self.closed.cancel();
        }
    }

    async fn ping(&self) -> Result<(), CallError> {
        let pong = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default())).await;
        pong.map(drop).map_err(|error| self.fault(error))
    }

    fn fault(&self, error: ServiceError) -> CallError {
        let fault = match error {
            ServiceError::McpError(error) => {
                let details =
                    error.data.filter(|data| !data.is_null()).map(|data| format!(" {data}"));
                CallError::Refused(error.message.into_owned() + &details.unwrap_or_default())
            }
            ServiceError::TransportSend(failure) => {
                failure.error.downcast_ref().map_or(CallError::Died, http::fault)
            }
            ServiceError::TransportClosed => CallError::Died,
            other => CallError::Refused(other.to_string()),
        };
        if matches!(fault, CallError::Died | CallError::Restarted) {
            self.closed.cancel();
        }
        fault
    }
}
