//! XLSX, PPTX, and what Microsoft Office's formats share.

use std::collections::HashMap;
use std::io::Cursor;

use office_oxide::OfficeError;
use office_oxide::cfb::CfbReader;
use office_oxide::core::Error as CoreError;
use office_oxide::docx::DocxError;
use office_oxide::ppt::PptError;
use office_oxide::pptx::{PptxDocument, PptxError};
use office_oxide::xls::XlsError;
use office_oxide::xlsx::worksheet::HyperlinkTarget;
use office_oxide::xlsx::{Cell, CellValue, SheetState, Worksheet, XlsxDocument, XlsxError, numfmt};

use super::extras::Extras;
use super::office_repair::repaired;
use super::package::{self, Package, Relations, part};
use super::tables::{self, Row};
use super::word::Lists;
use super::{charts, embedded, number_format, ppt, word, xls, xml};
use crate::documents::error::ExtractError;

pub fn pptx(
    content: &[u8],
    package: &mut Package,
    extras: &mut Extras,
) -> Result<String, ExtractError> {
    let content = repaired(content, package, &mut Lists::default(), extras)?;
    let deck = PptxDocument::from_reader(Cursor::new(&*content)).map_err(open_error)?;
    let mut blocks = Vec::new();
    for (index, slide) in deck.slides.iter().enumerate() {
        let (number, text) = (index + 1, deck.slide_to_markdown(index).unwrap_or_default());
        blocks.push(format!("[Slide {number}{}]", if slide.hidden { " (hidden)" } else { "" }));
        // The library makes up this title for a slide that has none.
        let made_up = format!("## Slide {number}");
        let rest = text.strip_prefix(&made_up).filter(|it| it.is_empty() || it.starts_with('\n'));
        blocks.push(unescaped(rest.unwrap_or(&text).trim()));
    }
    blocks.push(master(deck.master_static_text()));
    Ok(joined(blocks, &deck.unreadable_parts))
}

/// The text that slides show from their masters and layouts, such as a notice on each.
pub fn master(texts: Vec<String>) -> String {
    match texts.is_empty() {
        true => String::new(),
        false => format!("[Slide master]\n\n{}", texts.join("\n\n")),
    }
}

pub fn xlsx(
    content: &[u8],
    package: &mut Package,
    extras: &mut Extras,
) -> Result<String, ExtractError> {
    let content = repaired(content, package, &mut Lists::default(), extras)?;
    let book = XlsxDocument::from_reader(Cursor::new(&*content)).map_err(open_error)?;
    if let ([], [(_, why), ..]) = (&book.worksheets[..], &book.unreadable_sheets[..]) {
        return Err(ExtractError::corrupt(why));
    }
    let (mut blocks, anchors) = (Vec::new(), comment_anchors(package));
    let parts = sheet_parts(package);
    for (index, sheet) in book.worksheets.iter().enumerate() {
        blocks.push(tables::sheet_heading(
            index + 1,
            &sheet.name,
            sheet.state != SheetState::Visible,
        ));
        let margins = sheet.header_footer.active(&sheet.name).into_iter().enumerate();
        blocks.extend(margins.filter_map(|(index, text)| {
            tables::header_or_footer(
                if index < 3 { "Header" } else { "Footer" },
                &text?,
                &sheet.name,
            )
        }));
        blocks.push(tables::sheet(&rows(&book, sheet)));
        blocks.extend(sheet.hyperlinks.iter().filter_map(|link| match &link.target {
            HyperlinkTarget::External(to) => Some(format!("[Link on {}: {to}]", link.cell_ref)),
            HyperlinkTarget::Internal(_) => None,
        }));
        if sheet.comments_truncated {
            extras.leave_out("some comments");
        }
        for comment in sheet.comments.iter() {
            let mut here = anchors.get(&comment.cell_ref).into_iter().flatten();
            let text = here.find_map(|anchor| comment.text.strip_suffix(anchor));
            let text = text.unwrap_or(&comment.text).trim();
            blocks.push(format!("[Comment on {}: {text}]", comment.cell_ref));
        }
        blocks.extend(sheet.text_shapes.iter().map(|shape| shape.text.trim().to_owned()));
        let objects = parts.get(&sheet.name).map(|part| objects(package, part, extras.depth));
        blocks.extend(objects.into_iter().flatten());
        blocks.extend(sheet.damage.iter().map(|why| format!("[This sheet is corrupt: {why}]")));
    }
    Ok(joined(blocks, &[&book.unreadable_sheets[..], &book.unreadable_parts].concat()))
}

/// The part of each sheet, by the sheet's name.
fn sheet_parts(package: &mut Package) -> HashMap<String, String> {
    let main = Relations::of(package, "").first("officeDocument").to_owned();
    let (relations, source) = (Relations::of(package, &main), part(package, &main));
    let Ok((book, _)) = xml::parse(source.as_deref().unwrap_or_default()) else {
        return HashMap::new();
    };
    let entry = |sheet: &xml::Element| {
        Some((sheet.attribute("name")?.into(), relations.target(sheet.attribute("id")).into()))
    };
    book.find(&["sheet"]).into_iter().filter_map(entry).collect()
}

/// A sheet's charts, SmartArt and embedded files.
fn objects(package: &mut Package, sheet: &str, depth: usize) -> Vec<String> {
    let (own, mut blocks) = (Relations::of(package, sheet), Vec::new());
    let drawing = Relations::of(package, own.first("drawing"));
    for name in drawing.targets(&["chart", "chartEx"]) {
        blocks.push(charts::chart(package, name));
    }
    for name in drawing.targets(&["diagramData"]) {
        blocks.push(charts::smart_art(package, name));
    }
    for name in own.targets(&["oleObject", "package"]) {
        let content = package::bytes(package, name).unwrap_or_default();
        blocks.push(embedded::object(&content, name, depth));
    }
    blocks
}

