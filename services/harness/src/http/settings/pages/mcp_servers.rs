//! The MCP servers, and the page to which a sign-in comes back.

use std::collections::HashMap;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use planck_headless::unstable::{Backend, McpServer, McpServerState};

use super::{Page, View};
use crate::http::pages::inline_code;

#[derive(Template)]
#[template(path = "settings/mcp_servers.html")]
pub struct Servers {
    servers: Vec<McpServer>,
    /// The page then asks for itself again, and that answer waits for the servers.
    is_provisional: bool,
    /// Why a sign-in has just failed.
    failure: Option<String>,
}

impl Servers {
    fn tone(server: &McpServer) -> &'static str {
        match server.state {
            _ if server.wants_sign_in() => "warning",
            McpServerState::Starting => "",
            McpServerState::Ready => "ok",
            McpServerState::Unavailable => "danger",
        }
    }
}

pub async fn servers(
    State(planck): State<Backend>,
    Query(View { view }): Query<View>,
) -> Page<Servers> {
    let (all, waits) = (planck.mcp_servers(), view == "started");
    let servers = if waits { all.start(None).await } else { all.list().await };
    let is_provisional = !waits && servers.iter().any(|it| it.state != McpServerState::Ready);
    Page(Servers { servers, is_provisional, failure: None })
}

/// The login cookie comes along, as this is a top-level GET. The redirect takes the code out of the
/// address bar.
pub async fn callback(
    State(planck): State<Backend>,
    Query(answer): Query<HashMap<String, String>>,
) -> Response {
    let Err(error) = planck.mcp_servers().finish_sign_in(answer).await else {
        return Redirect::to("/settings/mcp").into_response();
    };
    let servers = planck.mcp_servers().list().await;
    let page = Servers { servers, is_provisional: false, failure: Some(error.to_string()) };
    (StatusCode::BAD_REQUEST, Page(page)).into_response()
}
