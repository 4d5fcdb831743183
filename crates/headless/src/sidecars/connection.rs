//! One MCP connection to a sidecar, over any transport.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures::FutureExt;
use futures::future::BoxFuture;
use planck_config::{Address, SidecarConfig};
use planck_protocol::batteries::{BatterySettings, Proxy};
use rmcp::model::{ClientRequest, PingRequest, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::sync::broadcast;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::catalog::Catalog;
use super::client::Client;
use super::process::Process;
use super::roots::Roots;
use super::{PIPE_BYTES, SidecarHost, container, http};

/// Over HTTP, only a ping can detect that a server has died in the middle of a call.
const HEARTBEAT: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The last answer of a program that has exited may still be in the pipe.
const LAST_ANSWER_WAIT: Duration = Duration::from_millis(200);
const VAULT_RECHECK: Duration = Duration::from_secs(5);
/// The reference count of `calls` when no call is open: the instance and its connection.
const IDLE: usize = 2;
/// A server that has refused `initialize` for its own reasons may ignore `server/discover`.
const DISCOVER_TIMEOUT: Duration = Duration::from_secs(15);

/// Serves the bundled sidecar, with these settings, on this stream.
pub(crate) type InProcess =
    Arc<dyn Fn(Value, DuplexStream) -> BoxFuture<'static, io::Result<()>> + Send + Sync>;

type Pipes = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

type Service = RunningService<RoleClient, Arc<Client>>;

/// Why a sidecar has not started.
enum StartError {
    /// It has answered the handshake with this error.
    Refused(String),
    Other(String),
}

impl From<String> for StartError {
    fn from(cause: String) -> Self {
        Self::Other(cause)
    }
}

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
            let client = Client::new(Roots::new(&self.config, self.host.workspace.root()));
            let service = self.connect(&client).await?;
            let (peer, closed) = (service.peer().clone(), self.closed.clone());
            let is_remote = matches!(self.config.address, Address::Url(..));
            let connection = Arc::new(Connection {
                name: self.name.clone(),
                peer,
                client,
                closed: closed.clone(),
                is_remote,
                proxy: self.proxy.clone(),
                calls: self.calls.clone(),
            });
            let (listener, serving) = (connection.clone(), service.waiting());
            self.service = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let listening = closed.run_until_cancelled(listener.listen(None));
                tokio::join!(serving.map(|_| closed.cancel()), listening);
            })));
            let catalog = connection.catalog().await;
            Ok((connection, catalog.map_err(|fault| format!("asked for its tools, it {fault}"))?))
        };
        let outcome = match (opened.await, &mut self.process) {
            (Ok(opened), _) => Ok(opened),
            (Err(StartError::Refused(error)), _) => Err(format!("it answered: {error:.600}")),
            (Err(StartError::Other(cause)), Some(process)) => Err(process.explain(cause).await),
            (Err(StartError::Other(cause)), None) => Err(cause),
        };
        outcome.map_err(|cause| self.host.authorizer.mask(&self.config.secrets.mask(&cause)))
    }

    /// Opens with `initialize`, and only if that is refused in the way of 2026-07-28. In the other
    /// order, the many older servers that ignore or die of an unknown request would suffer.
    async fn connect(&mut self, client: &Arc<Client>) -> Result<Service, StartError> {
        let first = match self.handshake(client.clone(), ClientLifecycleMode::Initialize).await {
            Err(StartError::Refused(first)) => first,
            outcome => return outcome,
        };
        // A program may keep to the revision of its first request, so it is started afresh.
        if let Some(process) = self.process.take() {
            process.end().await;
        }
        let mode = ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        };
        match timeout(DISCOVER_TIMEOUT, self.handshake(client.clone(), mode)).await {
            Ok(Ok(service)) => Ok(service),
            Ok(Err(StartError::Refused(second))) if second != first => {
                Err(StartError::Refused(format!("{first}; and to `server/discover`: {second}")))
            }
            _ => Err(StartError::Refused(first)),
        }
    }

    async fn handshake(
        &mut self,
        client: Arc<Client>,
        mode: ClientLifecycleMode,
    ) -> Result<Service, StartError> {
        let service = match &self.config.address {
            Address::Command(program) => {
                let (process, pipes) =
                    Process::start(&self.name, program, &self.host.workspace, &self.config.secrets)
                        .await?;
                let process = self.process.insert(process);
                tokio::select! {
                    biased;
                    service = client.serve_with_lifecycle(pipes, mode) => service,
                    // Also watch for exit, since a child of the program may keep its output open.
                    () = process.exited().then(|()| sleep(LAST_ANSWER_WAIT)) => {
                        return Err("it stopped".to_owned().into());
                    }
                }
            }
            Address::Url(url, headers) => {
                let transport =
                    http::transport(&self.host, &self.name, &self.config, url, headers)?;
                client.serve_with_lifecycle(transport, mode).await
            }
            Address::InProcess(settings) => {
                client
                    .serve_with_lifecycle(self.start_bundled((**settings).clone()).await?, mode)
                    .await
            }
        };
        service.map_err(|error| match (error, &self.config.address) {
            (ClientInitializeError::JsonRpcError(error), _) => StartError::Refused(describe(error)),
            (error @ ClientInitializeError::NoCompatibleProtocolVersion { .. }, _) => {
                StartError::Refused(error.to_string())
            }
            (error, Address::Url(url, _)) => http::refusal(&error, url).into(),
            _ => "it did not answer as an MCP server".to_owned().into(),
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
            let _ = timeout(LAST_ANSWER_WAIT, self.closed.cancelled()).await;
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

pub(super) struct Connection {
    /// The sidecar's.
    pub name: String,
    pub peer: Peer<RoleClient>,
    pub client: Arc<Client>,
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

    /// The URIs of the resources that change from now on.
    pub fn changes(&self) -> broadcast::Receiver<String> {
        self.client.updated_resources.subscribe()
    }

    /// The server counts as busy for as long as the result is held.
    pub fn count_as_open(&self) -> Arc<()> {
        self.calls.clone()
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
            ServiceError::McpError(error) => CallError::Refused(describe(error)),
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

fn describe(error: rmcp::ErrorData) -> String {
    let details = error.data.filter(|data| !data.is_null()).map(|data| format!(" {data}"));
    error.message.into_owned() + &details.unwrap_or_default()
}
