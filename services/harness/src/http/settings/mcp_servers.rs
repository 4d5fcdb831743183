//! The MCP servers that the user has added, and signing in to them.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, header};
use axum::{Extension, Json};
use planck_headless::unstable::{Backend, McpServer};
use reqwest::Url;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ApiResult, SIGN_IN_CALLBACK, Saved, saved};

#[derive(Serialize, ToSchema)]
struct McpServerList {
    /// Each has `name`, `origin`, `state`, `tools`, `sign_in` and `problems`.
    #[schema(value_type = Vec<Object>)]
    servers: Vec<McpServer>,
}

#[derive(Serialize, ToSchema)]
struct SignInLink {
    /// To open within 10 minutes, in a browser that is logged in to Planck.
    url: String,
}

/// `address` is the URL of the server's web page.
pub fn routes(address: Url) -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(list_mcp_servers))
        .routes(routes!(begin_sign_in, sign_out))
        .layer(Extension(address))
}

/// Start the MCP servers that you have added, and show how each stands.
#[utoipa::path(get, path = "/api/mcp-servers", responses((status = OK, body = McpServerList)))]
async fn list_mcp_servers(State(planck): State<Backend>) -> Json<McpServerList> {
    Json(McpServerList { servers: planck.mcp_servers().start(None).await })
}

/// Begin a sign-in to an MCP server.
#[utoipa::path(
    post,
    path = "/api/mcp-servers/{name}/sign-in",
    params(("name" = String, Path)),
    responses((status = OK, body = SignInLink)),
)]
async fn begin_sign_in(
    State(planck): State<Backend>,
    Extension(address): Extension<Url>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> ApiResult<SignInLink> {
    // The browser must come back to where its cookie is. `Access` has checked that this is ours.
    let origin = headers.get(header::ORIGIN).and_then(|it| it.to_str().ok()?.parse::<Url>().ok());
    let mut callback = origin.unwrap_or(address);
    callback.set_path(SIGN_IN_CALLBACK);
    let page = planck.mcp_servers().begin_sign_in(&name, &callback).await?;
    Ok(Json(SignInLink { url: page.into() }))
}

/// Sign out of an MCP server.
#[utoipa::path(
    delete,
    path = "/api/mcp-servers/{name}/sign-in",
    params(("name" = String, Path)),
    responses((status = OK, body = Saved)),
)]
async fn sign_out(State(planck): State<Backend>, Path(name): Path<String>) -> ApiResult<Saved> {
    saved(planck.mcp_servers().sign_out(&name).await?)
}
