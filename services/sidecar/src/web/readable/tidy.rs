//! Rewrites a page as plain, shallow HTML: only what a reader sees, with absolute links.

use planck_sidecar_kit::escape;
use scraper::{ElementRef, Node};
use url::Url;

use super::code;
use super::markdown::protect_underscores;

/// Deeper elements give only their text, as each later step recurses.
const MAX_DEPTH: usize = 120;
/// A table without headers that has a longer cell is there for layout.
const LONGEST_CELL: usize = 1_500;
const HEADINGS: [&str; 6] = ["h1", "h2", "h3", "h4", "h5", "h6"];
#[rustfmt::skip]
const UNSEEN: [&str; 16] = [
    "annotation", "canvas", "datalist", "embed", "head", "input", "link", "meta", "noembed",
    "noframes", "script", "select", "style", "svg", "template", "title",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// Leaves out navigation, the site's header and footer, and what is for browsers without scripts.
    Content,
    All,
}

pub struct Tidied {
    pub html: String,
    pub text_bytes: usize,
}

struct Writer<'a> {
    base: &'a Url,
    keep: Keep,
    out: Tidied,
}

/// Where an element is.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    in_article: bool,
    in_heading: bool,
    in_data_table: bool,
}

pub fn tidy(root: ElementRef<'_>, base: &Url, keep: Keep) -> Tidied {
    let mut writer = Writer { base, keep, out: Tidied { html: String::new(), text_bytes: 0 } };
    writer.children(root, Place { in_article: root.value().name() != "html", ..Place::default() });
    writer.out
}

/// A tab that is not in front still holds content, and a hidden body is waiting for a script.
pub fn is_hidden(element: ElementRef<'_>) -> bool {
    let style = element.attr("style").unwrap_or_default().replace(' ', "");
    let is_hidden = element.attr("hidden").is_some_and(|how| how != "until-found")
        || style.contains("display:none");
    is_hidden && element.attr("role") != Some("tabpanel") && element.value().name() != "body"
}

