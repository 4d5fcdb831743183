//! The child process that turns one document into text. Nothing here runs in the sidecar itself.

mod layout;
mod number_format;
mod office;
mod office_repair;
mod open_document;
mod pdf;
mod pdf_cjk;
mod pdf_content;
mod pdf_repair;
mod right_to_left;
mod scripts;
mod tables;
mod tika_answer;
mod word;
mod xml;

use std::ffi::OsString;
use std::io::{self, BufWriter, Cursor, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use zip::ZipArchive;
use zip::result::ZipError;

use super::MAX_TEXT_BYTES;
use super::fault::Fault;
use crate::confine::confine;

pub const MAX_CPU_SECONDS: u64 = 60;
const MAX_MEMORY_BYTES: u64 = 1 << 30;
/// What one part of a package may unpack to.
const MAX_PART_BYTES: u64 = 400 << 20;

type Package<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// Takes a document on standard input, and prints a `Result<String, Fault>` as JSON.
pub fn run_helper(arguments: &[OsString]) -> ExitCode {
    confine(MAX_MEMORY_BYTES, MAX_CPU_SECONDS);
    let job = arguments.first().and_then(|job| job.to_str()).unwrap_or_default();
    let answer = || -> io::Result<()> {
        let mut content = Vec::new();
        io::stdin().read_to_end(&mut content)?;
        let text = surviving(|| extract(job, &content))
            .unwrap_or_else(|| Err(Fault::corrupt("the parser gave up")));
        let mut output = BufWriter::new(io::stdout().lock());
        serde_json::to_writer(&mut output, &text.map(tidy))?;
        output.flush()
    };
    answer().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn too_much_memory() -> Fault {
    Fault::Excessive(format!("{} GiB of memory", MAX_MEMORY_BYTES >> 30))
}

fn extract(job: &str, content: &[u8]) -> Result<String, Fault> {
    match job {
        "pdf" => pdf::text(content),
        "zip" => package(content),
        "compound" => office::compound(content),
        "rtf" => Err(Fault::NeedsTika("RTF".to_owned())),
        "tika" => tika_answer::text(content),
        _ => Err(Fault::NotADocument),
    }
}

fn package(content: &[u8]) -> Result<String, Fault> {
    let mut package = ZipArchive::new(Cursor::new(content)).map_err(Fault::corrupt)?;
    let has = |folder: &str| {
        let is_in = |name: &[u8]| name.starts_with(folder.as_bytes());
        package.file_names_raw().any(is_in)
    };
    let has_images = ["Pictures/", "word/media/", "ppt/media/", "xl/media/"].into_iter().any(has);
    let (is_locked, is_open_document) = (has("encrypted-package"), has("content.xml"));
    let folders = ["word/", "xl/", "ppt/"].map(has);
    let repaired = office_repair::repaired(&mut package);
    let content = repaired.as_deref().unwrap_or(content);
    let text = match folders {
        [true, ..] => word::docx(content),
        [_, true, _] => office::xlsx(content, &mut package),
        [.., true] => office::pptx(content),
        // LibreOffice can encrypt the whole package as one part.
        _ if is_locked => Err(Fault::Encrypted),
        _ if is_open_document => open_document::text(&mut package),
        _ => Err(Fault::NotADocument),
    }?;
    if has_images && !has_words(&text) {
        Err(Fault::ImageOnly)
    } else {
        Ok(scripts::spelled(&text))
    }
}

/// Empty if there is no such part.
fn part(package: &mut Package, name: &str) -> Result<String, Fault> {
    match package.by_name(name) {
        Ok(part) if part.size() > MAX_PART_BYTES => {
            Err(Fault::Excessive(format!("{} MiB once unpacked", MAX_PART_BYTES >> 20)))
        }
        Ok(part) => io::read_to_string(part.take(MAX_PART_BYTES)).map_err(Fault::corrupt),
        Err(ZipError::FileNotFound) => Ok(String::new()),
        Err(error) => Err(Fault::corrupt(error)),
    }
}

/// Whether there is more than the marks of pages and images.
fn has_words(text: &str) -> bool {
    let is_mark = |line: &str| {
        ["[Page ", "[Slide ", "[Sheet ", "[Image", "!["].iter().any(|mark| line.starts_with(mark))
    };
    text.lines().map(str::trim).any(|line| !line.is_empty() && !is_mark(line))
}

/// The parsers panic on some odd files.
fn surviving<T>(work: impl FnOnce() -> T) -> Option<T> {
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
