//! DOCX and DOC.

use std::collections::HashMap;
use std::io::Cursor;

use office_oxide::doc::{DocDocument, DocError};
use office_oxide::docx::{
    BlockElement, DocxDocument, Paragraph, ParagraphContent, Run, RunContent,
};

use super::office::{unescaped, unopened};
use crate::documents::fault::Fault;

/// The number of each note that the text cites, by whether it is an endnote and by its id.
type Numbers = HashMap<(bool, u32), usize>;

pub fn docx(content: &[u8]) -> Result<String, Fault> {
    let mut document = DocxDocument::from_reader(Cursor::new(content)).map_err(unopened)?;
    // The library prints notes as last paragraphs, with nothing that ties them to the text.
    let mut numbers = Numbers::new();
    cite_in_blocks(&mut document.body.elements, &mut numbers);
    for (is_endnote, notes) in [(false, &mut document.footnotes), (true, &mut document.endnotes)] {
        for note in notes {
            if let (Some(number), Some(BlockElement::Paragraph(Paragraph { content, .. }))) =
                (numbers.get(&(is_endnote, note.id)), note.content.first_mut())
            {
                let label = RunContent::Text(format!("[^{number}]: "));
                content.insert(
                    0,
                    ParagraphContent::Run(Run { properties: None, content: vec![label] }),
                );
            }
        }
    }
    let text = unescaped(&document.to_markdown());
    // Each mark is in a run that is raised.
    let mut parts = text.split("<sup>[^");
    let mut text = parts.next().unwrap_or_default().to_owned();
    text.extend(parts.map(|part| format!("[^{}", part.replacen("</sup>", "", 1))));
    // A note begins with a space or a tab of its own.
    Ok(text.replace("]: \t", "]: ").replace("]:  ", "]: "))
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
    *content = RunContent::Text(format!("[^{number}]"));
}

pub fn doc(content: &[u8]) -> Result<String, Fault> {
    match DocDocument::from_reader(Cursor::new(content)) {
        Ok(document) => Ok(unescaped(&document.to_markdown())),
        Err(DocError::Encrypted) => Err(Fault::Encrypted),
        Err(error) => Err(Fault::corrupt(error)),
    }
}
