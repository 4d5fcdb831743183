//! What agents are told of skills.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::PromptFile;
use super::search::{Kind, Naming};
use crate::PromptFiles;

const MAX_NOTICE_LINES: usize = 20;
/// A project or a home folder may have any number of pinned skills, with long descriptions.
const MAX_INDEX_BYTES: usize = 8_000;
const PIN: &str = "always_present";
const SETUP_HEAD: &str = "---\nname: planck_setup\ndescription: How to configure Planck.\n---\n";

/// The configuration reference, made of the manual's own pages.
pub(super) fn planck_setup() -> Arc<PromptFile> {
    let pages = [
        include_str!("../../manual/configuration.md"),
        include_str!("../../manual/teams.md"),
        include_str!("../../manual/skills.md"),
        include_str!("../../manual/sidecars.md"),
    ];
    Arc::new(
        PromptFile::parse(
            Kind::Skill,
            &Naming::Default(String::new()),
            &format!("{SETUP_HEAD}{}", pages.join("\n")),
        )
        .expect("the bundled skill is valid"),
    )
}

impl PromptFile {
    #[doc(hidden)]
    pub fn line(&self) -> String {
        format!("- {}: {}", self.name, self.description)
    }

    /// The text that `load_skill` returns.
    #[doc(hidden)]
    pub fn loaded(&self) -> String {
        match self.path.as_deref().and_then(std::path::Path::parent) {
            Some(folder) => format!(
                "[Skill {}. Its files are in {}]\n{}",
                self.name,
                folder.display(),
                self.body.replace("${CLAUDE_SKILL_DIR}", &folder.to_string_lossy())
            ),
            None => self.body.clone(),
        }
    }

    /// The skill as it would be with `text` in its file.
    #[doc(hidden)]
    pub fn rewritten(&self, text: &str) -> Result<Self, String> {
        let folder = self.path.as_deref().and_then(|path| path.parent()?.file_name());
        let naming = Naming::Default(folder.unwrap_or_default().to_string_lossy().into_owned());
        Self::parse(Kind::Skill, &naming, text)
    }

    /// `text`, the skill's file, with `always_present` set or cleared. Only that line changes, so
    /// comments are kept.
    #[doc(hidden)]
    pub fn with_pin(&self, text: &str, pinned: bool) -> Result<String, String> {
        let mut lines: Vec<_> = text.trim_start().split_inclusive('\n').collect();
        let is_fence = |line: &&str| line.trim() == "---";
        if !lines.first().is_some_and(is_fence) {
            lines.splice(..0, ["---\n"; 2]);
        }
        let end = lines.iter().skip(1).position(is_fence).map_or(lines.len(), |at| at + 1);
        let is_pin = |line: &&str| {
            line.split_once(':')
                .is_some_and(|(key, _)| key.trim_end().trim_matches(['"', '\'']) == PIN)
        };
        let others: String = lines[1..end].iter().copied().filter(|line| !is_pin(line)).collect();
        let fields = |head: &str| {
            let mut fields: Map<String, Value> = serde_saphyr::from_str(head).ok()?;
            fields.shift_remove(PIN);
            Some(fields).filter(|fields| !fields.is_empty())
        };
        let before = self.rewritten(text)?;
        let fields_before = fields(&lines[1..end].concat());
        // Removing the line is enough to unpin, unless `metadata` sets the field too.
        for head in [others.clone(), format!("{others}{PIN}: {pinned}\n")] {
            let text = format!("{}{head}{}", lines[0], lines[end..].concat());
            let after = self.rewritten(&text)?;
            if after.always_present == pinned
                && (&after.name, &after.description, &after.body)
                    == (&before.name, &before.description, &before.body)
                && (fields_before.is_none() || fields_before == fields(&head))
            {
                return Ok(text);
            }
        }
        Err(format!(
            "its front matter cannot safely be changed; edit it, and set `{PIN}: {pinned}` yourself"
        ))
    }
}

impl PromptFiles {
    /// The skills that an agent may load.
    pub fn loadable(&self) -> impl Iterator<Item = &Arc<PromptFile>> {
        self.by_name.values().filter(|skill| !skill.hidden)
    }

    /// The skill list for a system prompt: the `declared` and pinned skills, then the `top` others
    /// by the agent's `weights`. Skills that the agent has never loaded are ranked newest first.
    pub fn index(
        &self,
        declared: &[String],
        weights: &HashMap<String, f64>,
        top: usize,
    ) -> Option<String> {
        let declared: Vec<_> =
            declared.iter().filter_map(|name| Some(&self.get(name)?.name)).collect();
        let (fixed, mut others): (Vec<_>, Vec<_>) = self
            .loadable()
            .partition(|skill| skill.always_present || declared.contains(&&skill.name));
        let weight = |skill: &PromptFile| weights.get(&skill.name).copied().unwrap_or(-1.0);
        others.sort_by(|a, b| weight(b).total_cmp(&weight(a)).then(b.modified.cmp(&a.modified)));
        let mut bytes = 0;
        let lines = fixed.into_iter().chain(others.into_iter().take(top)).map(|skill| skill.line());
        let lines = Vec::from_iter(lines.take_while(|line| {
            bytes += line.len() + 1;
            bytes <= MAX_INDEX_BYTES
        }));
        let unlisted = match self.loadable().count() - lines.len() {
            0 => String::new(),
            count => format!("There are {count} more skills than these.\n"),
        };
        (!lines.is_empty())
            .then(|| format!("{unlisted}Skills for load_skill:\n{}", lines.join("\n")))
    }

    /// A notice of the skills that differ from the versions in `known`, which is then updated.
    pub fn change_notice(&self, known: &mut Value) -> Option<String> {
        let versions: Map<_, _> = self
            .loadable()
            .map(|skill| (skill.name.clone(), skill.version.clone().into()))
            .collect();
        let before = std::mem::replace(known, versions.into());
        let before = before.as_object()?;
        let changed = self.loadable().filter(|skill| {
            before.get(&skill.name).is_none_or(|version| *version != skill.version)
        });
        let removed = before
            .keys()
            .filter(|name| known.get(name).is_none())
            .map(|name| format!("- {name} was removed"));
        let mut lines: Vec<_> = changed.map(|skill| skill.line()).chain(removed).collect();
        if lines.len() > MAX_NOTICE_LINES {
            let more = lines.split_off(MAX_NOTICE_LINES).len();
            lines.push(format!("- and {more} more"));
        }
        (!lines.is_empty())
            .then(|| format!("These skills are new or have changed:\n{}", lines.join("\n")))
    }
}
