//! Azure, Bedrock and Vertex. Each checks what is its own, and leaves the rest of the request to the
//! scripted model behind it.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::task::JoinHandle;

use crate::support::*;

pub const KEY: &str = "dummy-cloud-key-0123456789";
/// Has the form of an Entra token that expires in the year 2286.
pub const TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJleHAiOjk5OTk5OTk5OTl9.dummy-signature";
const SSE: &str = "text/event-stream";
const AMAZONS: &str = "application/vnd.amazon.eventstream";

pub struct FakeCloud {
    pub url: String,
    seen: Arc<Mutex<Vec<(String, Value)>>>,
    server: JoinHandle<()>,
}

type Refusal = (StatusCode, &'static str);

impl FakeCloud {
    pub async fn before(model: &ScriptedModel) -> Self {
        let (seen, behind) = (Arc::<Mutex<Vec<_>>>::default(), model.url());
        let log = seen.clone();
        let handle = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            log.lock().unwrap().push((uri.to_string(), body.clone()));
            answer(&behind, &uri, &headers, body).await.unwrap_or_else(|(status, message)| {
                (status, axum::Json(json!({"message": message}))).into_response()
            })
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = Router::new().fallback(handle);
        Self {
            url,
            seen,
            server: tokio::spawn(async { axum::serve(listener, app).await.unwrap() }),
        }
    }

    /// The address and the body of each request since the last call.
    pub fn take(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

impl Drop for FakeCloud {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn require(holds: bool, status: u16, message: &'static str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err((StatusCode::from_u16(status).unwrap(), message)) }
}

async fn answer(
    behind: &str,
    uri: &Uri,
    headers: &HeaderMap,
    mut body: Value,
) -> Result<Response, Refusal> {
    let segments = Vec::from_iter(uri.path().split('/').skip(1));
    let route = match segments[..] {
        ["openai", ..] => azure(&segments[1..], uri, headers)?,
        _ => claude(&segments, headers, &mut body)?,
    };
    if route == "embeddings" {
        let vectors = body["input"].as_array().unwrap().iter().enumerate();
        let vectors = vectors.map(|(index, _)| json!({"index": index, "embedding": [1.0, 0.0]}));
        return Ok(axum::Json(json!({"data": Value::from_iter(vectors)})).into_response());
    }
    let request = Server::client().post(format!("{behind}/v1/{route}")).json(&body);
    let reply = request.header("anthropic-version", "2023-06-01").send().await.unwrap();
    let (status, text) = (reply.status(), reply.text().await.unwrap());
    if !status.is_success() {
        return Ok((status, text).into_response());
    } else if segments[0] != "model" {
        return Ok(([("content-type", SSE)], text).into_response());
    }
    // In small pieces, so that frames are split at every kind of place.
    let frames =
        text.lines().filter_map(|line| line.strip_prefix("data: ")).flat_map(bedrock_frame);
    let frames = Vec::from_iter(frames);
    let pieces = Vec::from_iter(frames.chunks(7).map(|it| Ok::<_, Infallible>(it.to_vec())));
    let body = Body::from_stream(futures::stream::iter(pieces));
    Ok(([("content-type", AMAZONS)], body).into_response())
}

fn has(headers: &HeaderMap, name: &str, value: &str) -> bool {
    headers.get(name).is_some_and(|it| it == value)
}

/// The route that serves the request.
fn azure(segments: &[&str], uri: &Uri, headers: &HeaderMap) -> Result<String, Refusal> {
    let is_known = match headers.contains_key("authorization") {
        true => has(headers, "authorization", &format!("Bearer {TOKEN}")),
        false => has(headers, "api-key", KEY),
    };
    require(is_known, 401, "Access denied due to invalid subscription key")?;
    let is_versioned = uri.query().is_some_and(|query| query.starts_with("api-version=20"));
    match (segments, is_versioned) {
        (["v1", route @ ..], false)
        | (["deployments", _, route @ ..], true)
        | (route @ ["responses"], true) => {
            let is_deployed = segments[0] != "deployments" || route != ["responses"];
            require(is_deployed && route[0] != "v1", 404, "Resource not found")?;
            Ok(route.join("/"))
        }
        _ => Err((StatusCode::NOT_FOUND, "Resource not found")),
    }
}

/// Makes `body` a request for Messages.
fn claude(segments: &[&str], headers: &HeaderMap, body: &mut Value) -> Result<String, Refusal> {
    let is_known = has(headers, "authorization", &format!("Bearer {KEY}"));
    let status = if segments[0] == "model" { 403 } else { 401 };
    require(is_known && !headers.contains_key("x-api-key"), status, "Bearer Token has expired")?;
    let (model, version) = match segments {
        ["anthropic", "v1", "messages"] => {
            require(
                headers.contains_key("anthropic-version"),
                400,
                "anthropic-version is required",
            )?;
            return Ok("messages".to_owned());
        }
        ["model", model, "invoke-with-response-stream"] => {
            require(body.get("stream").is_none(), 400, "stream: Extra inputs are not permitted")?;
            body["stream"] = true.into();
            body.as_object_mut().unwrap().remove("anthropic_beta");
            (*model, "bedrock-2023-05-31")
        }
        ["v1", "projects", _, "locations", _, "publishers", "anthropic", "models", action] => {
            (action.strip_suffix(":streamRawPredict").unwrap_or_default(), "vertex-2023-10-16")
        }
        _ => return Err((StatusCode::NOT_FOUND, "no such route")),
    };
    require(body.get("model").is_none(), 400, "model: Extra inputs are not permitted")?;
    let stated = body.as_object_mut().unwrap().remove("anthropic_version");
    require(stated == Some(version.into()), 400, "anthropic_version: Field required")?;
    body["model"] = model.into();
    Ok("messages".to_owned())
}

/// An `error` event becomes the exception that its type names. A `damaged` one gets a wrong checksum.
fn bedrock_frame(data: &str) -> Vec<u8> {
    let event: Value = serde_json::from_str(data).unwrap();
    let (headers, payload) = match event["error"]["type"].as_str() {
        Some(kind) => (
            [(":exception-type", kind), (":message-type", "exception")],
            json!({"message": event["error"]["message"]}),
        ),
        None => (
            [(":event-type", "chunk"), (":message-type", "event")],
            json!({"bytes": BASE64_STANDARD.encode(data), "p": "abcdefgh"}),
        ),
    };
    let headers = [(":content-type", "application/json")].into_iter().chain(headers);
    let headers = Vec::from_iter(headers.flat_map(|(name, value)| {
        [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()]
            .concat()
    }));
    let payload = payload.to_string().into_bytes();
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let mut frame = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend([headers, payload].concat());
    frame.extend((crc32fast::hash(&frame) ^ u32::from(event["type"] == "damaged")).to_be_bytes());
    frame
}
