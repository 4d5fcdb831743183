//! Renders tool calls, as a one-line summary and in full.

use askama::Template;
use planck_headless::agent::{CallView, TranscriptMessage};
use planck_protocol::changes::{self, Change, FileChange};
use planck_protocol::patch;
use serde_json::Value;

use super::context::ChatContext;
use super::diff::Diff;
use super::format;
use super::highlight::code_block;
use super::markdown::markdown;
use crate::terminal::without_escapes;

/// Each tool's name, a verb for what it does, and the argument that is the verb's object.
const TOOL_LABELS: [(&str, &str, &str); 16] = [
    ("bash", "Run", "command"),
    ("read", "Read", "path"),
    ("write", "Write", "path"),
    ("edit", "Edit", "path"),
    ("grep", "Search for", "pattern"),
    ("glob", "Find files", "pattern"),
    ("search_web", "Search the web", "query"),
    ("search_workspace", "Search the workspace", "query"),
    ("session_search", "Search sessions", "query"),
    ("web_fetch", "Fetch", "url"),
    ("load_skill", "Load skill", "name"),
    ("update_memory", "Remember", "content"),
    ("spawn_agent", "Add to the team", "name"),
    ("respond_agent", "Answer", "response"),
    ("ask_user", "Ask", "question"),
    ("todo", "Plan", ""),
];
/// The tools that hand work to another agent, and the argument that holds the work.
const HAND_OFFS: [(&str, &str); 3] =
    [("call_agent", "question"), ("send_agent", "task"), ("subagent", "prompt")];
/// A value up to this size is shown on the same line as its name.
const SHORT_BYTES: usize = 100;

/// One call of a stored reply.
#[derive(Template)]
#[template(path = "chat/call.html")]
pub struct Call<'a> {
    pub context: &'a ChatContext,
    pub reply: u64,
    pub index: usize,
    pub call: &'a CallView,
    pub result: Option<&'a TranscriptMessage>,
}

/// A call's arguments and result, shown when the call is expanded or needs approval.
#[derive(Default, Template)]
#[template(path = "chat/parts.html")]
pub struct CallDetails(Vec<Part>);

enum Part {
    Inline(String, String),
    /// From [`code_block`] or [`Diff`].
    Html(String),
    /// A caption, and Markdown.
    Prose(&'static str, String),
}

impl Call<'_> {
    fn state(&self) -> &'static str {
        match self.result {
            None => "open",
            Some(result) if result.error => "failed",
            Some(_) => "done",
        }
    }

    fn source(&self) -> String {
        format!("/page{}/messages/{}/calls/{}", self.context.path(), self.reply, self.index)
    }

    /// The receiving agent and the task, if this call delegates work.
    fn hand_off(&self) -> Option<(&str, &str)> {
        let to = self.call.args["agent_id"].as_str().unwrap_or("subagent");
        task(self.call).map(|task| (to, task))
    }

    /// A preview of the result, for the tools whose result belongs in the summary.
    fn answer(&self) -> Option<String> {
        let shows_result =
            matches!(self.call.name.as_str(), "call_agent" | "subagent" | "ask_user");
        let result = self
            .result
            .filter(|result| shows_result || (result.error && task(self.call).is_some()));
        result.map(|result| format::markdown_preview(&without_escapes(&result.text)))
    }

    /// Lines added and removed.
    fn changes(&self) -> Option<(usize, usize)> {
        let diffs = (self.state() == "done").then(|| diffs(&self.call.name, &self.call.args))?;
        diffs.iter().map(Diff::counts).reduce(|all, more| (all.0 + more.0, all.1 + more.1))
    }

    fn widget(&self) -> Option<&str> {
        self.result?.ui.as_ref()?["label"].as_str()
    }
}

impl CallDetails {
    pub fn of_call(call: &CallView, result: Option<&TranscriptMessage>) -> Self {
        let mut parts = match task(call) {
            Some(task) => Self(vec![Part::Prose("Task", task.to_owned())]),
            // The result of `todo` repeats its arguments, in a form that is easier to read.
            None if call.name == "todo" && result.is_some() => Self::default(),
            None => Self::of_arguments(&call.name, &call.args),
        };
        if let Some(result) = result {
            let text = without_escapes(&result.text);
            parts.0.push(match (task(call), result.error) {
                (Some(_), false) => Part::Prose("Reply", text.into()),
                (_, true) => Part::Html(code_block("Error", "", &text)),
                (None, false) => Part::Html(code_block("Output", "", &text)),
            });
        }
        parts
    }

