//! ODT, ODS and ODP.
//!
//! calamine (0.41) cannot replace the ODS part. It gives stored values instead of the displayed
//! text (`0.125` for `12.5%`), and no comments, links, headers or embedded objects. It also expands
//! repeats into a dense grid, and so refuses a sheet with just two cells in opposite corners.

mod lists;
mod objects;

use std::collections::{HashMap, HashSet};

use office_oxide::xlsx::CellRef;

use self::lists::{List, Lists};
use super::extras::Extras;
use super::package::{Package, part};
use super::tables::{self, Row};
use super::xml::{self, Element, Node};
use super::{office, superscripts};
use crate::documents::error::ExtractError;

const MAX_COLUMNS: usize = 16_384;
/// Bounds a repeat outside a sheet: of a space, or of a table's cell or row.
const MAX_REPEATS: usize = 100;
const CELLS: &[&str] = &["table-cell", "covered-table-cell"];
const HEADERS: &[&str] = &["header", "header-first", "header-left"];
const FOOTERS: &[&str] = &["footer", "footer-first", "footer-left"];

struct Writer<'a, 'p> {
    package: &'a mut Package<'p>,
    extras: &'a mut Extras,
    lists: Lists,
    /// Master pages by name. A master holds a sheet's header and footer, or a slide's background
    /// shapes.
    masters: HashMap<String, &'a Element<'a>>,
    /// The name of the master of each sheet style.
    sheet_masters: HashMap<String, String>,
    /// The styles of the sheets and slides that are not shown.
    hidden: HashSet<String>,
    /// How far each style raises its text.
    shifts: HashMap<String, f64>,
    /// Footnotes, or a sheet's comments, that wait to be written.
    notes: Vec<String>,
}

