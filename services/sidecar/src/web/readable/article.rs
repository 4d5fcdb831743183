//! Chooses the part of a page that is worth reading.

use dom_smoothie::{Config, Readability};
use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use scraper::{ElementRef, Html, HtmlTreeSink};
use url::Url;

use super::boilerplate::{may_be_boilerplate, text_bytes};
use super::markdown::markdown;
use super::tidy::{Keep, is_hidden, tidy};
use super::{LITTLE_TEXT, Readable};

/// Parsing takes time in proportion to the depth for each tag.
const MAX_DEPTH: usize = 5_000;
const PARSED_AT_ONCE: usize = 4_096;
/// The Readability library is not tried on less text or on more elements, since such pages are not
/// articles.
const SHORTEST_ARTICLE: usize = 500;
const MAX_ARTICLE_ELEMENTS: usize = 20_000;
/// With more text than this, a page is not just the frame of an application.
const LONGEST_APP_SHELL: usize = 2_000;
/// The ids and tags of the elements that frameworks fill.
const ROOTS: [&str; 6] = ["___gatsby", "__next", "__nuxt", "app", "app-root", "root"];

struct Article {
    html: String,
    /// Some text around it was left out.
    is_partial: bool,
}

/// With `whole`, all that a reader sees is kept.
pub fn read(url: &Url, html: &str, whole: bool) -> Result<Readable, String> {
    let page = parse(html)?;
    let root = page.root_element();
    let named = |name| root.descendent_elements().filter(move |at| at.value().name() == name);
    let base = named("base").find_map(|base| url.join(base.attr("href")?).ok());
    let base = base.as_ref().unwrap_or(url);
    let title = named("title").find(|title| title.value().name.ns == root.value().name.ns);
    let main = main(root);
    let content = tidy(main.unwrap_or(root), base, Keep::Content);
    let is_empty = content.text_bytes < LITTLE_TEXT;
    let is_short = content.text_bytes < LONGEST_APP_SHELL;
    let is_app_shell = is_empty || root.descendent_elements().any(|at| awaits_script(at, is_short));
    let all = tidy(root, base, Keep::All);
    // A table of contents may be nothing but navigation.
    let keeps_all = whole || is_empty && all.text_bytes > 4 * content.text_bytes;
    let may_be_article = !keeps_all && main.is_none() && content.text_bytes >= SHORTEST_ARTICLE;
    let is_trimmed = content.text_bytes < all.text_bytes;
    let (chosen, is_partial) = match may_be_article.then(|| article(&content.html)).flatten() {
        Some(article) => (article.html, is_trimmed || article.is_partial),
        None if keeps_all => (all.html, false),
        None => (content.html, is_trimmed),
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
        is_partial,
        needs_scripts: is_app_shell && forward.is_none() && named("script").any(runs),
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

fn awaits_script(element: ElementRef<'_>, page_is_short: bool) -> bool {
    let (name, id) = (element.value().name(), element.attr("id").unwrap_or_default());
    // A server that streams sends late parts hidden, each with a script that puts it in place.
    let is_streamed = || {
        let next = element.next_sibling().and_then(ElementRef::wrap);
        next.is_some_and(|next| next.value().name() == "script" && next.attr("src").is_none())
    };
    match name {
        "div" if element.attr("hidden").is_some() && !id.is_empty() => {
            (page_is_short || id.starts_with("S:")) && is_streamed()
        }
        _ if !page_is_short => false,
        "noscript" => element.text().any(|text| text.to_lowercase().contains("javascript")),
        _ => (ROOTS.contains(&id) || ROOTS.contains(&name)) && text_bytes(element) == 0,
    }
}

fn forwards_to(meta: ElementRef<'_>, base: &Url) -> Option<Url> {
    meta.attr("http-equiv").filter(|name| name.eq_ignore_ascii_case("refresh"))?;
    let mut above = meta.ancestors().filter_map(ElementRef::wrap);
    let target = meta.attr("content")?.split_once('=')?.1.trim_matches([' ', '\'', '"']);
    let target = base.join(target).ok().filter(|url| url.scheme().starts_with("http"));
    target.filter(|_| !above.any(|above| above.value().name() == "noscript"))
}

/// The article that Readability finds in `html`. `None` if it dropped anything that the page does
/// not label as boilerplate.
fn article(html: &str) -> Option<Article> {
    if html.matches("</").count() > MAX_ARTICLE_ELEMENTS {
        return None;
    }
    let config = Config { keep_classes: true, ..Config::default() };
    let article = Readability::new(html, None, Some(config)).ok()?.parse().ok()?.content;
    let (had, has) = (Html::parse_document(html), Html::parse_document(&article));
    let has: String = has.root_element().text().flat_map(str::split_whitespace).collect();
    let mut needed = Vec::new();
    content_words(had.root_element(), Some(text_bytes(had.root_element())), &mut needed);
    needed.into_iter().try_fold(has.as_str(), |rest, words| Some(rest.split_once(&words)?.1))?;
    let words = had.root_element().text().flat_map(str::split_whitespace);
    Some(Article { html: article.into(), is_partial: has.len() < words.map(str::len).sum() })
}

/// Collects each run of text that must be kept, without its spaces. `page_bytes` is `None` inside
/// an article, where all text must be kept.
fn content_words(element: ElementRef<'_>, page_bytes: Option<usize>, runs: &mut Vec<String>) {
    let page_bytes = page_bytes.filter(|_| !matches!(element.value().name(), "article" | "main"));
    if page_bytes.is_some_and(|bytes| may_be_boilerplate(element, bytes)) {
        return;
    }
    for child in element.children() {
        runs.extend(child.value().as_text().map(|text| text.split_whitespace().collect()));
        if let Some(child) = ElementRef::wrap(child) {
            content_words(child, page_bytes, runs);
        }
    }
}
