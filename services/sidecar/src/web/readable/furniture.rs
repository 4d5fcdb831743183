//! Tells what surrounds the content of a page from the content.

use scraper::ElementRef;

use super::tidy::{HEADINGS, holds};

/// A longer block is taken for content, unless it is mostly links.
const LONGEST_BANNER: usize = 1_000;
/// What is so labelled is content nowhere.
#[rustfmt::skip]
const CLUTTER: [&str; 16] = [
    "ad", "ads", "advert", "advertisement", "breadcrumb", "breadcrumbs", "consent", "cookie",
    "cookies", "nav", "navbar", "navigation", "newsletter", "share", "sharing", "social",
];
/// What is so labelled may be content: the replies in a thread, or the menu of a restaurant.
#[rustfmt::skip]
const DOUBTFUL: [&str; 11] = [
    "banner", "comment", "comments", "footer", "masthead", "menu", "popup", "promo", "related",
    "sidebar", "sponsor",
];
/// These say only where or in what shape. Any other word in a label may change its meaning.
#[rustfmt::skip]
const SHAPES: [&str; 25] = [
    "area", "banner", "bar", "block", "bottom", "box", "buttons", "container", "icons", "left",
    "links", "list", "main", "menu", "notice", "popup", "post", "posts", "right", "signup", "site",
    "slot", "top", "widget", "wrapper",
];

/// Navigation, ads, cookie banners and share bars, on a page with `page_bytes` of text.
pub fn is_clutter(element: ElementRef<'_>, page_bytes: usize) -> bool {
    let is_navigation =
        element.value().name() == "nav" || element.attr("role") == Some("navigation");
    let is_small = || text_bytes(element) <= LONGEST_BANNER || is_mostly_links(element);
    (is_navigation || is_labelled(element, &CLUTTER))
        && is_minor(element, page_bytes)
        && is_small()
        && element.attr("role") != Some("tablist")
        && !element.descendent_elements().any(turns_pages)
}

/// What the page labels as a sidebar, comments or the like.
pub fn is_doubtful(element: ElementRef<'_>, page_bytes: usize) -> bool {
    let is_masthead = element.value().name() == "header" && !holds(element, &HEADINGS);
    (is_masthead || is_labelled(element, &DOUBTFUL)) && is_minor(element, page_bytes)
}

pub fn is_mostly_links(element: ElementRef<'_>) -> bool {
    let links = element.descendent_elements().filter(|inner| inner.value().name() == "a");
    2 * links.map(text_bytes).sum::<usize>() > text_bytes(element)
}

pub fn text_bytes(element: ElementRef<'_>) -> usize {
    let is_code = |at: ElementRef| matches!(at.value().name(), "script" | "style");
    let shown = element.descendent_elements().filter(|at| !is_code(*at));
    let texts = shown.flat_map(|at| at.children()).filter_map(|child| child.value().as_text());
    texts.map(|text| text.trim().len()).sum()
}

fn is_minor(element: ElementRef<'_>, page_bytes: usize) -> bool {
    2 * text_bytes(element) < page_bytes
        && !holds(element, &["article", "dt", "h1", "main", "pre", "table"])
}

fn is_labelled(element: ElementRef<'_>, kinds: &[&str]) -> bool {
    if !matches!(element.value().name(), "aside" | "div" | "form" | "ol" | "section" | "ul") {
        return false;
    }
    // The id of a section is made from its heading, so it names a topic.
    let is_headed = || element.child_elements().any(|at| HEADINGS.contains(&at.value().name()));
    let id = element.attr("id").filter(|_| !is_headed());
    element.value().classes().chain(id).any(|label| {
        let words = || label.split(['-', '_']).filter(|word| !word.is_empty());
        words().any(|word| kinds.contains(&word))
            && words().all(|word| kinds.contains(&word) || SHAPES.contains(&word))
    })
}

/// Such links lead to the rest of the content.
fn turns_pages(element: ElementRef<'_>) -> bool {
    let mut labels = ["class", "aria-label"].into_iter().filter_map(|name| element.attr(name));
    element.attr("rel") == Some("next") || labels.any(|label| label.contains("agination"))
}
