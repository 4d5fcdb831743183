//! What the kernel's tables say of a container's network. Nothing is sent to find out.

use std::net::Ipv4Addr;

const ANY: &str = "00000000";

#[derive(Debug, PartialEq)]
pub(crate) enum Egress {
    Closed,
    /// Older engines give an internal network a default route, to an address that nobody has.
    Unanswered,
    Open,
}

/// From the texts of `/proc/net/route` and `/proc/net/arp`.
pub(crate) fn egress(routes: &str, neighbours: &str) -> Egress {
    let has_answered = |gateway: Ipv4Addr| {
        rows(neighbours).any(|[address, _, flags]| address.parse() == Ok(gateway) && flags != "0x0")
    };
    let mut way = Egress::Closed;
    for [_, _, gateway, ..] in rows::<8>(routes).filter(|[.., mask]| *mask == ANY) {
        match u32::from_str_radix(gateway, 16).map(|it| Ipv4Addr::from(it.to_ne_bytes())) {
            Ok(it) if !it.is_unspecified() && !has_answered(it) => way = Egress::Unanswered,
            _ => return Egress::Open,
        }
    }
    way
}

pub(crate) fn share_a_network(routes: &str, others: &str) -> bool {
    let networks = |table| {
        let all = rows::<8>(table).map(|[_, address, .., mask]| (address, mask));
        all.filter(|(_, mask)| *mask != ANY)
    };
    networks(routes).any(|network| networks(others).any(|other| other == network))
}

/// The first columns of each line below the heading.
fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    let lines = table.lines().skip(1);
    lines.filter_map(|line| Vec::from_iter(line.split_whitespace().take(N)).try_into().ok())
}

// Only a container engine could show these through the binary.
#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    const LOCAL: &str = "Iface\neth0 000015AC 00000000 0001 0 0 0 0000FFFF 0 0 0\n";
    const DEFAULT: &str = "eth0 00000000 010015AC 0003 0 0 0 00000000 0 0 0\n";

    #[test]
    fn a_default_route_is_a_way_out_once_its_gateway_has_answered() {
        let routed = [LOCAL, DEFAULT].concat();
        let neighbour =
            |address, flags| format!("IP address\n{address} 0x1 {flags} 02:42 * eth0\n");
        assert_eq!(egress(LOCAL, &neighbour("172.21.0.1", "0x2")), Egress::Closed);
        assert_eq!(egress(&routed, &neighbour("172.21.0.2", "0x2")), Egress::Unanswered);
        assert_eq!(egress(&routed, &neighbour("172.21.0.1", "0x0")), Egress::Unanswered);
        assert_eq!(egress(&routed, &neighbour("172.21.0.1", "0x2")), Egress::Open);
    }

    #[test]
    fn default_routes_are_no_network_in_common() {
        let routed = [LOCAL, DEFAULT].concat();
        assert!(share_a_network(&routed, LOCAL));
        assert!(!share_a_network(&routed, &routed.replace("15AC", "16AC")));
    }
}
