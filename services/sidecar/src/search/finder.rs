//! Searches one collection by keyword and by meaning, and fuses the two rankings.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Query;
use crate::index::{Collection, Id, MAX_HITS, Passage, Snapshot, Store};
use crate::meaning::{Corpus, Digest, Meaning, Vectors};
use crate::{blocking, lock};

/// The usual constant of reciprocal rank fusion.
const RANK_OFFSET: f32 = 60.0;
/// Too little to move an exact name from its place: what is near in meaning only follows.
const WEIGHT_OF_MEANING_FOR_A_NAME: f32 = 0.001;
/// Of passages that say the very same.
const MAX_COPIES: usize = 3;

pub struct Finder {
    pub collection: Arc<Collection>,
    pub vectors: Vectors,
    /// The last commit that Typesense and the vectors were told of.
    announced: Mutex<Option<u64>>,
}

impl Finder {
    pub fn new(collection: &Arc<Collection>, meaning: &Arc<Meaning>) -> Arc<Self> {
        let vectors = meaning.vectors(collection.name, collection.store.clone());
        Arc::new(Self { collection: collection.clone(), vectors, announced: Mutex::default() })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        look: impl Fn(&Snapshot) -> tantivy::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let store = self.collection.store.clone();
        blocking(move || store.read(look)).await
    }

    /// Has Typesense and the vectors follow, if this or another process has committed.
    pub async fn announce(&self) {
        let version = self.read(|snapshot| Ok(snapshot.commit.version)).await.ok();
        if std::mem::replace(&mut *lock(&self.announced), version) != version {
            self.collection.changed();
            self.vectors.changed();
        }
    }

    /// Best first. What the model should know of the search joins the query's notes.
    pub async fn find(&self, query: &mut Query) -> Result<Vec<Passage>, String> {
        let nearest = self.vectors.nearest(&query.text, MAX_HITS, query.deadline);
        let (nearest, keywords) = tokio::join!(nearest, self.collection.search(&query.sought));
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
    let (mut scored, mut places) = (Vec::<(f32, Passage)>::new(), HashMap::new());
    let mut credit = |rank: usize, weight: f32, passage: Passage| {
        let place = *places.entry(passage.id()).or_insert(scored.len());
        if place == scored.len() {
            scored.push((0.0, passage));
        }
        scored[place].0 += weight / (RANK_OFFSET + 1.0 + rank as f32);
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
            let text = |it: &Digest| Ok(snapshot.with_digest(*it, 1)?.pop().map(|p| p.embedded()));
            digests.iter().map(text).collect()
        })
    }
}
