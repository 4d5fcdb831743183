//! Tells a document from other files by its first bytes, without parsing it.

use std::path::Path;

/// As much of a file's start as [`Kind::of`] looks at.
pub const SNIFFED_BYTES: usize = 1024;

/// What Office, LibreOffice and the common libraries put first in a package.
const FIRST_PARTS: &[&str] =
    &["[Content_Types].xml", "_rels/", "docProps/", "word/", "xl/", "ppt/", OPEN_DOCUMENT];
const OPEN_DOCUMENT: &str = "mimetypeapplication/vnd.oasis.opendocument.";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Pdf,
    /// Office Open XML or OpenDocument.
    Zip,
    /// Office before 2007, or a later file that is encrypted.
    Compound,
    Rtf,
}

impl Kind {
    /// Decides by the content. The name is used only where the content is ambiguous.
    pub fn of(content: &[u8], name: &Path) -> Option<Self> {
        let start = &content[..content.len().min(SNIFFED_BYTES)];
        let named = Self::by_name(name);
        if start.starts_with(b"PK\x03\x04") {
            let first_part = start.get(30..).unwrap_or_default();
            let is_known = FIRST_PARTS.iter().any(|part| first_part.starts_with(part.as_bytes()));
            return (is_known || named.is_some()).then_some(Self::Zip);
        }
        let bare = start.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(start).trim_ascii_start();
        // Some servers and mail programs leave their own lines before the header.
        let is_pdf = bare.starts_with(b"%PDF-")
            || named == Some(Self::Pdf) && memchr::memmem::find(start, b"\n%PDF-").is_some();
        match start {
            [0xD0, 0xCF, 0x11, 0xE0, 0xA1, 0xB1, 0x1A, 0xE1, ..] => Some(Self::Compound),
            _ if is_pdf => Some(Self::Pdf),
            _ => bare.starts_with(br"{\rtf").then_some(Self::Rtf),
        }
    }

    pub fn by_name(name: &Path) -> Option<Self> {
        match name.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "pdf" => Some(Self::Pdf),
            "docx" | "docm" | "xlsx" | "xlsm" | "pptx" | "pptm" | "odt" | "ods" | "odp" => {
                Some(Self::Zip)
            }
            "doc" | "xls" | "ppt" => Some(Self::Compound),
            "rtf" => Some(Self::Rtf),
            _ => None,
        }
    }

    /// The argument that selects the extractor in the child process.
    pub fn job(self) -> &'static str {
        match self {
            Self::Pdf => "pdf",
            Self::Zip => "zip",
            Self::Compound => "compound",
            Self::Rtf => "rtf",
        }
    }
}
