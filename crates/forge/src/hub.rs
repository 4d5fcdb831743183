//! The part of GitHub's API that Gitea has copied.

use planck_protocol::board::PullRequestState;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::api::{Api, encoded};
use crate::{Error, FailedCheck, Issue, Pull, Result, User};

pub struct Hub {
    pub api: Api,
    /// The user or organisation that has the repository.
    pub owner: String,
}

#[derive(Deserialize)]
pub struct RepositoryReply {
    pub id: u64,
    pub default_branch: String,
    #[serde(default)]
    pub permissions: Permissions,
}

#[derive(Default, Deserialize)]
pub struct Permissions {
    pub admin: bool,
    pub push: bool,
}

#[derive(Deserialize)]
struct IssueReply {
    number: u64,
    html_url: String,
    state: String,
    /// None for an account that has been deleted.
    user: Option<User>,
    title: String,
    body: Option<String>,
    /// On GitHub each is a name, or an object that may have one.
    labels: Vec<Value>,
    /// Both forges count pull requests among the issues.
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct PullReply {
    number: u64,
    html_url: String,
    state: String,
    body: Option<String>,
    merged_at: Option<String>,
    merged_by: Option<User>,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize)]
struct Branch {
    sha: String,
    #[serde(rename = "ref")]
    name: String,
}

#[derive(Deserialize)]
pub struct Review {
    pub id: u64,
    pub user: Option<User>,
    pub state: String,
    pub body: Option<String>,
    /// Only Gitea has these two.
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    pub official: bool,
}

#[derive(Deserialize)]
struct Status {
    #[serde(alias = "status")]
    state: String,
    context: String,
    description: Option<String>,
}

impl From<PullReply> for Pull {
    fn from(reply: PullReply) -> Self {
        let state = match (reply.state.as_str(), reply.merged_at) {
            ("open", _) => PullRequestState::Open,
            (_, Some(_)) => PullRequestState::Merged,
            (_, None) => PullRequestState::Closed,
        };
        Self {
            number: reply.number,
            url: reply.html_url,
            state,
            head: reply.head.sha,
            base: reply.base.name,
            body: reply.body.unwrap_or_default(),
            merged_by: reply.merged_by.map(|user| user.name),
        }
    }
}

impl Hub {
    pub fn new(api: Api, repository: &str) -> Self {
        Self { api, owner: repository.split('/').next().unwrap_or_default().to_owned() }
    }

    pub async fn can_write(&self, user: &User) -> Result<bool> {
        if user.name.is_empty() {
            return Ok(false);
        }
        let path = format!("/collaborators/{}/permission", encoded(&user.name));
        match self.api.get::<Value>(&path).await {
            Ok(it) => Ok(matches!(it["permission"].as_str(), Some("write" | "admin" | "owner"))),
            Err(Error::NotFound(_)) => Ok(false),
            Err(Error::Forbidden(_)) => Ok(user.name.eq_ignore_ascii_case(&self.owner)),
            Err(error) => Err(error),
        }
    }

    pub async fn issues(&self, label: &str, more_query: &str) -> Result<Vec<Issue>> {
        let path = format!("/issues?state=open&labels={}{more_query}", encoded(label));
        let listed: Vec<IssueReply> = self.api.list(&path, "").await?;
        // Gitea lists every issue if no label has that name.
        let is_wanted = |issue: &IssueReply| {
            let mut names =
                issue.labels.iter().filter_map(|it| it.as_str().or(it["name"].as_str()));
            issue.pull_request.is_none()
                && names.any(|it| it.to_lowercase() == label.to_lowercase())
        };
        let issues = listed.into_iter().filter(is_wanted).map(|it| Issue {
            number: it.number,
            url: it.html_url,
            author: it.user.unwrap_or_default(),
            title: it.title,
            body: it.body.unwrap_or_default(),
        });
        Ok(issues.collect())
    }

    pub async fn close_issue(&self, number: u64) -> Result<()> {
        let path = format!("/issues/{number}");
        match self.api.get::<IssueReply>(&path).await?.state.as_str() {
            "open" => self.patch(&path, json!({"state": "closed"})).await,
            _ => Ok(()),
        }
    }

    pub async fn open_pull(&self, head: &str, base: &str, title: &str, body: &str) -> Result<Pull> {
        let draft = json!({"head": head, "base": base, "title": title, "body": body});
        self.api.send::<PullReply>(Method::POST, "/pulls", draft).await.map(Pull::from)
    }

    pub async fn pull(&self, number: u64) -> Result<Pull> {
        self.api.get::<PullReply>(&format!("/pulls/{number}")).await.map(Pull::from)
    }

    pub async fn patch(&self, path: &str, change: Value) -> Result<()> {
        self.api.send::<IgnoredAny>(Method::PATCH, path, change).await.map(drop)
    }

    pub async fn comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("/issues/{number}/comments");
        self.api.send::<IgnoredAny>(Method::POST, &path, json!({"body": body})).await.map(drop)
    }

    /// The reviews in `state` that have not been dismissed, and whose author has not approved since.
    pub async fn standing_reviews(&self, number: u64, state: &str) -> Result<Vec<Review>> {
        let mut standing: Vec<Review> = Vec::new();
        for review in self.api.list::<Review>(&format!("/pulls/{number}/reviews"), "").await? {
            if review.state == "APPROVED" {
                standing.retain(|earlier| earlier.user != review.user);
            } else if review.state == state && !review.dismissed {
                standing.push(review);
            }
        }
        Ok(standing)
    }

    pub async fn failed_statuses(&self, commit: &str) -> Result<Vec<FailedCheck>> {
        let path = format!("/commits/{}/status", encoded(commit));
        let statuses: Vec<Status> = self.api.list(&path, "/statuses").await?;
        let failed = statuses.into_iter().filter(|it| matches!(&*it.state, "failure" | "error"));
        let check = |it: Status| FailedCheck {
            name: it.context,
            description: it.description.unwrap_or_default(),
            job: None,
        };
        Ok(failed.map(check).collect())
    }
}
