//! GitLab's REST API, version 4.

use async_trait::async_trait;
use planck_protocol::board::PullRequestState;
use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::api::{Api, encoded};
use crate::{
    ChangeRequest, Error, FailedCheck, Forge, Issue, LineRemark, Pull, Repository, Result, User,
    found,
};

/// The lowest role that may push.
const DEVELOPER: u64 = 30;
/// What GitLab itself notes when a reviewer asks for changes.
const REQUESTED_CHANGES: &str = "requested changes";

pub struct GitLab(Api);

#[derive(Clone, Deserialize)]
struct Account {
    id: i64,
    username: String,
}

#[derive(Deserialize)]
struct Member {
    access_level: u64,
    /// Of the account.
    state: String,
    membership_state: Option<String>,
}

#[derive(Deserialize)]
struct IssueReply {
    iid: u64,
    web_url: String,
    state: String,
    author: Account,
    title: String,
    description: Option<String>,
    labels: Vec<String>,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    state: String,
    description: Option<String>,
    sha: Option<String>,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    merge_user: Option<Account>,
}

#[derive(Deserialize)]
struct Reviewer {
    user: Account,
    state: String,
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: Account,
    body: String,
    /// Whether GitLab wrote it, to record what its author did.
    system: bool,
    resolved: Option<bool>,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
    new_line: Option<u32>,
    old_line: Option<u32>,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    name: String,
    status: String,
    description: Option<String>,
    #[serde(default)]
    allow_failure: bool,
}

impl From<Account> for User {
    fn from(account: Account) -> Self {
        Self { id: account.id, name: account.username }
    }
}

impl From<MergeRequest> for Pull {
    fn from(request: MergeRequest) -> Self {
        let state = match request.state.as_str() {
            "merged" => PullRequestState::Merged,
            "closed" => PullRequestState::Closed,
            // Or `locked`, while it is being merged.
            _ => PullRequestState::Open,
        };
        Self {
            number: request.iid,
            url: request.web_url,
            state,
            head: request.sha.unwrap_or_default(),
            base: request.target_branch,
            body: request.description.unwrap_or_default(),
            merged_by: request.merge_user.map(|user| user.username),
        }
    }
}

impl GitLab {
    pub fn new(url: &Url, repository: &str, token: &str) -> Result<Self> {
        let site = url.as_str().trim_end_matches('/');
        Api::new(&format!("{site}/api/v4/projects/{}", encoded(repository)), token, "per_page")
            .map(Self)
    }

    async fn put(&self, path: &str, change: Value) -> Result<()> {
        self.0.send::<IgnoredAny>(Method::PUT, path, change).await.map(drop)
    }
}

#[async_trait]
impl Forge for GitLab {
    async fn repository(&self) -> Result<Repository> {
        let project: Value = self.0.get("").await?;
        let no_id = || Error::Refused("the forge gives the project no id".to_owned());
        let level = |source: &str| project["permissions"][source]["access_level"].as_u64();
        Ok(Repository {
            id: project["id"].as_u64().ok_or_else(no_id)?,
            default_branch: project["default_branch"].as_str().unwrap_or_default().to_owned(),
            can_push: level("project_access").max(level("group_access")) >= Some(DEVELOPER),
            can_see_access: true,
        })
    }

    async fn can_write(&self, user: &User) -> Result<bool> {
        let member = found(self.0.get::<Member>(&format!("/members/all/{}", user.id)).await)?;
        // Those who are blocked, banned or not approved yet are listed with their role too.
        Ok(member.is_some_and(|it| {
            it.access_level >= DEVELOPER
                && it.state == "active"
                && it.membership_state.as_deref() != Some("awaiting")
        }))
    }

