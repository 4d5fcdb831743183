//! The files of vectors: one for each model, named `<model>.<dimensions>`.
//!
//! A file is a row of equal records, each a digest, a [`Sketch`], a byte for each dimension (padded
//! to eight) and a checksum. It is only appended to or replaced, so readers need no lock.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Corpus, Digest, lock_file};

/// Seeds the checksum, so the records of another version count as damaged.
const VERSION: u64 = 1;
const WORD: usize = size_of::<u64>();
const SKETCH_WORDS: usize = 6;
const VALUES_AT: usize = WORD * (1 + SKETCH_WORDS);
const RECORDS_PER_READ: usize = 256;
/// The temporary file's name is fixed, so that one left by a crash can be found and erased.
const DRAFT: &str = "draft";

/// The signs of the first dimensions. Vectors that are close differ in few of them.
pub type Sketch = [u64; SKETCH_WORDS];

#[derive(Clone, PartialEq)]
pub struct Records {
    pub path: PathBuf,
    pub dimensions: usize,
}

/// A record whose checksum is right.
pub struct Record<'a>(&'a [u8]);

impl Records {
    pub fn new(folder: &Path, model: &str, dimensions: usize) -> Self {
        Self { path: folder.join(format!("{model}.{dimensions}")), dimensions }
    }

    /// How many whole records a file of this length holds.
    pub fn count(&self, length: u64) -> usize {
        (length / self.record_bytes() as u64) as usize
    }

    /// Gives `each` the records in `slots`, and `None` for a damaged one.
    pub fn read(
        &self,
        file: &File,
        slots: std::ops::Range<usize>,
        mut each: impl FnMut(Option<Record<'_>>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (size, mut bytes) = (self.record_bytes(), Vec::new());
        for first in slots.clone().step_by(RECORDS_PER_READ) {
            bytes.resize(size * RECORDS_PER_READ.min(slots.end - first), 0);
            file.read_exact_at(&mut bytes, first as u64 * size as u64)?;
            bytes.chunks_exact(size).try_for_each(|bytes| each(Record::checked(bytes)))?;
        }
        Ok(())
    }

    /// Adds the vectors whose passages are still in `corpus`, which a purge may have changed.
    pub fn append(
        &self,
        corpus: &dyn Corpus,
        digests: &[Digest],
        vectors: &[Vec<f32>],
    ) -> io::Result<()> {
        let _lock = lock_for_writing(self.path.parent().unwrap_or(&self.path))?;
        let texts = corpus.texts(digests).map_err(io::Error::other)?;
        let kept = digests.iter().zip(vectors).zip(texts).filter(|(_, text)| text.is_some());
        let bytes: Vec<u8> =
            kept.flat_map(|((digest, vector), _)| self.encode(*digest, vector)).collect();
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&self.path)?;
        // This overwrites the part of a record that a crash may have left at the end.
        let end = self.count(file.metadata()?.len()) as u64 * self.record_bytes() as u64;
        file.write_all_at(&bytes, end)
    }

    fn record_bytes(&self) -> usize {
        VALUES_AT + self.dimensions.next_multiple_of(WORD) + WORD
    }

    fn encode(&self, digest: Digest, vector: &[f32]) -> Vec<u8> {
        let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, x| x.abs().max(largest));
        let mut bytes = digest.to_le_bytes().to_vec();
        bytes.extend(sketch(vector).iter().flat_map(|word| word.to_le_bytes()));
        bytes.extend(vector.iter().map(|x| ((x / largest * 127.0).round() as i8).cast_unsigned()));
        bytes.resize(self.record_bytes() - WORD, 0);
        bytes.extend(checksum(&bytes).to_le_bytes());
        bytes
    }

    /// Replaces the file by one with a single record for each of `wanted` that it has.
    fn keep_only(&self, mut wanted: HashSet<Digest>, folder: &Path) -> io::Result<()> {
        let file = File::open(&self.path)?;
        let draft = tempfile::Builder::new().prefix(DRAFT).rand_bytes(0).tempfile_in(folder)?;
        let mut kept = BufWriter::new(draft.as_file());
        self.read(&file, 0..self.count(file.metadata()?.len()), |record| match record {
            Some(record) if wanted.remove(&record.digest()) => kept.write_all(record.0),
            _ => Ok(()),
        })?;
        kept.into_inner()?.sync_all()?;
        draft.persist(&self.path).map(drop).map_err(io::Error::from)
    }
}

impl<'a> Record<'a> {
    fn checked(bytes: &'a [u8]) -> Option<Self> {
        let (content, sum) = bytes.split_last_chunk()?;
        (checksum(content) == u64::from_le_bytes(*sum)).then_some(Self(bytes))
    }

    pub fn digest(&self) -> Digest {
        self.word(0)
    }

    pub fn sketch(&self) -> Sketch {
        std::array::from_fn(|index| self.word(1 + index))
    }

    pub fn cosine(&self, query: &[f32]) -> f32 {
        let (mut product, mut own_square, mut query_square) = (0.0, 0.0, 0.0);
        for (byte, x) in self.0[VALUES_AT..].iter().zip(query) {
            let own = f32::from(byte.cast_signed());
            product += own * x;
            own_square += own * own;
            query_square += x * x;
        }
        product / f32::sqrt(own_square * query_square).max(f32::MIN_POSITIVE)
    }

    fn word(&self, index: usize) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[index])
    }
}

pub fn sketch(vector: &[f32]) -> Sketch {
    let mut sketch = Sketch::default();
    for (word, values) in sketch.iter_mut().zip(vector.chunks(u64::BITS as usize)) {
        *word = values.iter().fold(0, |bits, value| bits << 1 | u64::from(*value > 0.0));
    }
    sketch
}

/// Erases, for every model that has been used, the vectors of passages that are not in `corpus`.
pub fn collect_garbage(folder: &Path, corpus: &dyn Corpus) -> io::Result<()> {
    if !folder.try_exists()? {
        return Ok(());
    }
    let _lock = lock_for_writing(folder)?;
    match fs::remove_file(folder.join(DRAFT)) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let wanted = corpus.digests().map_err(io::Error::other)?;
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        let path = entry.path();
        if let Some(dimensions) = path.extension().and_then(|end| end.to_str()?.parse::<u16>().ok())
        {
            let records = Records { path, dimensions: dimensions.into() };
            records.keep_only(wanted.iter().copied().collect(), folder)?;
        }
    }
    Ok(())
}

fn lock_for_writing(folder: &Path) -> io::Result<File> {
    let file = lock_file(folder, "writing")?;
    file.lock()?;
    Ok(file)
}

/// Catches torn writes, at the speed of reading. The constant is 2^64 over the golden ratio.
fn checksum(bytes: &[u8]) -> u64 {
    bytes.as_chunks().0.iter().fold(VERSION, |sum, word| {
        (sum ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    })
}
