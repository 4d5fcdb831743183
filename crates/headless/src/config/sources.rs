//! The raw texts that configuration is made from.

use std::path::PathBuf;

use super::programs::Programs;
use crate::{Workspace, files, sha256_hex};

/// Equal sources give an equal configuration, so comparing them tells whether to load again.
#[derive(Clone, PartialEq)]
pub(crate) struct Sources {
    pub(super) global: Layer,
    pub(super) project: Layer,
    pub(super) root: PathBuf,
    pub(super) programs: Programs,
    pub(super) trusted: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Layer {
    pub json_path: PathBuf,
    pub json: String,
    pub env_path: PathBuf,
    pub env: String,
}

impl Sources {
    pub(super) const OWN_SIDECAR: &str = ".planck/sidecar/run";

    pub fn read(workspace: &Workspace) -> Result<Self, String> {
        let [global, project] = workspace.layers().map(|folder| {
            let (json_path, env_path) = (folder.join("config.json"), folder.join(".env"));
            let json = files::read_text(&json_path)?.unwrap_or_default();
            let env = files::read_text(&env_path)?.unwrap_or_default();
            Ok::<_, String>(Layer { json_path, json, env_path, env })
        });
        let (global, project, root) = (global?, project?, workspace.root().to_owned());
        let programs = Programs::find(&root, &project.json);
        let mut sources = Self { global, project, root, programs, trusted: false };
        let accepted = files::read_text(&workspace.trust_file())?;
        sources.trusted =
            accepted.is_some_and(|accepted| accepted == sources.project_fingerprint());
        Ok(sources)
    }

    pub fn project_fingerprint(&self) -> String {
        let Layer { json, env, .. } = &self.project;
        sha256_hex(format!("{}:{json}{env}", json.len()).as_bytes()) + &self.programs.digest
    }
}
