//! Which hosts may be reached, and which get a credential.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Method;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};
use url::{Host, Url};

use crate::Scrubber;

/// No rule may set these headers, which decide where a request goes and where its body ends.
const FRAMING_HEADERS: [&str; 7] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "trailer"];

/// All that a vault enforces. Start from `default()`.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Policy {
    /// If several rules set the same header for the same host, the last wins.
    pub rules: Vec<Rule>,
    /// Only the hosts of `rules` and of `allow_hosts` may be reached.
    pub denies_unmatched: bool,
    /// Each is a `host:port`, or a host with any port, spelled as in a parsed URL.
    pub allow_hosts: Vec<String>,
    /// Each is a `host:port` that the user has opened without an entry in `allow_hosts`: a package
    /// mirror, or a host that they allowed when asked. It never opens a link-local address.
    pub granted_hosts: Vec<String>,
    /// For the hosts that have no rule.
    pub mirror_logins: Vec<MirrorLogin>,
    /// A port that is refused on every address of this machine.
    pub closed_port: Option<u16>,
    /// Removes secrets from replies.
    pub scrubber: Arc<Scrubber>,
}

/// Sends one secret to one host.
#[derive(Clone, PartialEq)]
pub struct Rule {
    /// The host that gets the secret.
    pub host: HostPattern,
    /// How the secret is sent.
    pub injection: Injection,
    /// The secret's name.
    pub secret: String,
    /// The secret's value. If there is none, requests to the host are refused.
    pub value: Option<String>,
}

/// A package mirror's credential. The user never gave it to agents, and it may well be able to
/// publish, so it goes only with requests that read.
#[derive(Clone, PartialEq)]
pub struct MirrorLogin {
    /// The mirror's path. Of several on one host, the nearest to a request's path is used.
    pub path: String,
    /// Whether the mirror is a git repository, as a cargo index may be.
    pub is_git: bool,
    /// The host and the credential.
    pub rule: Rule,
}

/// How a secret becomes a header.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Injection {
    /// The secret, after a prefix.
    Header {
        /// The header's name.
        name: HeaderName,
        /// Such as `Bearer `.
        prefix: String,
    },
    /// HTTP Basic authentication, with the secret as the password.
    Basic {
        /// The user's name.
        username: String,
    },
}

/// The scheme, host and port that a rule is for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HostPattern {
    /// As in a parsed URL. `*.` at its start stands for exactly one label.
    pub name: String,
    /// The port.
    pub port: u16,
    /// Whether it is for HTTP, and not HTTPS.
    pub plain_http: bool,
}

/// Where a request goes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub host: Host,
    pub port: u16,
    pub plain_http: bool,
}

impl Policy {
    /// The rules for exactly this host or, if there are none, those for a wildcard that covers it.
    pub(crate) fn rules_for(&self, target: &Target) -> Vec<&Rule> {
        let (host, port) = (target.host.to_string(), target.port);
        let fits = |it: &HostPattern| it.plain_http == target.plain_http && it.covers(&host, port);
        let rules = self.rules.iter().filter(|rule| fits(&rule.host));
        let (exact, wild): (Vec<_>, Vec<_>) = rules.partition(|rule| rule.host.name == host);
        if exact.is_empty() { wild } else { exact }
    }

    /// The rules for `target` or, if it has none, the login of a mirror there.
    pub(crate) fn rules_for_request(
        &self,
        target: &Target,
        method: &Method,
        path: &str,
    ) -> Vec<&Rule> {
        let rules = self.rules_for(target);
        if !rules.is_empty() {
            return rules;
        }
        let is_there = |login: &&MirrorLogin| {
            login.rule.host.plain_http == target.plain_http
                && login.rule.host.covers(&target.host.to_string(), target.port)
                && login.goes_with(method, path)
        };
        let nearness = |login: &&MirrorLogin| {
            let parts = login.path.trim_end_matches('/').split('/').zip(path.split('/'));
            let shared = parts.take_while(|(ours, theirs)| ours == theirs).count();
            (shared, path.starts_with(&login.path))
        };
        let nearest = self.mirror_logins.iter().filter(is_there).max_by_key(nearness);
        Vec::from_iter(nearest.map(|login| &login.rule))
    }

