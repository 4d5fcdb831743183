//! ODT, ODS and ODP.

use std::collections::{HashMap, HashSet};

use office_oxide::xlsx::CellRef;

use super::tables::{self, Row};
use super::xml::{self, Element, Node};
use super::{Package, part, scripts};
use crate::documents::fault::Fault;

const MAX_COLUMNS: usize = 16_384;
/// Bounds a repeat outside a sheet: of a space, or of a table's cell or row.
const MAX_REPEATS: usize = 100;
const CELLS: &[&str] = &["table-cell", "covered-table-cell"];

#[derive(Default)]
struct Writer {
    /// Each a list style's name and a level.
    numbered: HashSet<(String, usize)>,
    /// The last number given, for each of those.
    counters: HashMap<(String, usize), usize>,
    /// The styles of the sheets and slides that are not shown.
    hidden: HashSet<String>,
    /// How far each style raises its text.
    shifts: HashMap<String, f64>,
    /// Footnotes, or a sheet's comments, that wait to be written.
    notes: Vec<String>,
}

pub fn text(package: &mut Package) -> Result<String, Fault> {
    if part(package, "META-INF/manifest.xml")?.contains("encryption-data") {
        return Err(Fault::Encrypted);
    }
    let (content, styles) = (part(package, "content.xml")?, part(package, "styles.xml")?);
    let ((content, is_whole), (styles, _)) = (xml::parse(&content)?, xml::parse(&styles)?);
    let body = content.find(&["body"]).into_iter().find_map(|body| body.children().next());
    let body = body.filter(|_| is_whole).ok_or(Fault::corrupt("content.xml is incomplete"))?;
    let mut writer = Writer::default();
    writer.learn_styles(&styles);
    // Before the content's styles, which may have the same names as theirs.
    let [headers, footers] = [["header"], ["footer"]]
        .map(|name| Vec::from_iter(styles.find(&name).iter().map(|it| writer.within(it, "\n\n"))));
    content.find(&["automatic-styles"]).iter().for_each(|it| writer.learn_styles(it));
    let mut blocks = Vec::new();
    match body.name() {
        "spreadsheet" => writer.sheets(body, &mut blocks),
        "presentation" | "drawing" => writer.slides(body, &mut blocks),
        _ => {
            blocks.extend(headers);
            writer.blocks(body, &mut blocks);
            blocks.extend(footers);
        }
    }
    blocks.append(&mut writer.notes);
    Ok(joined(blocks, "\n\n"))
}

fn joined(mut blocks: Vec<String>, between: &str) -> String {
    blocks.retain(|block| !block.trim().is_empty());
    blocks.join(between)
}

fn repeats(element: &Element, attribute: &str) -> usize {
    element.number(attribute).unwrap_or(1).max(1)
}

/// Of a table's cell or row. One that holds a table is written once, or repeats would multiply.
fn copies(part: &Element, attribute: &str) -> usize {
    let count = repeats(part, attribute).min(MAX_REPEATS);
    if count > 1 && part.find(&["table"]).is_empty() { count } else { 1 }
}

fn shift(style: &Element) -> Option<f64> {
    let position = style.children().find_map(|it| it.attribute("text-position"))?;
    match position.split([' ', '%']).next()? {
        "super" => Some(1.0),
        "sub" => Some(-1.0),
        percent => percent.parse().ok(),
    }
}

impl Writer {
    fn learn_styles(&mut self, styles: &Element) {
        for style in styles.find(&["list-style", "style"]) {
            let name = style.attribute("name").unwrap_or_default().into_owned();
            if style.name() == "style" {
                self.shifts.insert(name.clone(), shift(style).unwrap_or(0.0));
            }
            for part in style.children() {
                let is = |attribute, value| part.attribute(attribute).is_some_and(|it| it == value);
                if part.name() == "list-level-style-number" && !is("num-format", "") {
                    self.numbered.insert((name.clone(), part.number("level").unwrap_or(1)));
                } else if is("display", "false") || is("visibility", "hidden") {
                    self.hidden.insert(name.clone());
                }
            }
        }
    }

