//! Tells the webhook that a run has ended, or that something waits for a person.
//!
//! Both steps go through the store. An event is stored as [`News`], any process turns that into a
//! message whose id follows from the event, and one process at a time claims the message to send
//! it. So a crash loses nothing, several harnesses repeat nothing, and no run waits for a receiver.

mod message;
mod waits;
mod webhook;
mod wording;

use std::sync::{Arc, Once};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use planck_agent::Event;
use planck_config::{Error, Format, Project, WebhookEvent, random_hex, sha256_hex};
use planck_store::{Database, News, WebhookMessage};
use serde_json::Value;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(crate) use self::message::Message;
use self::waits::Telling;
pub(crate) use self::wording::without_output;
use crate::board::{Bead, Board};

/// How soon what another process has left behind is noticed.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// How long a claimed message is hidden from other processes.
const LEASE_MS: i64 = 60_000;
const PAUSES_MS: [i64; 4] = [1_000, 15_000, 300_000, 3_600_000];
/// How long a process that is about to exit goes on sending.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a process with no webhook leaves news to another, which may have one.
const NEWS_KEPT: SignedDuration = SignedDuration::from_hours(1);
const MESSAGES_SHOWN: u32 = 10;

/// A workspace's webhook.
pub struct Notifications {
    project: Arc<Project>,
    database: Arc<Database>,
    board: Board,
    stop: CancellationToken,
    started: Once,
    woken: Notify,
    /// Held while messages are sent, which keeps them in order.
    sending: Mutex<()>,
}

/// Where messages go, and what became of the latest.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WebhookStatus {
    /// The receiver's host; none with no webhook. The rest of its address is a secret.
    pub host: Option<String>,
    /// Whether messages are sent as plain text, and not as JSON.
    pub is_plain_text: bool,
    /// Newest first.
    pub messages: Vec<WebhookMessage>,
}

impl Notifications {
    pub(crate) fn new(
        project: Arc<Project>,
        database: Arc<Database>,
        board: Board,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (started, woken, sending) = (Once::new(), Notify::new(), Mutex::default());
        Arc::new(Self { project, database, board, stop, started, woken, sending })
    }

