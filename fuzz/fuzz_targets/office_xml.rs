//! Reading an Office or OpenDocument package never panics.
//!
//! Each line of the input is a part: its name, a space and its content. Mutating a ZIP file itself
//! would only break its checksums.
#![no_main]

use std::io::{Cursor, Write};

use libfuzzer_sys::fuzz_target;
use planck_sidecar::fuzzing::extract;
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

fuzz_target!(|parts: &str| {
    if let Ok(package) = pack(parts) {
        let _ = extract("zip", &package, 0);
    }
});

fn pack(parts: &str) -> ZipResult<Vec<u8>> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, content) in parts.lines().filter_map(|line| line.split_once(' ')) {
        writer.start_file(name, stored)?;
        writer.write_all(content.as_bytes())?;
    }
    Ok(writer.finish()?.into_inner())
}
