//! Live HTML that a person can open beside the chat.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;

pub(crate) const MEDIA_TYPE: &str = "text/html;profile=mcp-app";

/// An MCP App that the sidecar renders. Cheap to clone.
///
/// A `<button data-action="NAME" data-arguments='{...}'>` or a `<form data-action="NAME">` in it
/// calls the [action](crate::Tool::action) of that name; a form's fields are the arguments.
#[derive(Clone)]
pub struct Widget(Arc<Inner>);

type Render = Box<dyn Fn() -> BoxFuture<'static, String> + Send + Sync>;

struct Inner {
    uri: String,
    title: String,
    render: Render,
    /// Whether `render` gives a whole page, with its own script.
    is_app: bool,
    changes: watch::Sender<()>,
}

impl Widget {
    /// `render` gives the HTML of its body. [`escape`] any text in it that is not your own.
    pub fn new<F, R>(id: &str, title: &str, render: F) -> Self
    where
        F: Fn() -> R + Send + Sync + 'static,
        R: Future<Output = String> + Send + 'static,
    {
        Self::of(id, title, Box::new(move || render().boxed()), false)
    }

    /// A widget that draws itself: `page` gives a whole HTML page, whose own script speaks MCP Apps.
    pub fn app(id: &str, title: &str, page: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self::of(id, title, Box::new(move || std::future::ready(page()).boxed()), true)
    }

    fn of(id: &str, title: &str, render: Render, is_app: bool) -> Self {
        let uri = format!("ui://widgets/{id}");
        let title = title.to_owned();
        Self(Arc::new(Inner { uri, title, render, is_app, changes: watch::Sender::default() }))
    }

    /// Makes every open copy render again.
    pub fn changed(&self) {
        self.0.changes.send_replace(());
    }

    pub(crate) fn uri(&self) -> &str {
        &self.0.uri
    }

    pub(crate) fn title(&self) -> &str {
        &self.0.title
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    pub(crate) async fn page(&self) -> String {
        let rendered = (self.0.render)().await;
        if self.0.is_app {
            return rendered;
        }
        format!(
            "<!doctype html><html data-uri=\"{}\"><head><meta charset=\"utf-8\">\
             <meta name=\"color-scheme\" content=\"light dark\"><title>{}</title>\
             <style>body{{font:1rem system-ui}}</style><script type=\"module\">{}</script></head>\
             <body>{}</body></html>",
            escape(self.uri()),
            escape(self.title()),
            include_str!("widget.js"),
            rendered
        )
    }
}

/// `text`, safe to put between HTML tags or in a quoted attribute.
pub fn escape(text: &str) -> String {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
    entities.iter().fold(text.to_owned(), |text, (sign, entity)| text.replace(sign, entity))
}
