//! Where models are served, and in which protocol.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::auth::Auth;
use crate::{Cloud, Error, ErrorKind, Gateway};

/// A wire protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Protocol {
    /// Anthropic Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// Chat completions, as OpenAI and most other servers speak them.
    #[serde(rename = "openai")]
    Chat,
    /// OpenAI Responses.
    #[serde(rename = "openai-responses")]
    Responses,
    /// Google Gemini.
    #[serde(rename = "google")]
    Gemini,
}

impl Protocol {
    /// The header that carries a key, and what goes before the key in it.
    pub fn key_header(self) -> (&'static str, &'static str) {
        match self {
            Self::Anthropic => ("x-api-key", ""),
            Self::Gemini => ("x-goog-api-key", ""),
            Self::Chat | Self::Responses => ("authorization", "Bearer "),
        }
    }
    fn default_url(self) -> Url {
        let url = match self {
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::Chat | Self::Responses => "https://api.openai.com/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com/v1beta",
        };
        Url::parse(url).expect("the makers' addresses are valid")
    }
}

/// A server of models.
#[derive(Clone)]
pub struct Provider {
    name: String,
    protocol: Protocol,
    base_url: Url,
    /// The host name by which a container reaches the machine that runs it.
    machine: Option<String>,
    cloud: Option<Cloud>,
    pub(crate) auth: Auth,
    pub(crate) gateway: Option<Arc<dyn Gateway>>,
    pub(crate) retries: u32,
    pub(crate) idle_timeout: Duration,
}

impl Provider {
    /// A provider at the protocol's default address, with no key. Errors call it `name`.
    pub fn new(name: impl Into<String>, protocol: Protocol) -> Self {
        Self {
            name: name.into(),
            protocol,
            base_url: protocol.default_url(),
            machine: None,
            cloud: None,
            auth: Auth::default(),
            gateway: None,
            retries: 5,
            idle_timeout: Duration::from_secs(300),
        }
    }

    /// Says which cloud is behind the address that is given next, for one that does not show it.
    pub fn with_cloud(mut self, cloud: Cloud) -> Self {
        self.cloud = Some(cloud);
        self
    }

    /// Another address, with or without its version suffix.
    pub fn with_base_url(mut self, url: &str) -> Result<Self, Error> {
        let parsed = Url::parse(url.trim()).ok().filter(|u| matches!(u.scheme(), "http" | "https"));
        let mut url = parsed.ok_or_else(|| {
            let fix = "the base URL must be a full address, such as http://localhost:11434";
            Error::new(ErrorKind::Rejected, fix)
        })?;
        let path = url.path().trim_end_matches('/').to_owned();
        let is_version = |segment: &str| {
            segment.strip_prefix('v').is_some_and(|n| n.starts_with(|c: char| c.is_ascii_digit()))
        };
        let mut segments = path.rsplit('/');
        let suffix = match self.protocol {
            // Gateways put their version further up, as in `/v1beta/openai`.
            Protocol::Chat | Protocol::Responses if segments.any(is_version) => "",
            _ if path.rsplit('/').next().is_some_and(is_version) => "",
            Protocol::Gemini => "/v1beta",
            _ => "/v1",
        };
        self.cloud = Cloud::at(&url, self.protocol, self.cloud);
        let of_cloud = self.cloud.map(|cloud| cloud.base_path(&url, self.protocol)).transpose()?;
        url.set_path(&of_cloud.flatten().unwrap_or(format!("{path}{suffix}")));
        self.base_url = url;
        Ok(self)
    }

    /// For a program in a container, which reaches the machine that runs it under the host name
    /// `machine`. Requests for a loopback address go to `machine`, and an address at `machine`
    /// counts as loopback.
    pub fn seen_from_container(mut self, machine: &str) -> Self {
        self.machine = Some(machine.to_owned());
        self
    }

    /// Sends its requests through `gateway`, and without the key.
    pub fn through(mut self, gateway: Arc<dyn Gateway>) -> Self {
        self.gateway = Some(gateway);
        self
    }

    /// How many times a request is retried after a transient error; 5 unless set.
    pub fn with_retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// How long the server may stay silent before the attempt fails; 5 minutes unless set.
    pub fn with_idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its protocol.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Its address without any user, password or query, which may be secret.
    pub fn base_url(&self) -> String {
        format!("{}{}", self.base_url.origin().ascii_serialization(), self.base_url.path())
    }

    /// Whether it is at the protocol's default address, such as api.openai.com.
    pub fn is_at_default_address(&self) -> bool {
        self.base_url == self.protocol.default_url()
    }

    /// Whether it is on this machine.
    pub fn is_loopback(&self) -> bool {
        let host = self.host().trim_matches(['[', ']']);
        host == "localhost"
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
            || self.machine.as_deref() == Some(host)
    }

    /// Whether it is on the internet, as far as its address shows, and not on a private network.
    pub fn is_public(&self) -> bool {
        const PRIVATE: [&str; 6] =
            [".local", ".localhost", ".lan", ".internal", ".home.arpa", ".ts.net"];
        let host = self.host().trim_matches(['[', ']']);
        match host.parse() {
            _ if self.is_loopback() => false,
            Ok(IpAddr::V4(ip)) => {
                // 100.64.0.0/10, which VPNs such as Tailscale use.
                let is_shared = matches!(ip.octets(), [100, 64..128, ..]);
                !(ip.is_private() || ip.is_link_local() || ip.is_unspecified() || is_shared)
            }
            Ok(IpAddr::V6(ip)) => !(ip.is_unique_local() || ip.is_unicast_link_local()),
            Err(_) => host.contains('.') && !PRIVATE.iter().any(|end| host.ends_with(end)),
        }
    }

    /// The cloud that it is at, if one of those that differ from the protocol's maker.
    pub fn cloud(&self) -> Option<Cloud> {
        self.cloud
    }

    /// The host name that replaces a loopback address, if this program is in a container.
    pub(crate) fn container_host(&self) -> Option<&str> {
        self.machine.as_deref().filter(|_| self.is_loopback())
    }

    pub(crate) fn host(&self) -> &str {
        self.base_url.host_str().unwrap_or_default()
    }

    pub(crate) fn url(&self, path: &str) -> Url {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{path}", self.base_url.path().trim_end_matches('/')));
        if let Some(host) = self.container_host() {
            // An invalid host name leaves the address unchanged.
            let _ = url.set_host(Some(host));
        }
        url
    }

    /// Prepares `error` for callers: adds the provider's name and advice, and removes the key,
    /// which some servers echo.
    pub(crate) fn finish_error(&self, mut error: Error) -> Error {
        error.message = self.without_secrets(&error.message);
        let advice = match error.kind {
            ErrorKind::Credentials if self.key_source().is_some() => "; check its `key_command`",
            ErrorKind::Credentials => "; check its API key",
            ErrorKind::Quota => "; add credit or choose another model",
            _ => "",
        };
        error.message = format!("{}: {}{advice}", self.name, error.message.trim_end_matches('.'));
        error
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Provider({}, {:?}, {})", self.name, self.protocol, self.base_url())
    }
}
