//! Files embedded in a document. Each is read if possible, and otherwise named as left out.

use std::io::Cursor;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use mail_parser::MessageParser;
use office_oxide::cfb::CfbReader;

use super::{catch_panic, extract, office, word};
use crate::documents::error::ExtractError;
use crate::documents::kind::{Kind, SNIFFED_BYTES};

/// A file may contain itself.
const MAX_DEPTH: usize = 3;

pub type Compound<'a> = CfbReader<Cursor<&'a [u8]>>;

/// The text of an embedded file, between markers. `name` is the file's name or that of the program
/// that made it. `depth` is the outer document's nesting depth.
pub fn object(content: &[u8], name: &str, depth: usize) -> String {
    with_markers(document(content, depth), name)
}

/// Like [`object`], for an object in the folder `storage` of a compound (OLE) file.
pub fn stored(file: &mut Compound, storage: &str, name: &str, depth: usize) -> String {
    with_markers(in_storage(file, storage, depth), name)
}

/// The text of an `altChunk`: content in another format that Word shows as part of the body.
pub fn alt_chunk(content: &[u8], name: &str, depth: usize) -> String {
    let extension = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let text = match extension.as_str() {
        _ if Kind::of(content, Path::new("")).is_some() => document(content, depth),
        "htm" | "html" | "xhtml" => decoded(content).and_then(|html| from_html(&html)),
        "mht" | "mhtml" => {
            let archive = MessageParser::default().parse(content);
            archive.and_then(|archive| from_html(&archive.body_html(0)?))
        }
        "txt" => decoded(content),
        _ => None,
    };
    text.unwrap_or_else(|| with_markers(None, name))
}

fn with_markers(text: Option<String>, name: &str) -> String {
    let name = name.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("object");
    match text {
        Some(text) => format!("[Embedded file {name}]\n\n{}\n\n[End of {name}]", text.trim()),
        None => format!("[The embedded {name} is left out.]"),
    }
}

fn document(content: &[u8], depth: usize) -> Option<String> {
    match Kind::of(content, Path::new(""))? {
        Kind::Compound => in_storage(&mut CfbReader::new(Cursor::new(content)).ok()?, "", depth)
            .or_else(|| nested(depth, |depth| office::compound(content, depth))),
        kind => nested(depth, |depth| extract(kind.job(), content, depth)),
    }
}

fn in_storage(file: &mut Compound, storage: &str, depth: usize) -> Option<String> {
    // Where Office since 2007 and Acrobat put their files.
    for stream in ["Package", "CONTENTS"] {
        if let Ok(content) = file.open_stream_by_path(&format!("{storage}{stream}")) {
            let kind = Kind::of(&content, Path::new(""))?;
            return nested(depth, |depth| extract(kind.job(), &content, depth));
        }
    }
    nested(depth, |depth| word::stored_doc(file, storage, depth))
}

fn nested(
    depth: usize,
    read: impl FnOnce(usize) -> Result<String, ExtractError>,
) -> Option<String> {
    (depth < MAX_DEPTH).then(|| catch_panic(|| read(depth + 1))?.ok())?
}

/// `None` if the bytes are not in the encoding that they declare, or in UTF-8 if they declare none.
fn decoded(content: &[u8]) -> Option<String> {
    let start =
        String::from_utf8_lossy(&content[..content.len().min(SNIFFED_BYTES)]).to_lowercase();
    let label = start.split_once("charset=").and_then(|(_, rest)| {
        rest.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '>', '/']).next()
    });
    let declared = label.and_then(|label| Encoding::for_label(label.as_bytes()));
    let (text, _, is_lossy) = declared.map_or(UTF_8, Encoding::output_encoding).decode(content);
    (!is_lossy).then(|| text.into_owned())
}

fn from_html(html: &str) -> Option<String> {
    let converter = htmd::HtmlToMarkdown::builder().skip_tags(vec!["head", "script", "style"]);
    converter.build().convert(html).ok()
}
