//! Recovers code and its language from the markup of highlighters.

use scraper::{ElementRef, Node};

const LANGUAGE_PREFIXES: [&str; 4] = ["language-", "lang-", "highlight-source-", "highlight-"];
const LINE_NUMBERS: [&str; 5] = ["gutter", "line-number", "lineno", "linenos", "lnt"];

/// The language of a code block, as declared on it, on the `code` inside it, or on the two elements
/// around it.
pub fn language(block: ElementRef<'_>) -> Option<&str> {
    let inner = block.child_elements().filter(|child| child.value().name() == "code").take(1);
    let around = block.ancestors().filter_map(ElementRef::wrap).take(2);
    let is_name = |name: &&str| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || "+#-_.".contains(c))
            && !matches!(*name, "default" | "none")
    };
    inner.chain([block]).chain(around).find_map(declared_language).filter(is_name)
}

fn declared_language(element: ElementRef<'_>) -> Option<&str> {
    let classes = || element.attr("class").unwrap_or_default().split_whitespace();
    let prefixed = |prefix| classes().find_map(|class| class.strip_prefix(prefix));
    (element.attr("data-language").or(element.attr("data-lang")))
        .or_else(|| LANGUAGE_PREFIXES.into_iter().find_map(prefixed))
        // Pandoc and MDN name it in the next class, and rustdoc on its own.
        .or_else(|| classes().skip_while(|at| !matches!(*at, "sourceCode" | "brush:")).nth(1))
        .or_else(|| classes().find(|class| *class == "rust"))
}

pub fn is_line_number(element: ElementRef<'_>) -> bool {
    let is_numbers = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c.is_whitespace());
    let is_marked = element.value().classes().any(|class| LINE_NUMBERS.contains(&class))
        || element.attr("data-nosnippet").is_some();
    is_marked && element.text().all(is_numbers)
}

/// The text as it is shown, with lines that are elements of their own on lines of their own.
pub fn text(block: ElementRef<'_>) -> String {
    let mut text = String::new();
    let mut pending: Vec<_> = block.children().rev().collect();
    while let Some(node) = pending.pop() {
        if let Node::Text(words) = node.value() {
            text += words;
        }
        let Some(element) = ElementRef::wrap(node).filter(|at| !is_line_number(*at)) else {
            continue;
        };
        match element.value().name() {
            "button" | "script" | "style" => continue,
            "sup" => text.push('^'),
            "sub" => text.push('_'),
            "br" => text.push('\n'),
            "code" if !node.prev_sibling().is_some_and(|before| before.value().is_element()) => {}
            "code" | "div" | "p" if !text.is_empty() && !text.ends_with('\n') => text.push('\n'),
            _ => {}
        }
        pending.extend(node.children().rev());
    }
    text
}
