//! Ranked search for any of several terms. Typesense lacks that: it requires all of a query's
//! words, and does not weigh them. So this asks it for combinations of the rarest terms, and orders
//! the results by BM25.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::server::{Document, Found, Server, marker_search, token};
use crate::index::keyword::{MAX_HITS, MAX_HITS_PER_SOURCE, TITLE_WEIGHT};
use crate::index::passage::Id;
use crate::index::words::QueryTerm;

const TERMS_ASKED_ALONE: usize = 12;
const TERMS_ASKED_TOGETHER: usize = 8;
const TERMS_ASKED_IN_PAIRS: usize = 5;
const PASSAGES_PER_SOURCE: usize = 3;
/// BM25's usual constants, which tantivy has too.
const SATURATION: f32 = 1.2;
const LENGTH_SHARE: f32 = 0.75;

struct Term {
    token: String,
    weight: f32,
}

/// `None` if the server does not hold `version`.
pub async fn best(
    server: &Server,
    version: u64,
    query_terms: &[QueryTerm],
) -> Result<Option<Vec<Id>>, String> {
    let counts = query_terms.iter().map(|query_terms| search(&token(&query_terms.term), 0));
    let counts = server.search([marker_search()].into_iter().chain(counts).collect()).await?;
    let contents = counts.first().and_then(Found::contents);
    let Some(contents) = contents.filter(|contents| contents.version == version) else {
        return Ok(None);
    };
    let present = query_terms.iter().zip(&counts[1..]).filter(|(_, count)| count.found > 0);
    let mut terms = Vec::from_iter(present.map(|(query_terms, count)| {
        let rarity = ((contents.count as f32 + 1.0) / (count.found as f32 + 0.5)).ln();
        Term { token: token(&query_terms.term).into_owned(), weight: query_terms.weight * rarity }
    }));
    if terms.is_empty() {
        return Ok(Some(Vec::new()));
    }
    terms.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let found = server.search(combinations(&terms)).await?;
    let hits = found.into_iter().flat_map(|found| found.grouped_hits).flat_map(|group| group.hits);
    let candidates = hits.filter_map(|hit| Some((hit.document.id()?, hit.document))).collect();
    Ok(Some(ranked(&candidates, &terms)))
}

/// A search for exactly these tokens, with no prefixes and no typos.
fn search(tokens: &str, count: usize) -> Value {
    json!({
        "q": tokens, "query_by": "title,text", "per_page": count, "highlight_fields": "none",
        "prefix": false, "num_typos": 0, "drop_tokens_threshold": 0, "split_join_tokens": "off",
    })
}

fn combinations(rarest_first: &[Term]) -> Vec<Value> {
    let tokens = Vec::from_iter(rarest_first.iter().map(|term| term.token.as_str()));
    let first = |count: usize| &tokens[..count.min(tokens.len())];
    let mut queries = Vec::from_iter(first(TERMS_ASKED_ALONE).iter().map(|it| (*it).to_owned()));
    for (at, later) in first(TERMS_ASKED_IN_PAIRS).iter().enumerate() {
        queries.extend(first(at).iter().map(|earlier| format!("{earlier} {later}")));
    }
    queries.extend((3..=first(TERMS_ASKED_TOGETHER).len()).map(|count| first(count).join(" ")));
    let sources = (2 * MAX_HITS).div_ceil(queries.len()).max(8);
    let grouped = |query: &String| {
        let mut search = search(query, sources);
        (search["group_by"], search["group_limit"]) = (json!("group"), json!(PASSAGES_PER_SOURCE));
        search
    };
    queries.iter().map(grouped).collect()
}

fn ranked(candidates: &BTreeMap<Id, Document>, terms: &[Term]) -> Vec<Id> {
    let length = |document: &Document| document.uses.iter().map(|it| *it as f32).sum::<f32>();
    let usual = (candidates.values().map(length).sum::<f32>() / candidates.len() as f32).max(1.0);
    let score = |token: &str, uses: f32, relative_length: f32| {
        let damping = SATURATION * (1.0 - LENGTH_SHARE + LENGTH_SHARE * relative_length);
        let term = terms.iter().find(|term| term.token == token);
        term.map_or(0.0, |term| term.weight * uses / (uses + damping))
    };
    let mut scored = Vec::from_iter(candidates.iter().map(|(id, document)| {
        let (text, length) = (document.text.split(' ').zip(&document.uses), length(document));
        let text = text.map(|(token, uses)| score(token, *uses as f32, length / usual));
        let title = document.title.split(' ').map(|token| TITLE_WEIGHT * score(token, 1.0, 1.0));
        (text.chain(title).sum::<f32>(), *id, &document.group)
    }));
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut counts = HashMap::new();
    scored.retain(|(_, _, group)| {
        *counts.entry(*group).and_modify(|count| *count += 1).or_insert(1) <= MAX_HITS_PER_SOURCE
    });
    scored.into_iter().take(MAX_HITS).map(|(_, id, _)| id).collect()
}
