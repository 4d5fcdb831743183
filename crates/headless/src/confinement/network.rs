//! Leads a command's requests to the proxy.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::{fs, io};

use serde_json::{Value, json};

use super::Cell;
use super::gateway::{PROXY_PORT, Routes};
use crate::config::Config;
use crate::lock;
use crate::planck::Core;
use crate::vault::Proxy;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"];
#[rustfmt::skip]
const BUNDLE_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE",
];
/// Clients that want a key in their environment get this, and the proxy replaces it.
const PLACEHOLDER: &str = "added-by-the-proxy";
const BUNDLE: &str = "certificates.pem";
const GIT_CONFIG: &str = "gitconfig";

type Variables = BTreeMap<String, String>;

impl Cell {
    /// Adds to a command's `planck/call` its variables and the ports to forward. After an error
    /// it can still run, with no way through the proxy.
    pub async fn connect(&self, core: &Core, about: &mut Value) -> Result<(), String> {
        let config = core.library.current().config.clone();
        let rules = config.credentials.rules();
        if !self.confines_commands() && rules.is_empty() && !config.credentials.denies_unmatched() {
            return Ok(());
        }
        let proxy = core.proxy().await;
        self.give_files(&config, proxy.as_ref().ok()).map_err(|error| error.to_string())?;
        let given = |name: &str| self.folder.given().join(name).to_string_lossy().into_owned();
        let is_key = |name: &&String| {
            ["KEY", "TOKEN", "SECRET", "PASSWORD", "PAT"].iter().any(|end| name.ends_with(end))
        };
        let keys = rules.iter().map(|rule| &rule.secret).filter(is_key);
        let mut variables: Variables =
            keys.map(|name| (name.clone(), PLACEHOLDER.to_owned())).collect();
        variables.insert("GIT_CONFIG_SYSTEM".into(), given(GIT_CONFIG));
        if let Ok(proxy) = &proxy {
            variables.extend(BUNDLE_VARIABLES.map(|name| (name.to_owned(), given(BUNDLE))));
            variables.extend(self.proxy_variables(&config, proxy));
        }
        about["env"] = json!(variables);
        if let Some(gateway) = &self.gateway {
            let forwarded = forwarded(&config);
            about["forward"] = json!(forwarded.keys().chain([&PROXY_PORT]).collect::<Vec<_>>());
            gateway.route(proxy.clone().ok().map(|proxy| Routes { proxy, forwarded }));
        }
        proxy.map(drop)
    }

    fn proxy_variables(&self, config: &Config, proxy: &Proxy) -> Variables {
        let (mut address, mut direct) = (format!("127.0.0.1:{PROXY_PORT}"), LOOPBACK.to_vec());
        if self.container().is_some() {
            address = proxy.place();
        } else if self.gateway.is_none() {
            address = proxy.address.to_string();
            // With no network of its own, a name is proxied on all its ports or on none.
            direct.retain(|name| {
                config.credentials.rules().iter().all(|rule| !covers(name, &rule.host))
            });
        }
        let (url, direct) =
            (format!("http://{}@{address}", proxy.login), direct.join(",").replace(['[', ']'], ""));
        let others = [("NO_PROXY", &*direct), ("no_proxy", &direct), ("NODE_USE_ENV_PROXY", "1")];
        let variables = PROXY_VARIABLES.map(|name| (name, &*url)).into_iter().chain(others);
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn give_files(&self, config: &Config, proxy: Option<&Proxy>) -> io::Result<()> {
        let (git, authority) =
            (self.git_config(config), proxy.map_or("", |proxy| &proxy.authority));
        let (mut given, wanted) = (lock(&self.given), [&git, authority].concat());
        if *given != wanted {
            let system = openssl_probe::probe().cert_file.and_then(|file| fs::read(file).ok());
            let system = String::from_utf8_lossy(system.as_deref().unwrap_or_default());
            self.folder.give(BUNDLE, &format!("{authority}\n{system}"))?;
            self.folder.give(GIT_CONFIG, &git)?;
            *given = wanted;
        }
        Ok(())
    }

    fn git_config(&self, config: &Config) -> String {
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
        };
        // Otherwise git first tries without the proxy's login, which costs a connection each time.
        let mut text =
            "[include]\npath = /etc/gitconfig\n[http]\nproxyAuthMethod = basic\n".to_owned();
        if !self.confines_commands() {
            return text;
        }
        // Inside, the files of another user belong to nobody.
        text += "[safe]\ndirectory = *\n";
        for (key, value) in &self.repository.settings {
            let (section, name) = key.rsplit_once('.').unwrap_or_default();
            let _ = writeln!(text, "[{section}]\n{name} = {}", quoted(value));
        }
        // There is no SSH key inside, so a remote on a host with a login goes over HTTPS.
        for host in config
            .credentials
            .rules()
            .iter()
            .filter(|rule| rule.username.is_some())
            .map(|rule| &rule.host)
        {
            let _ = writeln!(
                text,
                "[url \"https://{host}/\"]\ninsteadOf = git@{host}:\ninsteadOf = ssh://git@{host}/"
            );
        }
        text
    }
}

/// The ports of this machine that `allow_hosts` names, but for those that are the workbench's own.
fn forwarded(config: &Config) -> BTreeMap<u16, String> {
    let entries = config.allow_hosts().iter().filter_map(|entry| {
        let (host, port) = entry.rsplit_once(':')?;
        let is_own = config.expose_ports.contains(&port.parse().ok()?);
        (LOOPBACK.iter().any(|name| covers(name, host)) && !is_own)
            .then_some((port.parse().ok()?, host.to_owned()))
    });
    entries.collect()
}

/// As `NO_PROXY` is read.
fn covers(name: &str, host: &str) -> bool {
    host.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
