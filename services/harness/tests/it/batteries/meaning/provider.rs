//! A provider of embeddings that knows a few topics, and refuses what the real ones refuse.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use tokio::sync::watch;

use super::listen;
use crate::support::*;

pub const KEY: &str = "dummy-embedding-key";
pub const MAX_INPUT_BYTES: usize = 600;
const MAX_INPUTS: usize = 100;
const TOPICS: [&[&str]; 3] =
    [&["login", "password"], &["invoice", "billing"], &["automobile", "sedan"]];

#[derive(Clone)]
pub struct Provider {
    url: String,
    state: Arc<Mutex<Behaviour>>,
    /// While it is false, a request with the word `slow` is not answered.
    pub open: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Behaviour {
    /// Every text that has been embedded, in order.
    pub embedded: Vec<String>,
    pub requests: usize,
    pub held: usize,
    /// Given in place of vectors to a request whose body has this text.
    pub failure: Option<(&'static str, StatusCode, String)>,
    pub extra_dimensions: usize,
    /// Makes all texts alike, as some models do.
    pub shared_component: f32,
}

impl Provider {
    pub async fn start() -> Self {
        let provider =
            Self { url: String::new(), state: Arc::default(), open: watch::Sender::new(true) };
        let router = Router::new().fallback(axum::routing::post(answer));
        Self { url: listen(router.with_state(provider.clone())).await, ..provider }
    }

    /// `protocol` is `openai` or `google`.
    pub fn project(&self, protocol: &str) -> Project {
        self.add_to(Project::bare(), protocol)
    }

    pub fn add_to(&self, project: Project, protocol: &str) -> Project {
        let project = project.with_env("VECTORS_API_KEY", KEY);
        project.configure(|config| {
            let provider = json!({"type": protocol, "base_url": self.url, "identifier": "vectors"});
            config["providers"]["vectors"] = provider;
            config["embeddings"] = json!({"provider": "vectors", "model": "topics"});
        });
        project
    }

    pub fn state(&self) -> MutexGuard<'_, Behaviour> {
        self.state.lock().unwrap()
    }

    pub fn times_embedded(&self, fragment: &str) -> usize {
        self.state().embedded.iter().filter(|text| text.contains(fragment)).count()
    }
}

async fn answer(
    State(provider): State<Provider>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    provider.state().requests += 1;
    if body.to_string().contains("slow") {
        provider.state().held += 1;
        provider.open.subscribe().wait_for(|open| *open).await.unwrap();
    }
    let mut state = provider.state();
    if let Some((trigger, status, reply)) = &state.failure
        && body.to_string().contains(trigger)
    {
        return (*status, [("location", "/v1/embeddings")], reply.clone()).into_response();
    }
    let texts = match texts(&uri, &headers, &body) {
        Ok(texts) => texts,
        Err(status) => return status.into_response(),
    };
    let vectors: Vec<_> = texts.iter().map(|text| state.vector(text)).collect();
    state.embedded.extend(texts);
    Json(match body.get("input") {
        // Only the index says which is which.
        Some(_) => json!({"usage": {"prompt_tokens": 1_000}, "data": Vec::from_iter(vectors.iter().enumerate().rev().map(|(i, v)| json!({"index": i, "embedding": v})))}),
        None => json!({"embeddings": Vec::from_iter(vectors.iter().map(|v| json!({"values": v})))}),
    })
    .into_response()
}

fn texts(uri: &Uri, headers: &HeaderMap, body: &Value) -> Result<Vec<String>, StatusCode> {
    let check = |holds: bool, status| holds.then_some(()).ok_or(status);
    let has = |name, value: &str| headers.get(name).is_some_and(|given| given == value);
    let inputs: Vec<&Value> = match uri.to_string().as_str() {
        "/v1/embeddings" => {
            check(has("authorization", &format!("Bearer {KEY}")), StatusCode::UNAUTHORIZED)?;
            check(body["model"].is_string(), StatusCode::BAD_REQUEST)?;
            body["input"].as_array().into_iter().flatten().collect()
        }
        "/v1beta/models/topics:batchEmbedContents" => {
            check(has("x-goog-api-key", KEY), StatusCode::FORBIDDEN)?;
            let requests = body["requests"].as_array().ok_or(StatusCode::BAD_REQUEST)?;
            let is_valid = |request: &Value| {
                request["model"] == "models/topics"
                    && ["RETRIEVAL_QUERY", "RETRIEVAL_DOCUMENT"]
                        .iter()
                        .any(|t| request["taskType"] == *t)
            };
            check(requests.iter().all(is_valid), StatusCode::BAD_REQUEST)?;
            requests.iter().map(|request| &request["content"]["parts"][0]["text"]).collect()
        }
        _ => return Err(StatusCode::NOT_FOUND),
    };
    check((1..=MAX_INPUTS).contains(&inputs.len()), StatusCode::BAD_REQUEST)?;
    let fits = |text: &&str| (1..=MAX_INPUT_BYTES).contains(&text.len());
    let text = |input: &Value| input.as_str().filter(fits).map(str::to_owned);
    inputs.into_iter().map(|input| text(input).ok_or(StatusCode::BAD_REQUEST)).collect()
}

impl Behaviour {
    /// A dimension for each topic, and noise that depends on the whole text.
    fn vector(&self, text: &str) -> Vec<f32> {
        let mentions = |words: &&[&str]| words.iter().any(|word| text.contains(word));
        let topics = TOPICS.iter().map(|words| f32::from(u8::from(mentions(words))) * 2.0);
        let hash = ring::digest::digest(&ring::digest::SHA512, text.as_bytes());
        let bits = hash.as_ref().iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1));
        let noise = bits.map(|bit| (f32::from(bit) - 0.5) / 11.0);
        let padding = std::iter::repeat_n(0.0, self.extra_dimensions);
        topics.chain([self.shared_component]).chain(noise).chain(padding).collect()
    }
}
