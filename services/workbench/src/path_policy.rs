//! Where the file tools may read and write.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use planck_protocol::guarded::OF_OTHER_TOOLS;
use serde::Deserialize;

use crate::call::Failure;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Access {
    Hidden,
    Read,
    Write,
}

/// The access for each real path. A path's nearest listed ancestor decides. With no map, everything
/// is writable.
#[derive(Default, Deserialize)]
pub struct PathPolicy(Option<BTreeMap<PathBuf, Access>>);

impl PathPolicy {
    pub fn is_visible(&self, path: &Path) -> bool {
        self.access(path) != Access::Hidden
    }

    pub fn check_read(&self, path: &Path, given: &str) -> Result<(), Failure> {
        if self.is_visible(path) {
            Ok(())
        } else {
            Err(refusal(path, given, OUTSIDE, "readable_paths"))
        }
    }

    pub fn check_write(&self, path: &Path, given: &str) -> Result<(), Failure> {
        match self.access(path) {
            Access::Write => Ok(()),
            Access::Read => Err(refusal(path, given, "is read-only for agents", "writable_paths")),
            Access::Hidden => Err(refusal(path, given, OUTSIDE, "writable_paths")),
        }
    }

    fn access(&self, path: &Path) -> Access {
        let Some(paths) = &self.0 else { return Access::Write };
        path.ancestors().find_map(|above| paths.get(above)).copied().unwrap_or(Access::Hidden)
    }
}

const OUTSIDE: &str = "leads outside the workspace, or to a folder of credentials";

fn refusal(path: &Path, given: &str, why: &str, setting: &str) -> Failure {
    if path.iter().any(|name| name == ".planck") {
        return format!(
            "`{given}` is Planck's own, and closed to agents unless `sandbox` is \"off\". Tell the \
             user what to change. To propose a team, skill or command, write its file under \
             .planck/teams, .planck/skills or .planck/commands."
        )
        .into();
    }
    if path.iter().any(|name| OF_OTHER_TOOLS.iter().any(|it| name == *it)) {
        return format!(
            "`{given}` configures agents, and only the user may change it or open it to you. Tell \
             the user what you need. To propose a skill, command or agent, write its file under \
             skills, commands or agents in the project's .claude or .agents."
        )
        .into();
    }
    format!(
        "`{given}` {why}. If you need it, ask the user to add it to `{setting}` in config.json."
    )
    .into()
}
