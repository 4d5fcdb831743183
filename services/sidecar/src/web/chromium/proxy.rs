//! A forward proxy on loopback, which puts each request of one render to the guard.

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use http_body_util::Either::{self, Left, Right};
use hyper::body::Incoming;
use hyper::header::PROXY_AUTHORIZATION;
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, Uri, client, server};
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::lock;
use crate::web::network::{Network, Route};

const MAX_CONNECTIONS: usize = 128;

type Failure = Box<dyn Error + Send + Sync>;
/// What one connection of the browser has under way.
type Tasks = Mutex<JoinSet<Result<(), Failure>>>;

/// Dropping it closes every connection.
pub struct Proxy {
    pub address: SocketAddr,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(network: Arc<Network>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                if connections.len() < MAX_CONNECTIONS {
                    connections.spawn(serve(stream, network.clone()));
                }
            }
        });
        Ok(Self { address, _accepting: AbortOnDropHandle::new(accepting) })
    }
}

/// A request that is refused or fails closes the connection, which the page sees as a network error.
async fn serve(stream: TcpStream, network: Arc<Network>) {
    let tasks = Tasks::default();
    let service = service_fn(|request| forward(request, &network, &tasks));
    let http = server::conn::http1::Builder::new();
    if http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.is_ok() {
        let mut tunnels = std::mem::take(&mut *lock(&tasks));
        while tunnels.join_next().await.is_some() {}
    }
}

async fn forward(
    mut request: Request<Incoming>,
    network: &Network,
    tasks: &Tasks,
) -> Result<Response<Either<Incoming, String>>, Failure> {
    while lock(tasks).try_join_next().is_some() {}
    let browser = (request.method() == Method::CONNECT).then(|| upgrade::on(&mut request));
    let scheme = if browser.is_some() { "https" } else { "http" };
    let authority = request.uri().authority().ok_or("not a request for a proxy")?;
    let stream = match network.route(&Url::parse(&format!("{scheme}://{authority}"))?).await? {
        Route::Direct(addresses) => {
            let mut stream = TcpStream::connect(&*addresses).await?;
            if let Some(browser) = browser {
                lock(tasks).spawn(async move {
                    copy_bidirectional(&mut TokioIo::new(browser.await?), &mut stream).await?;
                    Ok(())
                });
                return Ok(Response::new(Right(String::new())));
            }
            let path = request.uri().path_and_query().cloned();
            *request.uri_mut() = path.map(Uri::from).unwrap_or_default();
            request.headers_mut().remove("proxy-connection");
            stream
        }
        Route::Proxy(proxy) => {
            let login = proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone()));
            request.headers_mut().extend(login);
            connect_to_proxy(proxy.uri()).await?
        }
    };
    let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(stream)).await?;
    lock(tasks).spawn(async { Ok(connection.with_upgrades().await?) });
    let mut response = sender.send_request(request).await?;
    if let Some(browser) = browser.filter(|_| response.status().is_success()) {
        lock(tasks).spawn(join(browser, upgrade::on(&mut response)));
    }
    Ok(response.map(Left))
}

async fn connect_to_proxy(proxy: &Uri) -> Result<TcpStream, Failure> {
    let host = proxy.host().filter(|_| proxy.scheme_str() == Some("http"));
    let host = host.ok_or("the proxy does not speak plain HTTP")?;
    Ok(TcpStream::connect(format!("{host}:{}", proxy.port_u16().unwrap_or(80))).await?)
}

async fn join(browser: OnUpgrade, proxy: OnUpgrade) -> Result<(), Failure> {
    copy_bidirectional(&mut TokioIo::new(browser.await?), &mut TokioIo::new(proxy.await?)).await?;
    Ok(())
}
