//! Connects to servers, directly or through the user's own proxy.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, upgrade};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls_platform_verifier::Verifier;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::Stream;
use crate::cause;
use crate::guard::{Checked, Refusal};
use crate::policy::Target;

const TIMEOUT: Duration = Duration::from_secs(15);
/// How long to try one address before also trying the next.
const HEAD_START: Duration = Duration::from_millis(250);
const USER_PROXY: &str = "the user's proxy";

pub type Failure = Box<dyn Error + Send + Sync>;

pub struct Dialer {
    proxies: Matcher,
    roots: Vec<CertificateDer<'static>>,
    tls: OnceCell<TlsConnector>,
}

pub struct Dialed {
    pub stream: Box<dyn Stream>,
    /// The user's proxy, if `stream` leads to it and it expects plain HTTP requests.
    pub user_proxy: Option<Intercept>,
}

impl Dialer {
    pub fn new(roots: Vec<CertificateDer<'static>>) -> Self {
        Self { proxies: Matcher::from_system(), roots, tls: OnceCell::new() }
    }

    /// A bare connection to `target`.
    pub async fn tunnel(&self, target: &Target, checked: &Checked) -> Result<Dialed, Refusal> {
        with_timeout(target, self.open(target, checked)).await
    }

    /// A connection for HTTP requests. For HTTPS, the server's certificate has been verified.
    pub async fn http(&self, target: &Target, checked: &Checked) -> Result<Dialed, Refusal> {
        with_timeout(target, async {
            let mut dialed = self.open(target, checked).await?;
            if !target.plain_http {
                dialed.stream = self.secure(&target.host.to_string(), dialed.stream).await?;
            }
            Ok(dialed)
        })
        .await
    }

    async fn open(&self, target: &Target, checked: &Checked) -> Result<Dialed, Failure> {
        let scheme = if target.plain_http { "http" } else { "https" };
        let proxy = self.proxies.intercept(&format!("{scheme}://{target}").parse()?);
        let Some(proxy) = proxy.filter(|_| !checked.is_private) else {
            return Ok(Dialed { stream: connect(&checked.addresses).await?, user_proxy: None });
        };
        let stream = self.reach(&proxy).await;
        let stream = stream.map_err(|error| format!("{USER_PROXY} failed: {error}"))?;
        Ok(match target.plain_http {
            true => Dialed { stream, user_proxy: Some(proxy) },
            false => Dialed {
                stream: connect_tunnel(stream, USER_PROXY, target, proxy.basic_auth()).await?,
                user_proxy: None,
            },
        })
    }

    async fn reach(&self, proxy: &Intercept) -> Result<Box<dyn Stream>, Failure> {
        let is_secure = match proxy.uri().scheme_str() {
            Some(scheme @ ("http" | "https")) => scheme == "https",
            _ => return Err("it is a SOCKS proxy, which is not supported".into()),
        };
        let host = proxy.uri().host().unwrap_or_default();
        let port = proxy.uri().port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        let addresses = Vec::from_iter(tokio::net::lookup_host(format!("{host}:{port}")).await?);
        let stream = connect(&addresses).await?;
        if is_secure { self.secure(host, stream).await } else { Ok(stream) }
    }

    pub async fn secure(
        &self,
        host: &str,
        stream: Box<dyn Stream>,
    ) -> Result<Box<dyn Stream>, Failure> {
        let roots = self.roots.clone();
        let load = || async { tokio::task::spawn_blocking(|| connector(roots)).await? };
        let connector = self.tls.get_or_try_init(load).await?;
        let name = host.trim_matches(['[', ']']).to_owned().try_into()?;
        match connector.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(format!("TLS failed: {}", cause(&error)).into()),
        }
    }
}

/// Reads the system's certificates.
fn connector(roots: Vec<CertificateDer<'static>>) -> Result<TlsConnector, Failure> {
    let verifier = Verifier::new_with_extra_roots(roots, crate::crypto_provider());
    let verifier = verifier.map_err(|error| cause(&error))?;
    let mut config = ClientConfig::builder_with_provider(crate::crypto_provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

async fn with_timeout(
    target: &Target,
    dialing: impl Future<Output = Result<Dialed, Failure>>,
) -> Result<Dialed, Refusal> {
    let late = |_| Err(format!("no answer in {} s", TIMEOUT.as_secs()).into());
    let dialed = timeout(TIMEOUT, dialing).await.unwrap_or_else(late);
    dialed.map_err(|error| Refusal::Failed(format!("{target} cannot be reached: {error}")))
}

async fn connect(addresses: &[SocketAddr]) -> Result<Box<dyn Stream>, Failure> {
    let mut failure = Failure::from("its name cannot be resolved. Check its spelling");
    let (mut waiting, mut attempts) = (addresses.iter().copied(), FuturesUnordered::new());
    loop {
        attempts.extend(waiting.next().map(TcpStream::connect));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => {
                    stream.set_nodelay(true)?;
                    return Ok(Box::new(stream));
                }
                // Keep the first error. A later "IPv6 is unavailable" would hide why the IPv4
                // address failed.
                Some(Err(error)) if failure.is::<std::io::Error>() => drop(error),
                Some(Err(error)) => failure = error.into(),
                None => return Err(failure),
            },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}

/// Asks `proxy` for a tunnel to `target`. Error messages call the proxy `name`.
pub async fn connect_tunnel(
    proxy: Box<dyn Stream>,
    name: &str,
    target: &Target,
    login: Option<&HeaderValue>,
) -> Result<Box<dyn Stream>, Failure> {
    let address = target.to_string();
    let mut request = Request::connect(&address).header(HOST, &address).body(String::new())?;
    request.headers_mut().extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
    let (mut sender, connection) = http1::handshake(TokioIo::new(proxy)).await?;
    let asking = async {
        let response = sender.send_request(request).await?;
        match response.status() {
            status if status.is_success() => Ok(upgrade::on(response).await?),
            status => Err(format!("{name} refused a tunnel with {status}").into()),
        }
    };
    let driving = async { Ok::<_, Failure>(connection.with_upgrades().await?) };
    let (tunnel, ()) = tokio::try_join!(asking, driving)?;
    Ok(Box::new(TokioIo::new(tunnel)))
}
