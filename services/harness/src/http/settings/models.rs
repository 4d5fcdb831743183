//! Set-up: providers, the models that they list, a test, and saving the choice.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::ai::Protocol;
use planck_headless::unstable::{Backend, Connection};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ApiResult, Saved, SecretBody, saved};

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(list_providers))
        .routes(routes!(offered_models))
        .routes(routes!(test_model))
        .routes(routes!(add_model))
        .routes(routes!(remove_model))
}

#[derive(Serialize, ToSchema)]
struct Provider {
    name: String,
    base_url: String,
    /// Whether it has a key, or needs none.
    ready: bool,
    suggested_model: Option<String>,
}

/// A provider, by its name or by its address, and one of its models.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Candidate {
    provider: Option<String>,
    base_url: Option<String>,
    /// With `base_url`: `openai` (the default), `openai-responses`, `anthropic` or `google`.
    #[serde(rename = "type")]
    #[schema(value_type = Option<String>)]
    protocol: Option<Protocol>,
    /// If absent, the key that this provider has already, if any.
    #[schema(write_only)]
    key: Option<String>,
    /// The provider's name for it. Listing needs none.
    #[serde(default)]
    model: String,
    /// When saving: whether it becomes the default model.
    #[serde(default)]
    default: bool,
}

#[derive(Serialize, ToSchema)]
struct OfferedModel {
    name: String,
    context_window: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct AddedModel {
    id: String,
    warnings: Vec<String>,
}

impl Candidate {
    fn connection(&self) -> Connection {
        let mut connection = Connection::default();
        connection.provider.clone_from(&self.provider);
        connection.base_url.clone_from(&self.base_url);
        connection.protocol = self.protocol;
        connection.key.clone_from(&self.key);
        connection
    }
}

/// List the providers that are built in, or in the global config.json.
#[utoipa::path(get, path = "/api/providers", responses((status = OK, body = Vec<Provider>)))]
async fn list_providers(State(planck): State<Backend>) -> ApiResult<Vec<Provider>> {
    let providers = planck.settings().providers().await?.into_iter().map(|provider| Provider {
        name: provider.name,
        base_url: provider.base_url,
        ready: provider.is_ready,
        suggested_model: provider.suggested_model,
    });
    Ok(Json(providers.collect()))
}

/// Ask a provider for its models. Nothing is saved.
#[utoipa::path(
    post,
    path = "/api/providers/models",
    request_body = Candidate,
    responses((status = OK, body = Vec<OfferedModel>)),
)]
async fn offered_models(
    State(planck): State<Backend>,
    SecretBody(candidate): SecretBody<Candidate>,
) -> ApiResult<Vec<OfferedModel>> {
    let models = planck.settings().offered_models(candidate.connection()).await?.into_iter();
    Ok(Json(
        models
            .map(|it| OfferedModel { name: it.name, context_window: it.context_window })
            .collect(),
    ))
}

/// Send a model one tiny request. Nothing is saved.
#[utoipa::path(post, path = "/api/providers/test", request_body = Candidate, responses((status = OK, body = Saved)))]
async fn test_model(
    State(planck): State<Backend>,
    SecretBody(candidate): SecretBody<Candidate>,
) -> ApiResult<Saved> {
    planck.settings().test_model(candidate.connection(), &candidate.model).await?;
    saved([])
}

/// Save a model, with its provider and key, for all workspaces.
#[utoipa::path(post, path = "/api/models", request_body = Candidate, responses((status = OK, body = AddedModel)))]
async fn add_model(
    State(planck): State<Backend>,
    SecretBody(candidate): SecretBody<Candidate>,
) -> ApiResult<AddedModel> {
    let (id, warnings) = planck
        .settings()
        .add_model(candidate.connection(), &candidate.model, candidate.default)
        .await?;
    Ok(Json(AddedModel { id, warnings }))
}

/// Take a model out of the config.json that lists it.
#[utoipa::path(
    delete,
    path = "/api/models/{id}",
    params(("id" = String, Path, description = "With `%2F` for any `/`")),
    responses((status = OK, body = Saved)),
)]
async fn remove_model(State(planck): State<Backend>, Path(id): Path<String>) -> ApiResult<Saved> {
    planck.settings().remove_model(&id).await?;
    saved([])
}
