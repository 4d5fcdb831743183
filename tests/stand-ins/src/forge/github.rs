//! GitHub's REST API, at the address that GitHub Enterprise Server gives it.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{
    Answer, Check, Issue, Problem, Pull, REPORTER, REPOSITORY, Request, STRANGER, USERS, World,
    created, not_found, ok, user_id,
};

const MAX_TITLE: usize = 256;
const MAX_BODY: usize = 65_536;
const TIME: &str = "2026-05-01T09:30:00.1234567Z";

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    if let Some(job) = request.path.strip_prefix("/storage/") {
        return stored_log(world, request, job);
    }
    let route = request.route(&format!("/api/v3/repos/{}", world.name))?;
    if request.header("user-agent").is_empty() {
        return Err(Problem(403, "Request forbidden by administrative rules".into()));
    }
    if !matches!(request.header("x-github-api-version"), "" | "2022-11-28") {
        return Err(Problem(400, "that version is not supported".into()));
    }
    match (request.method.as_str(), &route[..]) {
        ("GET", []) => ok(json!({
            "id": 7, "full_name": world.name, "default_branch": "main",
            "permissions": {"admin": false, "push": true, "pull": true},
        })),
        ("GET", ["collaborators", name, "permission"]) if USERS.contains(name) => {
            let permission = if [REPORTER, STRANGER].contains(name) { "read" } else { "write" };
            ok(json!({"permission": permission, "role_name": permission, "user": user(name)}))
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
            request.takes(&["state", "labels"])?;
            let label = request.parameter("labels");
            let has_label = |it: &&Issue| label.is_none_or(|name| it.labels.contains(&name.into()));
            let listed = world.issues.iter().rev().filter(has_label);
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
            request.takes(&["state"])?;
            let found = world.find_issue(number)?;
            found.is_closed = closes(request)?.unwrap_or(found.is_closed);
            ok(issue(&url, found))
        }
        ("POST", [number, "comments"]) => {
            request.takes(&["body"])?;
            let text = world.act_on(request.text("body", MAX_BODY)?);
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
            request.takes(&["state", "head", "base"])?;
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
            request.takes(&["head", "base", "title", "body"])?;
            let (head, base) = (request.text("head", 255)?, request.text("base", 255)?);
            let (title, body) =
                (request.text("title", MAX_TITLE)?, request.text("body", MAX_BODY)?);
            created(pull(&url, &world.open_pull([head, base, title, body], 422)?))
        }
        ("GET", [number]) => ok(pull(&url, world.find_pull(number)?)),
        ("PATCH", [number]) => {
            request.takes(&["body", "state"])?;
            if request.body.get("body").is_some() {
                world.find_pull(number)?.body = world.act_on(request.text("body", MAX_BODY)?);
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
            let statuses = world.latest_checks(commit).into_iter().filter(|it| it.log.is_none());
            let status = |it: &Check| {
                let state = conclusion(it.passes);
                json!({"id": it.id, "state": state, "context": it.name, "description": it.description})
            };
            request.page(statuses.map(status), "statuses")
        }
        ["commits", _, "check-runs"] if world.is_fine_grained => {
            Err(Problem(403, "Resource not accessible by personal access token".into()))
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
            request.takes(&["head_sha"])?;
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
        return Err(Problem(401, "this host takes no token".into()));
    }
    let end = "##[error]Process completed with exit code 1.\n";
    let log = format!("{}\n{end}{}", world.log(job)?, "Post job cleanup.\n".repeat(1_000));
    Ok(log.lines().map(|line| format!("{TIME} {line}\n")).collect::<String>().into_response())
}

fn is_in_state(request: &Request, is_closed: bool) -> bool {
    let wanted = request.parameter("state").unwrap_or("open");
    wanted == "all" || wanted == state(is_closed)
}

fn closes(request: &Request) -> Result<Option<bool>, Problem> {
    match request.body["state"].as_str() {
        None => Ok(None),
        Some(name @ ("open" | "closed")) => Ok(Some(name == "closed")),
        Some(_) => Err(Problem(422, "Validation Failed".into())),
    }
}

fn state(is_closed: bool) -> &'static str {
    if is_closed { "closed" } else { "open" }
}

fn user(name: &str) -> Value {
    json!({"id": user_id(name), "login": name, "name": null, "type": "User"})
}

fn issue(url: &str, it: &Issue) -> Value {
    json!({
        "id": it.number + 5_000, "number": it.number, "state": state(it.is_closed),
        "html_url": format!("{url}/{REPOSITORY}/issues/{}", it.number), "user": user(&it.author),
        "title": it.title, "body": Some(&it.body).filter(|body| !body.is_empty()),
        "labels": Vec::from_iter(it.labels.iter().map(|name| json!({"name": name}))),
    })
}

fn pull(url: &str, it: &Pull) -> Value {
    json!({
        "id": it.number + 5_000, "number": it.number, "state": state(it.is_closed),
        "html_url": format!("{url}/{REPOSITORY}/pull/{}", it.number), "user": user("bot"),
        "title": it.title, "body": it.body, "merged": it.merged_by.is_some(),
        "merged_at": it.merged_by.as_ref().map(|_| TIME), "merged_by": it.merged_by.as_deref().map(user),
        "head": {"ref": it.branch, "sha": it.head}, "base": {"ref": it.base, "sha": "0".repeat(40)},
    })
}
