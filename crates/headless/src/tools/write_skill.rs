//! `write_skill`, which only side agents have.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use planck_agent::{Caller, Tool, ToolContext, ordered};
use planck_config::{
    MAX_DESCRIPTION_CHARS, MAX_NAME_CHARS, PromptFile, PromptFiles, Versions, Workspace, files,
};
use planck_sandbox::Vault;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{ToolNames, outside};
use crate::session::Session;

pub(super) const NAME: &str = "write_skill";
const CREATOR: &str = "agent";
const MAX_CONTENT_BYTES: usize = 16_000;
/// Two skills that share this fraction of their words count as duplicates.
const TOO_ALIKE: f64 = 0.7;
const FIRST_EAST_ASIAN: char = '\u{2e80}';

#[derive(Deserialize, JsonSchema)]
struct Draft {
    /// Lower case, with hyphens
    name: String,
    /// When to use it
    description: String,
    /// The steps, in Markdown
    content: String,
}

pub(crate) fn tool(session: Session, names: ToolNames, vault: Arc<Vault>) -> Arc<dyn Tool> {
    let description = "Add a skill to this project, or replace one that an agent wrote.";
    ordered(planck_agent::tool(NAME, description, move |draft, context: ToolContext| {
        let (session, names, vault) = (session.clone(), names.clone(), vault.clone());
        async move { write(&session, &names, &vault, draft, context.caller).await }
    }))
}

async fn write(
    session: &Session,
    names: &ToolNames,
    vault: &Vault,
    draft: Draft,
    author: Caller,
) -> Result<String, String> {
    let project = &names.project;
    let draft = draft.checked()?;
    let workspace = project.workspace.clone();
    let outside = outside::source(session, names, vault).await;
    let outside = outside.unwrap_or_else(|_| Some("requests that could not be checked".to_owned()));
    let alone = tokio::task::spawn_blocking(move || workspace.lock_skills()).await;
    let _lock = alone.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
    let snapshot = project.refresh_except_config().await;
    let name = &draft.name;
    let path = place(&project.workspace, &snapshot.skills, &draft)?;
    let unsaved = |problem: String| format!("`{name}` cannot be saved: {problem}.");
    if let Some(source) = outside {
        project.workspace.propose(&path, &author, true, |_| Ok(draft.text())).map_err(unsaved)?;
        let notice = format!(
            "the skill `{name}` waits for your review, as this session has outside content from \
             {source}; see `planck proposals`, or the settings page"
        );
        session.notify(&notice).await;
        return Ok(format!("Proposed `{name}`. It waits for a person, so do not write it again."));
    }
    let saved = project.workspace.save_learned_skill(name, &draft.text());
    saved.map_err(|error| unsaved(error.to_string()))?;
    project.refresh_except_config().await;
    session.notify(&format!("the skill `{name}` was written to {}", path.display())).await;
    Ok(format!("Saved `{name}`."))
}

impl Draft {
    fn checked(self) -> Result<Self, String> {
        let name = self.name.trim().to_lowercase().replace(' ', "-");
        let description = self.description.split_whitespace().collect::<Vec<_>>().join(" ");
        let content = self.content.trim().replace("\r\n", "\n").replace('\r', "\n");
        let is_plain = name.starts_with(|c: char| c.is_alphanumeric())
            && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        if !is_plain || name.chars().count() > MAX_NAME_CHARS {
            Err(format!("`name` must be 1 to {MAX_NAME_CHARS} letters, digits and hyphens."))
        } else if !(1..=MAX_DESCRIPTION_CHARS).contains(&description.chars().count()) {
            Err(format!("`description` must be 1 to {MAX_DESCRIPTION_CHARS} characters."))
        } else if !(1..=MAX_CONTENT_BYTES).contains(&content.len()) {
            Err(format!("`content` must be 1 to {MAX_CONTENT_BYTES} bytes."))
        } else {
            Ok(Self { name, description, content })
        }
    }

    /// A JSON string is YAML too, so no text can add a field.
    fn text(&self) -> String {
        let (name, description) = (json!(self.name), json!(self.description));
        format!(
            "---\nname: {name}\ndescription: {description}\ncreator: {CREATOR}\n---\n{}\n",
            self.content
        )
    }

    fn resembles(&self, skill: &PromptFile) -> bool {
        let alike = |ours: &str, theirs: &str| {
            let (ours, theirs) = (words(ours), words(theirs));
            ours.intersection(&theirs).count() as f64 / ours.union(&theirs).count() as f64
                >= TOO_ALIKE
        };
        words(&self.name) == words(&skill.name)
            || alike(
                &format!("{} {}", self.description, self.content),
                &format!("{} {}", skill.description, skill.body),
            )
            || self.content == skill.body
    }
}

/// Chinese and Japanese have no spaces, so there each pair of characters counts as a word.
fn words(text: &str) -> HashSet<String> {
    let mut words = HashSet::new();
    for run in text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty()) {
        let signs: Vec<_> = run.to_lowercase().chars().collect();
        let length = if signs.iter().any(|c| *c >= FIRST_EAST_ASIAN) {
            2.min(signs.len())
        } else {
            signs.len()
        };
        words.extend(signs.windows(length).map(String::from_iter));
    }
    words
}

/// The path of the draft's file, if it may be written.
fn place(workspace: &Workspace, skills: &PromptFiles, draft: &Draft) -> Result<PathBuf, String> {
    let (name, text) = (&draft.name, draft.text());
    let (folder, versions) = Versions::at(workspace, name);
    let path = folder.join("SKILL.md");
    let not_ours =
        || format!("`{name}` is a person's skill, and stays as it is. Do not write a copy of it.");
    let current = match skills.get(name) {
        // A file here would shadow a skill of this name elsewhere, which is as bad as overwriting
        // it.
        Some(skill)
            if skill.path.as_ref() != Some(&path) || skill.creator.as_deref() != Some(CREATOR) =>
        {
            return Err(not_ours());
        }
        Some(_) => files::read_text(&path)?,
        None if folder.symlink_metadata().is_ok() => return Err(not_ours()),
        None => None,
    };
    let (_, latest) = versions.latest();
    if current.is_none() && latest.is_some() {
        return Err(format!(
            "A person has removed `{name}`. Do not write it again, under any name."
        ));
    }
    if current.is_some() && latest.is_some() && current != latest {
        return Err(not_ours());
    }
    if current.as_ref() == Some(&text) {
        return Err(format!("`{name}` says just that already."));
    }
    if let Some(twin) =
        skills.by_name.values().find(|skill| current.is_none() && draft.resembles(skill))
    {
        return Err(format!(
            "Not saved: `{}` says much the same. Improve that one, or write nothing.",
            twin.name
        ));
    }
    Ok(path)
}
