//! A team's file.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::unstable::Backend;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ApiResult, Body, EditableFile, Saved, saved};

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new().routes(routes!(show_team_file, save_team_file))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TeamEdit {
    text: String,
    /// That of the file as it was read. With none, the team is added to the project.
    version: Option<String>,
}

/// Show a team's TEAM.json; for one that is built in, a file to start from.
#[utoipa::path(
    get,
    path = "/api/teams/{alias}/file",
    params(("alias" = String, Path)),
    responses((status = OK, body = EditableFile)),
)]
async fn show_team_file(
    State(planck): State<Backend>,
    Path(alias): Path<String>,
) -> ApiResult<EditableFile> {
    Ok(Json(planck.settings().team_file(&alias).await?.into()))
}

/// Replace a team's TEAM.json, or add a team. One that would not load is refused.
#[utoipa::path(
    put,
    path = "/api/teams/{alias}/file",
    params(("alias" = String, Path)),
    request_body = TeamEdit,
    responses((status = OK, body = Saved)),
)]
async fn save_team_file(
    State(planck): State<Backend>,
    Path(alias): Path<String>,
    Body(edit): Body<TeamEdit>,
) -> ApiResult<Saved> {
    saved(planck.settings().save_team(&alias, &edit.text, edit.version.as_deref()).await?)
}
