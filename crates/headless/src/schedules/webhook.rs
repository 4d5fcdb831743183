//! Tells a receiver that a run has ended, or needs a person. Messages wait in the store, so a
//! restart loses none, and a slow receiver holds up no run.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use planck_config::{Error, Format, Webhook, WebhookEvent, files, random_hex};
use planck_store::{RunStatus, ScheduleRun, WebhookMessage};
use reqwest::header::CONTENT_TYPE;
use reqwest::{StatusCode, Url};
use ring::hmac;
use serde_json::{Value, json};

use super::Schedules;
use crate::sidecars::http_client;
use crate::text::truncate;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a claimed message is hidden from other processes.
const LEASE_MS: i64 = 60_000;
const PAUSES_MS: [i64; 4] = [1_000, 15_000, 300_000, 3_600_000];
const MAX_DETAIL_CHARS: usize = 500;
const MESSAGES_SHOWN: u32 = 10;

/// Where messages go, and what became of the latest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WebhookStatus {
    /// The receiver's host; none with no webhook. The rest of its address is a secret.
    pub host: Option<String>,
    /// Newest first.
    pub messages: Vec<WebhookMessage>,
}

struct SendError {
    reason: String,
    is_transient: bool,
}

impl Schedules {
    /// The webhook, and its latest messages.
    pub async fn webhook(&self) -> Result<WebhookStatus, Error> {
        let config = self.project.refresh().await.config.clone();
        let host = config.schedules.webhook.as_ref().and_then(|it| it.url.host_str());
        let mut messages = self.database.webhook_messages(MESSAGES_SHOWN).await?;
        for message in &mut messages {
            let body: Value = serde_json::from_str(&message.text).unwrap_or_default();
            body["title"].as_str().unwrap_or_default().clone_into(&mut message.text);
        }
        Ok(WebhookStatus { host: host.map(str::to_owned), messages })
    }

    /// Sends the webhook one message, once.
    pub async fn test_webhook(&self) -> Result<(), Error> {
        let config = self.project.refresh().await.config.clone();
        let none =
            || Error::Config("there is no `webhook` in config.json, or it is left out".into());
        let webhook = config.schedules.webhook.as_ref().ok_or_else(none)?;
        let (id, title) = (random_hex::<8>(), "Planck can reach this webhook");
        let body = compose(self, &id, WebhookEvent::Test, title, "", None);
        send(webhook, &id, &body.to_string()).await.map_err(|it| Error::Config(it.reason))
    }
}

pub(super) async fn notify_run_ended(
    schedules: &Schedules,
    run: &ScheduleRun,
) -> Result<(), Error> {
    let is_done = run.status == RunStatus::Done;
    let kind = if is_done { WebhookEvent::RunDone } else { WebhookEvent::RunFailed };
    let id = format!("{}-end", run.id);
    let title = format!("{} {}", run.schedule, run.status.in_words());
    let mut body = compose(schedules, &id, kind, &title, &run.summary, Some(run));
    (body["status"], body["cost"]) = (run.status.id().into(), run.cost.into());
    post(schedules, kind, &id, run, &body).await
}

/// `event` goes into the message's id, so that a takeover that rereads the event adds no duplicate.
pub(super) async fn notify_needs_person(
    schedules: &Schedules,
    run: &ScheduleRun,
    event: u64,
    need: &str,
    detail: &str,
) -> Result<(), Error> {
    tracing::info!(schedule = run.schedule, session = run.session, need, "a run needs a person");
    let (id, title) = (format!("{}-{event}", run.id), format!("{} needs you", run.schedule));
    let mut body = compose(schedules, &id, WebhookEvent::NeedsPerson, &title, detail, Some(run));
    body["need"] = need.into();
    post(schedules, WebhookEvent::NeedsPerson, &id, run, &body).await
}

fn compose(
    schedules: &Schedules,
    id: &str,
    kind: WebhookEvent,
    title: &str,
    detail: &str,
    run: Option<&ScheduleRun>,
) -> Value {
    let session = run.and_then(|run| run.session.as_deref());
    let path = session.map_or("/settings/schedules".to_owned(), |id| format!("/sessions/{id}"));
    let detail = truncate(&schedules.project.mask(detail), MAX_DETAIL_CHARS);
    let url = link(schedules, &path);
    // Slack would take a model's `<!channel>` or `<address|words>` for its own markup.
    let text = lines(title, &detail, url.as_deref());
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({
        "text": text,
        "id": id,
        "event": kind,
        "time": format!("{:.0}", Timestamp::now()),
        "workspace": schedules.project.workspace.root().file_name().unwrap_or_default().to_string_lossy(),
        "schedule": run.map(|run| &run.schedule),
        "run": run.map(|run| &run.id),
        "session": session,
        "url": url,
        "title": title,
        "detail": detail,
    })
}

fn lines(title: &str, detail: &str, url: Option<&str>) -> String {
    let parts = [title, detail, url.unwrap_or_default()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

/// A link to `path` at the address where the workspace was last served, without any key.
fn link(schedules: &Schedules, path: &str) -> Option<String> {
    let address =
        files::read_text(&schedules.project.workspace.state_dir().join("address")).ok()??;
    let mut url = Url::parse(&address).ok()?.join(path).ok()?;
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(url.into())
}

async fn post(
    schedules: &Schedules,
    kind: WebhookEvent,
    id: &str,
    run: &ScheduleRun,
    body: &Value,
) -> Result<(), Error> {
    let config = schedules.project.config();
    match config.schedules.webhook.as_ref().is_some_and(|it| it.events.contains(&kind)) {
        true => schedules.database.add_message(id, &run.id, &body.to_string()).await,
        false => Ok(()),
    }
}

pub(super) fn deliver_soon(owner: &Arc<Schedules>) {
    let schedules = owner.clone();
    owner.in_background(async move {
        if let Err(error) = deliver(&schedules).await {
            tracing::error!("the webhook's messages cannot be read: {error}");
        }
    });
}

/// Tries each message that is due, after any that this process is sending.
pub(super) async fn deliver(schedules: &Schedules) -> Result<(), Error> {
    let _lock = schedules.delivering.lock().await;
    while let Some((id, body, tries)) = schedules.database.claim_message(LEASE_MS).await? {
        let config = schedules.project.config();
        let sent = match &config.schedules.webhook {
            Some(webhook) => send(webhook, &id, &body).await,
            None => Err(SendError {
                reason: "the webhook has been removed".into(),
                is_transient: false,
            }),
        };
        let failure = sent.err();
        let pause = PAUSES_MS.get(tries as usize - 1).copied();
        let pause = pause.filter(|_| failure.as_ref().is_some_and(|it| it.is_transient));
        let reason = failure.as_ref().map(|it| it.reason.as_str());
        schedules.database.note_try(&id, reason, pause).await?;
        if let Some(reason) = reason {
            tracing::warn!(tries, again = pause.is_some(), "{reason}");
            schedules.changed.notify_one();
        }
    }
    Ok(())
}

/// An error holds neither the URL, which is secret, nor the response, which may repeat it.
async fn send(webhook: &Webhook, id: &str, body: &str) -> Result<(), SendError> {
    let unreachable = |error: reqwest::Error| {
        let cause = match error.is_timeout() {
            true => format!("no answer in {TIMEOUT:?}"),
            false => root_cause(&error.without_url()),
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

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
