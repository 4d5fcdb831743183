//! The MCP servers that the user has added.

pub(super) mod editors;
mod oauth;
mod tool_filter;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use planck_protocol::batteries::BatterySettings;
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

use self::oauth::OAuthEntry;
use self::tool_filter::ToolFilter;
use super::values::{expand, type_error, web_address};
use super::variables::Environment;
use super::{Config, Layer, Sources, UnknownFields};
use crate::restrictions;

pub use oauth::OAuthSettings;

pub const OLD_TRANSPORT_ADVICE: &str =
    "MCP's old SSE transport is not supported; give the server's streamable HTTP address";
/// The name under which the bundled sidecar runs.
pub const BUNDLED: &str = "batteries";
/// The name under which `.planck/sidecar/run` runs.
const OF_PROJECT: &str = "project";
/// A shorter value is no key, and would match ordinary words.
const SHORTEST_SECRET: usize = 8;
const DEFAULT_TIMEOUT_MS: u64 = 120_000;

#[derive(Clone, PartialEq)]
pub struct SidecarConfig {
    pub address: Address,
    /// For one call.
    pub timeout: Duration,
    pub secrets: Secrets,
    /// Whether it is told of the workspace, as its root. None if the entry does not say.
    pub roots: Option<bool>,
    pub tools: ToolFilter,
    /// None if nobody can sign in to it.
    pub oauth: Option<OAuthSettings>,
}

