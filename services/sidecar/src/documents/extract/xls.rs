//! XLS. The library finds the cells. It garbles times and keeps the number formats to itself, so
//! those are read here.

use std::collections::HashMap;
use std::io::Cursor;

use office_oxide::cfb::CfbReader;
use office_oxide::xls::{CellValue, Sheet, XlsDocument};
use office_oxide::xlsx::CellRef;

use super::extras::Extras;
use super::number_format;
use super::office::{built_in_format, joined, open_error};
use super::tables::{self, Row};
use crate::documents::error::ExtractError;

// The types of records, by their names in [MS-XLS].
const HEADER: u16 = 0x14;
const FOOTER: u16 = 0x15;
const NOTE: u16 = 0x1C;
const DATE_1904: u16 = 0x22;
const FILE_PASS: u16 = 0x2F;
const XF: u16 = 0xE0;
const TXO: u16 = 0x1B6;
const FORMAT: u16 = 0x41E;
const CHART: u16 = 0x1002;

/// What the library does not tell of a workbook.
#[derive(Default)]
struct Details {
    codes: HashMap<u16, String>,
    /// The id of each cell style's number format.
    formats: Vec<u16>,
    is_1904: bool,
    /// How many records there are of each type, without the empty ones.
    counts: HashMap<u16, usize>,
}

pub fn text(content: &[u8], mut extras: Extras) -> Result<String, ExtractError> {
    let book = XlsDocument::from_reader(Cursor::new(content)).map_err(open_error)?;
    let mut file = CfbReader::new(Cursor::new(content)).map_err(ExtractError::corrupt)?;
    // Without its formats, a date would look like an amount.
    let details = file.open_stream("Workbook").ok().map(|stream| Details::of(&stream));
    let details = details.filter(|it| it.count(FILE_PASS) == 0).ok_or_else(|| {
        ExtractError::NeedsTika("a workbook that is protected, or from before 1997".to_owned())
    })?;
    let unread = [
        (!book.images().is_empty(), "images"),
        (book.has_macros(), "macros"),
        (book.truncated(), "parts that are corrupt or too large"),
        (details.count(CHART) > 0, "charts"),
        (details.count(HEADER) + details.count(FOOTER) > 0, "printed headers and footers"),
        // Each comment has a text box of its own.
        (details.count(TXO) > details.count(NOTE), "text boxes"),
        (file.entries().iter().any(|entry| entry.name.starts_with("MBD")), "embedded files"),
    ];
    unread.into_iter().filter(|it| it.0).for_each(|(_, what)| extras.leave_out(what));
    let mut blocks = Vec::new();
    for (index, sheet) in book.sheets.iter().enumerate() {
        let place = |row, column| format!("{}{}", CellRef::col_name(column), u32::from(row) + 1);
        blocks.push(tables::sheet_heading(index + 1, &sheet.name, sheet.hidden));
        blocks.push(tables::sheet(&rows(sheet, &details)));
        blocks.extend(sheet.hyperlinks.iter().map(|link| {
            format!("[Link on {}: {}]", place(link.row_first, link.col_first.into()), link.target)
        }));
        blocks.extend(sheet.comments.iter().map(|comment| {
            let place = place(comment.row, comment.col.into());
            format!("[Comment on {place}: {}]", comment.text.trim())
        }));
    }
    Ok(extras.finish(&joined(blocks, &[])))
}

fn rows(sheet: &Sheet, details: &Details) -> Vec<Row> {
    let rows = sheet.rows.iter().enumerate().map(|(index, values)| {
        let filled = |(column, value): (usize, &CellValue)| {
            let style = sheet.xf.get(index).and_then(|styles| styles.get(column));
            let text = style.and_then(|style| details.formatted(value, *style));
            let text = text.unwrap_or_else(|| bare(value));
            (!text.trim().is_empty()).then_some((column as u32, text))
        };
        let cells = values.iter().enumerate().filter_map(filled).collect();
        Row { first: index + 1, last: index + 1, cells }
    });
    rows.collect()
}

/// A number has 15 digits, as in Excel, so that the sum of 0.1 and 0.2 is 0.3.
fn bare(value: &CellValue) -> String {
    let CellValue::Number(number) = value else { return value.as_text() };
    CellValue::Number(format!("{number:.14e}").parse().unwrap_or(*number)).as_text()
}

impl Details {
    /// A record is its type and its length, of two bytes each, and then its data.
    fn of(mut stream: &[u8]) -> Self {
        let mut details = Self::default();
        while let Some((kind, length)) = number(stream, 0).zip(number(stream, 2))
            && let Some((data, rest)) = stream[4..].split_at_checked(length.into())
        {
            match kind {
                DATE_1904 => details.is_1904 = number(data, 0) == Some(1),
                XF => details.formats.push(number(data, 2).unwrap_or(0)),
                FORMAT => details.codes.extend(number(data, 0).zip(format_code(data))),
                _ => {}
            }
            *details.counts.entry(kind).or_default() += usize::from(length > 0);
            stream = rest;
        }
        details
    }

    fn count(&self, kind: u16) -> usize {
        self.counts.get(&kind).copied().unwrap_or(0)
    }

    /// `None` for text, and for a number that is best shown bare.
    fn formatted(&self, value: &CellValue, style: u16) -> Option<String> {
        let CellValue::Number(number) = value else { return None };
        let id = *self.formats.get(usize::from(style))?;
        // The built-in date formats of East Asian versions have no code that holds everywhere.
        let local_date = matches!(id, 27..=36 | 50..=58).then_some("y-m-d");
        let own = self.codes.get(&id).map(String::as_str);
        let code = own.or(built_in_format(id.into())).or(local_date)?;
        number_format::show(*number, code, self.is_1904)
    }
}

/// The text of a `FORMAT` record. A flag says whether each character has one byte or two.
fn format_code(data: &[u8]) -> Option<String> {
    let (is_wide, text) = (data.get(4)? & 1 == 1, data.get(5..)?);
    let units = text.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    Some(match is_wide {
        true => String::from_utf16_lossy(&Vec::from_iter(units)),
        false => text.iter().copied().map(char::from).collect(),
    })
}

fn number(data: &[u8], at: usize) -> Option<u16> {
    data.get(at..)?.first_chunk().copied().map(u16::from_le_bytes)
}
