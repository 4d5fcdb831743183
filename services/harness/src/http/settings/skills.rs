//! A skill's file, its pin, and what the reflector wrote.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::unstable::Backend;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ApiResult, Body, EditableFile, Saved, saved};

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(show_skill, save_skill, pin_skill))
        .routes(routes!(skill_versions))
        .routes(routes!(revert_skill))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SkillEdit {
    text: String,
    /// That of the file as it was read.
    version: String,
}

#[derive(Serialize, ToSchema)]
struct SavedSkill {
    /// The edit may have changed it.
    name: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Pin {
    always_present: bool,
}

#[derive(Serialize, ToSchema)]
struct SkillVersion {
    number: usize,
    text: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Reversion {
    /// The number of the version to go back to; 0 removes the skill.
    to: usize,
    /// That of the file as it was read.
    version: String,
}

/// Show a skill's SKILL.md.
#[utoipa::path(get, path = "/api/skills/{name}", params(("name" = String, Path)), responses((status = OK, body = EditableFile)))]
async fn show_skill(
    State(planck): State<Backend>,
    Path(name): Path<String>,
) -> ApiResult<EditableFile> {
    Ok(Json(planck.settings().skill_file(&name).await?.into()))
}

/// Replace a skill's SKILL.md.
#[utoipa::path(
    put,
    path = "/api/skills/{name}",
    params(("name" = String, Path)),
    request_body = SkillEdit,
    responses((status = OK, body = SavedSkill)),
)]
async fn save_skill(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    Body(edit): Body<SkillEdit>,
) -> ApiResult<SavedSkill> {
    Ok(Json(SavedSkill {
        name: planck.settings().save_skill(&name, &edit.text, &edit.version).await?,
    }))
}

/// Pin a skill, so that every agent's prompt lists it, or unpin it.
#[utoipa::path(
    patch,
    path = "/api/skills/{name}",
    params(("name" = String, Path)),
    request_body = Pin,
    responses((status = OK, body = Saved)),
)]
async fn pin_skill(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    Body(pin): Body<Pin>,
) -> ApiResult<Saved> {
    planck.settings().pin_skill(&name, pin.always_present).await?;
    saved([])
}

/// List the last 20 texts that the reflector gave a skill, newest first.
#[utoipa::path(
    get,
    path = "/api/skills/{name}/versions",
    params(("name" = String, Path)),
    responses((status = OK, body = Vec<SkillVersion>)),
)]
async fn skill_versions(
    State(planck): State<Backend>,
    Path(name): Path<String>,
) -> ApiResult<Vec<SkillVersion>> {
    let versions = planck.settings().skill_versions(&name).await?.into_iter();
    Ok(Json(versions.map(|it| SkillVersion { number: it.number, text: it.text }).collect()))
}

/// Take back what the reflector wrote.
#[utoipa::path(
    post,
    path = "/api/skills/{name}/revert",
    params(("name" = String, Path)),
    request_body = Reversion,
    responses((status = OK, body = Saved)),
)]
async fn revert_skill(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    Body(reversion): Body<Reversion>,
) -> ApiResult<Saved> {
    planck.settings().revert_skill(&name, reversion.to, &reversion.version).await?;
    saved([])
}
