//! An agent's stored conversation, a screenful or so at a time. What is folded away is left out,
//! and fetched when it is opened.

use askama::Template;
use planck_headless::agent::{Role, TranscriptMessage};
use planck_headless::{Error, MessageQuery, Session, StoredMessage};

use super::calls::Call;
use super::markdown::markdown;
use super::scene::Scene;
use super::{changes, words};

pub const PAGE_MESSAGES: u32 = 60;
/// A page ends with the entry that takes it past this.
const PAGE_BYTES: usize = 32_000;
/// The rest of a longer prompt or notice is folded.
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
    scene: &'a Scene,
    entry: &'a Entry,
    message: &'a TranscriptMessage,
    source: String,
}

#[derive(Template)]
#[template(path = "chat/transcript.html")]
pub struct Transcript {
    /// Where to get what comes before.
    earlier: Option<String>,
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
        let mut query = MessageQuery::default();
        (query.after, query.limit) = (Some(id.saturating_sub(1)), 1);
        let found = session.messages(&query).await?.into_iter().find(|stored| stored.id == id);
        let missing = || Error::NotFound("that message is no longer in the session".to_owned());
        let mut entry = Self::new(found.ok_or_else(missing)?);
        entry.read_results(session).await?;
        Ok(entry)
    }

    /// What a slash command says may stand between them.
    async fn read_results(&mut self, session: &Session) -> Result<(), Error> {
        let mut query = MessageQuery::default();
        (query.agent_id, query.after) = (Some(self.message.agent_id.clone()), Some(self.id));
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

    /// Whether results that come after `next` are still its own.
    pub fn outlasts(&self, next: &Self) -> bool {
        self.awaits_results() && next.message.role == Role::Notice
    }

    /// Gives the index of the call that it answers.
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

    /// Whether it is a reply with more in it than calls.
    pub fn speaks(&self) -> bool {
        let TranscriptMessage { role, text, thinking, .. } = &self.message;
        *role == Role::Assistant && !(text.trim().is_empty() && thinking.is_empty())
    }

    pub fn is_prompt(&self) -> bool {
        self.message.role == Role::User && self.message.name.is_none()
    }

    /// What goes before it, if it is a prompt: the files that the one before changed.
    pub async fn card(&self, scene: &Scene) -> Result<String, Error> {
        if self.is_prompt() {
            changes::card_before(scene, self.id).await
        } else {
            Ok(String::new())
        }
    }

    pub fn html(&self, scene: &Scene) -> String {
        let source = format!("/page{}/messages/{}", scene.path(), self.id);
        let mut html = EntryView { scene, entry: self, message: &self.message, source }.to_string();
        html.extend((0..self.message.tool_calls.len()).map(|index| self.call_html(scene, index)));
        html
    }

    pub fn call_html(&self, scene: &Scene, index: usize) -> String {
        let (call, result) = (&self.message.tool_calls[index], self.result(index));
        Call { scene, reply: self.id, index, call, result }.to_string()
    }
}

impl EntryView<'_> {
    fn start(&self) -> Option<String> {
        words::cut(&self.message.text, SHOWN_CHARS)
    }

    /// Whether the way out of a failure is likely to be there.
    fn points_to_settings(&self) -> bool {
        ["key", "model", "budget", "cannot reach"]
            .iter()
            .any(|word| self.message.text.contains(word))
    }
}

impl Transcript {
    /// The latest page, or the one before that message.
    pub async fn read(scene: &Scene, before: Option<u64>) -> Result<Self, Error> {
        let mut query = MessageQuery::default();
        (query.agent_id, query.before) = (Some(scene.agent.clone()), before);
        query.limit = PAGE_MESSAGES;
        loop {
            let messages = scene.session.messages(&query).await?;
            let has_more = messages.len() == query.limit as usize;
            let mut entries = entries(messages);
            if !has_more || !entries.is_empty() {
                // The page may end at a notice, before the last results.
                if let Some(reply) = last_open(&entries).filter(|_| before.is_some()) {
                    entries[reply].read_results(&scene.session).await?;
                }
                return Self::of(scene, entries, has_more).await;
            }
            // All are results of one reply.
            query.limit *= 2;
        }
    }

    async fn of(scene: &Scene, mut all: Vec<Entry>, has_more: bool) -> Result<Self, Error> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in all.iter().rev() {
            let html = entry.card(scene).await? + &entry.html(scene);
            bytes += html.len();
            entries.push(html);
            if bytes > PAGE_BYTES {
                break;
            }
        }
        let left_out = all.len() - entries.len();
        let earlier = all.get(left_out).filter(|_| has_more || left_out > 0).map(|first| {
            format!("/page{}/earlier?agent={}&before={}", scene.path(), scene.agent, first.id)
        });
        all.truncate(last_open(&all).map_or(all.len(), |reply| reply + 1));
        Ok(Self { earlier, entries, last: all.pop() })
    }
}

/// Results at the start, whose reply is on the page before, are left to that page.
fn entries(messages: Vec<StoredMessage>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for stored in messages {
        if stored.message.role != Role::Tool {
            entries.push(Entry::new(stored));
        } else if let Some(reply) = last_open(&entries) {
            entries[reply].results.push(stored.message);
        }
    }
    entries
}

/// The place of a reply that waits for results, with nothing but notices after it.
fn last_open(entries: &[Entry]) -> Option<usize> {
    let last = entries.iter().rposition(|entry| entry.message.role != Role::Notice);
    last.filter(|at| entries[*at].awaits_results())
}
