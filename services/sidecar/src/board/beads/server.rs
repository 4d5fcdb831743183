//! Requests to `bd serve`.

use std::time::Duration;

use planck_protocol::board::BoardError;
use reqwest::{Client, Method, Response, StatusCode};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::settings::Beads;
use crate::{blocking, http};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 100 << 20;
/// The delays between retries after a 503, unless Beads sends `Retry-After`.
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1_600)];
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);

pub struct Server {
    settings: Beads,
    /// What to tell the user when Beads cannot be reached.
    advice: String,
    client: OnceCell<Client>,
}

/// Why a request failed. `code` is Beads' own, and empty if it gave none.
pub struct RequestError {
    pub code: String,
    pub error: BoardError,
}

impl Server {
    pub fn new(settings: &Beads, stack_advice: Option<String>) -> Self {
        let advice = stack_advice.unwrap_or("Start it, or correct its address".to_owned());
        Self { settings: settings.clone(), advice, client: OnceCell::new() }
    }

    pub async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, RequestError> {
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let mark = if query.is_empty() { "" } else { "?" };
        self.request(Method::GET, &format!("{path}{mark}{query}"), None).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value, RequestError> {
        self.request(Method::POST, path, Some(body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Result<Value, RequestError> {
        self.request(Method::PATCH, path, Some(body)).await
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value, RequestError> {
        let mut delays = RETRY_DELAYS.into_iter();
        let response = loop {
            let response = self.send(method.clone(), path, body.as_ref()).await?;
            match delays.next().filter(|_| response.status() == StatusCode::SERVICE_UNAVAILABLE) {
                Some(delay) => tokio::time::sleep(retry_after(&response).unwrap_or(delay)).await,
                None => break response,
            }
        };
        let status = response.status();
        let bytes = http::body(response, MAX_REPLY_BYTES)
            .await
            .map_err(|it| self.no_answer(&method, &it))?;
        let reply = bytes.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        match reply.filter(Value::is_object) {
            Some(reply) if status.is_success() => Ok(reply),
            reply => Err(refusal(status, &reply.unwrap_or_default())),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Response, RequestError> {
        let url = self.settings.url.as_ref().ok_or_else(|| {
            unavailable("is no full address. Give one such as http://localhost:8377, or unset it")
        })?;
        // The board must not go through the user's proxy for the internet.
        let build = || http::client().no_proxy().build().map_err(|error| http::cause(&error));
        let client = self.client.get_or_try_init(|| blocking(build)).await;
        let client = client.map_err(|cause| unavailable(&format!("cannot be asked: {cause}")))?;
        let mut request = client.request(method.clone(), format!("{url}/v0/beads/{path}"));
        if let Some(token) = &self.settings.token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        request.timeout(TIME_LIMIT).send().await.map_err(|error| self.no_answer(&method, &error))
    }

    fn no_answer(&self, method: &Method, error: &reqwest::Error) -> RequestError {
        let cause = http::cause(error);
        unavailable(&match error.is_connect() || method == Method::GET {
            true => format!("cannot be reached: {cause}. {}", self.advice),
            false => format!("did not answer: {cause}. The change may have been made"),
        })
    }
}

impl From<RequestError> for BoardError {
    fn from(refusal: RequestError) -> Self {
        refusal.error
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get("retry-after")?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(MAX_RETRY_DELAY))
}

pub fn unavailable(problem: &str) -> RequestError {
    let error =
        BoardError::Unavailable(format!("The board is unavailable: Beads (BEADS_URL) {problem}."));
    RequestError { code: String::new(), error }
}

fn refusal(status: StatusCode, problem: &Value) -> RequestError {
    let code = problem["code"].as_str().unwrap_or_default();
    let detail = format!("{:.300}", problem["detail"].as_str().unwrap_or(code));
    let error = match status.as_u16() {
        401 => return unavailable("refuses the token. Correct BEADS_TOKEN"),
        400 if problem["param"] == "Host" => {
            return unavailable("refuses its own address. Start it with --allowed-host");
        }
        503 => return unavailable(&format!("answers {status} ({detail}). Try again later")),
        _ if code.is_empty() => {
            return unavailable(&format!("answers {status}, not as `bd serve` does"));
        }
        404 => BoardError::NotFound(format!("Beads says: {detail}.")),
        409 => BoardError::Conflict(format!("Beads refuses: {detail}.")),
        400..500 => BoardError::Invalid(format!("Beads refuses: {detail}.")),
        _ => return unavailable(&format!("answers {status} ({detail}). Its log says why")),
    };
    RequestError { code: code.to_owned(), error }
}
