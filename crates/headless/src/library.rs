//! The configuration and teams on disk. They are read again whenever they are about to be used,
//! so edits apply with no restart and no watcher, and a broken edit keeps the last good version.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, Mutex};

use crate::config::{Config, Sources};
use crate::{Error, TeamDefinition, Workspace, lock};

pub(crate) struct Library {
    workspace: Workspace,
    host_config: String,
    bundled: Vec<Arc<TeamDefinition>>,
    current: Mutex<Arc<Shelf>>,
}

/// All that was loaded at one moment.
pub(crate) struct Shelf {
    sources: Sources,
    pub config: Arc<Config>,
    /// By alias. One that has never been good holds what is wrong with it.
    teams: BTreeMap<String, Result<Arc<TeamDefinition>, String>>,
    /// Files whose last good version is in use.
    pub broken_edits: Vec<String>,
}

impl Library {
    /// Fails if the configuration is bad, since there is no earlier one to fall back on.
    pub fn open(
        workspace: &Workspace,
        host_config: String,
        tools: Vec<String>,
    ) -> Result<Self, Error> {
        let sources = Sources::read(workspace).map_err(Error::Config)?;
        let config = Arc::new(Config::load(&sources, &host_config).map_err(Error::Config)?);
        config.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        let shelf = Shelf { sources, config, teams: BTreeMap::new(), broken_edits: Vec::new() };
        let bundled =
            [TeamDefinition::solo(tools), TeamDefinition::dev_team()].map(Arc::new).into();
        let library = Self {
            workspace: workspace.clone(),
            host_config,
            bundled,
            current: Mutex::new(shelf.into()),
        };
        library.refresh();
        Ok(library)
    }

    pub fn current(&self) -> Arc<Shelf> {
        lock(&self.current).clone()
    }

    pub fn refresh(&self) -> Arc<Shelf> {
        let mut current = lock(&self.current);
        let (sources, config) = (current.sources.clone(), current.config.clone());
        let mut next = Shelf { sources, config, teams: BTreeMap::new(), broken_edits: Vec::new() };
        if let Err(problem) = self.reload_config(&mut next) {
            next.keep_last_good(&problem);
        }
        self.reload_teams(&mut next, &current);
        let known = current.notices();
        next.notices()
            .iter()
            .filter(|notice| !known.contains(notice))
            .for_each(|notice| tracing::warn!("{notice}"));
        *current = Arc::new(next);
        current.clone()
    }

    fn reload_config(&self, shelf: &mut Shelf) -> Result<(), String> {
        let sources = Sources::read(&self.workspace)?;
        if sources != shelf.sources {
            shelf.config = Arc::new(Config::load(&sources, &self.host_config)?);
            shelf.sources = sources;
        }
        Ok(())
    }

    fn reload_teams(&self, shelf: &mut Shelf, previous: &Shelf) {
        shelf.teams.extend(self.bundled.iter().map(|team| (team.alias.clone(), Ok(team.clone()))));
        let folders =
            self.workspace.layers().into_iter().flat_map(|layer| fs::read_dir(layer.join("teams")));
        for folder in folders.flatten().flatten() {
            let alias = folder.file_name().to_string_lossy().into_owned();
            let team =
                match (TeamDefinition::load(&alias, &folder.path()), previous.teams.get(&alias)) {
                    (Ok(None), _) => continue,
                    (Ok(Some(team)), _) => Ok(Arc::new(team)),
                    (Err(problem), Some(Ok(last_good))) => {
                        shelf.keep_last_good(&problem);
                        Ok(last_good.clone())
                    }
                    (Err(problem), _) => Err(problem),
                };
            shelf.teams.insert(alias, team);
        }
    }
}

impl Shelf {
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

    /// Everything that was skipped or ignored, each with its place and its fix.
    pub fn notices(&self) -> Vec<String> {
        let teams = self.teams.iter().flat_map(|(alias, team)| match team {
            Ok(team) => team.notices.clone(),
            Err(problem) => vec![format!("{problem} (team `{alias}` is left out)")],
        });
        self.config.notices.iter().chain(&self.broken_edits).cloned().chain(teams).collect()
    }

    fn keep_last_good(&mut self, problem: &str) {
        self.broken_edits.push(format!("{problem} (the last good version stays in use)"));
    }
}
