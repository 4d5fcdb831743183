//! Tells a page's boilerplate (navigation, ads and banners) from its content.

use scraper::ElementRef;

use super::tidy::{HEADINGS, contains_tag};

/// A longer block is taken for content, unless it is mostly links.
const LONGEST_BANNER: usize = 1_000;
/// Words in a class or an id that always mean boilerplate.
#[rustfmt::skip]
const BOILERPLATE_WORDS: [&str; 16] = [
    "ad", "ads", "advert", "advertisement", "breadcrumb", "breadcrumbs", "consent", "cookie",
    "cookies", "nav", "navbar", "navigation", "newsletter", "share", "sharing", "social",
];
/// Words that may also label content, such as the replies in a thread or the menu of a restaurant.
#[rustfmt::skip]
const AMBIGUOUS_WORDS: [&str; 11] = [
    "banner", "comment", "comments", "footer", "masthead", "menu", "popup", "promo", "related",
    "sidebar", "sponsor",
];
/// Words that only describe position or shape. Any other word in a label may change its meaning.
#[rustfmt::skip]
const LAYOUT_WORDS: [&str; 25] = [
    "area", "banner", "bar", "block", "bottom", "box", "buttons", "container", "icons", "left",
    "links", "list", "main", "menu", "notice", "popup", "post", "posts", "right", "signup", "site",
    "slot", "top", "widget", "wrapper",
];

/// Navigation, ads, cookie banners and share bars, on a page with `page_bytes` of text.
pub fn is_boilerplate(element: ElementRef<'_>, page_bytes: usize) -> bool {
    let is_navigation =
        element.value().name() == "nav" || element.attr("role") == Some("navigation");
    let is_small = || text_bytes(element) <= LONGEST_BANNER || is_mostly_links(element);
    (is_navigation || is_labelled(element, &BOILERPLATE_WORDS))
        && is_minor(element, page_bytes)
        && is_small()
        && element.attr("role") != Some("tablist")
        && !element.descendent_elements().any(is_pagination)
}

/// What the page labels as a sidebar, comments or the like.
pub fn may_be_boilerplate(element: ElementRef<'_>, page_bytes: usize) -> bool {
    let is_masthead = element.value().name() == "header" && !contains_tag(element, &HEADINGS);
    (is_masthead || is_labelled(element, &AMBIGUOUS_WORDS)) && is_minor(element, page_bytes)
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
        && !contains_tag(element, &["article", "dt", "h1", "main", "pre", "table"])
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
            && words().all(|word| kinds.contains(&word) || LAYOUT_WORDS.contains(&word))
    })
}

/// Pagination links are kept, since they lead to the rest of the content.
fn is_pagination(element: ElementRef<'_>) -> bool {
    let mut labels = ["class", "aria-label"].into_iter().filter_map(|name| element.attr(name));
    element.attr("rel") == Some("next") || labels.any(|label| label.contains("agination"))
}
