//! A message for the webhook, and its JSON.

use jiff::Timestamp;
use planck_config::{Project, WebhookEvent, files};
use planck_store::ScheduleRun;
use reqwest::Url;
use serde_json::{Value, json};

use crate::text::truncate;

const MAX_DETAIL_CHARS: usize = 500;
/// Cannot be seen, and keeps a chat service from recognising markup.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub(crate) struct Message {
    /// A second message with the same id is not sent.
    pub id: String,
    pub event: WebhookEvent,
    pub title: String,
    pub detail: String,
    /// The segments of its link's path. With none, the link is to the inbox.
    pub path: Vec<String>,
    pub session: Option<String>,
    /// The scheduled run that it is about.
    pub run: Option<ScheduleRun>,
    /// More fields, as an object.
    pub fields: Value,
}

impl Message {
    pub fn new(id: String, event: WebhookEvent, title: String) -> Self {
        let (detail, path, session, run, fields) = Default::default();
        Self { id, event, title, detail, path, session, run, fields }
    }

    pub(super) fn to_json(&self, project: &Project) -> String {
        let printable = |text: &str| {
            project.mask(text).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
        };
        let title = printable(&self.title);
        let detail = truncate(&printable(&self.detail), MAX_DETAIL_CHARS);
        let url = link(project, &self.path);
        let mut body = json!({
            "text": lines(&for_chat(&title), &for_chat(&detail), url.as_deref()),
            "id": self.id,
            "event": self.event,
            "time": format!("{:.0}", Timestamp::now()),
            "workspace": workspace_name(project),
            "schedule": self.run.as_ref().map(|run| &run.schedule),
            "run": self.run.as_ref().map(|run| &run.id),
            "session": self.session,
            "url": url,
            "title": title,
            "detail": detail,
        });
        for (name, value) in self.fields.as_object().into_iter().flatten() {
            body[name] = value.clone();
        }
        body.to_string()
    }
}

pub(super) fn workspace_name(project: &Project) -> String {
    project.workspace.root().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn lines(title: &str, detail: &str, url: Option<&str>) -> String {
    let parts = [title, detail, url.unwrap_or_default()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

/// Slack would take a model's `<!channel>` or `<address|words>` for its own markup. The services
/// that accept Slack's messages do the same with `@everyone` and `[words](address)`.
fn for_chat(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut previous = ' ';
    for letter in text.chars() {
        match letter {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '@' => escaped.extend(['@', ZERO_WIDTH_SPACE]),
            '(' if previous == ']' => escaped.extend([ZERO_WIDTH_SPACE, '(']),
            _ => escaped.push(letter),
        }
        previous = letter;
    }
    escaped
}

/// A link to `path` at the address where the workspace was last served, without any key.
fn link(project: &Project, path: &[String]) -> Option<String> {
    let address = files::read_text(&project.workspace.state_dir().join("address")).ok()??;
    let mut url = Url::parse(&address).ok()?;
    url.path_segments_mut().ok()?.clear().extend(path);
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(url.into())
}
