//! Which tools an agent has, and which of them its requests list.

use std::collections::HashSet;
use std::sync::Arc;

use planck_ai::ToolSpec;

use crate::unlisted::Unlisted;
use crate::{Tool, ToolGroup};

/// The tools that an agent has been granted. Nothing else can be called.
#[derive(Default)]
pub(super) struct GrantedTools {
    all: Vec<Arc<dyn Tool>>,
    /// The names of those that are found by a search.
    findable: HashSet<String>,
    /// The names of those that would be, if policy did not deny them.
    denied: HashSet<String>,
    /// The [revision](crate::Resources::tools_revision) of the host's tools that these are from.
    pub revision: u64,
}

impl GrantedTools {
    pub fn get(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.all.iter().find(|tool| tool.spec().name == name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.specs().map(|spec| spec.name.as_str()).collect()
    }

    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.all.iter().map(|tool| tool.spec())
    }

    /// Those that each request carries.
    pub fn listed(&self) -> impl Iterator<Item = &ToolSpec> {
        self.specs()
            .filter(|it| !self.findable.contains(&it.name) && !self.denied.contains(&it.name))
    }

    /// Of two with one name, the first is kept.
    pub fn add(&mut self, tool: &Arc<dyn Tool>) {
        self.all.extend(self.get(&tool.spec().name).is_none().then(|| tool.clone()));
    }

    /// If the tools of `groups` are too many to list, adds the tools that find and call them.
    pub fn search_if_many(&mut self, groups: Vec<ToolGroup>) {
        if let Some(unlisted) = Unlisted::of(&self.all, groups) {
            self.findable = unlisted.names().map(str::to_owned).collect();
            self.denied = unlisted.denied.iter().cloned().collect();
            self.all.extend(unlisted.into_search_tools());
        }
    }

    /// The unlisted tools that `earlier` lacks.
    pub fn unlisted_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a str> {
        let names = self.specs().map(|spec| spec.name.as_str());
        names.filter(|name| self.findable.contains(*name) && earlier.get(name).is_none())
    }
}
