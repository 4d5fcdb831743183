//! The environment, then the project's `.env`, the workspace's saved secrets, the global ones and
//! the global `.env`. Values from the files stay in here, and so reach no child process.

use reqwest::Url;

use super::Sources;
use super::dotenv::{self, Variables};
use crate::{SecretInfo, SecretSource, SecretStore, SignIn};

/// What an untrusted project may set, besides keys of its own.
const HARMLESS: [&str; 3] = ["PLANCK_DEFAULT_MODEL", "PLANCK_PROTOCOL", "PLANCK_BASE_URL"];
const SECRET_ENDINGS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD"];
const SECRET_WORDS: [&str; 3] = ["PAT", "PASS", "PASSPHRASE"];
/// Name endings that describe a secret and are not one themselves, as in `TOKEN_FILE`.
const ABOUT_A_SECRET: [&str; 10] =
    ["DIR", "FILE", "HEADER", "ID", "LIMIT", "NAME", "PATH", "TYPE", "URI", "URL"];

pub(super) struct Environment {
    project: Variables,
    /// The workspace's, then the global one.
    stores: [(SecretSource, SecretStore); 2],
    global: Variables,
    untrusted: Variables,
    is_trusted: bool,
    pub stack_host: Option<String>,
    /// The project's variables that are ignored until `planck trust`.
    pub withheld: Vec<String>,
}

impl Environment {
    pub fn load(sources: &Sources) -> Result<Self, String> {
        let global = dotenv::parse(&sources.global.env_path, &sources.global.env)?;
        let mut project = dotenv::parse(&sources.project.env_path, &sources.project.env)?;
        // If `.env` links to the user's own, the user's keys would be treated as the project's.
        let needs_trust = |name: &str| sources.env_leaves_project || !is_harmless(name);
        let untrusted: Variables =
            project.extract_if(.., |name, _| !sources.trusted && needs_trust(name)).collect();
        let withheld = untrusted.keys().cloned().collect();
        let [own, shared] =
            sources.stores.each_ref().map(|it| SecretStore::parse(&it.path, &it.text));
        let stores = [(SecretSource::Workspace, own?), (SecretSource::Global, shared?)];
        Ok(Self {
            project,
            stores,
            global,
            untrusted,
            is_trusted: sources.trusted,
            stack_host: sources.stack_host.clone(),
            withheld,
        })
    }

    /// An empty value counts as none: Compose passes unset variables that way.
    pub fn get(&self, name: &str) -> Option<String> {
        of_process(name).or_else(|| self.of_project(name)).or_else(|| self.of_user(name, None))
    }

    /// As [`get`](Self::get), but also a key that was saved for the provider at `address` alone.
    pub fn key_for(&self, name: &str, address: &str) -> Option<String> {
        of_process(name)
            .or_else(|| self.of_project(name))
            .or_else(|| self.of_user(name, Some(address)))
    }

    /// Looks up a variable that a setting names. An untrusted project's value is ignored, or it
    /// could point the user's rules, sidecars, webhook or store at its own account.
    pub fn for_setting(&self, name: &str) -> Option<String> {
        let of_project = || self.of_project(name).filter(|_| self.is_trusted);
        of_process(name).or_else(of_project).or_else(|| self.of_user(name, None))
    }

    pub fn of_project(&self, name: &str) -> Option<String> {
        non_empty(self.project.get(name).cloned())
    }

    pub fn comes_from_project(&self, name: &str) -> bool {
        of_process(name).is_none() && self.of_project(name).is_some()
    }

    /// The name and value of every saved secret and every variable whose name looks secret,
    /// including shadowed ones.
    pub fn secrets(&self) -> Vec<(String, String)> {
        self.entries().into_iter().map(|(secret, value)| (secret.name, value)).collect()
    }

    pub fn sign_in(&self, server: &Url) -> Option<&SignIn> {
        self.stores.iter().find_map(|(_, store)| store.sign_ins.get(server.as_str()))
    }

    /// The tokens and client secrets of every sign-in.
    pub fn sign_in_secrets(&self) -> impl Iterator<Item = &String> {
        self.stores.iter().flat_map(|(_, store)| store.sign_ins.values()).flat_map(SignIn::secrets)
    }

    fn of_user(&self, name: &str, address: Option<&str>) -> Option<String> {
        let saved = self.stores.iter().find_map(|(_, store)| non_empty(store.get(name, address)));
        saved.or_else(|| non_empty(self.global.get(name).cloned()))
    }

    /// The source whose value a request to `address` gets.
    fn winner(&self, name: &str, address: Option<&str>) -> Option<SecretSource> {
        let first = [
            (SecretSource::Environment, of_process(name)),
            (SecretSource::ProjectFile, self.of_project(name)),
        ];
        let saved = self.stores.iter().map(|(source, store)| (*source, store.get(name, address)));
        first.into_iter().chain(saved).find(|(_, value)| value.is_some()).map(|(source, _)| source)
    }

    fn entries(&self) -> Vec<(SecretInfo, String)> {
        let real: Variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect();
        let lists = [
            (SecretSource::Environment, &real),
            (SecretSource::ProjectFile, &self.project),
            (SecretSource::ProjectFile, &self.untrusted),
            (SecretSource::GlobalFile, &self.global),
        ];
        let is_saved = |name: &str| self.stores.iter().any(|(_, it)| it.secrets.contains_key(name));
        let variables = lists
            .into_iter()
            .flat_map(|(source, list)| list.iter().map(move |(name, it)| (source, name, it, None)))
            .filter(|(_, name, ..)| looks_secret(name) || is_saved(name));
        let saved = self.stores.iter().flat_map(|(source, store)| {
            store.secrets.iter().map(|(name, it)| (*source, name, &it.value, it.address.clone()))
        });
        let entries = variables.chain(saved).filter_map(|(source, name, value, address)| {
            let shadowed_by = self.winner(name, address.as_deref()).filter(|it| *it < source);
            let secret = SecretInfo { name: name.clone(), source, shadowed_by, address };
            Some((secret, non_empty(Some(value.clone()))?))
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by(|(a, _), (b, _)| (&a.name, a.source).cmp(&(&b.name, b.source)));
        entries
    }
}

impl Sources {
    pub(crate) fn list_secrets(&self) -> Result<Vec<SecretInfo>, String> {
        Ok(Environment::load(self)?.entries().into_iter().map(|(secret, _)| secret).collect())
    }
}

fn is_harmless(name: &str) -> bool {
    HARMLESS.contains(&name) || (name.ends_with("_API_KEY") && name != "PLANCK_API_KEY")
}

pub fn looks_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let is_secret = |word: &str| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end))
    };
    let words = || name.split(['_', '-', '.']);
    // Git keeps the names of settings in `GIT_CONFIG_KEY_0` and so on.
    !name.starts_with("GIT_CONFIG_KEY_")
        && words().any(is_secret)
        && !words().next_back().is_some_and(|last| ABOUT_A_SECRET.contains(&last))
}

fn of_process(name: &str) -> Option<String> {
    non_empty(std::env::var(name).ok())
}

fn non_empty(value: Option<String>) -> Option<String> {
    value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
