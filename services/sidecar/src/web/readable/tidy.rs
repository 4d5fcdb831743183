//! Rewrites a page as plain, shallow HTML: only what a reader sees, with absolute links.

use planck_sidecar_kit::escape;
use scraper::{ElementRef, Node};
use url::Url;

use super::code;
use super::furniture::{is_clutter, is_mostly_links, text_bytes};
use super::markdown::protect_underscores;

/// Deeper elements give only their text, as each later step recurses.
const MAX_DEPTH: usize = 120;
/// A table without headers that has a longer cell is there for layout.
const LONGEST_CELL: usize = 1_500;
pub const HEADINGS: [&str; 6] = ["h1", "h2", "h3", "h4", "h5", "h6"];
#[rustfmt::skip]
const UNSEEN: [&str; 15] = [
    "annotation", "annotation-xml", "canvas", "datalist", "embed", "head", "link", "meta",
    "noembed", "noframes", "script", "select", "style", "template", "title",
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
    page_bytes: usize,
    out: Tidied,
}

/// Where an element is.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    in_article: bool,
    in_heading: bool,
    in_term: bool,
    in_list: bool,
    in_data_table: bool,
}

pub fn tidy(root: ElementRef<'_>, base: &Url, keep: Keep) -> Tidied {
    let out = Tidied { html: String::new(), text_bytes: 0 };
    let mut writer = Writer { base, keep, page_bytes: text_bytes(root), out };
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
            (_, "navigation") | ("footer" | "nav", _) if !place.in_article => true,
            (_, "complementary") | ("aside", _)
                if !place.in_article && is_mostly_links(element) =>
            {
                true
            }
            _ => is_clutter(element, self.page_bytes),
        };
        UNSEEN.contains(&name)
            || is_hidden(element)
            || code::is_line_number(element)
            // KaTeX draws each formula a second time, with its parts out of order.
            || element.value().classes().any(|class| class == "katex-html")
            || (name == "button" && !is_label(element, place))
            || (is_around_content && self.keep == Keep::Content)
    }

    fn element(&mut self, element: ElementRef<'_>, mut place: Place) {
        let name = element.value().name();
        place.depth += 1;
        place.in_article |=
            matches!(name, "article" | "blockquote" | "figure" | "main" | "section");
        place.in_list |= name == "li";
        place.in_heading |= HEADINGS.contains(&name);
        place.in_term |= name == "dt";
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
            "svg" if place.in_heading => {}
            "svg" => self.text(&icon_label(element).unwrap_or_default()),
            "i" | "span" if place.in_data_table && is_icon(element) => {
                self.text(&icon_label(element).unwrap_or_default());
            }
            "input"
                if element.attr("type") == Some("checkbox")
                    && (place.in_list || place.in_data_table) =>
            {
                self.text(if element.attr("checked").is_some() { "☑ " } else { "☐ " });
            }
            "input" => {}
            "math" => self.math(element, place),
            "mfrac" | "mover" | "mroot" | "msqrt" | "msub" | "msubsup" | "msup" | "mtable"
            | "mtr" | "munder" | "munderover" => self.function(&name[1..], element, place),
            "span" if element.attr("style").is_some_and(|style| style.contains("line-through")) => {
                self.wrap("del", element, place);
            }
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
            "button" if element.attr("role") == Some("tab") => self.wrap("p", element, place),
            "button" | "code" | "font" => self.children(element, place),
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

    /// As code, so that no backslash is added to the TeX.
    fn math(&mut self, math: ElementRef<'_>, place: Place) {
        let is_tex = |at: &ElementRef| at.attr("encoding") == Some("application/x-tex");
        let tex = math.descendent_elements().find(is_tex).map(code::text);
        let Some(tex) = tex.as_deref().or(math.attr("alttext")) else {
            return self.children(math, place);
        };
        self.out.html += "<code>";
        self.text(&format!("${}$", tex.trim()));
        self.out.html += "</code>";
    }

    /// MathML whose meaning is in its layout, as in `frac(1, 2)`.
    fn function(&mut self, name: &str, element: ElementRef<'_>, place: Place) {
        self.text(&format!(" {name}("));
        for (index, part) in element.child_elements().enumerate() {
            self.text(if index == 0 || name == "sqrt" { "" } else { ", " });
            self.element(part, place);
        }
        self.text(")");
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

/// Whether a button names what follows it, as a tab, a column or a question does.
fn is_label(button: ElementRef<'_>, place: Place) -> bool {
    place.in_data_table
        || button.attr("role") == Some("tab")
        || (place.in_heading || place.in_term) && opens_section(button)
}

/// In a list of questions that fold, such a button holds the heading's words.
fn opens_section(button: ElementRef<'_>) -> bool {
    let mut siblings = button.prev_siblings().chain(button.next_siblings());
    button.attr("aria-expanded").is_some()
        || siblings.all(|other| other.value().as_text().is_some_and(|text| text.trim().is_empty()))
}

fn is_icon(element: ElementRef<'_>) -> bool {
    element.child_elements().next().is_none() && text_bytes(element) == 0
}

/// What a screen reader says for it.
fn icon_label(icon: ElementRef<'_>) -> Option<String> {
    let title = || icon.child_elements().find(|at| at.value().name() == "title").map(code::text);
    let label = icon.attr("aria-label").or(icon.attr("title")).map(str::to_owned).or_else(title)?;
    (icon.attr("aria-hidden") != Some("true")).then(|| format!(" {label} "))
}

pub fn holds(element: ElementRef<'_>, names: &[&str]) -> bool {
    element.descendent_elements().skip(1).any(|inner| names.contains(&inner.value().name()))
}

/// Whether its columns mean something. Otherwise its cells become blocks.
fn holds_data(table: ElementRef<'_>) -> bool {
    let named = |name| table.descendent_elements().filter(move |at| at.value().name() == name);
    let is_grid = || {
        named("tr").filter(|row| row.child_elements().nth(1).is_some()).nth(1).is_some()
            && !holds(table, &HEADINGS)
            && named("td").all(|cell| cell.text().map(str::len).sum::<usize>() <= LONGEST_CELL)
    };
    let has_header = named("tr").next().is_some_and(|row| {
        let is_header = |cell: ElementRef| cell.value().name() == "th" || text_bytes(cell) == 0;
        row.ancestors().nth(1) == Some(*table)
            && row.child_elements().skip(1).any(|cell| cell.value().name() == "th")
            && row.child_elements().all(is_header)
    });
    let is_flat = || !holds(table, &["pre", "table"]) && (holds(table, &["th"]) || is_grid());
    table.attr("role") != Some("presentation") && (has_header || is_flat())
}
