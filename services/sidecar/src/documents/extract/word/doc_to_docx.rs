//! Converts a DOC to a DOCX, so that the same code reads the lists, notes and fields of both.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use quick_xml::escape::escape;

use super::doc_file::{self, File, number};
use super::doc_lists;
use super::doc_properties::{Character, Formatting, Paragraph};
use super::fields::text_element;
use crate::documents::error::ExtractError;
use crate::documents::extract::embedded::{self, Compound};
use crate::documents::extract::extras::Extras;
use crate::documents::extract::package;

const SCHEMAS: &str = "http://schemas.openxmlformats.org";
/// Tables are written by recursion.
const MAX_TABLE_DEPTH: usize = 16;
// Characters with a meaning of their own.
const PICTURE: u16 = 1;
const CELL_END: u16 = 7;
const SHAPE: u16 = 8;
const PAGE_END: u16 = 12;
const PARAGRAPH_END: u16 = 13;
const FIELD_START: u16 = 19;
const FIELD_RESULT: u16 = 20;
const FIELD_END: u16 = 21;

struct Writer<'a, 'c> {
    file: &'a File,
    formatting: Formatting<'a>,
    fonts: Vec<String>,
    section_ends: HashSet<usize>,
    compound: &'a mut Compound<'c>,
    storage: &'a str,
    extras: &'a mut Extras,
    /// The XML of note marks and text boxes, by the position of the character that stands for each.
    anchored: HashMap<usize, String>,
    /// The instruction of each open field, and whether its result has begun.
    fields: Vec<(String, bool)>,
}

pub fn convert(
    file: &File,
    compound: &mut Compound,
    storage: &str,
    extras: &mut Extras,
) -> Result<Vec<u8>, ExtractError> {
    if compound.find_entry_by_path(&format!("{storage}Macros")).is_some() {
        extras.leave_out("macros");
    }
    let mut writer = Writer {
        file,
        formatting: Formatting::new(file),
        fonts: file.fonts(),
        section_ends: file.ranges(doc_file::SECTIONS, 12).iter().map(|(_, end, _)| *end).collect(),
        compound,
        storage,
        extras,
        anchored: HashMap::new(),
        fields: Vec::new(),
    };
    let [_, footnotes, _, _, comments, endnotes, ..] = file.stories();
    let parts = [
        (
            "footnotes",
            writer.notes("footnote", footnotes, doc_file::FOOTNOTE_MARKS, doc_file::FOOTNOTES),
        ),
        (
            "endnotes",
            writer.notes("endnote", endnotes, doc_file::ENDNOTE_MARKS, doc_file::ENDNOTES),
        ),
        ("comments", writer.comments(comments)),
        ("numbering", doc_lists::numbering(file)),
        ("document", writer.body()),
    ];
    pack(&parts).map_err(ExtractError::corrupt)
}

/// Packs `parts` as a DOCX. A part's name is also that of its root element and of its relationship.
/// The last part is the main one.
fn pack(parts: &[(&str, String)]) -> std::io::Result<Vec<u8>> {
    let relation = |kind: &str, name: &str| {
        let kind = format!("{SCHEMAS}/officeDocument/2006/relationships/{kind}");
        format!("<Relationship Id='{name}' Type='{kind}' Target='/word/{name}.xml'/>")
    };
    let relations = |all: String| {
        format!("<Relationships xmlns='{SCHEMAS}/package/2006/relationships'>{all}</Relationships>")
    };
    let inner = parts.iter().rev().skip(1).map(|(name, _)| relation(name, name));
    let types = format!(
        "<Types xmlns='{SCHEMAS}/package/2006/content-types'>\
         <Default Extension='xml' ContentType='application/xml'/></Types>"
    );
    let mut files = HashMap::from([
        ("[Content_Types].xml".to_owned(), types),
        ("_rels/.rels".to_owned(), relations(relation("officeDocument", "document"))),
        ("word/_rels/document.xml.rels".to_owned(), relations(inner.collect())),
    ]);
    files.extend(parts.iter().map(|(name, xml)| {
        let space = format!("xmlns:w='{SCHEMAS}/wordprocessingml/2006/main'");
        (format!("word/{name}.xml"), format!("<w:{name} {space}>{xml}</w:{name}>"))
    }));
    package::pack(&files, None)
}

