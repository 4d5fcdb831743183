//! `/setup` and `/settings`. These routes only render pages, whose forms submit to the API.

mod health;
mod library;
mod mcp_servers;
mod models;
mod notifications;
mod schedules;
mod secrets;
mod usage;

use askama::Template;
use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use planck_headless::unstable::Backend;
use serde::Deserialize;

use super::SIGN_IN_CALLBACK;
use crate::http::pages::{Failure, Page};

/// The last part of each section's address, and its name.
const SECTIONS: [(&str, &str); 11] = [
    ("models", "Models"),
    ("secrets", "Secrets"),
    ("mcp", "MCP servers"),
    ("teams", "Teams"),
    ("skills", "Skills"),
    ("memory", "Memory"),
    ("schedules", "Schedules"),
    ("notifications", "Notifications"),
    ("proposals", "Proposals"),
    ("usage", "Usage"),
    ("health", "Health"),
];

type PageResult<T> = Result<Page<T>, Failure>;

#[derive(Template)]
#[template(path = "settings/sections.html")]
struct Sections {
    current: &'static str,
}

/// Which of a page's views is wanted.
#[derive(Deserialize)]
struct View {
    #[serde(default)]
    view: String,
}

pub fn routes() -> Router<Backend> {
    Router::new()
        .route("/setup", get(models::setup))
        .route("/settings", get(Redirect::to("/settings/models")))
        .route("/settings/models", get(models::models))
        .route("/settings/secrets", get(secrets::secrets))
        .route("/settings/mcp", get(mcp_servers::servers))
        .route(SIGN_IN_CALLBACK, get(mcp_servers::callback))
        .route("/settings/teams", get(library::teams))
        .route("/settings/teams/{alias}", get(library::team))
        .route("/settings/skills", get(library::skills))
        .route("/settings/skills/{name}", get(library::skill))
        .route("/settings/memory", get(library::memories))
        .route("/settings/memory/{team}/{agent}", get(library::memory))
        .route("/settings/schedules", get(schedules::schedules))
        .route("/settings/schedules/{name}", get(schedules::schedule))
        .route("/settings/notifications", get(notifications::notifications))
        .route("/settings/proposals", get(health::proposals))
        .route("/settings/usage", get(usage::usage))
        .route("/settings/health", get(health::health))
}

fn sections(current: &'static str) -> Sections {
    Sections { current }
}

/// `path` relative to the workspace, or else with `~` for the home folder.
fn short_path(planck: &Backend, path: &std::path::Path) -> String {
    let at_home =
        || Some(format!("~/{}", path.strip_prefix(std::env::home_dir()?).ok()?.display()));
    match path.strip_prefix(planck.workspace().root()) {
        Ok(inside) => inside.display().to_string(),
        Err(_) => at_home().unwrap_or_else(|| path.display().to_string()),
    }
}
