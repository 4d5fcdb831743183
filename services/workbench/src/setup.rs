//! The settings that a harness passes to a confined workbench at its start.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{fs, io};

use serde::Deserialize;

use crate::path_policy::PathPolicy;

pub const VARIABLE: &str = "PLANCK_WORKBENCH";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Setup {
    #[serde(rename = "reach")]
    pub path_policy: PathPolicy,
    /// The socket that is the only way in and out, where the workbench has a network of its own.
    pub gateway: Option<PathBuf>,
    /// Git's configuration is read-only, and the harness makes the changes that branches need.
    pub relays_tracking: bool,
    /// Links and files to create in the workbench's home, each with its target or its text. Agents
    /// can write there, so only a confined process can create them safely.
    links: Vec<(PathBuf, PathBuf)>,
    files: Vec<(PathBuf, String)>,
}

impl Setup {
    pub fn from_environment() -> io::Result<Self> {
        let Ok(json) = std::env::var(VARIABLE) else { return Ok(Self::default()) };
        serde_json::from_str(&json)
            .map_err(|error| io::Error::other(format!("{VARIABLE}: {error}")))
    }

    /// Creates `links` and `files`, skipping any path that exists already.
    pub fn populate_home(&self) {
        let is_free = |path: &PathBuf| {
            path.symlink_metadata().is_err()
                && path.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok())
        };
        for (link, target) in self.links.iter().filter(|(link, _)| is_free(link)) {
            let _ = symlink(target, link);
        }
        for (file, text) in self.files.iter().filter(|(file, _)| is_free(file)) {
            let _ = fs::write(file, text);
        }
    }
}
