//! Teams, skills and memory.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, State};
use planck_headless::Error;
use planck_headless::unstable::{Backend, FileText, PromptFile, SkillVersion, TeamDefinition};

use super::{Page, PageResult, View, short_path};
use crate::http::pages::Diff;
use crate::http::settings::memory::AgentMemory;

#[derive(Template)]
#[template(path = "settings/teams.html")]
pub struct Teams {
    teams: Vec<Arc<TeamDefinition>>,
    broken: Vec<(String, String)>,
    default: String,
}

#[derive(Template)]
#[template(path = "settings/team.html")]
pub struct Team {
    alias: String,
    team: Result<Arc<TeamDefinition>, Error>,
    file: Result<FileText, Error>,
    /// The path of the team's file. Empty if it has none.
    location: String,
    is_editing: bool,
}

#[derive(Template)]
#[template(path = "settings/skills.html")]
pub struct Skills {
    skills: Vec<Arc<PromptFile>>,
}

#[derive(Template)]
#[template(path = "settings/skill.html")]
pub struct Skill {
    skill: Arc<PromptFile>,
    file: FileText,
    location: String,
    versions: Vec<SkillVersion>,
    view: String,
}

#[derive(Template)]
#[template(path = "settings/memories.html")]
pub struct Memories {
    memories: Vec<AgentMemory>,
}

#[derive(Template)]
#[template(path = "settings/memory.html")]
pub struct Memory {
    memory: AgentMemory,
}

pub async fn teams(State(planck): State<Backend>) -> Page<Teams> {
    Page(Teams {
        teams: planck.teams().await,
        broken: planck.settings().broken_teams().await,
        default: planck.team(None).await.map(|team| team.alias.clone()).unwrap_or_default(),
    })
}

pub async fn team(
    State(planck): State<Backend>,
    Path(alias): Path<String>,
    Query(View { view }): Query<View>,
) -> PageResult<Team> {
    let team = planck.team(Some(&alias)).await;
    let file = planck.settings().team_file(&alias).await;
    if let Err(missing @ Error::NotFound(_)) = team {
        return Err(missing.into());
    }
    let location =
        file.iter().flat_map(|file| &file.path).map(|path| short_path(&planck, path)).collect();
    Ok(Page(Team { is_editing: view == "edit" || team.is_err(), alias, team, file, location }))
}

pub async fn skills(State(planck): State<Backend>) -> Page<Skills> {
    Page(Skills { skills: planck.skills().await })
}

pub async fn skill(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    Query(View { view }): Query<View>,
) -> PageResult<Skill> {
    let file = planck.settings().skill_file(&name).await?;
    let versions = planck.settings().skill_versions(&name).await?;
    let skill = planck.skills().await.into_iter().find(|skill| skill.name == name);
    let skill = skill.ok_or_else(|| Error::NotFound(format!("there is no skill `{name}`")))?;
    let location = file.path.iter().map(|path| short_path(&planck, path)).collect();
    Ok(Page(Skill { skill, file, location, versions, view }))
}

pub async fn memories(State(planck): State<Backend>) -> PageResult<Memories> {
    Ok(Page(Memories { memories: AgentMemory::all(&planck).await? }))
}

pub async fn memory(
    State(planck): State<Backend>,
    Path((team, agent)): Path<(String, String)>,
) -> PageResult<Memory> {
    Ok(Page(Memory { memory: AgentMemory::of(&planck, team, agent).await? }))
}

impl Skill {
    /// What a person has changed since the reflector last wrote.
    fn manual_changes(&self) -> Option<Diff> {
        let newest = self.versions.first().filter(|newest| newest.text != self.file.text)?;
        Some(Diff::between(&newest.text, &self.file.text))
    }
}
