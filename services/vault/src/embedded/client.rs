//! One connection from a client: its login, its tunnel, and the requests inside that.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, upgrade};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::server::Acceptor;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use url::Host;

use super::exchange::Link;
use super::reply::{self, Reply};
use super::{Shared, Stream};
use crate::Policy;
use crate::guard::Refusal;
use crate::policy::{Target, is_loopback};

/// For a request's head to arrive, and so also between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// In some protocols the server speaks first, so the client of a refused tunnel may never.
const WAIT_TO_REFUSE: Duration = Duration::from_secs(10);
const TLS_HANDSHAKE: u8 = 22;

pub struct Client {
    pub shared: Arc<Shared>,
    /// The tunnel that these requests are inside, if any.
    inside: Option<Tunnel>,
    /// The connection that the last request used.
    pub link: Option<Link>,
    /// What becomes of this connection once it has stopped being HTTP.
    pub sequel: Option<BoxFuture<'static, Option<()>>>,
}

struct Tunnel {
    target: Target,
    /// Told inside, because clients hide the body of a failed CONNECT.
    refusal: Option<Refusal>,
}

pub async fn serve(shared: Arc<Shared>, stream: Box<dyn Stream>) {
    serve_requests(shared, stream, None).await;
}

async fn serve_requests(shared: Arc<Shared>, stream: Box<dyn Stream>, inside: Option<Tunnel>) {
    let client = Mutex::new(Client { shared, inside, link: None, sequel: None });
    let service = service_fn(|request| async { client.lock().await.answer(request).await });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    http.preserve_header_case(true).auto_date_header(false);
    let served = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    if let Some(sequel) = client.into_inner().sequel.filter(|_| served.is_ok()) {
        sequel.await;
    }
}

impl Client {
    /// An error closes the connection with no answer.
    async fn answer(&mut self, request: Request<Incoming>) -> hyper::Result<Response<Reply>> {
        if self.inside.is_none() && !self.is_logged_in(&request) {
            return Ok(reply::ask_for_login());
        }
        let Some(target) = self.target(&request) else {
            let problem = "this is a proxy: send it CONNECT, or a request with a full http URL";
            return Ok(reply::refuse(&Refusal::Unfit(problem.to_owned())));
        };
        match &self.inside {
            Some(Tunnel { refusal: Some(refusal), .. }) => Ok(reply::refuse(refusal)),
            None if request.method() == Method::CONNECT => {
                self.sequel = Some(tunnel(self.shared.clone(), target, request));
                Ok(Response::default().map(|()| Reply::own(String::new())))
            }
            _ => self.exchange(target, request).await,
        }
    }

    fn is_logged_in(&self, request: &Request<Incoming>) -> bool {
        let given = request.headers().get(PROXY_AUTHORIZATION);
        let given = given.and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(_, login)| login.as_bytes().ct_eq(self.shared.login.as_bytes()).into())
    }

    /// In a tunnel a request goes where its own Host says, so that the server which reads that
    /// header is the one whose rules and certificate were checked.
    fn target(&self, request: &Request<Incoming>) -> Option<Target> {
        let is_connect = request.method() == Method::CONNECT;
        let tunnel = self.inside.as_ref().map(|tunnel| &tunnel.target);
        let authority: Authority = match (request.uri().authority(), request.headers().get(HOST)) {
            _ if is_connect && tunnel.is_some() => return None,
            (Some(authority), _) => authority.clone(),
            (None, Some(host)) if tunnel.is_some() => host.as_bytes().try_into().ok()?,
            (None, _) => return tunnel.cloned(),
        };
        let plain_http = match (tunnel, request.uri().scheme_str()) {
            (Some(tunnel), _) => tunnel.plain_http,
            (None, Some("http")) => true,
            (None, Some("https") | None) => false,
            (None, Some(_)) => return None,
        };
        let host = Host::parse(authority.host()).ok()?;
        let port = authority.port_u16().or(tunnel.filter(|it| it.host == host).map(|it| it.port));
        Some(Target { host, port: port.unwrap_or(if plain_http { 80 } else { 443 }), plain_http })
    }
}

fn tunnel(
    shared: Arc<Shared>,
    target: Target,
    request: Request<Incoming>,
) -> BoxFuture<'static, Option<()>> {
    async move {
        let mut client = TokioIo::new(upgrade::on(request).await.ok()?);
        let policy = shared.policy.borrow().clone();
        if policy.intercepts(&target) {
            return intercept(shared, client, Tunnel { target, refusal: None }).await;
        }
        let opening = async {
            let checked = policy.check(&target).await?;
            Ok((shared.dialer.tunnel(&target, &checked).await?.stream, checked.addresses))
        };
        let opened = opening.await;
        let outcome = opened.as_ref().map(|_| hyper::StatusCode::OK);
        shared.record(&policy, (&Method::CONNECT, &target, ""), Vec::new(), outcome).await;
        let (mut server, addresses) = match opened {
            Ok(opened) => opened,
            Err(refusal) => {
                return intercept(shared, client, Tunnel { target, refusal: Some(refusal) }).await;
            }
        };
        tokio::select! {
            copied = copy_bidirectional(&mut client, &mut server) => copied.ok().map(drop),
            // With a new rule, the client must connect again to get its credential.
            () = shared.revoked(&target, &addresses, |policy| policy.intercepts(&target)) => None,
        }
    }
    .boxed()
}

async fn intercept(
    shared: Arc<Shared>,
    client: impl Stream + 'static,
    mut tunnel: Tunnel,
) -> Option<()> {
    let mut client = BufReader::new(client);
    let patience = if tunnel.refusal.is_some() { WAIT_TO_REFUSE } else { HEAD_TIMEOUT };
    let first = timeout(patience, async { client.fill_buf().await.ok()?.first().copied() }).await;
    let stream: Box<dyn Stream> = match first.ok().flatten() {
        Some(TLS_HANDSHAKE) => {
            timeout(HEAD_TIMEOUT, accept(&shared, client, &tunnel)).await.ok()??
        }
        Some(b'A'..=b'Z') => {
            tunnel.target.plain_http = true;
            Box::new(client)
        }
        _ => return client.write_all(format!("{}.\r\n", tunnel.refusal?).as_bytes()).await.ok(),
    };
    serve_requests(shared, stream, Some(tunnel)).await;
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
    let config = shared.authority.impersonate(names).ok()?;
    Some(Box::new(start.into_stream(config).await.ok()?))
}

impl Shared {
    /// Resolves when the policy no longer lets a connection to these addresses stay open.
    pub async fn revoked(
        &self,
        target: &Target,
        addresses: &[SocketAddr],
        is_outdated: impl Fn(&Policy) -> bool,
    ) {
        let mut policy = self.policy.clone();
        let _ = policy.wait_for(|it| it.judge(target, addresses).is_err() || is_outdated(it)).await;
    }
}