    /// Shows every argument in full, with invisible characters escaped.
    pub fn for_approval(tool: &str, args: &Value) -> Self {
        Self::of_arguments(tool, &made_visible(args))
    }

    fn of_arguments(tool: &str, args: &Value) -> Self {
        // A patch is shown as it is, since it is a diff already.
        let diffs = if args[patch::FIELD].is_string() { Vec::new() } else { diffs(tool, args) };
        let is_in_diffs = |name: &str, value: &Value| match name {
            "content" | "old_string" | "new_string" => true,
            // A diff does not show `replace_all`.
            "edits" => value.as_array().into_iter().flatten().all(|it| it["replace_all"] != true),
            _ => false,
        };
        let fields = args.as_object().into_iter().flatten();
        let fields = fields.filter(|(name, value)| diffs.is_empty() || !is_in_diffs(name, value));
        let parts = fields.map(|(name, value)| {
            let (language, text) = match value {
                Value::String(text) if (tool, name.as_str()) == ("bash", "command") => {
                    return Part::Html(code_block("Command", "sh", text));
                }
                Value::String(text) if name == patch::FIELD => ("diff", text.clone()),
                Value::String(text) => ("", text.clone()),
                other => ("json", format::escape_invisible(&format!("{other:#}"))),
            };
            match text.len() <= SHORT_BYTES && !text.contains('\n') {
                true => Part::Inline(name.clone(), text),
                false => Part::Html(code_block(name, language, &text)),
            }
        });
        Self(parts.chain(diffs.iter().map(|diff| Part::Html(diff.to_string()))).collect())
    }
}

fn made_visible(value: &Value) -> Value {
    match value {
        Value::String(text) => format::escape_invisible(text).into(),
        Value::Array(items) => items.iter().map(made_visible).collect(),
        Value::Object(fields) => {
            let fields = fields.iter();
            fields.map(|(name, it)| (format::escape_invisible(name), made_visible(it))).collect()
        }
        other => other.clone(),
    }
}

/// A verb and its object, such as "Read" and the path.
pub fn describe_call<'a>(tool: &'a str, args: &Value) -> (&'a str, String) {
    let known = TOOL_LABELS.iter().find(|(name, ..)| *name == tool);
    let subject = match known {
        Some(("todo", ..)) => progress(&args["items"]),
        Some(("ask_user" | "respond_agent", _, key)) => {
            format::markdown_preview(args[key].as_str().unwrap_or_default())
        }
        Some(("write" | "edit", ..)) => format::one_line(&changes::named_paths(args).join(", ")),
        Some((.., key)) => format::one_line(args[key].as_str().unwrap_or_default()),
        None => {
            let mut values = args.as_object().into_iter().flat_map(|fields| fields.values());
            format::one_line(values.find_map(Value::as_str).unwrap_or_default())
        }
    };
    (known.map_or(tool, |(_, verb, _)| verb), subject)
}

fn progress(items: &Value) -> String {
    let items = items.as_array().map(Vec::as_slice).unwrap_or_default();
    let done =
        items.iter().filter(|item| item["status"] == "completed" || item["status"] == "done");
    let current = items.iter().find(|item| item["status"] == "in_progress");
    let current = current.and_then(|item| item["content"].as_str());
    let now = current.map(|text| format!(" · {}", format::one_line(text))).unwrap_or_default();
    format!("{} of {} done{now}", done.count(), items.len())
}

fn task(call: &CallView) -> Option<&str> {
    let (_, key) = HAND_OFFS.iter().find(|(tool, _)| *tool == call.name)?;
    call.args[key].as_str()
}

/// A diff for each change of a `write` or `edit`.
fn diffs(tool: &str, args: &Value) -> Vec<Diff> {
    let of_file = |file: FileChange| match file.change {
        Change::Content(text) => vec![diff(["", &text])],
        Change::Edits(edits) => {
            edits.iter().map(|edit| diff([&edit.old_string, &edit.new_string])).collect()
        }
        Change::Removal => Vec::new(),
    };
    changes::of_call(tool, args).into_iter().flat_map(of_file).collect()
}

fn diff(sides: [&str; 2]) -> Diff {
    // A last line break that only one side has shows as a line of its own.
    let are_lines = sides.iter().all(|side| side.is_empty() || side.ends_with('\n'));
    let [old, new] = sides
        .map(|side| if are_lines || side.is_empty() { side.into() } else { format!("{side}\n") });
    Diff::of_excerpt(&old, &new)
}
