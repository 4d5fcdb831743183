//! GitHub's REST API, at the address that GitHub Enterprise Server gives it.

use std::ops::RangeInclusive;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{
    Answer, Check, Issue, Problem, Pull, REPORTER, REPOSITORY, Refusal, Request, USERS, WRITER,
    World, created, not_found, ok, routes, user_id,
};

const MAX_TITLE: usize = 256;
const MAX_BODY: usize = 65_536;
const TIME: &str = "2026-05-01T09:30:00.1234567Z";

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    if let Some(job) = request.path.strip_prefix("/storage/") {
        return stored_log(world, request, job);
    }
    if !request.has_token() {
        return Err(Problem::new(401, "Bad credentials"));
    }
    let root = |name: &str| format!("/api/v3/repos/{name}");
    if world.name != REPOSITORY && request.route(&root(REPOSITORY), routes::GITHUB).is_ok() {
        return Err(Problem::new(301, "Moved Permanently"));
    }
    let route = request.route(&root(&world.name), routes::GITHUB)?;
    if request.parameter("state").is_some_and(|it| !matches!(it, "open" | "closed" | "all")) {
        return Err(invalid("state is none of open, closed and all"));
    }
    if request.header("user-agent").is_empty() {
        return Err(Problem::new(403, "Request forbidden by administrative rules"));
    }
    if !matches!(request.header("x-github-api-version"), "" | "2022-11-28") {
        return Err(Problem::new(400, "that version is not supported"));
    }
    match (request.method.as_str(), &route[..]) {
        ("GET", []) => ok(json!({
            "id": 7, "full_name": world.name, "default_branch": "main",
            "permissions": {"admin": false, "push": true, "pull": true},
        })),
        ("GET", ["collaborators", name, "permission"]) if USERS.contains(name) => {
            let (permission, role) = match *name {
                "bot" => ("write", "write"),
                WRITER => ("write", "maintain"),
                REPORTER => ("read", "triage"),
                _ => ("read", "read"),
            };
            ok(json!({"permission": permission, "role_name": role, "user": user(name)}))
        }
        (_, ["issues", rest @ ..]) => issues(world, request, rest),
        (_, ["pulls", rest @ ..]) => pulls(world, request, rest),
        ("GET", route) => checks(world, request, route),
        _ => Err(not_found()),
    }
}

fn issues(world: &mut World, request: &Request, route: &[&str]) -> Answer {
    let url = world.url.clone();
    match (request.method.as_str(), route) {
        ("GET", []) => {
            let label = request.parameter("labels");
            let listed = world.issues.iter().rev().filter(|it| request.wants_labels(&it.labels));
            let listed = listed.filter(|it| is_in_state(request, it.is_closed));
            // As if each pull request had the label too.
            let pulls =
                world.pulls.iter().filter(|it| is_in_state(request, it.is_closed)).map(|it| {
                    let mut listed = pull(&url, it);
                    listed["labels"] = json!([{"name": label.unwrap_or("any")}]);
                    listed["pull_request"] = json!({"url": listed["html_url"]});
                    listed
                });
            request.page(listed.map(|it| issue(&url, it)).chain(pulls), "")
        }
        ("GET", [number]) => ok(issue(&url, world.find_issue(number)?)),
        ("PATCH", [number]) => {
            let found = world.find_issue(number)?;
            found.is_closed = closes(request)?.unwrap_or(found.is_closed);
            ok(issue(&url, found))
        }
        ("POST", [number, "comments"]) => {
            let text = world.act_on(text(request, "body", 1..=MAX_BODY)?);
            world.find_pull(number)?.comments.push(text.clone());
            created(json!({"id": 1, "body": text}))
        }
        _ => Err(not_found()),
    }
}

