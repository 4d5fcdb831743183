//! Keeps `edit` and `write` from ruining a document that `read` has shown as text.

use std::path::Path;

use memchr::memmem;

use crate::call::Failure;

const HEADER_BYTES: usize = 1024;
const RTF: &[u8] = br"{\rtf";
const PACKAGE_EXTENSIONS: &[&str] =
    &["docx", "docm", "xlsx", "xlsm", "pptx", "pptm", "odt", "ods", "odp"];
/// What Office, LibreOffice and the common libraries put first in a package.
#[rustfmt::skip]
const FIRST_PARTS: &[&str] = &[
    "[Content_Types].xml", "_rels/", "docProps/", "word/", "xl/", "ppt/",
    "mimetypeapplication/vnd.oasis.opendocument.",
];

/// `stored` is the file's content, or its first kilobyte at least.
pub fn allow_edit(stored: &[u8], given: &str) -> Result<(), Failure> {
    match kind(stored, given) {
        Some(kind) => Err(refusal(given, kind)),
        None => Ok(()),
    }
}

/// PDF and RTF can be typed as text, so one may replace another of its kind.
pub fn allow_write(stored: &[u8], new: &[u8], given: &str) -> Result<(), Failure> {
    if stored.starts_with(RTF) && !new.starts_with(RTF) {
        return Err(refusal(given, "an RTF document"));
    }
    if is_pdf(stored, given) && is_pdf(new, given) { Ok(()) } else { allow_edit(stored, given) }
}

fn refusal(given: &str, kind: &str) -> Failure {
    format!(
        "`{given}` is {kind}, and changing it as text would ruin it, so it is unchanged. Put the \
         text in a new file, such as Markdown, or use bash with a program that knows the format."
    )
    .into()
}

/// Detects a document by the same rules as the bundled sidecar's `read`.
fn kind(stored: &[u8], given: &str) -> Option<&'static str> {
    let is_office = match stored {
        [b'P', b'K', 3, 4, ..] => {
            let first_part = stored.get(30..).unwrap_or_default();
            FIRST_PARTS.iter().any(|part| first_part.starts_with(part.as_bytes()))
                || has_extension(given, PACKAGE_EXTENSIONS)
        }
        _ => stored.starts_with(b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"),
    };
    if is_office { Some("an office document") } else { is_pdf(stored, given).then_some("a PDF") }
}

fn is_pdf(content: &[u8], given: &str) -> bool {
    let start = &content[..content.len().min(HEADER_BYTES)];
    let bare = start.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(start).trim_ascii_start();
    bare.starts_with(b"%PDF-")
        || has_extension(given, &["pdf"]) && memmem::find(start, b"\n%PDF-").is_some()
}

fn has_extension(given: &str, any: &[&str]) -> bool {
    Path::new(given)
        .extension()
        .is_some_and(|own| any.iter().any(|it| own.eq_ignore_ascii_case(it)))
}
