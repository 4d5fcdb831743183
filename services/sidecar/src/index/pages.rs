//! The cache of fetched pages. In a page's [`Revision`], `time` is when it expires and
//! `fingerprint` is its size.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::passage::{Passage, Revision, SearchableBy};
use super::snapshot::Snapshot;
use super::store::{Load, Store};
use crate::sha256_hex;

const MAX_PAGES: usize = 1_000;
const MAX_BYTES: u64 = 200_000_000;
const LOCK_WAIT: Duration = Duration::from_secs(5);

pub fn get(store: &Store, url: &str) -> Result<Option<String>, String> {
    let kept = store.read(|snapshot| snapshot.latest(&source(url), 1))?.pop();
    Ok(kept.filter(|page| page.revision.time > millis(Timestamp::now())).map(|page| page.text))
}

/// Stores a page. If the cache is over its limits, the pages that expire soonest are dropped.
pub fn keep(store: &Store, url: &str, text: String, expires: Timestamp) -> Result<(), String> {
    let revision = Revision { fingerprint: text.len() as u64, time: millis(expires) };
    let page = Passage { source: source(url), text, revision, ..Passage::default() };
    let start = Instant::now();
    store.write(Load::Light, &|| start.elapsed() > LOCK_WAIT, |writer| {
        let mut others = Vec::from_iter(writer.before.sources(b"")?);
        others.sort_by_key(|(_, revision)| std::cmp::Reverse(revision.time));
        let (now, mut bytes) = (millis(Timestamp::now()), revision.fingerprint);
        for (count, (source, revision)) in (1..).zip(others) {
            bytes += revision.fingerprint;
            if revision.time <= now || count >= MAX_PAGES || bytes > MAX_BYTES {
                writer.remove(&source);
            }
        }
        writer.remove(&page.source);
        writer.add(&page, SearchableBy::Source)?;
        writer.commit()
    })
}

pub fn expire(store: &Store) -> Result<(), String> {
    let (start, now) = (Instant::now(), millis(Timestamp::now()));
    let expired = |snapshot: &Snapshot| {
        let pages = snapshot.sources(b"")?.into_iter().filter(|(_, revision)| revision.time <= now);
        Ok(Vec::from_iter(pages.map(|(source, _)| source)))
    };
    if store.read(expired)?.is_empty() {
        return Ok(());
    }
    store.write(Load::Light, &|| start.elapsed() > LOCK_WAIT, |writer| {
        expired(&writer.before)?.iter().for_each(|source| writer.remove(source));
        writer.commit()
    })
}

/// The URL is hashed, since it may be longer than tantivy allows for a term.
fn source(url: &str) -> Vec<u8> {
    sha256_hex(url.as_bytes()).into_bytes()
}

fn millis(time: Timestamp) -> u64 {
    time.as_millisecond().try_into().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expiry_drops_the_pages_that_are_past_their_time_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path().join("pages"));
        expire(&store).unwrap();
        keep(&store, "https://example.test/new", "New".into(), Timestamp::MAX).unwrap();
        keep(&store, "https://example.test/old", "Old".into(), Timestamp::UNIX_EPOCH).unwrap();
        let count = || store.read(|snapshot| snapshot.sources(b"")).unwrap().len();
        assert_eq!(count(), 2);
        expire(&store).unwrap();
        assert_eq!((count(), get(&store, "https://example.test/new")), (1, Ok(Some("New".into()))));
    }
}
