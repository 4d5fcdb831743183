//! Puts the log of conversations into the index. A passage's source is its session, and its time is
//! the id of its message.

use std::time::{Duration, Instant};

use planck_sidecar_kit::{Delivery, Message};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::NAME;
use crate::head;
use crate::index::{Load, Passage, Revision, SearchableBy, Store, Writer};
use crate::search::chunk;

/// The harness gives the hook 30 seconds.
const LOCK_WAIT: Duration = Duration::from_secs(15);
const MAX_RESULT_BYTES: usize = 2_000;
const MAX_CALL_BYTES: usize = 500;
/// Only this many passages of a message are embedded. The rest is usually a pasted file or log.
const MAX_EMBEDDED_PASSAGES: usize = 16;
const MAX_NAME_BYTES: usize = 120;

#[derive(Default, Serialize, Deserialize)]
pub struct MessageInfo {
    message: u64,
    /// The session's name.
    pub name: String,
    pub date: String,
    pub speaker: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// What a person or a teammate asked.
    Prompt,
    /// What an agent said while calling `session_search`.
    Searching,
    #[default]
    Other,
}

pub struct Indexed {
    pub resend_after: Option<u64>,
    /// Passages may have been purged, so their vectors and their copies in Typesense must go too.
    pub erased: bool,
}

impl MessageInfo {
    pub fn of(passage: &Passage) -> Self {
        serde_json::from_str(&passage.location).unwrap_or_default()
    }
}

pub fn index_delivery(store: &Store, delivery: &Delivery) -> Result<Indexed, String> {
    let Delivery { after, through, purged, .. } = delivery;
    let cursor = store.read(|snapshot| Ok(snapshot.commit.cursor))?;
    let is_idle = cursor < *after || (cursor >= *through && (*after > 0 || cursor == 0));
    if is_idle && purged.is_empty() {
        return Ok(Indexed { resend_after: (cursor < *after).then_some(cursor), erased: false });
    }
    let start = Instant::now();
    store.write(Load::Light, &|| start.elapsed() > LOCK_WAIT, |writer| write(writer, delivery))
}

fn write(writer: &mut Writer, delivery: &Delivery) -> tantivy::Result<Indexed> {
    let Delivery { after, through, messages, purged, .. } = delivery;
    let mut cursor = writer.before.commit.cursor;
    let starts_afresh = *after == 0 && cursor > 0;
    if starts_afresh {
        writer.remove_all()?;
        cursor = 0;
    }
    let resend_after = (cursor < *after).then_some(cursor);
    if resend_after.is_none() {
        for message in messages {
            if message.id > cursor && !purged.contains(&message.session) {
                passages(message)
                    .iter()
                    .try_for_each(|(it, searchable_by)| writer.add(it, *searchable_by))?;
            }
            cursor = cursor.max(message.id);
        }
        writer.set_cursor(cursor.max(*through));
    }
    purged.iter().for_each(|session| writer.remove(session.as_bytes()));
    let erased = starts_afresh || !purged.is_empty();
    if erased { writer.commit_and_erase() } else { writer.commit() }?;
    Ok(Indexed { resend_after, erased })
}

fn passages(message: &Message) -> Vec<(Passage, SearchableBy)> {
    let mut passages = Vec::new();
    let mut add = |text: &str, speaker: &str, kind, embedded: usize| {
        let location = MessageInfo {
            message: message.id,
            name: head(&message.session_name, MAX_NAME_BYTES).to_owned(),
            date: head(&message.created_at, "2000-01-01T00:00".len()).replace('T', " ") + " UTC",
            speaker: head(speaker, MAX_NAME_BYTES).to_owned(),
            kind,
        };
        for (count, chunk) in chunk::chunks(text).enumerate() {
            let passage = Passage {
                source: message.session.clone().into_bytes(),
                title: String::new(),
                text: chunk.text.to_owned(),
                location: serde_json::to_string(&location).unwrap_or_default(),
                revision: Revision { fingerprint: 0, time: message.id },
            };
            passages.push((
                passage,
                if count < embedded { SearchableBy::Meaning } else { SearchableBy::Keyword },
            ));
        }
    };
    let Message { agent, text, .. } = message;
    let (searches, calls): (Vec<_>, Vec<_>) =
        message.tool_calls.iter().partition(|call| call["name"] == NAME);
    match (message.role.as_str(), message.name.as_deref()) {
        ("user", sender) => {
            let speaker = format!("{} to {agent}", sender.unwrap_or("user"));
            add(text, &speaker, Kind::Prompt, MAX_EMBEDDED_PASSAGES);
        }
        ("assistant", _) if !searches.is_empty() => add(text, agent, Kind::Searching, 0),
        ("assistant", _) => add(text, agent, Kind::Other, MAX_EMBEDDED_PASSAGES),
        // Results of `session_search` are not indexed, or they would keep text that a purge has
        // erased.
        ("tool", Some(NAME)) => {}
        (role, name) => {
            let speaker = format!("{} to {agent}", name.unwrap_or(role));
            add(head(text, MAX_RESULT_BYTES), &speaker, Kind::Other, 0);
        }
    }
    let calls = Vec::from_iter(calls.into_iter().map(call_text));
    add(&calls.join("\n"), &format!("{agent} called"), Kind::Other, 0);
    passages
}

/// The tool's name and the start of each argument, free of JSON's escapes, which would join words.
fn call_text(call: &Value) -> String {
    let mut text = call["name"].as_str().unwrap_or_default().to_owned();
    for value in call["args"].as_object().into_iter().flat_map(|arguments| arguments.values()) {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text.extend([" ", head(&value, MAX_CALL_BYTES)]);
    }
    head(&text, 2 * MAX_CALL_BYTES).to_owned()
}
