//! Saves, lists and removes secrets. No function here returns a secret's value.

use crate::config::Sources;
use crate::editable::EditableFile;
use crate::secret_store::{Saved, SecretStore};
use crate::{Error, SecretInfo, SecretSource, SettingScope, Workspace};

const MAX_NAME_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 16 << 10;

impl Workspace {
    /// Every saved secret, and each variable whose name looks secret, by name and then by rank.
    pub fn secrets(&self) -> Result<Vec<SecretInfo>, Error> {
        Sources::read(self).and_then(|sources| sources.list_secrets()).map_err(Error::Config)
    }

    /// Saves or replaces a secret. A key that is bound to an address stays so. Returns a warning if
    /// another value of the name is used instead.
    pub fn save_secret(
        &self,
        name: &str,
        value: &str,
        scope: SettingScope,
    ) -> Result<Option<String>, Error> {
        let _lock = self.lock_settings()?;
        self.store_secret(name, value, scope, None)
    }

    /// Removes a saved secret.
    pub fn remove_secret(&self, name: &str, scope: SettingScope) -> Result<(), Error> {
        check_name(name)?;
        let _lock = self.lock_settings()?;
        let (file, mut store) = self.open_store(scope)?;
        if store.secrets.remove(name).is_some() {
            return file.save_private(&store.text());
        }
        let elsewhere = self.secrets()?.into_iter().find(|secret| secret.name == name);
        let hint = elsewhere.map(|secret| format!("; there is one in {}", secret.source));
        Err(Error::NotFound(format!(
            "there is no secret of that name in {}{}",
            SecretSource::from(scope),
            hint.unwrap_or_default()
        )))
    }

    /// The caller must hold the settings lock.
    #[doc(hidden)]
    pub fn store_secret(
        &self,
        name: &str,
        value: &str,
        scope: SettingScope,
        address: Option<String>,
    ) -> Result<Option<String>, Error> {
        check_name(name)?;
        let value = checked_value(value)?;
        let (file, mut store) = self.open_store(scope)?;
        let address = address.or(store.secrets.remove(name).and_then(|earlier| earlier.address));
        store.secrets.insert(name.to_owned(), Saved { value, address });
        file.save_private(&store.text())?;
        // The secret is saved by now, so an error in reading another file is ignored.
        let listed = self.secrets().unwrap_or_default();
        let saved = listed.iter().find(|it| it.name == name && it.source == scope.into());
        let winner = saved.and_then(|secret| secret.shadowed_by);
        Ok(winner.map(|winner| {
            format!("{name} is also set in {winner}, which wins; remove it there to use this one")
        }))
    }

    pub(crate) fn open_store(
        &self,
        scope: SettingScope,
    ) -> Result<(EditableFile, SecretStore), Error> {
        let path = SecretStore::path(self, scope);
        let file = EditableFile::open(self, &path)?;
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
        // Planck displays the values of these settings, including its API key.
        true if name.starts_with("PLANCK_") => {
            "names that start with PLANCK_ are settings; put those in ~/.planck/.env"
        }
        true => return Ok(()),
    };
    Err(Error::Invalid(problem.into()))
}

pub fn checked_value(value: &str) -> Result<String, Error> {
    let value = crate::files::normalize_text(value).trim().to_owned();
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
