//! The package mirrors that the user has set up for pip, uv, npm, cargo and Go.
//!
//! Commands get the same settings without their credentials. The proxy gets the credentials, and
//! opens the mirrors' hosts. So only what the user alone can write is read here.

mod address;
mod cargo;
pub(super) mod files;
mod go;
mod netrc;
mod npm;
mod python;
mod reader;

use std::collections::BTreeMap;
use std::path::PathBuf;

use planck_protocol::check::{Area, Check};
use planck_vault::{AgentVault, HostPattern, MirrorLogin, Rule};
use reqwest::Url;

use self::address::Login;
use self::files::Kind;
use self::reader::Reader;
use super::variables::Environment;
use super::{Config, Sources};

/// Clients that insist on a key get this, and the proxy replaces it.
pub const KEY_PLACEHOLDER: &str = "added-by-the-proxy";

#[derive(Default)]
pub struct Mirrors {
    found: Vec<Mirror>,
    /// The settings files for the workbench's own home, by their paths in it.
    pub home_files: BTreeMap<PathBuf, String>,
}

struct Mirror {
    origin: Origin,
    /// Without its login.
    url: Url,
    login: Option<Login>,
    /// Whether `.netrc` may supply its login.
    takes_netrc: bool,
    /// Whether it is a cargo index in a git repository.
    is_git: bool,
}

/// Where a setting was found.
#[derive(Clone)]
struct Origin {
    tool: &'static str,
    /// A file or a variable.
    source: String,
}

impl Mirrors {
    /// Each as `host:port`.
    pub(super) fn hosts(&self) -> impl Iterator<Item = String> {
        let hosts = self.found.iter().filter_map(Mirror::host);
        hosts.map(|host| format!("{}:{}", host.name, host.port))
    }

    pub(super) fn logins(&self) -> impl Iterator<Item = MirrorLogin> {
        self.found.iter().filter_map(Mirror::for_proxy)
    }

    /// The name and value of each credential.
    pub(super) fn secrets(&self) -> impl Iterator<Item = (String, String)> {
        let secret = |it: &Mirror| Some((it.secret_name(), it.login.as_ref()?.secret.clone()));
        self.found.iter().filter_map(secret)
    }
}

impl Mirror {
    fn host(&self) -> Option<HostPattern> {
        let host = HostPattern::parse(&self.url.origin().ascii_serialization()).ok();
        host.filter(|host| !host.name.contains('*'))
    }

    fn rule(&self) -> Option<Rule> {
        let Login { injection, value, .. } = self.login.clone()?;
        Some(Rule { host: self.host()?, injection, secret: self.secret_name(), value: Some(value) })
    }

    fn for_proxy(&self) -> Option<MirrorLogin> {
        let path = self.url.path().to_owned();
        Some(MirrorLogin { path, is_git: self.is_git, rule: self.rule()? })
    }

    fn secret_name(&self) -> String {
        format!("{}_MIRROR_LOGIN", self.origin.tool.to_uppercase())
    }

    fn check(&self, has_agent_vault: bool) -> Check {
        let Origin { tool, source } = &self.origin;
        let login = if self.login.is_some() { "; the proxy holds its login" } else { "" };
        let detail = format!("{tool}: {}, from {source}{login}", self.url);
        let warning =
            |why: &str| Check::warning(Area::Configuration, "mirrors", detail.clone()).fix(why);
        if let Some(Err(why)) = self.rule().map(|rule| rule.header()) {
            warning(&why)
        } else if !has_agent_vault {
            Check::ok(Area::Configuration, "mirrors", detail)
        } else if self.for_proxy().is_some_and(|login| !login.is_for_whole_host()) {
            warning(
                "its login is not sent, since agent-vault would open all of the forge with it; add \
                 a rule with a token that can only read packages",
            )
        } else if self.host().is_some_and(|host| host.is_loopback()) {
            warning(
                "to agent-vault this is its own machine; in the stack, write host.docker.internal",
            )
        } else if let Some(why) = self.rule().as_ref().and_then(AgentVault::why_unsupported) {
            warning(&format!("give the mirror a name, or its login is not sent: {why}"))
        } else {
            let note = "if its address is private, that must be in AGENT_VAULT_NETWORK_ALLOWLIST";
            Check::ok(Area::Configuration, "mirrors", format!("{detail}; {note}"))
        }
    }
}

impl Config {
    /// Says which mirrors were found, for `planck doctor`.
    pub fn mirror_checks(&self) -> Vec<Check> {
        let has_agent_vault = self.credentials.remote.is_some();
        match &self.mirrors.found[..] {
            [] => vec![Check::ok(Area::Configuration, "mirrors", "none found")],
            found => found.iter().map(|mirror| mirror.check(has_agent_vault)).collect(),
        }
    }

    /// Call once `env` and the sandbox's paths are known.
    pub(super) fn apply_mirrors(&mut self, sources: &Sources, environment: &Environment) {
        let files = sources.mirrors.beyond_agents(&self.sandbox.writable, &mut self.notices);
        for file in &files {
            let Ok(real) = file.path.canonicalize() else { continue };
            if file.may_hold_secret() {
                self.sandbox.secret_settings.push(real);
            } else if file.kind == Kind::Cargo {
                self.sandbox.cargo_settings.push(real);
            }
        }
        let mut reader = Reader::new(files, &sources.mirrors, environment, self);
        reader.read_pip();
        reader.read_uv();
        reader.read_npm();
        reader.read_cargo();
        reader.read_go();
        reader.read_netrc();
    }
}
