//! Reads one commit of a tantivy index. Every method blocks.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use tantivy::collector::TopDocs;
use tantivy::query::{BooleanQuery, BoostQuery, Occur, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{DocAddress, DocSet, Order, Result, Searcher, SegmentReader, TERMINATED, Term};

use super::keyword::{MAX_HITS, MAX_HITS_PER_SOURCE, TITLE_WEIGHT};
use super::passage::{FIELDS, Id, Passage, Revision};
use super::store::Commit;
use super::words::QueryTerm;
use crate::semantic::Digest;

/// How many times a search is repeated, each time without the sources that already have their share
/// of hits.
const MAX_ROUNDS: usize = 4;

/// Cheap to clone. The default is an index that does not exist yet.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub commit: Commit,
    searcher: Option<Searcher>,
}

impl Snapshot {
    pub(super) fn new(commit: Commit, searcher: Searcher) -> Self {
        Self { commit, searcher: Some(searcher) }
    }

    pub fn passage_count(&self) -> u64 {
        self.searcher.as_ref().map_or(0, Searcher::num_docs)
    }

    /// The revisions of the source `path` and of the sources below it. An empty path gives all.
    pub fn sources(&self, path: &[u8]) -> Result<HashMap<Vec<u8>, Revision>> {
        let mut revisions = HashMap::new();
        // `0` is the byte after `/`.
        let end = [path, b"0"].concat();
        for segment in self.segments() {
            let sources = segment.inverted_index(FIELDS.source)?;
            let range = sources.terms().range().ge(path);
            let mut terms = if path.is_empty() { range } else { range.lt(&end) }.into_stream()?;
            let mut columns = None;
            while let Some((source, info)) = terms.next() {
                if !path.is_empty() && source.get(path.len()).is_some_and(|next| *next != b'/') {
                    continue;
                }
                let docs = sources.read_postings_from_terminfo(info, IndexRecordOption::Basic)?;
                let Some(doc) = alive(segment, docs).next() else { continue };
                let fast = segment.fast_fields();
                let (fingerprints, times) = match &columns {
                    Some(columns) => columns,
                    None => columns.insert((fast.u64("stamp")?, fast.u64("time")?)),
                };
                let (fingerprint, time) = (fingerprints.first(doc), times.first(doc));
                let revision =
                    Revision { fingerprint: fingerprint.unwrap_or(0), time: time.unwrap_or(0) };
                revisions.insert(source.to_vec(), revision);
            }
        }
        Ok(revisions)
    }

    /// The latest `count` passages of `source`, latest first.
    pub fn latest(&self, source: &[u8], count: usize) -> Result<Vec<Passage>> {
        let Some(searcher) = &self.searcher else { return Ok(Vec::new()) };
        let term = Term::from_field_bytes(FIELDS.source, source);
        let order = TopDocs::with_limit(count).order_by_u64_field("time", Order::Desc);
        let found = searcher.search(&TermQuery::new(term, IndexRecordOption::Basic), &order)?;
        found.iter().map(|(_, at)| Ok(Passage::from_document(&searcher.doc(*at)?))).collect()
    }

    pub fn passage(&self, id: Id) -> Result<Option<Passage>> {
        Ok(self.having(FIELDS.id, id, 1)?.pop())
    }

    /// Up to `count` passages with the text that `digest` stands for.
    pub fn with_digest(&self, digest: Digest, count: usize) -> Result<Vec<Passage>> {
        self.having(FIELDS.digest, digest, count)
    }

