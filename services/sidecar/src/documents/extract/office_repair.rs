//! Rewrites the XML of an Office file where the library would drop something or flatten it into a
//! wrong value: list numbers, ruby, merged cells, equations, superscripts, charts and objects.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use quick_xml::Reader;
use quick_xml::escape::escape;
use quick_xml::events::{BytesStart, Event};

use super::equations::math;
use super::extras::Extras;
use super::package::{self, Package, Relations};
use super::superscripts::mark_shifted;
use super::word::Lists;
use super::word::fields::{self, text_element};
use super::xml::{self, Element};
use super::{charts, embedded};
use crate::documents::error::ExtractError;

const MAX_SPAN: usize = 64;
/// A prefix of a part's name, and strings whose presence means that the part may need repair.
const REPAIR_HINTS: &[(&str, &[&str])] = &[
    ("word/", &["<w:p>", "<w:p ", ":altChunk"]),
    ("ppt/slides/", &[":graphicData", ":oMath"]),
    ("ppt/notesSlides/", &[":oMath"]),
    ("xl/sharedStrings", &["vertAlign"]),
    ("xl/worksheets/", &["vertAlign"]),
];
/// Elements that are parsed and replaced as a whole, not tag by tag.
#[rustfmt::skip]
const REPAIRED: &[&str] = &[
    "w:pPr", "w:tcPr", "w:trPr", "w:ruby", "w:instrText", "w:altChunk", "o:OLEObject", "m:oMath", "rPr",
];
/// The ends of the `uri` of a graphic whose content is in another part.
const LINKED_GRAPHICS: &[&str] = &["/chart", "/chartex", "/diagram", "/ole"];

/// The repair of one part.
struct Repair<'a, 'p> {
    name: &'a str,
    source: &'a str,
    reader: Reader<&'a [u8]>,
    package: &'a mut Package<'p>,
    relations: Relations,
    lists: &'a mut Lists,
    extras: &'a mut Extras,
    /// The repaired form of the first `copied` bytes of the source.
    text: String,
    copied: usize,
    /// The names of the open elements.
    open: Vec<&'a str>,
    /// The columns that each open cell spans.
    spans: Vec<usize>,
    /// Above 0 if the current run is a superscript, and below 0 if it is a subscript.
    shift: f64,
    /// The instruction of each open field, or `None` once it has shown a result.
    fields: Vec<Option<String>>,
    /// Placeholders to put after the current run.
    pending: String,
}

/// The package with its parts repaired. A corrupt part is left for the library to report.
pub fn repaired<'c>(
    content: &'c [u8],
    package: &mut Package,
    lists: &mut Lists,
    extras: &mut Extras,
) -> Result<Cow<'c, [u8]>, ExtractError> {
    let mut parts = HashMap::new();
    for name in package::names(package).iter().filter(|name| name.ends_with(".xml")) {
        let Some((_, signs)) = REPAIR_HINTS.iter().find(|it| name.starts_with(it.0)) else {
            continue;
        };
        let source = package::part(package, name).unwrap_or_default();
        if !signs.iter().any(|sign| source.contains(sign)) {
            continue;
        }
        let source = source.trim_start_matches('\u{FEFF}');
        let mut repair = Repair {
            name,
            source,
            reader: Reader::from_str(source),
            relations: Relations::of(package, name),
            package,
            lists,
            extras,
            text: String::new(),
            copied: 0,
            open: Vec::new(),
            spans: Vec::new(),
            shift: 0.0,
            fields: Vec::new(),
            pending: String::new(),
        };
        while repair.step().is_some() {}
        if repair.copied > 0 {
            parts.insert(name.clone(), repair.text + &source[repair.copied..]);
        }
    }
    if parts.is_empty() {
        return Ok(content.into());
    }
    package::pack(&parts, Some(package)).map(Cow::Owned).map_err(ExtractError::corrupt)
}

