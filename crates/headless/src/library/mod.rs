//! The configuration, teams, skills and commands on disk. They are looked at again whenever they
//! are about to be used, so edits apply with no restart and no watcher. A broken edit keeps the
//! last good version.

mod documents;
mod front_matter;
pub(crate) mod instructions;
mod skills;
mod teams;
mod versions;

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

pub use documents::Recipe;
pub(crate) use documents::{MAX_DESCRIPTION_CHARS, MAX_NAME_CHARS, Recipes};
pub(crate) use teams::DEFAULT_ALIAS;
pub use teams::TeamDefinition;
use tokio::sync::watch;
pub(crate) use versions::Versions;

use crate::app_secrets::AppSecrets;
use crate::config::{Config, Sources};
use crate::{Error, Workspace, restrictions};

pub(crate) struct Library {
    pub app_secrets: AppSecrets,
    loader: Arc<Loader>,
    current: watch::Sender<Arc<Shelf>>,
    /// Keeps an older scan from replacing a newer one.
    scanning: tokio::sync::Mutex<()>,
}

struct Loader {
    workspace: Workspace,
    host_config: String,
    teams: [Arc<TeamDefinition>; 2],
    skills: [Arc<Recipe>; 1],
}

/// All that was loaded at one moment.
pub(crate) struct Shelf {
    sources: Sources,
    pub config: Arc<Config>,
    /// By alias. One that has never been good holds what is wrong with it.
    teams: BTreeMap<String, Result<Arc<TeamDefinition>, String>>,
    pub skills: Recipes,
    pub commands: Recipes,
    broken_config: Option<String>,
    broken_teams: Vec<String>,
}

impl Library {
    /// Reads the configuration alone, and fails if it is bad: there is no earlier one to keep.
    pub fn open(
        workspace: &Workspace,
        host_config: String,
        tools: Vec<String>,
    ) -> Result<Self, Error> {
        let sources = Sources::read(workspace).map_err(Error::Config)?;
        let config = Arc::new(Config::load(&sources, &host_config).map_err(Error::Config)?);
        config.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        let teams = [TeamDefinition::solo(tools), TeamDefinition::dev_team()].map(Arc::new);
        let loader = Loader {
            workspace: workspace.clone(),
            host_config,
            teams,
            skills: [skills::planck_setup()],
        };
        let current = watch::Sender::new(Arc::new(Shelf::new(sources, config)));
        let (app_secrets, scanning) = (AppSecrets::new(workspace), Default::default());
        Ok(Self { app_secrets, loader: Arc::new(loader), current, scanning })
    }

    pub fn current(&self) -> Arc<Shelf> {
        self.current.borrow().clone()
    }

    /// Is told of every scan, whether or not it found a change.
    pub fn changes(&self) -> watch::Receiver<Arc<Shelf>> {
        self.current.subscribe()
    }

    /// The JSON that a host program gave.
    pub fn host_config(&self) -> &str {
        &self.loader.host_config
    }

    /// Whether other workspaces have a team of this alias too.
    pub fn is_team_everywhere(&self, alias: &str) -> bool {
        self.loader.teams.iter().any(|team| team.alias == alias)
            || self.loader.workspace.layers()[0].join("teams").join(alias).exists()
    }

    /// Scans only if nothing has yet.
    pub async fn loaded(&self) {
        if self.current().teams.is_empty() {
            self.refresh().await;
        }
    }

    pub async fn refresh(&self) -> Arc<Shelf> {
        self.scan(true).await
    }

    /// For an agent's tools, which must not put into force what that agent has written.
    pub async fn refresh_but_config(&self) -> Arc<Shelf> {
        self.scan(false).await
    }

    async fn scan(&self, with_config: bool) -> Arc<Shelf> {
        let _alone = self.scanning.lock().await;
        let (loader, previous) = (self.loader.clone(), self.current());
        if let Ok(shelf) =
            tokio::task::spawn_blocking(move || loader.load(&previous, with_config)).await
        {
            self.current.send_replace(Arc::new(shelf));
        }
        self.app_secrets.reload(self.current().config.clone()).await;
        self.current()
    }
}

