//! Keeps an open page up to date: turns a session's events into patches.
//!
//! A page sends the id of its last entry, and receives that entry again and all later ones. Each
//! patch names the element that it changes, so a reconnect neither loses nor duplicates anything.

use std::collections::HashMap;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use axum::response::sse::{Event as Frame, Sse};
use futures::{StreamExt, stream};
use planck_headless::agent::{Event, EventKind, Role};
use planck_headless::unstable::Backend;
use planck_headless::{Error, Events, MessageQuery, Session, StoredMessage};
use serde::Deserialize;
use tokio::time::{Instant, timeout, timeout_at};

use super::activity::Activity;
use super::context::ChatContext;
use super::draft::Draft;
use super::panels::Panels;
use super::patch::Patch;
use super::transcript::{Entry, PAGE_MESSAGES, Transcript};
use super::{assets, changes};
use crate::http::error::ApiError;

/// Events that come closer together than this share a frame.
const FRAME_GAP: Duration = Duration::from_millis(40);
/// A frame goes out this often at least, so that the page can tell a dead connection. It also
/// brings what no event announces, such as the day's spending.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// How far back a new connection looks for a retry or a warning.
const RECENT_EVENTS: u64 = 200;
/// The timeout for catching up. Event ids jump after a crash, so the event that a new connection
/// waits for may not exist.
const CATCH_UP: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub struct LiveQuery {
    agent: String,
    /// The id of the page's last entry.
    from: Option<u64>,
    /// The version of the page's scripts.
    version: Option<String>,
}

struct LiveStream {
    planck: Backend,
    context: ChatContext,
    events: Events,
    /// The id of the last event that the initial snapshot covers.
    snapshot_position: u64,
    activity: Activity,
    draft: Draft,
    /// The page's last entry, or the reply before it that waits for results.
    last: Option<Entry>,
    last_message: u64,
    /// How many replies events have announced that are not shown yet. The store can be ahead of the
    /// events, and a reply shown too early would be followed by its own draft.
    pending_replies: usize,
    draft_has_ended: bool,
    is_stale: bool,
    is_rewound: bool,
    /// The prompts of this turn that were shown without a card of changed files before them.
    prompts_without_card: Vec<u64>,
    panels: HashMap<&'static str, String>,
    patches: Vec<Patch>,
}

pub async fn follow(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(params): Query<LiveQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let is_current = params.version.is_none_or(|version| version == assets::version());
    let start = async {
        let session = planck.session(&id).await?;
        LiveStream::start(planck, session, &params.agent, params.from).await
    };
    let live = match start.await {
        Ok(live) if is_current => Some(live),
        Ok(_) | Err(Error::NotFound(_)) => None,
        Err(error) => return Err(error.into()),
    };
    let frames = stream::unfold(live, async |live| {
        let mut live = live?;
        let frame = live.next_frame().await.transpose()?;
        Some((frame.map_err(axum::Error::new).flatten(), Some(live)))
    });
    let end = stream::once(async { Frame::default().json_data([Patch::Reload]) });
    Ok(([("x-accel-buffering", "no")], Sse::new(frames.chain(end))))
}

impl LiveStream {
    async fn start(
        planck: Backend,
        session: Session,
        agent: &str,
        from: Option<u64>,
    ) -> Result<Self, Error> {
        let snapshot = session.snapshot(&query(agent, from.map(|id| id.saturating_sub(1)))).await?;
        let events = session.events(Some(snapshot.position.saturating_sub(RECENT_EVENTS))).await?;
        let mut live = Self {
            planck,
            context: ChatContext::new(session, Some(agent), snapshot.state)?,
            events,
            snapshot_position: snapshot.position,
            activity: Activity::default(),
            draft: Draft::default(),
            last: None,
            last_message: 0,
            pending_replies: 0,
            draft_has_ended: false,
            is_stale: false,
            is_rewound: false,
            prompts_without_card: Vec::new(),
            panels: HashMap::new(),
            patches: Vec::new(),
        };
        let first = snapshot.messages.first().map(|stored| stored.id);
        if from.is_none() {
            live.show_latest(snapshot.messages.last().map_or(0, |stored| stored.id)).await?;
        } else if first == from && !snapshot.has_more {
            for stored in snapshot.messages {
                live.show(stored).await?;
            }
        } else {
            // The page has fallen far behind, or shows messages that have been taken back.
            return Box::pin(Self::start(live.planck, live.context.session, agent, None)).await;
        }
        if let Some(draft) = snapshot.drafts.into_iter().find(|draft| draft.agent_id == agent) {
            live.draft.text = draft.text;
            live.draft.thinking = draft.thinking;
        }
        live.catch_up().await?;
        Ok(live)
    }

    /// Reads the events that follow the snapshot. The latest text is not stored yet, and without it
    /// the page's draft would be discarded by mistake.
    async fn catch_up(&mut self) -> Result<(), Error> {
        let latest = self.context.session.events(None).await?.position();
        while self.events.position() < latest
            && let Ok(next) = timeout(CATCH_UP, self.events.next()).await
            && let Some(event) = next?
        {
            self.handle_event(event);
        }
        self.draft_has_ended |= self.draft.text.is_empty() && self.draft.thinking.is_empty();
        self.show_panels().await
    }

