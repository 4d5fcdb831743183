//! Searches one collection by keyword and by meaning, and fuses the two rankings.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Query;
use crate::index::{Collection, Id, MAX_HITS, Passage, Snapshot, Store};
use crate::semantic::{Corpus, Digest, SemanticSearch, Vectors};
use crate::{blocking, lock};

/// The usual constant of reciprocal rank fusion.
const RANK_OFFSET: f32 = 60.0;
/// The weight of semantic hits when the query is one identifier. It is so small that they only
/// follow the exact matches.
const WEIGHT_OF_MEANING_FOR_A_NAME: f32 = 0.001;
/// The most hits for passages with identical text.
const MAX_COPIES: usize = 3;

pub struct HybridSearch {
    pub collection: Arc<Collection>,
    pub vectors: Vectors,
    /// The last commit that Typesense and the vectors were told of.
    notified_version: Mutex<Option<u64>>,
}

impl HybridSearch {
    pub fn new(collection: &Arc<Collection>, semantic: &Arc<SemanticSearch>) -> Arc<Self> {
        let vectors = semantic.vectors(collection.name, collection.store.clone());
        Arc::new(Self {
            collection: collection.clone(),
            vectors,
            notified_version: Mutex::default(),
        })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        look: impl Fn(&Snapshot) -> tantivy::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let store = self.collection.store.clone();
        blocking(move || store.read(look)).await
    }

    /// Tells Typesense and the vectors to catch up, if this or another process has committed.
    pub async fn notify_if_changed(&self) {
        let version = self.read(|snapshot| Ok(snapshot.commit.version)).await.ok();
        if std::mem::replace(&mut *lock(&self.notified_version), version) != version {
            self.collection.changed();
            self.vectors.changed();
        }
    }

    /// The matching passages, best first. Anything that the model should know about the search is
    /// added to `query.notes`.
    pub async fn find(&self, query: &mut Query) -> Result<Vec<Passage>, String> {
        let nearest = self.vectors.nearest(&query.text, MAX_HITS, query.deadline);
        let (nearest, keywords) = tokio::join!(nearest, self.collection.search(&query.query_terms));
        let (ids, note) = keywords?;
        query.notes.extend(note.into_iter().chain(nearest.note));
        let weight = if query.is_one_identifier() { WEIGHT_OF_MEANING_FOR_A_NAME } else { 1.0 };
        self.read(move |snapshot| fuse(snapshot, &ids, &nearest.digests, weight)).await
    }
}

fn fuse(
    snapshot: &Snapshot,
    ids: &[Id],
    digests: &[Digest],
    weight_of_meaning: f32,
) -> tantivy::Result<Vec<Passage>> {
    let (mut scored, mut positions) = (Vec::<(f32, Passage)>::new(), HashMap::new());
    let mut credit = |rank: usize, weight: f32, passage: Passage| {
        let position = *positions.entry(passage.id()).or_insert(scored.len());
        if position == scored.len() {
            scored.push((0.0, passage));
        }
        scored[position].0 += weight / (RANK_OFFSET + 1.0 + rank as f32);
    };
    for (rank, id) in ids.iter().enumerate() {
        snapshot.passage(*id)?.into_iter().for_each(|passage| credit(rank, 1.0, passage));
    }
    for (rank, digest) in digests.iter().enumerate() {
        snapshot
            .with_digest(*digest, MAX_COPIES)?
            .into_iter()
            .for_each(|it| credit(rank, weight_of_meaning, it));
    }
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(scored.into_iter().map(|(_, passage)| passage).collect())
}

impl Corpus for Store {
    fn digests(&self) -> Result<Vec<Digest>, String> {
        self.read(Snapshot::digests)
    }

    fn texts(&self, digests: &[Digest]) -> Result<Vec<Option<String>>, String> {
        self.read(|snapshot| {
            let text =
                |it: &Digest| Ok(snapshot.with_digest(*it, 1)?.pop().map(|p| p.text_to_embed()));
            digests.iter().map(text).collect()
        })
    }
}
