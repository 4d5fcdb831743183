//! Beads' API has no import, so issues are created one by one. The fields that it will not take
//! travel in the issue's metadata, and are put back when it is read.

use std::collections::HashSet;

use planck_protocol::board::BoardError;
use serde_json::{Map, Value, json};

use super::{Beads, MAX_EDGES};
use crate::board::graph::Graph;
use crate::board::issue::{Edge, Issue};
use crate::board::store::{Result, Store};

const CARRIED: &str = "planck_imported";
const EDITABLE: [&str; 14] = [
    "title",
    "description",
    "design",
    "acceptance_criteria",
    "notes",
    "issue_type",
    "status",
    "priority",
    "assignee",
    "labels",
    "estimated_minutes",
    "external_ref",
    "due_at",
    "defer_until",
];
const SET_ONCE: [&str; 3] = ["id", "owner", "sender"];
/// Beads stores or computes these fields itself.
const NOT_CARRIED: [&str; 6] = [
    "metadata",
    "dependencies",
    "updated_at",
    "dependency_count",
    "dependent_count",
    "comment_count",
];

impl Beads {
    pub(super) async fn import_one_by_one(&self, actor: &str, issues: &[Issue]) -> Result<()> {
        let before = self.all().await?;
        let known = Graph::of(&before);
        let mut deferred_edges = Vec::new();
        let mut present: HashSet<_> = before.iter().map(Issue::id).collect();
        let mut outcome = Ok(());
        for (done, issue) in issues.iter().enumerate() {
            let is_there = |edge: &Edge<'_>| present.contains(edge.target);
            let (mut now, mut later): (Vec<_>, Vec<_>) = issue.edges().partition(is_there);
            let written = match known.get(issue.id()) {
                Some(old) => self.replace(actor, old, issue, &now).await,
                None => {
                    later.extend(now.drain(now.len().min(MAX_EDGES)..));
                    self.add(actor, issue, &now).await
                }
            };
            if let Err(error) = written {
                outcome = Err(partial_import_error(error, issue.id(), done));
                break;
            }
            present.insert(issue.id());
            deferred_edges.extend(later.into_iter().map(|edge| (issue.id(), edge)));
        }
        // Beads refuses an edge to an issue that it lacks.
        deferred_edges
            .retain(|(_, it)| present.contains(it.target) || it.target.starts_with("external:"));
        let deferred_edges = Vec::from_iter(deferred_edges.iter().map(|(id, edge)| link(id, edge)));
        outcome.and(self.add_edges(actor, &deferred_edges).await)
    }

    /// Creates the issue together with its links, so that it never looks ready in between.
    async fn add(&self, actor: &str, issue: &Issue, edges: &[Edge<'_>]) -> Result<()> {
        let mut body =
            Issue(pick(issue, |name| EDITABLE.contains(&name) || SET_ONCE.contains(&name)));
        let edges = edges.iter().map(|edge| json!({"target_id": edge.target, "type": edge.kind}));
        body.set("dependencies", edges.collect::<Value>());
        body.set("metadata", metadata(issue));
        body.set("actor", actor);
        body.set("force_id_prefix", true);
        Ok(self.0.post("issues", body.0.into()).await.map(drop)?)
    }

    /// Changes the links first. Once the issue is patched, a repeated import would skip it.
    async fn replace(
        &self,
        actor: &str,
        old: &Issue,
        new: &Issue,
        edges: &[Edge<'_>],
    ) -> Result<()> {
        let is_kept = |edge: &Edge<'_>| {
            new.edges().any(|it| it.target == edge.target && it.kind == edge.kind)
        };
        for edge in old.edges().filter(|edge| !is_kept(edge)).collect::<Vec<_>>() {
            self.remove_dependency(actor, new.id(), edge.target).await?;
        }
        let edges = Vec::from_iter(edges.iter().map(|edge| link(new.id(), edge)));
        self.add_edges(actor, &edges).await?;
        let mut patch = pick(new, |name| EDITABLE.contains(&name));
        for name in EDITABLE.into_iter().filter(|name| !old.field(name).is_null()) {
            patch.entry(name).or_insert_with(|| match name {
                "labels" => json!([]),
                "estimated_minutes" | "external_ref" | "due_at" | "defer_until" => Value::Null,
                _ => json!(""),
            });
        }
        // The comments that Beads has itself stay there, and must not be carried as well.
        let mut carried = new.clone();
        if !new.comments().is_empty() {
            let mut stored = Issue::default();
            stored.set("comments", self.get_unrestored(new.id()).await?["comments"].take());
            carried.set_comments(new.comments_not_in(&stored));
        }
        patch.insert("metadata".to_owned(), json!({"replace": metadata(&carried)}));
        let mut body = json!({"actor": actor, "patch": patch, "force_close_policy": true});
        if patch.contains_key("assignee") {
            body["force_assignee_transfer"] = true.into();
        }
        Ok(self.0.patch(&format!("issues/{}", new.id()), body).await.map(drop)?)
    }
}

fn link(id: &str, edge: &Edge<'_>) -> Value {
    json!({"issue_id": id, "depends_on_id": edge.target, "type": edge.kind})
}

fn pick(issue: &Issue, wanted: impl Fn(&str) -> bool) -> Map<String, Value> {
    let mut fields = issue.0.clone();
    fields.retain(|name, value| wanted(name) && !value.is_null());
    fields
}

fn metadata(issue: &Issue) -> Map<String, Value> {
    let taken = [&EDITABLE[..], &SET_ONCE, &NOT_CARRIED].concat();
    let mut metadata = issue.field("metadata").as_object().cloned().unwrap_or_default();
    metadata.insert(CARRIED.to_owned(), pick(issue, |name| !taken.contains(&name)).into());
    metadata
}

pub(super) fn restore(mut issue: Issue) -> Issue {
    let Some(carried) = issue.field("metadata")[CARRIED].as_object().cloned() else { return issue };
    issue.set_metadata(CARRIED, Value::Null);
    // A bead that was imported closed has no reason of Beads' own.
    let is_closed_as_imported = issue.is_closed() && issue.text("close_reason").is_empty();
    if let Some(imported) = carried.get("comments").and_then(Value::as_array) {
        let count = imported.len() + issue.comment_count();
        issue.set("comments", [imported.as_slice(), issue.comments()].concat());
        issue.set("comment_count", count);
    }
    for (name, value) in carried {
        let applies = match name.as_str() {
            "created_at" | "created_by" => true,
            "closed_at" | "close_reason" | "closed_by_session" => is_closed_as_imported,
            _ => !issue.0.contains_key(&name),
        };
        if applies {
            issue.0.insert(name, value);
        }
    }
    issue
}

fn partial_import_error(error: BoardError, id: &str, done: usize) -> BoardError {
    let text = format!("{error} That was at {id}, after {done} beads. Import again for the rest.");
    match error {
        BoardError::Unavailable(_) => BoardError::Unavailable(text),
        _ => BoardError::Invalid(text),
    }
}