    /// The ids of all searchable passages, sorted.
    pub fn ids(&self) -> Result<Vec<Id>> {
        let mut ids = Vec::new();
        for segment in self.segments() {
            let column = segment.fast_fields().u64("id")?;
            ids.extend(segment.doc_ids_alive().filter_map(|doc| column.first(doc)));
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    /// The digests of all passages that are searched by meaning, newest first.
    pub fn digests(&self) -> Result<Vec<Digest>> {
        let mut dated = Vec::new();
        for segment in self.segments() {
            let fast = segment.fast_fields();
            let (digests, times) = (fast.u64("digest")?, fast.u64("time")?);
            let docs = segment.doc_ids_alive();
            dated.extend(docs.filter_map(|doc| times.first(doc).zip(digests.first(doc))));
        }
        dated.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        Ok(dated.into_iter().map(|(_, digest)| digest).collect())
    }

    /// The best passages by BM25, within the limits of [`KeywordSearch`](super::keyword::KeywordSearch).
    pub(super) fn best(&self, query_terms: &[QueryTerm]) -> Result<Vec<Id>> {
        let Some(searcher) = &self.searcher else { return Ok(Vec::new()) };
        let (mut ids, mut counts) = (Vec::new(), HashMap::<u64, usize>::new());
        let mut columns = HashMap::new();
        for _ in 0..MAX_ROUNDS {
            let full = counts.iter().filter(|(_, count)| **count == MAX_HITS_PER_SOURCE);
            let query = any_of(query_terms, full.map(|(group, _)| *group));
            let order = TopDocs::with_limit(4 * MAX_HITS).order_by_score();
            let found = searcher.search(&query, &order)?;
            for (_, DocAddress { segment_ord, doc_id }) in &found {
                let fast = searcher.segment_reader(*segment_ord).fast_fields();
                let (id, group) = match columns.entry(*segment_ord) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert((fast.u64("id")?, fast.u64("group")?)),
                };
                let Some((id, group)) = id.first(*doc_id).zip(group.first(*doc_id)) else {
                    continue;
                };
                let count = counts.entry(group).or_default();
                if *count < MAX_HITS_PER_SOURCE && !ids.contains(&id) {
                    *count += 1;
                    ids.push(id);
                }
            }
            if found.len() < 4 * MAX_HITS || ids.len() >= MAX_HITS / 2 {
                break;
            }
        }
        ids.truncate(MAX_HITS);
        Ok(ids)
    }

    fn having(&self, field: Field, value: u64, count: usize) -> Result<Vec<Passage>> {
        let Some(searcher) = &self.searcher else { return Ok(Vec::new()) };
        let (term, mut passages) = (Term::from_field_u64(field, value), Vec::new());
        for (number, segment) in (0..).zip(self.segments()) {
            let terms = segment.inverted_index(field)?;
            let Some(docs) = terms.read_postings(&term, IndexRecordOption::Basic)? else {
                continue;
            };
            for doc in alive(segment, docs) {
                passages.push(Passage::from_document(&searcher.doc(DocAddress::new(number, doc))?));
                if passages.len() == count {
                    return Ok(passages);
                }
            }
        }
        Ok(passages)
    }

    fn segments(&self) -> &[SegmentReader] {
        self.searcher.as_ref().map_or(&[], Searcher::segment_readers)
    }
}

fn alive(segment: &SegmentReader, mut docs: impl DocSet) -> impl Iterator<Item = u32> {
    let all = std::iter::successors(Some(docs.doc()), move |_| Some(docs.advance()));
    all.take_while(|doc| *doc != TERMINATED).filter(|doc| !segment.is_deleted(*doc))
}

fn any_of(query_terms: &[QueryTerm], except_groups: impl Iterator<Item = u64>) -> BooleanQuery {
    let mut clauses = Vec::<(Occur, Box<dyn Query>)>::new();
    for QueryTerm { term, weight } in query_terms {
        for (field, share) in [(FIELDS.text, 1.0), (FIELDS.title, TITLE_WEIGHT)] {
            let term = Term::from_field_text(field, term);
            let query = Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs));
            clauses.push((Occur::Should, Box::new(BoostQuery::new(query, weight * share))));
        }
    }
    for group in except_groups {
        let term = Term::from_field_u64(FIELDS.group, group);
        clauses.push((Occur::MustNot, Box::new(TermQuery::new(term, IndexRecordOption::Basic))));
    }
    BooleanQuery::new(clauses)
}