fn pulls(world: &mut World, request: &Request, route: &[&str]) -> Answer {
    let url = world.url.clone();
    match (request.method.as_str(), route) {
        ("GET", []) => {
            // A branch without its owner is ignored.
            let branch = request.parameter("head").and_then(|it| it.strip_prefix("shop:"));
            let listed = world.pulls.iter().rev().filter(|it| is_in_state(request, it.is_closed));
            let listed =
                listed.filter(|it| branch.is_none_or(|name| it.branch == name)).map(|it| {
                    let mut simple = pull(&url, it);
                    simple
                        .as_object_mut()
                        .unwrap()
                        .retain(|name, _| name != "merged" && name != "merged_by");
                    simple
                });
            request.page(listed, "")
        }
        ("POST", []) => {
            let texts = [
                text(request, "head", 1..=255)?,
                text(request, "base", 1..=255)?,
                text(request, "title", 1..=MAX_TITLE)?,
                text(request, "body", 0..=MAX_BODY)?,
            ];
            let opened = world.open_pull(texts).map_err(|refusal| match refusal {
                Refusal::NoBranch => invalid("there is no such branch"),
                Refusal::NoCommits => invalid("No commits between the branches"),
                Refusal::Duplicate => invalid("A pull request already exists"),
            });
            created(pull(&url, &opened?))
        }
        ("GET", [number]) => ok(pull(&url, world.find_pull(number)?)),
        ("PATCH", [number]) => {
            if request.body.get("body").is_some() {
                world.find_pull(number)?.body = world.act_on(text(request, "body", 0..=MAX_BODY)?);
            }
            let found = world.find_pull(number)?;
            found.is_closed = closes(request)?.unwrap_or(found.is_closed);
            ok(pull(&url, found))
        }
        ("GET", [number, "reviews"]) => {
            let reviews = world.find_pull(number)?.reviews.iter().map(|it| {
                let state = if it.approves { "APPROVED" } else { "CHANGES_REQUESTED" };
                // Whoever has once had a commit merged is a contributor, which gives no right.
                json!({
                    "id": it.id, "user": user(&it.author), "body": it.body, "state": state,
                    "author_association": "CONTRIBUTOR",
                })
            });
            request.page(reviews, "")
        }
        ("GET", [number, "comments"]) => {
            let comments = world.find_pull(number)?.reviews.iter().flat_map(|review| {
                review.lines.iter().map(|(path, line, text)| {
                    json!({
                        "pull_request_review_id": review.id, "user": user(&review.author),
                        "path": path, "position": 99, "line": null, "original_line": line, "body": text,
                    })
                })
            });
            request.page(comments, "")
        }
        _ => Err(not_found()),
    }
}

fn checks(world: &World, request: &Request, route: &[&str]) -> Answer {
    let conclusion = |passes| if passes { "success" } else { "failure" };
    let jobs = |commit: &str| world.latest_checks(commit).into_iter().filter(|it| it.log.is_some());
    let job = |it: &Check| json!({"id": it.id, "name": it.name, "status": "completed", "conclusion": conclusion(it.passes)});
    match route {
        ["commits", commit, "status"] => {
            world.require_commit(commit)?;
            let statuses = world.latest_checks(commit).into_iter().filter(|it| it.log.is_none());
            let status = |it: &Check| {
                let state = conclusion(it.passes);
                json!({"id": it.id, "state": state, "context": it.name, "description": it.description})
            };
            // The OpenAPI file promises no links here, only the count.
            let mut page = request.page(statuses.map(status), "statuses")?;
            page.headers_mut().remove("link");
            Ok(page)
        }
        ["commits", _, "check-runs"] if world.is_fine_grained => {
            Err(Problem::new(403, "Resource not accessible by personal access token"))
        }
        ["commits", commit, "check-runs"] => {
            let run = |it: &Check| {
                let mut run = job(it);
                run["output"] = json!({"title": it.description, "summary": null, "text": null});
                run["check_suite"] = json!({"id": it.id + 2});
                run["app"] = json!({"slug": "github-actions"});
                run
            };
            request.page(jobs(commit).map(run), "check_runs")
        }
        // Each job is in a run of its own, whose id is one higher.
        ["actions", "runs"] => {
            let run = |it: &Check| {
                let mut run = job(&Check { id: it.id + 1, ..it.clone() });
                (run["check_suite_id"], run["event"]) = (json!(it.id + 2), json!("pull_request"));
                run["actor"] = user(it.started_by.as_deref().unwrap_or("bot"));
                run
            };
            let commit = request.parameter("head_sha").unwrap_or_default();
            request.page(jobs(commit).map(run), "workflow_runs")
        }
        ["actions", "runs", run, "jobs"] => {
            let of_run = world.checks.iter().filter(|it| (it.id + 1).to_string() == *run);
            request.page(of_run.map(job), "jobs")
        }
        ["actions", "jobs", job, "logs"] => {
            let location = format!("{}/storage/{job}", world.url);
            world.log(job).map(|_| (StatusCode::FOUND, [("location", location)]).into_response())
        }
        _ => Err(not_found()),
    }
}

