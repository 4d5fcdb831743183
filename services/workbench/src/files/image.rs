//! Shows images to the model. One that a provider rejects would stay in the conversation and fail
//! every later request, so those are refused here.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageSize;
use memchr::memmem;

use crate::call::{Call, Outcome, Reply};
use crate::paths;

/// 5 MB once in base64.
const MAX_BYTES: u64 = 3_750_000;
const MAX_SIDE: usize = 8000;

#[derive(Clone, Copy)]
pub enum Format {
    Png,
    Jpeg,
    Gif,
    Webp,
}

impl Format {
    /// Goes by the first bytes, since providers reject an image whose stated type is wrong.
    pub fn of(file: &File) -> Option<Self> {
        let mut start = [0; 12];
        let count = file.read_at(&mut start, 0).ok()?;
        match start[..count] {
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Png),
            [0xFF, 0xD8, 0xFF, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(Self::Gif),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P'] => Some(Self::Webp),
            _ => None,
        }
    }

    fn mime_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
        }
    }

    /// Looks for the format's end, which a broken download or a file still being written lacks.
    fn is_complete(self, bytes: &[u8]) -> bool {
        match self {
            Self::Png => {
                bytes.get(12..16) == Some(b"IHDR") && memmem::rfind(bytes, b"IEND").is_some()
            }
            Self::Jpeg => memmem::rfind(after_metadata(bytes), b"\xFF\xD9").is_some(),
            Self::Gif => {
                let is_padding = |byte: &&u8| **byte == 0 || byte.is_ascii_whitespace();
                let padding = bytes.iter().rev().take_while(is_padding).count();
                bytes[..bytes.len() - padding].ends_with(b"\0;")
            }
            Self::Webp => match *bytes {
                [_, _, _, _, a, b, c, d, ref body @ ..] => {
                    body.len() >= u32::from_le_bytes([a, b, c, d]) as usize
                }
                _ => false,
            },
        }
    }
}

/// Skips a JPEG's metadata, which may hold a thumbnail with its own end marker.
fn after_metadata(jpeg: &[u8]) -> &[u8] {
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let [0xFF, 0xE0..=0xEF | 0xFE, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest
}

pub fn read(file: &mut File, format: Format, size: u64, given: &str, call: &Call) -> Outcome {
    let mut bytes = Vec::new();
    let result = file.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    result.map_err(|error| paths::failure("read", given, &error))?;
    let mime_type = format.mime_type();
    let sides = imagesize::blob_size(&bytes).ok().filter(|sides| sides.width.min(sides.height) > 0);
    let pixels = sides.map(|ImageSize { width, height }| format!("{width}x{height} px, "));
    let caption =
        format!("`{given}` is an image ({mime_type}, {}{size} bytes).", pixels.unwrap_or_default());
    if !call.images {
        return Ok(Reply::Text(format!("{caption} This model cannot view images.")));
    }
    let problem = match sides {
        _ if bytes.len() as u64 > MAX_BYTES => "It is over 3.75 MB. Read a smaller copy.",
        None => "Its header is unreadable. Make or convert it again.",
        Some(sides) if sides.width.max(sides.height) > MAX_SIDE => {
            "It is over 8000 px on a side. Read a scaled or cropped copy."
        }
        _ if !format.is_complete(&bytes) => "It is damaged or incomplete. Make or fetch it again.",
        _ => return Ok(Reply::Image { caption, mime_type, base64: BASE64_STANDARD.encode(bytes) }),
    };
    Err(format!("{caption} It cannot be shown. {problem}").into())
}