impl Writer<'_, '_> {
    /// The XML of the footnotes or the endnotes. `start` is where their story begins. `marks` and
    /// `texts` are the header offsets of their tables.
    fn notes(&mut self, kind: &str, start: usize, marks: usize, texts: usize) -> String {
        let (marks, texts) = (self.file.ranges(marks, 2), self.file.ranges(texts, 0));
        let mut xml = String::new();
        for (id, ((mark, ..), (from, to, _))) in (1..).zip(marks.into_iter().zip(texts)) {
            self.anchored.insert(mark, format!("<w:{kind}Reference w:id='{id}'/>"));
            let text = self.story(start + from..start + to);
            xml += &format!("<w:{kind} w:id='{id}'>{text}</w:{kind}>");
        }
        xml
    }

    fn comments(&mut self, start: usize) -> String {
        let (file, mut xml) = (self.file, String::new());
        let (marks, authors) = (file.ranges(doc_file::COMMENT_MARKS, 30), file.authors());
        for (id, (from, to, _)) in file.ranges(doc_file::COMMENTS, 0).into_iter().enumerate() {
            let author = marks.get(id).and_then(|(.., mark)| authors.get(number(mark, 20, 2)));
            let author = author.map(|it| format!(" w:author='{}'", escape(it))).unwrap_or_default();
            let text = self.story(start + from..start + to);
            xml += &format!("<w:comment w:id='{id}'{author}>{text}</w:comment>");
        }
        xml
    }

    /// The XML of the body, with the headers before it. The footers and any unanchored text boxes
    /// follow it.
    fn body(&mut self) -> String {
        let file = self.file;
        let [_, end, margins, margins_end, _, _, boxes, margin_boxes, last] = file.stories();
        let (mut before, mut after, mut seen) = (String::new(), String::new(), HashSet::new());
        let shapes = file.ranges(doc_file::SHAPES, 26).into_iter();
        let shapes: HashMap<_, _> =
            shapes.map(|(at, _, shape)| (number(shape, 0, 4), at)).collect();
        for (from, to, text_box) in file.ranges(doc_file::TEXT_BOXES, 22) {
            let text = self.story(boxes + from..margin_boxes.min(boxes + to));
            match shapes.get(&number(text_box, 14, 4)).filter(|at| !self.anchored.contains_key(at))
            {
                Some(at) => {
                    let xml = format!("<w:pict><w:txbxContent>{text}</w:txbxContent></w:pict>");
                    self.anchored.insert(*at, xml);
                }
                None => after += &text,
            }
        }
        before += &self.story(margin_boxes..last);
        // Six separators of notes come first, and then six stories for each section.
        for (index, (from, to, _)) in
            file.ranges(doc_file::HEADERS, 0).into_iter().skip(6).enumerate()
        {
            let text = self.story(margins + from..margins_end.min(margins + to));
            if seen.insert(text.clone()) {
                *(if matches!(index % 6, 0 | 1 | 4) { &mut before } else { &mut after }) += &text;
            }
        }
        format!("<w:body>{before}{}{after}</w:body>", self.story(0..end))
    }

    fn story(&mut self, range: Range<usize>) -> String {
        let (text, mut start, mut paragraphs) = (&self.file.text, range.start, Vec::new());
        let end = range.end.min(text.len());
        self.fields.clear();
        for (position, unit) in text.iter().enumerate().take(end).skip(start) {
            let is_end = matches!(*unit, CELL_END | PARAGRAPH_END)
                || *unit == PAGE_END && self.section_ends.contains(&(position + 1));
            if is_end || position + 1 == end {
                let mut paragraph = self.formatting.paragraph(position);
                paragraph.ends_cell |= *unit == CELL_END;
                let xml = self.paragraph(&paragraph, start..position + usize::from(!is_end));
                paragraphs.push((paragraph, xml));
                start = position + 1;
            }
        }
        blocks(&paragraphs, 0)
    }

