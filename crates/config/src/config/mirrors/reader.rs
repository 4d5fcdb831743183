//! What the readers of all package managers' settings share.

use std::collections::BTreeMap;

use serde_json::Value;

use super::address::{Address, Login};
use super::files::{Kind, MirrorSources, SettingsFile};
use super::{Mirror, Origin, netrc};
use crate::Config;
use crate::config::variables::Environment;

pub(super) struct Reader<'a> {
    files: Vec<&'a SettingsFile>,
    /// Those of Planck's own environment and, over them, those of `env`.
    pub variables: BTreeMap<String, String>,
    pub environment: &'a Environment,
    pub config: &'a mut Config,
}

impl<'a> Reader<'a> {
    pub fn new(
        files: Vec<&'a SettingsFile>,
        sources: &MirrorSources,
        environment: &'a Environment,
        config: &'a mut Config,
    ) -> Self {
        let variables = sources.variables.clone().into_iter().chain(config.env.clone()).collect();
        Self { files, variables, environment, config }
    }

    /// The texts of the files of one kind. A later one wins.
    pub fn texts(&mut self, kind: Kind, tool: &'static str) -> Vec<(Origin, &'a str)> {
        let mut texts = Vec::new();
        for file in self.files.iter().copied().filter(|file| file.kind == kind) {
            let origin = Origin { tool, source: file.path.display().to_string() };
            match &file.text {
                Ok(text) => texts.push((origin, text.as_str())),
                Err(problem) => {
                    self.config.notices.push(format!("no mirror is read from {problem}"))
                }
            }
        }
        texts
    }

    /// As [`texts`](Self::texts), for files in TOML.
    pub fn tables(&mut self, kind: Kind, tool: &'static str) -> Vec<(Origin, Value)> {
        let mut tables = Vec::new();
        for (origin, text) in self.texts(kind, tool) {
            match basic_toml::from_str(text) {
                Ok(table) => tables.push((origin, table)),
                // The parser's own words could quote a token.
                Err(error) => self.config.notices.push(format!(
                    "no mirror is read from {}:{}: this is not valid TOML",
                    origin.source,
                    error.line_col().map_or(1, |(line, _)| line + 1)
                )),
            }
        }
        tables
    }

    /// Notes the mirrors in the value of a setting, and returns the value without their logins.
    /// None if commands must not get the setting.
    pub fn addresses(&mut self, origin: &Origin, setting: &str, value: &str) -> Option<String> {
        let parsed: Result<Vec<_>, _> = value.split_whitespace().map(Address::parse).collect();
        let addresses = parsed.inspect_err(|why| self.leave_out(origin, setting, why)).ok()?;
        // A page of links is often on a site such as GitHub, whose login opens far more.
        let is_page = setting.to_lowercase().ends_with("links");
        let takes_netrc = !is_page && !["npm", "cargo"].contains(&origin.tool);
        let mut words = Vec::new();
        for Address { text, url, login } in addresses {
            let (origin, is_git) =
                (origin.clone(), origin.tool == "cargo" && !text.starts_with("sparse+"));
            let mirror = url.map(|url| Mirror { origin, url, login, takes_netrc, is_git });
            self.config.mirrors.found.extend(mirror);
            words.push(text);
        }
        Some(words.join(" "))
    }

    /// Gives commands this variable, if it is set, without any login. Returns what they get.
    pub fn pass_on(&mut self, tool: &'static str, name: &str) -> Option<String> {
        let value = self.take_variable(name)?;
        let value = self.addresses(&Origin { tool, source: name.to_owned() }, name, &value)?;
        self.config.env.insert(name.to_owned(), value.clone());
        Some(value)
    }

    /// The value of a variable, which commands then do not get even if `env` has it.
    pub fn take_variable(&mut self, name: &str) -> Option<String> {
        self.config.env.remove(name);
        self.variables.get(name).cloned()
    }

    /// Gives `login` to the mirrors of `tool` at this address. A registry's token is not for the
    /// git host that keeps its index.
    pub fn log_in(&mut self, tool: &str, address: &str, login: &Login) {
        let url = Address::parse(address).ok().and_then(|address| address.url);
        let is_it = |it: &&mut Mirror| {
            it.origin.tool == tool && Some(&it.url) == url.as_ref() && !it.is_git
        };
        for mirror in self.config.mirrors.found.iter_mut().filter(is_it) {
            mirror.login = Some(login.clone());
        }
    }

    /// Puts a file in the workbench's home, unless it would be empty.
    pub fn provide(&mut self, path: &str, text: String) {
        if !text.trim().is_empty() {
            self.config.mirrors.home_files.insert(path.into(), text);
        }
    }

    pub fn leave_out(&mut self, Origin { source, .. }: &Origin, setting: &str, why: &str) {
        let place = if source == setting { String::new() } else { format!(" of {source}") };
        self.config.notices.push(format!("commands do not get `{setting}`{place}: {why}"));
    }

    /// Finds logins for the mirrors that have no password yet. No other entry is used.
    pub fn read_netrc(&mut self) {
        let files = self.files.iter().filter(|file| file.kind == Kind::Netrc);
        for entry in files.flat_map(|file| &file.text).flat_map(|text| netrc::entries(text)) {
            let field = |name: &str| entry.get(name).map(String::as_str);
            let Some((host, password)) = field("machine").zip(field("password")) else { continue };
            let login = Login::basic(field("login").unwrap_or_default(), password);
            for mirror in self.config.mirrors.found.iter_mut().filter(|it| it.takes_netrc) {
                let is_there =
                    [mirror.url.host_str(), Some(mirror.url.authority())].contains(&Some(host));
                if is_there && mirror.login.as_ref().is_none_or(|it| it.secret.is_empty()) {
                    mirror.login = Some(login.clone());
                }
            }
        }
    }
}

/// How cargo and uv spell the name of a registry inside that of a variable.
pub(super) fn in_variable(name: &str) -> String {
    name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
