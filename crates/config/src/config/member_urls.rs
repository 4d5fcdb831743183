//! The `base_url` of team members. Prompts are sent there, so a project's URLs need trust.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{Config, Sources};
use crate::files;

/// The URLs in the teams of `layer`, a `.planck` folder. Broken teams are reported by the loader.
pub(super) fn find(layer: &Path) -> BTreeSet<String> {
    let mut urls = BTreeSet::new();
    for team in fs::read_dir(layer.join("teams")).into_iter().flatten().flatten() {
        let path = team.path().join("TEAM.json");
        let text = files::read_text(&path).ok().flatten().unwrap_or_default();
        let team: Value = files::parse_json(&path, &text).unwrap_or_default();
        let members = team["members"].as_array().into_iter().flatten();
        let configured = members.filter_map(|member| member["base_url"].as_str());
        urls.extend(configured.filter(|url| !url.trim().is_empty()).map(str::to_owned));
    }
    urls
}

impl Config {
    pub(super) fn apply_member_urls(&mut self, sources: &Sources) {
        let (global, project) = (&sources.global.member_urls, &sources.project.member_urls);
        self.models.member_urls = global.clone();
        for url in project.difference(global) {
            if sources.trusted {
                self.models.member_urls.insert(url.clone());
            } else {
                self.withheld.push(format!("a team member's `base_url` {url}"));
            }
        }
    }
}
