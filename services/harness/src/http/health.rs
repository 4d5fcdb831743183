//! The checks of `planck doctor`.

use axum::Json;
use axum::extract::State;
use planck_headless::{Area, CheckStatus, Planck};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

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

pub fn routes() -> OpenApiRouter<Planck> {
    OpenApiRouter::new().routes(routes!(health))
}

/// Checks the configuration, the models, the batteries and the confinement.
#[utoipa::path(get, path = "/api/health", responses((status = OK, description = "The findings", body = Vec<Check>)))]
async fn health(State(planck): State<Planck>) -> Json<Vec<Check>> {
    let view = |planck_headless::Check { area, name, status, detail, fix, .. }| Check {
        area,
        name,
        status,
        detail,
        fix,
    };
    Json(planck.checkup().await.into_iter().map(view).collect())
}
