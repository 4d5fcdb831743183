//! GitLab's REST API.

use std::ops::RangeInclusive;

use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{
    AWAITING, Answer, BLOCKED, Check, Issue, PAGE_SIZE, Problem, Pull, REPORTER, REPOSITORY,
    Refusal, Request, Review, STRANGER, USERS, World, created, not_found, ok, routes, user_id,
};

const PROJECT_ID: u64 = 7;
const MAX_TITLE: usize = 255;
const MAX_BODY: usize = 1_000_000;

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    if !request.has_token() {
        return Err(Problem::new(401, "401 Unauthorized"));
    }
    let root = format!("/api/v4/projects/{}", world.name.replace('/', "%2F"));
    let route = request.route(&root, routes::GITLAB)?;
    match (request.method.as_str(), &route[..]) {
        ("GET", []) => ok(json!({
            "id": PROJECT_ID, "default_branch": "main",
            "permissions": {"project_access": null, "group_access": {"access_level": 30}},
        })),
        ("GET", ["members", "all", id]) => {
            match USERS.into_iter().find(|name| user_id(name).to_string() == *id) {
                None | Some(STRANGER) => Err(not_found()),
                Some(name) => ok(member(name)),
            }
        }
        (_, ["issues", rest @ ..]) => issues(world, request, rest),
        (_, ["merge_requests", rest @ ..]) => merge_requests(world, request, rest),
        ("GET", ["repository", "commits", commit, "statuses"]) => {
            world.require_commit(commit)?;
            let status = |it: &Check| {
                json!({
                    "id": it.id, "sha": it.commit, "name": it.name, "description": it.description,
                    "status": if it.passes { "success" } else { "failed" }, "allow_failure": false,
                })
            };
            // As if each run were in a pipeline of its own.
            let runs = world.checks.iter().filter(|it| it.commit == *commit).map(status);
            let optional =
                json!({"id": 1, "name": "optional", "status": "failed", "allow_failure": true});
            request.page([optional].into_iter().chain(runs), "")
        }
        ("GET", ["jobs", job, "trace"]) => {
            Ok(format!("\u{1b}[0K\u{1b}[31;1m{}\u{1b}[0;m\r\n", world.log(job)?).into_response())
        }
        _ => Err(not_found()),
    }
}

fn issues(world: &mut World, request: &Request, route: &[&str]) -> Answer {
    let url = world.url.clone();
    match (request.method.as_str(), route) {
        ("GET", []) => {
            let listed = world.issues.iter().rev().filter(|it| request.wants_labels(&it.labels));
            request.page(in_state(request, listed.map(|it| issue(&url, it)), &[])?, "")
        }
        ("GET", [number]) => ok(issue(&url, world.find_issue(number)?)),
        ("PUT", [number]) => {
            let found = world.find_issue(number)?;
            found.is_closed = closes(request)?.unwrap_or(found.is_closed);
            ok(issue(&url, found))
        }
        ("GET", [number, "notes"]) => {
            let editors = world.find_issue(number)?.editors.iter().zip(1..);
            let edits = editors.map(|(name, id)| note(id, name, "changed the description", true));
            // The newest come first: a page of mentions in projects that the token cannot see.
            request.page(std::iter::repeat_n(Value::Null, PAGE_SIZE).chain(edits), "")
        }
        _ => Err(not_found()),
    }
}

fn merge_requests(world: &mut World, request: &Request, route: &[&str]) -> Answer {
    let url = world.url.clone();
    match (request.method.as_str(), route) {
        ("GET", []) => {
            let branch = request.parameter("source_branch");
            let own =
                world.pulls.iter().rev().filter(|it| branch.is_none_or(|name| it.branch == name));
            // Somebody's fork has a branch of the same name.
            let mut forked = merge_request(&url, &Pull { number: 999, ..Pull::default() });
            forked["source_project_id"] = json!(PROJECT_ID + 1);
            let listed = [forked].into_iter().chain(own.map(|it| merge_request(&url, it)));
            request.page(in_state(request, listed, &["locked", "merged"])?, "")
        }
        ("POST", []) => {
            let texts = [
                text(request, "source_branch", 1..=255)?,
                text(request, "target_branch", 1..=255)?,
                text(request, "title", 1..=MAX_TITLE)?,
                text(request, "description", 0..=MAX_BODY)?,
            ];
            let opened = world.open_pull(texts).map_err(|refusal| match refusal {
                Refusal::Duplicate => {
                    Problem::new(409, vec!["another one is open for this branch"])
                }
                _ => Problem::new(422, vec!["there is no such branch"]),
            });
            created(merge_request(&url, &opened?))
        }
        ("GET", [number]) => ok(merge_request(&url, world.find_pull(number)?)),
        ("PUT", [number]) => {
            if request.body.get("description").is_some() {
                world.find_pull(number)?.body =
                    world.act_on(text(request, "description", 0..=MAX_BODY)?);
            }
            let found = world.find_pull(number)?;
            found.is_closed = closes(request)?.unwrap_or(found.is_closed);
            ok(merge_request(&url, found))
        }
        ("POST", [number, "notes"]) => {
            let text = world.act_on(text(request, "body", 1..=MAX_BODY)?);
            world.find_pull(number)?.comments.push(text.clone());
            created(note(1, "bot", &text, false))
        }
        ("GET", [number, "reviewers"]) => {
            let reviews = &world.find_pull(number)?.reviews;
            let last =
                USERS.iter().filter_map(|name| reviews.iter().rfind(|it| it.author == *name));
            let reviewer = |it: &Review| {
                let state = if it.approves { "approved" } else { "requested_changes" };
                json!({"user": user(&it.author), "state": state})
            };
            request.page(last.map(reviewer), "")
        }
        ("GET", [number, "discussions"]) => {
            let notes = world.find_pull(number)?.reviews.iter().flat_map(notes_of);
            request.page(notes.map(|it| json!({"id": it["id"].to_string(), "notes": [it]})), "")
        }
        _ => Err(not_found()),
    }
}

