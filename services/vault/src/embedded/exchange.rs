//! Forwards one request to its server, and adds the credential.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{
    ACCEPT_ENCODING, CONNECTION, EXPECT, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION,
    SEC_WEBSOCKET_EXTENSIONS, TRANSFER_ENCODING, UPGRADE,
};
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;

use tokio_util::task::AbortOnDropHandle;

use super::client::Client;
use super::pending_audit::PendingAudit;
use super::reply::{self, Reply};
use super::{Shared, websocket};
use crate::guard::Refusal;
use crate::policy::Target;
use crate::{Policy, Rule, cause};

/// Headers that apply to a single connection, and so are not forwarded.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "upgrade",
];
/// Range headers are removed, because a client could use them to fetch a secret in pieces too small
/// to recognise.
const RANGE_HEADERS: [&str; 5] = ["range", "if-range", "request-range", "x-range", "x-ms-range"];

/// A connection to a server. It is kept for the client's next request.
pub struct ServerConnection {
    target: Target,
    addresses: Vec<SocketAddr>,
    user_proxy: Option<Intercept>,
    sender: SendRequest<Incoming>,
    /// Set if the server may not have read the last request's body. It could take that body for the
    /// start of a new request, and the next real request, with its credential, for the rest.
    is_unsafe_to_reuse: bool,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

impl Client {
    pub async fn exchange(
        &mut self,
        target: Target,
        mut request: Request<Incoming>,
    ) -> hyper::Result<Response<Reply>> {
        let policy = self.shared.policy.borrow().clone();
        let rules = policy.rules_for_request(&target, request.method(), request.uri().path());
        let mut record = PendingAudit::new(&self.shared, &policy, &target, &request);
        let has_body = !request.body().is_end_stream();
        let takes_body = [Method::POST, Method::PUT, Method::PATCH].contains(request.method());
        let socket = is_websocket(request.headers()).then(|| upgrade::on(&mut request));
        let mut hang_up = None;
        let answering = async {
            let (mut upstream, is_reused) = self.connect(&policy, &target).await?;
            prepare(&mut request, &upstream, &rules)?;
            record.entry.secrets.extend(rules.iter().map(|rule| rule.secret.clone()));
            let mut response = upstream.sender.send_request(request).await.map_err(|error| {
                let refusal =
                    Refusal::Failed(format!("{target} gave no answer: {}", cause(&error)));
                // The server probably closed an idle connection. Hanging up on the client too makes
                // it retry as it normally would.
                hang_up = Some(error).filter(|_| is_reused);
                refusal
            })?;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                let ends = socket.filter(|_| is_websocket(response.headers()));
                let unasked = || Refusal::Failed(format!("{target} switched protocols unasked"));
                let ends = (ends.ok_or_else(unasked)?, upgrade::on(&mut response));
                self.after_upgrade = Some(
                    relay_websocket(self.shared.clone(), policy.clone(), upstream, ends).boxed(),
                );
            } else {
                upstream.is_unsafe_to_reuse =
                    has_body && !(takes_body && response.status().is_success());
                self.upstream = Some(upstream);
            }
            reply::scrubbed(response, &policy.scrubber, &target, !rules.is_empty())
        };
        let answer = answering.await;
        record.close(answer.as_ref().map(Response::status)).await;
        if let (Err(refusal), None) = (&answer, &hang_up) {
            self.shared.note_refusal(self.caller.as_deref(), &target, refusal);
        }
        hang_up.map_or_else(|| Ok(answer.unwrap_or_else(|refusal| reply::refuse(&refusal))), Err)
    }

    /// A connection to `target`, and whether it is being reused.
    async fn connect(
        &mut self,
        policy: &Policy,
        target: &Target,
    ) -> Result<(ServerConnection, bool), Refusal> {
        if let Some(mut upstream) = self
            .upstream
            .take()
            .filter(|upstream| upstream.target == *target && !upstream.is_unsafe_to_reuse)
        {
            policy.check_addresses(target, &upstream.addresses)?;
            if upstream.sender.ready().await.is_ok() {
                return Ok((upstream, true));
            }
        }
        let checked = policy.check(target).await?;
        let dialed = self.shared.dialer.http(target, &checked).await?;
        let mut http = http1::Builder::new();
        let handshake =
            http.preserve_header_case(true).handshake(TokioIo::new(dialed.stream)).await;
        let (sender, connection) = handshake.map_err(|error| Refusal::Failed(cause(&error)))?;
        let upstream = ServerConnection {
            target: target.clone(),
            addresses: checked.addresses,
            user_proxy: dialed.user_proxy,
            sender,
            is_unsafe_to_reuse: false,
            _driver: AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades())),
        };
        Ok((upstream, false))
    }
}

fn prepare(
    request: &mut Request<Incoming>,
    upstream: &ServerConnection,
    rules: &[&Rule],
) -> Result<(), Refusal> {
    let ServerConnection { target, user_proxy, .. } = upstream;
    let invalid_address = || Refusal::BadRequest("its address is not valid".to_owned());
    let echoes =
        ["TRACE", "TRACK"].iter().any(|it| it.eq_ignore_ascii_case(request.method().as_str()));
    if echoes && !rules.is_empty() {
        return Err(Refusal::BadRequest("TRACE would send the credential back".to_owned()));
    }
    let is_usual_port = target.port == if target.plain_http { 80 } else { 443 };
    let host = if is_usual_port { target.host.to_string() } else { target.to_string() };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let origin = if user_proxy.is_some() { format!("http://{host}") } else { String::new() };
    let slash = if path.starts_with('?') { "/" } else { "" };
    *request.uri_mut() = format!("{origin}{slash}{path}").parse().map_err(|_| invalid_address())?;
    *request.version_mut() = Version::HTTP_11;

    let headers = request.headers_mut();
    remove_hop_by_hop_headers(headers);
    // The server and the proxy must agree on where the body ends.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    // hyper sends `100 Continue` itself, once the server is ready for the body.
    headers.remove(EXPECT);
    // Compressed frames could not be scrubbed.
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    headers.insert(HOST, host.try_into().map_err(|_| invalid_address())?);
    let login = user_proxy.as_ref().and_then(Intercept::basic_auth);
    headers.extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
    for rule in rules {
        let (name, value) = rule.header().map_err(Refusal::Failed)?;
        headers.insert(name, value);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        RANGE_HEADERS.iter().for_each(|name| drop(headers.remove(*name)));
    }
    Ok(())
}

/// An upgrade to a WebSocket is kept. Any other upgrade is removed.
pub fn remove_hop_by_hop_headers(headers: &mut HeaderMap) {
    let is_websocket = is_websocket(headers);
    HOP_BY_HOP.iter().for_each(|name| drop(headers.remove(*name)));
    if is_websocket {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    }
}

fn is_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

async fn relay_websocket(
    shared: Arc<Shared>,
    policy: Arc<Policy>,
    upstream: ServerConnection,
    (client, server): (OnUpgrade, OnUpgrade),
) -> Option<()> {
    let (client, server) = (TokioIo::new(client.await.ok()?), TokioIo::new(server.await.ok()?));
    let is_outdated =
        |now: &Policy| now.rules_for(&upstream.target) != policy.rules_for(&upstream.target);
    tokio::select! {
        relayed = websocket::relay(client, server, &policy.scrubber) => relayed.ok(),
        () = shared.until_revoked(&upstream.target, &upstream.addresses, is_outdated) => None,
    }
}
