//! Which hosts get which secrets.

use std::borrow::Cow;
use std::sync::Arc;

use planck_vault::{AgentVault, HostPattern, Injection, Policy, Rule, SHORTEST_SECRET};
use serde::{Deserialize, Serialize};

use super::agent_vault::Remote;
use super::known_secrets::KnownSecrets;
use super::values::{host_and_port, type_error};
use super::variables::Environment;
use super::{Config, Layer, Sources, UnknownFields, key_command};
use crate::LoadError;

/// An entry of `credentials`. Each is parsed separately, so that a bad rule does not stop the rest.
pub(super) type Entry = serde_json::Value;
pub(super) type Unmatched = serde_json::Value;

const SHORTEST_PASTED_VALUE: usize = 20;
pub(super) const BAD_NAME: &str =
    "`secret` must be the name of a secret, such as GITHUB_TOKEN, not its value";

#[derive(Default)]
pub struct Credentials {
    rule_infos: Vec<CredentialRule>,
    /// The policy without its scrubber, which is built on first use.
    policy: Policy,
    known: KnownSecrets,
    /// agent-vault, if it takes the embedded proxy's place.
    pub remote: Option<Remote>,
}

/// A rule as people may see it: without its secret's value.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CredentialRule {
    /// The rule's `host` as written in the file.
    pub written: String,
    /// The host's name or address alone.
    pub host: String,
    /// The host's port.
    pub port: u16,
    /// Whether it is for HTTP, and not HTTPS.
    pub plain_http: bool,
    /// The name of its secret.
    pub secret: String,
    /// The header that it sets, in lower case.
    pub header: String,
    /// What goes before the secret.
    pub prefix: String,
    /// The user, if the secret is a password for basic authentication.
    pub username: Option<String>,
    /// Whether the secret is set.
    pub has_value: bool,
    /// Where the rule is written.
    pub layer: RuleLayer,
    /// Why it may not work as its author meant.
    #[serde(skip)]
    pub warning: Option<String>,
}

/// Where a rule is written. A later layer's rule replaces an earlier one for the same host and
/// header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RuleLayer {
    /// `~/.planck/config.json`.
    Global,
    /// The project's `config.json`.
    Project,
    /// Saved through Planck, for this workspace.
    Workspace,
    /// The configuration that a host program gave.
    Host,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `host` and `secret`")]
struct Fields {
    host: Option<String>,
    secret: Option<String>,
    header: Option<String>,
    prefix: Option<String>,
    username: Option<String>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl CredentialRule {
    /// Whether the two rules are for the same host and header, so that one replaces the other.
    #[doc(hidden)]
    pub fn competes_with(&self, other: &Self) -> bool {
        (&self.host, self.port, self.plain_http, &self.header)
            == (&other.host, other.port, other.plain_http, &other.header)
    }
}

impl Credentials {
    pub fn rules(&self) -> &[CredentialRule] {
        &self.rule_infos
    }

    /// `text` with `[secret:NAME]` for each known secret.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let masked = self.known.scrubber().mask(text);
        let masked = match self.remote.as_ref().map(|it| it.server.scrubber().mask(&masked)) {
            Some(Cow::Owned(without_tokens)) => without_tokens.into(),
            _ => masked,
        };
        match key_command::scrubber().map(|it| it.mask(&masked)) {
            Some(Cow::Owned(without_keys)) => without_keys.into(),
            _ => masked,
        }
    }

    /// Whether [`mask`](Self::mask) can give this name.
    pub fn masks(&self, name: &str) -> bool {
        self.known.has(name)
            || name == key_command::SECRET_NAME && key_command::scrubber().is_some()
            || self.remote.is_some() && name == "AGENT_VAULT_TOKEN"
    }

    pub fn denies_unmatched(&self) -> bool {
        self.policy.denies_unmatched
    }

    /// The hosts whose requests must pass the proxy to get a credential, by a rule or for a mirror.
    pub fn hosts_with_a_secret(&self) -> impl Iterator<Item = &str> {
        self.policy.all_rules().map(|rule| &*rule.host.name)
    }

