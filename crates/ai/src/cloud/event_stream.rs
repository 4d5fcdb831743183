//! Turns Bedrock's binary event stream into the server-sent events that it wraps.
//!
//! A frame is its length, the length of its headers, a checksum of those two, the headers, a JSON
//! payload, and a checksum of all before it. Numbers are big-endian, of four bytes.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::{Buf, Bytes, BytesMut};
use serde_json::{Value, json};

const MEDIA_TYPE: &str = "application/vnd.amazon.eventstream";
const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

/// Converts a response's chunks, or passes them on if it is not in Amazon's format.
pub(crate) struct AsSse {
    /// The start of a frame that is not whole yet.
    pending: Option<BytesMut>,
}

impl AsSse {
    pub fn new(media_type: Option<&str>) -> Self {
        Self {
            pending: media_type.filter(|it| it.starts_with(MEDIA_TYPE)).map(|_| BytesMut::new()),
        }
    }

    pub fn convert(&mut self, chunk: Bytes) -> io::Result<Bytes> {
        let Some(pending) = &mut self.pending else { return Ok(chunk) };
        pending.extend_from_slice(&chunk);
        let (mut events, damaged) = (String::new(), || io::Error::other("a frame is damaged"));
        while let Some(prelude) = pending.get(..PRELUDE_BYTES) {
            let length = checked(prelude).ok_or_else(damaged)?.get_u32() as usize;
            if pending.len() < length {
                break;
            }
            let event = event(&pending.split_to(length)).ok_or_else(damaged)?;
            events += &format!("data: {event}\n\n");
        }
        Ok(events.into())
    }
}

/// `bytes` without the checksum at their end, if that is right.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (content, sum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
    (crc32fast::hash(content) == u32::from_be_bytes(*sum)).then_some(content)
}

/// The frame's content as an event of Messages.
fn event(frame: &[u8]) -> Option<Value> {
    let frame = checked(frame)?;
    let header_bytes = frame.get(4..8)?.get_u32() as usize;
    let (headers, payload) = frame.get(PRELUDE_BYTES..)?.split_at_checked(header_bytes)?;
    let payload: Value = serde_json::from_slice(payload).unwrap_or_default();
    let Some(kind) = header(headers, ":exception-type").or(header(headers, ":error-code")) else {
        return match payload["bytes"].as_str() {
            Some(encoded) => serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok(),
            None => Some(json!({"type": "ping"})),
        };
    };
    let status = match kind.to_lowercase().as_str() {
        "validationexception" => 400,
        "throttlingexception" => 429,
        "serviceunavailableexception" => 503,
        _ => 500,
    };
    let message = payload["message"].as_str().or(header(headers, ":error-message")).unwrap_or(kind);
    Some(json!({"type": "error", "error": {"code": status, "message": message}}))
}

/// The text of the header `wanted`. Each header is a name, a type, and a value of that type's size.
fn header<'a>(mut rest: &'a [u8], wanted: &str) -> Option<&'a str> {
    loop {
        let length = rest.try_get_u8().ok()?;
        let name = rest.split_off(..usize::from(length))?;
        let size = match rest.try_get_u8().ok()? {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            6 | 7 => usize::from(rest.try_get_u16().ok()?),
            _ => 16,
        };
        let value = rest.split_off(..size)?;
        if name == wanted.as_bytes() {
            return str::from_utf8(value).ok();
        }
    }
}
