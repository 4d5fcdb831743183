//! Saves, lists and removes secrets. Nothing gives a value back.

use std::fmt;

use super::Reach;
use super::editable::Editable;
use super::secret_store::{Saved, SecretStore};
use crate::config::Sources;
use crate::{Error, Workspace};

const MAX_NAME_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 16 << 10;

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
    /// For a key that set-up saved, the only address that it is sent to.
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

impl From<Reach> for SecretSource {
    fn from(reach: Reach) -> Self {
        match reach {
            Reach::Workspace => Self::Workspace,
            Reach::Global => Self::Global,
        }
    }
}

impl Workspace {
    /// Every saved secret, and each variable whose name looks secret, by name and then by rank.
    pub fn secrets(&self) -> Result<Vec<SecretInfo>, Error> {
        Sources::read(self).and_then(|sources| sources.list_secrets()).map_err(Error::Config)
    }

    /// Saves or replaces a secret. A key that is bound to an address stays so. Gives a warning if
    /// another value of the name is used instead.
    pub fn save_secret(
        &self,
        name: &str,
        value: &str,
        reach: Reach,
    ) -> Result<Option<String>, Error> {
        let _alone = self.lock_settings()?;
        self.store_secret(name, value, reach, None)
    }

    /// Removes a saved secret.
    pub fn remove_secret(&self, name: &str, reach: Reach) -> Result<(), Error> {
        check_name(name)?;
        let _alone = self.lock_settings()?;
        let (file, mut store) = self.open_store(reach)?;
        if store.secrets.remove(name).is_some() {
            return file.save_private(&store.text());
        }
        let elsewhere = self.secrets()?.into_iter().find(|secret| secret.name == name);
        let hint = elsewhere.map(|secret| format!("; there is one in {}", secret.source));
        Err(Error::NotFound(format!(
            "there is no secret of that name in {}{}",
            SecretSource::from(reach),
            hint.unwrap_or_default()
        )))
    }

    /// The caller holds the lock.
    pub(super) fn store_secret(
        &self,
        name: &str,
        value: &str,
        reach: Reach,
        address: Option<String>,
    ) -> Result<Option<String>, Error> {
        check_name(name)?;
        let value = checked_value(value)?;
        let (file, mut store) = self.open_store(reach)?;
        let address = address.or(store.secrets.remove(name).and_then(|earlier| earlier.address));
        store.secrets.insert(name.to_owned(), Saved { value, address });
        file.save_private(&store.text())?;
        // It is saved, even if some other file cannot be read just now.
        let listed = self.secrets().unwrap_or_default();
        let saved = listed.iter().find(|it| it.name == name && it.source == reach.into());
        let winner = saved.and_then(|secret| secret.shadowed_by);
        Ok(winner.map(|winner| {
            format!("{name} is also set in {winner}, which wins; remove it there to use this one")
        }))
    }

    fn open_store(&self, reach: Reach) -> Result<(Editable, SecretStore), Error> {
        let path = SecretStore::path(self, reach);
        let file = Editable::open(self, &path)?;
        let store = SecretStore::parse(&path, &file.text()).map_err(Error::Config)?;
        Ok((file, store))
    }
}

/// The name is not repeated in the error: it may be a value, pasted in the wrong place.
fn check_name(name: &str) -> Result<(), Error> {
    let is_plain = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let problem = match is_plain {
        false => "a secret's name is up to 128 letters, digits and `_`, such as GITHUB_TOKEN",
        // Planck shows these settings, the key of its API among them.
        true if name.starts_with("PLANCK_") => {
            "names that start with PLANCK_ are settings; put those in ~/.planck/.env"
        }
        true => return Ok(()),
    };
    Err(Error::Invalid(problem.into()))
}

pub(super) fn checked_value(value: &str) -> Result<String, Error> {
    let value = crate::files::plain(value).trim().to_owned();
    if value.is_empty() {
        Err(Error::Invalid("the value is empty, so nothing was saved".into()))
    } else if value.len() > MAX_VALUE_BYTES {
        Err(Error::TooLarge("a secret can have 16 KB at most".into()))
    } else if value.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        Err(Error::Invalid("the value holds a control character; copy it again".into()))
    } else {
        Ok(value)
    }
}