    /// Whether even commands with no sandbox must use the proxy.
    pub fn needs_proxy(&self) -> bool {
        self.denies_unmatched() || self.hosts_with_a_secret().next().is_some()
    }

    /// The mirrors' hosts, each as `host:port`.
    pub fn mirror_hosts(&self) -> &[String] {
        &self.policy.granted_hosts
    }

    /// The name of a known secret that `text` holds as it is.
    pub(super) fn secret_in(&self, text: &str) -> Option<&str> {
        self.known.name_in(text)
    }

    pub fn policy(&self, closed_port: Option<u16>) -> Arc<Policy> {
        let mut policy = self.policy.clone();
        (policy.closed_port, policy.scrubber) = (closed_port, self.known.scrubber().clone());
        Arc::new(policy)
    }

    /// The hosts that have a rule, each in the form of a rule's `host`.
    pub(crate) fn ruled_hosts(&self) -> Vec<String> {
        self.policy.rules.iter().map(|rule| rule.host.to_string()).collect()
    }

    fn add(&mut self, rule_info: CredentialRule, rule: Rule) {
        if let Some(earlier) = self.rule_infos.iter().position(|it| it.competes_with(&rule_info)) {
            self.rule_infos.remove(earlier);
            self.policy.rules.remove(earlier);
        }
        self.rule_infos.push(rule_info);
        self.policy.rules.push(rule);
    }
}

/// Validates one entry, without looking up its secret. An error never quotes a value.
pub fn check(entry: &Entry) -> Result<CredentialRule, String> {
    parse(entry, RuleLayer::Workspace).map(|(rule_info, _)| rule_info)
}

pub(super) fn is_secret_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn looks_like_a_value(name: &str) -> bool {
    name.len() >= SHORTEST_PASTED_VALUE
        && name.contains(char::is_lowercase)
        && name.contains(|c: char| c.is_uppercase() || c.is_numeric())
}

fn parse(entry: &Entry, layer: RuleLayer) -> Result<(CredentialRule, Rule), String> {
    let Fields { host, secret, header, prefix, username, unknown } =
        serde_path_to_error::deserialize(entry).map_err(|error| type_error(&error))?;
    // Ignoring an unknown field such as `path` would send the secret more widely than intended.
    if let Some(field) = unknown.keys().next() {
        return Err(format!(
            "`{field}` is not among a rule's fields: host, secret, header, prefix and username"
        ));
    }
    let (written, secret) = host.zip(secret).ok_or("it needs both `host` and `secret`")?;
    if !is_secret_name(&secret) {
        return Err(BAD_NAME.to_owned());
    }
    let host = HostPattern::parse(&written)?;
    let injection = Injection::new(header.as_deref(), prefix.as_deref(), username.as_deref())?;
    let prefix = if let Injection::Header { prefix, .. } = &injection { prefix } else { "" };
    let rule_info = CredentialRule {
        written,
        host: host.name.clone(),
        port: host.port,
        plain_http: host.plain_http,
        secret: secret.clone(),
        header: injection.header_name().to_string(),
        prefix: prefix.to_owned(),
        username,
        has_value: false,
        layer,
        warning: None,
    };
    Ok((rule_info, Rule { host, injection, secret, value: None }))
}

impl Config {
    /// Each entry is `host:port`, or a bare host for any port, normalised as in a parsed URL.
    pub fn allow_hosts(&self) -> &[String] {
        &self.credentials.policy.allow_hosts
    }

