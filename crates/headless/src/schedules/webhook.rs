//! Tells a receiver that a run has ended, or needs a person. Messages wait in the store, so a
//! restart loses none, and a slow receiver holds up no run.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use reqwest::{StatusCode, Url};
use ring::hmac;
use serde::Serialize;
use serde_json::{Value, json};

use super::{RunStatus, ScheduleRun};
use crate::config::schedules::{Format, Occasion, Webhook};
use crate::planck::Core;
use crate::sidecars::http_client;
use crate::{Error, Planck, files, hex, random_hex};

const TIMEOUT: Duration = Duration::from_secs(10);
/// For so long no other process sends a message that one has taken.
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

/// A message for the webhook.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WebhookMessage {
    /// In RFC 3339, UTC.
    pub created_at: String,
    /// Its first line.
    pub text: String,
    /// How often it has been sent.
    pub tries: u32,
    /// Whether it is yet to be sent, or sent again.
    pub pending: bool,
    /// Why the last try failed.
    pub error: Option<String>,
}

struct Refusal {
    reason: String,
    may_pass: bool,
}

impl Planck {
    /// The webhook, and its latest messages.
    pub async fn webhook(&self) -> Result<WebhookStatus, Error> {
        let config = self.0.library.refresh().await.config.clone();
        let host = config.schedules.webhook.as_ref().and_then(|it| it.url.host_str());
        let mut messages = self.0.database.webhook_messages(MESSAGES_SHOWN).await?;
        for message in &mut messages {
            let body: Value = serde_json::from_str(&message.text).unwrap_or_default();
            body["title"].as_str().unwrap_or_default().clone_into(&mut message.text);
        }
        Ok(WebhookStatus { host: host.map(str::to_owned), messages })
    }

    /// Sends the webhook one message, once.
    pub async fn test_webhook(&self) -> Result<(), Error> {
        let config = self.0.library.refresh().await.config.clone();
        let none =
            || Error::Config("there is no `webhook` in config.json, or it is left out".into());
        let webhook = config.schedules.webhook.as_ref().ok_or_else(none)?;
        let (id, title) = (random_hex::<8>(), "Planck can reach this webhook");
        let body = compose(&self.0, &id, Occasion::Test, title, "", None);
        send(webhook, &id, &body.to_string()).await.map_err(|it| Error::Config(it.reason))
    }
}

pub(super) async fn tell_of_end(core: &Core, run: &ScheduleRun) -> Result<(), Error> {
    let is_done = run.status == RunStatus::Done;
    let occasion = if is_done { Occasion::RunDone } else { Occasion::RunFailed };
    let (id, title) =
        (format!("{}-end", run.id), format!("{} {}", run.schedule, run.status.in_words()));
    let mut body = compose(core, &id, occasion, &title, &run.summary, Some(run));
    (body["status"], body["cost"]) = (run.status.id().into(), run.cost.into());
    post(core, occasion, &id, run, &body).await
}

/// `event` makes it the same message, if a takeover reads that event again.
pub(super) async fn tell_of_need(
    core: &Core,
    run: &ScheduleRun,
    event: u64,
    need: &str,
    detail: &str,
) -> Result<(), Error> {
    tracing::info!(schedule = run.schedule, session = run.session, need, "a run needs a person");
    let (id, title) = (format!("{}-{event}", run.id), format!("{} needs you", run.schedule));
    let mut body = compose(core, &id, Occasion::NeedsPerson, &title, detail, Some(run));
    body["need"] = need.into();
    post(core, Occasion::NeedsPerson, &id, run, &body).await
}

