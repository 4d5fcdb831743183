//! The paths in git's index, of versions 2 to 4. See gitformat-index(5).

use std::cell::OnceCell;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Checkout, MAX_READ_BYTES, bytes, text};

/// An entry's times, inode, mode, owner and size.
const STAT_BYTES: usize = 40;
const HAS_MORE_FLAGS: u8 = 0x40;

/// The files that a work tree's repository tracks. The index is read on first use.
pub(in crate::checkpoints) struct Tracked {
    checkout: Checkout,
    /// Sorted.
    paths: OnceCell<Vec<Vec<u8>>>,
}

impl Tracked {
    pub fn by(checkout: Checkout) -> Self {
        Self { checkout, paths: OnceCell::new() }
    }

    /// Whether `place` is a tracked file, or a folder with one.
    pub fn has(&self, place: &Path) -> bool {
        let Ok(path) = place.strip_prefix(&self.checkout.top) else { return false };
        let (path, all) = (path.as_os_str().as_bytes(), self.paths.get_or_init(|| self.read()));
        let inside = [path, b"/"].concat();
        all.binary_search_by(|known| known[..].cmp(path)).is_ok()
            || all
                .get(all.partition_point(|it| *it < inside))
                .is_some_and(|it| it.starts_with(&inside))
    }

    fn read(&self) -> Vec<Vec<u8>> {
        let Checkout { own, common, .. } = &self.checkout;
        let config = text(&common.join("config")).unwrap_or_default().to_lowercase();
        let is_sha256 =
            config.lines().any(|it| it.contains("objectformat") && it.contains("sha256"));
        // A split index has most of its entries in a second file.
        let files = fs::read_dir(own).into_iter().flatten().flatten().filter(|entry| {
            let name = entry.file_name();
            name == "index" || name.as_bytes().starts_with(b"sharedindex.")
        });
        let (mut paths, mut remaining) = (Vec::new(), MAX_READ_BYTES as usize);
        for index in files.filter_map(|file| bytes(&file.path())) {
            parse(&index, if is_sha256 { 32 } else { 20 }, |path| {
                remaining = remaining.checked_sub(path.len() + 1)?;
                paths.push(path.to_vec());
                Some(())
            });
        }
        paths.sort();
        paths
    }
}

/// Stops at the first entry that makes no sense, or that `take` refuses.
fn parse(index: &[u8], id_bytes: usize, mut take: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let mut path = Vec::new();
    for _ in 0..u32::from_be_bytes(*count) {
        let flags = STAT_BYTES + id_bytes;
        let mut start = flags + if rest.get(flags)? & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        // Version 4 stores a path as a number of bytes to drop from the previous path, and a
        // suffix.
        let is_compressed = u32::from_be_bytes(*version) == 4;
        let dropped = if is_compressed { varint(rest, &mut start)? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        let end = start + rest.get(start..)?.iter().position(|byte| *byte == 0)?;
        path.extend(&rest[start..end]);
        take(&path)?;
        rest = rest.get(if is_compressed { end + 1 } else { (end + 1).next_multiple_of(8) }..)?;
    }
    Some(())
}

fn varint(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        (*at, value) = (*at + 1, value | usize::from(byte & 0x7f));
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
