//! Decides which addresses an agent may reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use url::Host;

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

#[derive(Clone)]
pub struct Guard {
    allow_hosts: Vec<String>,
}

/// Connect to these addresses and not to the name, which may resolve to others next time.
pub struct Checked {
    pub addresses: Vec<SocketAddr>,
    /// It passed only because of `allow_hosts`.
    pub is_private: bool,
}

#[derive(Debug)]
pub enum Refusal {
    /// `entry` is what `allow_hosts` lacks.
    Private {
        entry: String,
    },
    Unresolved {
        name: String,
    },
}

impl Guard {
    /// Each of `allow_hosts` is a `host:port` or a host, spelled as in a parsed URL.
    pub fn new(allow_hosts: Vec<String>) -> Self {
        Self { allow_hosts }
    }

    /// Whether `allow_hosts` covers `entry`, a `host:port`.
    pub fn allows(&self, entry: &str) -> bool {
        let host = entry.rsplit_once(':').map_or(entry, |(host, _)| host);
        self.allow_hosts.iter().any(|allowed| allowed == entry || allowed == host)
    }

    pub async fn check(&self, host: &Host<&str>, port: u16) -> Result<Checked, Refusal> {
        self.judge(format!("{host}:{port}"), resolve(host, port).await?)
    }

    fn judge(&self, entry: String, addresses: Vec<SocketAddr>) -> Result<Checked, Refusal> {
        let is_private = addresses.iter().any(|address| is_private(address.ip()));
        match is_private && !self.allows(&entry) {
            true => Err(Refusal::Private { entry }),
            false => Ok(Checked { addresses, is_private }),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Private { entry } => write!(
                f,
                "{entry} is a private address. If you need it, ask the user to add \"{entry}\" to \
                 `allow_hosts` in config.json"
            ),
            Self::Unresolved { name } => {
                write!(f, "the name {name} cannot be resolved. Check its spelling")
            }
        }
    }
}

async fn resolve(host: &Host<&str>, port: u16) -> Result<Vec<SocketAddr>, Refusal> {
    let name = match *host {
        Host::Ipv4(address) => return Ok(vec![(address, port).into()]),
        Host::Ipv6(address) => return Ok(vec![(address, port).into()]),
        Host::Domain(name) => name,
    };
    // Not every resolver knows these names, and one that is unknown here may be left to a proxy.
    if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") {
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]);
    }
    let found = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((name, port))).await;
    let addresses: Vec<_> = found.into_iter().flatten().flatten().collect();
    match addresses.is_empty() {
        true => Err(Refusal::Unresolved { name: name.to_owned() }),
        false => Ok(addresses),
    }
}

fn is_private(address: IpAddr) -> bool {
    let v4 = |bits: u32| {
        let holds = |&(first, prefix)| (bits ^ u32::from_be_bytes(first)).leading_zeros() >= prefix;
        PRIVATE_V4.iter().any(holds)
    };
    let pair = |high: u16, low: u16| (u32::from(high) << 16) | u32::from(low);
    match address {
        IpAddr::V4(address) => v4(address.to_bits()),
        IpAddr::V6(address) => match address.segments() {
            // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
            [0, 0, 0, 0, 0, 0xffff, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => v4(pair(high, low)),
            // Protocol assignments, Teredo among them, and the blocks for documentation.
            [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => true,
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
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
        let addresses = vec!["11.0.0.1:80".parse().unwrap(), "10.0.0.1:80".parse().unwrap()];
        let passes = |allowed: &str, addresses: &[SocketAddr]| {
            Guard::new(vec![allowed.to_owned()]).judge("wiki:80".into(), addresses.into()).is_ok()
        };
        assert!(passes("other", &addresses[..1]));
        assert!(passes("wiki", &addresses) && passes("wiki:80", &addresses));
        assert!(!passes("wiki:8", &addresses) && !passes("wik", &addresses));
    }
}
