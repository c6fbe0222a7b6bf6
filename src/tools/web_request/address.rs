//! Which addresses are on the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::refusal::Refusal::{self, *};

/// Networks with their prefix lengths. The first that holds an address names the reason.
const V4: &[([u8; 4], u32, Refusal)] = &[
    ([169, 254, 169, 254], 32, Imds),
    // Azure's wire server: a public number, but each host answers it for its own machines.
    ([168, 63, 129, 16], 32, Imds),
    ([127, 0, 0, 0], 8, Loopback),
    ([169, 254, 0, 0], 16, LinkLocal),
    ([224, 0, 0, 0], 4, Multicast),
    ([0, 0, 0, 0], 32, Unspecified),
    ([100, 64, 0, 0], 10, Cgnat),
    ([10, 0, 0, 0], 8, Private),
    ([172, 16, 0, 0], 12, Private),
    ([192, 168, 0, 0], 16, Private),
    ([0, 0, 0, 0], 8, Reserved),
    ([192, 0, 0, 0], 24, Reserved),
    ([192, 0, 2, 0], 24, Reserved),
    ([192, 88, 99, 0], 24, Reserved),
    ([198, 18, 0, 0], 15, Reserved),
    ([198, 51, 100, 0], 24, Reserved),
    ([203, 0, 113, 0], 24, Reserved),
    ([240, 0, 0, 0], 4, Reserved),
];

/// Why `address` may not be called, if it may not.
pub(super) fn refusal(address: IpAddr) -> Option<Refusal> {
    match address {
        IpAddr::V4(address) => v4(address),
        IpAddr::V6(address) => v6(address),
    }
}

fn v4(address: Ipv4Addr) -> Option<Refusal> {
    let holds =
        |network, prefix| (address.to_bits() ^ u32::from_be_bytes(network)) >> (32 - prefix) == 0;
    V4.iter().find(|&&(network, prefix, _)| holds(network, prefix)).map(|&(.., refusal)| refusal)
}

fn v6(address: Ipv6Addr) -> Option<Refusal> {
    let inner = |high: u16, low: u16| v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // IPv4-mapped and NAT64: these reach the IPv4 address, and so are as good as it is.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] => {
            inner(high, low)
        }
        [0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254] => Some(Imds),
        [0, 0, 0, 0, 0, 0, 0, 1] => Some(Loopback),
        [0xfe80..=0xfebf, ..] => Some(LinkLocal),
        [0xff00..=0xffff, ..] => Some(Multicast),
        [0, 0, 0, 0, 0, 0, 0, 0] => Some(Unspecified),
        [0xfc00..=0xfdff, ..] => Some(Ula),
        // IPv4-compatible, SIIT and 6to4, through which no site is served.
        [0, 0, 0, 0, 0 | 0xffff, 0, high, low] | [0x2002, high, low, ..] => {
            inner(high, low).or(Some(Reserved))
        }
        // All that is not global unicast; protocol assignments, Teredo among them; documentation.
        [0..=0x1fff | 0x4000..=0xffff, ..]
        | [0x2001, 0..=0x1ff | 0xdb8, ..]
        | [0x3fff, 0..=0xfff, ..] => Some(Reserved),
        // ISATAP, a tunnel to the IPv4 address under any prefix.
        [_, _, _, _, 0 | 0x200, 0x5efe, high, low] => inner(high, low),
        _ => None,
    }
}