fn notes_of(review: &Review) -> Vec<Value> {
    let Review { id, author, .. } = review;
    let on_lines = review.lines.iter().zip(id + 1..).map(|((path, line, text), id)| {
        let mut note = note(id, author, text, false);
        note["position"] =
            json!({"new_path": path, "old_path": path, "new_line": line, "old_line": null});
        note["resolved"] = json!(false);
        note
    });
    let verdict = if review.approves { "approved this merge request" } else { "requested changes" };
    on_lines
        .chain([note(id + 98, author, &review.body, false), note(id + 99, author, verdict, true)])
        .collect()
}

/// The cause of a bad parameter is in `error`, and there is no `message`.
fn invalid(name: &str) -> Problem {
    Problem(400, json!({"error": format!("{name} does not have a valid value")}))
}

fn text<'a>(
    request: &'a Request,
    name: &str,
    length: RangeInclusive<usize>,
) -> Result<&'a str, Problem> {
    request.text(name, length).ok_or_else(|| invalid(name))
}

/// `more_states` are those of the list besides `opened` and `closed`.
fn in_state(
    request: &Request,
    all: impl Iterator<Item = Value>,
    more_states: &[&str],
) -> Result<Vec<Value>, Problem> {
    match request.parameter("state").unwrap_or("all") {
        "all" => Ok(all.collect()),
        state if matches!(state, "opened" | "closed") || more_states.contains(&state) => {
            Ok(all.filter(|it| it["state"] == state).collect())
        }
        _ => Err(invalid("state")),
    }
}

fn closes(request: &Request) -> Result<Option<bool>, Problem> {
    match request.body["state_event"].as_str() {
        None => Ok(None),
        Some(event @ ("close" | "reopen")) => Ok(Some(event == "close")),
        Some(_) => Err(invalid("state_event")),
    }
}

fn user(name: &str) -> Value {
    let state = if name == BLOCKED { "blocked" } else { "active" };
    json!({"id": user_id(name), "username": name, "name": "Any Name", "state": state})
}

fn member(name: &str) -> Value {
    let mut member = user(name);
    member["access_level"] = json!(if name == REPORTER { 20 } else { 30 });
    // Not every edition has this field.
    if name == AWAITING {
        member["membership_state"] = json!("awaiting");
    }
    member
}

fn note(id: u64, author: &str, body: &str, system: bool) -> Value {
    json!({"id": id, "author": user(author), "body": body, "system": system})
}

fn issue(url: &str, it: &Issue) -> Value {
    json!({
        "id": it.number + 5_000, "iid": it.number, "author": user(&it.author), "labels": it.labels,
        "state": if it.is_closed { "closed" } else { "opened" }, "title": it.title,
        "description": Some(&it.body).filter(|body| !body.is_empty()),
        "web_url": format!("{url}/{REPOSITORY}/-/issues/{}", it.number),
    })
}

fn merge_request(url: &str, it: &Pull) -> Value {
    let state = match (&it.merged_by, it.is_closed) {
        (Some(_), _) => "merged",
        (None, true) => "closed",
        (None, false) => "opened",
    };
    json!({
        "id": it.number + 5_000, "iid": it.number, "state": state, "title": it.title,
        "description": it.body, "sha": it.head, "source_branch": it.branch, "target_branch": it.base,
        "source_project_id": PROJECT_ID, "target_project_id": PROJECT_ID,
        "merge_user": it.merged_by.as_deref().map(user),
        "web_url": format!("{url}/{REPOSITORY}/-/merge_requests/{}", it.number),
    })
}
