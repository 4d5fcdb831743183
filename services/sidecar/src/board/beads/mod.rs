//! Beads, over the HTTP API of `bd serve`. It refuses nulls and unknown fields.

mod import;
mod server;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use async_trait::async_trait;
use planck_protocol::board::BoardError;
use serde_json::{Map, Value, json};

use self::server::{RequestError, Server, unavailable};
use super::issue::{BLOCKS, Issue};
use super::store::{Patch, Result, Store, missing, not_claimable, not_held};
use crate::settings;

/// `all` alone leaves out gates, which block other issues, and templates.
const WHOLE_LIST: [(&str, &str); 4] =
    [("all", "true"), ("include_gates", "true"), ("include_templates", "true"), ("limit", "500")];
const MAX_PAGES: usize = 200;
/// The most links that Beads takes in one request.
const MAX_EDGES: usize = 100;

pub struct Beads(Server);

impl Beads {
    pub fn new(settings: &settings::Beads, stack_advice: Option<String>) -> Self {
        Self(Server::new(settings, stack_advice))
    }

    async fn post_action(
        &self,
        id: &str,
        verb: &str,
        body: Value,
    ) -> std::result::Result<(), RequestError> {
        self.0.post(&format!("issues/{id}:{verb}"), body).await.map(drop).map_err(missing_bead(id))
    }

    /// The issue with the comments that Beads keeps itself, before imported ones are put back.
    async fn get_unrestored(&self, id: &str) -> Result<Value> {
        let (path, query) = (format!("issues/{id}"), [("include_comments", "true")]);
        Ok(self.0.get(&path, &query).await.map_err(missing_bead(id))?)
    }

    async fn list(&self, parent: Option<&str>) -> Result<Vec<Issue>> {
        let mut issues = Vec::new();
        let mut cursor = None::<String>;
        for _ in 0..MAX_PAGES {
            let mut query = Vec::from(WHOLE_LIST);
            query.extend(parent.map(|parent| ("parent", parent)));
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let mut page = self.0.get("issues", &query).await.map_err(missing_route)?;
            let Value::Array(items) = page["items"].take() else {
                return Err(unavailable("does not list issues as `bd serve` does").error);
            };
            issues.extend(items.into_iter().map(issue));
            cursor = page["next_cursor"].as_str().map(str::to_owned);
            if page["has_more"] != true || cursor.is_none() {
                return Ok(issues);
            }
        }
        Err(unavailable("has over 100,000 issues. Prune the closed ones").error)
    }

