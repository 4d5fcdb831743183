//! DOCX, and DOC by way of DOCX.

mod doc_file;
mod doc_lists;
mod doc_properties;
mod doc_to_docx;
pub mod fields;
mod lists;

use std::collections::HashMap;
use std::io::Cursor;

use office_oxide::cfb::CfbReader;
use office_oxide::doc::{DocDocument, DocError};
use office_oxide::docx::{
    BlockElement, DocxDocument, NumberFormat, Paragraph, ParagraphContent, Run, RunContent,
    StyleSheet,
};

use self::doc_file::File;
pub use self::lists::Lists;
use super::embedded::Compound;
use super::extras::Extras;
use super::office::{open_error, unescaped};
use super::office_repair::repaired;
use super::package::Package;
use crate::documents::error::ExtractError;

/// A walk through the runs of the body, which gives each cited note a number.
struct Walk<'a> {
    /// By whether it is an endnote, and by its id.
    numbers: HashMap<(bool, u32), usize>,
    styles: Option<&'a StyleSheet>,
    extras: &'a mut Extras,
}

pub fn docx(
    content: &[u8],
    package: &mut Package,
    extras: &mut Extras,
) -> Result<String, ExtractError> {
    let mut lists = Lists::of(package);
    let content = repaired(content, package, &mut lists, extras)?;
    let mut document = DocxDocument::from_reader(Cursor::new(&*content)).map_err(open_error)?;
    // The repair has already put the numbers in the paragraphs, so the library must add only
    // bullets and indents.
    for numbering in document.numbering.iter_mut().filter(|_| !lists.is_empty()) {
        let shared = numbering.abstract_nums.values_mut().map(|it| &mut it.levels);
        let own = numbering.instances.values_mut().map(|it| &mut it.overrides);
        let levels = shared.chain(own).flat_map(HashMap::values_mut);
        for level in levels.filter(|level| level.format != NumberFormat::Bullet) {
            level.format = NumberFormat::None;
        }
    }
    // The library prints notes as last paragraphs, with nothing that ties them to the text.
    let mut walk = Walk { numbers: HashMap::new(), styles: document.styles.as_ref(), extras };
    walk.blocks(&mut document.body.elements);
    let numbers = walk.numbers;
    for (is_endnote, notes) in [(false, &mut document.footnotes), (true, &mut document.endnotes)] {
        for note in notes {
            if let (Some(number), Some(BlockElement::Paragraph(Paragraph { content, .. }))) =
                (numbers.get(&(is_endnote, note.id)), note.content.first_mut())
            {
                content.insert(0, plain_run(format!("[^{number}]: ")));
            }
        }
    }
    let text = unescaped(&document.to_markdown());
    let is_empty_heading = |block: &&str| block.trim_start_matches('#').trim().is_empty();
    let text = Vec::from_iter(text.split("\n\n").filter(|it| !is_empty_heading(it))).join("\n\n");
    // Each footnote marker is in a superscript run, whose tags are not wanted.
    let mut parts = text.split("<sup>[^");
    let mut text = parts.next().unwrap_or_default().to_owned();
    text.extend(parts.map(|part| format!("[^{}", part.replacen("</sup>", "", 1))));
    // A note begins with a space or a tab of its own.
    Ok(text.replace("]: \t", "]: ").replace("]:  ", "]: "))
}

impl Walk<'_> {
    fn blocks(&mut self, blocks: &mut [BlockElement]) {
        for block in blocks {
            match block {
                BlockElement::Paragraph(Paragraph { properties, content }) => {
                    let style = properties.as_ref().and_then(|it| it.style_id.as_deref());
                    let runs = content.iter_mut().flat_map(|content| match content {
                        ParagraphContent::Run(run) => std::slice::from_mut(run),
                        ParagraphContent::Hyperlink(link) => &mut link.runs,
                    });
                    runs.for_each(|run| self.run(run, style));
                }
                BlockElement::Table(table) => {
                    // The library leaves out a table that is only a frame around others.
                    let is_frame = matches!(&table.rows[..], [row] if row.cells.len() == 1);
                    for cell in table.rows.iter_mut().flat_map(|row| &mut row.cells) {
                        self.blocks(&mut cell.content);
                        if !is_frame {
                            cell.content = without_tables(std::mem::take(&mut cell.content));
                        }
                    }
                }
            }
        }
    }

    fn run(&mut self, run: &mut Run, style: Option<&str>) {
        let is_hidden = match (self.styles, run.properties.as_ref()) {
            (Some(styles), own) => styles.effective_hidden(style, own),
            (None, own) => own.is_some_and(|own| own.hidden == Some(true)),
        };
        for content in &mut run.content {
            match content {
                RunContent::FootnoteRef(id, _) => *content = self.citation((false, *id)),
                RunContent::EndnoteRef(id, _) => *content = self.citation((true, *id)),
                RunContent::TextBox(blocks) => self.blocks(blocks),
                RunContent::Text(text) if is_hidden && !text.trim().is_empty() => {
                    self.extras.leave_out("hidden text");
                }
                _ => {}
            }
        }
    }

    fn citation(&mut self, note: (bool, u32)) -> RunContent {
        let next = self.numbers.len() + 1;
        RunContent::Text(format!("[^{}]", self.numbers.entry(note).or_insert(next)))
    }
}

/// Each row becomes a paragraph. The bars of a table in a cell would shift the outer one's columns.
fn without_tables(blocks: Vec<BlockElement>) -> Vec<BlockElement> {
    let mut flat = Vec::new();
    for block in blocks {
        let BlockElement::Table(table) = block else {
            flat.push(block);
            continue;
        };
        for row in table.rows {
            let mut content = Vec::new();
            for (index, cell) in row.cells.into_iter().enumerate() {
                content.extend((index > 0).then(|| plain_run("| ".to_owned())));
                for block in without_tables(cell.content) {
                    if let BlockElement::Paragraph(paragraph) = block {
                        content.extend(paragraph.content);
                        content.push(plain_run(" ".to_owned()));
                    }
                }
            }
            flat.push(BlockElement::Paragraph(Paragraph { properties: None, content }));
        }
    }
    flat
}

fn plain_run(text: String) -> ParagraphContent {
    ParagraphContent::Run(Run { properties: None, content: vec![RunContent::Text(text)] })
}

pub fn doc(content: &[u8], depth: usize) -> Result<String, ExtractError> {
    let mut file = CfbReader::new(Cursor::new(content)).map_err(ExtractError::corrupt)?;
    if !File::is_before_97(&file.open_stream("WordDocument").map_err(ExtractError::corrupt)?) {
        return stored_doc(&mut file, "", depth);
    }
    let mut extras = Extras::new(depth);
    extras.leave_out("any list numbers, note marks and images, as the file is from before Word 97");
    match DocDocument::from_reader(Cursor::new(content)) {
        Ok(document) => Ok(extras.finish(&unescaped(&document.to_markdown()))),
        Err(DocError::Encrypted) => Err(ExtractError::Encrypted),
        Err(error) => Err(ExtractError::corrupt(error)),
    }
}

/// The DOC in the folder `storage` of a compound file.
pub fn stored_doc(
    compound: &mut Compound,
    storage: &str,
    depth: usize,
) -> Result<String, ExtractError> {
    let (file, mut extras) = (File::open(compound, storage)?, Extras::new(depth));
    let content = doc_to_docx::convert(&file, compound, storage, &mut extras)?;
    let mut package = Package::new(Cursor::new(&content[..])).map_err(ExtractError::corrupt)?;
    let text = docx(&content, &mut package, &mut extras)?;
    Ok(extras.finish(&text))
}