fn compose(
    core: &Core,
    id: &str,
    occasion: Occasion,
    title: &str,
    detail: &str,
    run: Option<&ScheduleRun>,
) -> Value {
    let session = run.and_then(|run| run.session.as_deref());
    let path = session.map_or("/settings/schedules".to_owned(), |id| format!("/sessions/{id}"));
    let (detail, url) = (cut(&core.mask(detail), MAX_DETAIL_CHARS), link(core, &path));
    // Slack would take a model's `<!channel>` or `<address|words>` for its own markup.
    let text = lines(title, &detail, url.as_deref());
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({
        "text": text,
        "id": id,
        "event": occasion,
        "time": format!("{:.0}", Timestamp::now()),
        "workspace": core.workspace.root().file_name().unwrap_or_default().to_string_lossy(),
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

/// At the address where the workspace was last served. It holds no key.
fn link(core: &Core, path: &str) -> Option<String> {
    let address = files::read_text(&core.workspace.state_dir().join("address")).ok()??;
    let mut url = Url::parse(&address).ok()?.join(path).ok()?;
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(url.into())
}

pub(super) fn cut(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

async fn post(
    core: &Core,
    occasion: Occasion,
    id: &str,
    run: &ScheduleRun,
    body: &Value,
) -> Result<(), Error> {
    let config = core.library.current().config.clone();
    match config.schedules.webhook.as_ref().is_some_and(|it| it.events.contains(&occasion)) {
        true => core.database.add_message(id, &run.id, &body.to_string()).await,
        false => Ok(()),
    }
}

pub(super) fn deliver_soon(owner: &Arc<Core>) {
    let core = owner.clone();
    owner.scheduler.in_background(async move {
        if let Err(error) = deliver(&core).await {
            tracing::error!("the webhook's messages cannot be read: {error}");
        }
    });
}

/// Tries each message that is due, after any that this process is sending.
pub(super) async fn deliver(core: &Core) -> Result<(), Error> {
    let _alone = core.scheduler.delivering.lock().await;
    while let Some((id, body, tries)) = core.database.claim_message(LEASE_MS).await? {
        let config = core.library.current().config.clone();
        let sent = match &config.schedules.webhook {
            Some(webhook) => send(webhook, &id, &body).await,
            None => Err(Refusal { reason: "the webhook has been removed".into(), may_pass: false }),
        };
        let refusal = sent.err();
        let pause = PAUSES_MS.get(tries as usize - 1).copied();
        let pause = pause.filter(|_| refusal.as_ref().is_some_and(|it| it.may_pass));
        let reason = refusal.as_ref().map(|it| it.reason.as_str());
        core.database.note_try(&id, reason, pause).await?;
        if let Some(reason) = reason {
            tracing::warn!(tries, again = pause.is_some(), "{reason}");
            core.scheduler.changed.notify_one();
        }
    }
    Ok(())
}

/// A refusal holds nothing of the address, nor of the answer, which may repeat it.
async fn send(webhook: &Webhook, id: &str, body: &str) -> Result<(), Refusal> {
    let unreachable = |error: reqwest::Error| {
        let cause = match error.is_timeout() {
            true => format!("no answer in {TIMEOUT:?}"),
            false => root_cause(&error.without_url()),
        };
        Refusal { reason: format!("the webhook cannot be reached: {cause}"), may_pass: true }
    };
    let client = http_client(&webhook.url).map_err(unreachable)?;
    let mut request = client.post(webhook.url.clone()).timeout(TIMEOUT).header("x-planck-id", id);
    let (media_type, body) = match webhook.format {
        Format::Json => ("application/json", body.to_owned()),
        Format::Text => {
            let message: Value = serde_json::from_str(body).unwrap_or_default();
            let (part, url) =
                (|name| message[name].as_str().unwrap_or_default(), message["url"].as_str());
            // ntfy opens it when the notification is tapped.
            if let Some(url) = url {
                request = request.header("click", url);
            }
            ("text/plain; charset=utf-8", lines(part("title"), part("detail"), url))
        }
    };
    if let Some(key) = &webhook.signing_key {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), body.as_bytes());
        request = request.header("x-planck-signature", format!("sha256={}", hex(tag.as_ref())));
    }
    let answer = request.header(CONTENT_TYPE, media_type).body(body).send().await;
    let status = answer.map_err(unreachable)?.status();
    if status.is_success() {
        return Ok(());
    }
    let hint = if status.is_redirection() { "; give the address that it leads to" } else { "" };
    let is_busy = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    let reason = format!("the webhook answered {status}{hint}");
    Err(Refusal { reason, may_pass: is_busy || status.is_server_error() })
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
