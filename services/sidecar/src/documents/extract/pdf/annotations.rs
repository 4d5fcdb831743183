//! A PDF's form values, comments and attached files, which are stored outside the pages' content.

use encoding_rs::Encoding;
use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Object, Stream};
use hayro_interpret::hayro_syntax::page::Page;

/// The characters from 0x80 to 0xA0, where PDF's own encoding differs from Latin-1.
const UPPER_CHARACTERS: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{FFFD}€";
/// The tree of attachments may contain itself.
const MAX_TREE_NODES: usize = 1000;

pub fn of(page: &Page) -> Vec<String> {
    let all = dictionaries(page.raw(), "Annots");
    let mut described = Vec::from_iter(all.iter().filter_map(describe));
    // Each button of a group has the group's value.
    described.dedup();
    described
}

/// The names and contents of the files in `tree`, and of those that are pinned to a page.
pub fn attachments<'a>(pdf: &'a Pdf, tree: Dict<'a>) -> Vec<(String, Vec<u8>)> {
    let (mut nodes, mut files) = (vec![tree], Vec::new());
    for _ in 0..MAX_TREE_NODES {
        let Some(node) = nodes.pop() else { break };
        files.extend(dictionaries(&node, "Names"));
        nodes.extend(dictionaries(&node, "Kids").into_iter().rev());
    }
    let pinned = pdf.pages().iter().flat_map(|page| dictionaries(page.raw(), "Annots"));
    files.extend(pinned.filter_map(|annotation| annotation.get::<Dict>("FS")));
    let read = |file: &Dict| {
        let content = file.get::<Dict>("EF").and_then(|streams| streams.get::<Stream>("F"));
        let content = content.and_then(|it| Some(it.decoded_data().ok()?.into_owned()));
        (
            text(file, "UF").or_else(|| text(file, "F")).unwrap_or_default(),
            content.unwrap_or_default(),
        )
    };
    files.iter().map(read).collect()
}

fn dictionaries<'a>(owner: &Dict<'a>, key: &str) -> Vec<Dict<'a>> {
    owner.get::<Array>(key).map(|all| all.filter_iter().collect()).unwrap_or_default()
}

fn describe(annotation: &Dict) -> Option<String> {
    match text(annotation, "Subtype")?.as_str() {
        "Widget" => {
            let parent = annotation.get::<Dict>("Parent");
            let inherited = |key| text(annotation, key).or_else(|| text(parent.as_ref()?, key));
            let value = inherited("V").filter(|value| !value.trim().is_empty())?;
            Some(format!("[Field {}: {value}]", inherited("T").unwrap_or_default()))
        }
        "Link" | "Popup" => None,
        _ => {
            let comment = text(annotation, "Contents").filter(|it| !it.trim().is_empty())?;
            Some(format!("[Comment: {comment}]"))
        }
    }
}

pub fn text(owner: &Dict, key: &str) -> Option<String> {
    text_of(owner.get(key)?)
}

fn text_of(object: Object) -> Option<String> {
    match object {
        Object::Name(name) => Some(String::from_utf8_lossy(&name).into_owned()),
        Object::String(string) => Some(decoded(&string)),
        Object::Stream(stream) => Some(decoded(&stream.decoded_data().ok()?)),
        // The choices in a list.
        Object::Array(all) => {
            let strings = all.filter_iter::<Object>().filter(|it| matches!(it, Object::String(_)));
            Some(Vec::from_iter(strings.filter_map(text_of)).join(", "))
        }
        _ => None,
    }
}

fn decoded(bytes: &[u8]) -> String {
    let character = |byte: &u8| {
        let upper = byte.checked_sub(0x80).and_then(|it| UPPER_CHARACTERS.chars().nth(it.into()));
        upper.unwrap_or(char::from(*byte))
    };
    let text = match Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into_owned(),
        None => bytes.iter().map(character).collect(),
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}
