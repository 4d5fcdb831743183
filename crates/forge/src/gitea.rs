//! The API of Gitea, and of Forgejo.

use async_trait::async_trait;
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use crate::api::{Api, encoded};
use crate::hub::{Hub, PullReply, RepositoryReply};
use crate::{
    ChangeRequest, FailedCheck, Forge, Issue, LineRemark, Pull, Repository, Result, User, found,
};

pub struct Gitea(Hub);

/// Despite their names, the positions are numbers of lines: in the new file, or else in the old.
#[derive(Deserialize)]
struct ReviewComment {
    path: String,
    position: u32,
    original_position: u32,
    body: String,
}

impl Gitea {
    pub fn new(url: &Url, repository: &str, token: &str) -> Result<Self> {
        let root = format!("{}/api/v1/repos/{repository}", url.as_str().trim_end_matches('/'));
        Ok(Self(Hub::new(Api::new(&root, token, "limit")?, repository)))
    }
}

#[async_trait]
impl Forge for Gitea {
    async fn repository(&self) -> Result<Repository> {
        let RepositoryReply { id, default_branch, permissions } = self.0.api.get("").await?;
        Ok(Repository {
            id,
            default_branch,
            can_push: permissions.push,
            can_see_access: permissions.admin,
        })
    }

    async fn can_write(&self, user: &User) -> Result<bool> {
        self.0.can_write(user).await
    }

    async fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        self.0.issues(label, "&type=issues").await
    }

    async fn close_issue(&self, number: u64) -> Result<()> {
        self.0.close_issue(number).await
    }

    async fn find_pull(&self, branch: &str, base: &str) -> Result<Option<Pull>> {
        let path = format!("/pulls/{}/{}", encoded(base), encoded(branch));
        Ok(found(self.0.api.get::<PullReply>(&path).await)?.map(Pull::from))
    }

    async fn open_pull(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<Pull> {
        self.0.open_pull(branch, base, title, body).await
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        self.0.pull(number).await
    }

    async fn set_body(&self, number: u64, body: &str) -> Result<()> {
        self.0.patch(&format!("/pulls/{number}"), json!({"body": body})).await
    }

    async fn close_pull(&self, number: u64) -> Result<()> {
        self.0.patch(&format!("/pulls/{number}"), json!({"state": "closed"})).await
    }

    async fn comment(&self, number: u64, body: &str) -> Result<()> {
        self.0.comment(number, body).await
    }

    async fn change_requests(&self, number: u64) -> Result<Vec<ChangeRequest>> {
        let mut requests = Vec::new();
        for review in self.0.standing_reviews(number, "REQUEST_CHANGES").await? {
            let path = format!("/pulls/{number}/reviews/{}/comments", review.id);
            let comments: Option<Vec<ReviewComment>> = self.0.api.get(&path).await?;
            let lines = comments.into_iter().flatten().map(|it| LineRemark {
                path: it.path,
                line: [it.position, it.original_position].into_iter().find(|line| *line > 0),
                text: it.body,
            });
            requests.push(ChangeRequest {
                id: review.id,
                author: review.user.unwrap_or_default(),
                is_official: review.official,
                body: review.body.unwrap_or_default(),
                lines: lines.collect(),
            });
        }
        Ok(requests)
    }

    async fn failed_checks(&self, commit: &str) -> Result<Vec<FailedCheck>> {
        self.0.failed_statuses(commit).await
    }
}
