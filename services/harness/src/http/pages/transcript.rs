//! An agent's stored conversation, a screenful or so at a time. Collapsed content is left out,
//! and fetched when it is opened.

use askama::Template;
use planck_headless::agent::{Role, TranscriptMessage};
use planck_headless::{Error, MessageQuery, Session, StoredMessage};

use super::calls::Call;
use super::context::ChatContext;
use super::markdown::markdown;
use super::{changes, format};

pub const PAGE_MESSAGES: u32 = 60;
/// A page stops at the entry that takes its HTML past this size.
const PAGE_BYTES: usize = 32_000;
/// The rest of a longer prompt or notice is collapsed.
const SHOWN_CHARS: usize = 1_500;

/// A message, with the results of its calls.
pub struct Entry {
    pub id: u64,
    pub message: TranscriptMessage,
    results: Vec<TranscriptMessage>,
}

#[derive(Template)]
#[template(path = "chat/entry.html")]
struct EntryView<'a> {
    context: &'a ChatContext,
    entry: &'a Entry,
    message: &'a TranscriptMessage,
    source: String,
}

#[derive(Template)]
#[template(path = "chat/transcript.html")]
pub struct Transcript {
    /// The URL of the page before this one.
    earlier: Option<String>,
    /// The URL of the page after this one, if this one was read forwards.
    later: Option<String>,
    /// As HTML, the latest first.
    entries: Vec<String>,
    /// The last entry, or the reply before it that waits for results.
    pub last: Option<Entry>,
}

impl Entry {
    pub fn new(StoredMessage { id, message, .. }: StoredMessage) -> Self {
        Self { id, message, results: Vec::new() }
    }

    pub async fn read(session: &Session, id: u64) -> Result<Self, Error> {
        let query =
            MessageQuery { after: Some(id.saturating_sub(1)), limit: 1, ..MessageQuery::default() };
        let found = session.messages(&query).await?.into_iter().find(|stored| stored.id == id);
        let missing = || Error::NotFound("that message is no longer in the session".to_owned());
        let mut entry = Self::new(found.ok_or_else(missing)?);
        entry.read_results(session).await?;
        Ok(entry)
    }

    /// Loads the results of this entry's calls. Notices from slash commands may lie between them.
    async fn read_results(&mut self, session: &Session) -> Result<(), Error> {
        let mut query = MessageQuery {
            agent_id: Some(self.message.agent_id.clone()),
            after: Some(self.id),
            ..MessageQuery::default()
        };
        self.results.clear();
        while self.awaits_results() {
            query.limit = (self.message.tool_calls.len() - self.results.len()) as u32;
            let later = session.messages(&query).await?;
            let Some(last) = later.last() else { break };
            query.after = Some(last.id);
            for StoredMessage { message, .. } in later {
                match message.role {
                    Role::Tool => self.results.push(message),
                    Role::Notice => {}
                    _ => return Ok(()),
                }
            }
        }
        Ok(())
    }

    fn awaits_results(&self) -> bool {
        self.results.len() < self.message.tool_calls.len()
    }

    /// Whether tool results that come after `next` still belong to this entry.
    pub fn awaits_results_after(&self, next: &Self) -> bool {
        self.awaits_results() && next.message.role == Role::Notice
    }

    /// Returns the index of the call that `result` answers.
    pub fn add_result(&mut self, result: TranscriptMessage) -> Option<usize> {
        let mut calls = self.message.tool_calls.iter();
        let index = calls.position(|call| result.call_id.as_ref() == Some(&call.id));
        self.results.push(result);
        index
    }

    pub fn result(&self, index: usize) -> Option<&TranscriptMessage> {
        let call = self.message.tool_calls.get(index)?;
        self.results.iter().find(|result| result.call_id.as_ref() == Some(&call.id))
    }

    /// Whether this is a reply with text or thinking, and not only tool calls.
    pub fn has_reply_text(&self) -> bool {
        let TranscriptMessage { role, text, thinking, .. } = &self.message;
        *role == Role::Assistant && !(text.trim().is_empty() && thinking.is_empty())
    }

    pub fn is_prompt(&self) -> bool {
        self.message.role == Role::User && self.message.name.is_none()
    }

    /// If this is a prompt, the card of the files that the previous prompt changed.
    pub async fn card(&self, context: &ChatContext) -> Result<String, Error> {
        if self.is_prompt() {
            changes::card_before(context, self.id).await
        } else {
            Ok(String::new())
        }
    }

    pub fn html(&self, context: &ChatContext) -> String {
        let source = format!("/page{}/messages/{}", context.path(), self.id);
        let mut html =
            EntryView { context, entry: self, message: &self.message, source }.to_string();
        html.extend((0..self.message.tool_calls.len()).map(|index| self.call_html(context, index)));
        html
    }