    /// The mirrors' logins, and then the rules.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rule> {
        self.mirror_logins.iter().map(|login| &login.rule).chain(&self.rules)
    }

    /// Whether a tunnel to `target` must be inspected, because a request in it may match a rule.
    /// All loopback names count as one, since a client behind a forwarded port may use another.
    pub(crate) fn intercepts(&self, target: &Target) -> bool {
        let (host, port) = (target.host.to_string(), target.port);
        self.all_rules().any(|Rule { host: pattern, .. }| {
            pattern.covers(&host, port)
                || (pattern.port == port && pattern.is_loopback() && is_loopback(&target.host))
        })
    }
}

impl MirrorLogin {
    /// False for a mirror on a forge, whose login also opens code, issues and CI's secrets.
    pub fn is_for_whole_host(&self) -> bool {
        self.goes_with(&Method::GET, "/")
    }

    fn goes_with(&self, method: &Method, path: &str) -> bool {
        // Git fetches with a POST.
        let reads = [Method::GET, Method::HEAD].contains(method)
            || self.is_git && method == Method::POST && path.ends_with("/git-upload-pack");
        let climbs = path.to_lowercase().replace("%2e", ".").contains("..");
        let below = |folder: &str| path.strip_prefix(folder).filter(|_| !climbs);
        let own_up_to = |part: &str| self.path.find(part).map(|at| &self.path[..at + part.len()]);
        let is_covered = if self.is_git {
            below(self.path.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'))
        } else if let Some(gitea) = own_up_to("/api/packages/") {
            below(gitea).is_some()
        } else if let Some(gitlab) = own_up_to("/api/v4/") {
            matches!(
                Vec::from_iter(below(gitlab).unwrap_or_default().split('/'))[..],
                ["packages", ..]
                    | ["projects", _, "packages", ..]
                    | ["groups", _, "-", "packages", ..]
            )
        } else {
            // A package server keeps its files beside its index, wherever it likes.
            true
        };
        reads && is_covered
    }
}

impl Rule {
    /// The header that this rule adds.
    pub fn header(&self) -> Result<(HeaderName, HeaderValue), String> {
        let name = &self.secret;
        let value = self.value.as_ref().ok_or_else(|| {
            format!("the secret {name} has no value. Set it with `planck secret set {name}`")
        })?;
        let text = match &self.injection {
            Injection::Header { prefix, .. } => format!("{prefix}{value}"),
            Injection::Basic { username } => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{value}")))
            }
        };
        let mut value = HeaderValue::try_from(text).map_err(|_| {
            format!("the secret {name} has a line break or control character, which no header can")
        })?;
        value.set_sensitive(true);
        Ok((self.injection.header_name(), value))
    }
}

impl Injection {
    /// From a rule's settings. If none is given, the result is `Authorization: Bearer`.
    pub fn new(
        header: Option<&str>,
        prefix: Option<&str>,
        username: Option<&str>,
    ) -> Result<Self, String> {
        if let Some(username) = username {
            return match (header.or(prefix), username.contains(':')) {
                (Some(_), _) => Err("`username` goes with neither `header` nor `prefix`".into()),
                (_, true) => Err("`username` cannot hold a colon".into()),
                _ => Ok(Self::Basic { username: username.to_owned() }),
            };
        }
        let name = header.map_or(Ok(AUTHORIZATION), |name| HeaderName::try_from(name.trim()));
        let name = name.map_err(|_| "`header` must be a header's name alone, such as X-Api-Key")?;
        if FRAMING_HEADERS.contains(&name.as_str()) {
            return Err(format!("`header` cannot be {name}"));
        }
        let mut prefix = prefix.unwrap_or(if header.is_none() { "Bearer" } else { "" }).to_owned();
        HeaderValue::try_from(&prefix).map_err(|_| "`prefix` cannot hold a control character")?;
        if prefix.ends_with(char::is_alphanumeric) {
            prefix.push(' ');
        }
        Ok(Self::Header { name, prefix })
    }