    pub(super) fn apply_credentials(
        &mut self,
        [global, project, host]: &[Layer<'_>; 3],
        sources: &Sources,
        environment: &Environment,
    ) -> Result<(), LoadError> {
        self.apply_agent_vault(sources, environment)?;
        self.apply_mirrors(sources, environment);
        self.credentials.policy.granted_hosts.extend(self.mirrors.hosts());
        self.credentials.policy.mirror_logins.extend(self.mirrors.logins());
        for layer in [global, project, host] {
            self.apply_allow_hosts(layer);
            self.apply_unmatched_hosts(layer);
        }
        let value_of = |name: &str| environment.for_setting(name);
        for (layer, origin) in [
            (global, RuleLayer::Global),
            (project, RuleLayer::Project),
            (&sources.saved_rules()?, RuleLayer::Workspace),
            (host, RuleLayer::Host),
        ] {
            for (index, entry) in layer.file.credentials.iter().enumerate() {
                let problem =
                    self.apply_rule(entry, origin, layer.trusted, value_of).unwrap_or_else(|why| {
                        Some(format!("rule {} of `credentials` is left out: {why}", index + 1))
                    });
                let word = entry["host"].as_str().unwrap_or("credentials");
                self.notices.extend(problem.map(|problem| layer.error_at(word, &problem)));
            }
        }
        let rules = &self.credentials.policy.rules;
        self.credentials.known = KnownSecrets::gather(self, rules, sources, environment);
        self.keep_secrets_from_commands();
        Ok(())
    }

    /// Returns a warning if the rule may not work as intended.
    fn apply_rule(
        &mut self,
        entry: &Entry,
        origin: RuleLayer,
        is_trusted: bool,
        value_of: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<String>, String> {
        let (mut rule_info, mut rule) = parse(entry, origin)?;
        rule.value = value_of(&rule.secret);
        rule_info.has_value = rule.value.is_some();
        // Refuse a pasted secret here, or notices and error messages would repeat it.
        if !rule_info.has_value && looks_like_a_value(&rule.secret) {
            return Err(BAD_NAME.to_owned());
        }
        if let Some(why) = self.credentials.remote.as_ref().and(AgentVault::why_unsupported(&rule))
        {
            return Err(why.to_owned());
        }
        if !is_trusted {
            self.withheld.push(format!("sending {} to {}", rule.secret, rule.host));
            return Ok(None);
        }
        let warning =
            self.caveat(&rule).map(|caveat| format!("the rule for {}: {caveat}", rule.host));
        rule_info.warning.clone_from(&warning);
        self.credentials.add(rule_info, rule);
        Ok(warning)
    }

    fn caveat(&self, rule: &Rule) -> Option<String> {
        let Rule { host, secret, value, .. } = rule;
        let entry = format!("{}:{}", host.name, host.port);
        let mut providers = self.models.providers.iter();
        let provider = providers.find(|(_, endpoint)| value.is_some() && endpoint.key == *value);
        if let Some((provider, _)) = provider {
            return Some(format!(
                "{secret} is the key of provider `{provider}`, so commands can spend outside the \
                 budget; give them a key of their own"
            ));
        }
        if host.is_loopback()
            && self.credentials.remote.is_none()
            && !self.credentials.policy.allows(&entry)
        {
            return Some(format!("it has no effect until \"{entry}\" is in `allow_hosts`"));
        }
        let is_short = value.as_ref().is_some_and(|value| value.len() < SHORTEST_SECRET);
        rule.header().err().or(is_short.then(|| {
            format!("{secret} has under {SHORTEST_SECRET} bytes, too few to remove from replies")
        }))
    }

    fn apply_allow_hosts(&mut self, layer: &Layer<'_>) {
        if !layer.trusted && !layer.file.allow_hosts.is_empty() {
            return self.withheld.push("allow_hosts".into());
        }
        for entry in &layer.file.allow_hosts {
            match host_and_port(entry) {
                Some(host) => self.credentials.policy.allow_hosts.push(host),
                None => self.notices.push(layer.error_at(
                    entry,
                    &format!("`{entry}` is ignored: write it as `localhost:3000`"),
                )),
            }
        }
    }

    fn apply_unmatched_hosts(&mut self, layer: &Layer<'_>) {
        let Some(configured) = &layer.file.unmatched_hosts else { return };
        if configured != "pass" && configured != "deny" {
            let problem = r#"`unmatched_hosts` must be "pass" or "deny", and is taken as "deny""#;
            self.notices.push(layer.error_at("unmatched_hosts", problem));
        }
        let denies = &mut self.credentials.policy.denies_unmatched;
        match configured == "pass" {
            true if *denies && !layer.trusted => self.withheld.push("unmatched_hosts".into()),
            passes => *denies = !passes,
        }
    }
}
