//! Reads a PDF a page at a time, so that a damaged page does not affect the others.

mod annotations;
mod damage;
mod glyphs;
mod layout;
mod repair;
mod right_to_left;

use std::collections::BTreeMap;

use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::object::{Array, Dict};
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf, page};

use self::glyphs::Drawing;
use self::layout::Line;
use super::extras::Extras;
use super::{catch_panic, embedded};
use crate::documents::error::ExtractError;

/// With this many curves, a page is a drawing, or text that was turned into outlines.
const CURVES_OF_A_PICTURE: usize = 100;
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
    characters: usize,
    has_image: bool,
    is_scan: bool,
    is_incomplete: bool,
}

pub fn text(content: &[u8], mut extras: Extras) -> Result<String, ExtractError> {
    if damage::is_cut_short(content) {
        return Err(ExtractError::corrupt("its end is missing"));
    }
    // It tries the empty password, which opens a file that only its owner has locked.
    let pdf = Pdf::new(content.to_vec()).map_err(|error| match error {
        LoadPdfError::Decryption(_) => ExtractError::Encrypted,
        LoadPdfError::Invalid => ExtractError::corrupt("no pages can be found in it"),
    })?;
    let mut pages = read_pages(&pdf);
    if pages.iter().any(|page| page.is_incomplete)
        && let Some(repaired) = catch_panic(|| repair::with_repaired_forms(&pdf, content)).flatten()
    {
        let again = read_pages(&repaired);
        let characters = |pages: &[Page]| pages.iter().map(|page| page.characters).sum::<usize>();
        if again.len() == pages.len() && characters(&again) >= characters(&pages) {
            pages = again;
        }
    }
    if pages.iter().all(|page| page.characters == 0 && page.annotations.is_empty()) {
        if pages.is_empty() {
            return Err(ExtractError::corrupt("it has no pages"));
        } else if pages.iter().any(|page| page.is_incomplete) {
            let what = "corrupt, or set in fonts that the built-in extractor cannot decode";
            return Err(ExtractError::NeedsTika(what.to_owned()));
        } else if pages.iter().any(|page| page.is_scan) {
            return Err(ExtractError::ImageOnly);
        }
    }
    if let Some(pages) = numbers(&pages, |page| page.has_image && !page.is_scan) {
        extras.leave_out(format!("images ({pages})"));
    }
    let attachments =
        catch_panic(|| attachments_and_omissions(&pdf, &mut extras)).unwrap_or_default();
    Ok(extras.finish(&(render(&pages) + &attachments)))
}

fn read_pages(pdf: &Pdf) -> Vec<Page> {
    let cache = InterpreterCache::new();
    pdf.pages().iter().map(|page| Page::read(page, &cache)).collect()
}

/// Returns the text of attached files, and records in `extras` what else is left out.
fn attachments_and_omissions(pdf: &Pdf, extras: &mut Extras) -> String {
    let catalog = pdf.xref().get::<Dict>(pdf.xref().root_id()).unwrap_or_default();
    let at = |path: &[&str]| {
        path.iter().fold(catalog.clone(), |it, key| it.get::<Dict>(key).unwrap_or_default())
    };
    let layers = at(&["OCProperties", "D"]).get::<Array>("OFF");
    let unread = [
        (damage::lacks_pages(pdf), "pages that are corrupt"),
        (at(&["AcroForm"]).contains_key("XFA"), "the XFA version of its form"),
        (layers.is_some_and(|it| it.raw_iter().next().is_some()), "hidden layers"),
    ];
    unread.into_iter().filter(|it| it.0).for_each(|(_, what)| extras.leave_out(what));
    let files = annotations::attachments(pdf, at(&["Names", "EmbeddedFiles"])).into_iter();
    files
        .map(|(name, file)| format!("\n{}\n", embedded::object(&file, &name, extras.depth)))
        .collect()
}

impl Page {
    fn read<'a>(page: &page::Page<'a>, cache: &InterpreterCache<'a>) -> Self {
        let (mut drawing, mut annotations) = (Drawing::default(), Vec::new());
        let is_whole = catch_panic(|| {
            drawing.add_page(page, cache);
            annotations = annotations::of(page);
            !drawing.has_unusable_font && damage::is_whole(page)
        });
        let all = drawing.glyphs.iter().flat_map(|glyph| glyph.text.chars());
        let all = all.filter(|c| !c.is_whitespace());
        let unknown = all.clone().filter(|c| *c == char::REPLACEMENT_CHARACTER).count();
        let (characters, size) = (all.count() - unknown, page.media_box());
        let is_covered = drawing.image_area * 3.0 > size.width() * size.height();
        let has_image = drawing.image_area > 0.0;
        Self {
            lines: layout::lines(drawing.glyphs),
            annotations,
            characters,
            has_image,
            is_scan: (has_image || drawing.curves >= CURVES_OF_A_PICTURE)
                && characters <= if is_covered { MAX_STAMP_CHARS } else { MAX_NUMBER_CHARS },
            is_incomplete: is_whole != Some(true) || unknown * 10 > characters,
        }
    }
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

/// The body's font size: the size that three quarters of the text do not exceed. The median could
/// be that of listings and notes, which are smaller.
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