    /// Returns `None` once the session is erased.
    async fn next_frame(&mut self) -> Result<Option<Result<Frame, axum::Error>>, Error> {
        if self.patches.is_empty() && !self.collect_events().await? {
            return Ok(None);
        }
        if self.is_rewound {
            let ChatContext { session, agent, .. } = &self.context;
            *self = Self::start(self.planck.clone(), session.clone(), agent, None).await?;
        }
        if std::mem::take(&mut self.is_stale) {
            self.context.state = self.context.session.state().await?;
            self.show_new_messages().await?;
            if self.lacks_a_card().await? {
                self.show_latest(self.last_message).await?;
            }
            self.show_panels().await?;
        }
        self.patches.extend(std::mem::take(&mut self.draft_has_ended).then_some(Patch::Discard));
        self.patches.extend(self.draft.patches());
        let id = self.last.as_ref().map(|entry| entry.id.to_string()).unwrap_or_default();
        Ok(Some(Frame::default().id(id).json_data(std::mem::take(&mut self.patches))))
    }

    /// Handles the events for one frame. Returns false once the session is erased.
    async fn collect_events(&mut self) -> Result<bool, Error> {
        let mut next = timeout(HEARTBEAT, self.events.next()).await;
        self.is_stale |= next.is_err();
        let due = Instant::now() + FRAME_GAP;
        while let Ok(event) = next {
            let Some(event) = event? else { return Ok(false) };
            self.handle_event(event);
            if Instant::now() >= due {
                break;
            }
            next = timeout_at(due, self.events.next()).await;
        }
        Ok(true)
    }

    fn handle_event(&mut self, event: Event) {
        let is_delta =
            matches!(event.kind, EventKind::TextDelta { .. } | EventKind::ThinkingDelta { .. });
        let is_new_activity = self.activity.record(&event, &self.context);
        if event.id <= self.snapshot_position {
            return;
        }
        self.is_stale |= is_new_activity || !is_delta;
        match event.kind {
            EventKind::Rewound { .. } | EventKind::Redone { .. } => self.is_rewound = true,
            _ if event.agent_id != self.context.agent => {}
            EventKind::TextDelta { text, .. } => self.draft.text += &text,
            EventKind::ThinkingDelta { text, .. } => self.draft.thinking += &text,
            EventKind::UsageDelta { .. } | EventKind::Retry { .. } | EventKind::TurnEnd { .. } => {
                self.pending_replies +=
                    usize::from(matches!(event.kind, EventKind::UsageDelta { .. }));
                self.draft = Draft::default();
                self.draft_has_ended = true;
            }
            _ => {}
        }
    }

    /// Replaces the transcript with the page that ends at this message.
    async fn show_latest(&mut self, last_message: u64) -> Result<(), Error> {
        let transcript = Transcript::read(&self.context, Some(last_message + 1)).await?;
        self.patches.push(Patch::Fill { id: "messages", html: transcript.to_string() });
        self.last = transcript.last;
        self.last_message = last_message;
        Ok(())
    }

    async fn show_new_messages(&mut self) -> Result<(), Error> {
        loop {
            let query = query(&self.context.agent, Some(self.last_message));
            let messages = self.context.session.messages(&query).await?;
            let has_more = messages.len() == query.limit as usize;
            for stored in messages {
                if stored.message.role == Role::Assistant {
                    let Some(left) = self.pending_replies.checked_sub(1) else { return Ok(()) };
                    self.pending_replies = left;
                }
                self.show(stored).await?;
            }
            if !has_more {
                return Ok(());
            }
        }
    }

    async fn show(&mut self, stored: StoredMessage) -> Result<(), Error> {
        self.last_message = stored.id;
        if stored.message.role != Role::Tool {
            let entry = Entry::new(stored);
            self.patches.extend(
                entry.has_reply_text().then(|| Patch::Settle { id: format!("m{}", entry.id) }),
            );
            let card = entry.card(&self.context).await?;
            self.prompts_without_card
                .extend((entry.is_prompt() && card.is_empty()).then_some(entry.id));
            self.patches.push(Patch::Put { html: card + &entry.html(&self.context) });
            if !self.last.as_ref().is_some_and(|last| last.awaits_results_after(&entry)) {
                self.last = Some(entry);
            }
        } else if let Some(reply) = &mut self.last
            && let Some(index) = reply.add_result(stored.message)
        {
            self.patches.push(Patch::Put { html: reply.call_html(&self.context, index) });
        }
        Ok(())
    }

    /// Whether a card of changed files is now missing. A prompt that joins a running turn is shown
    /// before the previous prompt's changes are known.
    async fn lacks_a_card(&mut self) -> Result<bool, Error> {
        while !self.context.state.busy
            && let Some(prompt) = self.prompts_without_card.pop()
        {
            if !changes::card_before(&self.context, prompt).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends the panels whose HTML has changed.
    async fn show_panels(&mut self) -> Result<(), Error> {
        for (id, html) in Panels::read(&self.planck, &self.context, &self.activity).await?.by_id() {
            if self.panels.get(id) != Some(&html) {
                self.panels.insert(id, html.clone());
                self.patches.push(Patch::Fill { id, html });
            }
        }
        Ok(())
    }
}

fn query(agent: &str, after: Option<u64>) -> MessageQuery {
    MessageQuery {
        agent_id: Some(agent.to_owned()),
        after,
        limit: PAGE_MESSAGES,
        ..MessageQuery::default()
    }
}
