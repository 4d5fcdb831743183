//! Finds the names in `permissions`, in teams and in sidecars' lists that are no tool's.

use std::cell::LazyCell;

use super::{classify, skills, workbench, write_skill};
use crate::planck::Core;
use crate::restrictions;

/// Tools that exist only with some configurations, or only for side agents.
const OCCASIONAL: [&str; 4] = [classify::NAME, write_skill::NAME, "search_web", "bd_done"];

impl Core {
    /// Every tool's name, as far as the sidecars have listed theirs.
    pub fn tool_names(&self) -> Vec<String> {
        let built_in = workbench::TOOLS.into_iter().chain(OCCASIONAL);
        let built_in =
            built_in.chain([skills::LOAD, skills::LIST]).chain(planck_agent::core_tools());
        let hosts = self.host.tools.iter().map(|tool| tool.spec().name.clone());
        built_in.map(str::to_owned).chain(hosts).chain(self.sidecar_tool_names()).collect()
    }

    /// A notice for each name in `permissions` or a sidecar's lists that matches no tool.
    pub fn unknown_configured_tools(&self) -> Vec<String> {
        let config = self.library.current().config.clone();
        let unknown = self.unknown(config.permissions.patterns(), restrictions::matches);
        let notices = unknown.into_iter().map(|name| {
            format!("`permissions` in config.json names `{name}`, which matches no tool")
        });
        notices.chain(self.sidecars.unmatched_filters()).collect()
    }

    /// Likewise for members of a team. The lead's own `tools` are checked as its turn starts, so
    /// those are left out unless `with_lead`.
    pub fn unknown_team_tools(&self, alias: &str, with_lead: bool) -> Vec<String> {
        let Ok(team) = self.library.current().team(alias) else { return Vec::new() };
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
        let all = LazyCell::new(|| self.tool_names());
        let is_known = |name: &str| {
            workbench::TOOLS.iter().any(|tool| matches(name, tool))
                || !self.sidecars.has_bundled_tools()
                || all.iter().any(|tool| matches(name, tool))
        };
        names.filter(|name| !is_known(name)).collect()
    }
}
