//! `search_workspace` and `session_search`.

pub mod chunk;
pub mod excerpt;
mod hybrid;
mod sessions;
mod workspace;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use planck_sidecar_kit::Tool;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use self::hybrid::HybridSearch;
use crate::Settings;
use crate::documents::Documents;
use crate::index::words::{self, QueryTerm};
use crate::index::{Index, MAX_TERMS, Passage};
use crate::semantic::SemanticSearch;

const MAX_QUERY_BYTES: usize = 4_000;
/// How long a search waits for pending work.
const MAX_WAIT: Duration = Duration::from_secs(5);
const SHOWN_HITS: usize = 10;
const SHOWN_HITS_PER_SOURCE: usize = 3;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Words, names or a question
    query: String,
}

#[derive(Clone)]
struct Query {
    text: String,
    query_terms: Vec<QueryTerm>,
    deadline: Instant,
    /// Sentences that follow the hits.
    notes: Vec<String>,
}

pub fn tools(
    settings: &Arc<Settings>,
    index: &Arc<Index>,
    documents: &Arc<Documents>,
    semantic: &Arc<SemanticSearch>,
) -> Vec<Tool> {
    let mut tools = sessions::tools(settings, HybridSearch::new(&index.sessions, semantic));
    tools.insert(
        0,
        workspace::tool(settings, HybridSearch::new(&index.workspace, semantic), documents),
    );
    tools
}

impl Query {
    fn parse(Arguments { query: text }: Arguments) -> Result<Self, String> {
        if text.len() > MAX_QUERY_BYTES {
            let size = text.len();
            return Err(format!(
                "`query` has {size} bytes, and the limit is {MAX_QUERY_BYTES}. Send its key words."
            ));
        }
        let (mut query_terms, mut notes) = (words::query_terms(&text), Vec::new());
        if query_terms.is_empty() {
            return Err("`query` has no word to look for. Give words, names or a question; \
                signs are not searched, and have no special meaning."
                .to_owned());
        }
        if query_terms.len() > MAX_TERMS {
            query_terms.truncate(MAX_TERMS);
            notes.push(format!("Only the first {MAX_TERMS} words were used as keywords."));
        }
        Ok(Self { text, query_terms, deadline: Instant::now() + MAX_WAIT, notes })
    }

    /// Whether the query is one identifier of several parts, such as `load_skill` or `loadSkill`.
    fn is_one_identifier(&self) -> bool {
        !self.text.trim().contains(char::is_whitespace)
            && self.query_terms.iter().any(|it| it.weight > 1.0)
    }

    /// As many of `hits` as fit in `max_bytes`, then the notes.
    fn answer(&self, hits: &[String], max_bytes: usize) -> String {
        let notes = match self.notes.is_empty() {
            true => String::new(),
            false => format!("\n\n[{}]", self.notes.join(" ")),
        };
        let mut text = hits.first().map_or("Nothing found. Try other words.", |it| it).to_owned();
        let room = max_bytes.saturating_sub(notes.len());
        for hit in hits.iter().skip(1) {
            if text.len() + hit.len() + 2 > room {
                break;
            }
            text.extend(["\n\n", hit]);
        }
        text.truncate(planck_sidecar_kit::head(&text, room).len());
        text += &notes;
        text.truncate(text.floor_char_boundary(max_bytes));
        text
    }
}

/// The first few of `ranked`, so that no one file or session fills the answer.
fn shortlist(ranked: impl IntoIterator<Item = Passage>) -> impl Iterator<Item = Passage> {
    let mut counts = HashMap::new();
    let has_room = move |passage: &Passage| {
        let count = counts.entry(passage.source.clone()).or_insert(0);
        *count += 1;
        *count <= SHOWN_HITS_PER_SOURCE
    };
    ranked.into_iter().filter(has_room).take(SHOWN_HITS)
}

fn failed(why: String) -> String {
    format!("The search failed: {why}.")
}