impl Writer<'_> {
    fn children(&mut self, element: ElementRef<'_>, place: Place) {
        for child in element.children() {
            match (child.value(), ElementRef::wrap(child)) {
                (Node::Text(text), _) => self.text(text),
                (_, Some(child)) if !self.leaves_out(child, place) => self.element(child, place),
                _ => {}
            }
        }
    }

    fn leaves_out(&self, element: ElementRef<'_>, place: Place) -> bool {
        let name = element.value().name();
        let is_around_content = match (name, element.attr("role").unwrap_or_default()) {
            (_, "banner" | "contentinfo" | "dialog" | "search") | ("dialog" | "noscript", _) => {
                true
            }
            (_, "complementary" | "navigation") | ("aside" | "footer" | "nav", _) => {
                !place.in_article
            }
            _ => false,
        };
        UNSEEN.contains(&name)
            || is_hidden(element)
            || code::is_line_number(element)
            || (name == "button" && !(place.in_heading && opens_section(element)))
            || (is_around_content && self.keep == Keep::Content)
    }

    fn element(&mut self, element: ElementRef<'_>, mut place: Place) {
        let name = element.value().name();
        place.depth += 1;
        place.in_article |= matches!(name, "article" | "main" | "section");
        place.in_heading |= HEADINGS.contains(&name);
        if name == "table" {
            place.in_data_table = holds_data(element);
        }
        match name {
            "pre" | "xmp" => {
                let language = escape(code::language(element).unwrap_or_default());
                self.out.html += &format!("<pre><code class=\"language-{language}\">");
                self.text(code::text(element).trim_start_matches('\n').trim_end());
                self.out.html += "</code></pre>";
            }
            _ if place.depth > MAX_DEPTH => self.text(&code::text(element)),
            "code" | "kbd" | "samp" | "tt" if !holds(element, &["pre"]) => self.code(element),
            "a" => self.link(element, place),
            "img" => self.image(element),
            "frame" | "iframe" => {
                if let Some(url) = self.address(element, "src") {
                    self.out.html += &format!("<p><a href=\"{url}\">Embedded page</a></p>");
                }
            }
            "br" | "hr" => self.out.html += &format!("<{name}>"),
            "caption" | "table" | "tbody" | "td" | "tfoot" | "th" | "thead" | "tr"
                if !place.in_data_table =>
            {
                self.wrap("div", element, place);
            }
            // Readability would drop these, and the others change how what follows is parsed.
            "aside" | "body" | "fieldset" | "footer" | "form" | "frameset" | "noscript"
            | "object" | "plaintext" | "textarea" => self.wrap("div", element, place),
            "button" | "code" | "font" | "math" => self.children(element, place),
            _ => self.wrap(name, element, place),
        }
    }

    fn wrap(&mut self, name: &str, element: ElementRef<'_>, place: Place) {
        self.out.html += &format!("<{name}");
        for attribute in ["class", "id", "colspan", "rowspan", "start"] {
            if let Some(value) = element.attr(attribute) {
                self.out.html += &format!(" {attribute}=\"{}\"", escape(value));
            }
        }
        self.out.html.push('>');
        self.children(element, place);
        self.out.html += &format!("</{name}>");
    }

    fn link(&mut self, link: ElementRef<'_>, place: Place) {
        let text: String = link.text().collect();
        let is_permalink = link.attr("href").is_some_and(|href| href.contains('#'))
            && matches!(text.trim(), "#" | "§" | "¶" | "🔗" | "\u{200b}" | "\u{f0c1}");
        let is_blank = text.trim().is_empty() && !holds(link, &["img"]);
        let is_own_heading =
            place.in_heading && link.attr("href").is_some_and(|href| href.starts_with('#'));
        match self.address(link, "href") {
            _ if is_permalink => {}
            Some(url) if !is_blank && !is_own_heading => {
                self.out.html += &format!("<a href=\"{url}\">");
                self.children(link, place);
                self.out.html += "</a>";
            }
            _ => self.children(link, place),
        }
    }

    /// Markdown has no links inside code, but one can go around it.
    fn code(&mut self, element: ElementRef<'_>) {
        let text = code::text(element);
        let link = element.child_elements().find(|child| child.value().name() == "a");
        let link = link.filter(|link| code::text(*link) == text);
        let url = link.and_then(|link| self.address(link, "href"));
        self.out.html.extend(url.iter().map(|url| format!("<a href=\"{url}\">")));
        self.out.html += "<code>";
        self.text(&text);
        self.out.html += if url.is_some() { "</code></a>" } else { "</code>" };
    }

    fn image(&mut self, image: ElementRef<'_>) {
        let words = image.attr("alt").unwrap_or_default();
        match self.address(image, "data-src").or_else(|| self.address(image, "src")) {
            Some(url) => self.out.html += &format!("<img src=\"{url}\" alt=\"{}\">", escape(words)),
            None => self.text(words),
        }
    }

    /// Absolute and escaped. `None` for one that holds data or a script and leads nowhere.
    fn address(&self, element: ElementRef<'_>, attribute: &str) -> Option<String> {
        let url = self.base.join(element.attr(attribute)?).ok()?;
        let leads_nowhere = matches!(url.scheme(), "about" | "blob" | "data" | "javascript");
        (!leads_nowhere).then(|| escape(url.as_str()))
    }

    fn text(&mut self, text: &str) {
        self.out.text_bytes += text.trim().len();
        self.out.html += &escape(&protect_underscores(text).replace('\u{a0}', " "));
    }
}

/// In a list of questions that fold, such a button holds the heading's words.
fn opens_section(button: ElementRef<'_>) -> bool {
    let mut siblings = button.prev_siblings().chain(button.next_siblings());
    button.attr("aria-expanded").is_some()
        || siblings.all(|other| other.value().as_text().is_some_and(|text| text.trim().is_empty()))
}

fn holds(element: ElementRef<'_>, names: &[&str]) -> bool {
    element.descendent_elements().skip(1).any(|inner| names.contains(&inner.value().name()))
}

/// Whether Markdown's table suits it. Otherwise its cells become blocks.
fn holds_data(table: ElementRef<'_>) -> bool {
    let named = |name| table.descendent_elements().filter(move |at| at.value().name() == name);
    let is_grid = || {
        named("tr").filter(|row| row.child_elements().nth(1).is_some()).nth(1).is_some()
            && !holds(table, &HEADINGS)
            && named("td").all(|cell| cell.text().map(str::len).sum::<usize>() <= LONGEST_CELL)
    };
    table.attr("role") != Some("presentation")
        && !holds(table, &["pre", "table"])
        && (holds(table, &["th"]) || is_grid())
}
