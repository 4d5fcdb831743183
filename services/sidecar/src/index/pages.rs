//! The collection of fetched pages. A page's time is when it expires, and its stamp is its size.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::passage::{Mark, Passage, Reach};
use super::snapshot::Snapshot;
use super::store::{Load, Store};
use crate::sha256_hex;

const MAX_PAGES: usize = 1_000;
const MAX_BYTES: u64 = 200_000_000;
const LOCK_WAIT: Duration = Duration::from_secs(5);

pub fn get(store: &Store, url: &str) -> Result<Option<String>, String> {
    let kept = store.read(|snapshot| snapshot.latest(&source(url), 1))?.pop();
    Ok(kept.filter(|page| page.mark.time > millis(Timestamp::now())).map(|page| page.text))
}

/// Past the limits, the pages that expire soonest make room.
pub fn keep(store: &Store, url: &str, text: String, expires: Timestamp) -> Result<(), String> {
    let mark = Mark { stamp: text.len() as u64, time: millis(expires) };
    let page = Passage { source: source(url), text, mark, ..Passage::default() };
    let start = Instant::now();
    store.write(Load::Light, &|| start.elapsed() > LOCK_WAIT, |writer| {
        let mut others = Vec::from_iter(writer.before.sources(b"")?);
        others.sort_by_key(|(_, mark)| std::cmp::Reverse(mark.time));
        let (now, mut bytes) = (millis(Timestamp::now()), mark.stamp);
        for (count, (source, mark)) in (1..).zip(others) {
            bytes += mark.stamp;
            if mark.time <= now || count >= MAX_PAGES || bytes > MAX_BYTES {
                writer.remove(&source);
            }
        }
        writer.remove(&page.source);
        writer.add(&page, Reach::Source)?;
        writer.commit()
    })
}

pub fn expire(store: &Store) -> Result<(), String> {
    let (start, now) = (Instant::now(), millis(Timestamp::now()));
    let expired = |snapshot: &Snapshot| {
        let pages = snapshot.sources(b"")?.into_iter().filter(|(_, mark)| mark.time <= now);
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

/// An address may be longer than a term can be.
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
