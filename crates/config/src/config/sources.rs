//! The raw texts that configuration is made from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::mcp_file::McpFile;
use super::member_urls;
use super::mirrors::files::MirrorSources;
use super::other_secrets::OtherSecrets;
use super::programs::Programs;
use crate::{LoadError, SecretStore, SettingScope, Workspace, files, home_of, sha256_hex};

/// Equal sources give an equal configuration, so comparing them tells whether to load again.
#[derive(Clone, PartialEq)]
pub struct Sources {
    pub(super) global: Layer,
    pub(super) project: Layer,
    /// The workspace's saved secrets, then the global ones.
    pub(super) stores: [Text; 2],
    /// The host rules that a person has saved for this workspace.
    pub(super) rules: Text,
    pub(super) env_leaves_project: bool,
    pub(super) root: PathBuf,
    pub(super) home: PathBuf,
    pub(super) mcp_file: McpFile,
    pub(super) other_secrets: OtherSecrets,
    /// Identifies the project on a shared server, even after its folder has moved.
    pub(super) origin: String,
    pub(super) programs: Programs,
    pub(super) mirrors: MirrorSources,
    /// As [`Stack::host`](crate::stack::Stack::host). None outside the stack.
    pub(super) stack_host: Option<String>,
    pub(super) trusted: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Layer {
    pub json_path: PathBuf,
    pub json: String,
    pub env_path: PathBuf,
    pub env: String,
    pub member_urls: BTreeSet<String>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Text {
    pub path: PathBuf,
    pub text: String,
}

impl Text {
    fn read(path: PathBuf) -> Result<Self, String> {
        Ok(Self { text: files::read_text(&path)?.unwrap_or_default(), path })
    }
}

impl Sources {
    pub(super) const OWN_SIDECAR: &str = ".planck/sidecar/run";

    pub fn read(workspace: &Workspace) -> Result<Self, String> {
        let [global, project] = workspace.layers().map(|folder| {
            let (json_path, env_path) = (folder.join("config.json"), folder.join(".env"));
            let json = files::read_text(&json_path)?.unwrap_or_default();
            let env = files::read_text(&env_path)?.unwrap_or_default();
            let member_urls = member_urls::find(&folder);
            Ok::<_, String>(Layer { json_path, json, env_path, env, member_urls })
        });
        let global = global?;
        let project = project?;
        let (root, home) = (workspace.root().to_owned(), home_of(workspace));

        let mut sources = Self {
            stores: Default::default(),
            rules: Text::read(workspace.rules_file())?,
            env_leaves_project: project
                .env_path
                .canonicalize()
                .is_ok_and(|it| !it.starts_with(&root)),
            programs: Programs::find(&root, &home, &project.json),
            mcp_file: McpFile::read(workspace),
            other_secrets: OtherSecrets::read(workspace),
            home,
            mirrors: MirrorSources::read(workspace),
            global,
            project,
            root,
            origin: workspace.origin().to_owned(),
            stack_host: workspace.stack().map(|stack| stack.host().to_owned()),
            trusted: false,
        };
        sources.read_secrets(workspace)?;
        let accepted = files::read_text(&workspace.trust_file())?;
        sources.trusted =
            accepted.is_some_and(|accepted| accepted == sources.project_fingerprint());
        Ok(sources)
    }

    pub fn read_secrets(&mut self, workspace: &Workspace) -> Result<(), String> {
        let store = |scope| Text::read(SecretStore::path(workspace, scope));
        self.stores = [store(SettingScope::Workspace)?, store(SettingScope::Global)?];
        Ok(())
    }

    /// Whether the files are still those that a sidecar was [trusted as](super::Program::trusted_as).
    pub fn has_fingerprint(&self, trusted: &str) -> bool {
        trusted == self.project_fingerprint() || trusted == self.mcp_file.fingerprint()
    }

    pub(super) fn project_fingerprint(&self) -> String {
        let Layer { json, env, member_urls, .. } = &self.project;
        let urls: String = member_urls.iter().map(|url| sha256_hex(url.as_bytes())).collect();
        sha256_hex(format!("{}:{json}{env}", json.len()).as_bytes()) + &self.programs.digest + &urls
    }

    /// Only the `credentials` of this layer are used.
    pub(super) fn saved_rules(&self) -> Result<super::Layer<'_>, LoadError> {
        super::Layer::parse(&self.rules.path, &self.rules.text, true)
    }

    /// The sources as they would be with `text` in the JSON file at `path`.
    pub fn with_file(&self, path: &Path, text: &str) -> Self {
        let mut sources = self.clone();
        let Self { global, project, rules, .. } = &mut sources;
        let files = [
            (&global.json_path, &mut global.json),
            (&project.json_path, &mut project.json),
            (&rules.path, &mut rules.text),
        ];
        for (_, own) in files.into_iter().filter(|(own, _)| *own == path) {
            text.clone_into(own);
        }
        sources
    }

    /// The user's own settings alone.
    pub fn without_project(&self) -> Self {
        let project = Layer {
            json: String::new(),
            env: String::new(),
            member_urls: BTreeSet::new(),
            ..self.project.clone()
        };
        Self {
            project,
            programs: Programs::default(),
            mcp_file: McpFile::default(),
            ..self.clone()
        }
    }

    /// Whether the project holds nothing that the user has not accepted.
    pub fn is_reviewed(&self) -> bool {
        self.trusted || self.project_fingerprint() == self.without_project().project_fingerprint()
    }

    pub fn into_trusted(self) -> Self {
        Self { trusted: true, ..self }
    }
}
