//! `session_search`, and the hook that feeds it.

mod log;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use planck_sidecar_kit::{Call, Delivery, Tool};
use tokio::time::Instant;

use self::log::{Kind, Place};
use super::excerpt::{self, one_line};
use super::finder::Finder;
use super::{Arguments, Query, failed, shortlist};
use crate::index::words::{self, Sought};
use crate::index::{Passage, Snapshot};
use crate::{Settings, blocking, lock};

const NAME: &str = "session_search";
/// How long a purge waits for Typesense, as the process may exit right after it.
const PURGE_PATIENCE: Duration = Duration::from_secs(5);
/// A prompt further back than this many passages may have left the context, and is a fair hit.
const RECENT_PASSAGES: usize = 100;
const MAX_ECHOES: usize = 2;

/// Purged sessions that are still in the index, because it is busy or cannot be written.
type Unerased = Arc<Mutex<HashSet<String>>>;

pub fn tools(settings: &Settings, finder: Arc<Finder>) -> Vec<Tool> {
    let (eager, fed, unerased) = (settings.eager, finder.clone(), Unerased::default());
    let noted = unerased.clone();
    if eager {
        let finder = finder.clone();
        tokio::spawn(async move { finder.announce().await });
    }
    let search = Tool::new(
        NAME,
        "Search past conversations, and what compaction removed from this one, by keyword and meaning.",
        move |arguments, call| search(finder.clone(), unerased.clone(), arguments, call),
    );
    let hook = Tool::persistence("sessions", move |delivery, _| {
        take(fed.clone(), noted.clone(), delivery, eager)
    });
    vec![search.read_only().after_persistence(), if eager { hook } else { hook.on_demand() }]
}

async fn take(
    finder: Arc<Finder>,
    unerased: Unerased,
    delivery: Delivery,
    eager: bool,
) -> Result<Option<u64>, String> {
    let store = finder.collection.store.clone();
    let purged = delivery.purged.clone();
    lock(&unerased).extend(purged.iter().cloned());
    let taken = blocking(move || log::take(&store, &delivery)).await?;
    lock(&unerased).retain(|session| !purged.contains(session));
    if taken.erased {
        finder.collection.changed();
        finder.vectors.forget_removed().await?;
        finder.collection.followed(Instant::now() + PURGE_PATIENCE).await;
    }
    if eager {
        finder.announce().await;
    }
    Ok(taken.resend_after)
}

async fn search(
    finder: Arc<Finder>,
    unerased: Unerased,
    arguments: Arguments,
    call: Call,
) -> Result<String, String> {
    let (mut query, wrecks) = (Query::parse(arguments)?, finder.collection.store.wrecks());
    finder.announce().await;
    let hidden = lock(&unerased).clone();
    let mut ranked = finder.find(&mut query).await.map_err(failed)?;
    ranked.retain(|passage| !hidden.contains(&*String::from_utf8_lossy(&passage.source)));
    let sought = query.sought.clone();
    let hits = finder.read(move |snapshot| hits(snapshot, &ranked, &sought, &call.session));
    let hits = hits.await.map_err(failed)?;
    // The log comes again only before a call.
    if finder.collection.store.wrecks() != wrecks {
        return Err("The index was damaged. Search again, which rebuilds it.".to_owned());
    }
    Ok(query.answer(&hits, call.max_bytes))
}

fn hits(
    snapshot: &Snapshot,
    ranked: &[Passage],
    sought: &[Sought],
    asker: &str,
) -> tantivy::Result<Vec<String>> {
    let recent = snapshot.latest(asker.as_bytes(), RECENT_PASSAGES)?;
    let prompt = recent.iter().find(|passage| Place::of(passage).kind == Kind::Prompt);
    let is_echo = |passage: &Passage| match Place::of(passage).kind {
        Kind::Searching => true,
        Kind::Prompt if prompt.is_some_and(|it| it.mark.time == passage.mark.time) => true,
        Kind::Prompt => only_repeats(&passage.text, sought),
        Kind::Other => false,
    };
    let (echoes, others): (Vec<_>, Vec<_>) = ranked.iter().cloned().partition(is_echo);
    let (mut names, mut hits) = (HashMap::new(), Vec::new());
    for passage in shortlist(others.into_iter().chain(echoes.into_iter().take(MAX_ECHOES))) {
        // A session gets its name after its first message, and may get another.
        if !names.contains_key(&passage.source) {
            let last = snapshot.latest(&passage.source, 1)?.pop();
            names.insert(passage.source.clone(), Place::of(last.as_ref().unwrap_or(&passage)).name);
        }
        hits.push(hit(&passage, &names[&passage.source], sought, asker));
    }
    Ok(hits)
}

/// Whether `text` is a question that has nearly all the words of the query, and hardly any other.
fn only_repeats(text: &str, sought: &[Sought]) -> bool {
    if text.len() > 200 + 20 * sought.len() {
        return false;
    }
    let said: HashSet<_> = words::sought(text).into_iter().map(|it| it.term).collect();
    let shared = sought.iter().filter(|it| said.contains(&it.term)).count();
    let allowed = if text.contains(['?', '？']) { 3 } else { 0 };
    shared * 4 >= sought.len() * 3 && said.len() - shared <= allowed
}

fn hit(passage: &Passage, name: &str, sought: &[Sought], asker: &str) -> String {
    let (Place { date, speaker, .. }, id) =
        (Place::of(passage), String::from_utf8_lossy(&passage.source));
    let this = if id == asker { "this " } else { "" };
    let heading = one_line(format!("{name} ({this}session {id}), {date}, {speaker}:").trim_start());
    let lines = excerpt::lines(&passage.text, sought).into_iter();
    lines.fold(heading, |hit, (_, line)| format!("{hit}\n  {line}"))
}