impl Repair<'_, '_> {
    /// Handles the next tag, or the next element in [`REPAIRED`]. `None` at the end or on bad XML.
    fn step(&mut self) -> Option<()> {
        let (source, from) = (self.source, self.position());
        let (tag, is_empty) = match self.reader.read_event().ok()? {
            Event::Eof => return None,
            Event::Start(tag) => (tag, false),
            Event::Empty(tag) => (tag, true),
            Event::End(_) => {
                let name = self.open.pop()?;
                self.close(name);
                return Some(());
            }
            _ => return Some(()),
        };
        let name = source.get(from + 1..from + 1 + tag.name().into_inner().len())?;
        let is_linked = || LINKED_GRAPHICS.iter().any(|end| attribute(&tag, "uri").ends_with(end));
        let is_shifted = self.shift != 0.0 && matches!(name, "t" | "a:t");
        if REPAIRED.contains(&name) || is_shifted || name == "a:graphicData" && is_linked() {
            if !is_empty {
                self.reader.read_to_end(tag.name()).ok()?;
            }
            let range = from..self.position();
            let (root, _) = xml::parse(&source[range.clone()]).ok()?;
            if let Some(new) = self.element(name, root.children().next()?, &source[range.clone()]) {
                self.replace(range, &new);
            }
        } else {
            self.begin(name, &tag, from);
            if is_empty { self.close(name) } else { self.open.push(name) }
        }
        Some(())
    }

    fn position(&self) -> usize {
        self.reader.buffer_position() as usize
    }

    fn replace(&mut self, range: Range<usize>, new: &str) {
        self.text.extend([&self.source[self.copied..range.start], new]);
        self.copied = range.end;
    }

    fn insert(&mut self, place: usize, new: &str) {
        if !new.is_empty() {
            self.replace(place..place, new);
        }
    }

