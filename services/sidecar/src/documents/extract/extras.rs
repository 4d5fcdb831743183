//! What an extractor adds to a document's main text: blocks that cannot pass through the Office
//! library, ruby (reading aids over East Asian words), and a list of what is left out.

use std::collections::BTreeSet;

use super::tables;

/// Unicode noncharacters. A placeholder is a block's number between these two.
const OPEN: char = '\u{FDD4}';
const CLOSE: char = '\u{FDD5}';

#[derive(Default)]
pub struct Extras {
    /// How many files this document is embedded in.
    pub depth: usize,
    blocks: Vec<String>,
    ruby: Vec<String>,
    left_out: BTreeSet<String>,
}

impl Extras {
    pub fn new(depth: usize) -> Self {
        Self { depth, ..Self::default() }
    }

    /// A word to put in the text, which [`Self::finish`] replaces with `block`.
    pub fn placeholder(&mut self, block: String) -> String {
        self.blocks.push(block);
        format!("{OPEN}{}{CLOSE}", self.blocks.len() - 1)
    }

    /// Readings are listed after the text. Inside it they would split words.
    pub fn add_ruby(&mut self, base: &str, reading: &str) {
        self.ruby.push(format!("{base} ({reading})"));
    }

    pub fn leave_out(&mut self, what: impl Into<String>) {
        self.left_out.insert(what.into());
    }

    pub fn finish(mut self, text: &str) -> String {
        let mut text = String::from_iter(text.split_inclusive('\n').map(|it| self.filled(it)));
        if !self.left_out.is_empty() {
            // The note goes first, so that it is on the first page of a long text.
            let names = Vec::from_iter(self.left_out).join(", ");
            text = format!("[Left out: {names}.]\n\n{}", text.trim_start_matches('\n'));
        }
        let mut seen = BTreeSet::new();
        self.ruby.retain(|it| seen.insert(it.clone()));
        if !self.ruby.is_empty() {
            text = format!("{}\n\n[Ruby: {}]", text.trim_end(), self.ruby.join(", "));
        }
        text
    }

    fn filled(&self, line: &str) -> String {
        let mut pieces = line.split(OPEN);
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (number, rest) = piece.split_once(CLOSE).unwrap_or(("", piece));
            let block = number.parse().ok().and_then(|number: usize| self.blocks.get(number));
            let block = block.map_or("", String::as_str);
            if line.starts_with('|') {
                text += &tables::one_line(block);
            } else {
                let gap = |beside: &str| if beside.trim().is_empty() { "" } else { "\n\n" };
                text += &format!("{}{block}{}", gap(&text), gap(rest));
            }
            text += rest;
        }
        text
    }
}
