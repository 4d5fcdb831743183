//! What a harness that confines the workbench tells it at its start.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{fs, io};

use serde::Deserialize;

use crate::reach::Reach;

pub const VARIABLE: &str = "PLANCK_WORKBENCH";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub reach: Reach,
    /// The socket that is the only way in and out, where the workbench has a network of its own.
    pub gateway: Option<PathBuf>,
    /// For its own home, each with its target or its text. Agents write there, so only a confined
    /// process can safely make them.
    links: Vec<(PathBuf, PathBuf)>,
    files: Vec<(PathBuf, String)>,
}

impl Setup {
    pub fn from_environment() -> io::Result<Self> {
        let Ok(json) = std::env::var(VARIABLE) else { return Ok(Self::default()) };
        serde_json::from_str(&json)
            .map_err(|error| io::Error::other(format!("{VARIABLE}: {error}")))
    }

    /// Leaves alone what is in a place already.
    pub fn furnish_home(&self) {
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
