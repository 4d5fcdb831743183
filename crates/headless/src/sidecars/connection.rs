//! One MCP connection to a sidecar, over any transport.

use std::collections::HashSet;
use std::fmt;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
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
use super::{PIPE_BYTES, http};
use crate::config::{Address, SidecarConfig};
use crate::planck::Core;
use crate::tools::mcp;
use crate::vault::Proxy;
use crate::{Stack, Workspace};

/// Over HTTP nothing else tells that a server has died in the middle of a call.
const HEARTBEAT: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
const VAULT_RECHECK: Duration = Duration::from_secs(5);
/// The holders of `calls` when none is open: the session and its connection.
const IDLE: usize = 2;
const MAX_PAGES: usize = 1_000;
const QUEUED_CHANGES: usize = 64;

/// Serves the bundled sidecar, with these settings, on this stream.
pub(crate) type InProcess =
    Arc<dyn Fn(Value, DuplexStream) -> BoxFuture<'static, io::Result<()>> + Send + Sync>;

type Pipes = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

/// Why a request has no answer. It reads as the end of "sidecar `x` ...".
pub(super) enum Fault {
    NotRunning,
    Died,
    /// It has stopped or restarted since the connection was made, and did not take the request.
    Restarted,
    Late(Duration),
    Refused(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRunning | Self::Restarted => write!(f, "is not running"),
            Self::Died => write!(f, "stopped during the call"),
            Self::Late(limit) => write!(f, "did not answer in {limit:?}"),
            Self::Refused(reason) => write!(f, "answered with an error: {reason}"),
        }
    }
}

/// What a connection is made from, and what must be ended with it.
pub(super) struct Session {
    name: String,
    config: SidecarConfig,
    workspace: Workspace,
    bundled: Option<InProcess>,
    core: Weak<Core>,
    /// What the bundled one was given.
    proxy: Option<Proxy>,
    /// It is in a container, and was started while the vault was down.
    lacks_way_out: bool,
    calls: Arc<()>,
    closed: CancellationToken,
    service: Option<AbortOnDropHandle<()>>,
    process: Option<Process>,
    server: Option<AbortOnDropHandle<()>>,
}

impl Session {
    pub fn new(core: &Arc<Core>, name: &str, config: &SidecarConfig) -> Self {
        Self {
            name: name.to_owned(),
            config: config.clone(),
            workspace: core.workspace.clone(),
            bundled: core.host.batteries.clone(),
            core: Arc::downgrade(core),
            proxy: None,
            lacks_way_out: false,
            calls: Arc::default(),
            closed: CancellationToken::new(),
            service: None,
            process: None,
            server: None,
        }
    }

