//! Routes commands' requests through the proxy.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::{fs, io};

use planck_config::{BUNDLE_VARIABLES, Config, KEY_PLACEHOLDER, PROXY_VARIABLES, lock};
use planck_protocol::batteries::Proxy;
use planck_protocol::call::WorkbenchCall;
use planck_vault::Embedded;

use crate::gateway::{PROXY_PORT, Routes};
use crate::sandbox::Sandbox;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
const BUNDLE: &str = "certificates.pem";
const GIT_CONFIG: &str = "gitconfig";

type Variables = BTreeMap<String, String>;

impl Sandbox {
    /// Adds to a command's `planck/call` the user's variables and mirrors, and the way to the proxy.
    /// After an error the command can still run, but cannot use the proxy.
    pub async fn connect(&self, call_meta: &mut WorkbenchCall) -> Result<(), String> {
        let config = self.project.config();
        let in_clone =
            |value: &String| self.view.as_ref().map_or(value.clone(), |it| it.own_paths(value));
        call_meta
            .env
            .extend(config.env.iter().map(|(name, value)| (name.clone(), in_clone(value))));
        // Otherwise the home is the user's, with the originals.
        call_meta.home_files = self.confines_commands().then(|| config.mirrors.home_files.clone());
        self.connect_to_proxy(call_meta).await
    }

    /// The part of [`connect`](Self::connect) for autopilot's own git, which `env` must not steer.
    pub async fn connect_to_proxy(&self, call_meta: &mut WorkbenchCall) -> Result<(), String> {
        if let Some(view) = &self.view {
            let root = view.root.to_string_lossy().into_owned();
            let own = [("PLANCK_BEAD", view.bead.clone()), ("PLANCK_WORKSPACE", root)];
            call_meta.env.extend(own.map(|(name, value)| (name.to_owned(), value)));
        }
        let config = self.project.config();
        let rules = config.credentials.rules();
        if !self.confines_commands() && !config.credentials.needs_proxy() {
            return Ok(());
        }
        let proxy = self.vault.proxy().await;
        self.write_config_files(&config, proxy.as_ref().ok()).map_err(|error| error.to_string())?;
        let config_path =
            |name: &str| self.folder.config_dir().join(name).to_string_lossy().into_owned();
        let is_key = |name: &&String| {
            ["KEY", "TOKEN", "SECRET", "PASSWORD", "PAT"].iter().any(|end| name.ends_with(end))
        };
        let keys = rules.iter().map(|rule| &rule.secret).filter(is_key);
        let mut variables: Variables =
            keys.map(|name| (name.clone(), KEY_PLACEHOLDER.to_owned())).collect();
        variables.insert("GIT_CONFIG_SYSTEM".into(), config_path(GIT_CONFIG));
        if let Ok(proxy) = &proxy {
            variables.extend(BUNDLE_VARIABLES.map(|name| (name.to_owned(), config_path(BUNDLE))));
            variables.extend(self.proxy_variables(&config, proxy, call_meta.id.as_deref()));
        }
        call_meta.env.extend(variables);
        if let Some(gateway) = &self.gateway {
            let forwarded = forwarded(&config, &self.vault.granted_hosts());
            call_meta.forward = Some(forwarded.keys().copied().chain([PROXY_PORT]).collect());
            gateway.route(proxy.clone().ok().map(|proxy| Routes { proxy, forwarded }));
        }
        proxy.map(drop)
    }

    fn proxy_variables(&self, config: &Config, proxy: &Proxy, call: Option<&str>) -> Variables {
        let (mut address, mut direct) = (format!("127.0.0.1:{PROXY_PORT}"), LOOPBACK.to_vec());
        if self.container().is_some() {
            address = proxy.host_and_port();
        } else if self.gateway.is_none() {
            address = proxy.address.to_string();
            // Without a network namespace, `NO_PROXY` applies to all of a host's ports or to none.
            direct.retain(|name| {
                config.credentials.hosts_with_a_secret().all(|host| !covers(name, host))
            });
        }
        let caller = call.filter(|_| config.credentials.remote.is_none());
        let login = caller.map_or(proxy.login.clone(), |call| Embedded::login_for(proxy, call));
        let url = format!("http://{login}@{address}");
        let direct = direct.join(",").replace(['[', ']'], "");
        let others = [("NO_PROXY", &*direct), ("no_proxy", &direct), ("NODE_USE_ENV_PROXY", "1")];
        let variables = PROXY_VARIABLES.map(|name| (name, &*url)).into_iter().chain(others);
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn write_config_files(&self, config: &Config, proxy: Option<&Proxy>) -> io::Result<()> {
        let git = self.git_config(config);
        let authority = proxy.map_or("", |proxy| &proxy.authority);
        let (mut written, wanted) = (lock(&self.config_source), [&git, authority].concat());
        if *written != wanted {
            let system = openssl_probe::probe().cert_file.and_then(|file| fs::read(file).ok());
            let system = String::from_utf8_lossy(system.as_deref().unwrap_or_default());
            self.folder.write_config(BUNDLE, &format!("{authority}\n{system}"))?;
            self.folder.write_config(GIT_CONFIG, &git)?;
            *written = wanted;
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
        // In the sandbox, other users' files appear to be owned by `nobody`.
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

/// The ports of this machine that the user has opened, except those in `expose_ports`.
fn forwarded(config: &Config, granted: &[String]) -> BTreeMap<u16, String> {
    let opened =
        config.credentials.mirror_hosts().iter().chain(granted).chain(config.allow_hosts());
    let entries = opened.filter_map(|entry| {
        let (host, port) = entry.rsplit_once(':')?;
        let is_own = config.expose_ports.contains(&port.parse().ok()?);
        (LOOPBACK.iter().any(|name| covers(name, host)) && !is_own)
            .then_some((port.parse().ok()?, host.to_owned()))
    });
    entries.collect()
}

/// Whether `name` in `NO_PROXY` would match `host`.
fn covers(name: &str, host: &str) -> bool {
    host.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
