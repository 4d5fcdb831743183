//! Turns text into the terms that both indexes hold, so that they agree on what matches.

use std::collections::HashMap;

use frostem::{Algorithm, Stemmer};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A longer run of letters is data, such as base64.
const MAX_WORD_BYTES: usize = 128;
const MIN_NAME_BYTES: usize = 3;
const MAX_REMEMBERED_WORDS: usize = 50_000;
/// Enough for one use of a whole identifier to outrank any number of uses of its parts.
const WHOLE_WEIGHT: f32 = 3.0;
/// Left out of a query that has other words.
const STOP_WORDS: &str = "a about an and are as at be by can could did do does for from had has have \
    how i in is it its me my of on or our s should so that the their there these this to us was we \
    were what when where which who why will with would you your";

/// A term of a query.
#[derive(Clone, Debug)]
pub struct QueryTerm {
    pub term: String,
    pub weight: f32,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A word, or a part of an identifier.
    Part,
    /// An identifier of several parts, without its underscores.
    Whole,
    /// An extra term that is indexed but left out of queries: a single character in a script
    /// without spaces, `user` for `user1`, or `oauth` for `OAuthToken`.
    Alternative,
}

/// Splits text into terms. It caches the terms of each word, since stemming is most of the cost of
/// indexing.
#[derive(Clone, Default)]
pub struct TermSplitter {
    known: HashMap<Box<str>, Box<str>>,
    terms: String,
    token: Token,
}

impl TermSplitter {
    /// The terms that are indexed for `text`.
    pub fn terms(&mut self, text: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.split(text);
        self.terms.split_ascii_whitespace()
    }

    fn split(&mut self, text: &str) {
        self.terms.clear();
        for (_, word) in words(text) {
            if let Some(terms) = self.known.get(word) {
                self.terms.push_str(terms);
                continue;
            }
            let start = self.terms.len();
            analyse(word, &mut |term, _| self.terms.extend([term, " "]));
            if self.known.len() == MAX_REMEMBERED_WORDS {
                self.known.clear();
            }
            if word.len() <= MAX_WORD_BYTES {
                self.known.insert(word.into(), self.terms[start..].into());
            }
        }
    }
}

/// The distinct terms to look for, in the query's order.
pub fn query_terms(query: &str) -> Vec<QueryTerm> {
    // In capitals it is a name, as in `CAN bus`.
    let is_stop_word = |word: &str| {
        let is_name = word.len() > 1 && word.chars().all(char::is_uppercase);
        !is_name && STOP_WORDS.split(' ').any(|stop_word| stop_word.eq_ignore_ascii_case(word))
    };
    let has_others = words(query).any(|(_, word)| !is_stop_word(word));
    let mut all = Vec::<QueryTerm>::new();
    for (_, word) in words(query).filter(|(_, word)| !(has_others && is_stop_word(word))) {
        analyse(word, &mut |term, kind| {
            if kind != Kind::Alternative && all.iter().all(|query_terms| query_terms.term != term) {
                let weight = if kind == Kind::Whole { WHOLE_WEIGHT } else { 1.0 };
                all.push(QueryTerm { term: term.to_owned(), weight });
            }
        });
    }
    all
}

/// Each match in `text`, as its byte offset and the index of its term in `query_terms`.
pub fn matches(text: &str, query_terms: &[QueryTerm]) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    for (at, word) in words(text) {
        analyse(word, &mut |term, _| {
            if let Some(index) = query_terms.iter().position(|query_terms| query_terms.term == term)
            {
                found.push((at + word.find(term).unwrap_or(0), index));
            }
        });
    }
    found
}

/// Runs of letters, digits and underscores, each with its byte offset.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_inside = |c: char| match c.is_ascii() {
        true => c.is_ascii_alphanumeric() || c == '_',
        false => c.is_alphanumeric() || is_combining_mark(c),
    };
    let start = text.as_ptr().addr();
    let words = text.split(move |c| !is_inside(c)).filter(|word| !word.is_empty());
    words.map(move |word| (word.as_ptr().addr() - start, word))
}