    /// Sends messages in the background, now and until shutdown. The first news starts this too.
    pub fn start(self: &Arc<Self>) {
        self.started.call_once(|| {
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(self.clone().keep_sending()));
        });
        self.woken.notify_one();
    }

    /// If this process has had something to tell, tries once to send each message that is due, for
    /// up to 10 seconds in all. The rest stay for a later process.
    pub async fn flush(&self) {
        if self.started.is_completed()
            && let Ok(Err(error)) = timeout(FLUSH_TIMEOUT, self.send_due()).await
        {
            tracing::error!("the webhook's messages cannot be read: {error}");
        }
    }

    /// The webhook, and its latest messages.
    pub async fn webhook(&self) -> Result<WebhookStatus, Error> {
        let config = self.project.refresh().await.config.clone();
        let mut messages = self.database.webhook_messages(MESSAGES_SHOWN).await?;
        for message in &mut messages {
            let body: Value = serde_json::from_str(&message.text).unwrap_or_default();
            body["title"].as_str().unwrap_or_default().clone_into(&mut message.text);
        }
        let webhook = config.schedules.webhook.as_ref();
        Ok(WebhookStatus {
            host: webhook.and_then(|it| it.url.host_str()).map(str::to_owned),
            is_plain_text: webhook.is_some_and(|it| matches!(it.format, Format::Text)),
            messages,
        })
    }

    /// Sends the webhook one message, once.
    pub async fn test_webhook(&self) -> Result<(), Error> {
        let config = self.project.refresh().await.config.clone();
        let none =
            || Error::Config("there is no `webhook` in config.json, or it is left out".into());
        let webhook = config.schedules.webhook.as_ref().ok_or_else(none)?;
        let title = "Planck can reach this webhook".to_owned();
        let message = Message::new(random_hex::<8>(), WebhookEvent::Test, title);
        let body = message.to_json(&self.project);
        webhook::send(webhook, &message.id, &body).await.map_err(|it| Error::Config(it.reason))
    }

    /// Tells of a card that has come to need a person outside a run. `key` names the occasion,
    /// which is told only once.
    pub async fn card_needs_person(self: &Arc<Self>, card: &Bead, key: &str) -> Result<(), Error> {
        let id = sha256_hex(format!("{} {key}", card.id).as_bytes())[..16].to_owned();
        self.post(wording::blocked_card(id, &message::workspace_name(&self.project), card)).await
    }

    /// Tells of something on the forge that waits in the inbox. `key` is as above.
    pub(crate) async fn forge_needs_person(
        self: &Arc<Self>,
        need: &str,
        detail: String,
        key: &str,
    ) -> Result<(), Error> {
        let id = sha256_hex(format!("{detail} {key}").as_bytes())[..16].to_owned();
        let subject = message::workspace_name(&self.project);
        self.post(wording::needs_person(id, &subject, need, detail)).await
    }

    /// Is given every event of this process, once that is stored.
    pub(crate) fn note_event(self: &Arc<Self>, event: &Event) {
        if News::is_made_by(event) {
            self.start();
        }
    }

    /// Stores a message that comes from no event, after those of the events so far.
    pub(crate) async fn post(self: &Arc<Self>, message: Message) -> Result<(), Error> {
        self.queue_news().await?;
        self.queue(&message).await?;
        self.start();
        Ok(())
    }

    async fn keep_sending(self: Arc<Self>) {
        let mut was_well = true;
        loop {
            let next = self.send_due().await;
            if let (true, Err(error)) = (was_well, &next) {
                tracing::error!("the webhook's messages cannot be read: {error}");
            }
            was_well = next.is_ok();
            let until = |time: Timestamp| Timestamp::now().duration_until(time).try_into();
            let pause =
                next.ok().flatten().map_or(POLL_INTERVAL, |it| until(it).unwrap_or_default());
            let _ = timeout(pause.min(POLL_INTERVAL), self.woken.notified()).await;
        }
    }

    /// Returns when the first news that it has held back is due.
    async fn queue_news(&self) -> Result<Option<Timestamp>, Error> {
        let (mut after, mut held_until) = (0, Vec::new());
        loop {
            let untold = self.database.untold_news(after).await?;
            let Some(last) = untold.last() else { return Ok(held_until.into_iter().min()) };
            after = last.id;
            for news in untold {
                let telling = match self.project.config().schedules.webhook {
                    Some(_) => self.telling_of(&news).await?,
                    None if Timestamp::now().duration_since(news.at) > NEWS_KEPT => Telling::Never,
                    None => return Ok(None),
                };
                match telling {
                    Telling::Later(due) => {
                        held_until.push(due);
                        continue;
                    }
                    Telling::Now(message) => self.queue(&message).await?,
                    Telling::Never => {}
                }
                self.database.mark_told(news.id).await?;
            }
        }
    }

    async fn queue(&self, message: &Message) -> Result<(), Error> {
        let config = self.project.config();
        if !config.schedules.webhook.as_ref().is_some_and(|it| it.events.contains(&message.event)) {
            return Ok(());
        }
        let run = message.run.as_ref().map(|run| run.id.as_str());
        let (session, body) = (message.session.as_deref(), message.to_json(&self.project));
        self.database.add_message(&message.id, session, run, &body).await
    }

    /// Returns when there is more to do.
    async fn send_due(&self) -> Result<Option<Timestamp>, Error> {
        let _lock = self.sending.lock().await;
        let held_until = self.queue_news().await?;
        loop {
            let config = self.project.config();
            // Another process may have the webhook, and needs the messages' tries.
            let Some(webhook) = &config.schedules.webhook else { return Ok(None) };
            let Some((id, body, tries)) = self.claim_message().await? else { break };
            if self.is_answered(&body).await {
                self.database.drop_message(&id).await?;
                continue;
            }
            let failure = webhook::send(webhook, &id, &body).await.err();
            let pause = PAUSES_MS.get(tries as usize - 1).copied();
            let pause = pause.filter(|_| failure.as_ref().is_some_and(|it| it.is_transient));
            let reason = failure.as_ref().map(|it| it.reason.as_str());
            self.database.note_try(&id, reason, pause).await?;
            if let Some(reason) = reason {
                tracing::warn!(tries, again = pause.is_some(), "{reason}");
            }
        }
        Ok(held_until.into_iter().chain(self.database.next_webhook_retry().await?).min())
    }

    /// Reads first, so that a process with nothing to send writes nothing.
    async fn claim_message(&self) -> Result<Option<(String, String, u32)>, Error> {
        match self.database.next_webhook_retry().await? {
            Some(due) if due <= Timestamp::now() => self.database.claim_message(LEASE_MS).await,
            _ => Ok(None),
        }
    }
}
