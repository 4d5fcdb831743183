//! Teams, from `teams/<alias>/TEAM.json` and from the binary.

use std::path::{Path, PathBuf};

use planck_agent::{AgentSpec, Team};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::UnknownFields;
use crate::{LoadError, files, restrictions};

pub(crate) const DEFAULT_ALIAS: &str = "default";
const DEV_TEAM: [(&str, &str); 5] = [
    ("TEAM.json", include_str!("../../teams/dev-team/TEAM.json")),
    ("members/orchestrator.md", include_str!("../../teams/dev-team/members/orchestrator.md")),
    ("members/planner.md", include_str!("../../teams/dev-team/members/planner.md")),
    ("members/builder.md", include_str!("../../teams/dev-team/members/builder.md")),
    ("members/reviewer.md", include_str!("../../teams/dev-team/members/reviewer.md")),
];

/// A team that sessions can be started with.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TeamDefinition {
    /// The name of its folder, by which it is chosen.
    pub alias: String,
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// Its agents, with their prompts read in.
    pub members: Vec<AgentSpec>,
    #[doc(hidden)]
    pub notices: Vec<String>,
    /// None for one that is built in.
    pub(super) folder: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `name` and `members`")]
struct TeamFile {
    name: Option<String>,
    description: Option<String>,
    members: Vec<Member>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `type`, `system_prompt` and `tools`")]
struct Member {
    #[serde(rename = "type")]
    role: String,
    name: Option<String>,
    description: Option<String>,
    provider: Option<String>,
    model_id: Option<String>,
    base_url: Option<String>,
    effort: Option<planck_ai::Effort>,
    system_prompt: String,
    tools: Option<Vec<String>>,
    may_grant: Option<Vec<String>>,
    skills: Option<Vec<String>>,
    opts: Option<Map<String, Value>>,
    plan_approval: Option<bool>,
    prompt_hook: Option<String>,
    turn_end_hook: Option<String>,
    compactor: Option<String>,
    persistence: Option<String>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl TeamDefinition {
    /// One orchestrator with `tools`: the team of a session that names none.
    pub(crate) fn solo(tools: Vec<String>) -> Self {
        let mut lead =
            AgentSpec::new(AgentSpec::ORCHESTRATOR, include_str!("../../teams/default.md"));
        lead.tools = tools;
        Self {
            alias: DEFAULT_ALIAS.to_owned(),
            name: "Default".to_owned(),
            description: "One agent with every tool, which starts workers when it needs them."
                .to_owned(),
            members: vec![lead],
            notices: Vec::new(),
            folder: None,
        }
    }

    #[doc(hidden)]
    pub fn is_built_in(&self) -> bool {
        self.folder.is_none()
    }

    #[doc(hidden)]
    pub fn is_solo(&self) -> bool {
        self.alias == DEFAULT_ALIAS && self.folder.is_none()
    }

    pub(crate) fn dev_team() -> Self {
        let file = |name: &str| {
            Ok(DEV_TEAM.iter().find(|(n, _)| *n == name).map(|(_, text)| (*text).to_owned()))
        };
        Self::parse("dev-team", Path::new(DEV_TEAM[0].0), DEV_TEAM[0].1, file)
            .expect("the bundled team is valid")
    }

    /// `None` if `folder` holds no team.
    pub(crate) fn load(alias: &str, folder: &Path) -> Result<Option<Self>, LoadError> {
        let path = folder.join("TEAM.json");
        let Some(text) = files::read_text(&path)? else { return Ok(None) };
        Self::from_text(alias, &path, &text).map(Some)
    }

    /// Validates `text` as a team, assuming that the files it names exist.
    pub(crate) fn check(path: &Path, text: &str) -> Result<(), LoadError> {
        Self::parse("", path, text, |name| Ok(Some(name.to_owned()))).map(drop)
    }

    /// The team that `text` would give as the `TEAM.json` at `path`.
    #[doc(hidden)]
    pub fn from_text(alias: &str, path: &Path, text: &str) -> Result<Self, LoadError> {
        let folder = path.parent().unwrap_or(path);
        let file = |name: &str| match (
            folder.join(name.replace('\\', "/")).canonicalize(),
            folder.canonicalize(),
        ) {
            (Ok(file), Ok(real)) if file.starts_with(&real) && !holds_settings(folder, &real) => {
                files::read_text(&file)
            }
            // Otherwise a cloned project could have any file of the user's sent to a model.
            (Ok(_), _) => Err(format!("`{name}` is outside the team's folder; move it there")),
            (Err(_), _) => Ok(None),
        };
        Ok(Self { folder: Some(folder.to_owned()), ..Self::parse(alias, path, text, file)? })
    }

    fn parse(
        alias: &str,
        path: &Path,
        text: &str,
        read: impl Fn(&str) -> Result<Option<String>, String>,
    ) -> Result<Self, LoadError> {
        let file: TeamFile = files::parse_json(path, text)?;
        let error_at =
            |word: &str, problem: &str| format!("{}: {problem}", files::locate(path, text, word));
        let unknown = file.unknown.iter().chain(file.members.iter().flat_map(|m| &m.unknown));
        restrictions::refuse(unknown.clone()).map_err(|(field, problem)| {
            LoadError::unknown_restriction(error_at(field, &problem))
        })?;
        let notices = unknown
            .map(|(name, _)| {
                error_at(name, &format!("`{name}` is not a field of this version, and is ignored"))
            })
            .collect();
        let members = file.members.into_iter().map(|member| {
            let prompt = prompt(&member.system_prompt, &read)
                .map_err(|e| error_at(&member.system_prompt, &e))?;
            Ok(member.into_spec(&prompt))
        });
        let members = members.collect::<Result<Vec<_>, String>>()?;
        Team::founding_records(&members, None)
            .map_err(|error| error_at("members", &error.to_string()))?;
        let name = file.name.unwrap_or(alias.to_owned());
        let description = file.description.unwrap_or_default();
        Ok(Self { alias: alias.to_owned(), name, description, members, notices, folder: None })
    }
}

/// Whether a team's `folder`, resolved to `real`, contains its own `.planck` and so the keys in it.
fn holds_settings(folder: &Path, real: &Path) -> bool {
    let own = folder.ancestors().nth(2).and_then(|own| own.canonicalize().ok());
    own.is_some_and(|own| own.starts_with(real))
}

/// Treats `system_prompt` as a path if such a file exists, or if it looks like a file name.
fn prompt(
    value: &str,
    read: impl Fn(&str) -> Result<Option<String>, String>,
) -> Result<String, String> {
    if value.trim().is_empty()
        || value.contains('\n')
        || !value.contains(|c: char| c.is_alphanumeric())
    {
        return Ok(value.to_owned());
    }
    let is_file_name =
        !value.contains(' ') && [".md", ".txt"].iter().any(|end| value.ends_with(end));
    match read(value)? {
        Some(text) => Ok(text),
        None if is_file_name => Err(format!(
            "there is no `{value}` in the team's folder; create it, or write the prompt in its place"
        )),
        None => Ok(value.to_owned()),
    }
}

impl Member {
    fn into_spec(self, prompt: &str) -> AgentSpec {
        let mut spec = AgentSpec::new(&self.role, prompt);
        spec.name = self.name.unwrap_or(self.role);
        spec.description = self.description.unwrap_or_default();
        spec.tools = self.tools.unwrap_or_default();
        spec.may_grant = self.may_grant;
        spec.plan_approval = self.plan_approval.unwrap_or(false);
        spec.skills = self.skills.unwrap_or_default();
        (spec.prompt_hook, spec.turn_end_hook) = (self.prompt_hook, self.turn_end_hook);
        (spec.compactor, spec.persistence) = (self.compactor, self.persistence);
        spec.model.provider = self.provider;
        spec.model.model_id = self.model_id;
        spec.model.base_url = self.base_url.filter(|url| !url.trim().is_empty());
        spec.model.effort = self.effort;
        spec.model.params = self.opts.unwrap_or_default();
        spec
    }
}