fn analyse(word: &str, emit: &mut dyn FnMut(&str, Kind)) {
    let letters: Vec<char> = match word.is_ascii() {
        true => word.chars().collect(),
        false => word.nfkd().filter(|c| !is_accent(*c)).nfc().collect(),
    };
    // One ligature may stand for several words.
    let words = letters.split(|c| *c == ' ');
    for run in words.flat_map(|word| word.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b))) {
        if !is_unspaced(run[0]) {
            identifier(run, emit);
            continue;
        }
        let kind = if run.len() == 1 { Kind::Part } else { Kind::Alternative };
        run.iter().for_each(|c| emit(c.encode_utf8(&mut [0; 4]), kind));
        run.windows(2).for_each(|pair| emit(&String::from_iter(pair), Kind::Part));
    }
}

fn identifier(letters: &[char], emit: &mut dyn FnMut(&str, Kind)) {
    if letters.len() > MAX_WORD_BYTES {
        return;
    }
    let stemmer = Stemmer::new(Algorithm::English);
    let (mut whole, mut parts) = (String::new(), 0);
    for piece in letters.split(|c| *c == '_') {
        let (mut start, mut initial) = (0, None);
        for end in (1..=piece.len()).filter(|end| ends_part(piece, *end)) {
            let from = whole.len();
            piece[start..end].iter().for_each(|c| push_folded(&mut whole, *c));
            emit(&stemmer.stem(&whole[from..]), Kind::Part);
            let name = whole[from..].trim_end_matches(|c: char| c.is_ascii_digit());
            let unnumbered = Some(name)
                .filter(|name| (MIN_NAME_BYTES..whole.len() - from).contains(&name.len()));
            for other in initial.map(|at| &whole[at..]).into_iter().chain(unnumbered) {
                emit(&stemmer.stem(other), Kind::Alternative);
            }
            initial = (end - start == 1).then_some(from);
            (start, parts) = (end, parts + 1);
        }
    }
    if parts > 1 {
        emit(&stemmer.stem(&whole), Kind::Whole);
    }
}

/// As in `load|Skill`, `utf8|Text` and `HTTP|Skill`, but not `UR|Ls`.
fn ends_part(piece: &[char], at: usize) -> bool {
    match (piece[at - 1], &piece[at..]) {
        (_, []) => true,
        (_, [next, ..]) if !next.is_uppercase() => false,
        (last, _) if !last.is_uppercase() => true,
        (_, [_, 's', rest @ ..]) if !rest.first().is_some_and(|c| c.is_lowercase()) => false,
        (_, rest) => rest.get(1).is_some_and(|c| c.is_lowercase()),
    }
}

/// Lower case, and plain forms for the letters that Unicode does not decompose.
fn push_folded(text: &mut String, letter: char) {
    for lower in letter.to_lowercase() {
        match lower {
            'ß' => text.push_str("ss"),
            'æ' => text.push_str("ae"),
            'œ' => text.push_str("oe"),
            'ø' => text.push('o'),
            'ł' => text.push('l'),
            'đ' => text.push('d'),
            'ı' => text.push('i'),
            'ς' => text.push('σ'),
            other => text.push(other),
        }
    }
}

/// Accents, the optional vowels of Hebrew and Arabic, and variation selectors.
fn is_accent(c: char) -> bool {
    matches!(c as u32, 0x300..=0x36F | 0x591..=0x5C7 | 0x64B..=0x652 | 0xFE00..=0xFE0F)
}

/// Scripts that are not split at spaces: Thai, Lao, Burmese, Khmer, kana and Han, and also Hangul,
/// which joins particles to words.
fn is_unspaced(c: char) -> bool {
    matches!(c as u32, 0xE00..=0xEFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x3005..=0x9FFF
        | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0x20000..=0x323AF)
}

pub struct Stream<'a> {
    terms: std::str::SplitAsciiWhitespace<'a>,
    token: &'a mut Token,
}

impl Tokenizer for TermSplitter {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        self.split(text);
        self.token.reset();
        Stream { terms: self.terms.split_ascii_whitespace(), token: &mut self.token }
    }
}

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        let Some(term) = self.terms.next() else { return false };
        term.clone_into(&mut self.token.text);
        self.token.position = self.token.position.wrapping_add(1);
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ligature_of_several_words_is_sought_as_it_is_indexed() {
        let query_terms = Vec::from_iter(query_terms("ﷺ").into_iter().map(|it| it.term));
        assert_eq!(query_terms, ["صلى", "الله", "عليه", "وسلم"]);
        assert_eq!(Vec::from_iter(TermSplitter::default().terms("ﷺ")), query_terms);
    }
}
