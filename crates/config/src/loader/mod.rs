//! Loads the configuration, teams, skills, commands and agents from disk into one snapshot. Where
//! an edit has broken a file, the snapshot keeps the last good version.

mod agents;
mod front_matter;
pub mod instructions;
mod prompt_files;
mod search;
mod skills;
mod teams;
mod versions;

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use crate::config::{Config, Sources};
use crate::{Error, LoadError, Workspace};

pub use agents::{AgentProfile, ToolIdentity};
pub use prompt_files::{MAX_DESCRIPTION_CHARS, MAX_NAME_CHARS, PromptFile, PromptFiles};
use search::Kind;
use teams::DEFAULT_ALIAS;
pub use teams::TeamDefinition;

pub use versions::Versions;

pub(crate) struct Loader {
    workspace: Workspace,
    /// The JSON that a host program gave.
    pub(crate) host_config: String,
    teams: [Arc<TeamDefinition>; 2],
    skills: [Arc<PromptFile>; 1],
}

/// All that was loaded at one moment.
pub struct ConfigSnapshot {
    sources: Sources,
    pub config: Arc<Config>,
    /// By alias. A team that has never loaded has its error here.
    teams: BTreeMap<String, Result<Arc<TeamDefinition>, LoadError>>,
    pub skills: PromptFiles,
    pub commands: PromptFiles,
    pub agents: PromptFiles,
    /// The project's folders that are not read, since an agent may have made them.
    held_folders: Vec<&'static str>,
    broken_config: Option<LoadError>,
    broken_teams: Vec<String>,
}

impl Loader {
    /// `tools` are those of the default team.
    pub fn new(workspace: Workspace, host_config: String, tools: Vec<String>) -> Self {
        let teams = [TeamDefinition::solo(tools), TeamDefinition::dev_team()].map(Arc::new);
        Self { workspace, host_config, teams, skills: [skills::planck_setup()] }
    }

    /// Reads the configuration alone, and fails if it is bad: there is no earlier one to keep.
    pub(crate) fn first_snapshot(&self) -> Result<ConfigSnapshot, LoadError> {
        let sources = Sources::read(&self.workspace)?;
        let config = Arc::new(Config::load(&sources, &self.host_config)?);
        config.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        Ok(ConfigSnapshot::new(sources, config))
    }

    pub(crate) fn is_built_in_team(&self, alias: &str) -> bool {
        self.teams.iter().any(|team| team.alias == alias)
    }

    pub fn load(&self, previous: &ConfigSnapshot, with_config: bool) -> ConfigSnapshot {
        let mut snapshot = ConfigSnapshot::new(previous.sources.clone(), previous.config.clone());
        snapshot.broken_config = match with_config {
            true => self.load_config(&mut snapshot).err().map(kept_last_good),
            false => previous.broken_config.clone(),
        };
        self.load_teams(&mut snapshot, previous);
        snapshot.held_folders = self.workspace.held_folders();
        let scan = |kind, bundled: &[Arc<PromptFile>], previous: &PromptFiles| {
            PromptFiles::scan(&self.workspace, &snapshot.held_folders, kind, bundled, previous)
        };
        snapshot.skills = scan(Kind::Skill, &self.skills, &previous.skills);
        snapshot.commands = scan(Kind::Command, &[], &previous.commands);
        snapshot.agents = scan(Kind::Agent, &[], &previous.agents);
        let known = previous.notices();
        snapshot
            .notices()
            .iter()
            .filter(|notice| !known.contains(notice))
            .for_each(|notice| tracing::warn!("{notice}"));
        snapshot
    }

    fn load_config(&self, snapshot: &mut ConfigSnapshot) -> Result<(), LoadError> {
        let sources = Sources::read(&self.workspace)?;
        if sources != snapshot.sources {
            snapshot.config = Arc::new(Config::load(&sources, &self.host_config)?);
            snapshot.sources = sources;
        }
        Ok(())
    }

