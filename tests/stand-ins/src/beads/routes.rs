//! What each route does. A request that is refused writes nothing.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Answer, Database, Problem, invalid, schema};
use crate::{items, text};

const LONGEST_PAGE: usize = 3;
const PARENT: &str = "parent-child";
const ORDERING: [&str; 3] = ["blocks", "conditional-blocks", PARENT];

impl Database {
    pub(super) fn answer(
        &mut self,
        method: &str,
        path: &str,
        query: &BTreeMap<String, String>,
        body: &Value,
    ) -> Answer {
        let before = self.issues.clone();
        self.clock += 1;
        let path = path.strip_prefix("/v0/beads/").unwrap_or_default();
        let known: &[&str] = match (method, path) {
            ("GET", "issues") => {
                &["all", "include_gates", "include_templates", "parent", "limit", "cursor"]
            }
            ("GET", "ready") => &["limit"],
            ("GET", _) => &["include_comments"],
            _ => &[],
        };
        if let Some(name) = query.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(invalid(&format!("parameter {name}")));
        }
        self.route(method, path, query, body).inspect_err(|_| self.issues = before)
    }

    fn route(
        &mut self,
        method: &str,
        path: &str,
        query: &BTreeMap<String, String>,
        body: &Value,
    ) -> Answer {
        let checked = |kind: schema::Kind| kind.check("body", body).map(|()| body);
        let one = path.strip_prefix("issues/").map(|it| it.split_once(':').unwrap_or((it, "")));
        match (method, path, one) {
            ("GET", "issues", _) => self.list(query),
            ("GET", "ready", _) => Ok(json!({"items": [], "has_more": !self.issues.is_empty()})),
            ("POST", "issues", _) => self.create(checked(schema::CREATE)?),
            ("POST", "issues:delete", _) => self.delete(checked(schema::DELETE)?),
            ("POST", "dependencies:add", _) => {
                for edge in items(&checked(schema::ADD_EDGES)?["edges"]) {
                    self.link(
                        text(&edge["issue_id"]),
                        text(&edge["depends_on_id"]),
                        &edge["type"],
                    )?;
                }
                Ok(json!({"added": body["edges"]}))
            }
            ("POST", "dependencies:remove", _) => {
                let issue = self.issue(text(&checked(schema::REMOVE_EDGE)?["issue_id"]))?;
                Ok(json!({"removed": unlink(issue, &body["depends_on_id"])}))
            }
            ("POST", _, Some((rest, ""))) if rest.ends_with("/comments") => {
                self.comment(&rest[..rest.len() - "/comments".len()], checked(schema::COMMENT)?)
            }
            ("GET", _, Some((id, ""))) => self.details(id, query.contains_key("include_comments")),
            ("PATCH", _, Some((id, ""))) => self.update(id, checked(schema::UPDATE)?),
            ("POST", _, Some((id, "close"))) => self.close(id, checked(schema::CLOSE)?),
            ("POST", _, Some((id, verb))) => {
                self.act(id, verb, text(&checked(schema::ACT)?["actor"]))
            }
            _ => Err(Problem(404, "not_found", "no such route".into())),
        }
    }

    fn now(&self) -> Value {
        let clock = self.clock;
        json!(format!("2030-01-01T{:02}:{:02}:{:02}Z", clock / 3600, clock / 60 % 60, clock % 60))
    }

    fn issue(&mut self, id: &str) -> Answer<&mut Value> {
        self.issues.get_mut(id).ok_or_else(|| Problem(404, "not_found", "no such issue".into()))
    }

    /// An empty text or null clears a field.
    fn write(&mut self, id: &str, fields: Value) -> Answer {
        let now = self.now();
        let issue = self.issue(id)?.as_object_mut().unwrap();
        issue.extend(fields.as_object().unwrap().clone());
        issue.insert("updated_at".into(), now);
        issue.retain(|_, value| !value.is_null() && value != "");
        Ok(json!({"issue": issue}))
    }

    fn list(&self, query: &BTreeMap<String, String>) -> Answer {
        let limit = query.get("limit").map_or(Some(50), |it| it.parse().ok().filter(|it| *it > 0));
        let limit = limit.ok_or_else(|| invalid("limit"))?.min(LONGEST_PAGE);
        let place = |issue: &Value| format!("v1 {}+{}&", issue["created_at"], issue["id"]);
        let cursor = query.get("cursor");
        if cursor.is_some_and(|cursor| !cursor.starts_with("v1 ") || !cursor.ends_with('&')) {
            return Err(Problem(400, "invalid_cursor", "start again".into()));
        }
        let mut rest: Vec<_> = self.issues.values().map(as_read).collect();
        let asks = |flag: &str| query.get(flag).is_some_and(|it| it == "true");
        rest.retain(|it| {
            (it["status"] != "closed" || asks("all"))
                && (it["issue_type"] != "gate" || asks("include_gates"))
                && (it["is_template"] != true || asks("include_templates"))
                && query.get("parent").is_none_or(|id| {
                    it["id"] != *id && self.reaches(text(&it["id"]), id, &[PARENT])
                })
        });
        rest.retain(|issue| cursor.is_none_or(|cursor| place(issue) < *cursor));
        rest.sort_by_key(|issue| std::cmp::Reverse(place(issue)));
        let next = (rest.len() > limit).then(|| place(&rest[limit - 1]));
        rest.truncate(limit);
        Ok(json!({"items": rest, "has_more": next.is_some(), "next_cursor": next}))
    }

    fn details(&mut self, id: &str, with_comments: bool) -> Answer {
        let issue = self.issue(id)?.clone();
        let whole = |edge: &Value| {
            let mut other = self.issues.get(text(&edge["depends_on_id"]))?.clone();
            other["dependency_type"] = edge["type"].clone();
            Some(other)
        };
        let mut details = as_read(&issue);
        details["dependencies"] = items(&issue["dependencies"]).iter().filter_map(whole).collect();
        details["comments"] = json!(with_comments.then(|| &issue["comments"]));
        Ok(details)
    }

    /// Leaves every field of the issue as it is, `updated_at` too.
    fn comment(&mut self, id: &str, body: &Value) -> Answer {
        let (author, given) = (text(&body["author"]).trim(), text(&body["text"]));
        if author.is_empty() || given.trim().is_empty() {
            return Err(invalid("blank member"));
        }
        let comment = json!({"id": format!("c-{:x}", self.clock), "issue_id": id, "author": author,
            "text": given, "created_at": self.now()});
        let comments = &mut self.issue(id)?["comments"];
        *comments = items(comments).iter().cloned().chain([comment.clone()]).collect();
        Ok(comment)
    }

    fn create(&mut self, body: &Value) -> Answer {
        let id = body["id"].as_str().map_or(format!("planck-f{:x}", self.clock), str::to_owned);
        if !id.starts_with("planck-") && body["force_id_prefix"] != true {
            return Err(invalid("id"));
        }
        let issue = json!({"id": id, "status": "open", "priority": 0, "created_at": self.now()});
        if self.issues.insert(id.clone(), issue).is_some() {
            return Err(Problem(409, "already_exists", "the id is taken".into()));
        }
        let mut fields = body.clone();
        for name in ["actor", "dependencies", "force_id_prefix"] {
            fields[name] = Value::Null;
        }
        fields["closed_at"] = json!((body["status"] == "closed").then(|| self.now()));
        self.write(&id, fields)?;
        for edge in items(&body["dependencies"]) {
            self.link(&id, text(&edge["target_id"]), &edge["type"])?;
        }
        Ok(self.issues[&id].clone())
    }

    fn update(&mut self, id: &str, body: &Value) -> Answer {
        let (issue, mut patch) = (self.issue(id)?.clone(), body["patch"].clone());
        let (expected, forced) =
            (body.get("expected_assignee"), body["force_assignee_transfer"] == true);
        let holder = text(&issue["assignee"]);
        if forced && (expected.is_some() || patch.get("assignee").is_none()) {
            return Err(invalid("force_assignee_transfer"));
        }
        if expected.is_some_and(|expected| expected != holder) {
            return Err(Problem(409, "precondition_failed", "expected_assignee".into()));
        }
        let takes =
            patch.get("assignee").is_some_and(|new| new != holder) && body["actor"] != holder;
        if takes && issue["status"] == "in_progress" && !forced && expected.is_none() {
            return Err(Problem(409, "already_claimed", "it is held".into()));
        }
        if patch["status"] == "closed"
            && issue["status"] != "closed"
            && body["force_close_policy"] != true
        {
            self.allow_close(&issue)?;
        }
        if let Some(edit) = patch.get_mut("metadata") {
            let set = edit["set"].as_object().into_iter().flat_map(|set| set.keys());
            let mut keys = set.map(String::as_str).chain(items(&edit["unset"]).iter().map(text));
            if !keys.all(schema::is_metadata_key) {
                return Err(invalid("metadata key"));
            }
            let start = edit.get("replace").unwrap_or(&issue["metadata"]);
            let mut metadata = start.as_object().cloned().unwrap_or_default();
            metadata.extend(edit["set"].as_object().cloned().unwrap_or_default());
            metadata.retain(|key, _| !items(&edit["unset"]).contains(&json!(key)));
            *edit = metadata.into();
        }
        self.write(id, patch)
    }

    fn act(&mut self, id: &str, verb: &str, actor: &str) -> Answer {
        let issue = self.issue(id)?.clone();
        let (status, holder) = (text(&issue["status"]), text(&issue["assignee"]));
        let conflict = |code| Err(Problem(409, code, code.replace('_', " ")));
        let is_live = matches!(status, "open" | "in_progress");
        match verb {
            "claim" if is_live && !holder.is_empty() && holder != actor => {
                conflict("already_claimed")
            }
            "claim" if !is_live || status == "in_progress" && holder != actor => {
                conflict("not_claimable")
            }
            "claim" => self.write(id, json!({"status": "in_progress", "assignee": actor})),
            "release" if !is_live || holder.is_empty() => conflict("not_releasable"),
            "release" if holder != actor => conflict("already_claimed"),
            "release" => self.write(id, json!({"status": "open", "assignee": ""})),
            "reopen" if status != "closed" => Ok(json!({"issue": issue, "already_open": true})),
            "reopen" => {
                self.write(id, json!({"status": "open", "closed_at": "", "close_reason": ""}))
            }
            _ => Err(Problem(404, "not_found", "no such route".into())),
        }
    }

    fn allow_close(&self, issue: &Value) -> Answer<()> {
        let is_live = |edge: &Value| {
            let target = self.issues.get(text(&edge["depends_on_id"]));
            edge["type"] == "blocks" && target.is_some_and(|it| it["status"] != "closed")
        };
        let is_to_it =
            |edge: &Value| edge["type"] == PARENT && edge["depends_on_id"] == issue["id"];
        let is_open_child = |it: &Value| {
            it["status"] != "closed" && items(&it["dependencies"]).iter().any(is_to_it)
        };
        if self.issues.values().any(is_open_child)
            || items(&issue["dependencies"]).iter().any(is_live)
        {
            return Err(Problem(
                409,
                "not_closable",
                "it has open children or a live blocker".into(),
            ));
        }
        Ok(())
    }

    fn close(&mut self, id: &str, body: &Value) -> Answer {
        let issue = self.issue(id)?.clone();
        if issue["status"] == "closed" {
            return Ok(json!({"issue": issue, "already_closed": true}));
        }
        if body["force"] != true {
            self.allow_close(&issue)?;
        }
        let closed =
            json!({"status": "closed", "closed_at": self.now(), "close_reason": body["reason"]});
        self.write(id, closed)
    }

    fn delete(&mut self, body: &Value) -> Answer {
        for id in items(&body["ids"]) {
            self.issue(text(id))?;
            self.issues.remove(text(id));
            let orphans = self.issues.values_mut().map(|issue| unlink(issue, id)).filter(|it| *it);
            if orphans.count() > 0 && body["force"] != true {
                return Err(invalid("deletion of an issue that others depend on"));
            }
        }
        Ok(json!({"deleted": items(&body["ids"]).len()}))
    }

    fn link(&mut self, id: &str, target: &str, kind: &Value) -> Answer<()> {
        let is_known = |id: &str| self.issues.contains_key(id);
        if id == target || !is_known(id) || !is_known(target) && !target.starts_with("external:") {
            return Err(invalid("edge"));
        }
        // A parent cannot close before its children, so it cannot block them either.
        let is_against_ancestor = *kind == "blocks" && self.reaches(id, target, &[PARENT]);
        if is_against_ancestor
            || ORDERING.contains(&text(kind)) && self.reaches(target, id, &ORDERING)
        {
            return Err(Problem(409, "dependency_cycle", "the graph refuses it".into()));
        }
        let edge = json!({"issue_id": id, "depends_on_id": target, "type": kind, "created_at": self.now()});
        let edges = &mut self.issue(id)?["dependencies"];
        match items(edges).iter().find(|it| it["depends_on_id"] == target) {
            Some(same) if same["type"] == *kind => {}
            Some(_) => return Err(Problem(409, "dependency_exists", "with another type".into())),
            None => *edges = items(edges).iter().cloned().chain([edge]).collect(),
        }
        Ok(())
    }

    fn reaches(&self, from: &str, to: &str, kinds: &[&str]) -> bool {
        let edges = self.issues.get(from).map_or(&[][..], |issue| items(&issue["dependencies"]));
        let mut edges = edges.iter().filter(|edge| kinds.contains(&text(&edge["type"])));
        from == to || edges.any(|edge| self.reaches(text(&edge["depends_on_id"]), to, kinds))
    }
}

fn as_read(issue: &Value) -> Value {
    let mut read = issue.clone();
    for name in ["assignee", "description", "metadata", "dependencies", "closed_at"] {
        read[name] = issue[name].clone();
    }
    read["comments"] = Value::Null;
    read["comment_count"] = items(&issue["comments"]).len().into();
    read["field_of_a_later_version"] = json!([1]);
    read
}

/// Whether there was such an edge.
fn unlink(issue: &mut Value, target: &Value) -> bool {
    let Some(edges) = issue["dependencies"].as_array_mut() else { return false };
    edges.extract_if(.., |edge| edge["depends_on_id"] == *target).count() > 0
}
