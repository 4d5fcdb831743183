//! The formatting of a DOC that bears on its text. It is stored as lists of changes to a style,
//! each a code and an operand.

use super::doc_file::{File, Runs, STYLES, number, slice};

/// Styles may be based on each other in a cycle.
const MAX_ANCESTORS: usize = 20;

pub struct Formatting<'a> {
    file: &'a File,
    styles: Vec<Style<'a>>,
    paragraphs: Runs<'a>,
    pub characters: Runs<'a>,
}

#[derive(Default)]
struct Style<'a> {
    /// From 1 to 9 for the built-in headings.
    identity: usize,
    parent: usize,
    paragraph: &'a [u8],
    character: &'a [u8],
}

#[derive(Default)]
pub struct Paragraph {
    pub style: usize,
    /// From 0. Body text has none.
    pub outline_level: Option<usize>,
    /// From 1.
    pub list: usize,
    pub list_level: usize,
    /// How many tables it is in.
    pub depth: usize,
    pub ends_cell: bool,
    pub ends_row: bool,
    /// At the end of a row, where its cells begin and end.
    pub edges: Vec<i16>,
}

#[derive(Clone, Copy, Default)]
pub struct Character {
    pub is_bold: bool,
    pub is_italic: bool,
    pub is_struck: bool,
    pub is_hidden: bool,
    pub is_deleted: bool,
    /// 1 for a superscript and 2 for a subscript.
    pub script: usize,
    pub font: Option<usize>,
    /// A font and a character in it, which are shown in the place of the text.
    pub symbol: Option<(usize, usize)>,
    /// The number in the name of an embedded object's folder.
    pub object: usize,
    /// Whether what looks like a picture is a field's data.
    pub is_data: bool,
}

fn changes(mut list: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let code = number(list.get(..2)?, 0, 2);
        let (start, length) = match code >> 13 {
            0 | 1 => (2, 1),
            3 => (2, 4),
            7 => (2, 3),
            6 if code == 0xD608 => (4, number(list, 2, 2).saturating_sub(1)),
            6 => (3, number(list, 2, 1)),
            _ => (2, 2),
        };
        let operand = slice(list, start, length);
        list = slice(list, start + length, usize::MAX);
        Some((code, operand))
    })
}

impl<'a> Formatting<'a> {
    pub fn new(file: &'a File) -> Self {
        let (table, mut styles) = (file.table(STYLES), Vec::new());
        let (mut at, head_bytes) = (2 + number(table, 0, 2), number(table, 4, 2));
        while at < table.len() {
            let style = slice(table, at + 2, number(table, at, 2));
            styles.push(Style::new(style, head_bytes));
            at += 2 + style.len().next_multiple_of(2);
        }
        Self { file, styles, paragraphs: file.paragraph_runs(), characters: file.character_runs() }
    }

    /// A style and its ancestors, starting with the most distant.
    fn ancestry(&self, style: usize) -> Vec<&Style<'a>> {
        let all = std::iter::successors(self.styles.get(style), |it| self.styles.get(it.parent));
        let mut all = Vec::from_iter(all.take(MAX_ANCESTORS));
        all.reverse();
        all
    }

    /// The formatting of the paragraph whose last character is at `position`.
    pub fn paragraph(&self, position: usize) -> Paragraph {
        let [own, later] = self.file.formatting(&self.paragraphs, position);
        let restyled = changes(later).find(|(code, _)| *code == 0x4600).map(|(_, style)| style);
        let style = number(restyled.unwrap_or(own), 0, 2);
        let mut paragraph = Paragraph { style, ..Paragraph::default() };
        for style in self.ancestry(style) {
            if let level @ 1..=9 = style.identity {
                paragraph.outline_level = Some(level - 1);
            }
            changes(style.paragraph).for_each(|change| paragraph.apply(change));
        }
        for (code, operand) in changes(slice(own, 2, usize::MAX)).chain(changes(later)) {
            // A list that is too long for its page is in the data stream.
            if matches!(code, 0x6646 | 0x646B) {
                let (data, at) = (&self.file.data, number(operand, 0, 4));
                changes(slice(data, at + 2, number(data, at, 2)))
                    .for_each(|it| paragraph.apply(it));
            }
            paragraph.apply((code, operand));
        }
        paragraph
    }

    pub fn character(&self, lists: [&[u8]; 2], paragraph: &Paragraph) -> Character {
        let own = || lists.into_iter().flat_map(changes);
        let style = own().filter(|(code, _)| *code == 0x4A30).last();
        let style = style.map(|(_, style)| self.ancestry(number(style, 0, 2))).unwrap_or_default();
        let mut character = Character::default();
        for style in self.ancestry(paragraph.style).into_iter().chain(style) {
            character = character.with(changes(style.character));
        }
        character.with(own())
    }
}

impl<'a> Style<'a> {
    fn new(style: &'a [u8], head_bytes: usize) -> Self {
        let (identity, kind) = (number(style, 0, 2) & 0xFFF, number(style, 2, 2));
        let after_name = head_bytes + 4 + 2 * number(style, head_bytes, 2);
        let list = |at: usize| slice(style, at + 2, number(style, at, 2));
        let first = list(after_name);
        let second = list(after_name + 2 + first.len().next_multiple_of(2));
        let (paragraph, character) = match kind & 0xF {
            1 => (slice(first, 2, usize::MAX), second),
            2 => (&[][..], first),
            _ => return Self { parent: usize::MAX, ..Self::default() },
        };
        Self { identity, parent: kind >> 4, paragraph, character }
    }
}

impl Paragraph {
    fn apply(&mut self, (code, operand): (usize, &[u8])) {
        let value = number(operand, 0, 4);
        match code {
            0x2640 => self.outline_level = (value < 9).then_some(value),
            // The sign only says how it is indented.
            0x460B => self.list = usize::from((value as i16).unsigned_abs()),
            0x260A => self.list_level = value,
            0x2416 => self.depth = if value == 0 { 0 } else { self.depth.max(1) },
            0x6649 => self.depth = value,
            0x244B => self.ends_cell = value != 0,
            0x2417 | 0x244C => self.ends_row = value != 0,
            0xD608 => {
                let edges = slice(operand, 1, 2 * (number(operand, 0, 1) + 1)).as_chunks().0;
                self.edges = edges.iter().map(|edge| i16::from_le_bytes(*edge)).collect();
            }
            _ => {}
        }
    }
}

impl Character {
    fn with<'a>(self, changes: impl Iterator<Item = (usize, &'a [u8])>) -> Self {
        let mut new = self;
        for (code, operand) in changes {
            let value = number(operand, 0, 4);
            // From 0x80 on, a switch is relative to the style's.
            let switch = |inherited: bool| (value >= 0x80 && inherited) != (value & 1 == 1);
            match code {
                0x0800 => new.is_deleted = switch(self.is_deleted),
                0x0806 => new.is_data = switch(self.is_data),
                0x0835 => new.is_bold = switch(self.is_bold),
                0x0836 => new.is_italic = switch(self.is_italic),
                0x0837 | 0x2A53 => new.is_struck = switch(self.is_struck),
                0x083C => new.is_hidden = switch(self.is_hidden),
                0x2A48 => new.script = value,
                0x4A4F | 0x4A51 => new.font = Some(value),
                0x6A03 => new.object = value,
                0x6A09 => new.symbol = Some((value & 0xFFFF, value >> 16)),
                _ => {}
            }
        }
        new
    }
}