    /// Each of `edges` has `issue_id`, `depends_on_id` and `type`.
    async fn add_edges(&self, actor: &str, edges: &[Value]) -> Result<()> {
        for edges in edges.chunks(MAX_EDGES) {
            match self.0.post("dependencies:add", json!({"actor": actor, "edges": edges})).await {
                Err(refusal) if refusal.code == "dependency_cycle" => {
                    return Err(BoardError::Conflict(format!(
                        "That would make a cycle. {}",
                        refusal.error
                    )));
                }
                added => drop(added?),
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Store for Beads {
    async fn describe(&self) -> Result<String> {
        self.0.get("ready", &[("limit", "1")]).await.map_err(missing_route)?;
        Ok("Beads at BEADS_URL answers".to_owned())
    }

    async fn all(&self) -> Result<Vec<Issue>> {
        self.list(None).await
    }

    async fn children(&self, id: &str) -> Result<Vec<Issue>> {
        self.list(Some(id)).await
    }

    async fn export(&self) -> Result<Vec<Issue>> {
        let mut issues = self.all().await?;
        for issue in issues.iter_mut().filter(|it| it.field("comment_count").as_u64() > Some(0)) {
            let whole = self.get_with_comments(issue.id()).await?;
            issue.set_comments(whole.comments().to_vec());
        }
        Ok(issues)
    }

    async fn get(&self, id: &str) -> Result<Issue> {
        let details = self.0.get(&format!("issues/{id}"), &[]).await;
        Ok(detailed_issue(details.map_err(missing_bead(id))?))
    }

    async fn get_with_comments(&self, id: &str) -> Result<Issue> {
        self.get_unrestored(id).await.map(detailed_issue)
    }

    async fn add_comment(&self, author: &str, id: &str, text: &str) -> Result<Value> {
        let (path, body) =
            (format!("issues/{id}/comments"), json!({"author": author, "text": text}));
        Ok(self.0.post(&path, body).await.map_err(missing_bead(id))?)
    }

    async fn create(&self, actor: &str, mut issue: Issue, depends_on: &[String]) -> Result<String> {
        let edges = depends_on.iter().map(|target| json!({"target_id": target, "type": BLOCKS}));
        issue.set("dependencies", edges.collect::<Value>());
        issue.set("actor", actor);
        let created = self.0.post("issues", issue.0.into()).await.map_err(missing_route)?;
        let id = created["id"].as_str().ok_or_else(|| unavailable("gave the new issue no id"))?;
        Ok(id.to_owned())
    }

    async fn update(&self, actor: &str, id: &str, patch: Patch) -> Result<()> {
        let Patch { mut fields, metadata, holder } = patch;
        if fields.contains_key("status") {
            self.post_action(id, "reopen", json!({"actor": actor})).await?;
        }
        let (unset, set): (Map<_, _>, Map<_, _>) =
            metadata.into_iter().partition(|(_, value)| value.is_null());
        let mut edits = Map::new();
        edits.extend((!set.is_empty()).then(|| ("set".to_owned(), set.into())));
        let unset: Vec<_> = unset.keys().collect();
        edits.extend((!unset.is_empty()).then(|| ("unset".to_owned(), json!(unset))));
        fields.extend((!edits.is_empty()).then(|| ("metadata".to_owned(), edits.into())));
        let mut body = json!({"actor": actor, "patch": fields});
        match &holder {
            Some(holder) => body["expected_assignee"] = json!(holder),
            None if fields.contains_key("assignee") => {
                body["force_assignee_transfer"] = json!(true)
            }
            None => {}
        }
        match (self.0.patch(&format!("issues/{id}"), body).await.map_err(missing_bead(id)), holder)
        {
            (Err(refusal), Some(holder)) if refusal.code == "precondition_failed" => {
                Err(not_held(id, &holder))
            }
            (patched, _) => Ok(patched.map(drop)?),
        }
    }

    async fn claim(&self, actor: &str, id: &str) -> Result<()> {
        match self.post_action(id, "claim", json!({"actor": actor})).await.map_err(BoardError::from)
        {
            Err(BoardError::Conflict(_)) => Err(not_claimable(&self.get(id).await?)),
            claimed => claimed,
        }
    }

    async fn release(&self, actor: &str, id: &str) -> Result<()> {
        match self
            .post_action(id, "release", json!({"actor": actor}))
            .await
            .map_err(BoardError::from)
        {
            Err(BoardError::Conflict(_)) => Err(not_held(id, actor)),
            released => released,
        }
    }

    async fn close(&self, actor: &str, id: &str, reason: &str, force: bool) -> Result<()> {
        Ok(self
            .post_action(id, "close", json!({"actor": actor, "reason": reason, "force": force}))
            .await?)
    }

    async fn add_dependencies(&self, actor: &str, id: &str, targets: &[String]) -> Result<()> {
        let edge = |target| json!({"issue_id": id, "depends_on_id": target, "type": BLOCKS});
        self.add_edges(actor, &targets.iter().map(edge).collect::<Vec<_>>()).await
    }

    async fn remove_dependency(&self, actor: &str, id: &str, target: &str) -> Result<()> {
        let edge = json!({"actor": actor, "issue_id": id, "depends_on_id": target});
        Ok(self.0.post("dependencies:remove", edge).await.map(drop)?)
    }

    async fn delete(&self, actor: &str, id: &str) -> Result<()> {
        let body = json!({"actor": actor, "ids": [id], "force": true});
        Ok(self.0.post("issues:delete", body).await.map(drop).map_err(missing_bead(id))?)
    }

    async fn import(&self, actor: &str, issues: Vec<Issue>) -> Result<()> {
        self.import_one_by_one(actor, &issues).await
    }

    /// Hashes the whole board: Beads has no revision number, and its event journal is off by default.
    async fn version(&self) -> Result<u64> {
        let mut hasher = DefaultHasher::new();
        self.all().await?.iter().for_each(|issue| issue.0.hash(&mut hasher));
        Ok(hasher.finish())
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_secs(2)
    }
}

/// In a reply, null means absent.
fn issue(item: Value) -> Issue {
    let Value::Object(mut fields) = item else { return Issue::default() };
    fields.retain(|_, value| !value.is_null());
    import::restore(Issue(fields))
}

/// The route for one issue gives each dependency as a whole issue.
fn detailed_issue(mut details: Value) -> Issue {
    for other in details["dependencies"].as_array_mut().into_iter().flatten() {
        *other = json!({"depends_on_id": other["id"], "type": other["dependency_type"]});
    }
    issue(details)
}

/// For a request about one bead, a 404 means that there is no such bead.
fn missing_bead(id: &str) -> impl Fn(RequestError) -> RequestError {
    move |refusal| match refusal.error {
        BoardError::NotFound(_) => RequestError { error: missing(id), ..refusal },
        _ => refusal,
    }
}

/// For any other request, a 404 means that this is not the expected server.
fn missing_route(refusal: RequestError) -> RequestError {
    match refusal.error {
        BoardError::NotFound(_) => {
            unavailable("lacks a route. Give the address of Beads 1.3, with no path")
        }
        _ => refusal,
    }
}
