//! Passes the requests of one render on to the vault, and notes where they go.

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use http_body_util::Either::{self, Left, Right};
use hyper::body::Incoming;
use hyper::header::{HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode, client, server};
use hyper_util::rt::TokioIo;
use planck_vault::INSPECT_HEADER;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::lock;
use crate::web::network::Network;

const MAX_CONNECTIONS: usize = 128;

type Failure = Box<dyn Error + Send + Sync>;
/// The running tasks of one connection from the browser.
type Tasks = Mutex<JoinSet<Result<(), Failure>>>;

/// Dropping it closes every connection.
pub struct Proxy {
    pub address: SocketAddr,
    /// The vault's login, which the browser must give.
    pub login: String,
    _accepting: AbortOnDropHandle<()>,
}

struct Render {
    network: Arc<Network>,
    vault: String,
    page: Url,
}

impl Proxy {
    pub async fn start(network: Arc<Network>, page: &Url) -> io::Result<Self> {
        let vault = network.route.proxy().await.map_err(io::Error::other)?;
        let render = Arc::new(Render { network, vault: vault.host_and_port(), page: page.clone() });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                if connections.len() < MAX_CONNECTIONS {
                    connections.spawn(serve(stream, render.clone()));
                }
            }
        });
        Ok(Self { address, login: vault.login, _accepting: AbortOnDropHandle::new(accepting) })
    }
}

/// A request that is refused or fails closes the connection, which the page sees as a network error.
async fn serve(stream: TcpStream, render: Arc<Render>) {
    let tasks = Tasks::default();
    let service = service_fn(|request| forward(request, &render, &tasks));
    let http = server::conn::http1::Builder::new();
    if http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.is_ok() {
        let mut tunnels = std::mem::take(&mut *lock(&tasks));
        while tunnels.join_next().await.is_some() {}
    }
}

async fn forward(
    mut request: Request<Incoming>,
    Render { network, vault, page }: &Render,
    tasks: &Tasks,
) -> Result<Response<Either<Incoming, String>>, Failure> {
    while lock(tasks).try_join_next().is_some() {}
    // Ask for the login here, because agent-vault locks out an address after too many failed
    // logins.
    if !request.headers().contains_key(PROXY_AUTHORIZATION) {
        let challenge = Response::builder().status(StatusCode::PROXY_AUTHENTICATION_REQUIRED);
        let challenge = challenge.header(PROXY_AUTHENTICATE, "Basic realm=\"Planck\"");
        return Ok(challenge.body(Right(String::new()))?);
    }
    let browser = (request.method() == Method::CONNECT).then(|| upgrade::on(&mut request));
    let scheme = if browser.is_some() { "https" } else { "http" };
    let authority = request.uri().authority().ok_or("not a request for a proxy")?;
    let url = Url::parse(&format!("{scheme}://{authority}"))?;
    // Any page could otherwise call the user's APIs as the user.
    let is_own =
        url.host() == page.host() && url.port_or_known_default() == page.port_or_known_default();
    if !is_own && network.route.has_rule(&url) {
        return Err("a credential is only for the page's own host".into());
    }
    if browser.is_some() {
        // The browser checks no certificates, since it cannot be given the vault's CA. So the vault
        // must check them.
        request.headers_mut().insert(INSPECT_HEADER, HeaderValue::from_static("1"));
    }
    let stream = TokioIo::new(TcpStream::connect(vault).await?);
    let (mut sender, connection) = client::conn::http1::handshake(stream).await?;
    lock(tasks).spawn(async { Ok(connection.with_upgrades().await?) });
    let mut response = sender.send_request(request).await?;
    if !network.record_response(&url, response.headers()) {
        return Err("the vault refused it".into());
    }
    if let Some(browser) = browser.filter(|_| response.status().is_success()) {
        lock(tasks).spawn(join(browser, upgrade::on(&mut response)));
    }
    Ok(response.map(Left))
}

async fn join(browser: OnUpgrade, proxy: OnUpgrade) -> Result<(), Failure> {
    copy_bidirectional(&mut TokioIo::new(browser.await?), &mut TokioIo::new(proxy.await?)).await?;
    Ok(())
}
