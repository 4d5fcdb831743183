//! The child process that turns one document into text. Nothing here runs in the sidecar itself.

mod charts;
mod embedded;
mod equations;
mod extras;
mod number_format;
mod numbering;
mod office;
mod office_repair;
mod open_document;
mod package;
mod pdf;
mod ppt;
mod superscripts;
mod tables;
mod tika_answer;
mod word;
mod xls;
mod xml;

use std::ffi::OsString;
use std::io::{self, BufWriter, Cursor, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use self::extras::Extras;
use self::package::Package;
use super::MAX_TEXT_BYTES;
use super::error::ExtractError;
use crate::confine::confine;

pub const MAX_CPU_SECONDS: u64 = 60;
const MAX_MEMORY_BYTES: u64 = 1 << 30;

/// Parts of a package that are not read: a fragment of the part's path, and its name in the "Left
/// out" note.
const UNREAD_PARTS: &[(&str, &str)] = &[
    ("/activeX/", "form controls"),
    ("/ctrlProps/", "form controls"),
    ("/ink/", "handwriting"),
    ("/vbaProject", "macros"),
    ("Basic/", "macros"),
    ("Media/", "sound or video"),
];
const RECORDINGS: &[&str] = &["avi", "m4a", "m4v", "mov", "mp3", "mp4", "mpg", "wav", "wma", "wmv"];

/// Takes a document on standard input, and prints a `Result<String, ExtractError>` as JSON.
pub fn run_helper(arguments: &[OsString]) -> ExitCode {
    confine(MAX_MEMORY_BYTES, MAX_CPU_SECONDS);
    let job = arguments.first().and_then(|job| job.to_str()).unwrap_or_default();
    let answer = || -> io::Result<()> {
        let mut content = Vec::new();
        io::stdin().read_to_end(&mut content)?;
        let text = catch_panic(|| extract(job, &content, 0))
            .unwrap_or_else(|| Err(ExtractError::corrupt("the parser gave up")));
        let mut output = BufWriter::new(io::stdout().lock());
        serde_json::to_writer(&mut output, &text.map(tidy))?;
        output.flush()
    };
    answer().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn too_much_memory() -> ExtractError {
    ExtractError::Excessive(format!("{} GiB of memory", MAX_MEMORY_BYTES >> 30))
}

/// `depth` is the number of files that this one is embedded in.
pub fn extract(job: &str, content: &[u8], depth: usize) -> Result<String, ExtractError> {
    match job {
        "pdf" => pdf::text(content, Extras::new(depth)),
        "zip" => zipped(content, Extras::new(depth)),
        "compound" => office::compound(content, depth),
        "rtf" => Err(ExtractError::NeedsTika("RTF".to_owned())),
        "tika" => tika_answer::text(content),
        _ => Err(ExtractError::NotADocument),
    }
}

fn zipped(content: &[u8], mut extras: Extras) -> Result<String, ExtractError> {
    let mut package = Package::new(Cursor::new(content)).map_err(ExtractError::corrupt)?;
    let names = package::names(&package);
    let has = |folder: &str| names.iter().any(|name| name.starts_with(folder));
    let text = match ["word/", "xl/", "ppt/"].map(has) {
        [true, ..] => word::docx(content, &mut package, &mut extras),
        [_, true, _] => office::xlsx(content, &mut package, &mut extras),
        [.., true] => office::pptx(content, &mut package, &mut extras),
        // LibreOffice can encrypt the whole package as one part.
        _ if has("encrypted-package") => Err(ExtractError::Encrypted),
        _ if has("content.xml") => open_document::text(&mut package, &mut extras),
        _ => Err(ExtractError::NotADocument),
    }?;
    let unread = Vec::from_iter(names.iter().filter_map(|name| unread_kind(name)));
    if unread.contains(&"images") && !has_words(&text) {
        return Err(ExtractError::ImageOnly);
    }
    unread.into_iter().for_each(|kind| extras.leave_out(kind));
    Ok(extras.finish(&superscripts::marks_to_text(&text)))
}

fn unread_kind(part: &str) -> Option<&'static str> {
    // LibreOffice saves a picture of each table on a slide.
    let (_, extension) = part.rsplit_once('.').filter(|_| !part.contains("/TablePreview"))?;
    if part.starts_with("Pictures/") || part.split('/').any(|folder| folder == "media") {
        let is_recording = RECORDINGS.contains(&extension.to_ascii_lowercase().as_str());
        return Some(if is_recording { "sound or video" } else { "images" });
    }
    UNREAD_PARTS.iter().find(|(piece, _)| part.contains(piece)).map(|(_, kind)| *kind)
}

/// Whether `text` has anything besides the markers for pages and images.
fn has_words(text: &str) -> bool {
    let is_mark = |line: &str| {
        ["[Page ", "[Slide ", "[Sheet ", "[Image", "!["].iter().any(|mark| line.starts_with(mark))
    };
    text.lines().map(str::trim).any(|line| !line.is_empty() && !is_mark(line))
}

/// The parsers panic on some odd files.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

fn tidy(mut text: String) -> String {
    text.retain(|c| matches!(c, '\n' | '\t') || !(c.is_control() || c == '\u{AD}'));
    let text = text.trim_matches('\n').trim_end();
    match text.len() {
        0 => "[The document has no text.]\n".to_owned(),
        1..=MAX_TEXT_BYTES => format!("{text}\n"),
        _ => format!(
            "{}\n[The text is cut here, at {} MB. Split the document to read the rest.]\n",
            &text[..text.floor_char_boundary(MAX_TEXT_BYTES)],
            MAX_TEXT_BYTES / 1_000_000
        ),
    }
}