    /// The header that it sets.
    pub fn header_name(&self) -> HeaderName {
        match self {
            Self::Header { name, .. } => name.clone(),
            Self::Basic { .. } => AUTHORIZATION,
        }
    }
}

impl HostPattern {
    /// Reads `api.example.com`, `*.example.com:8443` or `http://localhost:3000`. An error does not
    /// quote the text, which may hold a login.
    pub fn parse(text: &str) -> Result<Self, String> {
        let form = "`host` must be like api.example.com, *.example.com or http://localhost:3000";
        let text = text.trim();
        let url =
            Url::parse(&if text.contains("://") { text.into() } else { format!("https://{text}") });
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(form)?;
        if url.as_str() != format!("{}/", url.origin().ascii_serialization()) {
            return Err("`host` takes no path, query or login: a rule is for a whole host".into());
        }
        let (name, port) = url.host_str().zip(url.port_or_known_default()).ok_or(form)?;
        let fixed = name.strip_prefix("*.");
        let is_too_wide = |rest: &str| !rest.trim_matches('.').contains('.');
        if fixed.unwrap_or(name).contains('*') || fixed.is_some_and(is_too_wide) {
            return Err(
                "`*` stands only for the first of three or more labels: *.example.com".into()
            );
        }
        Ok(Self { name: name.to_owned(), port, plain_http: url.scheme() == "http" })
    }

    /// Whether it is for this host and port, under either scheme.
    pub fn covers(&self, host: &str, port: u16) -> bool {
        let parents = self.name.strip_prefix("*.").zip(host.split_once('.'));
        port == self.port && parents.map_or(self.name == host, |(ours, (_, theirs))| ours == theirs)
    }

    /// Whether it names this machine.
    pub fn is_loopback(&self) -> bool {
        Host::parse(&self.name).is_ok_and(|host| is_loopback(&host))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, usual_port) = if self.plain_http { ("http://", 80) } else { ("", 443) };
        write!(f, "{scheme}{}", self.name)?;
        if self.port == usual_port { Ok(()) } else { write!(f, ":{}", self.port) }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(crate) fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.to_canonical().is_loopback(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_for_one_scheme_port_and_label_and_the_exact_host_wins() {
        let rule = |host: &str| Rule {
            host: HostPattern::parse(host).unwrap(),
            injection: Injection::new(None, None, None).unwrap(),
            secret: host.to_owned(),
            value: None,
        };
        let rules = ["API.a.test", "*.a.test", "http://b.test", "https://bücher.test:8443/"];
        let policy = Policy { rules: rules.map(rule).into(), ..Policy::default() };
        for (host, port, plain_http, expected) in [
            ("api.a.test", 443, false, "API.a.test"),
            ("www.a.test", 443, false, "*.a.test"),
            ("b.test", 80, true, "http://b.test"),
            ("xn--bcher-kva.test", 8443, false, "https://bücher.test:8443/"),
            ("a.test", 443, false, ""),
            ("x.www.a.test", 443, false, ""),
            ("api.a.test.other.test", 443, false, ""),
            ("api.a.test", 443, true, ""),
            ("api.a.test", 444, false, ""),
        ] {
            let found =
                policy.rules_for(&Target { host: Host::parse(host).unwrap(), port, plain_http });
            let found: String = found.iter().map(|rule| rule.secret.as_str()).collect();
            assert_eq!(found, expected, "{host}:{port}");
        }
        for bad in [
            "",
            "*",
            "*.com",
            "*.com.",
            "a.*.test",
            "a.test/v1",
            "u:p@a.test",
            "ftp://a.test",
            "a b",
        ] {
            assert!(HostPattern::parse(bad).is_err(), "{bad}");
        }
    }
}