pub fn text(package: &mut Package, extras: &mut Extras) -> Result<String, ExtractError> {
    if part(package, "META-INF/manifest.xml")?.contains("encryption-data") {
        return Err(ExtractError::Encrypted);
    }
    let (content, styles) = (part(package, "content.xml")?, part(package, "styles.xml")?);
    let ((content, is_whole), (styles, _)) = (xml::parse(&content)?, xml::parse(&styles)?);
    let body = content.find(&["body"]).into_iter().find_map(|body| body.children().next());
    let body =
        body.filter(|_| is_whole).ok_or(ExtractError::corrupt("content.xml is incomplete"))?;
    let masters = styles.find(&["master-page"]).into_iter();
    let mut writer = Writer {
        package,
        extras,
        lists: Lists::default(),
        masters: masters.filter_map(|it| Some((it.attribute("name")?.into_owned(), it))).collect(),
        sheet_masters: HashMap::new(),
        hidden: HashSet::new(),
        shifts: HashMap::new(),
        notes: Vec::new(),
    };
    writer.load_styles(&styles);
    // Read these before loading the content's styles, which may reuse the same style names.
    let [headers, footers] =
        [HEADERS, FOOTERS].map(|names| writer.headers_or_footers(&styles, names));
    content.find(&["automatic-styles"]).iter().for_each(|it| writer.load_styles(it));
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

fn distinct(mut texts: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.retain(|text| !text.trim().is_empty() && seen.insert(text.clone()));
    texts
}

fn is(element: &Element, attribute: &str, value: &str) -> bool {
    element.attribute(attribute).is_some_and(|it| it == value)
}

fn marked(before: &str, text: String, after: &str) -> String {
    match text.trim() {
        "" => String::new(),
        text => format!("{before}{text}{after}"),
    }
}

fn repeats(element: &Element, attribute: &str) -> usize {
    element.number(attribute).unwrap_or(1).max(1)
}

/// How many times to write a table's cell or row. One that holds a table is written once, or nested
/// repeats would multiply.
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

impl Writer<'_, '_> {
    fn load_styles(&mut self, styles: &Element) {
        for style in styles.find(&["list-style", "outline-style", "style"]) {
            let name = style.attribute("name").unwrap_or_default().into_owned();
            self.lists.load(style);
            if style.name() == "style" {
                self.shifts.insert(name.clone(), shift(style).unwrap_or(0.0));
            }
            if let Some(master) = style.attribute("master-page-name") {
                self.sheet_masters.insert(name.clone(), master.into_owned());
            }
            if style
                .children()
                .any(|it| is(it, "display", "false") || is(it, "visibility", "hidden"))
            {
                self.hidden.insert(name);
            }
        }
    }

    /// The distinct headers or footers below `owner` that are switched on.
    fn headers_or_footers(&mut self, owner: &Element, names: &[&str]) -> Vec<String> {
        let shown = owner.find(names).into_iter().filter(|it| !is(it, "display", "false"));
        distinct(shown.map(|it| self.text_within(it, "\n\n")).collect())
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
        let mut texts = Vec::from_iter(body.find(&["footer-decl"]).into_iter().map(Element::text));
        let slides = body.find(&["page"]).into_iter();
        for name in distinct(
            slides.filter_map(|it| Some(it.attribute("master-page-name")?.into())).collect(),
        ) {
            let shapes = self.masters.get(&name).copied().into_iter().flat_map(Element::children);
            // A shape with a class is a placeholder, which the slide fills.
            let shown = shapes.filter(|it| it.name() != "notes" && it.attribute("class").is_none());
            shown.for_each(|shape| self.block(shape, &mut texts));
        }
        blocks.push(office::master(distinct(texts)));
    }

    fn sheets(&mut self, body: &Element, blocks: &mut Vec<String>) {
        for (index, sheet) in body.children().filter(|it| it.name() == "table").enumerate() {
            let name = sheet.attribute("name").unwrap_or_default();
            blocks.push(tables::sheet_heading(index + 1, &name, self.is_hidden(sheet)));
            let master = sheet.attribute("style-name").and_then(|it| self.sheet_masters.get(&*it));
            if let Some(master) = master.and_then(|it| self.masters.get(it)).copied() {
                for (kind, names) in [("Header", HEADERS), ("Footer", FOOTERS)] {
                    // `???` is saved in place of the sheet's name.
                    let texts = self
                        .headers_or_footers(master, names)
                        .into_iter()
                        .map(|it| it.replace("???", &name));
                    blocks.extend(
                        texts.filter_map(|text| tables::header_or_footer(kind, &text, &name)),
                    );
                }
            }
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
                        (CellRef::col_name(column as u32), self.text_within(child, " "));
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

    fn text_within(&mut self, parent: &Element, between: &str) -> String {
        let mut blocks = Vec::new();
        self.blocks(parent, &mut blocks);
        joined(blocks, between)
    }

    fn blocks(&mut self, parent: &Element, blocks: &mut Vec<String>) {
        parent.children().for_each(|child| self.block(child, blocks));
    }

    fn block(&mut self, element: &Element, blocks: &mut Vec<String>) {
        let text = match element.name() {
            "p" => self.inline(element),
            "h" => {
                let label = self.lists.heading_label(element, self.extras);
                self.heading(element, label)
            }
            "list" => self.list(element, None),
            "table" => self.table(element),
            "frame" if element.attribute("class").is_some_and(|class| class == "title") => {
                marked("## ", self.text_within(element, " "), "")
            }
            "notes" => marked("> **Notes:**\n> ", self.text_within(element, "\n> "), ""),
            "annotation" => marked("[Comment: ", self.text_within(element, " "), "]"),
            "title" | "desc" => marked("[Image: ", self.inline(element), "]"),
            "object" | "object-ole" => objects::text(self.package, element, self.extras.depth),
            "tracked-changes" => {
                if !element.find(&["deletion"]).is_empty() {
                    self.extras.leave_out("tracked deletions");
                }
                return;
            }
            "control" => return self.extras.leave_out("form controls"),
            // The templates of a table of contents.
            name if name.ends_with("-source") => return,
            _ => return self.blocks(element, blocks),
        };
        blocks.push(text);
    }

    fn heading(&mut self, heading: &Element, label: Option<String>) -> String {
        let level = heading.number("outline-level").unwrap_or(1).clamp(1, 6);
        let label = marked("", label.unwrap_or_default(), " ");
        marked(&format!("{} {label}", "#".repeat(level)), self.inline(heading), "")
    }

    fn list(&mut self, element: &Element, outer: Option<&List>) -> String {
        let list = self.lists.open(element, outer);
        let (indent, mut lines) = ("  ".repeat(list.depth), Vec::new());
        for item in element.children() {
            let children =
                item.children().filter(|it| !matches!(it.name(), "number" | "soft-page-break"));
            for (index, child) in children.enumerate() {
                let is_marked = index == 0 && item.name() == "list-item" && child.name() != "list";
                let label = is_marked.then(|| self.lists.label(&list, item, self.extras));
                lines.push(match child.name() {
                    "list" => self.list(child, Some(&list)),
                    "h" => self.heading(child, label.flatten()),
                    _ => {
                        let mark = label.map_or(" ".to_owned(), |it| it.unwrap_or("-".to_owned()));
                        let mut blocks = Vec::new();
                        self.block(child, &mut blocks);
                        marked(&format!("{indent}{mark} "), joined(blocks, " "), "")
                    }
                });
            }
        }
        joined(lines, "\n")
    }

    fn table(&mut self, table: &Element) -> String {
        let mut rows = Vec::new();
        for row in table.find(&["table-row"]) {
            let mut cells = Vec::new();
            for cell in row.find(CELLS) {
                let count = copies(cell, "number-columns-repeated");
                cells.extend(std::iter::repeat_n(self.text_within(cell, "\n"), count));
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
            // A saved copy of the label, which is computed here.
            "number" => String::new(),
            "ruby" => {
                let [base, reading] = ["ruby-base", "ruby-text"]
                    .map(|name| element.child(name).map(|it| self.inline(it)).unwrap_or_default());
                self.extras.add_ruby(&base, &reading);
                base
            }
            "line-break" => "\n".to_owned(),
            "a" => match (self.inline(element), element.attribute("href")) {
                (text, Some(to)) if to != text && !to.starts_with('#') => format!("[{text}]({to})"),
                (text, _) => text,
            },
            "span" => {
                let style = element.attribute("style-name").unwrap_or_default();
                let shift = self.shifts.get(&*style).copied().unwrap_or(0.0);
                let text = self.inline(element);
                // A footnote's marker needs no superscript sign.
                superscripts::mark_shifted(&text, if text.starts_with("[^") { 0.0 } else { shift })
            }
            // A placeholder, such as `<number>`.
            "page-number" | "page-count" | "page-name" if element.text().starts_with('<') => {
                String::new()
            }
            "note" => {
                let note = self.text_within(element, " ");
                let number = self.notes.len() + 1;
                self.notes.push(format!("[^{number}]: {note}"));
                format!("[^{number}]")
            }
            "annotation" => format!(" [Comment: {}] ", self.text_within(element, " ")),
            "frame" | "custom-shape" | "g" | "rect" => match self.text_within(element, "\n") {
                text if text.is_empty() => text,
                text => format!("\n{text}\n"),
            },
            _ => self.inline(element),
        }
    }
}
