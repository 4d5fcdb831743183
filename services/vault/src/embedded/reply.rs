//! The response to a client: the server's with its secrets removed, or the proxy's refusal.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::ext::ReasonPhrase;
use hyper::header::{
    CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue, PROXY_AUTHENTICATE,
    SET_COOKIE, TRANSFER_ENCODING,
};
use hyper::{Response, StatusCode, Version};

use super::REFUSAL_HEADER;
use super::exchange::remove_hop_by_hop_headers;
use crate::Scrubber;
use crate::guard::Refusal;
use crate::policy::Target;

pub struct Reply {
    /// The server's body and the scrubber for it. `None` once the body has ended.
    source: Option<(Incoming, Arc<Scrubber>)>,
    pending: Vec<u8>,
}

pub fn scrubbed(
    response: Response<Incoming>,
    scrubber: &Arc<Scrubber>,
    target: &Target,
    had_credential: bool,
) -> Result<Response<Reply>, Refusal> {
    let (mut head, body) = response.into_parts();
    if had_credential {
        if !body.is_end_stream() && is_compressed(&head.headers) {
            return Err(Refusal::Failed(format!(
                "{target} compressed its reply though asked not to, so secrets cannot be removed \
                 from it. Only a host with no rule in `credentials` may do that"
            )));
        }
        // A session's cookie is as good as the secret.
        head.headers.remove(SET_COOKIE);
        head.headers.remove("accept-ranges");
    }
    remove_hop_by_hop_headers(&mut head.headers);
    head.headers.remove(REFUSAL_HEADER);
    head.extensions.remove::<ReasonPhrase>();
    head.version = Version::HTTP_11;
    let named_with_secret = head
        .headers
        .keys()
        .filter(|name| scrubber.overwrite(&mut name.as_str().as_bytes().to_vec()));
    for name in Vec::from_iter(named_with_secret.cloned()) {
        head.headers.remove(name);
    }
    for value in head.headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        if scrubber.overwrite(&mut bytes) {
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static("*"));
        }
    }
    let source = Some((body, scrubber.clone()));
    Ok(Response::from_parts(head, Reply { source, pending: Vec::new() }))
}

fn is_compressed(headers: &HeaderMap) -> bool {
    let codings = [CONTENT_ENCODING, TRANSFER_ENCODING].map(|name| headers.get_all(name));
    let is_plain = |coding: &HeaderValue| {
        let is = |plain: &&str| coding.as_bytes().eq_ignore_ascii_case(plain.as_bytes());
        ["", "identity", "chunked", "utf-8"].iter().any(is)
    };
    !codings.iter().flatten().all(is_plain)
}

pub fn status(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::Failed(_) => StatusCode::BAD_GATEWAY,
        _ => StatusCode::FORBIDDEN,
    }
}

pub fn refuse(refusal: &Refusal) -> Response<Reply> {
    let mut response = plain(status(refusal), &refusal.to_string());
    mark(&mut response, refusal);
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    // Some clients show nothing of an error but its status line.
    if let Ok(reason) = ReasonPhrase::try_from(refusal.to_string()) {
        response.extensions_mut().insert(reason);
    }
    response
}

pub fn tunnel_is_open(refusal: Option<&Refusal>) -> Response<Reply> {
    let mut response = Response::new(Reply::own(String::new()));
    if let Some(refusal) = refusal {
        mark(&mut response, refusal);
    }
    response
}

fn mark(response: &mut Response<Reply>, refusal: &Refusal) {
    let is_unlisted = matches!(refusal, Refusal::Private { .. } | Refusal::Unmatched { .. });
    let kind = HeaderValue::from_static(if is_unlisted { "unlisted" } else { "other" });
    response.headers_mut().insert(REFUSAL_HEADER, kind);
}

/// git asks without the login first, and must be told which kind to send.
pub fn ask_for_login() -> Response<Reply> {
    let problem = "this proxy needs the login that is in HTTPS_PROXY";
    let mut response = plain(StatusCode::PROXY_AUTHENTICATION_REQUIRED, problem);
    let challenge = HeaderValue::from_static("Basic realm=\"Planck\"");
    response.headers_mut().insert(PROXY_AUTHENTICATE, challenge);
    response
}

fn plain(status: StatusCode, problem: &str) -> Response<Reply> {
    let mut response = Response::new(Reply::own(format!("Planck's proxy: {problem}.\n")));
    *response.status_mut() = status;
    let text = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, text);
    response
}

impl Reply {
    fn own(text: String) -> Self {
        Self { source: None, pending: text.into() }
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = hyper::Error;

    /// Trailers are dropped. If the server breaks off, so are the bytes that the scrubber held
    /// back.
    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { source, pending } = self.get_mut();
        while let Some((body, scrubber)) = source {
            let Some(frame) = ready!(Pin::new(body).poll_frame(context)).transpose()? else {
                scrubber.overwrite(pending);
                *source = None;
                break;
            };
            pending.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            let released = scrubber.take_scrubbed(pending);
            if !released.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(released.into()))));
            }
        }
        let rest = Some(std::mem::take(pending)).filter(|rest| !rest.is_empty());
        Poll::Ready(rest.map(|rest| Ok(Frame::data(rest.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.pending.is_empty() && self.source.as_ref().is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let coming = self.source.as_ref().map_or(Some(0), |(body, _)| body.size_hint().exact());
        let all = coming.map(|coming| coming + self.pending.len() as u64);
        all.map(SizeHint::with_exact).unwrap_or_default()
    }
}
