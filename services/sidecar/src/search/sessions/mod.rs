//! `session_search`, and the hook that feeds it.

mod log;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use planck_sidecar_kit::{Call, Delivery, Tool};
use tokio::time::Instant;

use self::log::{Kind, MessageInfo};
use super::excerpt::{self, one_line};
use super::hybrid::HybridSearch;
use super::{Arguments, Query, failed, shortlist};
use crate::index::words::{self, QueryTerm};
use crate::index::{Passage, Snapshot};
use crate::{Settings, blocking, lock};

const NAME: &str = "session_search";
/// How long a purge waits for Typesense, as the process may exit right after it.
const MAX_PURGE_WAIT: Duration = Duration::from_secs(5);
/// How far back to look for the caller's current prompt. An older prompt may have left the context,
/// so it counts as a normal hit.
const RECENT_PASSAGES: usize = 100;
/// An echo is a hit that only repeats the query, such as the prompt that led to this search.
const MAX_ECHOES: usize = 2;

/// Purged sessions that are still in the index, because it is busy or cannot be written.
type PendingPurges = Arc<Mutex<HashSet<String>>>;

pub fn tools(settings: &Settings, hybrid: Arc<HybridSearch>) -> Vec<Tool> {
    let (eager, fed, pending_purges) = (settings.eager, hybrid.clone(), PendingPurges::default());
    let noted = pending_purges.clone();
    if eager {
        let hybrid = hybrid.clone();
        tokio::spawn(async move { hybrid.notify_if_changed().await });
    }
    let search = Tool::new(
        NAME,
        "Search past conversations, and what compaction removed from this one, by keyword and meaning.",
        move |arguments, call| search(hybrid.clone(), pending_purges.clone(), arguments, call),
    );
    let hook = Tool::persistence("sessions", move |delivery, _| {
        on_delivery(fed.clone(), noted.clone(), delivery, eager)
    });
    vec![search.read_only().after_persistence(), if eager { hook } else { hook.on_demand() }]
}

async fn on_delivery(
    hybrid: Arc<HybridSearch>,
    pending_purges: PendingPurges,
    delivery: Delivery,
    eager: bool,
) -> Result<Option<u64>, String> {
    let store = hybrid.collection.store.clone();
    let purged = delivery.purged.clone();
    lock(&pending_purges).extend(purged.iter().cloned());
    let indexed = blocking(move || log::index_delivery(&store, &delivery)).await?;
    lock(&pending_purges).retain(|session| !purged.contains(session));
    if indexed.erased {
        hybrid.collection.changed();
        hybrid.vectors.forget_removed().await?;
        hybrid.collection.wait_until_synced(Instant::now() + MAX_PURGE_WAIT).await;
    }
    if eager {
        hybrid.notify_if_changed().await;
    }
    Ok(indexed.resend_after)
}

async fn search(
    hybrid: Arc<HybridSearch>,
    pending_purges: PendingPurges,
    arguments: Arguments,
    call: Call,
) -> Result<String, String> {
    let (mut query, rebuilds) = (Query::parse(arguments)?, hybrid.collection.store.rebuilds());
    hybrid.notify_if_changed().await;
    let hidden = lock(&pending_purges).clone();
    let mut ranked = hybrid.find(&mut query).await.map_err(failed)?;
    ranked.retain(|passage| !hidden.contains(&*String::from_utf8_lossy(&passage.source)));
    let query_terms = query.query_terms.clone();
    let hits = hybrid.read(move |snapshot| hits(snapshot, &ranked, &query_terms, &call.session));
    let hits = hits.await.map_err(failed)?;
    // The harness resends the log only before a call, so this call cannot rebuild the index.
    if hybrid.collection.store.rebuilds() != rebuilds {
        return Err("The index was damaged. Search again, which rebuilds it.".to_owned());
    }
    Ok(query.answer(&hits, call.max_bytes))
}

fn hits(
    snapshot: &Snapshot,
    ranked: &[Passage],
    query_terms: &[QueryTerm],
    calling_session: &str,
) -> tantivy::Result<Vec<String>> {
    let recent = snapshot.latest(calling_session.as_bytes(), RECENT_PASSAGES)?;
    let prompt = recent.iter().find(|passage| MessageInfo::of(passage).kind == Kind::Prompt);
    let is_echo = |passage: &Passage| match MessageInfo::of(passage).kind {
        Kind::Searching => true,
        Kind::Prompt if prompt.is_some_and(|it| it.revision.time == passage.revision.time) => true,
        Kind::Prompt => only_repeats(&passage.text, query_terms),
        Kind::Other => false,
    };
    let (echoes, others): (Vec<_>, Vec<_>) = ranked.iter().cloned().partition(is_echo);
    let (mut names, mut hits) = (HashMap::new(), Vec::new());
    for passage in shortlist(others.into_iter().chain(echoes.into_iter().take(MAX_ECHOES))) {
        // A session gets its name after its first message, and may get another.
        if !names.contains_key(&passage.source) {
            let last = snapshot.latest(&passage.source, 1)?.pop();
            names.insert(
                passage.source.clone(),
                MessageInfo::of(last.as_ref().unwrap_or(&passage)).name,
            );
        }
        hits.push(hit(&passage, &names[&passage.source], query_terms, calling_session));
    }
    Ok(hits)
}

/// Whether `text` is a question that has nearly all the words of the query, and hardly any other.
fn only_repeats(text: &str, query_terms: &[QueryTerm]) -> bool {
    if text.len() > 200 + 20 * query_terms.len() {
        return false;
    }
    let said: HashSet<_> = words::query_terms(text).into_iter().map(|it| it.term).collect();
    let shared = query_terms.iter().filter(|it| said.contains(&it.term)).count();
    let allowed = if text.contains(['?', '？']) { 3 } else { 0 };
    shared * 4 >= query_terms.len() * 3 && said.len() - shared <= allowed
}

fn hit(passage: &Passage, name: &str, query_terms: &[QueryTerm], calling_session: &str) -> String {
    let (MessageInfo { date, speaker, .. }, id) =
        (MessageInfo::of(passage), String::from_utf8_lossy(&passage.source));
    let this = if id == calling_session { "this " } else { "" };
    let heading = one_line(format!("{name} ({this}session {id}), {date}, {speaker}:").trim_start());
    let lines = excerpt::lines(&passage.text, query_terms).into_iter();
    lines.fold(heading, |hit, (_, line)| format!("{hit}\n  {line}"))
}
