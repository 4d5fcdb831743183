//! The `read` tool.

use std::io;
use std::os::unix::fs::FileExt;

use encoding_rs::UTF_8;
use planck_sidecar_kit::Page;
use schemars::JsonSchema;
use serde::Deserialize;

use super::known::{self, KnownFile};
use super::{encoding, image, open};
use crate::call::{Call, INTERRUPTED, Outcome, Reply};
use crate::{paths, text};

/// Kept free for the note on bytes that could not be decoded.
const NOTE_BYTES: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Only to continue a cut line
    column: Option<usize>,
    /// If not UTF-8
    encoding: Option<String>,
}

pub fn run(arguments: Arguments, call: &Call) -> Outcome {
    let given = &arguments.path;
    let page = Page::new(arguments.offset, arguments.limit, arguments.column)?;
    let failed = |error: io::Error| match call.stop.is_cancelled() {
        true => INTERRUPTED.into(),
        false => paths::failure("read", given, &error),
    };
    let label = arguments.encoding.as_deref().filter(|label| !label.is_empty());
    let named = label.map(encoding::named).transpose()?;
    let path = paths::readable(call, given)?;
    if !path.exists() {
        call.known.record_read(&path, KnownFile::default(), false);
    }
    let (mut file, metadata) = open::regular(&path, given)?;
    let size = metadata.len();
    if let Some(format) = image::Format::of(&file) {
        return image::read(&mut file, format, size, given, call);
    }
    // The version is taken before the text is read, so that a change in between counts as not seen.
    let version = known::version(&file, &metadata);
    let mut start = [0; 3];
    file.read_at(&mut start, 0).map_err(failed)?;
    let encoding = encoding::of(&start, named);
    let reader = open::text(file, named, &call.stop).map_err(failed)?;
    let reader = reader.ok_or_else(|| open::binary_failure(given, size))?;
    let real_name = paths::look_alike(call, given)
        .map(|name| format!("The name only looks the same, and is {:.300}.", escaped(&name)));
    let room = call.max_bytes.saturating_sub(if encoding == UTF_8 { 0 } else { NOTE_BYTES });
    let room = room.saturating_sub(real_name.as_ref().map_or(0, |note| note.len() + 3));
    let mut shown = page.numbered_for(&path).of_file(reader, size, room).map_err(failed)??;
    // A page that stops early has a note, which takes it past its limit of lines.
    let is_part = arguments.offset.max(arguments.column) > Some(1)
        || arguments.limit.is_some_and(|limit| shown.lines().count() > limit);
    let known = KnownFile { version, encoding: named.map(|it| it.name().to_owned()) };
    call.known.record_read(&path, known, is_part);
    if encoding != UTF_8 && shown.contains(char::REPLACEMENT_CHARACTER) {
        let note = format!("Bytes that are not valid {} are shown as \u{FFFD}.", encoding.name());
        text::add_note(&mut shown, &note);
    }
    real_name.iter().for_each(|note| text::add_note(&mut shown, note));
    Ok(Reply::Text(shown))
}

/// `name` as bash can take it, in ASCII alone.
fn escaped(name: &str) -> String {
    format!("$'{}'", name.as_bytes().escape_ascii())
}
