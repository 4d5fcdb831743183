//! Reads and edits `TEAM.json`.

use std::path::PathBuf;

use planck_config::files::normalize_text;
use planck_config::{EditableFile, Error, FileText, Project, TeamDefinition};
use serde_json::json;

use super::Settings;
use crate::tools::ToolNames;

const MAX_ALIAS_CHARS: usize = 64;

impl Settings {
    /// The alias of each team that is left out, and what is wrong with its file.
    pub async fn broken_teams(&self) -> Vec<(String, String)> {
        self.project.refresh().await.left_out_teams()
    }

    /// The team's `TEAM.json`, even a broken one. For one that is built in, a file to start from.
    pub async fn team_file(&self, alias: &str) -> Result<FileText, Error> {
        let (alias, names) = (alias.to_owned(), self.tool_names.clone());
        self.inspect(move |project| match existing_file(project, &alias) {
            Some(path) => Ok(EditableFile::open(&project.workspace, &path)?.to_file_text()),
            None => {
                let text = to_team_json(&names, &*project.snapshot().team(&alias)?);
                Ok(FileText { path: None, text, version: String::new() })
            }
        })
        .await
    }

    /// Replaces the team's file, if it still has this `version`; with none, adds a team to the
    /// project. A team that would not load is refused. Returns warnings of lesser faults.
    pub async fn save_team(
        &self,
        alias: &str,
        text: &str,
        version: Option<&str>,
    ) -> Result<Vec<String>, Error> {
        let alias = alias.to_owned();
        let text = normalize_text(text);
        let version = version.map(str::to_owned);
        self.change(move |project| {
            let path = match (existing_file(project, &alias), &version) {
                (Some(path), Some(_)) => path,
                (None, None) => new_file(project, &alias)?,
                (Some(_), None) => {
                    return Err(Error::InUse(format!(
                        "there is a team `{alias}` already; choose another alias"
                    )));
                }
                (None, Some(_)) => {
                    return Err(Error::NotFound(format!("the team `{alias}` has no file")));
                }
            };
            let file = EditableFile::open(&project.workspace, &path)?;
            version.map_or(Ok(()), |version| file.require(&version))?;
            let team = TeamDefinition::from_text(&alias, &path, &text)?;
            file.save(&text)?;
            let config = project.config();
            let stranded = team.members.iter().filter_map(|member| {
                Some(format!(
                    "{} cannot run: {}",
                    member.name,
                    config.models.resolve(&member.model).err()?
                ))
            });
            Ok(team.notices.iter().cloned().chain(stranded).collect())
        })
        .await
    }
}

/// The project's wins. The alias must be one that was found, as it becomes part of a path.
fn existing_file(project: &Project, alias: &str) -> Option<PathBuf> {
    let is_known = !matches!(project.snapshot().team(alias), Err(Error::NotFound(_)));
    let files =
        project.workspace.layers().map(|layer| layer.join("teams").join(alias).join("TEAM.json"));
    files.into_iter().rfind(|path| is_known && path.exists())
}

fn new_file(project: &Project, alias: &str) -> Result<PathBuf, Error> {
    let is_plain = alias.starts_with(char::is_alphanumeric)
        && alias.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    if !is_plain || alias.chars().count() > MAX_ALIAS_CHARS {
        return Err(Error::Invalid(format!(
            "a team's alias is 1 to {MAX_ALIAS_CHARS} letters, digits, `-` and `_`"
        )));
    }
    Ok(project.workspace.planck_dir().join("teams").join(alias).join("TEAM.json"))
}

fn to_team_json(names: &ToolNames, team: &TeamDefinition) -> String {
    let members = team.members.iter().map(|member| {
        let mut tools = member.tools.clone();
        // The default team has these without listing them.
        let implied = names.of_sidecars_and_board().into_iter().filter(|_| team.is_solo());
        tools.extend(implied.filter(|tool| !member.tools.contains(tool)));
        let mut entry = json!({"type": member.role, "name": member.name, "description": member.description, "system_prompt": member.system_prompt, "tools": tools});
        if let Some(granted) = &member.may_grant {
            entry["may_grant"] = json!(granted);
        }
        if member.plan_approval {
            entry["plan_approval"] = json!(true);
        }
        entry
    });
    let members: Vec<_> = members.collect();
    format!("{:#}\n", json!({"description": team.description, "members": members}))
}
