//! The environment, then the project's `.env`, then the global one. Values from the files stay in
//! here, and so reach no child process.

use super::Sources;
use super::dotenv::{self, Variables};

/// What an untrusted project may set, besides keys of its own.
const HARMLESS: [&str; 3] = ["PLANCK_DEFAULT_MODEL", "PLANCK_PROTOCOL", "PLANCK_BASE_URL"];

pub(super) struct Environment {
    project: Variables,
    global: Variables,
    /// The project's variables that wait for trust.
    pub withheld: Vec<String>,
}

impl Environment {
    pub fn load(sources: &Sources) -> Result<Self, String> {
        let global = dotenv::parse(&sources.global.env_path, &sources.global.env)?;
        let mut project = dotenv::parse(&sources.project.env_path, &sources.project.env)?;
        let withheld = project.extract_if(.., |name, _| !sources.trusted && !is_harmless(name));
        let withheld = withheld.map(|(name, _)| name).collect();
        Ok(Self { project, global, withheld })
    }

    /// An empty value counts as none: Compose passes unset variables that way.
    pub fn get(&self, name: &str) -> Option<String> {
        real(name)
            .or_else(|| self.of_project(name))
            .or_else(|| filled(self.global.get(name).cloned()))
    }

    pub fn outside_project(&self, name: &str) -> Option<String> {
        real(name).or_else(|| filled(self.global.get(name).cloned()))
    }

    pub fn of_project(&self, name: &str) -> Option<String> {
        filled(self.project.get(name).cloned())
    }

    pub fn comes_from_project(&self, name: &str) -> bool {
        real(name).is_none() && self.of_project(name).is_some()
    }
}

fn is_harmless(name: &str) -> bool {
    HARMLESS.contains(&name) || (name.ends_with("_API_KEY") && name != "PLANCK_API_KEY")
}

fn real(name: &str) -> Option<String> {
    filled(std::env::var(name).ok())
}

fn filled(value: Option<String>) -> Option<String> {
    value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
