//! Converts between a file's bytes and UTF-8 for `edit` and `write`, and refuses to lose anything.
//!
//! No encoding is guessed. A file's BOM decides, then the `encoding` that `read` was given, and the
//! default is UTF-8.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::call::Failure;
use crate::text;

/// The encoding with this label, such as `windows-1252`.
pub fn named(label: &str) -> Result<&'static Encoding, Failure> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        format!(
            "`{label:.40}` is not a known `encoding`. Try a label such as windows-1252, shift_jis \
             or utf-16le, or convert a copy with iconv."
        )
        .into()
    })
}

pub fn of(stored: &[u8], named: Option<&'static Encoding>) -> &'static Encoding {
    Encoding::for_bom(stored).map(|(encoding, _)| encoding).or(named).unwrap_or(UTF_8)
}

/// The text, with any BOM as its first character. Encoding it again gives the same bytes.
pub fn decode(stored: &[u8], encoding: &'static Encoding) -> Result<String, String> {
    let name = encoding.name();
    match str::from_utf8(stored) {
        Ok(text) if encoding == UTF_8 => return Ok(text.to_owned()),
        Err(error) if encoding == UTF_8 => {
            let line = text::line_breaks(&stored[..error.valid_up_to()]) + 1;
            return Err(format!(
                "It is not UTF-8 (see line {line}). Read it with its `encoding`, such as \
                 windows-1252, which is then kept."
            ));
        }
        // Most single-byte encodings would take it, and the new text would not match the old.
        Ok(text) if !text.is_ascii() && encoding.is_ascii_compatible() => {
            return Err(format!(
                "It was read as {name}, but is valid UTF-8. Read it again without `encoding`."
            ));
        }
        _ => {}
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(stored);
    let text = text.filter(|text| convert(text, encoding) == stored).ok_or_else(|| {
        format!(
            "It is not valid {name}, or saving it as that would change other bytes. Read it with \
             another `encoding`, or repair it with iconv."
        )
    })?;
    Ok(text.into_owned())
}

pub fn encode(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>, String> {
    // The library replaces a character that the encoding lacks, so check by reading it back.
    let round_trips =
        |text: &str, bytes: &[u8]| encoding.decode_without_bom_handling(bytes).0 == text;
    let bytes = convert(text, encoding);
    if round_trips(text, &bytes) {
        return Ok(bytes);
    }
    let mut characters = text.chars().map(String::from);
    let lacking =
        characters.find(|it| !round_trips(it, &convert(it, encoding))).unwrap_or_default();
    Err(format!(
        "It is in {}, which has no `{lacking}`. Write that another way, or convert the file with \
         iconv and read it again.",
        encoding.name()
    ))
}

fn convert(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    // The library only decodes UTF-16.
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        encoding.encode(text).0.into_owned()
    }
}
