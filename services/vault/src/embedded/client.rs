//! One connection from a client: its login, and where each of its requests is to go.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;
use url::Host;

use super::exchange::ServerConnection;
use super::reply::{self, Reply};
use super::tunnel::{self, Tunnel};
use super::{Shared, Stream, USER};
use crate::guard::Refusal;
use crate::policy::Target;

/// How long to wait for a request's headers. This also limits the idle time between requests.
pub const HEADERS_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Client {
    pub shared: Arc<Shared>,
    /// The caller that the login names, if it names one.
    pub caller: Option<String>,
    /// The tunnel that these requests are inside, if any.
    inside: Option<Tunnel>,
    /// The server connection that the last request used.
    pub upstream: Option<ServerConnection>,
    /// What to run on this connection after it is upgraded to a tunnel or a WebSocket.
    pub after_upgrade: Option<AfterUpgrade>,
}

/// Serves an upgraded connection. It returns `None` if the connection broke, which is not reported.
pub type AfterUpgrade = BoxFuture<'static, Option<()>>;

/// The future is boxed because it is recursive: a tunnel serves the requests inside it with this.
pub fn serve(
    shared: Arc<Shared>,
    stream: Box<dyn Stream>,
    inside: Option<Tunnel>,
) -> BoxFuture<'static, ()> {
    Box::pin(serve_requests(shared, stream, inside))
}

async fn serve_requests(shared: Arc<Shared>, stream: Box<dyn Stream>, inside: Option<Tunnel>) {
    let caller = inside.as_ref().and_then(|tunnel| tunnel.caller.clone());
    let client = Mutex::new(Client { shared, caller, inside, upstream: None, after_upgrade: None });
    let service = service_fn(|request| async { client.lock().await.answer(request).await });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADERS_TIMEOUT);
    http.preserve_header_case(true).auto_date_header(false);
    let served = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    if let Some(after_upgrade) = client.into_inner().after_upgrade.filter(|_| served.is_ok()) {
        after_upgrade.await;
    }
}

impl Client {
    /// An error closes the connection with no answer.
    async fn answer(&mut self, request: Request<Incoming>) -> hyper::Result<Response<Reply>> {
        if self.inside.is_none() && self.log_in(&request).is_none() {
            return Ok(reply::ask_for_login());
        }
        let Some(target) = self.target(&request) else {
            let problem = "this is a proxy: send it CONNECT, or a request with a full http URL";
            return Ok(reply::refuse(&Refusal::BadRequest(problem.to_owned())));
        };
        match &self.inside {
            Some(Tunnel { refusal: Some(refusal), .. }) => Ok(reply::refuse(refusal)),
            None if request.method() == Method::CONNECT => {
                let (response, after_upgrade) =
                    tunnel::open(self.shared.clone(), self.caller.clone(), target, request).await;
                self.after_upgrade = Some(after_upgrade);
                Ok(response)
            }
            _ => self.exchange(target, request).await,
        }
    }

    fn log_in(&mut self, request: &Request<Incoming>) -> Option<()> {
        let (_, given) =
            request.headers().get(PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let login = String::from_utf8(BASE64_STANDARD.decode(given).ok()?).ok()?;
        let (caller, password) = login.strip_prefix(USER)?.split_once(':')?;
        self.caller = caller.strip_prefix('.').map(str::to_owned);
        bool::from(password.as_bytes().ct_eq(self.shared.password.as_bytes())).then_some(())
    }

    /// Where `request` goes. Inside a tunnel its `Host` header decides, not the CONNECT. So the
    /// server that reads that header is the one whose rules and certificate were checked.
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
