//! PDF, a page at a time, so that a bad page costs only itself.

use std::collections::BTreeMap;

use pdf_extract::content::Content;
use pdf_extract::{Dictionary, Document, Error, Object, ObjectId, Stream, decode_text_string};

use super::layout::{Layout, Line};
use super::pdf_content::TextOnly;
use super::{pdf_repair, surviving};
use crate::documents::fault::Fault;

/// A page with any picture is a scan if it has at most this many characters, as in a page number.
const MAX_NUMBER_CHARS: usize = 12;
/// A page that is largely images may have this many, as in a scanner's or a court's stamp.
const MAX_STAMP_CHARS: usize = 120;
// As multiples of the body's size.
const HEADING_SIZE: f64 = 1.25;
const TITLE_SIZE: f64 = 1.6;
const MAX_LISTED_RANGES: usize = 50;

struct Page {
    lines: Vec<Line>,
    annotations: Vec<String>,
    is_scan: bool,
    is_incomplete: bool,
}

pub fn text(content: &[u8]) -> Result<String, Fault> {
    let mut document = load(content)?;
    let ids = Vec::from_iter(document.page_iter());
    let scratch = Scratch::new(&mut document);
    let pages = Vec::from_iter(ids.into_iter().map(|id| scratch.read(&mut document, id)));
    if pages.iter().all(|page| page.characters() == 0 && page.annotations.is_empty()) {
        if pages.is_empty() {
            return Err(Fault::corrupt("it has no pages"));
        } else if pages.iter().any(|page| page.is_incomplete) {
            let what = "corrupt, or set in fonts that the built-in extractor cannot decode";
            return Err(Fault::NeedsTika(what.to_owned()));
        } else if pages.iter().any(|page| page.is_scan) {
            return Err(Fault::ImageOnly);
        }
    }
    Ok(render(&pages))
}

/// Loading tries the empty password, which opens a file that only its owner has locked.
fn load(content: &[u8]) -> Result<Document, Fault> {
    let mut loaded = Document::load_mem(content);
    if !loaded.as_ref().is_ok_and(|document| document.page_iter().next().is_some()) {
        let repaired = pdf_repair::with_new_table(content);
        loaded = repaired.and_then(|it| Document::load_mem(&it).ok()).map_or(loaded, Ok);
    }
    match loaded {
        Ok(document) if !document.trailer.has(b"Encrypt") => Ok(document),
        Ok(_)
        | Err(
            Error::Decryption(_) | Error::InvalidPassword | Error::UnsupportedSecurityHandler(_),
        ) => Err(Fault::Encrypted),
        Err(error) => Err(Fault::corrupt(error)),
    }
}

/// The document's only page from now on. pdf-extract lists all pages whenever it is asked for one.
struct Scratch {
    content: ObjectId,
    fonts: ObjectId,
}

impl Scratch {
    fn new(document: &mut Document) -> Self {
        document.max_id = document.objects.keys().last().map_or(0, |(number, _)| *number);
        let (content, fonts) = (document.new_object_id(), document.new_object_id());
        let named = |name: &str| Object::Name(name.into());
        let page = document.add_object(Dictionary::from_iter([
            ("Type", named("Page")),
            ("MediaBox", vec![Object::Integer(0); 4].into()),
            ("Contents", content.into()),
            ("Resources", Dictionary::from_iter([("Font", fonts.into())]).into()),
        ]));
        let tree = [("Type", named("Pages")), ("Kids", vec![page.into()].into())];
        let tree = document.add_object(Dictionary::from_iter(tree));
        let catalog = document.add_object(Dictionary::from_iter([("Pages", tree.into())]));
        document.trailer.set("Root", catalog);
        Self { content, fonts }
    }

    fn read(&self, document: &mut Document, id: ObjectId) -> Page {
        let (mut layout, mut has_picture, mut is_covered) = (Layout::default(), false, false);
        let is_whole = surviving(|| {
            let reduced = TextOnly::of(document, id);
            (has_picture, is_covered) = (reduced.has_picture(), reduced.is_covered);
            let content = Content { operations: reduced.operations }.encode().unwrap_or_default();
            document.set_object(self.content, Stream::new(Dictionary::new(), content));
            document.set_object(self.fonts, reduced.fonts);
            pdf_extract::output_doc_page(document, &mut layout, 1).is_ok() && !reduced.is_damaged
        });
        let unknown_glyphs = layout.unknown_glyphs;
        let (lines, annotations) = (layout.finish(), annotations(document, id));
        let page = Page { lines, annotations, is_scan: false, is_incomplete: false };
        let characters = page.characters();
        Page {
            is_scan: has_picture
                && characters <= if is_covered { MAX_STAMP_CHARS } else { MAX_NUMBER_CHARS },
            is_incomplete: is_whole != Some(true) || unknown_glyphs * 10 > characters,
            ..page
        }
    }
}

