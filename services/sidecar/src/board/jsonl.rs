//! Beads' JSONL: one issue a line.

use std::collections::HashSet;

use planck_protocol::board::{BoardError, Imported, Status};
use serde_json::Value;

use super::graph::Graph;
use super::issue::{BLOCKS, DEFAULT_PRIORITY, Issue, is_id, now};
use super::service::Service;
use super::store::Result;

const TEXTS: [&str; 6] =
    ["description", "notes", "status", "assignee", "issue_type", "close_reason"];
const TIMES: [&str; 4] = ["created_at", "updated_at", "closed_at", "defer_until"];
/// serde_json reads no more than 127 levels, and a list of issues adds some to each of them.
const MAX_LEVELS: usize = 100;

impl Service {
    /// The whole file is checked before anything is written.
    pub async fn import(&self, actor: &str, jsonl: &str) -> Result<Imported> {
        let (issues, skipped) = parse(jsonl)?;
        let before = self.store.all().await?;
        let listed = issues.len();
        let known = Graph::of(&before);
        let is_news = |it: &Issue| known.get(it.id()).is_none_or(|old| it.is_newer_than(old));
        let (mut issues, outdated): (Vec<_>, Vec<_>) = issues.into_iter().partition(is_news);
        for issue in &mut issues {
            fill_in_defaults(issue);
            // A newer version of a bead does not take away what has been said of it here.
            let kept = known.get(issue.id()).map(|old| old.comments_not_in(issue));
            if let Some(kept) = kept.filter(|kept| !kept.is_empty()) {
                issue.set_comments([issue.comments(), &kept].concat());
            }
        }
        for outdated in &outdated {
            if let Some(current) = known.get(outdated.id()) {
                issues.extend(self.with_comments_of(outdated, current).await?);
            }
        }
        let incoming = Graph::of(&issues);
        let mut in_order = Graph::of(before.iter().chain(&issues)).topological_order(&issues)?;
        in_order.retain(|issue| incoming.get(issue.id()).is_some());
        let updated = issues.iter().filter(|issue| known.get(issue.id()).is_some()).count();
        self.notify_after(self.store.import(actor, in_order.into_iter().cloned().collect()))
            .await?;
        let (created, unchanged) = (issues.len() - updated, listed - issues.len());
        Ok(Imported { created, updated, unchanged, skipped })
    }

    /// `current`, with the comments that only `outdated` has. None if there are none.
    async fn with_comments_of(&self, outdated: &Issue, current: &Issue) -> Result<Option<Issue>> {
        if outdated.comments_not_in(current).is_empty() {
            return Ok(None);
        }
        // A list of the board may leave comments out.
        let stored = self.store.get_with_comments(current.id()).await?;
        let (missing, mut merged) = (outdated.comments_not_in(&stored), current.clone());
        merged.set_comments([stored.comments(), &missing].concat());
        Ok((!missing.is_empty()).then_some(merged))
    }
}

fn parse(jsonl: &str) -> Result<(Vec<Issue>, usize)> {
    let mut issues = Vec::new();
    let mut ids = HashSet::new();
    let mut skipped = 0;
    let lines = jsonl.trim_start_matches('\u{feff}').lines().zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.trim().is_empty()) {
        let wrong = |problem| {
            BoardError::Invalid(format!("Nothing was imported: line {number} {problem}."))
        };
        let issue: Issue = serde_json::from_str(line).map_err(|error| {
            wrong(format!(
                "is no JSON object (column {}). Give the output of `bd export`",
                error.column()
            ))
        })?;
        if !matches!(issue.text("_type"), "" | "issue") || issue.text("status") == "tombstone" {
            skipped += 1;
            continue;
        }
        validate(&issue).map_err(wrong)?;
        if !ids.insert(issue.id().to_owned()) {
            return Err(wrong(format!("repeats the id {}", issue.id())));
        }
        issues.push(issue);
    }
    Ok((issues, skipped))
}

fn validate(issue: &Issue) -> std::result::Result<(), String> {
    let is_wrong = |name: &str, fits: &dyn Fn(&Value) -> bool| {
        !issue.field(name).is_null() && !fits(issue.field(name))
    };
    let are_edges =
        |list: &Value| list.as_array().is_some_and(|it| it.len() == issue.edges().count());
    Err(if !is_id(issue.id()) {
        "needs an `id` of letters, digits, `-`, `_` and `.`".to_owned()
    } else if issue.text("title").trim().is_empty() {
        "needs a `title`".to_owned()
    } else if issue.0.values().any(|field| nesting_depth(field) >= MAX_LEVELS) {
        format!("is nested over {MAX_LEVELS} levels deep")
    } else if is_wrong("priority", &|it| it.as_u64().is_some_and(|priority| priority <= 4)) {
        "needs a `priority` from 0 to 4".to_owned()
    } else if is_wrong("dependencies", &are_edges) {
        "needs a `depends_on_id` in each of its `dependencies`".to_owned()
    } else if let Some(name) = TEXTS.iter().find(|name| is_wrong(name, &Value::is_string)) {
        format!("needs a text as its `{name}`")
    } else if let Some(name) = TIMES.iter().find(|it| is_wrong(it, &|_| issue.time(it).is_some())) {
        format!("needs a time such as 2026-01-31T12:00:00Z as its `{name}`")
    } else {
        return Ok(());
    })
}

fn nesting_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting_depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting_depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Adds what Beads requires, and a file made by hand may lack.
fn fill_in_defaults(issue: &mut Issue) {
    let defaults: [(_, Value); 5] = [
        ("status", Status::Open.as_str().into()),
        ("priority", DEFAULT_PRIORITY.into()),
        ("issue_type", "task".into()),
        ("created_at", now().into()),
        ("updated_at", now().into()),
    ];
    for (name, value) in defaults {
        if issue.field(name).is_null() || issue.field(name) == "" {
            issue.set(name, value);
        }
    }
    // Beads refuses a whole file if an unfinished issue in it has `closed_at`.
    if !issue.is_closed() && !issue.field("closed_at").is_null() {
        issue.set("closed_at", Value::Null);
    }
    let edges = issue.0.get_mut("dependencies").and_then(Value::as_array_mut);
    for edge in edges.into_iter().flatten().filter(|edge| edge["type"].is_null()) {
        edge["type"] = BLOCKS.into();
    }
}
