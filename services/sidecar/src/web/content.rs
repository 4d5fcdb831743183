//! Tells what a download is, and reads the kinds that need no child process.

use memchr::memmem;
use serde::de::IgnoredAny;

use super::MAX_TEXT_BYTES;
use super::download::Download;
use super::text::{decode, shorten};

/// JSON with a longer line is taken to be minified.
const LONGEST_JSON_LINE: usize = 1_000;

#[rustfmt::skip]
const DOCUMENTS: [(&str, &str); 11] = [
    ("pdf", "application/pdf"),
    ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ("pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
    ("odt", "application/vnd.oasis.opendocument.text"),
    ("ods", "application/vnd.oasis.opendocument.spreadsheet"),
    ("odp", "application/vnd.oasis.opendocument.presentation"),
    ("doc", "application/msword"),
    ("xls", "application/vnd.ms-excel"),
    ("ppt", "application/vnd.ms-powerpoint"),
    ("rtf", "application/rtf"),
];

pub enum Content {
    Html(String),
    Text(String),
    Document { name: String, bytes: Vec<u8> },
}

/// Refuses audio, fonts, images and video before they are downloaded.
pub fn refuse_media(content_type: &str) -> Result<(), String> {
    match media_type(content_type).split_once('/') {
        Some(("image", "svg+xml")) => Ok(()),
        Some(("audio" | "font" | "image" | "video", _)) => Err(binary(content_type)),
        _ => Ok(()),
    }
}

/// Classifies and decodes a download. Also returns whether some bytes of a text could not be
/// decoded.
pub fn content(
    Download { url, content_type, body, .. }: Download,
    converts_rtf: bool,
) -> Result<(Content, bool), String> {
    let media_type = media_type(&content_type);
    let extension = document_extension(media_type, url.path(), &body);
    if let Some(extension) = extension.filter(|_| converts_rtf || !body.starts_with(br"{\rtf")) {
        return Ok((
            Content::Document { name: format!("download.{extension}"), bytes: body },
            false,
        ));
    }
    let start = body[..body.len().min(100)].trim_ascii_start().to_ascii_lowercase();
    let is_html = match media_type {
        "" => start.starts_with(b"<!doctype html") || start.starts_with(b"<html"),
        other => matches!(other, "text/html" | "application/xhtml+xml"),
    };
    let (text, is_lossy) = decode(&body, &content_type, is_html);
    match is_html {
        true => Ok((Content::Html(text), is_lossy)),
        false if text.contains('\0') => Err(binary(&content_type)),
        false => Ok((Content::Text(unminified_json(&text).unwrap_or(text)), is_lossy)),
    }
}

fn media_type(content_type: &str) -> &str {
    content_type.split(';').next().unwrap_or_default().trim()
}

fn binary(content_type: &str) -> String {
    let name = Some(media_type(content_type)).filter(|name| !name.is_empty());
    format!(
        "it is binary ({}), and only web pages, documents and text can be read",
        shorten(name.unwrap_or("of no stated type"), 100)
    )
}

/// File hosts send documents as a plain stream of bytes or as a zip, so the name and the content
/// count too.
fn document_extension(media_type: &str, path: &str, body: &[u8]) -> Option<&'static str> {
    if body.starts_with(b"%PDF-") {
        return Some("pdf");
    }
    let ending = path.rsplit('.').next().filter(|_| body.contains(&0)).unwrap_or_default();
    let by_type = DOCUMENTS.iter().find(|(_, name)| *name == media_type);
    let by_name = || DOCUMENTS.iter().find(|(extension, _)| ending.eq_ignore_ascii_case(extension));
    let claimed = by_type.or_else(by_name).map(|(extension, _)| *extension);
    let has = |part: &str| memmem::find(body, part.as_bytes()).is_some();
    match body {
        [0xD0, 0xCF, 0x11, 0xE0, ..] => claimed.or(Some("bin")),
        [b'P', b'K', 3, 4, ..] => {
            let is_office = || has("[Content_Types].xml") || has("vnd.oasis.opendocument.");
            claimed.or_else(|| is_office().then_some("bin"))
        }
        // Servers send CSV under Excel's type, and RTF under Word's.
        _ => claimed.filter(|kind| matches!(*kind, "pdf" | "rtf") || body.starts_with(br"{\rtf")),
    }
}

/// Pretty-prints minified JSON. Only white space changes, so numbers keep every digit.
pub fn unminified_json(text: &str) -> Option<String> {
    text.lines().find(|line| line.len() > LONGEST_JSON_LINE)?;
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let (mut json, mut depth) = (String::new(), 0);
    let (mut in_string, mut escaped, mut previous) = (false, false, ' ');
    for c in text.chars() {
        if in_string {
            (in_string, escaped) = (escaped || c != '"', !escaped && c == '\\');
            json.push(c);
        } else if !c.is_ascii_whitespace() {
            let (opened, closes) = (matches!(previous, '[' | '{'), matches!(c, ']' | '}'));
            depth = depth + usize::from(opened) - usize::from(closes);
            if opened != closes || previous == ',' {
                json.push('\n');
                json.extend(std::iter::repeat_n("  ", depth));
            } else if previous == ':' {
                json.push(' ');
            }
            json.push(c);
            (in_string, previous) = (c == '"', c);
        }
        if json.len() > MAX_TEXT_BYTES {
            return None;
        }
    }
    Some(json)
}