    fn is_hidden(&self, element: &Element) -> bool {
        element.attribute("style-name").is_some_and(|style| self.hidden.contains(&*style))
    }

    fn slides(&mut self, body: &Element, blocks: &mut Vec<String>) {
        for (index, slide) in body.find(&["page"]).into_iter().enumerate() {
            let hidden = if self.is_hidden(slide) { " (hidden)" } else { "" };
            blocks.push(format!("[Slide {}{hidden}]", index + 1));
            self.blocks(slide, blocks);
        }
    }

    fn sheets(&mut self, body: &Element, blocks: &mut Vec<String>) {
        for (index, sheet) in body.children().filter(|it| it.name() == "table").enumerate() {
            let name = sheet.attribute("name").unwrap_or_default();
            blocks.push(tables::sheet_mark(index + 1, &name, self.is_hidden(sheet)));
            let (mut rows, mut last) = (Vec::new(), 0_usize);
            for row in sheet.find(&["table-row"]) {
                let first = last.saturating_add(1);
                last = last.saturating_add(repeats(row, "number-rows-repeated"));
                rows.push(Row { first, last, cells: self.sheet_cells(row, first) });
            }
            blocks.push(tables::sheet(&rows));
            blocks.append(&mut self.notes);
            let shapes = sheet.children().filter(|it| it.name() == "shapes");
            shapes.for_each(|shapes| self.blocks(shapes, blocks));
        }
    }

    fn sheet_cells(&mut self, row: &Element, number: usize) -> Vec<(u32, String)> {
        let (mut cells, mut column) = (Vec::new(), 0_usize);
        for cell in row.find(CELLS) {
            let end = column.saturating_add(repeats(cell, "number-columns-repeated"));
            let end = end.min(MAX_COLUMNS);
            let mut lines = Vec::new();
            for child in cell.children() {
                if child.name() == "annotation" {
                    let (letter, text) =
                        (CellRef::col_name(column as u32), self.within(child, " "));
                    self.notes.push(format!("[Comment on {letter}{number}: {text}]"));
                } else {
                    self.block(child, &mut lines);
                }
            }
            // Some libraries store the value alone, without the text that shows it.
            let stored = ["value", "date-value", "time-value", "boolean-value", "string-value"];
            let text = match lines.is_empty() {
                true => stored.iter().find_map(|it| cell.attribute(it)).unwrap_or_default().into(),
                false => joined(lines, "\n"),
            };
            if !text.is_empty() {
                cells.extend((column..end).map(|column| (column as u32, text.clone())));
            }
            column = end;
        }
        cells
    }

    fn within(&mut self, parent: &Element, between: &str) -> String {
        let mut blocks = Vec::new();
        self.blocks(parent, &mut blocks);
        joined(blocks, between)
    }

    fn blocks(&mut self, parent: &Element, blocks: &mut Vec<String>) {
        parent.children().for_each(|child| self.block(child, blocks));
    }

    fn block(&mut self, element: &Element, blocks: &mut Vec<String>) {
        let marked = |before: &str, text: String, after: &str| match text.trim() {
            "" => String::new(),
            text => format!("{before}{text}{after}"),
        };
        let text = match element.name() {
            "p" => self.inline(element),
            "h" => {
                let level = element.number("outline-level").unwrap_or(1).clamp(1, 6);
                marked(&("#".repeat(level) + " "), self.inline(element), "")
            }
            "list" => self.list(element, "", 1),
            "table" => self.table(element),
            "frame" if element.attribute("class").is_some_and(|class| class == "title") => {
                marked("## ", self.within(element, " "), "")
            }
            "notes" => marked("> **Notes:**\n> ", self.within(element, "\n> "), ""),
            "annotation" => marked("[Comment: ", self.within(element, " "), "]"),
            "title" | "desc" => marked("[Image: ", self.inline(element), "]"),
            "object" | "object-ole" => {
                "[An embedded chart, formula or file is left out.]".to_owned()
            }
            // Deleted text, and the templates of a table of contents.
            name if name == "tracked-changes" || name.ends_with("-source") => return,
            _ => return self.blocks(element, blocks),
        };
        blocks.push(text);
    }