/// The values passed to a sidecar that may be keys.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    /// Word by word, as a server may print the token of `Bearer TOKEN` alone.
    fn add(&mut self, value: &str) {
        let words = value.split_whitespace().filter(|word| word.len() >= SHORTEST_SECRET);
        self.0.extend(words.map(str::to_owned));
        // Longest first, so that masking a secret does not break up a longer one that contains it.
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// It has no `Debug`, because any part may be secret.
#[derive(Clone, PartialEq)]
pub enum Address {
    Command(Program),
    Url(Url, Vec<(HeaderName, HeaderValue)>),
    /// The bundled one, with its settings.
    InProcess(Box<BatterySettings>),
}

#[derive(Clone, PartialEq)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    /// None to start in the sidecar's data folder.
    pub cwd: Option<PathBuf>,
    /// For a project's sidecar, the fingerprint that the project must still have at each start.
    pub trusted_as: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `command` or `url`")]
struct Entry {
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: IndexMap<String, String>,
    cwd: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: IndexMap<String, String>,
    timeout_ms: Option<u64>,
    #[serde(default)]
    disabled: bool,
    enabled: Option<bool>,
    roots: Option<bool>,
    /// Accepted because other harnesses' files have this field.
    #[serde(rename = "type")]
    transport: Option<String>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl Config {
    /// The user's sidecars that start in `root`, except `project`, whose whole folder is read-only.
    pub fn sidecars_in(&self, root: &Path) -> impl Iterator<Item = &String> {
        let starts_there = move |sidecar: &SidecarConfig| matches!(&sidecar.address, Address::Command(Program { cwd: Some(cwd), .. }) if cwd.starts_with(root) && !cwd.starts_with(root.join(".planck")));
        self.sidecars
            .iter()
            .filter(move |(name, it)| *name != OF_PROJECT && starts_there(it))
            .map(|(name, _)| name)
    }

    pub(super) fn apply_sidecars(
        &mut self,
        layers: &[Layer<'_>; 3],
        sources: &Sources,
        environment: &Environment,
    ) {
        let fingerprint = sources.project_fingerprint();
        let own = Some(serde_json::json!({"command": Sources::OWN_SIDECAR}));
        let own = own.filter(|_| sources.programs.has_own_sidecar);
        for (layer, of_project) in layers.iter().zip([false, true, false]) {
            if of_project {
                self.apply_mcp_file(layer, sources, environment);
            }
            let own = own.iter().filter(|_| of_project).map(|entry| (OF_PROJECT, entry));
            for (name, entry) in own.chain(layer.file.sidecars()) {
                if !layer.trusted {
                    self.withheld.push(format!("sidecar `{name}`"));
                    continue;
                }
                let trusted_as = of_project.then(|| fingerprint.clone());
                self.add_sidecar(layer, name, entry, trusted_as, sources, environment);
            }
        }
        self.notices.extend(sources.programs.notice.clone());
    }

    /// Returns whether the entry is valid.
    pub(super) fn add_sidecar(
        &mut self,
        layer: &Layer<'_>,
        name: &str,
        entry: &Value,
        trusted_as: Option<String>,
        sources: &Sources,
        environment: &Environment,
    ) -> bool {
        // If this sidecar fails to load, an earlier layer's sidecar of the same name must not run.
        self.sidecars.shift_remove(name);
        let entry = editors::normalized(entry, &sources.home);
        match self.sidecar(layer, name, &entry, trusted_as, sources, environment) {
            Ok(sidecar) => {
                self.sidecars.extend(sidecar.map(|it| (name.to_owned(), it)));
                true
            }
            Err(problem) => {
                let problem = format!("sidecar `{name}` is left out: {problem}");
                self.notices.push(layer.error_at(name, &problem));
                false
            }
        }
    }

    fn sidecar(
        &mut self,
        layer: &Layer<'_>,
        name: &str,
        entry: &Value,
        trusted_as: Option<String>,
        sources: &Sources,
        environment: &Environment,
    ) -> Result<Option<SidecarConfig>, String> {
        let mut entry: Entry =
            serde_path_to_error::deserialize(entry).map_err(|error| type_error(&error))?;
        if entry.disabled || entry.enabled == Some(false) {
            return Ok(None);
        }
        let tools = ToolFilter::take(&mut entry.unknown)?;
        let oauth = OAuthEntry::take(&mut entry.unknown)?;
        restrictions::refuse(&entry.unknown).map_err(|(_, problem)| problem)?;
        self.notices.extend(entry.unknown.keys().map(|field| {
            layer.error_at(
                field,
                &format!("`{field}` is not a setting of a sidecar, and is ignored"),
            )
        }));
        let secrets = RefCell::new(Secrets::default());
        let variable = |name: &str| match name {
            "PLANCK_WORKSPACE" => Some(sources.root.to_string_lossy().into_owned()),
            _ => environment.for_setting(name),
        };
        let expand = |text: &String| {
            expand(text, |name| {
                variable(name).inspect(|value| {
                    if name != "PLANCK_WORKSPACE" {
                        secrets.borrow_mut().add(value);
                    }
                })
            })
        };
        let address = match (&entry.command, &entry.url) {
            _ if name == BUNDLED => {
                return Err("that is the bundled one's name; choose another".into());
            }
            _ if entry.transport.as_deref() == Some("sse") => {
                return Err(OLD_TRANSPORT_ADVICE.into());
            }
            (Some(command), None) => {
                // Launchers such as `python -m` run code from their working directory, so only a
                // project's own sidecars start in the project by default.
                let cwd = entry.cwd.as_ref().map(expand).transpose()?;
                let cwd = cwd
                    .or(trusted_as.as_ref().map(|_| String::new()))
                    .map(|cwd| sources.root.join(cwd));
                let env = entry.env.iter().map(|(name, value)| Ok((name.clone(), expand(value)?)));
                Address::Command(Program {
                    command: expand(command)?,
                    args: entry.args.iter().map(expand).collect::<Result<_, _>>()?,
                    env: env.collect::<Result<_, String>>()?,
                    cwd,
                    trusted_as,
                })
            }
            (None, Some(url)) => {
                let url = web_address(&expand(url)?)
                    .ok_or("`url` must start with http:// or https://")?;
                let headers =
                    entry.headers.iter().map(|(name, value)| header(name, &expand(value)?));
                Address::Url(url, headers.collect::<Result<_, _>>()?)
            }
            _ => return Err("give it either `command` or `url`".into()),
        };
        let oauth = oauth.settings(&address, environment, expand)?;
        let timeout = Duration::from_millis(entry.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
        let mut secrets = secrets.into_inner();
        entry.env.values().chain(entry.headers.values()).for_each(|value| secrets.add(value));
        Ok(Some(SidecarConfig { address, timeout, secrets, roots: entry.roots, tools, oauth }))
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
    let (name, mut value) = parsed.ok_or_else(|| format!("the header `{name}` is not valid"))?;
    value.set_sensitive(true);
    Ok((name, value))
}
