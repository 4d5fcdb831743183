//! Clouds that serve other makers' models, in those makers' protocols but at addresses of their own.

mod azure;
mod event_stream;

use bytes::Bytes;
use reqwest::Url;
use serde_json::{Map, Value};

pub(crate) use self::event_stream::AsSse;
use crate::{Error, Model, Protocol, Provider, protocol};

/// A cloud that changes the address, the key's header or the framing of a protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cloud {
    /// Azure OpenAI, for chat completions and Responses.
    Azure,
    /// Claude through Amazon Bedrock's `InvokeModelWithResponseStream`.
    Bedrock,
    /// Claude through Amazon Bedrock's Messages API, which needs only a bearer token.
    BedrockMantle,
    /// Claude on Google Vertex AI.
    Vertex,
}

impl Cloud {
    /// The cloud at `url`. `stated` is the one that the user named, for an address that hides it.
    pub(crate) fn at(url: &Url, protocol: Protocol, stated: Option<Self>) -> Option<Self> {
        let (host, path) = (url.host_str().unwrap_or_default(), url.path().trim_end_matches('/'));
        let is_bedrock = stated == Some(Self::Bedrock)
            || host.starts_with("bedrock-")
                && (host.ends_with(".amazonaws.com") || host.ends_with(".api.aws"));
        match protocol {
            Protocol::Chat | Protocol::Responses if azure::is_at(url) => Some(Self::Azure),
            Protocol::Anthropic if is_bedrock => {
                let has_messages = path.trim_end_matches("/v1").ends_with("/anthropic");
                Some(if has_messages { Self::BedrockMantle } else { Self::Bedrock })
            }
            Protocol::Anthropic if path.contains("/projects/") && path.contains("/locations/") => {
                Some(Self::Vertex)
            }
            _ => stated,
        }
    }

    /// The path under which this cloud has its routes, if that is not the protocol's usual one.
    pub(crate) fn base_path(self, url: &Url, protocol: Protocol) -> Result<Option<String>, Error> {
        match self {
            Self::Azure => azure::base_path(url, protocol).map(Some),
            Self::Bedrock | Self::Vertex => Ok(Some(url.path().trim_end_matches('/').to_owned())),
            Self::BedrockMantle => Ok(None),
        }
    }

    /// The version of Messages, where it goes in the body and not in a header.
    ///
    /// These and the header's stay behind `2026-10-21`, which adds nothing that we use, refuses a
    /// `temperature`, and at Bedrock lacks the models before Claude 4.7.
    pub(crate) fn version_in_body(self) -> Option<&'static str> {
        match self {
            Self::Bedrock => Some("bedrock-2023-05-31"),
            Self::Vertex => Some("vertex-2023-10-16"),
            Self::Azure | Self::BedrockMantle => None,
        }
    }
}

impl Provider {
    /// The address under which `model` has its `embeddings` route, and the `api-version` to add.
    pub fn embeddings_address(&self, model: &str) -> (String, Option<String>) {
        let url = azure::model_url(self, model, "");
        let base = format!("{}{}", url.origin().ascii_serialization(), url.path());
        (base.trim_end_matches('/').to_owned(), azure::version(&url))
    }
}

/// Where to send a request for a reply, and `body` as it is taken there.
pub(crate) fn request(model: &Model, body: Bytes) -> (Url, Bytes) {
    let (provider, name) = (model.provider(), model.name());
    match provider.cloud() {
        Some(Cloud::Azure) if provider.protocol() == Protocol::Chat => {
            (azure::model_url(provider, name, "chat/completions"), body)
        }
        Some(cloud @ Cloud::Bedrock) => {
            let mut fields = messages_body(cloud, &body);
            fields.shift_remove("stream");
            // Bedrock does not read this header.
            if let Some(betas) = provider.header("anthropic-beta") {
                fields.entry("anthropic_beta").or_insert(betas.split(',').map(str::trim).collect());
            }
            let url = under(provider, &["model", name, "invoke-with-response-stream"]);
            (url, Value::from(fields).to_string().into())
        }
        Some(cloud @ Cloud::Vertex) => {
            let action = format!("{name}:streamRawPredict");
            let url = under(provider, &["publishers", "anthropic", "models", &action]);
            (url, Value::from(messages_body(cloud, &body)).to_string().into())
        }
        _ => (protocol::url(model), body),
    }
}

/// The model is named in the address, and refused in the body.
fn messages_body(cloud: Cloud, body: &[u8]) -> Map<String, Value> {
    let mut fields: Map<String, Value> = serde_json::from_slice(body).unwrap_or_default();
    fields.shift_remove("model");
    fields.entry("anthropic_version").or_insert(cloud.version_in_body().into());
    fields
}

/// Escapes each segment, since a model's name may be an ARN with a slash in it.
fn under(provider: &Provider, segments: &[&str]) -> Url {
    let mut url = provider.url("");
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}