    fn load_teams(&self, snapshot: &mut ConfigSnapshot, previous: &ConfigSnapshot) {
        snapshot.teams.extend(self.teams.iter().map(|team| (team.alias.clone(), Ok(team.clone()))));
        let folders =
            self.workspace.layers().into_iter().flat_map(|layer| fs::read_dir(layer.join("teams")));
        for folder in folders.flatten().flatten() {
            let alias = folder.file_name().to_string_lossy().into_owned();
            let team =
                match (TeamDefinition::load(&alias, &folder.path()), previous.teams.get(&alias)) {
                    (Ok(None), _) => continue,
                    (Ok(Some(team)), _) => Ok(Arc::new(team)),
                    // Keep only the same folder's team: another with this alias may have more tools
                    // than intended.
                    (Err(problem), Some(Ok(last_good)))
                        if last_good.folder == Some(folder.path())
                            && !problem.has_unknown_restriction =>
                    {
                        snapshot.broken_teams.push(kept_last_good(problem).message);
                        Ok(last_good.clone())
                    }
                    (Err(problem), _) => Err(problem),
                };
            snapshot.teams.insert(alias, team);
        }
    }
}

impl ConfigSnapshot {
    fn new(sources: Sources, config: Arc<Config>) -> Self {
        Self {
            sources,
            config,
            teams: BTreeMap::new(),
            skills: PromptFiles::default(),
            commands: PromptFiles::default(),
            agents: PromptFiles::default(),
            held_folders: Vec::new(),
            broken_config: None,
            broken_teams: Vec::new(),
        }
    }

    /// False for the first snapshot, which has the configuration alone.
    pub fn is_complete(&self) -> bool {
        !self.teams.is_empty()
    }

    pub fn teams(&self) -> impl Iterator<Item = &Arc<TeamDefinition>> {
        self.teams.values().flatten()
    }

    pub fn team(&self, alias: &str) -> Result<Arc<TeamDefinition>, Error> {
        let team = self.teams.get(alias).ok_or_else(|| {
            let known: Vec<_> = self.teams().map(|team| team.alias.as_str()).collect();
            Error::NotFound(format!(
                "there is no team `{alias}`; the teams are {}",
                known.join(", ")
            ))
        })?;
        Ok(team.clone()?)
    }

    /// The team with this alias, or the default one.
    pub fn team_or_default(&self, alias: Option<&str>) -> Result<Arc<TeamDefinition>, Error> {
        self.team(alias.or(self.config.default_team.as_deref()).unwrap_or(DEFAULT_ALIAS))
    }

    /// The alias of each team that has never loaded, and why.
    pub fn left_out_teams(&self) -> Vec<(String, String)> {
        let teams = self.teams.iter();
        teams
            .filter_map(|(alias, team)| Some((alias.clone(), team.clone().err()?.message)))
            .collect()
    }

    /// A restriction that Planck cannot apply, in the configuration or in this team.
    pub fn unapplied_restriction(&self, team: &str) -> Option<&String> {
        let of_team = self.teams.get(team).and_then(|team| team.as_ref().err());
        let mut problems = self.broken_config.iter().chain(of_team);
        problems.find(|problem| problem.has_unknown_restriction).map(|problem| &problem.message)
    }

    /// The files whose last good version is in use.
    pub fn broken_edits(&self) -> impl Iterator<Item = &String> {
        self.broken_config
            .iter()
            .map(|problem| &problem.message)
            .chain(&self.broken_teams)
            .chain(&self.skills.broken_edits)
            .chain(&self.commands.broken_edits)
            .chain(&self.agents.broken_edits)
    }

    /// Everything that was skipped or ignored, each with its place and its fix.
    pub fn notices(&self) -> Vec<String> {
        let teams = self.teams.iter().flat_map(|(alias, team)| match team {
            Ok(team) => team.notices.clone(),
            Err(problem) => vec![format!("{problem} (team `{alias}` is left out)")],
        });
        let skipped =
            [&self.skills, &self.commands, &self.agents].into_iter().flat_map(|it| &it.skipped);
        let held = self.held_folders.iter().map(|name| {
            format!(
                "{name} appeared while agents were at work, so its skills, commands and agents are \
                 left out. Read them, then run `planck trust`"
            )
        });
        self.config
            .notices
            .iter()
            .chain(self.broken_edits())
            .chain(skipped)
            .cloned()
            .chain(held)
            .chain(teams)
            .collect()
    }
}

fn kept_last_good(problem: LoadError) -> LoadError {
    let message = match problem.has_unknown_restriction {
        true => format!("{problem} (until then no turn starts)"),
        false => format!("{problem} (the last good version stays in use)"),
    };
    LoadError { message, ..problem }
}
