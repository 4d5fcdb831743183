//! The `read` tool.

use std::io;

use planck_sidecar_kit::Page;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{image, open};
use crate::call::{Call, INTERRUPTED, Outcome, Reply};
use crate::paths;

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
}

pub fn run(arguments: Arguments, call: &Call) -> Outcome {
    let given = &arguments.path;
    let page = Page::new(arguments.offset, arguments.limit, arguments.column)?;
    let failed = |error: io::Error| match call.stop.is_cancelled() {
        true => INTERRUPTED.into(),
        false => paths::failure("read", given, &error),
    };
    let (mut file, metadata) = open::regular(&paths::readable(call, given)?, given)?;
    let size = metadata.len();
    if let Some(format) = image::Format::of(&file) {
        return image::read(&mut file, format, size, given, call);
    }
    let reader = open::text(file, &call.stop).map_err(failed)?;
    let reader = reader.ok_or_else(|| open::binary_failure(given, size))?;
    Ok(Reply::Text(page.of_file(reader, size, call.max_bytes).map_err(failed)??))
}
