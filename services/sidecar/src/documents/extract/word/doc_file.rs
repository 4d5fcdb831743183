//! The streams and tables of a DOC from Word 97 on, as [MS-DOC] describes them.
//!
//! Reads are lenient: a number outside its stream is 0, and a range is cut at the stream's end.
//! Only the text itself must be complete. A "story" is Word's term for a separate flow of text,
//! such as the body or the footnotes.

use encoding_rs::WINDOWS_1252;

use crate::documents::error::ExtractError;
use crate::documents::extract::embedded::Compound;

// Offsets in the file's header. Each holds the offset and the length of a table.
pub const STYLES: usize = 0xA2;
pub const FOOTNOTE_MARKS: usize = 0xAA;
pub const FOOTNOTES: usize = 0xB2;
pub const COMMENT_MARKS: usize = 0xBA;
pub const COMMENTS: usize = 0xC2;
pub const SECTIONS: usize = 0xCA;
pub const HEADERS: usize = 0xF2;
const CHARACTER_PAGES: usize = 0xFA;
const PARAGRAPH_PAGES: usize = 0x102;
const FONTS: usize = 0x112;
const PIECES: usize = 0x1A2;
const AUTHORS: usize = 0x1BA;
pub const SHAPES: usize = 0x1DA;
pub const ENDNOTE_MARKS: usize = 0x20A;
pub const ENDNOTES: usize = 0x212;
pub const TEXT_BOXES: usize = 0x25A;
pub const LISTS: usize = 0x2E2;
pub const LIST_USES: usize = 0x2EA;

const PAGE_BYTES: usize = 512;
/// Formatting changes that fit in a piece's own two bytes: the short code, and the full code that
/// it stands for.
#[rustfmt::skip]
const SHORT_CHANGES: [(usize, u16); 10] = [
    (0x0C, 0x260A), (0x18, 0x2416), (0x19, 0x2417), (0x41, 0x0800), (0x55, 0x0835),
    (0x56, 0x0836), (0x57, 0x0837), (0x5C, 0x083C), (0x68, 0x2A48), (0x78, 0x2640),
];

pub struct File {
    main: Vec<u8>,
    tables: Vec<u8>,
    pub data: Vec<u8>,
    /// The text of all stories, in UTF-16. A "position" is an index into this.
    pub text: Vec<u16>,
    pieces: Vec<Piece>,
}

/// A stretch of text that is stored in one place.
struct Piece {
    position: usize,
    offset: usize,
    bytes_per_unit: usize,
    /// What a fast save has changed in its formatting.
    changes: Vec<u8>,
}

/// Runs of formatting, each with the offset in the main stream at which it ends.
pub type Runs<'a> = Vec<(usize, &'a [u8])>;

pub fn slice(bytes: &[u8], start: usize, length: usize) -> &[u8] {
    let rest = bytes.get(start..).unwrap_or_default();
    &rest[..length.min(rest.len())]
}

/// The little-endian number of `length` bytes.
pub fn number(bytes: &[u8], start: usize, length: usize) -> usize {
    slice(bytes, start, length).iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
}

/// Reads a length-prefixed UTF-16 string. Also returns how many bytes it took, with the prefix.
pub fn string(bytes: &[u8], start: usize) -> (String, usize) {
    let length = 2 * number(bytes, start, 2);
    (String::from_utf16_lossy(&Vec::from_iter(units(slice(bytes, start + 2, length)))), 2 + length)
}

fn units(bytes: &[u8]) -> impl Iterator<Item = u16> {
    bytes.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair))
}

/// A table of ranges, each with `size` bytes of data.
fn ranges(table: &[u8], size: usize) -> Vec<(usize, usize, &[u8])> {
    let count = table.len().saturating_sub(4) / (4 + size);
    let entry = |index: usize| {
        let data = slice(table, 4 * (count + 1) + size * index, size);
        (number(table, 4 * index, 4), number(table, 4 * index + 4, 4), data)
    };
    (0..count).map(entry).collect()
}

impl File {
    pub fn is_before_97(main: &[u8]) -> bool {
        number(main, 0, 2) != 0xA5EC && number(main, 2, 2) < 0xC0
    }

    pub fn open(compound: &mut Compound, storage: &str) -> Result<Self, ExtractError> {
        let mut stream = |name| compound.open_stream_by_path(&format!("{storage}{name}"));
        let main = stream("WordDocument").map_err(ExtractError::corrupt)?;
        let flags = number(&main, 0x0A, 2);
        if flags & 0x100 != 0 {
            return Err(ExtractError::Encrypted);
        }
        let tables = stream(if flags & 0x200 == 0 { "0Table" } else { "1Table" });
        let (tables, data) =
            (tables.map_err(ExtractError::corrupt)?, stream("Data").unwrap_or_default());
        let mut file = Self { main, tables, data, text: Vec::new(), pieces: Vec::new() };
        (file.text, file.pieces) = file.read_pieces();
        if file.pieces.is_empty() || file.text.len() < file.stories()[1] {
            return Err(ExtractError::corrupt("its text is incomplete"));
        }
        Ok(file)
    }

