//! The in-memory view of a file of vectors: a [`Sketch`] of each vector, and which passages have
//! none yet.
//!
//! A search compares all the sketches, then reads the most promising vectors from the file.

use std::collections::{BinaryHeap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use super::records::{self, Records, Sketch};
use super::{Digest, baseline};

const CANDIDATES: usize = 500;
/// Vectors of removed passages are kept until they outnumber both this and the vectors in use. A
/// passage often comes back, with an undo or a change of branch.
const SPARE_VECTORS: usize = 1_000;

pub struct Store {
    pub records: Records,
    /// The open file and its inode number, which no other file can get while this one is open.
    file: Option<(File, u64)>,
    /// One for each record.
    rows: Vec<Row>,
    baseline_slots: Vec<usize>,
    /// The passages without a vector. `None` until the file is compared with the corpus.
    missing: Option<HashSet<Digest>>,
}

#[derive(Default)]
struct Row {
    digest: Digest,
    sketch: Sketch,
    intact: bool,
    in_corpus: bool,
}

impl Store {
    /// Reads nothing yet.
    pub fn new(records: Records) -> Self {
        Self { records, file: None, rows: Vec::new(), baseline_slots: Vec::new(), missing: None }
    }

    pub fn unload(&mut self) {
        *self = Self::new(self.records.clone());
    }

    /// Loads the changes that any process has made to the file.
    pub fn refresh(&mut self) -> io::Result<()> {
        let now = match fs::metadata(&self.records.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            now => Some(now?),
        };
        let count = now.as_ref().map_or(0, |now| self.records.count(now.len()));
        let known = self.file.as_ref().map(|(_, inode)| *inode);
        if count < self.rows.len() || known.is_some() && known != now.map(|now| now.ino()) {
            self.unload();
        }
        if count == self.rows.len() {
            return Ok(());
        }
        let (file, _) = match &mut self.file {
            Some(file) => file,
            unopened => {
                let file = File::open(&self.records.path)?;
                let inode = file.metadata()?.ino();
                unopened.insert((file, inode))
            }
        };
        let slots = self.rows.len()..self.records.count(file.metadata()?.len());
        self.rows.reserve(slots.len());
        self.records.read(file, slots, |record| {
            let row = record.map_or_else(Row::default, |record| {
                let (digest, sketch) = (record.digest(), record.sketch());
                if let Some(missing) = &mut self.missing {
                    missing.remove(&digest);
                }
                if baseline::is_baseline(digest) {
                    self.baseline_slots.push(self.rows.len());
                }
                Row { digest, sketch, intact: true, in_corpus: true }
            });
            self.rows.push(row);
            Ok(())
        })
    }

    /// Notes which vectors are of passages in `corpus`, and which passages have none.
    pub fn compare(&mut self, mut corpus: HashSet<Digest>) {
        for row in &mut self.rows {
            row.in_corpus = row.intact && corpus.remove(&row.digest);
        }
        corpus.shrink_to_fit();
        self.missing = Some(corpus);
    }

    /// How many passages have no vector, if that is known.
    pub fn missing(&self) -> Option<usize> {
        self.missing.as_ref().map(HashSet::len)
    }

    pub fn lacks(&self, digest: Digest) -> bool {
        self.missing.as_ref().is_some_and(|missing| missing.contains(&digest))
    }

    /// Stops counting a passage as missing, because it has gone, is empty or was refused.
    pub fn mark_skipped(&mut self, digest: Digest) {
        if let Some(missing) = &mut self.missing {
            missing.remove(&digest);
        }
    }

    pub fn is_mostly_garbage(&self) -> bool {
        let used = self.rows.iter().filter(|row| row.in_corpus).count();
        self.rows.len() - used > used.max(SPARE_VECTORS)
    }

    /// Best first, without those too far away to be of use.
    pub fn nearest(&self, query: &[f32], limit: usize) -> io::Result<Vec<Digest>> {
        let unrelated = self.cosines(query, &self.baseline_slots)?;
        let unrelated: Vec<f32> = unrelated.into_iter().map(|(cosine, _)| cosine).collect();
        let threshold = baseline::threshold(&unrelated);
        let mut found = self.cosines(query, &self.candidates(query, CANDIDATES.max(limit)))?;
        found.retain(|(cosine, digest)| *cosine > threshold && !baseline::is_baseline(*digest));
        found.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        Ok(found.into_iter().take(limit).map(|(_, digest)| digest).collect())
    }

    /// The slots of the `count` sketches that are most like the query's.
    fn candidates(&self, query: &[f32], count: usize) -> Vec<usize> {
        let query = records::sketch(query);
        let (mut best, mut worst) = (BinaryHeap::with_capacity(count + 1), u32::MAX);
        for (slot, row) in self.rows.iter().enumerate().filter(|(_, row)| row.in_corpus) {
            let distance = row.sketch.iter().zip(&query).map(|(a, b)| (a ^ b).count_ones()).sum();
            if distance < worst {
                best.push((distance, slot));
                if best.len() > count {
                    worst = best.pop().map_or(worst, |(distance, _)| distance);
                }
            }
        }
        best.into_iter().map(|(_, slot)| slot).collect()
    }

    fn cosines(&self, query: &[f32], slots: &[usize]) -> io::Result<Vec<(f32, Digest)>> {
        let mut cosines = Vec::with_capacity(slots.len());
        let Some((file, _)) = &self.file else { return Ok(cosines) };
        for slot in slots {
            self.records.read(file, *slot..slot + 1, |record| {
                cosines.extend(record.map(|record| (record.cosine(query), record.digest())));
                Ok(())
            })?;
        }
        Ok(cosines)
    }
}

#[cfg(test)]
mod tests;