/// For each cell, the coordinates of its comment's box. The library wrongly appends them to the
/// comment's text.
fn comment_anchors(package: &mut Package) -> HashMap<String, Vec<String>> {
    let names = package.file_names().flatten().filter(|name| name.starts_with("xl/comments"));
    let mut anchors = HashMap::<_, Vec<_>>::new();
    for name in Vec::from_iter(names.map(String::from)) {
        let source = part(package, &name).unwrap_or_default();
        let Ok((comments, _)) = xml::parse(&source) else { continue };
        for comment in comments.find(&["comment"]) {
            let cell = comment.attribute("ref").unwrap_or_default().into_owned();
            let found = comment.find(&["anchor"]).into_iter().map(xml::Element::text);
            anchors.entry(cell).or_default().extend(found);
        }
    }
    anchors
}

fn rows(book: &XlsxDocument, sheet: &Worksheet) -> Vec<Row> {
    // A program that writes formulas seldom computes them, and saves a blank or 0 for each.
    let is_zero = |cell: &Cell| matches!(cell.value, CellValue::Number(0.0));
    let is_blank = |cell: &Cell| match &cell.value {
        CellValue::String(text) => text.is_empty(),
        other => matches!(other, CellValue::Empty) || is_zero(cell),
    };
    let cells = sheet.rows.iter().flat_map(|row| &row.cells);
    let is_uncomputed = cells.filter(|cell| cell.formula().is_some()).all(is_blank);
    let filled = |cell: &Cell| {
        let text = match cell.formula().filter(|_| is_uncomputed) {
            Some(formula) if is_zero(cell) => format!("={formula} [saved result: 0]"),
            Some(formula) => format!("={formula}"),
            None => formatted(book, cell).unwrap_or_else(|| book.format_cell_value(cell)),
        };
        (!text.trim().is_empty()).then_some((cell.reference.col, text))
    };
    let rows = sheet.rows.iter().map(|row| {
        let (number, cells) = (row.index as usize, row.cells.iter().filter_map(filled).collect());
        Row { first: number, last: number, cells }
    });
    rows.collect()
}

/// `None` for what the library shows well: text, and the built-in formats that have no code.
fn formatted(book: &XlsxDocument, cell: &Cell) -> Option<String> {
    let (CellValue::Number(number), styles) = (&cell.value, book.styles.as_ref()?) else {
        return None;
    };
    let (style, id) = (cell.style_index?, styles.number_format_id_for(cell.style_index?)?);
    let code = styles.number_format_override_for(style).or(built_in_format(id))?;
    let bare = || {
        let mut cell = cell.clone();
        cell.style_index = None;
        book.format_cell_value(&cell)
    };
    Some(number_format::show(*number, code, book.workbook.date1904).unwrap_or_else(bare))
}

/// The code of a number format that a workbook need not define.
pub fn built_in_format(id: u32) -> Option<&'static str> {
    if matches!(id, 32 | 33) { Some("h:mm:ss") } else { numfmt::builtin_format_code(id) }
}

pub fn open_error(error: impl Into<OfficeError>) -> ExtractError {
    use CoreError::{DecompressionLimit, PackageLimit};
    match error.into() {
        OfficeError::Docx(DocxError::Core(DecompressionLimit { .. } | PackageLimit(_)))
        | OfficeError::Pptx(PptxError::Core(DecompressionLimit { .. } | PackageLimit(_)))
        | OfficeError::Xlsx(XlsxError::Core(DecompressionLimit { .. } | PackageLimit(_))) => {
            ExtractError::Excessive("the memory allowed for unpacking it".to_owned())
        }
        OfficeError::Ppt(PptError::Encrypted)
        | OfficeError::Xls(XlsError::Encrypted | XlsError::EncryptionNotSupported(_)) => {
            ExtractError::Encrypted
        }
        why => ExtractError::corrupt(why),
    }
}

/// Removes Markdown escapes, so that a model quotes `a[1]` and not `a\[1\]`. In a table `|` stays
/// escaped, as it would end a cell.
pub fn unescaped(markdown: &str) -> String {
    let mut text = String::new();
    for line in markdown.split_inclusive('\n') {
        let signs = if line.trim_start().starts_with('|') { r"\`*[]<>~" } else { r"\`*[]<>~|" };
        let mut characters = line.chars().peekable();
        while let Some(character) = characters.next() {
            let escaped = characters.next_if(|next| character == '\\' && signs.contains(*next));
            text.push(escaped.unwrap_or(character));
        }
    }
    text
}

pub fn joined(mut blocks: Vec<String>, unreadable: &[(String, String)]) -> String {
    blocks
        .extend(unreadable.iter().map(|(part, _)| format!("[`{part}` is corrupt, and left out.]")));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

pub fn compound(content: &[u8], depth: usize) -> Result<String, ExtractError> {
    let file = CfbReader::new(Cursor::new(content)).map_err(ExtractError::corrupt)?;
    let has = |names: &[&str]| names.iter().any(|name| file.has_stream(name));
    if has(&["EncryptedPackage"]) {
        Err(ExtractError::Encrypted)
    } else if has(&["WordDocument"]) {
        word::doc(content, depth)
    } else if has(&["Workbook", "Book"]) {
        xls::text(content, Extras::new(depth))
    } else if has(&["PowerPoint Document"]) {
        ppt::text(content, Extras::new(depth))
    } else {
        Err(ExtractError::NotADocument)
    }
}