    async fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        let path = format!("/issues?state=opened&labels={}", encoded(label));
        let mut listed: Vec<IssueReply> = self.0.list(&path, "").await?;
        // In a query, the names `Any` and `None` mean what they say.
        listed.retain(|it| it.labels.iter().any(|it| it.to_lowercase() == label.to_lowercase()));
        let issues = listed.into_iter().map(|it| Issue {
            number: it.iid,
            url: it.web_url,
            author: it.author.into(),
            title: it.title,
            body: it.description.unwrap_or_default(),
        });
        Ok(issues.collect())
    }

    /// A planner or a reporter may edit any issue.
    async fn editors(&self, issue: u64) -> Result<Vec<User>> {
        let notes: Vec<Note> = self.0.list(&format!("/issues/{issue}/notes"), "").await?;
        let is_edit = |note: &Note| {
            let edits = ["changed the description", "changed title"];
            note.system && edits.iter().any(|edit| note.body.contains(edit))
        };
        Ok(notes.into_iter().filter(is_edit).map(|note| note.author.into()).collect())
    }

    async fn close_issue(&self, number: u64) -> Result<()> {
        let path = format!("/issues/{number}");
        match self.0.get::<IssueReply>(&path).await?.state.as_str() {
            "opened" => self.put(&path, json!({"state_event": "close"})).await,
            _ => Ok(()),
        }
    }

    async fn find_pull(&self, branch: &str, _base: &str) -> Result<Option<Pull>> {
        let path = format!("/merge_requests?state=all&source_branch={}", encoded(branch));
        let all: Vec<MergeRequest> = self.0.list(&path, "").await?;
        // Anyone can open one from a fork's branch of the same name.
        let is_own = |it: &MergeRequest| it.source_project_id == Some(it.target_project_id);
        Ok(all.into_iter().find(is_own).map(Pull::from))
    }

    async fn open_pull(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<Pull> {
        let draft = json!({
            "source_branch": branch, "target_branch": base, "title": title, "description": body,
        });
        self.0.send::<MergeRequest>(Method::POST, "/merge_requests", draft).await.map(Pull::from)
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        self.0.get::<MergeRequest>(&format!("/merge_requests/{number}")).await.map(Pull::from)
    }

    async fn set_body(&self, number: u64, body: &str) -> Result<()> {
        self.put(&format!("/merge_requests/{number}"), json!({"description": body})).await
    }

    async fn close_pull(&self, number: u64) -> Result<()> {
        self.put(&format!("/merge_requests/{number}"), json!({"state_event": "close"})).await
    }

    async fn comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("/merge_requests/{number}/notes");
        self.0.send::<IgnoredAny>(Method::POST, &path, json!({"body": body})).await.map(drop)
    }

    /// GitLab keeps no review as a whole. So a request is its note in the timeline, with the
    /// unresolved comments that its author has made since their request before.
    async fn change_requests(&self, number: u64) -> Result<Vec<ChangeRequest>> {
        let path = format!("/merge_requests/{number}");
        let mut reviewers: Vec<Reviewer> = self.0.list(&format!("{path}/reviewers"), "").await?;
        reviewers.retain(|it| it.state == "requested_changes");
        if reviewers.is_empty() {
            return Ok(Vec::new());
        }
        let threads: Vec<Discussion> = self.0.list(&format!("{path}/discussions"), "").await?;
        let mut notes: Vec<_> = threads.into_iter().flat_map(|thread| thread.notes).collect();
        notes.sort_by_key(|note| note.id);
        Ok(reviewers.into_iter().filter_map(|it| change_request(it.user, &notes)).collect())
    }

    async fn failed_checks(&self, commit: &str) -> Result<Vec<FailedCheck>> {
        let path = format!("/repository/commits/{}/statuses", encoded(commit));
        let mut statuses: Vec<Status> = self.0.list(&path, "").await?;
        // A commit can have several pipelines, of which the last counts.
        statuses.sort_by(|a, b| (&a.name, b.id).cmp(&(&b.name, a.id)));
        statuses.dedup_by(|later, first| later.name == first.name);
        statuses.retain(|it| it.status == "failed" && !it.allow_failure);
        let check = |it: Status| FailedCheck {
            name: it.name,
            description: it.description.unwrap_or_default(),
            job: Some(it.id),
        };
        Ok(statuses.into_iter().map(check).collect())
    }

    /// A status that another service has posted is no job, and has no log.
    async fn log(&self, job: u64) -> Result<String> {
        Ok(found(self.0.tail(&format!("/jobs/{job}/trace")).await)?.unwrap_or_default())
    }
}

fn change_request(author: Account, notes: &[Note]) -> Option<ChangeRequest> {
    let own = || notes.iter().filter(|note| note.author.id == author.id);
    let mut requests = own().rev().filter(|it| it.system && it.body == REQUESTED_CHANGES);
    let (id, since) = (requests.next()?.id, requests.next().map_or(0, |it| it.id));
    let (mut said, mut lines) = (Vec::new(), Vec::new());
    for note in own().filter(|it| it.id > since && !it.system && it.resolved != Some(true)) {
        match &note.position {
            Some(Position { new_path: Some(path), new_line, old_line }) => lines.push(LineRemark {
                path: path.clone(),
                line: new_line.or(*old_line),
                text: note.body.clone(),
            }),
            _ => said.push(note.body.as_str()),
        }
    }
    let body = said.join("\n\n");
    Some(ChangeRequest { id, author: author.into(), is_official: false, body, lines })
}
