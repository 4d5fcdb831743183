//! The client side: opens a TLS connection through the proxy of either kind of vault.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use url::Host;

use super::upstream::{Dialer, Failure, connect_tunnel};
use crate::Proxy;
use crate::policy::Target;

/// A TLS connection to a server through `proxy`, on which to speak HTTP/1.1. The certificate
/// has been verified, against the proxy's authority and the system's. It sets no time limit.
pub async fn connect_tls(
    proxy: &Proxy,
    host: Host,
    port: u16,
) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, String> {
    let target = Target { host, port, plain_http: false };
    let connecting = async {
        let roots = CertificateDer::pem_slice_iter(proxy.authority.as_bytes());
        let dialer = Dialer::new(roots.collect::<Result<_, _>>()?);
        let login = format!("Basic {}", BASE64_STANDARD.encode(&proxy.login)).try_into()?;
        let stream = TcpStream::connect(proxy.host_and_port()).await;
        let stream = stream.map_err(|error| format!("the vault is down: {error}"))?;
        let tunnel = connect_tunnel(Box::new(stream), "the vault", &target, Some(&login)).await?;
        dialer.secure(&target.host.to_string(), tunnel).await
    };
    connecting.await.map_err(|error: Failure| error.to_string())
}
