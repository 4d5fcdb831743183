//! Markdown that starts with fields between two `---` lines.

use serde_json::{Map, Value};

use crate::restrictions::{self, plain_name};

/// Fields that sound like restrictions, but that Planck applies or that restrict nothing:
/// `allowed-tools` names the tools that need no approval, and `tools` only describes a skill.
const UNDERSTOOD: [&str; 3] = ["disablemodelinvocation", "allowedtools", "tools"];
/// Values of `agent` that name other harnesses' read-only agents.
const READING_AGENTS: [&str; 2] = ["explore", "plan"];

pub(super) struct Document {
    fields: Map<String, Value>,
    pub body: String,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let is_fence = |line: &str| line.trim() == "---";
        let mut lines = text.trim_start().split_inclusive('\n');
        if !lines.next().is_some_and(is_fence) {
            return Ok(Self { fields: Map::new(), body: text.trim().to_owned() });
        }
        let length =
            lines.clone().position(is_fence).ok_or("end the front matter with a `---` line")?;
        let head: String = lines.by_ref().take(length).collect();
        let fields = yaml(&head).unwrap_or_else(|| parse_leniently(&head));
        Ok(Self { fields, body: lines.skip(1).collect::<String>().trim().to_owned() })
    }

    /// On one line; `None` if it is missing or blank.
    pub fn text(&self, name: &str) -> Option<String> {
        let text = match self.field(name)? {
            Value::String(text) => text.clone(),
            // YAML takes a hint such as `[file]` for a list.
            list @ Value::Array(_) => list.to_string().replace('"', ""),
            other => other.to_string(),
        };
        Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
    }

    /// `None` if it is missing.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.field(name).map(|value| !restrictions::is_off(value))
    }

    /// What is wrong, if it has a restriction that Planck cannot apply. The caller applies the
    /// fields that are `applied`.
    pub fn unapplied_restriction(&self, applied: &[&str]) -> Option<String> {
        if let Some(agent) = self.text("agent")
            && READING_AGENTS.contains(&&*agent.to_lowercase())
        {
            return Some(format!(
                "Planck cannot apply `agent: {agent}`, which only reads; remove it"
            ));
        }
        let known = [&UNDERSTOOD[..], applied].concat();
        let others = self.fields.iter().filter(|(name, _)| !known.contains(&&*plain_name(name)));
        restrictions::refuse(others).err().map(|(_, problem)| problem)
    }

    /// Matches `name` in any spelling. The Agent Skills format keeps tools' own fields under
    /// `metadata`.
    pub fn field(&self, name: &str) -> Option<&Value> {
        let metadata = self.fields.get("metadata").and_then(Value::as_object);
        let mut fields = self.fields.iter().chain(metadata.into_iter().flatten());
        let found = fields.find(|(own, _)| plain_name(own) == plain_name(name));
        found.map(|(_, value)| value).filter(|value| !value.is_null())
    }
}

fn yaml(text: &str) -> Option<Map<String, Value>> {
    // Otherwise a skill named `on` or `no` would be a boolean.
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).ok()
}

/// Much real front matter is not valid YAML, such as `description: Use when: testing`. This parses
/// each field separately, and as plain text if that fails too.
fn parse_leniently(head: &str) -> Map<String, Value> {
    let mut entries: Vec<String> = Vec::new();
    for line in head.lines() {
        match entries.last_mut() {
            _ if line.starts_with('#') => {}
            Some(entry) if !starts_field(line) => *entry += &format!("\n{line}"),
            _ => entries.push(line.to_owned()),
        }
    }
    let fields = entries.iter().flat_map(|entry| {
        yaml(entry).unwrap_or_else(|| {
            let plain = entry
                .split_once(':')
                .map(|(name, text)| (name.trim().to_owned(), unquoted(text.trim()).into()));
            plain.into_iter().collect()
        })
    });
    fields.collect()
}

/// False for a line that goes on with the field before it: an item of a list, or more of a text.
fn starts_field(line: &str) -> bool {
    let is_name = |name: &str| name.split_whitespace().count() <= 3;
    !line.starts_with(|c: char| c.is_whitespace() || c == '-')
        && line.split_once(':').is_some_and(|(name, _)| is_name(name))
}

/// A JSON string, which `write_skill` writes, may hold characters that YAML forbids.
fn unquoted(text: &str) -> String {
    serde_json::from_str(text).unwrap_or_else(|_| text.to_owned())
}
