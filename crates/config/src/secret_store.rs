//! `secrets.json`, a stored format: `{"version": 1, "secrets": {NAME: {"value", "address"?}}}`.
//! The global one may also have `"sign_ins": {URL: SignIn}`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{SettingScope, SignIn, Workspace};

const VERSION: u64 = 1;

/// It has no `Debug`, which could put a value in a log.
#[derive(Default, Deserialize)]
pub(crate) struct SecretStore {
    pub secrets: BTreeMap<String, Saved>,
    /// By the address of their MCP server.
    #[serde(default)]
    pub sign_ins: BTreeMap<String, SignIn>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Saved {
    pub value: String,
    /// For a provider's key: the one base URL that it may be sent to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

impl SecretStore {
    pub fn path(workspace: &Workspace, scope: SettingScope) -> PathBuf {
        match scope {
            SettingScope::Workspace => workspace.state_dir().join("secrets.json"),
            SettingScope::Global => workspace.global_dir().join("secrets.json"),
        }
    }

    /// The parser's message is left out of the error, as it may quote a value.
    pub fn parse(path: &Path, text: &str) -> Result<Self, String> {
        let path = path.display();
        let damaged = |line: usize| {
            format!(
                "{path}:{line}: the saved secrets are damaged; mend the file, or delete it and save them again"
            )
        };
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let file: Value = serde_json::from_str(text).map_err(|error| damaged(error.line()))?;
        match file["version"].as_u64() {
            Some(VERSION) => serde_json::from_str(text).map_err(|error| damaged(error.line())),
            Some(2..) => Err(format!("{path} was saved by a newer Planck; upgrade this one")),
            _ => Err(damaged(1)),
        }
    }

    pub fn text(&self) -> String {
        let mut file = json!({"version": VERSION, "secrets": self.secrets});
        if !self.sign_ins.is_empty() {
            file["sign_ins"] = json!(self.sign_ins);
        }
        format!("{file:#}\n")
    }

    /// The value, unless it is bound to some address other than `address`.
    pub fn get(&self, name: &str, address: Option<&str>) -> Option<String> {
        let saved = self.secrets.get(name)?;
        let may_go = saved.address.is_none() || saved.address.as_deref() == address;
        may_go.then(|| saved.value.clone())
    }
}

/// A secret, without its value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SecretInfo {
    /// What rules and providers call it.
    pub name: String,
    /// Where it is.
    pub source: SecretSource,
    /// The source whose value of this name is used instead.
    pub shadowed_by: Option<SecretSource>,
    /// For a key that set-up saved, the only address that it may be sent to.
    pub address: Option<String>,
}

/// Where a secret is. An earlier one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum SecretSource {
    /// The environment of this process.
    Environment,
    /// The project's `.planck/.env`.
    ProjectFile,
    /// Saved for this workspace.
    Workspace,
    /// Saved for all workspaces.
    Global,
    /// `~/.planck/.env`.
    GlobalFile,
}

impl SecretSource {
    /// Its name in the API.
    pub fn id(self) -> &'static str {
        match self {
            Self::Environment => "environment",
            Self::ProjectFile => "project_env",
            Self::Workspace => "workspace",
            Self::Global => "global",
            Self::GlobalFile => "global_env",
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Environment => "the environment",
            Self::ProjectFile => "the project's .env",
            Self::Workspace => "this workspace's store",
            Self::Global => "the global store",
            Self::GlobalFile => "~/.planck/.env",
        })
    }
}

impl From<SettingScope> for SecretSource {
    fn from(scope: SettingScope) -> Self {
        match scope {
            SettingScope::Workspace => Self::Workspace,
            SettingScope::Global => Self::Global,
        }
    }
}
