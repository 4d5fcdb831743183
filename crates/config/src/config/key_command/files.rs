//! The workspace's files that a `key_command` names, which agents must not change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::slice;

use serde_json::Value;

const HOME_SPELLINGS: [&str; 3] = ["\"$HOME\"", "${HOME}", "$HOME"];
const QUOTES: [char; 2] = ['\'', '"'];
const OPERATORS: &str = "=;&|<>()`";

/// The command starts in `folder`. Its words are also tried in each folder that it names, since it
/// may `cd` there.
pub fn named_files(command: &Value, folder: &Path, root: &Path, home: &Path) -> BTreeSet<PathBuf> {
    let texts = command.as_array().map_or(slice::from_ref(command), Vec::as_slice);
    let mut words = Vec::new();
    for text in texts.iter().filter_map(Value::as_str) {
        let text = HOME_SPELLINGS.iter().fold(text.to_owned(), |text, it| text.replace(it, "~"));
        let is_gap = |c: char| c.is_whitespace() || QUOTES.contains(&c) || OPERATORS.contains(c);
        words.extend(text.split(is_gap).chain(text.split(QUOTES)).map(|word| {
            word.strip_prefix("~/").map_or_else(|| PathBuf::from(word), |rest| home.join(rest))
        }));
    }
    let mut folders = BTreeSet::from([folder.to_owned()]);
    folders.extend(words.iter().map(|word| folder.join(word)).filter(|path| path.is_dir()));
    let paths = folders.iter().flat_map(|folder| words.iter().map(move |word| folder.join(word)));
    let files = paths.filter(|path| path.is_file()).flat_map(|path| link_and_target(&path));
    files.flatten().filter(|path| path.starts_with(root)).collect()
}

/// Changing either changes what runs. They are the same if `file` is no link.
fn link_and_target(file: &Path) -> [Option<PathBuf>; 2] {
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
    let link = folder.zip(file.file_name()).map(|(folder, name)| folder.join(name));
    [link, file.canonicalize().ok()]
}
