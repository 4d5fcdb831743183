//! Writes tidied HTML as Markdown.

use std::io;

use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, HrStyle, Options};
use htmd::{Element, HtmlToMarkdown};

const MAX_COLSPAN: usize = 50;
/// Unicode keeps this code point for a program's own use.
const INNER_UNDERSCORE: char = '\u{fdd0}';

pub fn markdown(html: &str) -> io::Result<String> {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        hr_style: HrStyle::Dashes,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).add_handler(vec!["table"], table);
    let converter = converter.add_handler(vec!["a"], link).add_handler(vec!["img"], image);
    let converter = converter.add_handler(vec!["del", "s", "strike", "sub", "sup"], marked);
    Ok(converter.build().convert(html)?.replace(INNER_UNDERSCORE, "_"))
}

/// Hides from htmd the underscores inside words. Markdown needs no backslash for them, and a model
/// should be able to copy `max_size` as it stands.
pub fn protect_underscores(text: &str) -> String {
    let mut protected = String::with_capacity(text.len());
    for piece in text.split_inclusive('_') {
        let is_word = |c: char| c.is_alphanumeric();
        if piece.starts_with(is_word)
            && protected.strip_suffix('_').is_some_and(|before| before.ends_with(is_word))
        {
            protected.pop();
            protected.push(INNER_UNDERSCORE);
        }
        protected += piece;
    }
    protected
}

/// Replaces htmd's handler, which escapes `&` and brackets in a URL so that it can no longer be
/// fetched.
fn link(handlers: &dyn Handlers, link: &Element) -> Option<HandlerResult> {
    let text = handlers.walk_children_content(link.node, Context::INLINE);
    let Some(url) = link.node.attr("href") else { return Some(text.into()) };
    let (before, after) = (text.starts_with(' '), text.ends_with(' '));
    let (before, after) = (if before { " " } else { "" }, if after { " " } else { "" });
    Some(format!("{before}[{}]({}){after}", one_line(&text), destination(&url)).into())
}

/// Without these marks 10³ would read as 103, and an old price as the price.
fn marked(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let text = handlers.walk_children_content(element.node, Context::INLINE);
    let (open, close) = match element.node.tag_name()? {
        _ if text.trim().is_empty() => return Some(text.into()),
        "sub" => ("<sub>", "</sub>"),
        "sup" => ("<sup>", "</sup>"),
        _ => ("~~", "~~"),
    };
    Some(text.replacen(text.trim(), &format!("{open}{}{close}", text.trim()), 1).into())
}

fn image(_: &dyn Handlers, image: &Element) -> Option<HandlerResult> {
    let words = one_line(image.node.attr("alt").as_deref().unwrap_or_default());
    let words = words.replace('[', "\\[").replace(']', "\\]");
    Some(format!("![{words}]({})", destination(&image.node.attr("src")?)).into())
}

fn destination(url: &str) -> String {
    match url.contains(['(', ')', ' ']) {
        true => format!("<{url}>"),
        false => url.to_owned(),
    }
}

/// Replaces htmd's handler, which drops a row's header cell, ignores spans, and pads cells, which
/// costs tokens.
fn table(handlers: &dyn Handlers, table: &Element) -> Option<HandlerResult> {
    let (mut caption, mut grid) = (String::new(), Grid::default());
    for part in table.node.children().iter() {
        if part.tag_name() == Some("caption") {
            caption = one_line(&handlers.walk_children_content(&part, Context::BLOCK)) + "\n\n";
        }
        for row in part.children().iter().filter(|row| row.tag_name() == Some("tr")) {
            grid.add(handlers, &row);
        }
    }
    let width = grid.rows.iter().map(Vec::len).max().filter(|width| *width > 0)?;
    if grid.has_header
        && grid.rows.len() > 1
        && grid.rows.iter().flatten().any(|cell| has_block(cell))
    {
        return Some(format!("\n\n{caption}{}\n\n", grid.records()).into());
    }
    for cell in grid.rows.iter_mut().flatten() {
        *cell = one_line(cell).replace('|', "\\|");
    }
    if !grid.has_header {
        grid.rows.insert(0, Vec::new());
    }
    grid.rows[0].resize(width, String::new());
    grid.rows.insert(1, vec!["---".to_owned(); width]);
    let rows: String = grid.rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    Some(format!("\n\n{caption}{rows}\n").into())
}

#[derive(Default)]
struct Grid {
    rows: Vec<Vec<String>>,
    has_header: bool,
    /// For each column, the first row that no cell from above reaches into.
    free_from: Vec<usize>,
}

impl Grid {
    fn add(&mut self, handlers: &dyn Handlers, row: &Node<'_>) {
        let (index, mut cells, mut is_header) = (self.rows.len(), Vec::new(), true);
        for cell in row.children().iter().filter(|at| matches!(at.tag_name(), Some("td" | "th"))) {
            while self.free_from.get(cells.len()).is_some_and(|free| *free > index) {
                cells.push(String::new());
            }
            let span = |name| cell.attr(name).and_then(|span| span.parse().ok()).unwrap_or(1_usize);
            let text = handlers.walk_children_content(&cell, Context::BLOCK).trim().to_owned();
            let start = cells.len();
            let end = start + span("colspan").clamp(1, MAX_COLSPAN);
            is_header &= cell.tag_name() == Some("th") || text.is_empty();
            cells.push(text);
            cells.resize(end, String::new());
            self.free_from.resize(self.free_from.len().max(end), 0);
            self.free_from[start..end].fill(index.saturating_add(span("rowspan")));
        }
        let in_head = row.parent().is_some_and(|part| part.tag_name() == Some("thead"));
        self.has_header |= index == 0 && (is_header || in_head);
        self.rows.push(cells);
    }

    /// Each cell as "header: value", with a rule between rows.
    fn records(&self) -> String {
        let field = |(column, cell): (usize, &String)| {
            let header = self.rows[0].iter().take(column + 1).rfind(|header| !header.is_empty());
            let gap = if cell.contains('\n') { "\n\n" } else { " " };
            header.map_or(cell.clone(), |header| format!("{}:{gap}{cell}", one_line(header)))
        };
        let record = |row: &Vec<String>| {
            let filled = row.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
            filled.map(field).collect::<Vec<_>>().join("\n\n")
        };
        self.rows[1..].iter().map(record).collect::<Vec<_>>().join("\n\n---\n\n")
    }
}

/// Code or a table, which cannot be put on one line.
fn has_block(cell: &str) -> bool {
    cell.lines().any(|line| line.trim_start().starts_with("```") || line.contains("| --- |"))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
