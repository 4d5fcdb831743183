//! Works out the kind of a provider's error: from its status and error codes first, and from its
//! message last.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{Error, ErrorKind, Outage};

const MAX_MESSAGE_BYTES: usize = 1_000;

const QUOTA_CODES: &[&str] = &[
    "insufficient_quota",
    "enforced_spend_limit_reached",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "usage_limit_reached",
    "exceeded_current_quota_error",
];
const QUOTA_PHRASES: &[&str] = &["credit balance is too low", "api usage limits"];
const BAD_KEY_CODES: &[&str] =
    &["api_key_invalid", "invalid_api_key", "authentication_error", "unauthenticated"];
const RATE_LIMIT_CODES: &[&str] =
    &["rate_limit_error", "rate_limit_exceeded", "slow_down", "throttling_error"];
const OUTAGE_CODES: &[&str] = &[
    "resource_exhausted",
    "overloaded_error",
    "service_unavailable",
    "server_is_overloaded",
    "unavailable",
];
const SERVER_FAULT_CODES: &[&str] =
    &["api_error", "timeout_error", "server_error", "internal_error", "internal_server_error"];
const TOO_LONG_PHRASES: &[&str] = &[
    "context_length_exceeded",
    "request_too_large",
    "max_tokens_exceeded",
    "exceed_context_size_error",
    "prompt is too long",
    "prompt too long",
    "exceeds the context window",
    "exceed context limit",
    "maximum context length",
    "exceeds the available context size",
    "no user query found",
    "reduce the length of the messages",
    "maximum prompt length",
    "input is too large",
    "input is too long",
    "than the context length",
    "than the model's context length",
    "context size has been exceeded",
    "context window exceeds limit",
    "exceeded model token limit",
    "exceeded max context length",
    "maximum model length",
    "maximum allowed input length",
    "range of input length",
];
const STALE_REASONING_PHRASES: &[&str] = &[
    "invalid_encrypted_content",
    "encrypted content",
    "bound to a different conversation",
    "invalid `signature`",
    "invalid signature",
    "thought signature",
    "thought_signature",
    "`redacted_thinking`",
    "of type 'reasoning'",
];
const MODERATION_PHRASES: &[&str] = &["moderation", "was flagged"];
/// OpenAI's answer to a request for chat completions that only Responses can serve.
const RESPONSES_PHRASES: &[&str] =
    &["function tools with reasoning", "supported in v1/responses", "use the v1/responses"];
const RESPONSES_ADVICE: &str = " To use Responses, set the provider's `type` to `openai-responses`";
const IMAGE_WORDS: &[&str] = &["image", "images", "vision", "multimodal", "modal"];

/// An error that came as an HTTP status.
pub(crate) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Error {
    let json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
    let mut error = parse(Some(status), &json, retry_after(headers));
    match (header(headers, "x-should-retry"), error.kind) {
        (Some("false"), ErrorKind::Transient) => error.kind = ErrorKind::Rejected,
        (Some("true"), ErrorKind::Rejected) => error.kind = ErrorKind::Transient,
        _ => {}
    }
    error.message = format!("HTTP {status}: {}", error.message);
    error
}

pub(crate) fn is_error(json: &Value) -> bool {
    let json = json.get(0).unwrap_or(json);
    !json["error"].is_null() || json["type"] == "error"
}

/// An error that came inside a stream, under status 200.
pub(crate) fn from_event(json: &Value) -> Error {
    parse(None, json, None)
}

fn parse(status: Option<u16>, json: &Value, retry_after: Option<Duration>) -> Error {
    let json = json.get(0).unwrap_or(json);
    let body = json.get("error").filter(|error| !error.is_null()).unwrap_or(json);
    let inner_status = ["status_code", "code"]
        .iter()
        .find_map(|key| body[key].as_u64().or_else(|| body[key].as_str()?.parse().ok()));
    let status = status.map(u64::from).or(inner_status.filter(|code| (400..600).contains(code)));
    let retry_after = retry_after.or_else(|| retry_delay(body));
    let (codes, message) = (codes(body), message(body));
    let text = format!("{} {message}", codes.join(" ")).to_lowercase();
    let has_code = |list: &[&str]| codes.iter().any(|code| list.contains(&code.as_str()));
    let mentions = |list: &[&str]| list.iter().any(|fragment| text.contains(fragment));
    let too_long = mentions(TOO_LONG_PHRASES)
        || (mentions(&["input token count"]) && mentions(&["exceeds the maximum"]));
    let model_fault = has_code(&["tool_use_failed"]);

    let kind = match status {
        _ if has_code(QUOTA_CODES) || is_daily_quota(body) => ErrorKind::Quota,
        Some(402) if retry_after.is_some() => ErrorKind::Transient,
        Some(402) => ErrorKind::Quota,
        Some(429) => ErrorKind::Transient,
        Some(403) if mentions(MODERATION_PHRASES) => ErrorKind::Rejected,
        Some(401 | 403) => ErrorKind::Credentials,
        _ if has_code(BAD_KEY_CODES) => ErrorKind::Credentials,
        _ if model_fault => ErrorKind::Transient,
        None if has_code(RATE_LIMIT_CODES) => ErrorKind::Transient,
        _ if mentions(QUOTA_PHRASES) => ErrorKind::Quota,
        _ if too_long || status == Some(413) => ErrorKind::ContextTooLong,
        _ if mentions(STALE_REASONING_PHRASES) => ErrorKind::ReasoningRefused,

        Some(501) => ErrorKind::Rejected,
        Some(408 | 409 | 500..) => ErrorKind::Transient,
        None if has_code(OUTAGE_CODES) || has_code(SERVER_FAULT_CODES) || codes.is_empty() => {
            ErrorKind::Transient
        }
        _ => ErrorKind::Rejected,
    };
    let outage = match status {
        // A request with more tokens than the rate limit allows in a minute never gets through.
        Some(429) if mentions(&["request too large"]) => Outage::No,
        Some(402 | 429 | 503 | 529) => Outage::Stated,
        _ if has_code(OUTAGE_CODES) || has_code(RATE_LIMIT_CODES) => Outage::Stated,
        _ => Outage::Possible,
    };
    // llama.cpp refuses an image with 500, and OpenRouter with 404.
    let mentions_images = matches!(kind, ErrorKind::Transient | ErrorKind::Rejected)
        && matches!(status, None | Some(400 | 404 | 415 | 422 | 500))
        && text.split(|c: char| !c.is_alphanumeric()).any(|word| IMAGE_WORDS.contains(&word));
    let rate_limited =
        kind == ErrorKind::Transient && (status == Some(429) || has_code(RATE_LIMIT_CODES));
    let retry_after = retry_after.or_else(|| wait_in(&text).filter(|_| rate_limited));
    let status = status.and_then(|status| u16::try_from(status).ok());
    let error = Error::new(kind, explained(message, body, mentions(RESPONSES_PHRASES)));
    Error { retry_after, model_fault, mentions_images, rate_limited, outage, status, ..error }
}