    /// `range` leaves out the character that ends it.
    fn paragraph(&mut self, paragraph: &Paragraph, range: Range<usize>) -> String {
        let (file, mut xml) = (self.file, "<w:p><w:pPr>".to_owned());
        if let Paragraph { list: list @ 1.., list_level, .. } = paragraph {
            xml += &format!(
                "<w:numPr><w:ilvl w:val='{list_level}'/><w:numId w:val='{list}'/></w:numPr>"
            );
        }
        xml.extend(paragraph.outline_level.map(|it| format!("<w:outlineLvl w:val='{it}'/>")));
        let lists = |position| file.formatting(&self.formatting.characters, position);
        let last = self.formatting.character(lists(range.end), paragraph);
        if last.is_deleted || last.is_hidden {
            xml += "<w:rPr><w:del/></w:rPr>";
        }
        xml += "</w:pPr>";
        let is_special = |at: &usize| file.text[*at] < 32 || self.anchored.contains_key(at);
        let positions = Vec::from_iter(range);
        let runs =
            positions.chunk_by(|a, b| !is_special(a) && !is_special(b) && lists(*a) == lists(*b));
        let runs = Vec::from_iter(runs.map(|run| (run[0]..run[0] + run.len(), lists(run[0]))));
        for (range, lists) in runs {
            let character = self.formatting.character(lists, paragraph);
            if character.is_deleted {
                self.extras.leave_out("tracked deletions");
                continue;
            }
            let content = self.run_content(range, &character);
            // A heading's style is bold, which the `#` in Markdown already conveys.
            let is_plain = paragraph.outline_level.is_some();
            xml += &format!("<w:r>{}{content}</w:r>", self.run_properties(&character, is_plain));
        }
        xml + "</w:p>"
    }

    fn run_properties(&self, character: &Character, is_plain: bool) -> String {
        let switches = [
            (character.is_bold && !is_plain, "<w:b/>"),
            (character.is_italic && !is_plain, "<w:i/>"),
            (character.is_struck, "<w:strike/>"),
            (character.is_hidden, "<w:vanish/>"),
            (character.script == 1, "<w:vertAlign w:val='superscript'/>"),
            (character.script == 2, "<w:vertAlign w:val='subscript'/>"),
        ];
        let switches = String::from_iter(switches.iter().filter(|it| it.0).map(|it| it.1));
        // The library needs it for the characters of fonts such as Symbol.
        let font = character.font.map(|font| format!("<w:rFonts w:ascii='{}'/>", self.font(font)));
        format!("<w:rPr>{}{switches}</w:rPr>", font.unwrap_or_default())
    }

    fn font(&self, index: usize) -> String {
        escape(self.fonts.get(index).map_or("", String::as_str)).into_owned()
    }

    /// `range` is either a single special character or a run with no special characters.
    fn run_content(&mut self, range: Range<usize>, character: &Character) -> String {
        if let Some(xml) = self.anchored.remove(&range.start) {
            return xml;
        }
        let units = &self.file.text[range];
        if matches!(units[0], FIELD_START..=FIELD_END) {
            return self.field_mark(units[0], character);
        }
        if let Some((instruction, _)) = self.fields.iter_mut().rev().find(|(_, is_shown)| !is_shown)
        {
            let text = String::from_utf16_lossy(units).replace(char::is_control, "");
            *instruction += &text;
            return format!("<w:instrText xml:space='preserve'>{}</w:instrText>", escape(text));
        }
        match (units[0], character.symbol) {
            (PICTURE | SHAPE, _) if !character.is_data => self.extras.leave_out("images"),
            (9, _) => return "<w:tab/>".to_owned(),
            (11 | PAGE_END | 14, _) => return "<w:br/>".to_owned(),
            (30, _) => return "<w:noBreakHyphen/>".to_owned(),
            (..32, _) => {}
            (_, Some((font, code))) => {
                let code = if code < 0x100 { 0xF000 + code } else { code };
                let symbol = format!("<w:sym w:font='{}' w:char='{code:04X}'/>", self.font(font));
                return symbol.repeat(units.len());
            }
            _ => return text_element(&String::from_utf16_lossy(units)),
        }
        String::new()
    }

