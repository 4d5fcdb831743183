//! One request to the webhook.

use std::time::Duration;

use planck_config::{Format, Webhook};
use planck_protocol::failure;
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use ring::hmac;
use serde_json::Value;

use super::message::lines;
use crate::sidecars::http_client;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct SendError {
    pub reason: String,
    pub is_transient: bool,
}

/// An error holds neither the URL, which is secret, nor the response, which may repeat it.
pub(super) async fn send(webhook: &Webhook, id: &str, body: &str) -> Result<(), SendError> {
    let unreachable = |error: reqwest::Error| {
        let cause = match error.is_timeout() {
            true => format!("no answer in {TIMEOUT:?}"),
            false => failure::cause(&error.without_url()),
        };
        SendError { reason: format!("the webhook cannot be reached: {cause}"), is_transient: true }
    };
    let client = http_client(&webhook.url).map_err(unreachable)?;
    let mut request = client.post(webhook.url.clone()).timeout(TIMEOUT).header("x-planck-id", id);
    let (media_type, body) = match webhook.format {
        Format::Json => ("application/json", body.to_owned()),
        Format::Text => {
            let message: Value = serde_json::from_str(body).unwrap_or_default();
            let part = |name| message[name].as_str().unwrap_or_default();
            let url = message["url"].as_str();
            // ntfy opens it when the notification is tapped.
            if let Some(url) = url {
                request = request.header("click", url);
            }
            ("text/plain; charset=utf-8", lines(part("title"), part("detail"), url))
        }
    };
    if let Some(key) = &webhook.signing_key {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), body.as_bytes());
        request =
            request.header("x-planck-signature", format!("sha256={}", hex::encode(tag.as_ref())));
    }
    let answer = request.header(CONTENT_TYPE, media_type).body(body).send().await;
    let status = answer.map_err(unreachable)?.status();
    if status.is_success() {
        return Ok(());
    }
    let hint = if status.is_redirection() { "; give the address that it leads to" } else { "" };
    let is_busy = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    let reason = format!("the webhook answered {status}{hint}");
    Err(SendError { reason, is_transient: is_busy || status.is_server_error() })
}
