//! Secrets, which are write-only, the rules that give them to hosts, and the audit log.

use axum::Json;
use axum::extract::{Path, Query, State};
use planck_headless::unstable::{Backend, SecretSource};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ApiResult, Saved, Scope, SecretBody, saved, with_workspace_blocking};
use crate::secrets::rule_entry;

const MAX_AUDIT_ENTRIES: usize = 1_000;

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(list_secrets))
        .routes(routes!(save_secret, remove_secret))
        .routes(routes!(list_rules, save_rule, remove_rule))
        .routes(routes!(audit))
}

#[derive(Serialize, ToSchema)]
struct Secret {
    name: String,
    /// `environment`, `project_env`, `workspace`, `global` or `global_env`. An earlier one wins.
    source: &'static str,
    /// The source whose value is used instead.
    shadowed_by: Option<&'static str>,
    /// For a key that set-up saved, the only address that it is sent to.
    address: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewSecret {
    #[schema(write_only)]
    value: String,
    #[serde(default)]
    scope: Scope,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SecretQuery {
    #[serde(default)]
    scope: Scope,
}

#[derive(Serialize, ToSchema)]
struct Rule {
    /// As it was written.
    host: String,
    /// The name of its secret.
    secret: String,
    header: String,
    prefix: String,
    username: Option<String>,
    has_value: bool,
    /// `global`, `project`, `workspace` or `host`. A later one wins.
    #[schema(value_type = String)]
    source: planck_headless::unstable::RuleLayer,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRule {
    /// It may carry `http://` and a port.
    host: String,
    /// The name of a secret, not its value.
    secret: String,
    header: Option<String>,
    prefix: Option<String>,
    /// Makes it basic authentication.
    username: Option<String>,
    #[serde(default)]
    scope: Scope,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RuleQuery {
    host: String,
    /// Only the rule that sets this header.
    header: Option<String>,
    #[serde(default)]
    scope: Scope,
}

#[derive(Serialize, ToSchema)]
struct AuditEntry {
    time: String,
    method: String,
    host: String,
    path: String,
    status: u16,
    /// The names of the secrets that were sent.
    secrets: Vec<String>,
    /// Why the vault itself answered, if it did.
    refusal: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AuditQuery {
    /// 100 unless given, and 1,000 at most.
    limit: Option<usize>,
}

/// List the names of secrets, and where each is.
#[utoipa::path(get, path = "/api/secrets", responses((status = OK, body = Vec<Secret>)))]
async fn list_secrets(State(planck): State<Backend>) -> ApiResult<Vec<Secret>> {
    let secrets = with_workspace_blocking(&planck, |workspace| workspace.secrets()).await?;
    let secrets = secrets.into_iter().map(|secret| Secret {
        name: secret.name,
        source: secret.source.id(),
        shadowed_by: secret.shadowed_by.map(SecretSource::id),
        address: secret.address,
    });
    Ok(Json(secrets.collect()))
}

/// Save or replace a secret.
#[utoipa::path(
    put,
    path = "/api/secrets/{name}",
    params(("name" = String, Path)),
    request_body = NewSecret,
    responses((status = OK, body = Saved)),
)]
async fn save_secret(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    SecretBody(NewSecret { value, scope }): SecretBody<NewSecret>,
) -> ApiResult<Saved> {
    let warning =
        with_workspace_blocking(&planck, move |it| it.save_secret(&name, &value, scope.into()))
            .await?;
    planck.reload().await;
    saved(warning)
}

/// Remove a saved secret.
#[utoipa::path(
    delete,
    path = "/api/secrets/{name}",
    params(("name" = String, Path), SecretQuery),
    responses((status = OK, body = Saved)),
)]
async fn remove_secret(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    Query(SecretQuery { scope }): Query<SecretQuery>,
) -> ApiResult<Saved> {
    with_workspace_blocking(&planck, move |workspace| workspace.remove_secret(&name, scope.into()))
        .await?;
    planck.reload().await;
    saved([])
}

/// List the rules in force that give a host a secret.
#[utoipa::path(get, path = "/api/credentials", responses((status = OK, body = Vec<Rule>)))]
async fn list_rules(State(planck): State<Backend>) -> Json<Vec<Rule>> {
    let rules = planck.settings().credential_rules().await.into_iter().map(|rule| Rule {
        host: rule.written,
        secret: rule.secret,
        header: rule.header,
        prefix: rule.prefix,
        username: rule.username,
        has_value: rule.has_value,
        source: rule.layer,
    });
    Json(rules.collect())
}

/// Save a rule, in place of any for the same host and header.
#[utoipa::path(put, path = "/api/credentials", request_body = NewRule, responses((status = OK, body = Saved)))]
async fn save_rule(
    State(planck): State<Backend>,
    SecretBody(rule): SecretBody<NewRule>,
) -> ApiResult<Saved> {
    let entry = rule_entry(&rule.host, &rule.secret, rule.header, rule.prefix, rule.username);
    saved(planck.settings().save_rule(entry, rule.scope.into()).await?)
}

/// Remove the saved rules for a host.
#[utoipa::path(delete, path = "/api/credentials", params(RuleQuery), responses((status = OK, body = Saved)))]
async fn remove_rule(
    State(planck): State<Backend>,
    Query(rule): Query<RuleQuery>,
) -> ApiResult<Saved> {
    planck.settings().remove_rule(&rule.host, rule.header.as_deref(), rule.scope.into()).await?;
    saved([])
}

/// List the latest requests that agents made, newest first.
#[utoipa::path(get, path = "/api/audit", params(AuditQuery), responses((status = OK, body = Vec<AuditEntry>)))]
async fn audit(
    State(planck): State<Backend>,
    Query(length): Query<AuditQuery>,
) -> ApiResult<Vec<AuditEntry>> {
    let entries = planck.audit(length.limit.unwrap_or(100).min(MAX_AUDIT_ENTRIES)).await?;
    let entries = entries.into_iter().map(|entry| AuditEntry {
        time: entry.time.to_string(),
        method: entry.method,
        host: entry.host,
        path: entry.path,
        status: entry.status,
        secrets: entry.secrets,
        refusal: entry.refusal,
    });
    Ok(Json(entries.collect()))
}
