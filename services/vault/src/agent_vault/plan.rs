//! Translates a policy into agent-vault's credentials and services.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::{Injection, Policy, Rule};

#[derive(Default)]
pub struct Plan {
    pub credentials: BTreeMap<String, String>,
    pub services: Vec<Value>,
    /// Every credential name in use. It includes secrets without a value, so that they never get
    /// the value of another secret with a similar name.
    keys: BTreeMap<String, Option<String>>,
}

pub fn why_unsupported(rule: &Rule) -> Option<&'static str> {
    if !is_host_name(rule.host.name.trim_start_matches("*.")) {
        return Some("agent-vault takes only host names with a dot, and no IP address");
    }
    let is_plain = is_label(rule.injection.header_name().as_str());
    (!is_plain).then_some("agent-vault takes only headers of letters, digits and hyphens")
}

/// Whether it can be told to let this `host:port` pass.
pub fn takes_host(entry: &str) -> bool {
    is_host_name(entry.split(':').next().unwrap_or_default())
}

impl Plan {
    pub fn of(policy: &Policy) -> Self {
        let mut plan = Self::default();
        let mut hosts = BTreeMap::<String, Map<String, Value>>::new();
        // It sends a login with every request to the host.
        let logins = policy.mirror_logins.iter().filter(|login| login.is_for_whole_host());
        let rules = logins.map(|login| &login.rule).chain(&policy.rules);
        let rules = Vec::from_iter(rules.filter(|rule| why_unsupported(rule).is_none()));
        for rule in &rules {
            let (header, template) =
                (rule.injection.header_name().to_string(), plan.template(rule));
            let host = format!("{}:{}", rule.host.name, rule.host.port);
            hosts.entry(host).or_default().insert(header, template.into());
        }
        let opened = policy.allow_hosts.iter().chain(&policy.granted_hosts);
        for entry in opened.filter(|entry| policy.denies_unmatched && takes_host(entry)) {
            let name = entry.split(':').next().unwrap_or_default();
            // In agent-vault an exact host overrides a wildcard, so it needs a copy of the
            // wildcard's headers.
            for host in rules.iter().map(|it| &it.host).filter(|it| it.covers(name, it.port)) {
                let headers = hosts[&format!("{}:{}", host.name, host.port)].clone();
                hosts.entry(format!("{name}:{}", host.port)).or_insert(headers);
            }
            hosts.entry(entry.clone()).or_default();
        }
        plan.services.extend(hosts.into_iter().enumerate().map(|(index, (host, headers))| {
            let auth = match headers.is_empty() {
                true => json!({"type": "passthrough"}),
                false => json!({"type": "custom", "headers": headers}),
            };
            json!({"name": format!("rule-{index}"), "host": host, "auth": auth})
        }));
        plan
    }

    /// The header's value, with the name of a credential in place of the secret.
    fn template(&mut self, rule: &Rule) -> String {
        let (prefix, kind) = match &rule.injection {
            Injection::Header { prefix, .. } => (prefix.as_str(), ""),
            Injection::Basic { .. } => ("Basic ", "_BASIC"),
        };
        let value = rule.header().ok().map(|(_, value)| {
            String::from_utf8_lossy(&value.as_bytes()[prefix.len()..]).into_owned()
        });
        let start = if rule.secret.starts_with(char::is_alphabetic) { "" } else { "SECRET_" };
        let key = format!("{start}{}{kind}", rule.secret.to_uppercase());
        let mut key = key.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while self.keys.get(&key).is_some_and(|other| *other != value) {
            key.push('_');
        }
        self.keys.insert(key.clone(), value.clone());
        // A secret without a value gets no credential, and the server then refuses the request.
        self.credentials.extend(value.map(|value| (key.clone(), value)));
        format!("{prefix}{{{{ {key} }}}}")
    }
}

fn is_host_name(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(rest, last)| {
        rest.split('.').all(is_label) && last.len() > 1 && last.chars().all(char::is_alphabetic)
    })
}

fn is_label(label: &str) -> bool {
    !label.is_empty()
        && label.trim_matches('-') == label
        && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