/// `message` at a readable length, with the field that it is about and any known fix.
fn explained(mut message: String, body: &Value, needs_responses: bool) -> String {
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    let field = body["param"].as_str().filter(|it| it.len() < 200 && !message.contains(it));
    let field = field.map(|field| format!(" (at `{field}`)")).unwrap_or_default();
    format!("{message}{field}{}", if needs_responses { RESPONSES_ADVICE } else { "" })
}

/// Gemini words a quota for the day like one for the minute, and suggests the same short wait.
fn is_daily_quota(body: &Value) -> bool {
    let mut violations = details(body).filter_map(|it| it["violations"].as_array()).flatten();
    violations.any(|it| it["quotaId"].as_str().is_some_and(|id| id.contains("PerDay")))
}

fn retry_delay(body: &Value) -> Option<Duration> {
    details(body).find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

/// The wait in "try again in 1m2.5s" or "retry after 20 seconds". An error inside a stream has no
/// header to hold it.
fn wait_in(text: &str) -> Option<Duration> {
    let leads = ["try again in ", "retry in ", "retry after "];
    let mut rest = leads.iter().find_map(|lead| Some(text.split_once(lead)?.1))?;
    let mut total = None;
    while rest.starts_with(|c: char| c.is_ascii_digit()) {
        let tail = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let (number, tail) = (&rest[..rest.len() - tail.len()], tail.trim_start());
        rest = tail.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let unit = match &tail[..tail.len() - rest.len()] {
            "ms" | "milliseconds" => 0.001,
            "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3_600.0,
            _ => break,
        };
        *total.get_or_insert(0.0) += number.parse::<f64>().ok()? * unit;
    }
    Duration::try_from_secs_f64(total?).ok()
}

/// The name of the tool in the request `body` whose schema `error` refuses.
pub(crate) fn refused_tool(error: &Error, body: &Value) -> Option<String> {
    let (said, lower) = (&error.message, error.message.to_lowercase());
    let is_about_schema = ["schema", "parameters"].iter().any(|it| lower.contains(it));
    if error.kind != ErrorKind::Rejected || !error.is_bad_request() || !is_about_schema {
        return None;
    }
    let declared = &body["tools"][0]["functionDeclarations"];
    let tools = declared.as_array().or(body["tools"].as_array())?;
    let names = || tools.iter().map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str());
    // Gemini's `tools[0]` is the whole list.
    let list = if declared.is_array() { "declarations" } else { "tools" };
    let index = lower.split(list).skip(1).find_map(|rest| {
        let digits = rest.strip_prefix(['.', '[']).or(rest.strip_prefix("\","))?;
        digits.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
    });
    let quoted = names().flatten().find(|name| said.contains(&format!("function '{name}'")));
    quoted.or_else(|| names().nth(index?)?).map(str::to_owned)
}

fn details(body: &Value) -> impl Iterator<Item = &Value> {
    body["details"].as_array().into_iter().flatten()
}

fn codes(body: &Value) -> Vec<String> {
    let fields = [&body["code"], &body["type"], &body["status"], &body["details"]["error_code"]];
    let reasons = details(body).map(|detail| &detail["reason"]);
    let names = fields.into_iter().chain(reasons).filter_map(Value::as_str);
    names.filter(|name| *name != "error").map(str::to_lowercase).collect()
}

fn message(body: &Value) -> String {
    let said = [body, &body["message"], &body["detail"], &body["detail"]["message"]]
        .into_iter()
        .find_map(Value::as_str);
    match (said, body["metadata"]["raw"].as_str()) {
        (Some(said), Some(upstream)) => format!("{said}: {upstream}"),
        (Some(""), None) => "no explanation given".to_owned(),
        (Some(said), None) => said.to_owned(),
        (None, _) => body.to_string(),
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    if let Some(millis) = header(headers, "retry-after-ms").and_then(seconds) {
        return Some(millis / 1000);
    }
    let text = header(headers, "retry-after")?;
    seconds(text).or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}
