//! HTTPS to a host that is an IPv6 address. reqwest cannot do that through a proxy, as it leaves
//! the brackets on the name that TLS is to check.

use std::error::Error;
use std::net::Ipv6Addr;

use hyper::client::conn::http1;
use hyper::header::{HOST, USER_AGENT};
use hyper_util::rt::TokioIo;
use planck_vault::Proxy;
use reqwest::{Body, Request, Response};
use url::{Host, Position};

use crate::http;

/// Sends a request that has no body. `address` is the host of its URL. No compression is asked for.
pub async fn send(
    proxy: &Proxy,
    address: Ipv6Addr,
    request: Request,
) -> Result<Response, Box<dyn Error + Send + Sync>> {
    let url = request.url();
    let port = url.port_or_known_default().unwrap_or_default();
    let mut outgoing = hyper::Request::builder()
        .method(request.method())
        .uri(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(USER_AGENT, http::USER_AGENT)
        .body(String::new())?;
    outgoing.headers_mut().extend(request.headers().clone());
    let stream = planck_vault::connect_tls(proxy, Host::Ipv6(address), port).await?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    // It ends once the response has been read or dropped.
    tokio::spawn(connection);
    Ok(sender.send_request(outgoing).await?.map(Body::wrap).into())
}
