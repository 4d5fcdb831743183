//! `secrets.json`, a stored format: `{"version": 1, "secrets": {NAME: {"value", "address"?}}}`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Reach;
use crate::Workspace;

const VERSION: u64 = 1;

/// It has no `Debug`, which could put a value in a log.
#[derive(Default, Deserialize)]
pub(crate) struct SecretStore {
    pub secrets: BTreeMap<String, Saved>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Saved {
    pub value: String,
    /// For a provider's key: the one base URL that it may be sent to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

impl SecretStore {
    pub fn path(workspace: &Workspace, reach: Reach) -> PathBuf {
        match reach {
            Reach::Workspace => workspace.state_dir().join("secrets.json"),
            Reach::Global => workspace.layers()[0].join("secrets.json"),
        }
    }

    /// The parser's own words are left out of the error, as they may quote a value.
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
        format!("{:#}\n", json!({"version": VERSION, "secrets": self.secrets}))
    }

    /// The value, unless it is bound to some address other than `address`.
    pub fn get(&self, name: &str, address: Option<&str>) -> Option<String> {
        let saved = self.secrets.get(name)?;
        let may_go = saved.address.is_none() || saved.address.as_deref() == address;
        may_go.then(|| saved.value.clone())
    }
}
