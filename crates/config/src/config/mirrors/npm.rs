//! The registries of npm, which pnpm, Yarn 1 and Bun read from the same file.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Origin;
use super::address::Login;
use super::files::Kind;
use super::reader::Reader;
use crate::config::values::expand;

/// `npm login` leaves a token for these with everyone who publishes, so one is used only if the
/// user names that registry.
const PUBLIC: [&str; 2] = ["registry.npmjs.org", "registry.yarnpkg.com"];
const LOGIN_FIELDS: [&str; 4] = ["_authToken", "_auth", "username", "_password"];

/// The fields of one registry's login, and the file that has them.
type Fields<'a> = (Origin, BTreeMap<&'a str, &'a str>);

impl Reader<'_> {
    pub fn read_npm(&mut self) {
        let mut registries = BTreeMap::new();
        let mut logins = BTreeMap::<&str, Fields<'_>>::new();
        for (origin, text) in self.texts(Kind::Npm, "npm") {
            for (key, value) in text.lines().filter_map(entry) {
                let (prefix, field) = key.rsplit_once(':').unwrap_or(("", key));
                if field == "registry" && (prefix.is_empty() || prefix.starts_with('@')) {
                    let value =
                        self.expanded(value).inspect_err(|why| self.leave_out(&origin, key, why));
                    let address = value.ok().and_then(|it| self.addresses(&origin, key, &it));
                    registries.extend(address.map(|address| (key, address)));
                } else if LOGIN_FIELDS.contains(&field) {
                    let fields = logins.entry(prefix).or_insert((origin.clone(), BTreeMap::new()));
                    fields.1.insert(field, value);
                }
            }
        }
        let lines = registries.iter().map(|(key, address)| format!("{key}={address}\n"));
        self.provide(".npmrc", lines.collect());
        let passed =
            ["NPM_CONFIG_REGISTRY", "npm_config_registry"].map(|it| self.pass_on("npm", it));
        let default = passed.into_iter().flatten().next().or(registries.remove("registry"));
        for (prefix, (origin, fields)) in logins {
            // Old versions of npm write the default registry's login with no prefix.
            let address = if prefix.is_empty() { default.clone() } else { self.address_of(prefix) };
            if let Some((address, login)) = address.zip(self.login(&fields)) {
                self.add_login(&origin, &address, &login);
            }
        }
    }

    /// For a prefix such as `//host/path/`, which leaves the scheme to the registry that uses it.
    /// That may be named only by a project, and is then taken to have HTTPS.
    fn address_of(&self, prefix: &str) -> Option<String> {
        let host = prefix.strip_prefix("//")?.split('/').next()?;
        let mut named = self.config.mirrors.found.iter().filter(|it| it.origin.tool == "npm");
        match named.rfind(|mirror| mirror.url.authority() == host) {
            Some(mirror) => Some(format!("{}:{prefix}", mirror.url.scheme())),
            None => (!PUBLIC.contains(&host)).then(|| format!("https:{prefix}")),
        }
    }

    fn add_login(&mut self, origin: &Origin, address: &str, login: &Login) {
        let bare = address.trim_end_matches('/');
        let mut named = self.config.mirrors.found.iter().filter(|it| it.origin.tool == "npm");
        let known = named.find(|mirror| mirror.url.as_str().trim_end_matches('/') == bare);
        let known = known.map(|mirror| mirror.url.to_string());
        if let Some(address) = known.or_else(|| self.addresses(origin, "a login", address)) {
            self.log_in("npm", &address, login);
        }
    }

    /// None also if it names a variable that is not set, as it often is outside CI.
    fn login(&self, fields: &BTreeMap<&str, &str>) -> Option<Login> {
        let field = |name: &str| self.expanded(fields.get(name)?).ok().filter(|it| !it.is_empty());
        let token = field("_authToken").map(|token| Login::token("Bearer ", &token));
        token.or_else(|| Some(Login::token("Basic ", &field("_auth")?))).or_else(|| {
            let password = BASE64_STANDARD.decode(field("_password")?).ok()?;
            Some(Login::basic(&field("username")?, &String::from_utf8_lossy(&password)))
        })
    }

    fn expanded(&self, value: &str) -> Result<String, String> {
        expand(value, |name| self.environment.for_setting(name.trim_end_matches('?')))
    }
}

fn entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=').filter(|_| !line.trim().starts_with(['#', ';']))?;
    let value = match value.trim().strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split(['"', '\'']).next()?,
        None => value.split(['#', ';']).next()?.trim(),
    };
    Some((key.trim().trim_matches('"'), value))
}