    fn read_pieces(&self) -> (Vec<u16>, Vec<Piece>) {
        let (mut rest, mut shared_changes) = (self.table(PIECES), Vec::new());
        while rest.first() == Some(&1) {
            let changes = slice(rest, 3, number(rest, 1, 2));
            shared_changes.push(changes);
            rest = slice(rest, 3 + changes.len(), usize::MAX);
        }
        let (mut text, mut pieces) = (Vec::new(), Vec::new());
        for (position, end, piece) in ranges(slice(rest, 5, number(rest, 1, 4)), 8) {
            if position != text.len() {
                break;
            }
            let (place, length) = (number(piece, 2, 4), end.saturating_sub(position));
            let (offset, bytes_per_unit) =
                if place & (1 << 30) == 0 { (place, 2) } else { ((place - (1 << 30)) / 2, 1) };
            let bytes = slice(&self.main, offset, length * bytes_per_unit);
            match bytes_per_unit {
                1 => text.extend(WINDOWS_1252.decode_without_bom_handling(bytes).0.encode_utf16()),
                _ => text.extend(units(bytes)),
            }
            let changes = match number(piece, 6, 2) {
                code if code & 1 == 1 => shared_changes.get(code >> 1).map(|it| it.to_vec()),
                code => (SHORT_CHANGES.iter().find(|(short, _)| *short == (code & 0xFF) >> 1))
                    .map(|(_, long)| [&long.to_le_bytes()[..], &[(code >> 8) as u8]].concat()),
            };
            let changes = changes.unwrap_or_default();
            pieces.push(Piece { position, offset, bytes_per_unit, changes });
        }
        (text, pieces)
    }

    /// The start positions of the body, footnotes, headers, macros, comments, endnotes, text boxes
    /// and the headers' text boxes, followed by the end of the last.
    pub fn stories(&self) -> [usize; 9] {
        std::array::from_fn(|count| (0..count).map(|it| number(&self.main, 0x4C + 4 * it, 4)).sum())
    }

    pub fn table(&self, place: usize) -> &[u8] {
        slice(&self.tables, number(&self.main, place, 4), number(&self.main, place + 4, 4))
    }

    /// Like [`Self::table`], for a table that continues past its stated length.
    pub fn unbounded_table(&self, place: usize) -> &[u8] {
        let length = if self.table(place).is_empty() { 0 } else { usize::MAX };
        slice(&self.tables, number(&self.main, place, 4), length)
    }

    /// The entries of a table, each with its start, its end, and `size` bytes of data.
    pub fn ranges(&self, place: usize, size: usize) -> Vec<(usize, usize, &[u8])> {
        ranges(self.table(place), size)
    }

    pub fn character_runs(&self) -> Runs<'_> {
        self.runs(CHARACTER_PAGES, 1, |page, at| slice(page, at + 1, number(page, at, 1)))
    }

    /// Each begins with two bytes for the paragraph's style.
    pub fn paragraph_runs(&self) -> Runs<'_> {
        self.runs(PARAGRAPH_PAGES, 13, |page, at| match number(page, at, 1) {
            0 => slice(page, at + 2, 2 * number(page, at + 1, 1)),
            words => slice(page, at + 1, 2 * words - 1),
        })
    }

    fn runs(&self, place: usize, size: usize, read: fn(&[u8], usize) -> &[u8]) -> Runs<'_> {
        let mut runs = Runs::new();
        for (.., page) in self.ranges(place, 4) {
            let page = slice(&self.main, (number(page, 0, 4) & 0x3F_FFFF) * PAGE_BYTES, PAGE_BYTES);
            let length = 4 + number(page, PAGE_BYTES - 1, 1) * (4 + size);
            runs.extend(ranges(slice(page, 0, length), size).into_iter().map(|(_, end, entry)| {
                (end, if entry[0] == 0 { &[][..] } else { read(page, 2 * usize::from(entry[0])) })
            }));
        }
        runs.sort_by_key(|(end, _)| *end);
        runs
    }

    /// The formatting in `runs` at a position, and what a fast save has changed there.
    pub fn formatting<'a>(&'a self, runs: &Runs<'a>, position: usize) -> [&'a [u8]; 2] {
        let piece = &self.pieces[self.pieces.partition_point(|it| it.position <= position) - 1];
        let offset = piece.offset + (position - piece.position) * piece.bytes_per_unit;
        let run = runs.get(runs.partition_point(|(end, _)| *end <= offset));
        [run.map_or(&[], |(_, changes)| changes), &piece.changes]
    }

    pub fn fonts(&self) -> Vec<String> {
        let (table, mut at, mut names) = (self.table(FONTS), 4, Vec::new());
        while at < table.len() {
            let font = slice(table, at + 1, number(table, at, 1));
            let name = units(slice(font, 39, usize::MAX)).take_while(|unit| *unit != 0);
            names.push(String::from_utf16_lossy(&Vec::from_iter(name)));
            at += 1 + font.len();
        }
        names
    }

    pub fn authors(&self) -> Vec<String> {
        let (table, mut at, mut names) = (self.table(AUTHORS), 0, Vec::new());
        while at < table.len() {
            let (name, length) = string(table, at);
            names.push(name);
            at += length;
        }
        names
    }
}
