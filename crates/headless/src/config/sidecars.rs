//! The MCP servers that the user has added.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

use super::batteries::web_address;
use super::variables::Environment;
use super::{Config, Layer, Sources, Unknown};

/// The name under which the bundled sidecar runs.
pub(crate) const BUNDLED: &str = "batteries";
/// That of `.planck/sidecar/run`.
const OF_PROJECT: &str = "project";
const DEFAULT_TIMEOUT_MS: u64 = 120_000;

#[derive(Clone, PartialEq)]
pub(crate) struct SidecarConfig {
    pub address: Address,
    /// For one call.
    pub timeout: Duration,
}

/// It has no `Debug`, because any part may be secret.
#[derive(Clone, PartialEq)]
pub(crate) enum Address {
    Command(Program),
    Url(Url, Vec<(HeaderName, HeaderValue)>),
    /// The bundled one, with its settings.
    InProcess(Value),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Program {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    pub cwd: PathBuf,
    /// For a project's, what the project must still be whenever it is started.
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
    /// Other harnesses' files have it.
    #[serde(rename = "type")]
    transport: Option<String>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Config {
    pub(super) fn take_sidecars(
        &mut self,
        layers: &[Layer<'_>; 3],
        sources: &Sources,
        environment: &Environment,
    ) {
        let fingerprint = sources.project_fingerprint();
        let own = Some(serde_json::json!({"command": Sources::OWN_SIDECAR}));
        let own = own.filter(|_| sources.programs.has_own_sidecar);
        for (layer, of_project) in layers.iter().zip([false, true, false]) {
            let own = own.iter().filter(|_| of_project).map(|entry| (OF_PROJECT, entry));
            for (name, entry) in own.chain(layer.file.sidecars()) {
                if !layer.trusted {
                    self.withheld.push(format!("sidecar `{name}`"));
                    continue;
                }
                let trusted_as = of_project.then(|| fingerprint.clone());
                // One that does not load must not leave an earlier one of its name running.
                self.sidecars.shift_remove(name);
                match self.sidecar(layer, name, entry, trusted_as, sources, environment) {
                    Ok(sidecar) => self.sidecars.extend(sidecar.map(|it| (name.to_owned(), it))),
                    Err(problem) => self.notices.push(
                        layer.fault(name, &format!("sidecar `{name}` is left out: {problem}")),
                    ),
                }
            }
        }
        self.notices.extend(sources.programs.notice.clone());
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
        let entry: Entry = serde_path_to_error::deserialize(entry).map_err(|e| e.to_string())?;
        self.notices.extend(entry.unknown.keys().map(|field| {
            layer.fault(field, &format!("`{field}` is not a setting of a sidecar, and is ignored"))
        }));
        let root = sources.root.to_string_lossy();
        let expand = |text: &String| {
            expand(text, |name| {
                (name == "PLANCK_WORKSPACE")
                    .then(|| root.to_string())
                    .or_else(|| environment.get(name))
            })
        };
        let address = match (&entry.command, &entry.url) {
            _ if entry.disabled => return Ok(None),
            _ if name == BUNDLED => {
                return Err("that is the bundled one's name; choose another".into());
            }
            _ if entry.transport.as_deref() == Some("sse") => {
                return Err("MCP's old SSE transport is not supported; give the server's streamable HTTP address".into());
            }
            (Some(command), None) => {
                let cwd = sources
                    .root
                    .join(entry.cwd.as_ref().map(expand).transpose()?.unwrap_or_default());
                let command = expand(command)?;
                let env = entry.env.iter().map(|(name, value)| Ok((name.clone(), expand(value)?)));
                Address::Command(Program {
                    command: if command.contains('/') { cwd.join(command) } else { command.into() },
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
        let timeout = Duration::from_millis(entry.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
        Ok(Some(SidecarConfig { address, timeout }))
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
    let (name, mut value) = parsed.ok_or_else(|| format!("the header `{name}` is not valid"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// Replaces each `${NAME}` and `${NAME:-default}`. Any other `$` stays, for a shell to read.
fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(n, d)| (n, Some(d)));
        let value = variable(name).or(default.map(str::to_owned));
        let value = value.ok_or_else(|| format!("{name} is not set; put it in ~/.planck/.env"))?;
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}
