//! GitHub, GitLab and Gitea behind one trait. This crate is internal to Planck.
//!
//! It speaks the forges' HTTP APIs, and knows nothing of cards or of git. All text that it returns
//! was written by other people.
#![warn(missing_docs)]

mod api;
mod gitea;
mod github;
mod gitlab;
mod hub;
pub mod text;

use std::time::Duration;

use async_trait::async_trait;
use planck_protocol::board::PullRequestState;
use planck_protocol::forge::ForgeKind;
use reqwest::Url;
use serde::{Deserialize, Serialize};

/// The result of a request to a forge.
pub type Result<T> = std::result::Result<T, Error>;

/// One repository on a forge. On GitLab, a pull request is a merge request.
#[async_trait]
pub trait Forge: Send + Sync {
    /// What the token may do there.
    async fn repository(&self) -> Result<Repository>;
    /// Whether this user may push. If the forge will not say, the answer is no.
    async fn can_write(&self, user: &User) -> Result<bool>;

    /// The open issues that have this label.
    async fn issues(&self, label: &str) -> Result<Vec<Issue>>;
    /// Those who have changed an issue's text, on a forge where that needs no write access.
    async fn editors(&self, _issue: u64) -> Result<Vec<User>> {
        Ok(Vec::new())
    }
    /// Closes an issue, unless it is closed.
    async fn close_issue(&self, number: u64) -> Result<()>;

    /// The pull request from this branch of the repository itself, whatever its state.
    async fn find_pull(&self, branch: &str, base: &str) -> Result<Option<Pull>>;
    /// Opens a pull request. After a failure it may be open all the same, so look for it first.
    async fn open_pull(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<Pull>;
    /// Reads a pull request.
    async fn pull(&self, number: u64) -> Result<Pull>;
    /// Replaces a pull request's text.
    async fn set_body(&self, number: u64, body: &str) -> Result<()>;
    /// Closes a pull request without merging it.
    async fn close_pull(&self, number: u64) -> Result<()>;
    /// Adds a comment to a pull request.
    async fn comment(&self, number: u64, body: &str) -> Result<()>;
    /// The requests for changes that their authors have not withdrawn, whoever those are.
    async fn change_requests(&self, number: u64) -> Result<Vec<ChangeRequest>>;

    /// The checks whose latest run on this commit has failed.
    async fn failed_checks(&self, commit: &str) -> Result<Vec<FailedCheck>>;
    /// The end of a job's log.
    async fn log(&self, _job: u64) -> Result<String> {
        Ok(String::new())
    }
}

/// The client of `repository`, such as `owner/name`, on the forge whose pages are at `url`.
pub fn connect(
    kind: ForgeKind,
    url: &Url,
    repository: &str,
    token: &str,
) -> Result<Box<dyn Forge>> {
    Ok(match kind {
        ForgeKind::Github => Box::new(github::GitHub::new(url, repository, token)?),
        ForgeKind::Gitlab => Box::new(gitlab::GitLab::new(url, repository, token)?),
        ForgeKind::Gitea => Box::new(gitea::Gitea::new(url, repository, token)?),
    })
}

/// A repository, as the token sees it.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The forge's number for it, which outlasts a change of its name or its owner.
    pub id: u64,
    /// The branch that pull requests usually go into.
    pub default_branch: String,
    /// Whether the token's account may push.
    pub can_push: bool,
    /// Whether it may ask who else can.
    pub can_see_access: bool,
}

/// An account.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct User {
    /// The forge's number for it. Gitea gives a deleted one a negative number.
    pub id: i64,
    /// Its name.
    #[serde(rename = "login")]
    pub name: String,
}

/// An open issue.
#[derive(Clone, Debug, PartialEq)]
pub struct Issue {
    /// Its number in the repository.
    pub number: u64,
    /// Its page.
    pub url: String,
    /// Who opened it.
    pub author: User,
    /// One line.
    pub title: String,
    /// Markdown.
    pub body: String,
}

/// A pull request.
#[derive(Clone, Debug)]
pub struct Pull {
    /// Its number in the repository.
    pub number: u64,
    /// Its page.
    pub url: String,
    /// What has become of it.
    pub state: PullRequestState,
    /// Its last commit. For a moment after a push, this may still be the one before.
    pub head: String,
    /// The branch that it goes into.
    pub base: String,
    /// Markdown.
    pub body: String,
    /// Who merged it.
    pub merged_by: Option<String>,
}

/// A review that asks for changes.
#[derive(Clone, Debug)]
pub struct ChangeRequest {
    /// Unique in its pull request.
    pub id: u64,
    /// Who asks.
    pub author: User,
    /// Whether the forge counts it towards a merge. That usually means write access, but not always.
    pub is_official: bool,
    /// What they say of the whole.
    pub body: String,
    /// What they say of single lines.
    pub lines: Vec<LineRemark>,
}

/// A comment on a line of a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineRemark {
    /// The file, from the top of the repository.
    pub path: String,
    /// From 1. None for a comment on the whole file.
    pub line: Option<u32>,
    /// The comment.
    pub text: String,
}

/// A check of the forge's CI that has failed.
#[derive(Clone, Debug)]
pub struct FailedCheck {
    /// Its name.
    pub name: String,
    /// What it says of the failure.
    pub description: String,
    /// For [`Forge::log`], if the forge may have a log of it.
    pub job: Option<u64>,
}

/// Why a request failed. Its text never holds the token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The forge cannot be reached, or has failed. A later try may succeed.
    #[error("{0}")]
    Unavailable(String),
    /// The token has made too many requests, and must wait for so long.
    #[error("the forge's rate limit is reached; try again in {} seconds", .0.as_secs())]
    RateLimited(Duration),
    /// The token may not do that.
    #[error("{0}")]
    Forbidden(String),
    /// There is no such thing, or the token may not see it.
    #[error("{0}")]
    NotFound(String),
    /// The token or the request is wrong, or the reply cannot be used.
    #[error("{0}")]
    Refused(String),
}

/// None in place of [`Error::NotFound`].
fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}
