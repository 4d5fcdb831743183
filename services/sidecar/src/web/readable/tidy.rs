//! Rewrites a page as plain, shallow HTML: only what a reader sees, with absolute links.

use planck_sidecar_kit::escape;
use scraper::{ElementRef, Node};
use url::Url;

use super::boilerplate::{is_boilerplate, is_mostly_links, text_bytes};
use super::code;
use super::markdown::protect_underscores;

/// Deeper elements give only their text, as each later step recurses.
const MAX_DEPTH: usize = 120;
/// A table without headers that has a longer cell is there for layout.
const LONGEST_CELL: usize = 1_500;
pub const HEADINGS: [&str; 6] = ["h1", "h2", "h3", "h4", "h5", "h6"];
#[rustfmt::skip]
const INVISIBLE: [&str; 15] = [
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

/// What an element is nested in.
#[derive(Clone, Copy, Default)]
struct Nesting {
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
    writer.children(
        root,
        Nesting { in_article: root.value().name() != "html", ..Nesting::default() },
    );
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
    fn children(&mut self, element: ElementRef<'_>, nesting: Nesting) {
        for child in element.children() {
            match (child.value(), ElementRef::wrap(child)) {
                (Node::Text(text), _) => self.text(text),
                (_, Some(child)) if !self.leaves_out(child, nesting) => {
                    self.element(child, nesting)
                }
                _ => {}
            }
        }
    }

    fn leaves_out(&self, element: ElementRef<'_>, nesting: Nesting) -> bool {
        let name = element.value().name();
        let is_around_content = match (name, element.attr("role").unwrap_or_default()) {
            (_, "banner" | "contentinfo" | "dialog" | "search") | ("dialog" | "noscript", _) => {
                true
            }
            (_, "navigation") | ("footer" | "nav", _) if !nesting.in_article => true,
            (_, "complementary") | ("aside", _)
                if !nesting.in_article && is_mostly_links(element) =>
            {
                true
            }
            _ => is_boilerplate(element, self.page_bytes),
        };
        INVISIBLE.contains(&name)
            || is_hidden(element)
            || code::is_line_number(element)
            // KaTeX draws each formula a second time, with its parts out of order.
            || element.value().classes().any(|class| class == "katex-html")
            || (name == "button" && !is_label(element, nesting))
            || (is_around_content && self.keep == Keep::Content)
    }

    fn element(&mut self, element: ElementRef<'_>, mut nesting: Nesting) {
        let name = element.value().name();
        nesting.depth += 1;
        nesting.in_article |=
            matches!(name, "article" | "blockquote" | "figure" | "main" | "section");
        nesting.in_list |= name == "li";
        nesting.in_heading |= HEADINGS.contains(&name);
        nesting.in_term |= name == "dt";
        if name == "table" {
            nesting.in_data_table = holds_data(element);
        }
        match name {
            "pre" | "xmp" => {
                let language = escape(code::language(element).unwrap_or_default());
                self.out.html += &format!("<pre><code class=\"language-{language}\">");
                self.text(code::text(element).trim_start_matches('\n').trim_end());
                self.out.html += "</code></pre>";
            }
            _ if nesting.depth > MAX_DEPTH => self.text(&code::text(element)),
            "code" | "kbd" | "samp" | "tt" if !contains_tag(element, &["pre"]) => {
                self.code(element)
            }
            "svg" if nesting.in_heading => {}
            "svg" => self.text(&icon_label(element).unwrap_or_default()),
            "i" | "span" if nesting.in_data_table && is_icon(element) => {
                self.text(&icon_label(element).unwrap_or_default());
            }
            "input"
                if element.attr("type") == Some("checkbox")
                    && (nesting.in_list || nesting.in_data_table) =>
            {
                self.text(if element.attr("checked").is_some() { "☑ " } else { "☐ " });
            }
            "input" => {}
            "math" => self.math(element, nesting),
            "mfrac" | "mover" | "mroot" | "msqrt" | "msub" | "msubsup" | "msup" | "mtable"
            | "mtr" | "munder" | "munderover" => self.function(&name[1..], element, nesting),
            "span" if element.attr("style").is_some_and(|style| style.contains("line-through")) => {
                self.wrap("del", element, nesting);
            }
            "a" => self.link(element, nesting),
            "img" => self.image(element),
            "frame" | "iframe" => {
                if let Some(url) = self.address(element, "src") {
                    self.out.html += &format!("<p><a href=\"{url}\">Embedded page</a></p>");
                }
            }
            "br" | "hr" => self.out.html += &format!("<{name}>"),
            "caption" | "table" | "tbody" | "td" | "tfoot" | "th" | "thead" | "tr"
                if !nesting.in_data_table =>
            {
                self.wrap("div", element, nesting);
            }
            // Readability would drop these, and the others change how what follows is parsed.
            "aside" | "body" | "fieldset" | "footer" | "form" | "frameset" | "noscript"
            | "object" | "plaintext" | "textarea" => self.wrap("div", element, nesting),
            "button" if element.attr("role") == Some("tab") => self.wrap("p", element, nesting),
            "button" | "code" | "font" => self.children(element, nesting),
            _ => self.wrap(name, element, nesting),
        }
    }

    fn wrap(&mut self, name: &str, element: ElementRef<'_>, nesting: Nesting) {
        self.out.html += &format!("<{name}");
        for attribute in ["class", "id", "colspan", "rowspan", "start"] {
            if let Some(value) = element.attr(attribute) {
                self.out.html += &format!(" {attribute}=\"{}\"", escape(value));
            }
        }
        self.out.html.push('>');
        self.children(element, nesting);
        self.out.html += &format!("</{name}>");
    }

    fn link(&mut self, link: ElementRef<'_>, nesting: Nesting) {
        let text: String = link.text().collect();
        let is_permalink = link.attr("href").is_some_and(|href| href.contains('#'))
            && matches!(text.trim(), "#" | "§" | "¶" | "🔗" | "\u{200b}" | "\u{f0c1}");
        let is_blank = text.trim().is_empty() && !contains_tag(link, &["img"]);
        let is_own_heading =
            nesting.in_heading && link.attr("href").is_some_and(|href| href.starts_with('#'));
        match self.address(link, "href") {
            _ if is_permalink => {}
            Some(url) if !is_blank && !is_own_heading => {
                self.out.html += &format!("<a href=\"{url}\">");
                self.children(link, nesting);
                self.out.html += "</a>";
            }
            _ => self.children(link, nesting),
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
    fn math(&mut self, math: ElementRef<'_>, nesting: Nesting) {
        let is_tex = |at: &ElementRef| at.attr("encoding") == Some("application/x-tex");
        let tex = math.descendent_elements().find(is_tex).map(code::text);
        let Some(tex) = tex.as_deref().or(math.attr("alttext")) else {
            return self.children(math, nesting);
        };
        self.out.html += "<code>";
        self.text(&format!("${}$", tex.trim()));
        self.out.html += "</code>";
    }

    /// MathML whose meaning is in its layout, as in `frac(1, 2)`.
    fn function(&mut self, name: &str, element: ElementRef<'_>, nesting: Nesting) {
        self.text(&format!(" {name}("));
        for (index, part) in element.child_elements().enumerate() {
            self.text(if index == 0 || name == "sqrt" { "" } else { ", " });
            self.element(part, nesting);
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

    /// The URL in `attribute`, absolute and escaped. `None` for `data:`, `javascript:` and the
    /// like.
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
fn is_label(button: ElementRef<'_>, nesting: Nesting) -> bool {
    nesting.in_data_table
        || button.attr("role") == Some("tab")
        || (nesting.in_heading || nesting.in_term) && opens_section(button)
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

/// The text that a screen reader would say for an icon.
fn icon_label(icon: ElementRef<'_>) -> Option<String> {
    let title = || icon.child_elements().find(|at| at.value().name() == "title").map(code::text);
    let label = icon.attr("aria-label").or(icon.attr("title")).map(str::to_owned).or_else(title)?;
    (icon.attr("aria-hidden") != Some("true")).then(|| format!(" {label} "))
}

pub fn contains_tag(element: ElementRef<'_>, names: &[&str]) -> bool {
    element.descendent_elements().skip(1).any(|inner| names.contains(&inner.value().name()))
}

/// Whether a table holds data rather than layout. The cells of a layout table become plain blocks.
fn holds_data(table: ElementRef<'_>) -> bool {
    let named = |name| table.descendent_elements().filter(move |at| at.value().name() == name);
    let is_grid = || {
        named("tr").filter(|row| row.child_elements().nth(1).is_some()).nth(1).is_some()
            && !contains_tag(table, &HEADINGS)
            && named("td").all(|cell| cell.text().map(str::len).sum::<usize>() <= LONGEST_CELL)
    };
    let has_header = named("tr").next().is_some_and(|row| {
        let is_header = |cell: ElementRef| cell.value().name() == "th" || text_bytes(cell) == 0;
        row.ancestors().nth(1) == Some(*table)
            && row.child_elements().skip(1).any(|cell| cell.value().name() == "th")
            && row.child_elements().all(is_header)
    });
    let is_flat =
        || !contains_tag(table, &["pre", "table"]) && (contains_tag(table, &["th"]) || is_grid());
    table.attr("role") != Some("presentation") && (has_header || is_flat())
}
