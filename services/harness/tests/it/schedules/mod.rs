//! Work that starts by the clock.

mod browser;
mod clock;
mod managing;
mod postgres;
mod runs;
mod webhook;

use std::time::{SystemTime, UNIX_EPOCH};

use reqwest::Method;

use crate::support::*;

/// Empty for SQLite.
const DATABASE: &str = "PLANCK_DATABASE_URL";
const EVERY_SECOND: &str = "* * * * * *";
const HOUR_MS: i64 = 3_600_000;

/// Daily in UTC, so many hours before the hour that it is now.
fn daily(hours_ago: i64) -> String {
    format!("0 {} * * *", (now_ms() / HOUR_MS - hours_ago) % 24)
}

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// One that the clock does not start during a test, with `more` fields.
fn plan(more: Value) -> Value {
    let mut plan = json!({"cron": daily(12), "timezone": "UTC", "prompt": "Report."});
    plan.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    plan
}

/// With the schedule `job` in the global configuration.
fn scheduled(model: &ScriptedModel, more: Value) -> Project {
    let project = Project::new(model);
    project.configure(|config| config["schedules"] = json!({"job": plan(more)}));
    project
}

/// A dollar for each million tokens.
fn set_prices(project: &Project) {
    project.configure(|config| config["models"][0]["price"] = json!({"input": 1, "output": 1}));
}

async fn runs(server: &Server, name: &str) -> Vec<Value> {
    server.get(&format!("/api/schedules/{name}/runs")).await.as_array().unwrap().clone()
}

/// The oldest run, once `holds` of it.
async fn first_run(server: &Server, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    until(async || runs(server, name).await.last().is_some_and(&holds)).await;
    runs(server, name).await.pop().unwrap()
}

async fn first_end(server: &Server, name: &str) -> Value {
    first_run(server, name, |run| !run["ended_at"].is_null()).await
}

async fn run_now(server: &Server) -> Value {
    server.ok(Method::POST, "/api/schedules/job/run", Value::Null).await
}

async fn pause(server: &Server, paused: bool) -> Value {
    server.ok(Method::PATCH, "/api/schedules/job", json!({"paused": paused})).await
}

fn session_of(run: &Value) -> &str {
    run["session"].as_str().unwrap()
}

/// Waits until a server keeps the time, and has looked at every schedule: housekeeping comes last.
async fn clock_runs(project: &Project) {
    let query = "SELECT due_at FROM schedules WHERE name = ':housekeeping'";
    until(async || project.number(query).await.is_some()).await;
}
