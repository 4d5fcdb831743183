//! Turns what servers send into text.

use encoding_rs::{Encoding, UTF_8};
use scraper::{Html, Node};

/// How far into a page its charset is looked for.
const HEAD_BYTES: usize = 8_192;
/// Markup is parsed in this process only in pieces too small to be slow.
const MAX_SNIPPET_BYTES: usize = 16_000;

/// Decodes by the BOM, else the header's charset, else the body's own declaration, else as UTF-8.
/// Also returns whether some bytes had to be replaced.
pub fn decode(body: &[u8], content_type: &str, is_html: bool) -> (String, bool) {
    let declared = || {
        let head = String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_lowercase();
        let in_xml = || parameter(head.strip_prefix("<?xml")?.split_once("?>")?.0, "encoding");
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        is_html.then(|| in_meta(&head)).flatten().or_else(in_xml).map(Encoding::output_encoding)
    };
    let encoding = parameter(content_type, "charset").or_else(declared).unwrap_or(UTF_8);
    let (text, _, is_lossy) = encoding.decode(body);
    (text.into(), is_lossy)
}

fn in_meta(head: &str) -> Option<&'static Encoding> {
    let page = Html::parse_document(head);
    let elements = page.tree.values().filter_map(Node::as_element);
    elements.filter(|element| element.name() == "meta").find_map(|meta| {
        match (meta.attr("charset"), meta.attr("http-equiv")) {
            (Some(label), _) => Encoding::for_label_no_replacement(label.as_bytes()),
            (None, Some("content-type")) => parameter(meta.attr("content")?, "charset"),
            _ => None,
        }
    })
}

/// The encoding that `name=label` in `text` stands for.
fn parameter(text: &str, name: &str) -> Option<&'static Encoding> {
    let value = text.split_once(name)?.1.trim_start().strip_prefix('=')?;
    let label = value.split(['"', '\'', ';', ',', ' ']).find(|part| !part.is_empty())?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// The words in a snippet of HTML.
pub fn without_tags(html: &str) -> String {
    let fragment = Html::parse_fragment(&html[..html.floor_char_boundary(MAX_SNIPPET_BYTES)]);
    let is_code = |name| matches!(name, "script" | "style");
    let mut words = String::new();
    for node in fragment.tree.root().descendants() {
        let parent = node.parent().and_then(|parent| parent.value().as_element());
        match node.value() {
            Node::Text(text) if !parent.is_some_and(|parent| is_code(parent.name())) => {
                words += text;
            }
            Node::Element(element)
                if matches!(element.name(), "br" | "div" | "h1" | "h2" | "li" | "p" | "td") =>
            {
                words.push(' ');
            }
            _ => {}
        }
    }
    words
}

/// `text` on one line of at most `max_bytes`, with a mark if it was cut.
pub fn shorten(text: &str, max_bytes: usize) -> String {
    let mut line = words(text).collect::<Vec<_>>().join(" ");
    if line.len() > max_bytes {
        line.truncate(
            planck_sidecar_kit::head(&line, max_bytes.saturating_sub('…'.len_utf8())).len(),
        );
        line.push('…');
    }
    line
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty())
}
