//! DOCX and DOC.

use std::collections::HashMap;
use std::io::Cursor;

use office_oxide::doc::{DocDocument, DocError};
use office_oxide::docx::{
    BlockElement, DocxDocument, Paragraph, ParagraphContent, Run, RunContent,
};

use crate::documents::fault::Fault;

/// Stand-ins for `[^` and `]`, which the library would escape. Unicode assigns neither.
const NOTE_START: char = '\u{FDD0}';
const NOTE_END: char = '\u{FDD1}';

/// The number of each note that the text cites, by whether it is an endnote and by its id.
type Numbers = HashMap<(bool, u32), usize>;

pub fn docx(content: &[u8]) -> Result<String, Fault> {
    let mut document = DocxDocument::from_reader(Cursor::new(content)).map_err(Fault::corrupt)?;
    // The library prints notes as last paragraphs, with nothing that ties them to the text.
    let mut numbers = Numbers::new();
    cite_in_blocks(&mut document.body.elements, &mut numbers);
    for (is_endnote, notes) in [(false, &mut document.footnotes), (true, &mut document.endnotes)] {
        for note in notes {
            if let (Some(number), Some(BlockElement::Paragraph(Paragraph { content, .. }))) =
                (numbers.get(&(is_endnote, note.id)), note.content.first_mut())
            {
                let label = RunContent::Text(format!("{NOTE_START}{number}{NOTE_END}: "));
                content.insert(
                    0,
                    ParagraphContent::Run(Run { properties: None, content: vec![label] }),
                );
            }
        }
    }
    // Each mark is in a run that is raised, and each note begins with a space or a tab.
    let marks = [
        (format!("<sup>{NOTE_START}"), "[^"),
        (format!("{NOTE_END}</sup>"), "]"),
        (format!("{NOTE_END}: \t"), "]: "),
        (format!("{NOTE_END}:  "), "]: "),
        (NOTE_START.into(), "[^"),
        (NOTE_END.into(), "]"),
    ];
    Ok(marks.iter().fold(document.to_markdown(), |text, (old, new)| text.replace(old, new)))
}

fn cite_in_blocks(blocks: &mut [BlockElement], numbers: &mut Numbers) {
    for block in blocks {
        match block {
            BlockElement::Paragraph(paragraph) => {
                let runs = paragraph.content.iter_mut().flat_map(|content| match content {
                    ParagraphContent::Run(run) => std::slice::from_mut(run),
                    ParagraphContent::Hyperlink(link) => &mut link.runs,
                });
                runs.flat_map(|run| &mut run.content).for_each(|it| cite(it, numbers));
            }
            BlockElement::Table(table) => {
                let cells = table.rows.iter_mut().flat_map(|row| &mut row.cells);
                cells.for_each(|cell| cite_in_blocks(&mut cell.content, numbers));
            }
        }
    }
}

fn cite(content: &mut RunContent, numbers: &mut Numbers) {
    let note = match content {
        RunContent::FootnoteRef(id, _) => (false, *id),
        RunContent::EndnoteRef(id, _) => (true, *id),
        _ => return,
    };
    let next = numbers.len() + 1;
    let number = numbers.entry(note).or_insert(next);
    *content = RunContent::Text(format!("{NOTE_START}{number}{NOTE_END}"));
}

pub fn doc(content: &[u8]) -> Result<String, Fault> {
    match DocDocument::from_reader(Cursor::new(content)) {
        Ok(document) => Ok(document.to_markdown()),
        Err(DocError::Encrypted) => Err(Fault::Encrypted),
        Err(error) => Err(Fault::corrupt(error)),
    }
}
