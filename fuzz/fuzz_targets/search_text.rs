//! Passages lose no text, a query's terms are among the indexed ones, and an excerpt's lines stay
//! single lines.
#![no_main]

use libfuzzer_sys::fuzz_target;
use planck_sidecar::fuzzing::{TermSplitter, chunks, excerpt_lines, query_terms};

fuzz_target!(|text: &str| {
    let visible = |text: &str| text.replace(char::is_whitespace, "");
    assert_eq!(String::from_iter(chunks(text).map(|chunk| visible(chunk.text))), visible(text));

    let query = text.lines().next().unwrap_or_default();
    let (sought, mut splitter) = (query_terms(query), TermSplitter::default());
    let indexed = Vec::from_iter(splitter.terms(query));
    for term in &sought {
        assert!(indexed.contains(&term.term.as_str()), "{term:?} is not in {indexed:?}");
    }

    for chunk in chunks(text) {
        for (number, line) in excerpt_lines(chunk.text, &sought) {
            assert!(chunk.first_line + number <= text.lines().count());
            assert!(!line.contains(char::is_control));
        }
    }
});
