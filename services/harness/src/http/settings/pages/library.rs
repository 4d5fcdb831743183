//! Teams, skills and memory.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, State};
use planck_headless::{Error, FileText, Planck, Recipe, SkillVersion, TeamDefinition};

use super::{Page, Shown, View, short_path};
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
    /// Empty if it has no file.
    place: String,
    is_edited: bool,
}

#[derive(Template)]
#[template(path = "settings/skills.html")]
pub struct Skills {
    skills: Vec<Arc<Recipe>>,
}

#[derive(Template)]
#[template(path = "settings/skill.html")]
pub struct Skill {
    skill: Arc<Recipe>,
    file: FileText,
    place: String,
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

pub async fn teams(State(planck): State<Planck>) -> Page<Teams> {
    Page(Teams {
        teams: planck.teams().await,
        broken: planck.broken_teams().await,
        default: planck.team(None).await.map(|team| team.alias.clone()).unwrap_or_default(),
    })
}

pub async fn team(
    State(planck): State<Planck>,
    Path(alias): Path<String>,
    Query(View { view }): Query<View>,
) -> Shown<Team> {
    let (team, file) = (planck.team(Some(&alias)).await, planck.team_file(&alias).await);
    if let Err(missing @ Error::NotFound(_)) = team {
        return Err(missing.into());
    }
    let place =
        file.iter().flat_map(|file| &file.path).map(|path| short_path(&planck, path)).collect();
    Ok(Page(Team { is_edited: view == "edit" || team.is_err(), alias, team, file, place }))
}

pub async fn skills(State(planck): State<Planck>) -> Page<Skills> {
    Page(Skills { skills: planck.skills().await })
}

pub async fn skill(
    State(planck): State<Planck>,
    Path(name): Path<String>,
    Query(View { view }): Query<View>,
) -> Shown<Skill> {
    let (file, versions) = (planck.skill_file(&name).await?, planck.skill_versions(&name).await?);
    let skill = planck.skills().await.into_iter().find(|skill| skill.name == name);
    let skill = skill.ok_or_else(|| Error::NotFound(format!("there is no skill `{name}`")))?;
    let place = file.path.iter().map(|path| short_path(&planck, path)).collect();
    Ok(Page(Skill { skill, file, place, versions, view }))
}

pub async fn memories(State(planck): State<Planck>) -> Shown<Memories> {
    Ok(Page(Memories { memories: AgentMemory::all(&planck).await? }))
}

pub async fn memory(
    State(planck): State<Planck>,
    Path((team, agent)): Path<(String, String)>,
) -> Shown<Memory> {
    Ok(Page(Memory { memory: AgentMemory::of(&planck, team, agent).await? }))
}

impl Skill {
    /// What a person has changed since the reflector last wrote.
    fn own_changes(&self) -> Option<Diff> {
        let newest = self.versions.first().filter(|newest| newest.text != self.file.text)?;
        Some(Diff::between(&newest.text, &self.file.text))
    }
}
