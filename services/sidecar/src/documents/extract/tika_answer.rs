//! Turns the answer of Tika's `/rmeta` into the text that the extractors would write.

use office_oxide::xlsx::worksheet::SheetHeaderFooter;
use serde_json::{Map, Value};

use super::xml::{self, Element, Node};
use super::{has_words, office, tables};
use crate::documents::error::ExtractError;
use crate::documents::tika::MAX_EMBEDDED;

const MAX_SPAN: usize = 100;

/// The document's metadata and content, or those of a file embedded in it.
type Entry = Map<String, Value>;

#[derive(Default)]
struct Writer {
    blocks: Vec<String>,
    /// The block that is being written.
    line: String,
    /// How many pages, slides or sheets have begun.
    pages: usize,
    page_word: &'static str,
    /// The distinct texts of the slides' masters.
    masters: Vec<String>,
}

pub fn text(answer: &[u8]) -> Result<String, ExtractError> {
    let entries: Vec<Entry> = serde_json::from_slice(answer)
        .map_err(|_| ExtractError::Stopped("its answer is not a list of documents".to_owned()))?;
    let Some((document, embedded)) = entries.split_first() else {
        return Err(ExtractError::ImageOnly);
    };
    let mut text = content(document)?;
    let failed = field(document, "EXCEPTION:container_exception").is_some();
    for entry in embedded {
        let name = field(entry, "embedded_resource_path").unwrap_or_default();
        let inner = content(entry).unwrap_or_default();
        if has_words(&inner) && !name.to_lowercase().contains("thumbnail") {
            text += &format!("\n\n[Embedded file {}]\n\n{inner}", name.trim_start_matches('/'));
        }
    }
    if !has_words(&text) {
        return Err(if failed {
            ExtractError::corrupt("Tika failed")
        } else {
            ExtractError::ImageOnly
        });
    }
    if embedded.len() >= MAX_EMBEDDED {
        text += &format!("\n\n[Embedded files after the first {MAX_EMBEDDED} are left out.]");
    }
    if field(document, "EXCEPTION:write_limit_reached").is_some() {
        text += "\n\n[The text is cut here. Split the document to read the rest.]";
    } else if failed {
        text += "\n\n[Tika stopped here, as the rest is corrupt.]";
    }
    Ok(text)
}

/// Tika 4 has another prefix.
fn field<'a>(entry: &'a Entry, name: &str) -> Option<&'a str> {
    first(["X-TIKA:", "tk:"].iter().find_map(|prefix| entry.get(&format!("{prefix}{name}")))?)
}

fn first(value: &Value) -> Option<&str> {
    value.get(0).unwrap_or(value).as_str()
}

fn content(entry: &Entry) -> Result<String, ExtractError> {
    let source = field(entry, "content").unwrap_or_default();
    let start = source.trim_start();
    if !(start.starts_with("<html") || start.starts_with("<?xml") && start.contains("<html")) {
        return Ok(source.trim().to_owned());
    }
    let media_type = entry.get("Content-Type").and_then(first).unwrap_or_default();
    let page_word = match media_type {
        it if it.contains("spreadsheet") || it.contains("excel") => "Sheet",
        it if it.contains("presentation") || it.contains("powerpoint") => "Slide",
        _ => "Page",
    };
    let mut writer = Writer { page_word, ..Writer::default() };
    writer.write(&xml::parse(source)?.0);
    Ok(writer.finish("\n\n"))
}

impl Writer {
    fn finish(mut self, between: &str) -> String {
        self.end_block();
        let masters = std::mem::take(&mut self.masters);
        self.push(office::master(masters));
        self.blocks.join(between)
    }

    fn end_block(&mut self) {
        let line = std::mem::take(&mut self.line);
        self.push(line.trim().to_owned());
    }

    fn push(&mut self, block: String) {
        if !block.is_empty() {
            self.blocks.push(block);
        }
    }

    fn write(&mut self, parent: &Element) {
        for node in &parent.nodes {
            match node {
                Node::Text(text) => self.line += text,
                Node::Element(element) => self.element(element),
            }
        }
    }

    fn element(&mut self, element: &Element) {
        match element.name() {
            "head" => {}
            "br" => self.line.push('\n'),
            "a" => match (text_within(element, " "), element.attribute("href")) {
                (text, Some(to)) if to != text && !to.starts_with('#') => {
                    self.line += &format!("[{text}]({to})");
                }
                _ => self.write(element),
            },
            "b" | "i" | "u" | "s" | "span" | "img" => self.write(element),
            _ => {
                self.end_block();
                self.block(element);
                self.end_block();
            }
        }
    }

    fn block(&mut self, element: &Element) {
        let class = element.attribute("class").unwrap_or_default();
        match (element.name(), &*class) {
            ("h1", _) if self.page_word == "Sheet" => {
                self.pages += 1;
                self.push(tables::sheet_heading(self.pages, &text_within(element, " "), false));
            }
            (name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6"), _) => {
                let (level, text) = (name[1..].parse().unwrap_or(1), text_within(element, " "));
                self.push(if text.is_empty() { text } else { "#".repeat(level) + " " + &text });
            }
            ("ul" | "ol", _) => {
                let item = |item| format!("- {}", text_within(item, "\n").replace('\n', "\n  "));
                self.push(Vec::from_iter(element.children().map(item)).join("\n"));
            }
            ("table", _) => {
                let mut rows = Vec::from_iter(element.find(&["tr"]).into_iter().map(cells));
                rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
                self.push(tables::table(&rows));
            }
            ("p", "annotation") => self.push(format!("[Comment: {}]", text_within(element, " "))),
            // The codes of a printed sheet's header, such as `&"Arial"&12Page &P`.
            ("p", _) if self.page_word == "Sheet" && element.text().starts_with('&') => {
                let text = SheetHeaderFooter::text(&element.text(), "");
                self.blocks.extend(tables::header_or_footer("Header or footer", &text, ""));
            }
            ("div", "page" | "slide-content") if self.page_word != "Sheet" => {
                self.pages += 1;
                self.push(format!("[{} {}]", self.page_word, self.pages));
                self.write(element);
            }
            (_, "slide-notes" | "notes") => {
                let notes = text_within(element, "\n> ");
                self.push(if notes.is_empty() {
                    notes
                } else {
                    format!("> **Notes:**\n> {notes}")
                });
            }
            ("div", "slide-master-content") => {
                let text = text_within(element, "\n\n");
                if text.contains(char::is_alphanumeric) && !self.masters.contains(&text) {
                    self.masters.push(text);
                }
            }
            // The names of parts that have entries of their own.
            ("div", "package-entry") => {}
            _ => self.write(element),
        }
    }
}

/// The texts of a row's cells, with an empty cell for each extra column that a cell spans.
fn cells(row: &Element) -> Vec<String> {
    let mut cells = Vec::new();
    for cell in row.children() {
        cells.push(text_within(cell, "\n"));
        cells.extend((1..cell.number("colspan").unwrap_or(1).min(MAX_SPAN)).map(|_| String::new()));
    }
    let filled = cells.iter().rposition(|cell| !cell.is_empty());
    cells.truncate(filled.map_or(0, |last| last + 1));
    cells
}

fn text_within(element: &Element, between: &str) -> String {
    let mut writer = Writer::default();
    writer.write(element);
    writer.finish(between)
}