    fn begin(&mut self, name: &str, tag: &BytesStart, from: usize) {
        match name {
            "w:tc" => self.spans.push(1),
            "w:t" | "w:sym" => self.fields.last_mut().into_iter().for_each(|field| *field = None),
            "w:delText" => self.extras.leave_out("tracked deletions"),
            "w:subDoc" => self.extras.leave_out("linked subdocuments"),
            "w:fldSimple" => self.fields.push(Some(attribute(tag, "w:instr"))),
            "w:fldChar" => match attribute(tag, "w:fldCharType").as_str() {
                "begin" => self.fields.push(Some(String::new())),
                "end" => {
                    let shown = self.end_field();
                    self.insert(from, &shown);
                }
                _ => {}
            },
            // The library keeps a slide's superscripts, except in a table.
            "a:rPr" if self.open.contains(&"a:tbl") => {
                self.shift = attribute(tag, "baseline").parse().unwrap_or(0.0);
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        let new = match name {
            "w:tc" => empty_cells(self.spans.pop().unwrap_or(1) - 1),
            "w:fldSimple" => run(&self.end_field()),
            "w:r" if !self.pending.is_empty() => {
                run(&text_element(&std::mem::take(&mut self.pending)))
            }
            _ => return,
        };
        self.insert(self.position(), &new);
    }

    fn end_field(&mut self) -> String {
        let instruction = self.fields.pop().flatten();
        instruction.map(|it| fields::shown(&it, self.extras)).unwrap_or_default()
    }

    /// What to put in the place of `element`, whose XML is `source`.
    fn element(&mut self, name: &str, element: &Element, source: &str) -> Option<String> {
        let count = |name| element.child(name)?.number("val");
        match name {
            "w:pPr" => return self.paragraph(element, source),
            "w:trPr" => return Some(source.to_owned() + &empty_cells(count("gridBefore")?)),
            "w:tcPr" => *self.spans.last_mut()? = count("gridSpan")?.max(1),
            "w:instrText" => *self.fields.last_mut()?.as_mut()? += &element.text(),
            "w:ruby" => return Some(self.ruby(element)),
            "w:altChunk" => {
                let name = self.relations.target(element.attribute("id"));
                let content = package::bytes(self.package, name).unwrap_or_default();
                let text = embedded::alt_chunk(&content, name, self.extras.depth);
                return Some(format!(
                    "<w:p>{}</w:p>",
                    run(&text_element(&self.extras.placeholder(text)))
                ));
            }
            "o:OLEObject" | "a:graphicData" => return Some(self.object(element)),
            "m:oMath" => {
                let start = &source[..source.find('>').filter(|_| !element.nodes.is_empty())?];
                return Some(format!("{start}><m:t>{}</m:t></m:oMath>", escape(math(element))));
            }
            "rPr" => {
                self.shift = match element.value("vertAlign").as_deref() {
                    Some("superscript") => 1.0,
                    Some("subscript") => -1.0,
                    _ => 0.0,
                };
            }
            _ => {
                let text = mark_shifted(&element.text(), std::mem::take(&mut self.shift));
                return Some(format!("<{name} xml:space=\"preserve\">{}</{name}>", escape(text)));
            }
        }
        None
    }

    /// The properties of a paragraph, followed by its number.
    fn paragraph(&mut self, properties: &Element, source: &str) -> Option<String> {
        // A paragraph whose end is deleted or hidden has no number. `specVanish` only joins lines.
        let is_gone = properties.child("rPr").is_some_and(|end| {
            end.is_on("del")
                || end.is_on("moveFrom")
                || end.is_on("vanish") && !end.is_on("specVanish")
        });
        if is_gone {
            let unnumbered = "<w:pPr><w:numPr><w:numId w:val=\"0\"/></w:numPr></w:pPr>";
            return properties.child("sectPr").is_none().then(|| unnumbered.to_owned());
        }
        // Word saves each text box a second time, as a fallback for older programs.
        let place = ["mc:Fallback", "w:txbxContent"].into_iter().find(|it| self.open.contains(it));
        let story = format!("{} {}", self.name, place.unwrap_or_default());
        let label = self.lists.label(properties, story, self.extras)?;
        Some(source.to_owned() + &run(&text_element(&(label + " "))))
    }

    fn ruby(&mut self, ruby: &Element) -> String {
        let [base, reading] = ["rubyBase", "rt"].map(|name| {
            let texts = ruby.child(name).into_iter().flat_map(|it| it.find(&["t"]));
            String::from_iter(texts.map(Element::text))
        });
        self.extras.add_ruby(&base, &reading);
        let text = text_element(&base);
        if self.open.last() == Some(&"w:r") { text } else { run(&text) }
    }

    /// A chart, SmartArt or an embedded file.
    fn object(&mut self, outer: &Element) -> String {
        let object = outer.find(&["chart", "relIds", "oleObj"]).first().copied().unwrap_or(outer);
        let name = self.relations.target(object.attribute("id").or(object.attribute("dm")));
        let text = match object.name() {
            "chart" => charts::chart(self.package, name),
            "relIds" => charts::smart_art(self.package, name),
            _ => {
                let program = object.attribute("ProgID").or(object.attribute("progId"));
                let content = package::bytes(self.package, name).unwrap_or_default();
                embedded::object(&content, program.as_deref().unwrap_or(name), self.extras.depth)
            }
        };
        let placeholder = self.extras.placeholder(text);
        if self.name.starts_with("word/") {
            self.pending += &placeholder;
            return String::new();
        }
        // The library gives the text of a graphic whose kind it does not know.
        format!(
            "<a:graphicData uri=\"text\"><a:p><a:r><a:t>{placeholder}</a:t></a:r></a:p></a:graphicData>"
        )
    }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let found = tag.try_get_attribute(name).ok().flatten();
    let value = found.and_then(|it| it.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok());
    value.unwrap_or_default().into_owned()
}

fn run(content: &str) -> String {
    if content.is_empty() { String::new() } else { format!("<w:r>{content}</w:r>") }
}

fn empty_cells(count: usize) -> String {
    "<w:tc><w:p/></w:tc>".repeat(count.min(MAX_SPAN))
}
