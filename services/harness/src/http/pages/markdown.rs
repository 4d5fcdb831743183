//! Markdown from models and tools, as HTML that can do no harm: markup in it stays text, and an
//! image becomes a link, since loading it could send data out.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{
    Alignment, CodeBlockKind, CowStr, Event, LinkType, Options, Parser, Tag, TagEnd,
    TextMergeStream, html,
};

use super::highlight::code_block;

/// Parsing HTML costs the square of its depth.
const MAX_DEPTH: usize = 32;

/// Sanitizes the rendered HTML, as a second line of defence. It also drops any URL that is not
/// http, https or mailto.
static SANITIZER: LazyLock<Builder<'static>> = LazyLock::new(|| {
    let tags = "a blockquote br button code del div em figcaption figure h1 h2 h3 h4 h5 h6 hr li \
        ol p pre span strong table tbody td th thead tr ul";
    let attributes = [
        ("a", &["href", "title"][..]),
        ("button", &["type", "data-icon", "data-do", "aria-label"]),
        ("ol", &["start"]),
    ];
    let attributes = attributes.map(|(tag, names)| (tag, names.iter().copied().collect()));
    let mut sanitizer = Builder::empty();
    sanitizer
        .tags(tags.split_whitespace().collect())
        .generic_attributes(HashSet::from(["class"]))
        .tag_attributes(HashMap::from(attributes))
        .set_tag_attribute_value("a", "target", "_blank")
        .url_schemes(HashSet::from(["http", "https", "mailto"]))
        .url_relative(UrlRelative::Deny);
    sanitizer
});

/// Gives exactly one element for each of the text's [`block_starts`].
pub fn markdown(text: &str) -> String {
    let mut rewriter = Rewriter::default();
    TextMergeStream::new(parser(text)).for_each(|event| rewriter.push(event));
    let mut page = String::new();
    html::push_html(&mut page, rewriter.events.into_iter());
    SANITIZER.clean(&page).to_string()
}

/// The byte offset of the first line of each top-level block.
pub fn block_starts(text: &str) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut depth = 0;
    for (event, span) in parser(text).into_offset_iter() {
        if depth == 0 {
            starts.push(text[..span.start].rfind(['\n', '\r']).map_or(0, |end| end + 1));
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    starts
}

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(
        text,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

#[derive(Default)]
struct Rewriter<'a> {
    events: Vec<Event<'a>>,
    depth: usize,
    /// How many links and images are open. Only the outermost becomes a link.
    links: usize,
    /// The language and the text of an open code block.
    code: Option<(CowStr<'a>, String)>,
    columns: Vec<Alignment>,
    column: usize,
}

impl<'a> Rewriter<'a> {
    fn push(&mut self, event: Event<'a>) {
        match event {
            Event::Start(tag) => {
                self.depth += 1;
                if self.depth <= MAX_DEPTH {
                    self.open(tag);
                }
            }
            Event::End(tag) => {
                if self.depth <= MAX_DEPTH {
                    self.close(tag);
                }
                self.depth -= 1;
            }
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => *code += &text,
                None if self.links == 0 => self.linkify(&text),
                None => self.events.push(Event::Text(text)),
            },
            Event::Html(text) | Event::InlineHtml(text) => self.events.push(Event::Text(text)),
            Event::SoftBreak => self.events.push(Event::HardBreak),
            Event::TaskListMarker(done) => {
                self.events.push(Event::Text(if done { "☑ " } else { "☐ " }.into()));
            }
            other => self.events.push(other),
        }
    }

    fn open(&mut self, tag: Tag<'a>) {
        match tag {
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => self.code = Some((info, String::new())),
            Tag::CodeBlock(_) => self.code = Some(("".into(), String::new())),
            Tag::HtmlBlock => self.markup(r#"<p class="literal">"#),
            Tag::Link { .. } => self.open_link(tag),
            Tag::Image { dest_url, .. } => {
                self.open_link(link(dest_url));
                self.events.push(Event::Text("Image: ".into()));
            }
            Tag::Table(columns) => {
                self.columns.clone_from(&columns);
                self.markup(r#"<div class="table">"#);
                self.events.push(Event::Start(Tag::Table(columns)));
            }
            // The page's Content Security Policy forbids the usual `style` attribute.
            Tag::TableCell => {
                self.events.push(Event::Start(tag));
                self.markup(match self.columns.get(self.column) {
                    Some(Alignment::Right) => r#"<div class="right">"#,
                    Some(Alignment::Center) => r#"<div class="middle">"#,
                    _ => "<div>",
                });
                self.column = (self.column + 1) % self.columns.len().max(1);
            }
            other => self.events.push(Event::Start(other)),
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::CodeBlock => {
                let (info, code) = self.code.take().unwrap_or(("".into(), String::new()));
                let language = info.split([' ', ',', ':', '{']).next().unwrap_or_default();
                self.markup(code_block(language, language, &code));
            }
            TagEnd::HtmlBlock => self.markup("</p>"),
            TagEnd::Link | TagEnd::Image => {
                self.links -= 1;
                self.events.extend((self.links == 0).then_some(Event::End(TagEnd::Link)));
            }
            TagEnd::Table => self.events.extend([Event::End(tag), Event::Html("</div>".into())]),
            TagEnd::TableCell => {
                self.events.extend([Event::Html("</div>".into()), Event::End(tag)])
            }
            other => self.events.push(Event::End(other)),
        }
    }

    fn open_link(&mut self, link: Tag<'a>) {
        self.events.extend((self.links == 0).then_some(Event::Start(link)));
        self.links += 1;
    }

    fn markup(&mut self, html: impl Into<CowStr<'a>>) {
        self.events.push(Event::Html(html.into()));
    }

    /// Adds `text`, with its bare URLs turned into links.
    fn linkify(&mut self, text: &str) {
        let plain = |text: &str| Event::Text(text.to_owned().into());
        let mut done = 0;
        for (start, _) in text.match_indices("http") {
            let rest = &text[start..];
            if start < done || !(rest.starts_with("http://") || rest.starts_with("https://")) {
                continue;
            }
            let word = rest.split(|c: char| c.is_whitespace() || "<>\"".contains(c)).next();
            let word = word.unwrap_or(rest);
            let punctuation = if word.contains('(') { ".,;:!?'" } else { ".,;:!?')]" };
            let address = word.trim_end_matches(|c| punctuation.contains(c));
            self.events.extend([
                plain(&text[done..start]),
                Event::Start(link(address.to_owned().into())),
                plain(address),
                Event::End(TagEnd::Link),
            ]);
            done = start + address.len();
        }
        self.events.push(plain(&text[done..]));
    }
}

fn link(dest_url: CowStr<'_>) -> Tag<'_> {
    Tag::Link { link_type: LinkType::Inline, title: dest_url.clone(), dest_url, id: "".into() }
}
