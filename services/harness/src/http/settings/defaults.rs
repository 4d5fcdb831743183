//! The default models and team, and the budget.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::Error;
use planck_headless::ai::Effort;
use planck_headless::unstable::Backend;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ApiResult, Body, Saved, Scope, saved};

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new().routes(routes!(show_defaults, change_defaults))
}

/// What one config.json says. In a change, what is absent stays, and null removes.
#[derive(Serialize, ToSchema)]
struct Defaults {
    default_model: Option<String>,
    utility_model: Option<String>,
    default_team: Option<String>,
    #[schema(value_type = Option<String>)]
    effort: Option<Effort>,
    #[schema(required = false)]
    budget: Limits,
    /// If a change has it, a file that has changed since is refused with 409.
    #[schema(required = false)]
    version: String,
}

#[derive(Serialize, ToSchema)]
struct Limits {
    session_usd: Option<f64>,
    daily_usd: Option<f64>,
}

/// Show the defaults in the global config.json, or in the project's.
#[utoipa::path(
    get,
    path = "/api/defaults/{scope}",
    params(("scope" = Scope, Path)),
    responses((status = OK, body = Defaults)),
)]
async fn show_defaults(
    State(planck): State<Backend>,
    Path(scope): Path<Scope>,
) -> ApiResult<Defaults> {
    let defaults = planck.settings().defaults(scope.into()).await?;
    Ok(Json(Defaults {
        default_model: defaults.default_model,
        utility_model: defaults.utility_model,
        default_team: defaults.default_team,
        effort: defaults.effort,
        budget: Limits { session_usd: defaults.session_usd, daily_usd: defaults.daily_usd },
        version: defaults.version,
    }))
}

/// Change some of the defaults.
#[utoipa::path(
    patch,
    path = "/api/defaults/{scope}",
    params(("scope" = Scope, Path)),
    request_body = Defaults,
    responses((status = OK, body = Saved)),
)]
async fn change_defaults(
    State(planck): State<Backend>,
    Path(scope): Path<Scope>,
    Body(mut changes): Body<Map<String, Value>>,
) -> ApiResult<Saved> {
    let version = serde_json::from_value(changes.shift_remove("version").unwrap_or_default());
    let version = version.map_err(|_| Error::Invalid("`version` must be text".into()))?;
    saved(planck.settings().change_defaults(scope.into(), changes, version).await?)
}
