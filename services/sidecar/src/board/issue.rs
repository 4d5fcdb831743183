//! A bead as it is stored: a JSON object in Beads' format, whose unknown fields are kept.

use jiff::Timestamp;
use planck_protocol::board::{Review, Status, Work, is_id_character};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub const DEFAULT_PRIORITY: u8 = 2;
/// The keys of `metadata` that hold the check command, and what has been done for the bead.
pub const CHECK: &str = "planck_check";
pub const WORK: &str = "planck_work";
/// The key of `metadata` that holds what has become of the work since it landed.
pub const REVIEW: &str = "planck_review";
/// The key of `metadata` that names the tool whose approval the worker waits for.
pub const APPROVAL: &str = "planck_approval";
/// The key of `metadata` that names the pull request with the work.
pub const PULL_REQUEST: &str = "planck_pull_request";
pub const BLOCKS: &str = "blocks";
pub const PARENT: &str = "parent-child";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Issue(pub Map<String, Value>);

/// A link from an issue to the issue `target`.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub target: &'a str,
    pub kind: &'a str,
}

impl Edge<'_> {
    pub fn blocks(self) -> bool {
        matches!(self.kind, BLOCKS | "conditional-blocks" | "waits-for")
    }

    /// Whether links of this kind must not form a cycle. Beads allows cycles of `waits-for`.
    pub fn must_be_acyclic(self) -> bool {
        matches!(self.kind, BLOCKS | "conditional-blocks" | PARENT)
    }

    pub fn to_json(self, issue: &str, actor: &str) -> Value {
        json!({
            "issue_id": issue,
            "depends_on_id": self.target,
            "type": self.kind,
            "created_at": now(),
            "created_by": actor,
        })
    }
}

impl Issue {
    /// Null if absent.
    pub fn field(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    /// Empty if absent.
    pub fn text(&self, name: &str) -> &str {
        self.field(name).as_str().unwrap_or_default()
    }

    pub fn time(&self, name: &str) -> Option<Timestamp> {
        self.text(name).parse().ok()
    }

    /// An empty value removes the field, as Beads leaves those out.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        match value.into() {
            value if value.is_null() || value == "" || value == json!([]) => {
                self.0.shift_remove(name)
            }
            value => self.0.insert(name.to_owned(), value),
        };
    }

    /// Null removes the key.
    pub fn set_metadata(&mut self, key: &str, value: Value) {
        let mut metadata = self.field("metadata").as_object().cloned().unwrap_or_default();
        match value {
            Value::Null => metadata.shift_remove(key),
            value => metadata.insert(key.to_owned(), value),
        };
        self.set("metadata", Some(metadata).filter(|metadata| !metadata.is_empty()));
    }

    pub fn id(&self) -> &str {
        self.text("id")
    }

    pub fn status(&self) -> Status {
        self.field("status").as_str().map_or(Status::Open, Status::from)
    }

    pub fn is_closed(&self) -> bool {
        self.status() == Status::Closed
    }

    pub fn priority(&self) -> u8 {
        self.field("priority").as_u64().map_or(DEFAULT_PRIORITY, |priority| priority.min(4) as u8)
    }

    pub fn assignee(&self) -> &str {
        self.text("assignee")
    }

    pub fn check(&self) -> Option<&str> {
        self.field("metadata")[CHECK].as_str().filter(|check| !check.trim().is_empty())
    }

    /// A process that died may have left the key behind, so it counts only while a worker is on it.
    pub fn awaits_approval(&self) -> Option<&str> {
        self.field("metadata")[APPROVAL].as_str().filter(|_| self.status() == Status::InProgress)
    }

    pub fn work(&self) -> Work {
        self.field("metadata")[WORK].as_object().cloned().unwrap_or_default().into()
    }

    pub fn review(&self) -> Review {
        Review::deserialize(&self.field("metadata")[REVIEW]).unwrap_or_default()
    }

    pub fn comments(&self) -> &[Value] {
        self.field("comments").as_array().map_or(&[], Vec::as_slice)
    }

    /// Beads' lists give the count without the comments.
    pub fn comment_count(&self) -> usize {
        let listed = self.field("comment_count").as_u64().unwrap_or(0) as usize;
        listed.max(self.comments().len())
    }

    pub fn set_comments(&mut self, comments: Vec<Value>) {
        if self.0.contains_key("comment_count") {
            self.set("comment_count", comments.len());
        }
        self.set("comments", comments);
    }

    /// Its comments that `other` lacks.
    pub fn comments_not_in(&self, other: &Self) -> Vec<Value> {
        let is_same = |a: &Value, b: &Value| {
            ["author", "text", "created_at"].iter().all(|name| a[*name] == b[*name])
        };
        let is_new = |comment: &&Value| !other.comments().iter().any(|it| is_same(it, comment));
        self.comments().iter().filter(is_new).cloned().collect()
    }

    pub fn dependencies(&self) -> &[Value] {
        self.field("dependencies").as_array().map_or(&[], Vec::as_slice)
    }

    pub fn edges(&self) -> impl Iterator<Item = Edge<'_>> {
        self.dependencies().iter().filter_map(|edge| {
            let kind = edge["type"].as_str().unwrap_or(BLOCKS);
            Some(Edge { target: edge["depends_on_id"].as_str()?, kind })
        })
    }

    pub fn parents(&self) -> impl Iterator<Item = &str> {
        self.edges().filter(|edge| edge.kind == PARENT).map(|edge| edge.target)
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.time("updated_at") > other.time("updated_at")
    }
}

pub fn now() -> String {
    format!("{:.6}", Timestamp::now())
}

/// Ids are used in URLs and in the names of branches, so few characters are allowed.
pub fn is_id(text: &str) -> bool {
    text.len() <= 255
        && text.starts_with(char::is_alphanumeric)
        && text.chars().all(is_id_character)
        && !text.contains("..")
}
