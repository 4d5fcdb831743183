//! A reply as a list of server-sent events.

use bytes::Bytes;

#[derive(Default)]
pub(crate) struct Events {
    frames: Vec<Bytes>,
    through_first_delta: Option<usize>,
}

impl Events {
    /// Bytes that are not to be divided by a cut or a pause.
    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        Self { frames: vec![bytes.into()], through_first_delta: Some(1) }
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    pub fn push(&mut self, frame: String) {
        self.frames.push(frame.into());
    }

    /// Notes that the frame just pushed carried content.
    pub fn mark_delta(&mut self) {
        self.through_first_delta.get_or_insert(self.frames.len());
    }

    /// The frames up to and including the first delta, and the rest.
    pub fn split(mut self) -> (Vec<Bytes>, Vec<Bytes>) {
        // A reply with no content still keeps its terminal marker for the second half.
        let opening = self.frames.len().saturating_sub(1).min(1);
        let rest = self.frames.split_off(self.through_first_delta.unwrap_or(opening));
        (self.frames, rest)
    }
}

/// Each word with the space before it, as tokenizers divide text.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let start = rest.len() - rest.trim_start().len();
        let end = rest[start..].find(char::is_whitespace).map_or(rest.len(), |end| start + end);
        let word;
        (word, rest) = rest.split_at(end);
        (!word.is_empty()).then_some(word)
    })
}

/// Two fragments, so that a client must join a call's arguments before it parses them.
pub(crate) fn halves(json: &str) -> [&str; 2] {
    json.split_at(json.floor_char_boundary(json.len() / 2)).into()
}
