//! Passes one request on, with its credential.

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
use super::record::Record;
use super::reply::{self, Reply};
use super::{Shared, websocket};
use crate::guard::Refusal;
use crate::policy::Target;
use crate::{Policy, Rule, cause};

/// These are about one connection.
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
/// With these, a server could be made to give a secret back in pieces.
const RANGES: [&str; 5] = ["range", "if-range", "request-range", "x-range", "x-ms-range"];

/// A connection to a server. It is kept for the client's next request.
pub struct Link {
    target: Target,
    addresses: Vec<SocketAddr>,
    relay: Option<Intercept>,
    sender: SendRequest<Incoming>,
    /// The server may have left a body unread. It would take that for the start of a request, and
    /// the next one, credential and all, for the rest.
    is_spent: bool,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

impl Client {
    pub async fn exchange(
        &mut self,
        target: Target,
        mut request: Request<Incoming>,
    ) -> hyper::Result<Response<Reply>> {
        let policy = self.shared.policy.borrow().clone();
        let rules = policy.rules_for(&target);
        let mut record = Record::new(&self.shared, &policy, &target, &request);
        let has_body = !request.body().is_end_stream();
        let takes_body = [Method::POST, Method::PUT, Method::PATCH].contains(request.method());
        let socket = is_websocket(request.headers()).then(|| upgrade::on(&mut request));
        let mut hang_up = None;
        let answering = async {
            let (mut link, is_reused) = self.connect(&policy, &target).await?;
            prepare(&mut request, &link, &rules)?;
            record.entry.secrets.extend(rules.iter().map(|rule| rule.secret.clone()));
            let mut response = link.sender.send_request(request).await.map_err(|error| {
                let refusal =
                    Refusal::Failed(format!("{target} gave no answer: {}", cause(&error)));
                // The server has closed an idle connection. Clients know when to try again then.
                hang_up = Some(error).filter(|_| is_reused);
                refusal
            })?;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                let ends = socket.filter(|_| is_websocket(response.headers()));
                let unasked = || Refusal::Failed(format!("{target} switched protocols unasked"));
                let ends = (ends.ok_or_else(unasked)?, upgrade::on(&mut response));
                self.sequel = Some(relay(self.shared.clone(), policy.clone(), link, ends).boxed());
            } else {
                link.is_spent = has_body && !(takes_body && response.status().is_success());
                self.link = Some(link);
            }
            reply::scrubbed(response, &policy.scrubber, &target, !rules.is_empty())
        };
        let answer = answering.await;
        record.close(answer.as_ref().map(Response::status)).await;
        hang_up.map_or_else(|| Ok(answer.unwrap_or_else(|refusal| reply::refuse(&refusal))), Err)
    }

    /// Also whether it has been used before.
    async fn connect(&mut self, policy: &Policy, target: &Target) -> Result<(Link, bool), Refusal> {
        if let Some(mut link) =
            self.link.take().filter(|link| link.target == *target && !link.is_spent)
        {
            policy.judge(target, &link.addresses)?;
            if link.sender.ready().await.is_ok() {
                return Ok((link, true));
            }
        }
        let checked = policy.check(target).await?;
        let dialed = self.shared.dialer.http(target, &checked).await?;
        let mut http = http1::Builder::new();
        let shaken = http.preserve_header_case(true).handshake(TokioIo::new(dialed.stream)).await;
        let (sender, connection) = shaken.map_err(|error| Refusal::Failed(cause(&error)))?;
        let link = Link {
            target: target.clone(),
            addresses: checked.addresses,
            relay: dialed.relay,
            sender,
            is_spent: false,
            _driver: AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades())),
        };
        Ok((link, false))
    }
}

fn prepare(request: &mut Request<Incoming>, link: &Link, rules: &[&Rule]) -> Result<(), Refusal> {
    let Link { target, relay, .. } = link;
    let unfit = || Refusal::Unfit("its address is not valid".to_owned());
    let echoes =
        ["TRACE", "TRACK"].iter().any(|it| it.eq_ignore_ascii_case(request.method().as_str()));
    if echoes && !rules.is_empty() {
        return Err(Refusal::Unfit("TRACE would send the credential back".to_owned()));
    }
    let is_usual_port = target.port == if target.plain_http { 80 } else { 443 };
    let host = if is_usual_port { target.host.to_string() } else { target.to_string() };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let origin = if relay.is_some() { format!("http://{host}") } else { String::new() };
    let slash = if path.starts_with('?') { "/" } else { "" };
    *request.uri_mut() = format!("{origin}{slash}{path}").parse().map_err(|_| unfit())?;
    *request.version_mut() = Version::HTTP_11;

    let headers = request.headers_mut();
    end_hop(headers);
    // The server must not see the body end elsewhere than we do.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    // hyper tells the client to go on when the server is ready for the body.
    headers.remove(EXPECT);
    // Compressed frames could not be scrubbed.
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    headers.insert(HOST, host.try_into().map_err(|_| unfit())?);
    let login = relay.as_ref().and_then(Intercept::basic_auth);
    headers.extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
    for rule in rules {
        let (name, value) = rule.header().map_err(Refusal::Failed)?;
        headers.insert(name, value);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        RANGES.iter().for_each(|name| drop(headers.remove(*name)));
    }
    Ok(())
}

/// Of upgrades, only that to a WebSocket is passed on.
pub fn end_hop(headers: &mut HeaderMap) {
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

async fn relay(
    shared: Arc<Shared>,
    policy: Arc<Policy>,
    link: Link,
    (client, server): (OnUpgrade, OnUpgrade),
) -> Option<()> {
    let (client, server) = (TokioIo::new(client.await.ok()?), TokioIo::new(server.await.ok()?));
    let is_outdated = |now: &Policy| now.rules_for(&link.target) != policy.rules_for(&link.target);
    tokio::select! {
        relayed = websocket::relay(client, server, &policy.scrubber) => relayed.ok(),
        () = shared.revoked(&link.target, &link.addresses, is_outdated) => None,
    }
}
