//! Baseline texts on unrelated topics, which are embedded with every collection.
//!
//! Models differ in how similar they rate unrelated texts: about 0 for some, and 0.7 for others. A
//! query's similarity to these texts shows what "unrelated" means for the model in use.

use std::sync::Arc;

use super::{Corpus, Digest};

/// The digest of each is its position.
pub const TEXTS: [&str; 4] = [
    "Simmer the lentils until soft, then stir in some butter.",
    "Her second violin concerto was first performed in autumn.",
    "Glaciers carved this valley during an ice age.",
    "The goalkeeper was sent off shortly before half-time.",
];
pub const COUNT: usize = TEXTS.len();

/// The least similarity of a useful passage, on a scale from unrelated (0) to identical (1).
const MIN_SIMILARITY: f32 = 0.27;

pub struct WithBaseline(pub Arc<dyn Corpus>);

impl Corpus for WithBaseline {
    fn digests(&self) -> Result<Vec<Digest>, String> {
        Ok((0..COUNT as Digest).chain(self.0.digests()?).collect())
    }

    fn texts(&self, digests: &[Digest]) -> Result<Vec<Option<String>>, String> {
        let texts = digests.iter().zip(self.0.texts(digests)?);
        let own = |digest: Digest| is_baseline(digest).then(|| TEXTS[digest as usize].to_owned());
        Ok(texts.map(|(digest, text)| own(*digest).or(text)).collect())
    }
}

pub fn is_baseline(digest: Digest) -> bool {
    digest < COUNT as Digest
}

/// The cosine that a useful passage exceeds, given the query's cosines with the baseline texts.
pub fn threshold(cosines: &[f32]) -> f32 {
    let unrelated = (cosines.iter().sum::<f32>() / cosines.len().max(1) as f32).max(0.0);
    unrelated + MIN_SIMILARITY * (1.0 - unrelated)
}
