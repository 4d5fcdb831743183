//! Each agent's saved memory.

use std::io::ErrorKind;

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::Error;
use planck_headless::unstable::Backend;
use planck_sidecar::Memory;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ApiResult, Body, Saved, saved, with_workspace_blocking};

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new().routes(routes!(list_memories)).routes(routes!(show_memory, save_memory))
}

#[derive(Serialize, ToSchema)]
pub(super) struct AgentMemory {
    pub team: String,
    pub agent: String,
    pub text: String,
    /// To send with an edit, which is refused with 409 if the memory has changed since.
    pub version: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct MemoryEdit {
    text: String,
    /// That of the memory as it was read.
    version: String,
}

impl AgentMemory {
    /// The memories of each member that has `update_memory`, and of any other agent that has saved
    /// something.
    pub async fn all(planck: &Backend) -> Result<Vec<Self>, Error> {
        let teams = planck.teams().await;
        with_workspace_blocking(planck, move |workspace| {
            let mut others = Memory::all(&workspace.battery_dir());
            let mut listed = Vec::new();
            for (team, member) in
                teams.iter().flat_map(|it| it.members.iter().map(move |m| (it, m)))
            {
                let Ok(memory) = Memory::of(&workspace.battery_dir(), &team.alias, &member.name)
                else {
                    continue;
                };
                others.retain(|it| (&it.team, &it.agent) != (&memory.team, &memory.agent));
                let has_tool = member.tools.iter().any(|tool| tool == "update_memory")
                    || team.alias == "default";
                if has_tool || !memory.text.is_empty() {
                    listed.push(Self::named(&team.alias, &member.name, &memory));
                }
            }
            let others = others.iter().filter(|memory| !memory.text.is_empty());
            listed.extend(others.map(|memory| Self::named(&memory.team, &memory.agent, memory)));
            Ok(listed)
        })
        .await
    }

    pub async fn of(planck: &Backend, team: String, agent: String) -> Result<Self, Error> {
        with_workspace_blocking(planck, move |workspace| {
            let memory =
                Memory::of(&workspace.battery_dir(), &team, &agent).map_err(Error::Config)?;
            Ok(Self::named(&team, &agent, &memory))
        })
        .await
    }

    fn named(team: &str, agent: &str, Memory { text, version, .. }: &Memory) -> Self {
        Self {
            team: team.to_owned(),
            agent: agent.to_owned(),
            text: text.clone(),
            version: version.clone(),
        }
    }
}

/// List the agents' memories.
#[utoipa::path(get, path = "/api/memory", responses((status = OK, body = Vec<AgentMemory>)))]
async fn list_memories(State(planck): State<Backend>) -> ApiResult<Vec<AgentMemory>> {
    Ok(Json(AgentMemory::all(&planck).await?))
}

/// Show one agent's memory, which is empty until it keeps something.
#[utoipa::path(
    get,
    path = "/api/memory/{team}/{agent}",
    params(("team" = String, Path), ("agent" = String, Path)),
    responses((status = OK, body = AgentMemory)),
)]
async fn show_memory(
    State(planck): State<Backend>,
    Path((team, agent)): Path<(String, String)>,
) -> ApiResult<AgentMemory> {
    Ok(Json(AgentMemory::of(&planck, team, agent).await?))
}

/// Replace an agent's memory.
#[utoipa::path(
    put,
    path = "/api/memory/{team}/{agent}",
    params(("team" = String, Path), ("agent" = String, Path)),
    request_body = MemoryEdit,
    responses((status = OK, body = Saved)),
)]
async fn save_memory(
    State(planck): State<Backend>,
    Path((team, agent)): Path<(String, String)>,
    Body(edit): Body<MemoryEdit>,
) -> ApiResult<Saved> {
    with_workspace_blocking(&planck, move |workspace| {
        let memory = Memory::of(&workspace.battery_dir(), &team, &agent).map_err(Error::Config)?;
        let replaced = match memory.version == edit.version {
            true => memory.replace(&edit.text),
            false => Err(ErrorKind::ResourceBusy.into()),
        };
        replaced.map_err(|error| match error.kind() {
            ErrorKind::ResourceBusy => Error::InUse(
                "the memory has changed since it was read, so nothing was saved; load it again and repeat your edit".into(),
            ),
            ErrorKind::FileTooLarge => Error::TooLarge(error.to_string()),
            _ => Error::Storage(format!("the memory cannot be saved, and is unchanged: {error}")),
        })
    })
    .await?;
    saved([])
}
