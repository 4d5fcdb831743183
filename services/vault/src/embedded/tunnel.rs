//! Serves a CONNECT tunnel, either by copying its bytes unread or by inspecting the requests in it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode, upgrade};
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use super::client::{self, AfterUpgrade, HEADERS_TIMEOUT};
use super::pending_audit::PendingAudit;
use super::reply::{self, Reply};
use super::{INSPECT_HEADER, Shared, Stream};
use crate::Policy;
use crate::guard::Refusal;
use crate::policy::{Target, is_loopback};

/// How long a refused tunnel waits for the client's first byte. In some protocols the server speaks
/// first, so that byte may never come.
const WAIT_TO_REFUSE: Duration = Duration::from_secs(10);
const TLS_HANDSHAKE: u8 = 22;

/// A tunnel whose requests are inspected.
pub struct Tunnel {
    pub target: Target,
    pub caller: Option<String>,
    /// The refusal is sent inside the tunnel, because clients hide the body of a failed CONNECT.
    pub refusal: Option<Refusal>,
}

pub async fn open(
    shared: Arc<Shared>,
    caller: Option<String>,
    target: Target,
    request: Request<Incoming>,
) -> (Response<Reply>, AfterUpgrade) {
    let policy = shared.policy.borrow().clone();
    let inspects = request.headers().contains_key(INSPECT_HEADER);
    let dialing = async {
        if policy.intercepts(&target) {
            return Ok(None);
        }
        let checked = policy.check(&target).await?;
        if inspects {
            return Ok(None);
        }
        Ok(Some((shared.dialer.tunnel(&target, &checked).await?.stream, checked.addresses)))
    };
    let dialed = dialing.await;
    if !matches!(dialed, Ok(None)) {
        let record = PendingAudit::new(&shared, &policy, &target, &request);
        record.close(dialed.as_ref().map(|_| StatusCode::OK)).await;
    }
    if let Err(refusal) = &dialed {
        shared.note_refusal(caller.as_deref(), &target, refusal);
    }
    let response = reply::tunnel_is_open(dialed.as_ref().err());
    let after_upgrade = async move {
        let mut client = TokioIo::new(upgrade::on(request).await.ok()?);
        let Ok(Some((mut server, addresses))) = dialed else {
            return intercept(shared, client, Tunnel { target, caller, refusal: dialed.err() })
                .await;
        };
        tokio::select! {
            copied = copy_bidirectional(&mut client, &mut server) => copied.ok().map(drop),
            // With a new rule, the client must connect again to get its credential.
            () = shared.until_revoked(&target, &addresses, |policy| policy.intercepts(&target)) => None,
        }
    };
    (response, after_upgrade.boxed())
}

async fn intercept(
    shared: Arc<Shared>,
    client: impl Stream + 'static,
    mut tunnel: Tunnel,
) -> Option<()> {
    let mut client = BufReader::new(client);
    let max_wait = if tunnel.refusal.is_some() { WAIT_TO_REFUSE } else { HEADERS_TIMEOUT };
    let first = timeout(max_wait, async { client.fill_buf().await.ok()?.first().copied() }).await;
    let stream: Box<dyn Stream> = match first.ok().flatten() {
        Some(TLS_HANDSHAKE) => {
            timeout(HEADERS_TIMEOUT, accept(&shared, client, &tunnel)).await.ok()??
        }
        Some(b'A'..=b'Z') => {
            tunnel.target.plain_http = true;
            Box::new(client)
        }
        _ => return client.write_all(format!("{}.\r\n", tunnel.refusal?).as_bytes()).await.ok(),
    };
    client::serve(shared, stream, Some(tunnel)).await;
    Some(())
}

async fn accept(
    shared: &Shared,
    client: impl Stream + 'static,
    tunnel: &Tunnel,
) -> Option<Box<dyn Stream>> {
    let start = LazyConfigAcceptor::new(Acceptor::default(), client).await.ok()?;
    let host = &tunnel.target.host;
    let mut names = vec![host.to_string().trim_matches(['[', ']']).to_owned()];
    names.extend(start.client_hello().server_name().map(str::to_owned));
    if is_loopback(host) {
        names.extend(["localhost", "127.0.0.1", "::1"].map(str::to_owned));
    }
    names.sort();
    names.dedup();
    let config = shared.authority.server_config(names).ok()?;
    Some(Box::new(start.into_stream(config).await.ok()?))
}

impl Shared {
    /// Resolves when the policy no longer lets a connection to these addresses stay open.
    pub async fn until_revoked(
        &self,
        target: &Target,
        addresses: &[SocketAddr],
        is_outdated: impl Fn(&Policy) -> bool,
    ) {
        let mut policy = self.policy.clone();
        let _ = policy
            .wait_for(|it| it.check_addresses(target, addresses).is_err() || is_outdated(it))
            .await;
    }
}
