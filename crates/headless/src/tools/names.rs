//! Finds the names in `permissions`, in teams and in sidecars' lists that match no tool.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use planck_agent::ToolGroup;
use planck_config::{Project, ToolIdentity, restrictions};
use planck_sandbox::WORKBENCH_TOOLS;

use super::{classify, skills, write_skill};
use crate::board;
use crate::sidecars::Sidecars;

/// Tools that exist only with some configurations, or only for side agents.
const CONDITIONAL_TOOLS: [&str; 4] = [classify::NAME, write_skill::NAME, "search_web", board::DONE];

/// Knows the name of every tool, as far as the sidecars have listed theirs.
#[derive(Clone)]
pub(crate) struct ToolNames {
    pub project: Arc<Project>,
    pub sidecars: Arc<Sidecars>,
    /// The names of the host program's tools.
    pub of_host: Arc<[String]>,
}

impl ToolNames {
    /// The batteries' tools, then the board's, then those of the user's sidecars.
    pub fn of_sidecars_and_board(&self) -> Vec<String> {
        [self.of_batteries_and_board(), self.sidecars.user_tool_names()].concat()
    }

    pub fn all(&self) -> Vec<String> {
        [self.own(), self.sidecars.user_tool_names()].concat()
    }

    /// The tools of the user's sidecars, less those that replace one of Planck's own. Prompts name
    /// those, so they are always listed.
    pub fn searchable(&self) -> Vec<ToolGroup> {
        let (mut groups, own) = (self.sidecars.tool_groups(), LazyCell::new(|| self.own()));
        groups.iter_mut().for_each(|group| group.tools.retain(|tool| !own.contains(tool)));
        groups
    }

    fn of_batteries_and_board(&self) -> Vec<String> {
        let mut names = self.sidecars.bundled_tool_names();
        if self.sidecars.has_bundled() {
            names.extend(board::tool_names().map(str::to_owned));
        }
        names
    }

    fn own(&self) -> Vec<String> {
        let built_in = WORKBENCH_TOOLS.into_iter().chain(CONDITIONAL_TOOLS);
        let built_in =
            built_in.chain([skills::LOAD, skills::LIST]).chain(planck_agent::core_tools());
        let hosts = self.of_host.iter().cloned();
        built_in.map(str::to_owned).chain(hosts).chain(self.of_batteries_and_board()).collect()
    }

    /// Every tool, with the names by which an agent's file may know it.
    pub fn identities(&self) -> Vec<ToolIdentity> {
        let origins = HashMap::<_, _>::from_iter(self.sidecars.tool_origins());
        let identity = |name| ToolIdentity { origin: origins.get(&name).cloned(), name };
        self.all().into_iter().map(identity).collect()
    }

    /// A notice for each name in `permissions` or a sidecar's lists that matches no tool.
    pub fn unknown_in_config(&self) -> Vec<String> {
        let config = self.project.config();
        let unknown = self.unknown(config.permissions.patterns(), restrictions::matches);
        let notices = unknown.into_iter().map(|name| {
            format!("`permissions` in config.json names `{name}`, which matches no tool")
        });
        notices.chain(self.sidecars.unmatched_filters()).collect()
    }

    /// Likewise for members of a team. The lead's own `tools` are checked as its turn starts, so
    /// those are left out unless `with_lead`.
    pub fn unknown_in_team(&self, alias: &str, with_lead: bool) -> Vec<String> {
        let Ok(team) = self.project.snapshot().team(alias) else { return Vec::new() };
        let mut notices = Vec::new();
        for member in team.members.iter().filter(|_| !team.is_built_in()) {
            let used = member.tools.iter().filter(|_| with_lead || !member.is_lead());
            let names = used.chain(member.may_grant.iter().flatten());
            notices.extend(self.unknown(names, |name, tool| name == tool).into_iter().map(
                |name| {
                    format!(
                        "team `{alias}` gives {} `{name}`, and there is no such tool",
                        member.name
                    )
                },
            ));
        }
        notices
    }

    /// Those of `names` that match no tool. None is unknown before the bundled tools are known.
    fn unknown<'a>(
        &self,
        names: impl Iterator<Item = &'a String>,
        matches: fn(&str, &str) -> bool,
    ) -> Vec<&'a String> {
        // This runs at each turn, and most names are the workbench's.
        let all = LazyCell::new(|| self.all());
        let is_known = |name: &str| {
            WORKBENCH_TOOLS.iter().any(|tool| matches(name, tool))
                || !self.sidecars.has_bundled_tools()
                || all.iter().any(|tool| matches(name, tool))
        };
        names.filter(|name| !is_known(name)).collect()
    }
}
