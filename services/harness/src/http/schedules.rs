//! Schedules and their runs.

use planck_headless::Planck;
use utoipa_axum::router::OpenApiRouter;

pub fn routes() -> OpenApiRouter<Planck> {
    OpenApiRouter::new()
}
