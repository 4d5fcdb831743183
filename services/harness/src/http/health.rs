//! The checks of `planck doctor`, and `/healthz`.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use planck_headless::unstable::{Area, Backend, CheckStatus};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::ApiError;

#[derive(Serialize, ToSchema)]
struct Check {
    /// `configuration`, `models`, `batteries` or `confinement`.
    #[schema(value_type = String)]
    area: Area,
    name: String,
    /// `ok`, `warning` or `failed`.
    #[schema(value_type = String)]
    status: CheckStatus,
    detail: String,
    fix: Option<String>,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new().routes(routes!(health))
}

/// Checks the configuration, the models, the batteries and the confinement.
#[utoipa::path(get, path = "/api/health", responses((status = OK, description = "The findings", body = Vec<Check>)))]
async fn health(State(planck): State<Backend>) -> Json<Vec<Check>> {
    let view = |planck_headless::unstable::Check { area, name, status, detail, fix, .. }| Check {
        area,
        name,
        status,
        detail,
        fix,
    };
    Json(planck.doctor().check_all().await.into_iter().map(view).collect())
}

/// For a supervisor, which needs no key: whether the server can take work.
pub async fn probe(State(planck): State<Backend>) -> Result<Json<Value>, ApiError> {
    match planck.workspace().is_disk_full() {
        true => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the disk is full")),
        false => Ok(Json(json!({"ok": true}))),
    }
}
