//! `load_skill` and `list_skills`.

use std::sync::Arc;

use planck_agent::{Tool, ToolContext, read_only, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::planck::Core;

pub(crate) const LOAD: &str = "load_skill";
pub(crate) const LIST: &str = "list_skills";
const NAMES_IN_AN_ERROR: usize = 50;

#[derive(Deserialize, JsonSchema)]
struct Load {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct List {}

/// Loads are counted for each agent of `team`.
pub(crate) fn tools(core: &Arc<Core>, team: &str) -> [Arc<dyn Tool>; 2] {
    let (loader, lister, team) = (core.clone(), core.clone(), team.to_owned());
    [
        tool(LOAD, "Read a skill before work that it covers.", move |arguments, context| {
            load(loader.clone(), team.clone(), arguments, context)
        }),
        tool(LIST, "List all skills.", move |_: List, _| list(lister.clone())),
    ]
    .map(read_only)
}

async fn load(
    core: Arc<Core>,
    team: String,
    Load { name }: Load,
    context: ToolContext,
) -> Result<String, String> {
    let shelf = core.library.refresh_but_config().await;
    let Some(skill) = shelf.skills.get(&name).filter(|skill| !skill.hidden) else {
        let names: Vec<_> = shelf
            .skills
            .offered()
            .take(NAMES_IN_AN_ERROR)
            .map(|skill| skill.name.as_str())
            .collect();
        return Err(format!("There is no skill `{name}`. There are: {}.", names.join(", ")));
    };
    core.database
        .note_skill_load(&team, &context.caller.name, &skill.name)
        .await
        .map_err(|error| error.to_string())?;
    Ok(skill.loaded())
}

async fn list(core: Arc<Core>) -> Result<String, String> {
    let shelf = core.library.refresh_but_config().await;
    Ok(shelf.skills.offered().map(|skill| skill.line()).collect::<Vec<_>>().join("\n"))
}