    pub fn call_html(&self, context: &ChatContext, index: usize) -> String {
        let call = &self.message.tool_calls[index];
        let result = self.result(index);
        Call { context, reply: self.id, index, call, result }.to_string()
    }
}

impl EntryView<'_> {
    fn start(&self) -> Option<String> {
        format::truncate(&self.message.text, SHOWN_CHARS)
    }

    /// Whether the fix for this failure is likely to be in the settings.
    fn points_to_settings(&self) -> bool {
        ["key", "model", "budget", "cannot reach"]
            .iter()
            .any(|word| self.message.text.contains(word))
    }
}

impl Transcript {
    /// The latest page, or the one before that message.
    pub async fn read(context: &ChatContext, before: Option<u64>) -> Result<Self, Error> {
        let mut query = MessageQuery {
            agent_id: Some(context.agent.clone()),
            before,
            limit: PAGE_MESSAGES,
            ..MessageQuery::default()
        };
        loop {
            let messages = context.session.messages(&query).await?;
            let has_more = messages.len() == query.limit as usize;
            let mut entries = entries(messages);
            if !has_more || !entries.is_empty() {
                // The page may end at a notice, before the last results.
                if let Some(reply) = last_awaiting_results(&entries).filter(|_| before.is_some()) {
                    entries[reply].read_results(&context.session).await?;
                }
                return Self::of(context, entries, has_more).await;
            }
            // Every message read was a tool result of the same reply, so read further back.
            query.limit *= 2;
        }
    }

    /// The page that starts at that message.
    pub async fn starting_at(context: &ChatContext, at: u64) -> Result<Self, Error> {
        let mut query = MessageQuery {
            agent_id: Some(context.agent.clone()),
            after: Some(at.saturating_sub(1)),
            limit: PAGE_MESSAGES,
            ..MessageQuery::default()
        };
        let mut page = Self { earlier: None, later: None, entries: Vec::new(), last: None };
        let mut bytes = 0;
        loop {
            let messages = context.session.messages(&query).await?;
            let Some(last) = messages.last() else { return Ok(page) };
            query.after = Some(last.id);
            for mut entry in entries(messages) {
                if bytes > PAGE_BYTES {
                    let (path, agent) = (context.path(), &context.agent);
                    page.later = Some(format!("/page{path}/later?agent={agent}&at={}", entry.id));
                    return Ok(page);
                }
                if entry.awaits_results() {
                    entry.read_results(&context.session).await?;
                }
                let html = entry.card(context).await? + &entry.html(context);
                bytes += html.len();
                page.entries.insert(0, html);
            }
        }
    }

    /// Offers the messages before `at`, if there are any.
    pub async fn with_earlier(self, context: &ChatContext, at: u64) -> Result<Self, Error> {
        let agent_id = Some(context.agent.clone());
        let query =
            MessageQuery { agent_id, before: Some(at), limit: 1, ..MessageQuery::default() };
        let before = context.session.messages(&query).await?;
        Ok(Self { earlier: before.first().map(|_| earlier_source(context, at)), ..self })
    }

    async fn of(context: &ChatContext, mut all: Vec<Entry>, has_more: bool) -> Result<Self, Error> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        for entry in all.iter().rev() {
            let html = entry.card(context).await? + &entry.html(context);
            bytes += html.len();
            entries.push(html);
            if bytes > PAGE_BYTES {
                break;
            }
        }
        let left_out = all.len() - entries.len();
        let first = all.get(left_out).filter(|_| has_more || left_out > 0);
        let earlier = first.map(|first| earlier_source(context, first.id));
        all.truncate(last_awaiting_results(&all).map_or(all.len(), |reply| reply + 1));
        Ok(Self { earlier, later: None, entries, last: all.pop() })
    }
}

fn earlier_source(context: &ChatContext, before: u64) -> String {
    format!("/page{}/earlier?agent={}&before={before}", context.path(), context.agent)
}

/// Groups tool results with their replies. Leading results, whose reply is on the previous page,
/// are dropped.
fn entries(messages: Vec<StoredMessage>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for stored in messages {
        if stored.message.role != Role::Tool {
            entries.push(Entry::new(stored));
        } else if let Some(reply) = last_awaiting_results(&entries) {
            entries[reply].results.push(stored.message);
        }
    }
    entries
}

/// The index of a reply that waits for results, with nothing but notices after it.
fn last_awaiting_results(entries: &[Entry]) -> Option<usize> {
    let last = entries.iter().rposition(|entry| entry.message.role != Role::Notice);
    last.filter(|at| entries[*at].awaits_results())
}