/// Logs are at another company's host, which must get no token.
fn stored_log(world: &World, request: &Request, job: &str) -> Answer {
    if !request.header("authorization").is_empty() {
        return Err(Problem::new(401, "this host takes no token"));
    }
    let end = "##[error]Process completed with exit code 1.\n";
    let log = format!("{}\n{end}{}", world.log(job)?, "Post job cleanup.\n".repeat(1_000));
    Ok(log.lines().map(|line| format!("{TIME} {line}\n")).collect::<String>().into_response())
}

/// The cause is not in the `message`, but in `errors`.
fn invalid(why: &str) -> Problem {
    let errors = json!([{"code": "custom", "message": why}]);
    Problem(422, json!({"message": "Validation Failed", "documentation_url": "", "errors": errors}))
}

fn text<'a>(
    request: &'a Request,
    name: &str,
    length: RangeInclusive<usize>,
) -> Result<&'a str, Problem> {
    request.text(name, length).ok_or_else(|| invalid(&format!("{name} is missing, or too long")))
}

fn is_in_state(request: &Request, is_closed: bool) -> bool {
    let wanted = request.parameter("state").unwrap_or("open");
    wanted == "all" || wanted == state(is_closed)
}

fn closes(request: &Request) -> Result<Option<bool>, Problem> {
    match request.body["state"].as_str() {
        None => Ok(None),
        Some(name @ ("open" | "closed")) => Ok(Some(name == "closed")),
        Some(_) => Err(invalid("state is neither open nor closed")),
    }
}

fn state(is_closed: bool) -> &'static str {
    if is_closed { "closed" } else { "open" }
}

fn user(name: &str) -> Value {
    json!({"id": user_id(name), "login": name, "name": null, "type": "User"})
}

fn issue(url: &str, it: &Issue) -> Value {
    // A label is an object, which need not have a name, or else a plain text.
    let label =
        |name| if it.number.is_multiple_of(2) { json!(name) } else { json!({"name": name}) };
    json!({
        "id": it.number + 5_000, "number": it.number, "state": state(it.is_closed),
        "html_url": format!("{url}/{REPOSITORY}/issues/{}", it.number), "user": user(&it.author),
        "title": it.title, "body": Some(&it.body).filter(|body| !body.is_empty()),
        "labels": Vec::from_iter(it.labels.iter().map(label).chain([json!({"id": 1})])),
    })
}

fn pull(url: &str, it: &Pull) -> Value {
    json!({
        "id": it.number + 5_000, "number": it.number, "state": state(it.is_closed),
        "html_url": format!("{url}/{REPOSITORY}/pull/{}", it.number), "user": user("bot"),
        "title": it.title, "body": Some(&it.body).filter(|body| !body.is_empty()),
        "merged": it.merged_by.is_some(),
        "merged_at": it.merged_by.as_ref().map(|_| TIME), "merged_by": it.merged_by.as_deref().map(user),
        "head": {"ref": it.branch, "sha": it.head}, "base": {"ref": it.base, "sha": "0".repeat(40)},
    })
}
