//! PPT. The library's own Markdown lacks the tables and notes that it has found.

use std::io::Cursor;

use office_oxide::ppt::{PptDocument, TableBlock, TextRun, TextType};

use super::extras::Extras;
use super::office::{joined, master, open_error};
use super::tables;
use crate::documents::error::ExtractError;

pub fn text(content: &[u8], mut extras: Extras) -> Result<String, ExtractError> {
    let deck = PptDocument::from_reader(Cursor::new(content)).map_err(open_error)?;
    let has_objects = deck.slides.iter().any(|slide| !slide.ole_object_refs.is_empty());
    let unread = [
        (!deck.images().is_empty(), "images"),
        (deck.has_macros(), "macros"),
        (!deck.text_complete(), "parts that are corrupt or too large"),
        (has_objects, "charts and other embedded objects"),
    ];
    unread.into_iter().filter(|it| it.0).for_each(|(_, what)| extras.leave_out(what));
    let mut blocks = Vec::new();
    for (index, slide) in deck.slides.iter().enumerate() {
        let mark = if slide.hidden { " (hidden)" } else { "" };
        blocks.push(format!("[Slide {}{mark}]", index + 1));
        let runs = slide.text_runs.iter().filter(|run| !run.text.trim().is_empty());
        let (notes, body): (Vec<_>, _) = runs.partition(|run| run.text_type == TextType::Notes);
        blocks.extend(body.into_iter().map(block));
        blocks.extend(slide.tables.iter().map(table));
        blocks.extend(notes.into_iter().map(block));
    }
    blocks.push(master(deck.master_text.iter().map(lines).collect()));
    Ok(extras.finish(&joined(blocks, &[])))
}

fn block(run: &TextRun) -> String {
    match run.text_type {
        TextType::Title | TextType::CenterTitle => format!("## {}", lines(run).replace('\n', " ")),
        TextType::Notes => format!("> **Notes:**\n> {}", lines(run).replace('\n', "\n> ")),
        _ => lines(run),
    }
}

fn table(table: &TableBlock) -> String {
    let cell = |runs: &Vec<TextRun>| Vec::from_iter(runs.iter().map(lines)).join("\n");
    tables::table(&Vec::from_iter(table.rows.iter().map(|row| row.iter().map(cell).collect())))
}

/// A carriage return ends a paragraph, and a vertical tab a line.
fn lines(run: &TextRun) -> String {
    run.text.trim().replace(['\r', '\u{B}'], "\n")
}
