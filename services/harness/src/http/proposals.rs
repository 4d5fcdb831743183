//! Agents' proposals, which a person accepts or rejects.

use planck_headless::Planck;
use utoipa_axum::router::OpenApiRouter;

pub fn routes() -> OpenApiRouter<Planck> {
    OpenApiRouter::new()
}