    fn list(&mut self, list: &Element, outer_style: &str, level: usize) -> String {
        let style = list.attribute("style-name").unwrap_or(outer_style.into());
        let key = (style.to_string(), level);
        let continues = list.attribute("continue-list").is_some()
            || list.attribute("continue-numbering").is_some_and(|it| it == "true");
        if !continues {
            self.counters.remove(&key);
        }
        let (indent, mut lines) = ("  ".repeat(level - 1), Vec::new());
        for item in list.children() {
            for (index, child) in item.children().enumerate() {
                let mut blocks = Vec::new();
                match child.name() {
                    "list" => lines.push(self.list(child, &style, level + 1)),
                    "h" => self.block(child, &mut lines),
                    _ => self.block(child, &mut blocks),
                }
                let text = joined(blocks, " ");
                if !text.is_empty() {
                    let is_marked = index == 0 && item.name() == "list-item";
                    let mark = if is_marked { self.item_mark(item, &key) } else { " ".to_owned() };
                    lines.push(format!("{indent}{mark} {text}"));
                }
            }
        }
        joined(lines, "\n")
    }

    fn item_mark(&mut self, item: &Element, key: &(String, usize)) -> String {
        if !self.numbered.contains(key) {
            return "-".to_owned();
        }
        let counter = self.counters.entry(key.clone()).or_default();
        *counter = item.number("start-value").unwrap_or(counter.saturating_add(1));
        format!("{counter}.")
    }

    fn table(&mut self, table: &Element) -> String {
        let mut rows = Vec::new();
        for row in table.find(&["table-row"]) {
            let mut cells = Vec::new();
            for cell in row.find(CELLS) {
                let count = copies(cell, "number-columns-repeated");
                cells.extend(std::iter::repeat_n(self.within(cell, "\n"), count));
            }
            let count = copies(row, "number-rows-repeated");
            rows.extend(std::iter::repeat_n(cells, count));
        }
        tables::table(&rows)
    }

    fn inline(&mut self, parent: &Element) -> String {
        let mut text = String::new();
        for node in &parent.nodes {
            match node {
                Node::Text(words) => text += &words.replace(['\n', '\t'], " "),
                Node::Element(element) => text += &self.span(element),
            }
        }
        text
    }

    fn span(&mut self, element: &Element) -> String {
        match element.name() {
            "s" => " ".repeat(repeats(element, "c").min(MAX_REPEATS)),
            "tab" => "\t".to_owned(),
            "line-break" => "\n".to_owned(),
            "a" => match (self.inline(element), element.attribute("href")) {
                (text, Some(to)) if to != text && !to.starts_with('#') => format!("[{text}]({to})"),
                (text, _) => text,
            },
            "span" => {
                let style = element.attribute("style-name").unwrap_or_default();
                let shift = self.shifts.get(&*style).copied().unwrap_or(0.0);
                let text = self.inline(element);
                // A note's mark is raised already.
                scripts::wrapped(&text, if text.starts_with("[^") { 0.0 } else { shift })
            }
            // A placeholder, such as `<number>`.
            "page-number" | "page-count" | "page-name" if element.text().starts_with('<') => {
                String::new()
            }
            "note" => {
                let note = self.within(element, " ");
                let number = self.notes.len() + 1;
                self.notes.push(format!("[^{number}]: {note}"));
                format!("[^{number}]")
            }
            "annotation" => format!(" [Comment: {}] ", self.within(element, " ")),
            "frame" | "custom-shape" | "g" | "rect" => match self.within(element, "\n") {
                text if text.is_empty() => text,
                text => format!("\n{text}\n"),
            },
            _ => self.inline(element),
        }
    }
}
