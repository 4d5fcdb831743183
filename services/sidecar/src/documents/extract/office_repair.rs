//! Rewrites what the Office library would flatten into a wrong value: merged cells of a DOCX,
//! equations, and the superscripts of an XLSX.

use std::io::{Cursor, Write};

use quick_xml::Reader;
use quick_xml::escape::escape;
use quick_xml::events::Event;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::scripts::{grouped, wrapped};
use super::xml::{self, Element};
use super::{Package, part};

const MAX_SPAN: usize = 64;
/// The start of a part's name, and the words that show that it needs a repair.
const SIGNS: &[(&str, &[&str])] =
    &[("word/", &[":gridSpan", ":gridBefore", ":oMath"]), ("xl/sharedStrings", &["vertAlign"])];

/// `None` if there is nothing to repair. A part that is corrupt is left for the library to report.
pub fn repaired(package: &mut Package) -> Option<Vec<u8>> {
    let names = Vec::from_iter(package.file_names().flatten().map(String::from));
    let parts = Vec::from_iter(names.iter().map(|name| {
        let (_, signs) =
            SIGNS.iter().find(|it| name.starts_with(it.0) && name.ends_with(".xml"))?;
        let source = part(package, name).ok()?;
        signs.iter().any(|sign| source.contains(sign)).then(|| rewritten(&source))?
    }));
    parts.iter().flatten().next()?;
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, text) in names.iter().zip(parts) {
        if let Some(text) = text {
            writer.start_file(name, stored).ok()?;
            writer.write_all(text.as_bytes()).ok()?;
        } else {
            let index = package.index_for_name(name)?;
            writer.raw_copy_file(package.by_index_raw(index).ok()?).ok()?;
        }
    }
    Some(writer.finish().ok()?.into_inner())
}

fn rewritten(source: &str) -> Option<String> {
    let source = source.trim_start_matches('\u{FEFF}');
    let (mut reader, mut text, mut copied) = (Reader::from_str(source), String::new(), 0);
    // The columns that each open cell spans, and how far the current run is raised.
    let (mut spans, mut shift) = (Vec::new(), 0.0);
    let empty_cells = |count: usize| "<w:tc><w:p/></w:tc>".repeat(count.min(MAX_SPAN));
    loop {
        let from = reader.buffer_position() as usize;
        let event = reader.read_event().ok()?;
        let after = reader.buffer_position() as usize;
        let (range, new) = match event {
            Event::Eof => return Some(text + &source[copied..]),
            Event::Start(tag) => match tag.name().into_inner() {
                "w:tc" => {
                    spans.push(1);
                    continue;
                }
                "t" if shift != 0.0 => {
                    let end = reader.read_to_end(tag.name()).ok()?.end as usize;
                    (after..end, wrapped(&source[after..end], std::mem::take(&mut shift)))
                }
                name @ ("w:tcPr" | "w:trPr" | "m:oMath" | "rPr") => {
                    let inner_end = reader.read_to_end(tag.name()).ok()?.end as usize;
                    let end = reader.buffer_position() as usize;
                    let (root, _) = xml::parse(&source[from..end]).ok()?;
                    let element = root.children().next()?;
                    let count = |name| child(element, name)?.number("val");
                    match name {
                        "w:trPr" => (end..end, empty_cells(count("gridBefore").unwrap_or(0))),
                        "m:oMath" => {
                            (after..inner_end, format!("<m:t>{}</m:t>", escape(math(element))))
                        }
                        "w:tcPr" => {
                            *spans.last_mut()? = count("gridSpan").unwrap_or(1).max(1);
                            continue;
                        }
                        _ => {
                            shift = shift_of(element);
                            continue;
                        }
                    }
                }
                _ => continue,
            },
            Event::End(tag) if tag.name().into_inner() == "w:tc" => {
                (after..after, empty_cells(spans.pop()? - 1))
            }
            _ => continue,
        };
        text.extend([&source[copied..range.start], &new]);
        copied = range.end;
    }
}

fn child<'a>(parent: &'a Element<'a>, name: &str) -> Option<&'a Element<'a>> {
    parent.children().find(|child| child.name() == name)
}

fn shift_of(run: &Element) -> f64 {
    match child(run, "vertAlign").and_then(|it| it.attribute("val")).as_deref() {
        Some("superscript") => 1.0,
        Some("subscript") => -1.0,
        _ => 0.0,
    }
}

/// An equation on one line.
fn math(element: &Element) -> String {
    let all = |between: &str| {
        let terms = element.children().filter(|it| !it.name().ends_with("Pr"));
        Vec::from_iter(terms.map(math)).join(between)
    };
    let term = |name| child(element, name).map(math).unwrap_or_default();
    let sign = |name, usual: &str| {
        let own = child(element, &format!("{}Pr", element.name())).and_then(|it| child(it, name));
        own.and_then(|it| it.attribute("val")).map_or(usual.to_owned(), String::from)
    };
    let script = |mark: &str| match all("") {
        text if text.is_empty() => text,
        text => format!("{mark}{}", grouped(&text)),
    };
    match element.name() {
        "t" => element.text(),
        "del" => String::new(),
        "sup" => script("^"),
        "sub" | "lim" => script("_"),
        "f" if sign("type", "") == "noBar" => all("; "),
        // The brackets keep 3½ from reading as 31/2.
        "f" => format!("({}/{})", grouped(&term("num")), grouped(&term("den"))),
        "rad" => match term("deg") {
            degree if degree.is_empty() => format!("√({})", term("e")),
            degree => format!("({})^(1/{})", term("e"), grouped(&degree)),
        },
        "d" => sign("begChr", "(") + &all(&sign("sepChr", "|")) + &sign("endChr", ")"),
        "nary" => format!("{}{}{} {}", sign("chr", "∫"), term("sub"), term("sup"), term("e")),
        "sSup" | "sSub" | "sSubSup" => all("") + " ",
        "func" => all(" "),
        "m" | "eqArr" => all("; "),
        "mr" => all(", "),
        _ => all(""),
    }
}
