//! What is configured: teams, models, skills and commands.

use axum::Json;
use axum::extract::{Path, Query, State};
use planck_headless::agent::ModelEntry;
use planck_headless::ai::Effort;
use planck_headless::unstable::{Backend, TeamDefinition};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::error::ApiResult;

#[derive(Serialize, ToSchema)]
pub struct Team {
    alias: String,
    name: String,
    description: String,
}

#[derive(Serialize, ToSchema)]
pub struct TeamDetail {
    #[serde(flatten)]
    team: Team,
    members: Vec<Member>,
}

#[derive(Serialize, ToSchema)]
struct Member {
    #[serde(rename = "type")]
    role: String,
    name: String,
    description: String,
    provider: Option<String>,
    model_id: Option<String>,
    #[schema(value_type = Option<String>)]
    effort: Option<Effort>,
    tools: Vec<String>,
    may_grant: Option<Vec<String>>,
    skills: Vec<String>,
    plan_approval: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Model {
    id: String,
    /// The provider's name for it.
    model: String,
    provider: String,
    context_window: u64,
    base_url: String,
}

#[derive(Serialize, ToSchema)]
pub struct Skill {
    name: String,
    description: String,
    always_present: bool,
    creator: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Command {
    name: String,
    description: String,
}

impl From<&TeamDefinition> for Team {
    fn from(team: &TeamDefinition) -> Self {
        Self {
            alias: team.alias.clone(),
            name: team.name.clone(),
            description: team.description.clone(),
        }
    }
}

impl Model {
    async fn of(ModelEntry { id, model, .. }: ModelEntry) -> Self {
        Self {
            id,
            model: model.name().to_owned(),
            provider: model.provider().name().to_owned(),
            context_window: model.context_window().await,
            base_url: model.provider().base_url(),
        }
    }
}

/// List the teams.
#[utoipa::path(get, path = "/api/teams", responses((status = OK, body = Vec<Team>)))]
pub async fn teams(State(planck): State<Backend>) -> Json<Vec<Team>> {
    Json(planck.teams().await.iter().map(|team| Team::from(&**team)).collect())
}

/// Show a team with its members.
#[utoipa::path(
    get,
    path = "/api/teams/{alias}",
    params(("alias" = String, Path)),
    responses((status = OK, body = TeamDetail)),
)]
pub async fn team(
    State(planck): State<Backend>,
    Path(alias): Path<String>,
) -> ApiResult<TeamDetail> {
    let team = planck.team(Some(&alias)).await?;
    let members = team.members.iter().cloned().map(|spec| Member {
        role: spec.role,
        name: spec.name,
        description: spec.description,
        provider: spec.model.provider,
        model_id: spec.model.model_id,
        effort: spec.model.effort,
        tools: spec.tools,
        may_grant: spec.may_grant,
        skills: spec.skills,
        plan_approval: spec.plan_approval,
    });
    Ok(Json(TeamDetail { team: Team::from(&*team), members: members.collect() }))
}

/// List the configured models.
#[utoipa::path(get, path = "/api/models", responses((status = OK, body = Vec<Model>)))]
pub async fn models(State(planck): State<Backend>) -> Json<Vec<Model>> {
    let models = planck.models().await.into_iter().map(Model::of);
    Json(futures::future::join_all(models).await)
}

/// List what in the configuration was skipped or ignored.
#[utoipa::path(get, path = "/api/notices", responses((status = OK, body = Vec<String>)))]
pub async fn notices(State(planck): State<Backend>) -> Json<Vec<String>> {
    Json(planck.notices().await)
}

/// List the skills.
#[utoipa::path(get, path = "/api/skills", responses((status = OK, body = Vec<Skill>)))]
pub async fn skills(State(planck): State<Backend>) -> Json<Vec<Skill>> {
    let skills = planck.skills().await.into_iter().map(|skill| Skill {
        name: skill.name.clone(),
        description: skill.description.clone(),
        always_present: skill.always_present,
        creator: skill.creator.clone(),
    });
    Json(skills.collect())
}

/// List all that can be typed after a `/`.
#[utoipa::path(get, path = "/api/commands", responses((status = OK, body = Vec<Command>)))]
pub async fn commands(State(planck): State<Backend>) -> Json<Vec<Command>> {
    let commands = planck.commands().await.into_iter();
    Json(
        commands
            .map(|command| Command { name: command.name, description: command.description })
            .collect(),
    )
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Typed {
    /// The message so far, such as `/docs:explain ti`.
    text: String,
}

#[derive(Serialize, ToSchema)]
pub struct Completion {
    /// What replaces the last word.
    text: String,
    argument: String,
}

/// List what an MCP server suggests for the argument of its prompt that is being typed.
#[utoipa::path(
    get,
    path = "/api/commands/completions",
    params(Typed),
    responses((status = OK, body = Vec<Completion>)),
)]
pub async fn completions(
    State(planck): State<Backend>,
    Query(typed): Query<Typed>,
) -> Json<Vec<Completion>> {
    let found = planck.complete_argument(&typed.text).await.into_iter();
    Json(found.map(|it| Completion { text: it.text, argument: it.argument }).collect())
}