    fn field_mark(&mut self, mark: u16, character: &Character) -> String {
        let xml = |kind| format!("<w:fldChar w:fldCharType='{kind}'/>");
        if mark == FIELD_START {
            self.fields.push((String::new(), false));
            return xml("begin");
        }
        let Some((instruction, _)) = self.fields.pop() else { return String::new() };
        let (mut words, mut object) = (instruction.split_whitespace(), String::new());
        match words.next() {
            Some("FORMCHECKBOX" | "FORMDROPDOWN") => self.extras.leave_out("form controls"),
            Some("EMBED" | "LINK" | "CONTROL") if mark == FIELD_RESULT => {
                let storage = format!("{}ObjectPool/_{}/", self.storage, character.object as i32);
                let program = words.next().unwrap_or_default();
                let text = embedded::stored(self.compound, &storage, program, self.extras.depth);
                object = text_element(&self.extras.placeholder(text));
            }
            _ => {}
        }
        if mark == FIELD_END {
            return xml("end");
        }
        self.fields.push((instruction, true));
        xml("separate") + &object
    }
}

/// The XML of paragraphs that are nested in `depth` tables. Deeper paragraphs become tables.
fn blocks(paragraphs: &[(Paragraph, String)], depth: usize) -> String {
    let is_deeper = |it: &(Paragraph, String)| it.0.depth > depth && depth < MAX_TABLE_DEPTH;
    let groups = paragraphs.chunk_by(|a, b| is_deeper(a) && is_deeper(b));
    groups
        .map(|it| if is_deeper(&it[0]) { table(it, depth + 1) } else { it[0].1.clone() })
        .collect()
}

fn table(paragraphs: &[(Paragraph, String)], depth: usize) -> String {
    let ends_row = |it: &&(Paragraph, String)| it.0.depth == depth && it.0.ends_row;
    // Each row has edges of its own. A cell spans the columns that other rows begin within it.
    let starts = paragraphs.iter().filter(ends_row).flat_map(|it| it.0.edges.windows(2));
    let mut columns = Vec::from_iter(starts.map(|it| it[0]).collect::<BTreeSet<_>>());
    columns.dedup_by(|next, kept| is_near(*next, *kept));
    let column = |edge: i16| columns.partition_point(|it| *it < edge && !is_near(*it, edge));
    let mut xml = String::new();
    for row in paragraphs.split_inclusive(|it| ends_row(&it)) {
        let end = row.last().filter(ends_row);
        let edges = end.map_or(&[][..], |end| &end.0.edges);
        let before = edges.first().map_or(0, |edge| column(*edge));
        xml += &format!("<w:tr><w:trPr><w:gridBefore w:val='{before}'/></w:trPr>");
        let cells = &row[..row.len() - usize::from(end.is_some())];
        for (index, cell) in
            cells.split_inclusive(|it| it.0.depth == depth && it.0.ends_cell).enumerate()
        {
            let span = edges
                .get(index..index + 2)
                .map_or(1, |it| column(it[1]).saturating_sub(column(it[0])));
            let content = blocks(cell, depth);
            xml += &format!(
                "<w:tc><w:tcPr><w:gridSpan w:val='{}'/></w:tcPr>{content}</w:tc>",
                span.max(1)
            );
        }
        xml += "</w:tr>";
    }
    format!("<w:tbl>{xml}</w:tbl>")
}

/// Whether two edges are less than 6 points apart, and so are meant as one.
fn is_near(a: i16, b: i16) -> bool {
    a.abs_diff(b) < 120
}