    pub async fn open(&mut self) -> Result<(Arc<Connection>, Catalog), String> {
        let opened = async {
            let notices = Arc::new(Notices {
                tools_changed: AtomicBool::new(false),
                resources: broadcast::Sender::new(QUEUED_CHANGES),
            });
            let service = self.shake_hands(notices.clone()).await?;
            let (peer, closed) = (service.peer().clone(), self.closed.clone());
            let is_remote = matches!(self.config.address, Address::Url(..));
            let connection = Arc::new(Connection {
                peer,
                notices,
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
        outcome.map_err(|cause| self.config.secrets.mask(&cause))
    }

    async fn shake_hands(
        &mut self,
        notices: Arc<Notices>,
    ) -> Result<RunningService<RoleClient, Arc<Notices>>, String> {
        let service = match &self.config.address {
            Address::Command(program) => {
                let (process, pipes) =
                    Process::start(&self.name, program, &self.workspace, &self.config.secrets)
                        .await?;
                let process = self.process.insert(process);
                tokio::select! {
                    service = notices.serve(pipes) => service,
                    // Something that it started may keep its output open.
                    () = process.exited() => return Err("it stopped".to_owned()),
                }
            }
            Address::Url(url, headers) => notices.serve(http::transport(url, headers)?).await,
            Address::InProcess(settings) => {
                notices.serve(self.start_bundled(settings.clone()).await?).await
            }
        };
        service.map_err(|error| match &self.config.address {
            Address::Url(url, _) => http::refusal(&error, url),
            _ => "it did not answer as an MCP server".to_owned(),
        })
    }

    /// In this process, or in the stack's container.
    async fn start_bundled(&mut self, mut settings: Value) -> Result<Pipes, String> {
        let core = self.core.upgrade().ok_or("it was stopped")?;
        let proxy = core.proxy().await;
        settings["proxy"] = json!(proxy);
        self.proxy = proxy.ok();
        if let Some(stack) = Stack::current() {
            self.lacks_way_out = !core.route_batteries(&mut settings).await;
            let (read, write) = stack.connect_batteries(settings).await?.into_split();
            return Ok((Box::new(read), Box::new(write)));
        }
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let serve = self.bundled.as_ref().ok_or("this program has none")?;
        let serving = serve(settings, theirs).map(|served| {
            served.unwrap_or_else(|error| tracing::error!("the bundled sidecar: {error}"))
        });
        self.server = Some(AbortOnDropHandle::new(tokio::spawn(serving)));
        let (read, write) = tokio::io::split(ours);
        Ok((Box::new(read), Box::new(write)))
    }

    /// Resolves when the vault is up, and no call would be cut short by a fresh start.
    async fn way_out_opens(&self) {
        loop {
            sleep(VAULT_RECHECK).await;
            let Some(core) = self.core.upgrade() else { return };
            if core.route_batteries(&mut json!({})).await && Arc::strong_count(&self.calls) <= IDLE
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
        } else if self.lacks_way_out {
            self.closed.run_until_cancelled(self.way_out_opens()).await;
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

/// What a server tells us unasked.
struct Notices {
    tools_changed: AtomicBool,
    resources: broadcast::Sender<String>,
}

impl ClientHandler for Notices {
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
    notices: Arc<Notices>,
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

    /// One that was given another proxy, or none as the vault was down, must start afresh.
    pub fn insist_on(&self, proxy: &Proxy) -> Result<(), Fault> {
        if self.proxy.as_ref() == Some(proxy) {
            return Ok(());
        }
        self.closed.cancel();
        Err(Fault::Restarted)
    }

    /// Its tools, if it has said that they have changed and lists them within `limit`.
    pub async fn changed_catalog(&self, limit: Duration) -> Option<Catalog> {
        let changed = &self.notices.tools_changed;
        changed.swap(false, Ordering::SeqCst).then_some(())?;
        let catalog = timeout(limit, self.catalog()).await.ok().and_then(Result::ok);
        changed.fetch_or(catalog.is_none(), Ordering::SeqCst);
        catalog
    }

    /// The URIs of the resources that change from now on.
    pub fn changes(&self) -> broadcast::Receiver<String> {
        self.notices.resources.subscribe()
    }

    async fn catalog(&self) -> Result<Catalog, Fault> {
        let (mut listed, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None);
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
                Err(Fault::Refused(_)) if !offers_tools => break,
                // As plain JSON, so that one malformed tool does not lose the others.
                page => json!(page?),
            };
            listed.extend(page["tools"].as_array().into_iter().flatten().cloned());
            cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(str::to_owned);
        }
        Ok(Catalog::of(listed))
    }

    /// Dropping it cancels the call at the server.
    pub async fn call(
        &self,
        name: &str,
        arguments: Value,
        about: Value,
    ) -> Result<CallToolResult, Fault> {
        let _open = self.calls.clone();
        self.answer(self.peer.call_tool(mcp::request(name, arguments, Some(about)))).await
    }

    /// Waits for the answer to `request`, for as long as the server lives.
    pub async fn answer<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, Fault> {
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
                if let Err(Fault::Died | Fault::Restarted) = self.ping().await {
                    return;
                }
            }
        };
        tokio::select! {
            () = self.closed.cancelled() => {}
            () = beating, if self.is_remote => {}
        }
    }

    /// A server that answers nothing at all is started afresh at the next call. With a call open it
    /// may only be busy, and that call has a limit of its own.
    pub async fn close_if_stuck(self: Arc<Self>) {
        if timeout(PING_TIMEOUT, self.ping()).await.is_err()
            && Arc::strong_count(&self.calls) == IDLE
        {
            self.closed.cancel();
        }
    }

    async fn ping(&self) -> Result<(), Fault> {
        let pong = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default())).await;
        pong.map(drop).map_err(|error| self.fault(error))
    }

    fn fault(&self, error: ServiceError) -> Fault {
        let fault = match error {
            ServiceError::McpError(error) => {
                let details =
                    error.data.filter(|data| !data.is_null()).map(|data| format!(" {data}"));
                Fault::Refused(error.message.into_owned() + &details.unwrap_or_default())
            }
            ServiceError::TransportSend(failure) => {
                failure.error.downcast_ref().map_or(Fault::Died, http::fault)
            }
            ServiceError::TransportClosed => Fault::Died,
            other => Fault::Refused(other.to_string()),
        };
        if matches!(fault, Fault::Died | Fault::Restarted) {
            self.closed.cancel();
        }
        fault
    }
}
