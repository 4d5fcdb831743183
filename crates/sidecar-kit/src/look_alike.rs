//! Finds files whose names a model cannot type, such as macOS's screenshots with their narrow space.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// `path`, with each name that does not exist replaced by the one in its folder that looks the
/// same: it differs only in how accents are composed, or in the kind of its spaces and quotes.
/// Fails if several do.
pub fn as_stored(path: &Path) -> io::Result<PathBuf> {
    let is_missing =
        |path: &Path| path.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound);
    let may_differ = |text: &str| !text.is_ascii() || text.contains([' ', '\'', '"']);
    if !path.to_str().is_some_and(may_differ) || !is_missing(path) {
        return Ok(path.to_owned());
    }
    let mut stored = PathBuf::new();
    for part in path {
        stored.push(part);
        let Some(name) = part.to_str().filter(|name| may_differ(name)) else { continue };
        let Some(folder) = stored.parent().filter(|_| is_missing(&stored)) else { continue };
        let (wanted, entries) = (look(name), folder.read_dir().into_iter().flatten().flatten());
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        match &Vec::from_iter(names.filter(|name| look(name) == wanted))[..] {
            [] => {}
            [only] => stored.set_file_name(only),
            several => {
                let count = several.len();
                return Err(io::Error::other(format!(
                    "it does not exist, and {count} names there look the same as `{name}`"
                )));
            }
        }
    }
    Ok(stored)
}

fn look(name: &str) -> String {
    let plain = name.nfc().map(|c| match c {
        '\u{A0}' | '\u{2000}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        '\u{2018}' | '\u{2019}' | '\u{2BC}' => '\'',
        '\u{201C}' | '\u{201D}' => '"',
        other => other,
    });
    plain.collect()
}
