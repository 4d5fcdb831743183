//! `forge`: where pull requests are opened, and with which token.
//!
//! Agents may be able to write `.git/config`. So the remote `origin` never chooses where a token is
//! sent: that is the setting's `url`, or the fixed address of a public forge.

use std::num::NonZeroU32;
use std::time::Duration;

use planck_protocol::forge::ForgeKind;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::values::{type_error, web_address};
use super::variables::Environment;
use super::{Config, Layer, UnknownFields, credentials};
use crate::{Workspace, files, git_common_dir, work_tree_root};

/// The forges that need no setting, with the secrets that may hold their tokens.
const PUBLIC_FORGES: [(ForgeKind, &str, &[&str]); 3] = [
    (ForgeKind::Github, "https://github.com", &["GITHUB_TOKEN", "GH_TOKEN"]),
    (ForgeKind::Gitlab, "https://gitlab.com", &["GITLAB_TOKEN"]),
    (ForgeKind::Gitea, "https://codeberg.org", &["CODEBERG_TOKEN"]),
];
const FIELDS: &str =
    "type, url, repository, secret, label, base, rounds, push_rework and poll_seconds";
const DEFAULT_ROUNDS: u32 = 3;
const DEFAULT_POLL_SECONDS: u32 = 60;

#[derive(Deserialize)]
#[serde(expecting = "an object with `type` and `secret`, or `false`")]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<ForgeKind>,
    url: Option<String>,
    repository: Option<String>,
    secret: Option<String>,
    label: Option<String>,
    base: Option<String>,
    rounds: Option<u32>,
    #[serde(default)]
    push_rework: bool,
    poll_seconds: Option<NonZeroU32>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// A forge that the project can use.
#[derive(Clone)]
pub struct ForgeSettings {
    pub kind: ForgeKind,
    pub url: Url,
    /// Such as `owner/name`.
    pub repository: String,
    /// Whether there is a setting. If not, `origin` is on a public forge for which there is a token.
    pub is_set: bool,
    /// Whether `repository` was read from the remote `origin`.
    pub is_from_origin: bool,
    /// The name of the secret that holds the token.
    pub secret: String,
    pub token: String,
    /// Issues with this label become cards.
    pub label: Option<String>,
    /// The branch that pull requests go into. None for the repository's default.
    pub base: Option<String>,
    /// How often the forge may send one pull request back to a worker.
    pub rounds: u32,
    /// Whether reworked cards are pushed with nobody asked.
    pub push_rework: bool,
    pub poll_interval: Duration,
    /// Whether the address is that of a public forge, for lack of a `url`.
    has_default_url: bool,
}

/// The setting, before `origin` has filled in what it leaves out.
#[derive(Clone)]
pub(super) enum Forge {
    /// There is no setting. These are the public forges for which there is a token.
    ByOrigin(Vec<ForgeSettings>),
    Named(Box<ForgeSettings>),
    Unusable(String),
    Off,
}

impl Default for Forge {
    fn default() -> Self {
        Self::ByOrigin(Vec::new())
    }
}

impl Forge {
    /// The tokens, by the names of their secrets.
    pub fn secrets(&self) -> Vec<(String, String)> {
        let all = match self {
            Self::ByOrigin(public) => public.as_slice(),
            Self::Named(named) => std::slice::from_ref(&**named),
            Self::Unusable(_) | Self::Off => &[],
        };
        all.iter().map(|it| (it.secret.clone(), it.token.clone())).collect()
    }
}

