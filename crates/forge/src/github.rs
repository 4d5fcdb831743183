//! GitHub's REST API, in its version 2022-11-28.

use async_trait::async_trait;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Api, encoded};
use crate::hub::{Hub, PullReply, RepositoryReply};
use crate::{
    ChangeRequest, Error, FailedCheck, Forge, Issue, LineRemark, Pull, Repository, Result, User,
};

/// Starts the line with which Actions ends a step that has failed.
const ERROR_MARK: &str = "##[error]";
/// The app whose check runs are the jobs of Actions.
const ACTIONS: &str = "github-actions";

pub struct GitHub(Hub);

#[derive(Deserialize)]
struct ReviewComment {
    pull_request_review_id: Option<u64>,
    path: String,
    /// None once the line has changed.
    line: Option<u32>,
    original_line: Option<u32>,
    body: String,
}

/// A check run, a workflow run or a job of Actions.
#[derive(Deserialize)]
struct Run {
    id: u64,
    name: Option<String>,
    conclusion: Option<String>,
    #[serde(default)]
    output: Value,
    #[serde(default)]
    app: Value,
    /// Of a check run.
    #[serde(default)]
    check_suite: Value,
    /// Of a workflow run, as are the next two.
    check_suite_id: Option<u64>,
    event: Option<String>,
    #[serde(default)]
    actor: Value,
}

impl GitHub {
    pub fn new(url: &Url, repository: &str, token: &str) -> Result<Self> {
        let root = match url.host_str().unwrap_or_default() {
            host if host == "github.com" || host.ends_with(".ghe.com") => {
                format!("https://api.{host}")
            }
            _ => format!("{}/api/v3", url.as_str().trim_end_matches('/')),
        };
        let api = Api::new(&format!("{root}/repos/{repository}"), token, "per_page")?
            .with_header("accept", "application/vnd.github+json")
            .with_header("x-github-api-version", "2022-11-28");
        Ok(Self(Hub::new(api, repository)))
    }

    async fn failed_runs(&self, path: &str, field: &str) -> Result<Vec<Run>> {
        let mut runs: Vec<Run> = self.0.api.list(path, field).await?;
        runs.retain(|run| matches!(run.conclusion.as_deref(), Some("failure" | "timed_out")));
        Ok(runs)
    }

    /// Anyone can have workflows run on a commit, by opening a pull request of their own with it.
    async fn is_strangers(&self, workflow: &Run) -> Result<bool> {
        let is_trusted =
            workflow.event.as_deref() == Some("push") || workflow.actor["type"] == "Bot";
        let actor = User::deserialize(&workflow.actor).unwrap_or_default();
        Ok(!is_trusted && !self.0.can_write(&actor).await?)
    }

    /// Takes out the check runs of the workflows that strangers have started.
    async fn without_strangers(&self, mut runs: Vec<Run>, commit: &str) -> Result<Vec<Run>> {
        if runs.iter().all(|run| run.app["slug"] != ACTIONS) {
            return Ok(runs);
        }
        // A job can have failed while the rest of its workflow still runs.
        for workflow in self.0.api.list::<Run>(&workflows_on(commit), "/workflow_runs").await? {
            let Some(suite) = workflow.check_suite_id else { continue };
            let is_its = |run: &Run| run.check_suite["id"] == suite;
            if runs.iter().any(is_its) && self.is_strangers(&workflow).await? {
                runs.retain(|run| !is_its(run));
            }
        }
        Ok(runs)
    }

    /// For a fine-grained token, which may be allowed to read Actions and not check runs.
    async fn failed_jobs(&self, commit: &str) -> Result<Vec<Run>> {
        let mut jobs = Vec::new();
        for workflow in self.failed_runs(&workflows_on(commit), "/workflow_runs").await? {
            if !self.is_strangers(&workflow).await? {
                let path = format!("/actions/runs/{}/jobs", workflow.id);
                jobs.extend(self.failed_runs(&path, "/jobs").await?);
            }
        }
        Ok(jobs)
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn repository(&self) -> Result<Repository> {
        let RepositoryReply { id, default_branch, permissions } = self.0.api.get("").await?;
        Ok(Repository {
            id,
            default_branch,
            can_push: permissions.push,
            can_see_access: permissions.push,
        })
    }

    async fn can_write(&self, user: &User) -> Result<bool> {
        self.0.can_write(user).await
    }

    async fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        self.0.issues(label, "").await
    }

    async fn close_issue(&self, number: u64) -> Result<()> {
        self.0.close_issue(number).await
    }

    async fn find_pull(&self, branch: &str, _base: &str) -> Result<Option<Pull>> {
        let head = encoded(&format!("{}:{branch}", self.0.owner));
        let path = format!("/pulls?state=all&head={head}");
        Ok(self.0.api.get::<Vec<PullReply>>(&path).await?.into_iter().next().map(Pull::from))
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
        let reviews = self.0.standing_reviews(number, "CHANGES_REQUESTED").await?;
        if reviews.is_empty() {
            return Ok(Vec::new());
        }
        let comments: Vec<ReviewComment> =
            self.0.api.list(&format!("/pulls/{number}/comments"), "").await?;
        let requests = reviews.into_iter().map(|review| {
            let own = comments.iter().filter(|it| it.pull_request_review_id == Some(review.id));
            let lines = own.map(|it| LineRemark {
                path: it.path.clone(),
                line: it.line.or(it.original_line),
                text: it.body.clone(),
            });
            ChangeRequest {
                id: review.id,
                lines: lines.collect(),
                author: review.user.unwrap_or_default(),
                is_official: false,
                body: review.body.unwrap_or_default(),
            }
        });
        Ok(requests.collect())
    }

    async fn failed_checks(&self, commit: &str) -> Result<Vec<FailedCheck>> {
        let path = format!("/commits/{}/check-runs", encoded(commit));
        let (runs, are_jobs) = match self.failed_runs(&path, "/check_runs").await {
            Err(Error::Forbidden(_)) => (self.failed_jobs(commit).await?, true),
            runs => (self.without_strangers(runs?, commit).await?, false),
        };
        let checks = runs.into_iter().map(|run| {
            let said = ["title", "summary", "text"].map(|field| run.output[field].as_str());
            FailedCheck {
                description: Vec::from_iter(said.into_iter().flatten()).join("\n"),
                // A job of Actions has the id of its check run.
                job: (are_jobs || run.app["slug"] == ACTIONS).then_some(run.id),
                name: run.name.unwrap_or_default(),
            }
        });
        Ok(checks.chain(self.0.failed_statuses(commit).await?).collect())
    }

    async fn log(&self, job: u64) -> Result<String> {
        let log = self.0.api.tail(&format!("/actions/jobs/{job}/logs")).await?;
        let mut lines: Vec<_> = log.lines().map(without_time).collect();
        // What follows the failure is the runner tidying up.
        if let Some(last) = lines.iter().rposition(|line| line.starts_with(ERROR_MARK)) {
            lines.truncate(last + 1);
        }
        Ok(lines.join("\n"))
    }
}

fn workflows_on(commit: &str) -> String {
    format!("/actions/runs?head_sha={}", encoded(commit))
}

/// Each line of a log starts with a time, such as `2026-05-01T09:30:00.1234567Z`.
fn without_time(line: &str) -> &str {
    let is_time = |word: &str| word.ends_with('Z') && word.as_bytes().get(10) == Some(&b'T');
    line.split_once(' ').filter(|(first, _)| is_time(first)).map_or(line, |(_, rest)| rest)
}
