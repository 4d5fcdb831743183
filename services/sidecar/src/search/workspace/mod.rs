//! `search_workspace`. A passage's source is its file's path from the root, its location is its
//! first line, and its time is when the file was written.

mod check;
mod document_queue;
mod excluded;
mod file;
mod indexer;
mod inotify;
mod rules;
mod walk;
mod watcher;
mod worktree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use planck_sidecar_kit::{Call, Tool};

use self::indexer::Indexer;
use super::excerpt::{self, one_line};
use super::hybrid::HybridSearch;
use super::{Arguments, Query, failed, shortlist};
use crate::documents::Documents;
use crate::index::Passage;
use crate::index::words::{self, QueryTerm};
use crate::{Settings, blocking};

const NOT_UTF8: &str = "In a file that is not UTF-8, only ASCII words are found, and other bytes \
    are shown as \u{FFFD}. grep names such files, and read takes their `encoding`.";

struct Workspace {
    settings: Arc<Settings>,
    hybrid: Arc<HybridSearch>,
    documents: Arc<Documents>,
    indexer: OnceLock<Indexer>,
}

pub fn tool(
    settings: &Arc<Settings>,
    hybrid: Arc<HybridSearch>,
    documents: &Arc<Documents>,
) -> Tool {
    let (settings, documents) = (settings.clone(), documents.clone());
    let workspace = Arc::new(Workspace { settings, hybrid, documents, indexer: OnceLock::new() });
    if workspace.settings.eager {
        workspace.indexer();
    }
    Tool::new(
        "search_workspace",
        "Search the workspace's files and documents by keyword and meaning. Gives passages with line numbers.",
        move |arguments, call| workspace.clone().search(arguments, call),
    )
    .read_only()
}

impl Workspace {
    fn indexer(&self) -> &Indexer {
        self.indexer.get_or_init(|| Indexer::start(&self.settings, &self.hybrid, &self.documents))
    }

    async fn find(&self, mut query: Query) -> Result<(Query, Vec<Passage>), String> {
        query.notes.extend(self.indexer().catch_up(query.deadline).await);
        let ranked = self.hybrid.find(&mut query).await?;
        Ok((query, ranked))
    }

    async fn search(self: Arc<Self>, arguments: Arguments, call: Call) -> Result<String, String> {
        let (query, store) = (Query::parse(arguments)?, &self.hybrid.collection.store);
        let rebuilds = store.rebuilds();
        let mut outcome = self.find(query.clone()).await;
        if store.rebuilds() != rebuilds {
            outcome = self.find(query).await;
        }
        let (mut query, mut ranked) = outcome.map_err(failed)?;
        blocking(move || {
            let root = worktree::root_of(&self.settings, call.root.as_deref());
            if let Some(root) = &root {
                ranked = worktree::overlay(&self.settings, root, &mut query, ranked);
            }
            let root = root.as_ref().unwrap_or(&self.settings.root);
            // The index may be behind, but what has been deleted is never offered.
            let exists = |it: &Passage| root.join(path(&it.source)).is_file();
            let shown = Vec::from_iter(shortlist(ranked.into_iter().filter(exists)));
            let hits = Vec::from_iter(shown.iter().map(|passage| hit(passage, &query.query_terms)));
            query.notes.extend(may_be_misread(&query, &shown).then(|| NOT_UTF8.to_owned()));
            Ok(query.answer(&hits, call.max_bytes))
        })
        .await
    }
}

/// Whether a hit has bytes that were not decoded, or a word that is not ASCII was found nowhere.
fn may_be_misread(query: &Query, shown: &[Passage]) -> bool {
    let is_found = |word: &str| {
        let query_terms = words::query_terms(word);
        let has_it = |text: &str| !words::matches(text, &query_terms).is_empty();
        query_terms.is_empty() || shown.iter().any(|it| has_it(&it.text) || has_it(&it.title))
    };
    shown.iter().any(|passage| passage.text.contains(char::REPLACEMENT_CHARACTER))
        || query.text.split_whitespace().any(|word| !word.is_ascii() && !is_found(word))
}

fn hit(passage: &Passage, query_terms: &[QueryTerm]) -> String {
    let first = passage.location.parse().unwrap_or(1);
    let last = first + passage.text.matches('\n').count();
    let heading = format!("{}:{first}-{last}", one_line(&passage.title));
    let lines = excerpt::lines(&passage.text, query_terms).into_iter();
    lines.fold(heading, |hit, (number, line)| format!("{hit}\n  {}: {line}", first + number))
}

fn path(source: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(source))
}

fn source(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
