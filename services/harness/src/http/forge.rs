//! The forge: pull requests, and issues that wait for a person.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::Error;
use planck_headless::unstable::{Backend, ForgeStatus, Published};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiResult, Body};
use super::sessions::run_detached;

#[derive(Serialize, ToSchema)]
struct ForgeOverview {
    /// `GitHub`, `GitLab` or `Gitea`. Null if no forge can be used.
    forge: Option<String>,
    /// The repository's page.
    url: Option<String>,
    /// Why the forge cannot be used, or why the last poll failed.
    problem: Option<String>,
    pull_requests: Vec<OpenPullRequest>,
    /// Labelled issues by people without write access.
    issues: Vec<StrangersIssue>,
}

#[derive(Serialize, ToSchema)]
struct OpenPullRequest {
    number: u64,
    url: String,
    /// The ids of its beads.
    beads: Vec<String>,
    /// What it waits for, in words.
    state: String,
    /// Whether its beads have changes that are ready to be pushed.
    needs_push: bool,
}

#[derive(Serialize, ToSchema)]
struct StrangersIssue {
    number: u64,
    url: String,
    author: String,
    title: String,
    body: String,
    /// Changes with the text.
    digest: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PublishRequest {
    /// The beads to take. With none, all but those that need a person's decision.
    #[serde(default)]
    ids: Vec<String>,
    /// For each id, the `commit` that the plan gave. If a card has another by now, the answer is 409.
    #[serde(default)]
    commits: HashMap<String, String>,
    /// Whether each bead gets a pull request of its own.
    #[serde(default)]
    each: bool,
}

#[derive(Serialize, ToSchema)]
struct PullRequests {
    message: String,
    /// The pull requests that now have the work.
    urls: Vec<String>,
}

#[derive(Deserialize, ToSchema)]
struct IssueDecision {
    /// Whether it becomes a card.
    accept: bool,
    /// That of the issue as it was read. Accepting needs it.
    digest: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct IssueDecided {
    message: String,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(show_forge))
        .routes(routes!(poll_forge))
        .routes(routes!(decide_issue))
        .routes(routes!(open_pull_requests))
}

/// Show the forge, and what waited there at the last poll.
#[utoipa::path(get, path = "/api/forge", responses((status = OK, body = ForgeOverview)))]
async fn show_forge(State(planck): State<Backend>) -> ApiResult<ForgeOverview> {
    planck.reload().await;
    let ForgeStatus { forge, url, problem, pulls, issues, .. } = planck.forge().status().await?;
    let pulls = pulls.into_iter().map(|it| OpenPullRequest {
        number: it.number,
        url: it.url,
        beads: it.cards,
        state: it.state,
        needs_push: it.needs_push,
    });
    let issues = issues.into_iter().map(|it| StrangersIssue {
        digest: it.digest(),
        number: it.number,
        url: it.url,
        author: it.author,
        title: it.title,
        body: it.body,
    });
    let (pull_requests, issues) = (pulls.collect(), issues.collect());
    Ok(Json(ForgeOverview { forge, url, problem, pull_requests, issues }))
}

/// Poll the forge now.
#[utoipa::path(post, path = "/api/forge/poll", responses((status = OK, body = ForgeOverview)))]
async fn poll_forge(State(planck): State<Backend>) -> ApiResult<ForgeOverview> {
    let forge = planck.forge();
    run_detached(async move { forge.catch_up(true).await }).await?;
    show_forge(State(planck)).await
}

/// Make a card of an issue that waits, or decline it. 409 if its digest is another by now.
#[utoipa::path(
    post,
    path = "/api/forge/issues/{number}",
    params(("number" = u64, Path)),
    request_body = IssueDecision,
    responses((status = OK, body = IssueDecided)),
)]
async fn decide_issue(
    State(planck): State<Backend>,
    Path(number): Path<u64>,
    Body(IssueDecision { accept, digest }): Body<IssueDecision>,
) -> ApiResult<IssueDecided> {
    let message = run_detached(async move {
        let missing = || Error::Invalid("give the `digest` of the issue as you read it".to_owned());
        let accepted = accept.then(|| digest.as_deref().ok_or_else(missing)).transpose()?;
        planck.forge().decide_issue(number, accepted).await
    });
    Ok(Json(IssueDecided { message: message.await? }))
}

/// Check landed work on the forge's branch, push it, and open or update its pull requests.
#[utoipa::path(
    post,
    path = "/api/autopilot/pr",
    request_body = Option<PublishRequest>,
    responses((status = OK, body = PullRequests)),
)]
async fn open_pull_requests(
    State(planck): State<Backend>,
    Body(PublishRequest { ids, commits, each }): Body<PublishRequest>,
) -> ApiResult<PullRequests> {
    planck.require_seen(&commits).await?;
    let published = run_detached(async move { planck.forge().publish(&ids, each).await });
    let Published { message, urls, .. } = published.await?;
    Ok(Json(PullRequests { message, urls }))
}
