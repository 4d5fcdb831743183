//! Decides which addresses an agent may reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use url::Host;

use crate::Policy;
use crate::policy::{Target, is_loopback};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The special-purpose blocks, each as its first address and the length of its prefix.
const PRIVATE_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// Where clouds give their machines credentials, besides the link-local blocks.
const METADATA_V4: [[u8; 4]; 3] = [[100, 100, 100, 200], [168, 63, 129, 16], [192, 0, 0, 192]];
const METADATA_NAMES: [&str; 2] = ["metadata", "instance-data"];

/// A target that passed the policy. Connect to these addresses and not to the name, which may
/// resolve differently next time.
pub(crate) struct Checked {
    /// Empty if the name does not resolve on this machine.
    pub addresses: Vec<SocketAddr>,
    /// The target is private, and passed only because the user has opened it.
    pub is_private: bool,
}

/// Why the proxy did not forward a request. `entry` is a `host:port`.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(
        "{entry} is a private address. If you need it, ask the user to add \"{entry}\" to \
         `allow_hosts` in config.json"
    )]
    Private { entry: String, is_off_limits: bool },
    #[error(
        "{entry} has no rule, and `unmatched_hosts` is \"deny\". If you need it, ask the user to \
         add \"{entry}\" to `allow_hosts` in config.json, or a rule to `credentials`"
    )]
    Unmatched { entry: String },
    #[error("{entry} is Planck's own API, which no setting opens to agents")]
    OwnApi { entry: String },
    /// The request itself is at fault.
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    Failed(String),
}

impl Policy {
    /// Whether `allow_hosts` covers `entry`, a `host:port`.
    pub fn allows(&self, entry: &str) -> bool {
        let host = entry.rsplit_once(':').map_or(entry, |(host, _)| host);
        self.allow_hosts.iter().any(|allowed| allowed == entry || allowed == host)
    }

    pub(crate) async fn check(&self, target: &Target) -> Result<Checked, Refusal> {
        // Check before the DNS lookup too, since a looked-up name can leak data.
        self.check_addresses(target, &[])?;
        let addresses = resolve(&target.host, target.port).await;
        Ok(Checked { is_private: self.check_addresses(target, &addresses)?, addresses })
    }

    /// Refuses `target` unless it may be reached at these addresses. Returns whether it is private.
    pub(crate) fn check_addresses(
        &self,
        target: &Target,
        addresses: &[SocketAddr],
    ) -> Result<bool, Refusal> {
        let entry = target.to_string();
        let any = |is: fn(IpAddr) -> bool| addresses.iter().any(|address| is(address.ip()));
        if self.closed_port == Some(target.port) && any(is_local_address) {
            return Err(Refusal::OwnApi { entry });
        }
        let is_off_limits = any(is_off_limits);
        let is_granted = self.granted_hosts.contains(&entry) && !is_off_limits;
        match any(is_private) {
            is_private if is_granted || self.allows(&entry) => Ok(is_private),
            true => Err(Refusal::Private { entry, is_off_limits }),
            false if self.denies_unmatched && self.rules_for(target).is_empty() => {
                Err(Refusal::Unmatched { entry })
            }
            false => Ok(false),
        }
    }
}

/// Whether a person may be asked to open this `host:port`, judged without looking its name up.
pub(crate) fn may_be_granted(entry: &str, closed_port: Option<u16>) -> bool {
    let Some((host, port)) = entry.rsplit_once(':') else { return false };
    let is_open = match Host::parse(host) {
        Ok(Host::Ipv4(address)) => !is_off_limits(address.into()),
        Ok(Host::Ipv6(address)) => !is_off_limits(address.into()),
        Ok(Host::Domain(name)) => {
            name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
                && !METADATA_NAMES.contains(&name.split('.').next().unwrap_or_default())
        }
        Err(_) => false,
    };
    is_open && port.parse().is_ok_and(|port| Some(port) != closed_port)
}

async fn resolve(host: &Host, port: u16) -> Vec<SocketAddr> {
    match host {
        Host::Ipv4(address) => vec![(*address, port).into()],
        Host::Ipv6(address) => vec![(*address, port).into()],
        // Some resolvers do not know `*.localhost`, and an unresolved name could be passed to the
        // user's proxy unchecked.
        Host::Domain(_) if is_loopback(host) => {
            vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
        }
        Host::Domain(name) => {
            let lookup = tokio::net::lookup_host((name.as_str(), port));
            let found = tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await;
            found.into_iter().flatten().flatten().collect()
        }
    }
}

