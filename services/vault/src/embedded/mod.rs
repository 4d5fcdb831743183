//! The proxy that runs in this process.

mod authority;
mod client;
mod exchange;
mod idle;
mod pending_audit;
mod reply;
mod tls_client;
mod tunnel;
mod upstream;
mod websocket;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::authority::Authority;
pub use self::tls_client::connect_tls;
use self::upstream::Dialer;
pub use self::websocket::pass_messages;
use crate::audit::AuditLog;
use crate::guard::{Refusal, may_be_granted};
use crate::policy::Target;
use crate::refused::RefusalLog;
use crate::{AuditEntry, Policy, Proxy, Refused, Vault};

/// Marks a response in which the proxy refuses a request; the body is the reason, as plain text. On
/// a CONNECT's response, it means that the requests inside the tunnel will be refused. The value is
/// `unlisted` if adding the host to `allow_hosts` would help.
pub const REFUSAL_HEADER: &str = "planck-refusal";
/// On a CONNECT, asks that the server's certificate be verified even if the host has no rule.
pub const INSPECT_HEADER: &str = "planck-inspect";

/// The user of the proxy's login. A dot and the name of a caller may follow it.
const USER: &str = "planck";
/// Each connection takes two file descriptors, of the 1,024 that a process usually has.
const MAX_CONNECTIONS: usize = 256;
const WAIT_FOR_A_SLOT: Duration = Duration::from_secs(5);
const TOO_MANY_CONNECTIONS: &str = "HTTP/1.1 503 Too many connections through Planck's proxy\r\n\
    connection: close\r\ncontent-length: 0\r\n\r\n";

/// A proxy on loopback, with its own login and certificate authority. It stops when dropped.
pub struct Embedded {
    policy: watch::Sender<Arc<Policy>>,
    audit: Option<AuditLog>,
    refusals: Arc<RefusalLog>,
    roots: Vec<CertificateDer<'static>>,
    listening: OnceCell<Proxy>,
    stop: CancellationToken,
}

/// What all connections share.
struct Shared {
    policy: watch::Receiver<Arc<Policy>>,
    audit: Option<AuditLog>,
    refusals: Arc<RefusalLog>,
    password: String,
    port: u16,
    authority: Authority,
    dialer: Dialer,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Embedded {
    /// It records requests in `audit_file`, if given. Nothing runs until a policy is applied.
    pub fn new(audit_file: Option<PathBuf>) -> Self {
        let (policy, refusals, roots, listening, stop) = Default::default();
        Self { policy, audit: audit_file.map(AuditLog), refusals, roots, listening, stop }
    }

    /// The login by which `caller` uses `proxy`, so that its refusals can be told from others'.
    pub fn login_for(proxy: &Proxy, caller: &str) -> String {
        proxy.login.replacen(':', &format!(".{caller}:"), 1)
    }

    /// What `caller` has been refused since this was last asked.
    pub fn take_refusals(&self, caller: &str) -> Vec<Refused> {
        self.refusals.take(caller)
    }

    /// Trusts this CA certificate (DER) for servers, in addition to the system's.
    #[must_use]
    pub fn trusting(mut self, authority: &[u8]) -> Self {
        self.roots.push(authority.to_vec().into());
        self
    }

    async fn listen(&self) -> Result<Proxy, Box<dyn std::error::Error + Send + Sync>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut password = [0; 18];
        getrandom::fill(&mut password).map_err(|error| error.to_string())?;
        let password = BASE64_URL_SAFE_NO_PAD.encode(password);
        let login = format!("{USER}:{password}");
        let shared = Shared {
            policy: self.policy.subscribe(),
            audit: self.audit.clone(),
            refusals: self.refusals.clone(),
            password,
            port: listener.local_addr()?.port(),
            authority: Authority::new()?,
            dialer: Dialer::new(self.roots.clone()),
        };
        let proxy = Proxy {
            address: listener.local_addr()?,
            name: None,
            login,
            authority: shared.authority.pem(),
            scrubs: true,
        };
        let accepting = accept(listener, Arc::new(shared), self.stop.clone());
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(accepting));
        Ok(proxy)
    }
}

#[async_trait]
impl Vault for Embedded {
    async fn apply(&self, policy: Arc<Policy>) -> Result<Proxy, String> {
        if self.stop.is_cancelled() {
            return Err("the credential proxy has been stopped".to_owned());
        }
        self.policy.send_replace(policy);
        let proxy = self.listening.get_or_try_init(|| self.listen()).await;
        proxy.cloned().map_err(|error| format!("the credential proxy cannot start: {error}"))
    }

    async fn health(&self) -> Result<String, String> {
        Ok("the embedded proxy".to_owned())
    }

    async fn audit(&self, limit: usize) -> Result<Vec<AuditEntry>, String> {
        let Some(log) = &self.audit else { return Ok(Vec::new()) };
        log.newest(limit).await
    }

    fn stop(&self) {
        self.stop.cancel();
    }
}

impl Shared {
    fn note_refusal(&self, caller: Option<&str>, target: &Target, refusal: &Refusal) {
        let Some(caller) = caller else { return };
        let (host, closed_port) = (target.to_string(), self.policy.borrow().closed_port);
        let is_unlisted = matches!(
            refusal,
            Refusal::Private { is_off_limits: false, .. } | Refusal::Unmatched { .. }
        );
        let may_be_granted =
            is_unlisted && target.port != self.port && may_be_granted(&host, closed_port);
        self.refusals.record(caller, Refused { host, reason: refusal.to_string(), may_be_granted });
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>, stop: CancellationToken) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(slot) = timeout(WAIT_FOR_A_SLOT, slots.clone().acquire_owned()).await else {
            let _ = stream.write_all(TOO_MANY_CONNECTIONS.as_bytes()).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let shared = shared.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            idle::serve_until_idle(stream, |stream| client::serve(shared, stream, None)).await;
            drop(slot);
        }));
    }
}
