//! Reads and edits skills, and looks back on what the reflector wrote.

use std::path::PathBuf;
use std::sync::Arc;

use planck_config::files::normalize_text;
use planck_config::{EditableFile, Error, FileText, Project, PromptFile, Versions};

use super::Settings;

const MAX_VERSIONS: usize = 20;

/// A text that the reflector gave a skill.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SkillVersion {
    /// From 1, in the order written.
    pub number: usize,
    /// The whole file.
    pub text: String,
    /// The version before it; empty for the first.
    pub earlier: String,
}

impl Settings {
    /// The skill's `SKILL.md`.
    pub async fn skill_file(&self, name: &str) -> Result<FileText, Error> {
        let name = name.to_owned();
        self.inspect(move |project| {
            let skill = find(project, &name)?;
            match &skill.path {
                Some(path) => Ok(EditableFile::open(&project.workspace, path)?.to_file_text()),
                None => {
                    Ok(FileText { path: None, text: skill.body.clone(), version: String::new() })
                }
            }
        })
        .await
    }

    /// The last 20 texts that the reflector gave the skill, newest first.
    pub async fn skill_versions(&self, name: &str) -> Result<Vec<SkillVersion>, Error> {
        let name = name.to_owned();
        self.inspect(move |project| {
            let Some(versions) = Versions::of(&project.workspace, &*find(project, &name)?) else {
                return Ok(Vec::new());
            };
            let version = |number: usize| {
                let earlier = versions.text(number - 1).unwrap_or_default();
                Some(SkillVersion { number, text: versions.text(number)?, earlier })
            };
            Ok((1..=versions.latest().0).rev().take(MAX_VERSIONS).filter_map(version).collect())
        })
        .await
    }

    /// Replaces the skill's file, if it still has this `version`. Returns the skill's name now.
    pub async fn save_skill(&self, name: &str, text: &str, version: &str) -> Result<String, Error> {
        let text = normalize_text(text);
        self.edit_skill(name, Some(version), move |project, skill, file| {
            replace(project, skill, file, &text)
        })
        .await
    }

    /// Sets whether every agent's prompt lists the skill, and changes nothing else in its file.
    pub async fn pin_skill(&self, name: &str, pinned: bool) -> Result<(), Error> {
        self.edit_skill(name, None, move |_, skill, file| {
            file.save(&skill.with_pin(&file.text(), pinned).map_err(Error::Config)?)
        })
        .await
    }

    /// Takes back what the reflector wrote after version `number`, if the file still has this
    /// `version`. With 0, the skill is removed.
    pub async fn revert_skill(
        &self,
        name: &str,
        number: usize,
        version: &str,
    ) -> Result<(), Error> {
        self.edit_skill(name, Some(version), move |project, skill, file| {
            let missing = || Error::NotFound(format!("`{}` has no such version", skill.name));
            let versions = Versions::of(&project.workspace, skill).ok_or_else(missing)?;
            match number {
                0 => file.remove(),
                _ => replace(project, skill, file, &versions.text(number).ok_or_else(missing)?)
                    .map(drop),
            }
        })
        .await
    }

    async fn edit_skill<T: Send + 'static>(
        &self,
        name: &str,
        version: Option<&str>,
        edit: impl FnOnce(&Project, &PromptFile, &EditableFile) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (name, version) = (name.to_owned(), version.map(str::to_owned));
        self.change(move |project| {
            let _without_reflector = project.workspace.lock_skills()?;
            let skill = find(project, &name)?;
            let file = EditableFile::open(&project.workspace, own_file(&skill)?)?;
            version.map_or(Ok(()), |version| file.require(&version))?;
            edit(project, &skill, &file)
        })
        .await
    }
}

fn find(project: &Project, name: &str) -> Result<Arc<PromptFile>, Error> {
    let skill = project.snapshot().skills.by_name.get(name).cloned();
    skill.ok_or_else(|| Error::NotFound(format!("there is no skill `{name}`")))
}

fn own_file(skill: &PromptFile) -> Result<&PathBuf, Error> {
    skill.path.as_ref().ok_or_else(|| {
        Error::Invalid(format!(
            "`{}` is built in; a skill of the same name replaces it",
            skill.name
        ))
    })
}

fn replace(
    project: &Project,
    skill: &PromptFile,
    file: &EditableFile,
    text: &str,
) -> Result<String, Error> {
    let name = skill.rewritten(text).map_err(Error::Config)?.name;
    if name != skill.name && find(project, &name).is_ok() {
        return Err(Error::Config(format!("the name `{name}` is taken; give it another")));
    }
    file.save(text).map(|()| name)
}
