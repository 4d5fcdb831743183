//! Finds sessions by their names and by what was said in them. It reads the log, and needs no index.

use planck_config::Error;
use planck_store::SessionInfo;
use serde::Serialize;

use super::Sessions;

const MAX_QUERY_CHARS: usize = 200;
/// The most of the log that one search reads, newest sessions first.
const MAX_SCANNED_BYTES: usize = 256 << 20;
const SESSIONS_PER_READ: u32 = 500;
const CHARS_BEFORE: usize = 40;
const CHARS_AFTER: usize = 100;

/// What a search found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SessionSearch {
    /// Newest first.
    pub hits: Vec<SessionHit>,
    /// False if there was too much to read, so that older sessions were searched by name only.
    pub complete: bool,
}

/// A session that a search found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SessionHit {
    /// The session.
    pub session: SessionInfo,
    /// A line around its latest match; its name, if only that matches.
    pub excerpt: String,
    /// The id of the message with that match.
    pub message: Option<u64>,
}

impl Sessions {
    /// Up to `limit` sessions with `text` in their name, a prompt or a reply. It is taken
    /// literally, in either case.
    pub async fn search(&self, text: &str, limit: u32) -> Result<SessionSearch, Error> {
        if !(1..=MAX_QUERY_CHARS).contains(&text.trim().chars().count()) {
            return Err(Error::Invalid(format!("a search has 1 to {MAX_QUERY_CHARS} characters")));
        }
        let wanted = fold(text.trim());
        let quoted = serde_json::Value::from(wanted.as_str()).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let mut hits = Vec::new();
        let mut remaining = MAX_SCANNED_BYTES;
        let mut before = None;
        while hits.len() < limit as usize {
            let sessions = self.list(SESSIONS_PER_READ, before.as_deref()).await?;
            let Some(last) = sessions.last() else { break };
            before = Some(last.id.clone());
            for session in sessions {
                let said = self.database().find_message(
                    &session.id,
                    &mut remaining,
                    |json| fold(json).contains(in_json),
                    |message| excerpt(&message.text, &wanted),
                );
                let (message, found) = said.await?.unzip();
                let found = found.or_else(|| excerpt(&session.name, &wanted));
                hits.extend(found.map(|excerpt| SessionHit { session, excerpt, message }));
                if hits.len() == limit as usize {
                    break;
                }
            }
        }
        Ok(SessionSearch { hits, complete: remaining > 0 })
    }
}

/// Lower-cases `text` character by character, so that character positions stay the same.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = |c: char| if c == 'ς' { 'σ' } else { c.to_lowercase().next().unwrap_or(c) };
    text.chars().map(lower).collect()
}

fn excerpt(text: &str, wanted: &str) -> Option<String> {
    let folded = fold(text);
    let at = folded[..folded.find(wanted)?].chars().count();
    let (start, end) = (at.saturating_sub(CHARS_BEFORE), at + wanted.chars().count() + CHARS_AFTER);
    let part: String = text.chars().take(end).skip(start).collect();
    let mark = |is_cut| if is_cut { "…" } else { "" };
    let line = part.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(format!("{}{line}{}", mark(start > 0), mark(text.chars().nth(end).is_some())))
}