impl Loader {
    fn load(&self, previous: &Shelf, with_config: bool) -> Shelf {
        let mut shelf = Shelf::new(previous.sources.clone(), previous.config.clone());
        shelf.broken_config = match with_config {
            true => self.load_config(&mut shelf).err().map(|problem| kept_last_good(&problem)),
            false => previous.broken_config.clone(),
        };
        self.load_teams(&mut shelf, previous);
        let roots = |name: &str| self.workspace.layers().map(|layer| layer.join(name));
        shelf.skills = Recipes::scan(roots("skills"), "SKILL.md", &self.skills, &previous.skills);
        shelf.commands = Recipes::scan(roots("commands"), "COMMAND.md", &[], &previous.commands);
        let known = previous.notices();
        shelf
            .notices()
            .iter()
            .filter(|notice| !known.contains(notice))
            .for_each(|notice| tracing::warn!("{notice}"));
        shelf
    }

    fn load_config(&self, shelf: &mut Shelf) -> Result<(), String> {
        let sources = Sources::read(&self.workspace)?;
        if sources != shelf.sources {
            shelf.config = Arc::new(Config::load(&sources, &self.host_config)?);
            shelf.sources = sources;
        }
        Ok(())
    }

    fn load_teams(&self, shelf: &mut Shelf, previous: &Shelf) {
        shelf.teams.extend(self.teams.iter().map(|team| (team.alias.clone(), Ok(team.clone()))));
        let folders =
            self.workspace.layers().into_iter().flat_map(|layer| fs::read_dir(layer.join("teams")));
        for folder in folders.flatten().flatten() {
            let alias = folder.file_name().to_string_lossy().into_owned();
            let team =
                match (TeamDefinition::load(&alias, &folder.path()), previous.teams.get(&alias)) {
                    (Ok(None), _) => continue,
                    (Ok(Some(team)), _) => Ok(Arc::new(team)),
                    // Not some other team of this alias, which may have more tools than the user meant.
                    (Err(problem), Some(Ok(last_good)))
                        if last_good.folder == Some(folder.path())
                            && !restrictions::is_refusal(&problem) =>
                    {
                        shelf.broken_teams.push(kept_last_good(&problem));
                        Ok(last_good.clone())
                    }
                    (Err(problem), _) => Err(problem),
                };
            shelf.teams.insert(alias, team);
        }
    }
}

impl TeamDefinition {
    pub(crate) fn is_built_in(&self) -> bool {
        self.folder.is_none()
    }
}

impl Shelf {
    fn new(sources: Sources, config: Arc<Config>) -> Self {
        let (teams, skills, commands, broken_config, broken_teams) = Default::default();
        Self { sources, config, teams, skills, commands, broken_config, broken_teams }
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
        team.clone().map_err(Error::Config)
    }

    /// The alias of each team that has never loaded, and why.
    pub fn left_out_teams(&self) -> Vec<(String, String)> {
        let teams = self.teams.iter();
        teams.filter_map(|(alias, team)| Some((alias.clone(), team.clone().err()?))).collect()
    }

    /// A restriction that Planck cannot apply, in the configuration or in this team.
    pub fn unapplied_restriction(&self, team: &str) -> Option<&String> {
        let of_team = self.teams.get(team).and_then(|team| team.as_ref().err());
        self.broken_config.iter().chain(of_team).find(|problem| restrictions::is_refusal(problem))
    }

    /// The files whose last good version is in use.
    pub fn broken_edits(&self) -> impl Iterator<Item = &String> {
        self.broken_config
            .iter()
            .chain(&self.broken_teams)
            .chain(&self.skills.broken_edits)
            .chain(&self.commands.broken_edits)
    }

    /// Everything that was skipped or ignored, each with its place and its fix.
    pub fn notices(&self) -> Vec<String> {
        let teams = self.teams.iter().flat_map(|(alias, team)| match team {
            Ok(team) => team.notices.clone(),
            Err(problem) => vec![format!("{problem} (team `{alias}` is left out)")],
        });
        let skipped = self.skills.skipped.iter().chain(&self.commands.skipped);
        self.config
            .notices
            .iter()
            .chain(self.broken_edits())
            .chain(skipped)
            .cloned()
            .chain(teams)
            .collect()
    }
}

fn kept_last_good(problem: &str) -> String {
    match restrictions::is_refusal(problem) {
        true => format!("{problem} (until then no turn starts)"),
        false => format!("{problem} (the last good version stays in use)"),
    }
}