/// Tested by binding to the address, which works only for this machine's own.
fn is_local_address(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_foreign = |error: std::io::Error| error.kind() == std::io::ErrorKind::AddrNotAvailable;
    address.is_loopback() || !UdpSocket::bind((address, 0)).is_err_and(is_foreign)
}

/// Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    match outer.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => {
            Ipv4Addr::from((u32::from(high) << 16) | u32::from(low)).into()
        }
        _ => address,
    }
}

fn is_private(address: IpAddr) -> bool {
    match destination(address) {
        IpAddr::V4(address) => PRIVATE_V4.iter().any(|&(first, prefix)| {
            (address.to_bits() ^ u32::from_be_bytes(first)).leading_zeros() >= prefix
        }),
        IpAddr::V6(address) => match address.segments() {
            // Protocol assignments, Teredo among them, and the blocks for documentation.
            [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => true,
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

/// Link-local and metadata addresses, and those of no one server. Only `allow_hosts` opens these.
fn is_off_limits(address: IpAddr) -> bool {
    match destination(address) {
        IpAddr::V4(address) => {
            matches!(address.octets(), [0 | 224.., ..] | [169, 254, ..])
                || METADATA_V4.contains(&address.octets())
        }
        IpAddr::V6(address) => {
            let is_metadata =
                matches!(address.segments(), [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..]);
            let is_server =
                address.is_loopback() || address.is_unique_local() || !is_private(address.into());
            is_metadata || !is_server
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_class_of_private_address_is_known() {
        let private = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 \
            127.0.0.1 127.255.255.255 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 \
            192.0.0.8 192.0.2.1 192.88.99.1 192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 \
            198.51.100.1 203.0.113.1 224.0.0.0 239.255.255.255 240.0.0.0 255.255.255.255 \
            :: ::1 fc00::1 fdff::1 fe80::1 fec0::1 ff02::1 100::1 2001::1 2001:db8::1 3fff::1 \
            ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::192.168.0.1 \
            64:ff9b:1::1 2002:7f00:1:: 2002:a9fe:1::1";
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 \
            128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 \
            192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 2001:200::1 2600::1 2a00::1 \
            ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::";
        for (addresses, expected) in [(private, true), (public, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn one_private_address_among_those_of_a_name_needs_an_entry() {
        let addresses = ["11.0.0.1:80".parse().unwrap(), "10.0.0.1:80".parse().unwrap()];
        let wiki = Target { host: Host::Domain("wiki".into()), port: 80, plain_http: true };
        let passes = |allowed: &str, addresses: &[SocketAddr]| {
            let policy = Policy { allow_hosts: vec![allowed.to_owned()], ..Policy::default() };
            policy.check_addresses(&wiki, addresses).is_ok()
        };
        assert!(passes("other", &addresses[..1]));
        assert!(passes("wiki", &addresses) && passes("wiki:80", &addresses));
        assert!(!passes("wiki:8", &addresses) && !passes("wik", &addresses));
    }

    // Not through the binary, so that nothing could ever be sent to these.
    #[test]
    fn link_local_and_metadata_addresses_are_neither_offered_nor_granted() {
        let closed = "169.254.169.254 169.254.0.1 100.100.100.200 0.0.0.0 224.0.0.1 [fe80::1] [::] \
            [fd00:ec2::254] [::ffff:169.254.169.254] [64:ff9b::a9fe:a9fe]";
        let open = "127.0.0.1 10.0.0.1 192.168.1.1 100.64.0.1 [::1] [fd12::1]";
        let wiki = Target { host: Host::Domain("wiki".into()), port: 80, plain_http: true };
        let policy = Policy { granted_hosts: vec![wiki.to_string()], ..Policy::default() };
        for (hosts, expected) in [(closed, false), (open, true)] {
            for entry in hosts.split_whitespace().map(|host| format!("{host}:80")) {
                assert_eq!(may_be_granted(&entry, None), expected, "{entry}");
                let passes = policy.check_addresses(&wiki, &[entry.parse().unwrap()]).is_ok();
                assert_eq!(passes, expected, "a name at {entry}");
            }
        }
        for entry in ["metadata.google.internal:80", "localhost:4000", "a`b:80", "wiki"] {
            assert!(!may_be_granted(entry, Some(4000)), "{entry}");
        }
    }
}