impl Config {
    pub(super) fn apply_forge(&mut self, layers: &[Layer<'_>; 3], environment: &Environment) {
        let public = PUBLIC_FORGES.iter().filter_map(|(kind, url, secrets)| {
            let entry = |secret| serde_json::json!({"type": kind, "url": url, "secret": secret});
            secrets.iter().find_map(|secret| read(&entry(secret), environment).ok())
        });
        self.forge = Forge::ByOrigin(public.collect());
        for layer in layers {
            self.forge = match &layer.file.forge {
                Value::Null => continue,
                Value::Bool(false) => Forge::Off,
                // Without its setting, the project's work might go to the wrong repository.
                _ if !layer.trusted => {
                    self.withheld.push("forge".to_owned());
                    Forge::Unusable("the project's `forge` waits for `planck trust`".to_owned())
                }
                entry => match read(entry, environment) {
                    Ok(settings) => {
                        Forge::Named(Box::new(ForgeSettings { is_set: true, ..settings }))
                    }
                    Err(why) => {
                        let notice =
                            layer.error_at("forge", &format!("`forge` is left out: {why}"));
                        self.notices.push(notice.clone());
                        Forge::Unusable(notice)
                    }
                },
            };
        }
    }

    /// The project's forge, if it has one. An error says why the one that is set cannot be used.
    pub fn forge(&self, workspace: &Workspace) -> Result<Option<ForgeSettings>, String> {
        let origin = || {
            let folder = git_common_dir(work_tree_root(workspace)?)?;
            Origin::find(&files::read_text(&folder.join("config")).ok()??)
        };
        let mut settings = match &self.forge {
            Forge::Off => return Ok(None),
            Forge::Unusable(why) => return Err(why.clone()),
            Forge::Named(named) => named.completed(origin().as_ref())?,
            Forge::ByOrigin(public) => {
                match public.iter().find_map(|it| it.completed(origin().as_ref()).ok()) {
                    Some(settings) => settings,
                    None => return Ok(None),
                }
            }
        };
        // In the stack, people who write `localhost` mean the machine that it runs on.
        if let Some(stack) = workspace.stack()
            && matches!(settings.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
        {
            settings.url.set_host(Some(stack.host())).map_err(|error| error.to_string())?;
        }
        Ok(Some(settings))
    }
}

impl ForgeSettings {
    fn completed(&self, origin: Option<&Origin>) -> Result<Self, String> {
        let host = self.url.host_str().unwrap_or_default();
        let is_here = |origin: &&Origin| origin.host.trim_start_matches("ssh.") == host;
        // With no `origin`, a Gitea is far more often somebody's own than Codeberg.
        let is_elsewhere = origin.map_or(self.kind == ForgeKind::Gitea, |it| !is_here(&it));
        if self.has_default_url && is_elsewhere {
            return Err(format!(
                "the remote `origin` is not on {host}, so set `forge.url` to the forge's address. \
                 Planck sends no token to an address that it has only from .git/config"
            ));
        }
        if !self.repository.is_empty() {
            return Ok(self.clone());
        }
        let folder = format!("{}/", self.url.path().trim_matches('/'));
        let path =
            origin.filter(is_here).map(|it| it.path.strip_prefix(&folder).unwrap_or(&it.path));
        let Some(repository) = path.filter(|path| is_repository(self.kind, path)) else {
            return Err(format!(
                "the remote `origin` is no repository on {host}, so set `forge.repository`"
            ));
        };
        Ok(Self { repository: repository.to_owned(), is_from_origin: true, ..self.clone() })
    }
}

/// An error never quotes a value.
fn read(entry: &Value, environment: &Environment) -> Result<ForgeSettings, String> {
    let entry: Entry =
        serde_path_to_error::deserialize(entry).map_err(|error| type_error(&error))?;
    if let Some(field) = entry.unknown.keys().next() {
        return Err(format!("`{field}` is not among its fields: {FIELDS}"));
    }
    let (kind, secret) = entry.kind.zip(entry.secret).ok_or("it needs both `type` and `secret`")?;
    let public = PUBLIC_FORGES.iter().find(|it| it.0 == kind).map(|it| it.1);
    let url = entry.url.as_deref().or(public).and_then(web_address).filter(|url| {
        url.username().is_empty() && url.password().is_none() && url.query().is_none()
    });
    let url = url.ok_or("`url` must be the forge's address, such as https://git.example.com")?;
    if entry.repository.as_deref().is_some_and(|name| !is_repository(kind, name)) {
        return Err("`repository` must be written as owner/name".to_owned());
    }
    if !credentials::is_secret_name(&secret) || credentials::looks_like_a_value(&secret) {
        return Err(credentials::BAD_NAME.to_owned());
    }
    let token = environment.for_setting(&secret);
    let token =
        token.ok_or_else(|| format!("{secret} is not set; run `planck secret set {secret}`"))?;
    let given =
        |text: Option<String>| text.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
    let seconds = entry.poll_seconds.map_or(DEFAULT_POLL_SECONDS, NonZeroU32::get);
    Ok(ForgeSettings {
        kind,
        url,
        repository: entry.repository.unwrap_or_default(),
        is_set: false,
        is_from_origin: false,
        secret,
        token,
        label: given(entry.label),
        base: given(entry.base),
        rounds: entry.rounds.unwrap_or(DEFAULT_ROUNDS),
        push_rework: entry.push_rework,
        poll_interval: Duration::from_secs(seconds.into()),
        has_default_url: entry.url.is_none(),
    })
}

/// Only GitLab has groups within groups.
fn is_repository(kind: ForgeKind, name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let is_part = |part: &str| !part.trim_matches('.').is_empty() && part.chars().all(is_plain);
    let parts = name.split('/').count();
    name.split('/').all(is_part) && (parts == 2 || parts > 2 && kind == ForgeKind::Gitlab)
}

/// Where the remote `origin` is.
#[derive(Debug, PartialEq)]
struct Origin {
    host: String,
    path: String,
}

impl Origin {
    /// Reads the text of `.git/config`. It follows no `include` and no `insteadOf`.
    fn find(git_config: &str) -> Option<Self> {
        let lines = git_config.lines().map(str::trim);
        let section = lines.skip_while(|line| *line != r#"[remote "origin"]"#).skip(1);
        let mut entries =
            section.take_while(|line| !line.starts_with('[')).filter_map(|it| it.split_once('='));
        let address = entries.find(|(key, _)| key.trim() == "url")?.1.trim().trim_matches('"');
        // `git@host:path` is short for an address of SSH.
        let url = match address.contains("://") {
            true => Url::parse(address),
            false => Url::parse(&format!("ssh://{}", address.replacen(':', "/", 1))),
        };
        let url = url.ok()?;
        let path = url.path().trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path).to_owned();
        Some(Self { host: url.host_str()?.to_lowercase(), path })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_forge_needs_only_its_token() {
        let folder = tempfile::tempdir().unwrap();
        let (root, home) = (folder.path().join("work"), folder.path().join("home"));
        std::fs::create_dir_all(root.join(".git")).unwrap();
        crate::private::save(&home.join(".planck/.env"), "GITLAB_TOKEN=dummy-0123").unwrap();
        let workspace = Workspace::with_home(&root, home).unwrap();
        let with_origin = |url: &str| {
            let text = format!("[remote \"origin\"]\nurl = {url}");
            std::fs::write(root.join(".git/config"), text).unwrap();
            let forge = Config::read(&workspace).unwrap().forge(&workspace).unwrap();
            forge.map(|it| format!("{}{}", it.url, it.repository))
        };
        let found = with_origin("git@gitlab.com:shop/web/site.git");
        assert_eq!(found.as_deref(), Some("https://gitlab.com/shop/web/site"));
        assert_eq!(with_origin("https://gitlab.com.example.org/shop/site.git"), None);
    }

    #[test]
    fn origin_is_read_in_each_of_gits_forms() {
        let of = |url: &str| {
            let other = "[remote \"up\"]\n\turl = https://example.org/a/b\n";
            Origin::find(&format!(
                "{other}[remote \"origin\"]\n\tfetch = x\n\turl = {url}\n{other}"
            ))
        };
        for url in [
            "https://github.com/shop/site",
            "https://ann:dummy@GitHub.com/shop/site.git/",
            "git@github.com:shop/site.git",
            "ssh://git@github.com:22/shop/site.git",
        ] {
            assert_eq!(
                of(url),
                Some(Origin { host: "github.com".into(), path: "shop/site".into() })
            );
        }
        assert_eq!(of("/srv/site.git"), None);
        assert_eq!(Origin::find("[remote \"origin\"]\n[remote \"up\"]\nurl = a:b/c"), None);
    }
}
