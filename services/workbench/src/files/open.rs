//! Opens files for reading without ever waiting on one.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustix::fs::{Mode, OFlags};
use tokio_util::sync::CancellationToken;

use super::replace::MAX_BYTES;
use crate::call::Failure;
use crate::paths;

const SNIFFED_BYTES: usize = 8192;

/// Opens a regular file, and refuses anything else.
pub fn regular(path: &Path, given: &str) -> Result<(File, Metadata), Failure> {
    let failed = |error: io::Error| paths::failure("read", given, &error);
    // Checked first because merely opening a FIFO or a device has effects.
    require_regular(&path.metadata().map_err(failed)?, given)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file =
        rustix::fs::open(path, flags, Mode::empty()).map_err(|errno| failed(errno.into()))?;
    let file = File::from(file);
    let metadata = file.metadata().map_err(failed)?;
    require_regular(&metadata, given)?;
    Ok((file, metadata))
}

/// All of a file that is about to be changed.
pub fn whole(path: &Path, given: &str) -> Result<(Vec<u8>, Metadata), Failure> {
    let (file, metadata) = regular(path, given)?;
    let mut stored = Vec::new();
    if metadata.len() <= MAX_BYTES as u64 {
        let result = file.take(MAX_BYTES as u64 + 1).read_to_end(&mut stored);
        result.map_err(|error| paths::failure("read", given, &error))?;
    }
    if metadata.len().max(stored.len() as u64) > MAX_BYTES as u64 {
        return Err(
            format!("`{given}` is over 100 MB. Change it with bash, such as by sed.").into()
        );
    }
    Ok((stored, metadata))
}

pub fn require_regular(metadata: &Metadata, given: &str) -> Result<(), Failure> {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => return Ok(()),
        kind if kind.is_dir() => {
            return Err(format!("`{given}` is a folder. Name a file; glob lists them.").into());
        }
        kind if kind.is_fifo() => "FIFO",
        kind if kind.is_socket() => "socket",
        _ => "device",
    };
    Err(format!("`{given}` is a {kind}, not a regular file. Use bash if you need it.").into())
}

/// The file's text without its BOM, or `None` if the file is binary. The encoding that a BOM gives,
/// or else `encoding`, becomes UTF-8. Other bytes pass unchanged. Reading fails once `stop` is cancelled.
pub fn text(
    file: File,
    encoding: Option<&'static Encoding>,
    stop: &CancellationToken,
) -> io::Result<Option<impl BufRead>> {
    let mut decoded = DecodeReaderBytesBuilder::new()
        .encoding(encoding.filter(|it| *it != UTF_8))
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Stoppable { file, stop });
    let mut start = Vec::with_capacity(SNIFFED_BYTES);
    decoded.by_ref().take(SNIFFED_BYTES as u64).read_to_end(&mut start)?;
    Ok((!is_binary(&start)).then(|| BufReader::new(Cursor::new(start).chain(decoded))))
}

pub fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(SNIFFED_BYTES)].contains(&0)
}

pub fn binary_failure(given: &str, size: u64) -> Failure {
    format!(
        "`{given}` is a binary file of {size} bytes. Use bash, with a program that knows it. If it \
         is UTF-16 with no BOM, read it with `encoding` utf-16le."
    )
    .into()
}

struct Stoppable<'a> {
    file: File,
    stop: &'a CancellationToken,
}

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() {
            // Not `ErrorKind::Interrupted`, which readers retry.
            return Err(io::Error::other("stopped"));
        }
        self.file.read(buffer)
    }
}
