//! Cuts text between words, since the harness masks only a secret that reaches it whole.

/// A longer word is unlikely to be a secret, so it may be cut.
const LONGEST_WORD: usize = 256;

/// The start of `text` within `max_bytes`, with no part of a word of up to 256 bytes.
pub fn head(text: &str, max_bytes: usize) -> &str {
    &text[..before_word(text.as_bytes(), text.floor_char_boundary(max_bytes))]
}

/// The end of `text` within `max_bytes`, with no part of a word of up to 256 bytes.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    let bytes = text.as_bytes();
    let at = text.ceil_char_boundary(text.len().saturating_sub(max_bytes));
    let part = splits_word(bytes, at).then(|| word_length(bytes[at..].iter()));
    &text[at + part.flatten().unwrap_or(0)..]
}

/// Moves `at` back to the start of the word that it would split, unless that word starts the text.
pub(crate) fn before_word(bytes: &[u8], at: usize) -> usize {
    let part = splits_word(bytes, at).then(|| word_length(bytes[..at].iter().rev()));
    at - part.flatten().unwrap_or(0)
}

fn splits_word(bytes: &[u8], at: usize) -> bool {
    at > 0 && bytes.get(at - 1..=at).is_some_and(|pair| pair.iter().all(is_word_byte))
}

fn word_length<'a>(bytes: impl Iterator<Item = &'a u8>) -> Option<usize> {
    bytes.take(LONGEST_WORD).position(|byte| !is_word_byte(byte))
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_graphic() && !b"\"'`,;<>()[]{}".contains(byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_kept_whole_or_left_out() {
        let (before, word, after) = ("é {\"key\":\"", "dummy-Key_0123/45+67=", "\"} é");
        let text = format!("{before}{word}{after}");
        for part in 1..word.len() {
            assert_eq!(head(&text, before.len() + part), before);
            assert_eq!(tail(&text, after.len() + part), after);
        }
        assert!(head(&text, before.len() + word.len()).ends_with(word));
        assert!(tail(&text, after.len() + word.len()).starts_with(word));
        assert_eq!([head(&text, 1), tail(&text, 1), head(&text, 99)], ["", "", &text]);
    }

    #[test]
    fn a_word_that_is_long_or_alone_fills_the_room() {
        let text = format!(" {} ", "x".repeat(1000));
        assert_eq!([head(&text, 300).len(), tail(&text, 300).len()], [300, 300]);
        assert_eq!([head("abcdef", 2), tail("abcdef", 2)], ["ab", "ef"]);
    }
}
