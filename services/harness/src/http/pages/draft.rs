//! A reply that is still streaming. The bytes sent stay linear in its length: a finished Markdown
//! block is never sent again, and a long unfinished one is rendered again only once it has grown by
//! a fraction of its size.

use super::highlight::runs_of;
use super::markdown::{block_starts, markdown};
use super::patch::Patch;

/// An open block up to this size is rendered at every change.
const SMALL_BYTES: usize = 2_048;
const GROWTH_DIVISOR: usize = 16;

#[derive(Default)]
pub struct Draft {
    pub text: String,
    /// The thinking that has not been sent yet.
    pub thinking: String,
    has_sent_thinking: bool,
    finished_blocks: usize,
    /// `finished`, `rendered` and `sent` are byte offsets in `text`, in ascending order.
    finished: usize,
    rendered: usize,
    sent: usize,
    /// If the open block is code, the HTML of its runs of lines as they were last sent.
    runs: Option<Vec<String>>,
}

impl Draft {
    /// What has changed since the last call.
    pub fn patches(&mut self) -> impl Iterator<Item = Patch> {
        let thinking = (!self.thinking.is_empty()).then(|| Patch::Think {
            text: std::mem::take(&mut self.thinking),
            whole: !std::mem::replace(&mut self.has_sent_thinking, true),
        });
        let text = (self.sent < self.text.len()).then(|| self.more_text());
        thinking.into_iter().chain(text)
    }

    fn more_text(&mut self) -> Patch {
        let sent = std::mem::replace(&mut self.sent, self.text.len());
        let open = &self.text[self.finished..];
        if open.len() > SMALL_BYTES && self.text.len() - self.rendered < open.len() / GROWTH_DIVISOR
        {
            // Rendering has dropped the white space at the end.
            let is_dropped = |c: char| c == '\n' || (self.runs.is_none() && c.is_whitespace());
            let shown = self.text[..sent].trim_end_matches(is_dropped).len();
            let start = if sent == self.rendered { shown } else { sent };
            return Patch::Raw { text: self.text[start..].to_owned() };
        }
        let html = markdown(open);
        let runs =
            runs_of(&html).map(|runs| runs.into_iter().map(str::to_owned).collect::<Vec<_>>());
        let patch = match (&self.runs, &runs) {
            (Some(old), Some(new)) => {
                // The page may have appended raw text to the last run, so that run is always sent
                // again.
                let same = old.iter().zip(new).take_while(|(old, new)| old == new).count();
                let from = same.min(old.len().saturating_sub(1));
                Patch::Runs { from, html: new[from..].concat() }
            }
            _ => Patch::Blocks { from: self.finished_blocks, html },
        };
        // Until its first line is whole, the block's caption may change.
        self.runs = runs.filter(|_| open.trim_start().contains('\n'));
        // Only whole lines can end a block: `2` starts a paragraph, but `2.` continues the list
        // before it.
        let whole_lines = &open[..open.rfind('\n').map_or(0, |end| end + 1)];
        if let [finished @ .., last] = &block_starts(whole_lines)[..] {
            self.finished_blocks += finished.len();
            self.finished += last;
        }
        self.rendered = self.text.len();
        patch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes that are sent for `text`, if it arrives a few letters at a time.
    fn cost(text: &str) -> usize {
        let mut draft = Draft::default();
        let sizes = text.as_bytes().chunks(40).map(|piece| {
            draft.text += std::str::from_utf8(piece).unwrap();
            serde_json::to_string(&draft.patches().collect::<Vec<_>>()).unwrap().len()
        });
        sizes.sum()
    }

    #[test]
    fn a_reply_four_times_as_long_costs_about_four_times_as_much() {
        let shapes =
            [("", "A paragraph of words.\n\n"), ("```\n", "a line of code\n"), ("", "on and on ")];
        for (opening, piece) in shapes {
            let reply = |bytes: usize| opening.to_owned() + &piece.repeat(bytes / piece.len());
            let (short, long) = (cost(&reply(10_000)), cost(&reply(40_000)));
            assert!(long < short * 5, "{piece:?}: {short}, then {long}");
        }
    }

    #[test]
    fn the_lines_of_a_long_code_block_are_not_all_sent_again() {
        let code = format!("```rust\n{}", "let total = add(1, 2);\n".repeat(2_000));
        let (streamed, whole) = (cost(&code), markdown(&code).len());
        assert!(streamed < whole * 3, "{streamed} for {whole}");
    }

    #[test]
    fn the_blocks_that_are_kept_are_those_of_the_whole_reply() {
        let reply = "Title\n===\n\n1. one\n\n2. two\n   - deep\n\n    indented\n\n| a | b |\n|---|--:|\n\
            | é | 2 |\n\n```rust\nfn a() {}\n\nfn b() {}\n```\n<div>\n\n---\n> said\nlazily\n\n    code\n\nEnd.";
        let mut draft = Draft::default();
        let mut kept = String::new();
        for letter in reply.chars() {
            let before = draft.finished;
            draft.text.push(letter);
            assert_eq!(draft.patches().count(), 1);
            kept += &markdown(&reply[before..draft.finished]);
        }
        kept += &markdown(&reply[draft.finished..]);
        assert_eq!(kept.replace('\n', ""), markdown(reply).replace('\n', ""));
        assert_eq!(draft.finished_blocks, block_starts(reply).len() - 2);
    }
}
