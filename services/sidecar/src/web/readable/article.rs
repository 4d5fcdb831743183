//! Chooses the part of a page that is worth reading.

use dom_smoothie::{Config, Readability};
use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use scraper::{ElementRef, Html, HtmlTreeSink};
use url::Url;

use super::markdown::markdown;
use super::tidy::{Keep, is_hidden, tidy};
use super::{LITTLE_TEXT, Readable};

/// Parsing takes time in proportion to the depth for each tag.
const MAX_DEPTH: usize = 5_000;
const PARSED_AT_ONCE: usize = 4_096;
/// Readability is not tried on less text, nor on more elements: those are not articles.
const SHORTEST_ARTICLE: usize = 500;
const MAX_ARTICLE_ELEMENTS: usize = 20_000;
/// Words in a class or an id by which a page says that something is not its content.
#[rustfmt::skip]
const FURNITURE: [&str; 24] = [
    "ad", "ads", "advert", "banner", "breadcrumb", "breadcrumbs", "comment", "comments", "cookie",
    "cookies", "footer", "masthead", "menu", "nav", "navbar", "navigation", "newsletter", "popup",
    "promo", "related", "share", "sidebar", "social", "sponsor",
];

pub fn read(url: &Url, html: &str) -> Result<Readable, String> {
    let page = parse(html)?;
    let root = page.root_element();
    let named = |name| root.descendent_elements().filter(move |at| at.value().name() == name);
    let base = named("base").find_map(|base| url.join(base.attr("href")?).ok());
    let base = base.as_ref().unwrap_or(url);
    let title = named("title").find(|title| title.value().name.ns == root.value().name.ns);
    let content = tidy(main(root).unwrap_or(root), base, Keep::Content);
    let is_empty = content.text_bytes < LITTLE_TEXT;
    // A table of contents may be nothing but navigation.
    let all = is_empty.then(|| tidy(root, base, Keep::All));
    let chosen = match all.filter(|all| all.text_bytes > 4 * content.text_bytes) {
        Some(all) => all.html,
        None if content.text_bytes < SHORTEST_ARTICLE => content.html,
        None => article(&content.html).unwrap_or(content.html),
    };
    let mut markdown = markdown(&chosen).map_err(|error| error.to_string())?;
    let forward = named("meta").filter(|_| is_empty).find_map(|meta| forwards_to(meta, base));
    if let Some(target) = &forward {
        markdown = format!("This page redirects to <{target}>.\n\n{markdown}");
    }
    let runs = |script: ElementRef| !script.attr("type").is_some_and(|kind| kind.contains("json"));
    Ok(Readable {
        title: title.map(|title| title.text().collect()).unwrap_or_default(),
        markdown,
        needs_scripts: is_empty && forward.is_none() && named("script").any(runs),
    })
}

fn parse(mut html: &str) -> Result<Html, String> {
    let mut options = ParseOpts::default();
    options.tree_builder.scripting_enabled = false;
    let mut parser = html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), options);
    while !html.is_empty() {
        let (piece, rest) = html.split_at(html.floor_char_boundary(PARSED_AT_ONCE));
        parser.process(piece.into());
        let so_far = parser.tokenizer.sink.sink.0.borrow();
        let newest = so_far.tree.nodes().next_back();
        if newest.is_some_and(|node| node.ancestors().count() > MAX_DEPTH) {
            return Err(format!("its HTML is nested more than {MAX_DEPTH} elements deep"));
        }
        html = rest;
    }
    Ok(parser.finish())
}

/// What the page marks as its main part, if it marks just one.
fn main(root: ElementRef<'_>) -> Option<ElementRef<'_>> {
    let is_main = |at: &ElementRef| at.value().name() == "main" || at.attr("role") == Some("main");
    let mut marked = root.descendent_elements().filter(is_main).filter(|at| !is_hidden(*at));
    let first = marked.next()?;
    marked.all(|other| other.ancestors().any(|above| above == *first)).then_some(first)
}

fn forwards_to(meta: ElementRef<'_>, base: &Url) -> Option<Url> {
    meta.attr("http-equiv").filter(|name| name.eq_ignore_ascii_case("refresh"))?;
    let mut above = meta.ancestors().filter_map(ElementRef::wrap);
    let target = meta.attr("content")?.split_once('=')?.1.trim_matches([' ', '\'', '"']);
    let target = base.join(target).ok().filter(|url| url.scheme().starts_with("http"));
    target.filter(|_| !above.any(|above| above.value().name() == "noscript"))
}

/// What readability makes of `html`, unless it lost something that looks like content.
fn article(html: &str) -> Option<String> {
    if html.matches("</").count() > MAX_ARTICLE_ELEMENTS {
        return None;
    }
    let config = Config { keep_classes: true, ..Config::default() };
    let article = Readability::new(html, None, Some(config)).ok()?.parse().ok()?.content;
    let (had, has) = (Measure::of(html), Measure::of(&article));
    let is_whole = has.text_bytes >= SHORTEST_ARTICLE.max(had.text_bytes / 10 * 9)
        && has.structures >= had.structures
        && has.headings + 1 >= had.headings
        && has.links + 5 >= had.links;
    is_whole.then(|| article.into())
}

/// How much a page holds. Only `structures` are counted inside furniture too.
#[derive(Default)]
struct Measure {
    text_bytes: usize,
    /// Code blocks, tables and defined terms.
    structures: usize,
    headings: usize,
    links: usize,
}

impl Measure {
    fn of(html: &str) -> Self {
        let mut measure = Self::default();
        measure.add(Html::parse_document(html).root_element(), true);
        measure
    }

    fn add(&mut self, element: ElementRef<'_>, counts: bool) {
        let labels = ["class", "id"].into_iter().filter_map(|name| element.attr(name));
        let mut words = labels.flat_map(|label| label.split([' ', '-', '_']));
        let counts = counts && !words.any(|word| FURNITURE.contains(&word));
        match element.value().name() {
            "dt" | "pre" | "table" => self.structures += 1,
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if counts => self.headings += 1,
            "a" if counts => self.links += 1,
            _ => {}
        }
        let texts = element.children().filter_map(|child| child.value().as_text());
        self.text_bytes += texts.filter(|_| counts).map(|text| text.trim().len()).sum::<usize>();
        element.child_elements().for_each(|child| self.add(child, counts));
    }
}
