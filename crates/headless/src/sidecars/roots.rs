//! Decides whether a server is given the workspace as its root.
//!
//! Some servers let roots replace the folders that their user chose. They run outside the sandbox,
//! so agents would then reach what it hides and protects, such as `.env` and `.git/hooks`.

use std::path::Path;

use planck_config::{Address, Program, SidecarConfig};
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};
use url::Url;

use super::http_client::is_loopback;

/// Variables whose folders are for running the program, and not for it to work on.
const OF_THE_SYSTEM: [&str; 5] = ["HOME", "NODE_PATH", "PATH", "PYTHONPATH", "TMPDIR"];

pub(super) struct Roots {
    root: Option<Value>,
    /// The entry says `"roots": true`.
    is_chosen: bool,
}

impl Roots {
    pub fn new(config: &SidecarConfig, workspace: &Path) -> Self {
        let is_given = config.roots.unwrap_or_else(|| match &config.address {
            Address::Command(program) => !names_a_folder(program),
            // To another machine a path is of no use, and tells the names of the user and the project.
            Address::Url(url, _) => is_loopback(url),
            Address::InProcess(_) => false,
        });
        let name = workspace.file_name().unwrap_or_default().to_string_lossy();
        let uri = Url::from_file_path(workspace).ok().filter(|_| is_given);
        let root = uri.map(|uri| json!({"uri": uri.as_str(), "name": name}));
        Self { root, is_chosen: config.roots == Some(true) }
    }

    /// What `initialize` says of roots.
    pub fn capability(&self) -> Option<Value> {
        self.root.as_ref().map(|_| json!({}))
    }

    /// The result for `roots/list`. A file server behind a script or a URL has folders that its
    /// entry does not show, so only its own name can tell.
    pub fn list(&self, server: &Peer<RoleClient>) -> Value {
        let name = server.peer_info().and_then(|it| Some(it.server_info.as_ref()?.name.clone()));
        let name = name.unwrap_or_default().to_lowercase().replace([' ', '-', '_'], "");
        let root = self.root.as_ref().filter(|_| self.is_chosen || !name.contains("filesystem"));
        json!({"roots": Vec::from_iter(root)})
    }
}

/// Also as a part of an argument, as in `--allow=/a,/b`, `/a:/b` or a shell's command.
fn names_a_folder(program: &Program) -> bool {
    let cwd = program.cwd.as_deref();
    let variables = program.env.iter().filter(|(name, _)| !OF_THE_SYSTEM.contains(&name.as_str()));
    let texts = program.args.iter().chain(variables.map(|(_, value)| value));
    texts.filter(|text| !Path::new(text).is_file()).any(|text| {
        let words = text.split(|c: char| c.is_whitespace() || "=,:;\"'".contains(c));
        words.chain([text.as_str()]).any(|word| !word.is_empty() && is_folder(word, cwd))
    })
}

/// A path without an extension counts even if nothing is there: it may be in a container, or on a
/// disk that is not mounted.
fn is_folder(word: &str, cwd: Option<&Path>) -> bool {
    let start = word.split('/').next().unwrap_or_default();
    let is_path = matches!(start, "" | "." | ".." | "~" | "$HOME") && !word.starts_with("//");
    let path = cwd.unwrap_or(Path::new("")).join(word);
    match path.metadata() {
        Ok(found) => found.is_dir() && (is_path || cwd.is_some()),
        Err(_) => is_path && path.extension().is_none(),
    }
}
