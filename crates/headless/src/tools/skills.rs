//! `load_skill` and `list_skills`.

use std::sync::Arc;

use planck_agent::{Tool, ToolContext, read_only, tool};
use planck_config::Project;
use planck_store::Database;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) const LOAD: &str = "load_skill";
pub(crate) const LIST: &str = "list_skills";
const SHORTENED: &str =
    "\n[Descriptions are shortened so that all fit. load_skill gives a whole skill.]";
const NAMES_IN_AN_ERROR: usize = 50;

#[derive(Deserialize, JsonSchema)]
struct Load {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct List {}

/// Loads are counted for each agent of `team`.
pub(crate) fn tools(
    project: &Arc<Project>,
    database: &Arc<Database>,
    team: &str,
) -> [Arc<dyn Tool>; 2] {
    let (lister, project, database) = (project.clone(), project.clone(), database.clone());
    let team = team.to_owned();
    [
        tool(LOAD, "Read a skill before work that it covers.", move |arguments, context| {
            load(project.clone(), database.clone(), team.clone(), arguments, context)
        }),
        tool(LIST, "List all skills.", move |_: List, context: ToolContext| {
            list(lister.clone(), context.max_bytes)
        }),
    ]
    .map(read_only)
}

async fn load(
    project: Arc<Project>,
    database: Arc<Database>,
    team: String,
    Load { name }: Load,
    context: ToolContext,
) -> Result<String, String> {
    let snapshot = project.refresh_except_config().await;
    let Some(skill) = snapshot.skills.get(&name).filter(|skill| !skill.hidden) else {
        let names: Vec<_> = snapshot
            .skills
            .loadable()
            .take(NAMES_IN_AN_ERROR)
            .map(|skill| skill.name.as_str())
            .collect();
        return Err(format!("There is no skill `{name}`. There are: {}.", names.join(", ")));
    };
    database
        .note_skill_load(&team, &context.caller.name, &skill.name)
        .await
        .map_err(|error| error.to_string())?;
    Ok(skill.loaded())
}

async fn list(project: Arc<Project>, max_bytes: usize) -> Result<String, String> {
    let snapshot = project.refresh_except_config().await;
    let whole = snapshot.skills.loadable().map(|skill| skill.line()).collect::<Vec<_>>().join("\n");
    if whole.len() <= max_bytes {
        return Ok(whole);
    }
    let names: usize =
        snapshot.skills.loadable().map(|skill| skill.name.len() + "- : \n".len()).sum();
    let share =
        max_bytes.saturating_sub(names + SHORTENED.len()) / snapshot.skills.loadable().count();
    let lines = snapshot.skills.loadable().map(|skill| {
        format!("- {}: {}", skill.name, planck_sidecar_kit::head(&skill.description, share))
    });
    Ok(lines.collect::<Vec<_>>().join("\n") + SHORTENED)
}
