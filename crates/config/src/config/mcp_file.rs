//! The project's `.mcp.json`, in which other tools keep their MCP servers.
//!
//! It is trusted apart from `.planck`. So a change to either leaves the other in force, and trust
//! that was given without a sight of this file starts none of its servers.

use std::path::PathBuf;

use indexmap::IndexMap;
use planck_protocol::guarded::MCP_FILE;
use serde_json::Value;

use super::programs::Programs;
use super::sidecars::editors::has_literal_secret;
use super::variables::Environment;
use super::{Config, Layer, Sources, schema};
use crate::{Error, Workspace, files, home_of, private, restrictions, sha256_hex};

const LISTS: [&str; 3] = ["servers", "mcpServers", "sidecars"];

#[derive(Clone, Default, PartialEq)]
pub(super) struct McpFile {
    path: PathBuf,
    text: String,
    servers: IndexMap<String, Value>,
    /// Why the file is left out. It may be another tool's alone, so Planck starts all the same.
    problem: Option<String>,
    programs: Programs,
    pub trusted: bool,
}

/// What has become of the servers in `.mcp.json`, by their names.
#[derive(Default)]
pub struct McpFileReport {
    pub in_force: Vec<String>,
    pub untrusted: Vec<String>,
    /// Each says why the server is not used, though nothing is wrong with it.
    pub passed_over: Vec<String>,
}

impl McpFile {
    pub fn read(workspace: &Workspace) -> Self {
        let mut file = Self { path: workspace.root().join(MCP_FILE), ..Self::default() };
        file.problem = file.load().err();
        if !file.servers.is_empty() {
            let (root, home) = (workspace.root(), home_of(workspace));
            file.programs = Programs::named_by(root, &home, file.servers.values());
            let accepted = files::read_text(&trust_file(workspace)).ok().flatten();
            file.trusted = accepted == Some(file.fingerprint());
        }
        file
    }

    pub fn fingerprint(&self) -> String {
        format!("{MCP_FILE}:{}{}", sha256_hex(self.text.as_bytes()), self.programs.digest)
    }

    pub fn accept(&self, workspace: &Workspace) -> Result<(), Error> {
        self.problem.iter().for_each(|problem| tracing::warn!("{problem} (it is not trusted)"));
        match self.servers.is_empty() {
            true => Ok(()),
            false => private::save_durably(&trust_file(workspace), &self.fingerprint()),
        }
    }

    fn load(&mut self) -> Result<(), String> {
        self.text = files::read_text(&self.path)?.unwrap_or_default();
        let at_fault = |problem: &str| format!("{}: {problem}", self.path.display());
        let parsed = jsonc_parser::parse_to_serde_value(&self.text, &Default::default());
        let mut fields = match parsed.map_err(|error| at_fault(&error.to_string()))? {
            Value::Object(fields) => fields,
            Value::Null => return Ok(()),
            _ => return Err(at_fault("it must be an object with `mcpServers`")),
        };
        let mut servers = IndexMap::new();
        for list in LISTS {
            match fields.shift_remove(list) {
                Some(Value::Object(entries)) => servers.extend(entries),
                Some(_) => return Err(at_fault(&format!("`{list}` must be an object"))),
                None => {}
            }
        }
        // A plug-in's file has its servers at the top.
        let is_server = |entry: &Value| ["command", "url"].iter().any(|it| entry.get(it).is_some());
        let (at_top, others): (IndexMap<_, _>, IndexMap<_, _>) =
            fields.into_iter().partition(|(_, entry)| is_server(entry));
        restrictions::refuse(&others).map_err(|(_, problem)| at_fault(&problem))?;
        servers.extend(at_top);
        let misplaced = others.iter().find(|(_, value)| value.is_object() && servers.is_empty());
        if let Some((field, _)) = misplaced {
            return Err(at_fault(&format!("put the servers under `mcpServers`, not `{field}`")));
        }
        self.servers = servers;
        Ok(())
    }
}

impl Config {
    /// `project` is the project's `config.json`, whose sidecars win.
    pub(super) fn apply_mcp_file(
        &mut self,
        project: &Layer<'_>,
        sources: &Sources,
        environment: &Environment,
    ) {
        let McpFile { path, text, servers, problem, programs, trusted } = &sources.mcp_file;
        self.notices.extend(problem.iter().map(|it| format!("{it} (its servers are left out)")));
        if !trusted && !servers.is_empty() {
            self.mcp_file.untrusted = servers.keys().cloned().collect();
            return self.notices.push(format!(
                "{MCP_FILE} is not trusted as it is now, so these servers are not started: {}. \
                 Read it, then run `planck trust`",
                self.mcp_file.untrusted.join(", ")
            ));
        }
        let layer = Layer { path, text, file: schema::File::default(), trusted: true };
        for (name, entry) in servers {
            let passed_over = |why| format!("server `{name}` of {MCP_FILE}: {why}");
            if project.trusted && project.file.sidecars().any(|(own, _)| own == name) {
                self.mcp_file.passed_over.push(passed_over("config.json has one of that name"));
                continue;
            }
            let fingerprint = Some(sources.mcp_file.fingerprint());
            let is_valid = self.add_sidecar(&layer, name, entry, fingerprint, sources, environment);
            if self.sidecars.contains_key(name) {
                self.mcp_file.in_force.push(name.clone());
            } else if is_valid {
                self.mcp_file.passed_over.push(passed_over("it is disabled"));
            }
        }
        self.sandbox.programs.extend(programs.named.iter().cloned());
    }

    /// Whether this text of a `config.json` may hold a secret. It also checks sidecars' variables
    /// and headers, which are not known secrets until they are trusted.
    pub fn may_hold_secret(&self, text: &str) -> bool {
        let Ok(settings) = serde_json::from_str::<Value>(text) else { return true };
        let lists = LISTS.iter().filter_map(|list| settings[list].as_object());
        self.credentials.mask(text) != text
            || lists.flatten().any(|(_, entry)| has_literal_secret(entry))
    }
}

fn trust_file(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("trusted-mcp")
}
