//! With more vectors than a search reads from the file, which would be slow through the binary.

use super::*;
use crate::semantic::Corpus;

/// More than a sketch holds, and not a multiple of eight.
const DIMENSIONS: usize = 390;

struct Passages(std::ops::Range<Digest>);

impl Corpus for Passages {
    fn digests(&self) -> Result<Vec<Digest>, String> {
        Ok(self.0.clone().collect())
    }

    fn texts(&self, digests: &[Digest]) -> Result<Vec<Option<String>>, String> {
        Ok(digests.iter().map(|digest| self.0.contains(digest).then(String::new)).collect())
    }
}

fn vector(seed: u64) -> Vec<f32> {
    let hash =
        |part: u64| ring::digest::digest(&ring::digest::SHA256, &(seed * 13 + part).to_le_bytes());
    let bytes = (0..13).flat_map(|part| hash(part).as_ref().to_vec());
    bytes.take(DIMENSIONS).map(|byte| f32::from(byte) - 127.5).collect()
}

fn filled(folder: &std::path::Path, passages: &Passages) -> Store {
    let digests = passages.digests().unwrap();
    let vectors: Vec<_> = digests.iter().map(|digest| vector(*digest)).collect();
    let mut store = Store::new(Records::new(folder, "model", DIMENSIONS));
    store.records.append(passages, &digests, &vectors).unwrap();
    store.refresh().unwrap();
    store
}

#[test]
fn the_sketches_lead_to_the_nearest_vectors_among_thousands() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), &Passages(10..8_000));
    for best in (10..7_000).step_by(500) {
        let parts = vector(best).into_iter().zip(vector(best + 900));
        let query: Vec<f32> = parts.map(|(best, second)| best * 1.4 + second).collect();
        assert_eq!(store.nearest(&query, 2).unwrap(), [best, best + 900]);
    }
}

#[test]
fn garbage_is_not_found_and_a_reader_notices_when_it_is_collected() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = filled(folder.path(), &Passages(10..1_500));
    store.compare((10..1_000).collect());
    assert!(!store.is_mostly_garbage());
    assert!(!store.nearest(&vector(1_200), 5).unwrap().contains(&1_200));
    store.compare((1_400..1_500).collect());
    assert!(store.is_mostly_garbage());

    records::collect_garbage(folder.path(), &Passages(1_400..1_500)).unwrap();
    store.refresh().unwrap();
    assert_eq!((store.rows.len(), store.missing()), (100, None));
    assert_eq!(store.nearest(&vector(1_450), 1).unwrap(), [1_450]);
}

#[test]
fn a_passage_that_is_purged_while_it_is_embedded_leaves_no_vector() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = filled(folder.path(), &Passages(10..11));
    store.records.append(&Passages(10..12), &[11, 12], &[vector(11), vector(12)]).unwrap();
    store.refresh().unwrap();
    assert_eq!(store.rows.iter().map(|row| row.digest).collect::<Vec<_>>(), [10, 11]);
}