impl Page {
    fn characters(&self) -> usize {
        let all = self.lines.iter().flat_map(|line| line.text.chars());
        all.filter(|c| !c.is_whitespace() && !c.is_control()).count()
    }
}

/// What was typed into a form, and comments: neither is part of the page's content.
fn annotations(document: &Document, page: ObjectId) -> Vec<String> {
    let text = |owner: &Dictionary, key: &[u8]| match owner.get_deref(key, document).ok()? {
        Object::Name(name) => Some(String::from_utf8_lossy(name).into_owned()),
        other => decode_text_string(other).ok().map(|text| text.replace('\r', "\n")),
    };
    let describe = |annotation: &Dictionary| match text(annotation, b"Subtype")?.as_str() {
        "Widget" => {
            let parent = document.get_dict_in_dict(annotation, b"Parent").ok();
            let inherited = |key| text(annotation, key).or_else(|| text(parent?, key));
            let value = inherited(b"V").filter(|value| !value.trim().is_empty())?;
            Some(format!("[Field {}: {value}]", inherited(b"T").unwrap_or_default()))
        }
        "Link" | "Popup" => None,
        _ => {
            let comment = text(annotation, b"Contents").filter(|it| !it.trim().is_empty())?;
            Some(format!("[Comment: {comment}]"))
        }
    };
    let all = document.get_page_annotations(page).unwrap_or_default();
    let mut described = Vec::from_iter(all.into_iter().filter_map(describe));
    // Each button of a group has the group's value.
    described.dedup();
    described
}

fn render(pages: &[Page]) -> String {
    let mut text = String::new();
    if let Some(scans) = numbers(pages, |page| page.is_scan) {
        text += &format!("[Images with little or no text, which only OCR can read: {scans}.]\n");
    }
    if let Some(damaged) = numbers(pages, |page| page.is_incomplete) {
        text +=
            &format!("[Some text is corrupt or cannot be decoded, and is missing: {damaged}.]\n");
    }
    let body_size = body_size(pages);
    for (index, page) in pages.iter().enumerate() {
        text += &format!("\n[Page {}]\n", index + 1);
        for line in page.lines.iter().filter(|line| !line.text.trim().is_empty()) {
            let heading = match line.size / body_size {
                _ if !line.text.contains(char::is_alphabetic) => "",
                TITLE_SIZE.. => "# ",
                HEADING_SIZE.. => "## ",
                _ => "",
            };
            let gap = if line.starts_paragraph { "\n" } else { "" };
            text += &format!("{gap}{heading}{}\n", line.text.trim());
        }
        text.extend(page.annotations.iter().map(|annotation| format!("{annotation}\n")));
    }
    text
}

/// The size that three quarters of the text do not exceed, since listings and notes are smaller.
fn body_size(pages: &[Page]) -> f64 {
    let mut bytes_by_tenths = BTreeMap::<u64, usize>::new();
    for line in pages.iter().flat_map(|page| &page.lines) {
        *bytes_by_tenths.entry((line.size * 10.0).round() as u64).or_default() += line.text.len();
    }
    let (total, mut seen) = (bytes_by_tenths.values().sum::<usize>(), 0);
    let found = bytes_by_tenths.into_iter().find(|(_, bytes)| {
        seen += bytes;
        seen * 4 >= total * 3
    });
    found.filter(|(tenths, _)| *tenths > 0).map_or(f64::INFINITY, |(it, _)| it as f64 / 10.0)
}

/// Such as "page 2" or "pages 2, 5-7".
fn numbers(pages: &[Page], is_listed: fn(&Page) -> bool) -> Option<String> {
    let numbers = Vec::from_iter((1..=pages.len()).filter(|number| is_listed(&pages[number - 1])));
    let mut ranges = Vec::from_iter(numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    }));
    if ranges.len() > MAX_LISTED_RANGES {
        ranges.splice(MAX_LISTED_RANGES.., ["and more".to_owned()]);
    }
    let noun = if numbers.len() == 1 { "page" } else { "pages" };
    (!numbers.is_empty()).then(|| format!("{noun} {}", ranges.join(", ")))
}
