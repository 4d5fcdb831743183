//! The history of the skills that agents write, which a person can look back on and revert.

use std::fs;
use std::path::{Path, PathBuf};

use super::PromptFile;
use crate::{EditableFile, Error, Workspace, files, private};

/// Every text that an agent has given one skill, as `1.md`, `2.md` and so on.
pub struct Versions(PathBuf);

impl Versions {
    /// The folder that a skill of this name is written to, and its versions.
    pub fn at(workspace: &Workspace, name: &str) -> (PathBuf, Self) {
        let versions = Self(workspace.state_dir().join("skill-versions").join(name));
        (workspace.planck_dir().join("skills").join(name), versions)
    }

    /// `None` if no agent has written to the skill's file.
    pub fn of(workspace: &Workspace, skill: &PromptFile) -> Option<Self> {
        let own = skill.path.as_deref()?.parent()?;
        let (folder, versions) = Self::at(workspace, own.file_name()?.to_str()?);
        (folder == own && versions.latest().0 > 0).then_some(versions)
    }

    pub fn text(&self, number: usize) -> Option<String> {
        files::read_text(&self.path(number)).ok().flatten()
    }

    fn path(&self, number: usize) -> PathBuf {
        self.0.join(format!("{number}.md"))
    }

    pub fn latest(&self) -> (usize, Option<String>) {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let numbers = entries
            .filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".md")?.parse().ok());
        let last = numbers.max().unwrap_or(0);
        (last, self.text(last))
    }
}

impl Workspace {
    /// Writes a skill that an agent has learned, and keeps the text as its newest version.
    #[doc(hidden)]
    pub fn save_learned_skill(&self, name: &str, text: &str) -> Result<(), Error> {
        let (folder, versions) = Versions::at(self, name);
        let (path, (count, latest)) = (folder.join("SKILL.md"), versions.latest());
        let replace = |path: &Path, text: &str| EditableFile::open(self, path)?.save(text);
        files::refuse_links(self.root(), &path).map_err(Error::Config)?;
        // A skill that came with the project has no saved version yet, so save its text first.
        let earlier = files::read_text(&path).map_err(Error::Config)?.filter(|_| latest.is_none());
        earlier.iter().try_for_each(|earlier| replace(&versions.path(count + 1), earlier))?;
        let newest = versions.path(count + 1 + earlier.iter().len());
        replace(&newest, text)?;
        // On failure remove the version, or the mismatch with the file would look like a person's
        // edit.
        replace(&path, text).inspect_err(|_| drop(fs::remove_file(&newest)))
    }

    /// Held by whoever changes a skill.
    #[doc(hidden)]
    pub fn lock_skills(&self) -> Result<fs::File, Error> {
        private::lock(&self.state_dir().join("locks/skills"))
    }
}
