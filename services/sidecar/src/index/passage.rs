//! What a collection holds, and how tantivy stores it.

use std::sync::LazyLock;

use tantivy::TantivyDocument;
use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions, Value,
};

use crate::semantic::Digest;

pub const TOKENIZER: &str = "words";

/// Identifies a passage. It changes when the passage's content does.
pub type Id = u64;

/// A piece of a file or of a conversation, or a whole fetched page.
#[derive(Clone, Debug, Default)]
pub struct Passage {
    /// The file, session or page. Passages are removed by their source.
    pub source: Vec<u8>,
    /// Searched along with the text.
    pub title: String,
    pub text: String,
    /// Where it lies in its source, in a form that the collection's owner chooses.
    pub location: String,
    pub revision: Revision,
}

/// Which version of its source a passage is from. It can be read without loading the passage.
#[derive(Clone, Copy, Debug, Default)]
pub struct Revision {
    pub fingerprint: u64,
    /// Higher is later.
    pub time: u64,
}

/// How a passage can be found. Each includes those before it.
#[derive(Clone, Copy, PartialEq)]
pub enum SearchableBy {
    Source,
    Keyword,
    Meaning,
}

pub struct Fields {
    pub schema: Schema,
    pub source: Field,
    pub title: Field,
    pub text: Field,
    pub id: Field,
    pub digest: Field,
    /// A hash of the source.
    pub group: Field,
    unsearched: Field,
    location: Field,
    fingerprint: Field,
    time: Field,
}

pub static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let indexing = TextFieldIndexing::default().set_tokenizer(TOKENIZER);
    let indexing = indexing.set_index_option(IndexRecordOption::WithFreqs);
    let words = TextOptions::default().set_indexing_options(indexing).set_stored();
    let mut schema = Schema::builder();
    Fields {
        source: schema.add_bytes_field("source", INDEXED | STORED),
        title: schema.add_text_field("title", words.clone()),
        text: schema.add_text_field("text", words),
        id: schema.add_u64_field("id", INDEXED | FAST),
        digest: schema.add_u64_field("digest", INDEXED | FAST),
        group: schema.add_u64_field("group", INDEXED | FAST),
        unsearched: schema.add_text_field("unsearched", STORED),
        location: schema.add_text_field("place", STORED),
        fingerprint: schema.add_u64_field("stamp", FAST | STORED),
        time: schema.add_u64_field("time", FAST | STORED),
        schema: schema.build(),
    }
});

impl Passage {
    pub fn id(&self) -> Id {
        self.id_given(self.digest())
    }

    /// The text that is sent to the embedding model.
    pub fn text_to_embed(&self) -> String {
        match self.title.is_empty() {
            true => self.text.clone(),
            false => format!("{}\n{}", self.title, self.text),
        }
    }

    fn digest(&self) -> Digest {
        hash(&[self.title.as_bytes(), self.text.as_bytes()])
    }

    fn id_given(&self, digest: Digest) -> Id {
        hash(&[&self.source, self.location.as_bytes(), &digest.to_le_bytes()])
    }

    pub(super) fn group(&self) -> u64 {
        hash(&[&self.source])
    }

    pub(super) fn to_document(&self, searchable_by: SearchableBy) -> TantivyDocument {
        let fields = &*FIELDS;
        let mut document = TantivyDocument::new();
        document.add_bytes(fields.source, &self.source);
        document.add_text(fields.location, &self.location);
        document.add_u64(fields.fingerprint, self.revision.fingerprint);
        document.add_u64(fields.time, self.revision.time);
        if searchable_by == SearchableBy::Source {
            document.add_text(fields.unsearched, &self.text);
            return document;
        }
        let digest = self.digest();
        document.add_text(fields.title, &self.title);
        document.add_text(fields.text, &self.text);
        document.add_u64(fields.id, self.id_given(digest));
        document.add_u64(fields.group, self.group());
        if searchable_by == SearchableBy::Meaning {
            document.add_u64(fields.digest, digest);
        }
        document
    }

    pub(super) fn from_document(document: &TantivyDocument) -> Self {
        let fields = &*FIELDS;
        let text = |field| document.get_first(field).and_then(|value| value.as_str());
        let number = |field| document.get_first(field).and_then(|v| v.as_u64()).unwrap_or(0);
        let source = document.get_first(fields.source).and_then(|value| value.as_bytes());
        Self {
            source: source.unwrap_or_default().to_vec(),
            title: text(fields.title).unwrap_or_default().to_owned(),
            text: text(fields.text).or(text(fields.unsearched)).unwrap_or_default().to_owned(),
            location: text(fields.location).unwrap_or_default().to_owned(),
            revision: Revision {
                fingerprint: number(fields.fingerprint),
                time: number(fields.time),
            },
        }
    }
}

/// A hash that is the same in every process and release, and for which a file's author cannot
/// easily make collisions.
pub fn hash(parts: &[&[u8]]) -> u64 {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part);
    }
    context.finish().as_ref().first_chunk().copied().map_or(0, u64::from_le_bytes)
}
