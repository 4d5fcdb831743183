//! What the bodies of requests may hold.

use serde_json::Value;

use super::{Answer, invalid};

#[derive(Clone, Copy)]
pub enum Kind {
    /// Up to 255 characters, and no control characters.
    Line,
    Text,
    Flag,
    Priority,
    Whole,
    Status,
    Object,
    Nullable(&'static Kind),
    List(&'static Kind, usize),
    /// The names of those that are required, and all members.
    Shape(&'static [&'static str], &'static [Members]),
}

use Kind::*;

type Members = &'static [(&'static str, Kind)];

const ACTOR: Members = &[("actor", Line)];
const FIELDS: Members = &[
    ("title", Line),
    ("description", Text),
    ("design", Text),
    ("acceptance_criteria", Text),
    ("notes", Text),
    ("issue_type", Line),
    ("status", Status),
    ("priority", Priority),
    ("assignee", Line),
    ("labels", List(&Line, usize::MAX)),
];
const NEW_EDGE: Kind = Shape(&["target_id", "type"], &[&[("target_id", Line), ("type", Line)]]);
const NEW: Members = &[
    ("id", Line),
    ("owner", Line),
    ("sender", Line),
    ("estimated_minutes", Whole),
    ("external_ref", Line),
    ("due_at", Line),
    ("defer_until", Line),
    ("metadata", Object),
    ("dependencies", List(&NEW_EDGE, 100)),
    ("force_id_prefix", Flag),
];
const METADATA: Members =
    &[("replace", Object), ("set", Object), ("unset", List(&Line, usize::MAX))];
const PATCH: Members = &[
    ("estimated_minutes", Nullable(&Whole)),
    ("external_ref", Nullable(&Line)),
    ("due_at", Nullable(&Line)),
    ("defer_until", Nullable(&Line)),
    ("metadata", Shape(&[], &[METADATA])),
];
const GUARDS: Members =
    &[("expected_assignee", Line), ("force_assignee_transfer", Flag), ("force_close_policy", Flag)];
const ENDS: Members = &[("issue_id", Line), ("depends_on_id", Line)];
const EDGE: Kind = Shape(&["issue_id", "depends_on_id", "type"], &[ENDS, &[("type", Line)]]);

pub const CREATE: Kind = Shape(&["actor", "title", "issue_type"], &[ACTOR, FIELDS, NEW]);
pub const UPDATE: Kind =
    Shape(&["actor", "patch"], &[ACTOR, GUARDS, &[("patch", Shape(&[], &[FIELDS, PATCH]))]]);
pub const ACT: Kind = Shape(&["actor"], &[ACTOR]);
pub const COMMENT: Kind = Shape(&["author", "text"], &[&[("author", Line), ("text", Text)]]);
pub const CLOSE: Kind = Shape(&["actor"], &[ACTOR, &[("reason", Line), ("force", Flag)]]);
pub const DELETE: Kind = Shape(&["ids"], &[ACTOR, &[("ids", List(&Line, 1_000)), ("force", Flag)]]);
pub const ADD_EDGES: Kind = Shape(&["actor", "edges"], &[ACTOR, &[("edges", List(&EDGE, 100))]]);
pub const REMOVE_EDGE: Kind = Shape(&["actor", "issue_id", "depends_on_id"], &[ACTOR, ENDS]);

pub fn is_metadata_key(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'))
}

impl Kind {
    pub fn check(self, name: &str, value: &Value) -> Answer<()> {
        let is_line = |it: &str| it.chars().count() <= 255 && !it.contains(char::is_control);
        let fits = match (self, value) {
            (Line, Value::String(text)) => is_line(text),
            (Text, Value::String(text)) => text.len() <= 65_535,
            (Status, Value::String(text)) => {
                ["open", "in_progress", "blocked", "deferred", "closed"].contains(&text.as_str())
            }
            (Priority, _) => value.as_u64().is_some_and(|priority| priority <= 4),
            (Whole, _) => value.is_i64(),
            (Flag, Value::Bool(_)) | (Object, Value::Object(_)) | (Nullable(_), Value::Null) => {
                true
            }
            (Nullable(kind), _) => return kind.check(name, value),
            (List(kind, most), Value::Array(items)) if items.len() <= most => {
                return items.iter().try_for_each(|item| kind.check(name, item));
            }
            (Shape(required, groups), Value::Object(given)) => {
                for (name, value) in given {
                    let known = groups.iter().copied().flatten().find(|(known, _)| known == name);
                    known
                        .ok_or_else(|| invalid(&format!("member {name}")))?
                        .1
                        .check(name, value)?;
                }
                let is_given = |name: &&str| given.get(*name).is_some_and(|it| it != "");
                !given.is_empty() && required.iter().all(is_given)
            }
            _ => false,
        };
        if fits { Ok(()) } else { Err(invalid(name)) }
    }
}
