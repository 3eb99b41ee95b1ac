//! Which addresses may be dialled. One class gives both the decision and the message.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Public,
    Loopback,
    Private,
    Shared,
    Documentation,
    Reserved,
    /// A public address of this very machine.
    Own,
    LinkLocal,
    /// A cloud's metadata service outside the link-local range.
    Metadata,
    Multicast,
    Unspecified,
}

/// Who chose the host that an address belongs to, from the least trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ChosenBy {
    Sandbox,
    /// The sandbox, beneath a domain that the operator named. It may be on a private network, and not on this machine.
    SandboxWithinDomain,
    Operator,
}

/// Refuses an address, with its class, unless it is public or the operator has excepted it.
pub(crate) fn judge(
    address: IpAddr,
    chosen_by: ChosenBy,
    allow_private: &[IpNet],
    own: &[IpAddr],
) -> Result<(), Class> {
    let address = embedded_v4(address);
    let class = match address {
        IpAddr::V4(address) => classify_v4(address),
        IpAddr::V6(address) => classify_v6(address),
    };
    let is_trusted = match chosen_by {
        ChosenBy::Sandbox => false,
        ChosenBy::SandboxWithinDomain => {
            matches!(class, Class::Private | Class::Shared) && !own.contains(&address)
        }
        ChosenBy::Operator => true,
    };
    let is_excepted = is_trusted || allow_private.iter().any(|range| range.contains(&address));
    match if class == Class::Public && own.contains(&address) { Class::Own } else { class } {
        Class::Public => Ok(()),
        never @ (Class::LinkLocal | Class::Metadata | Class::Multicast | Class::Unspecified) => Err(never),
        _ if is_excepted => Ok(()),
        class => Err(class),
    }
}

/// The IPv4 address that an IPv6 one stands for: mapped, translated, compatible, NAT64 or 6to4.
fn embedded_v4(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => address,
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

fn classify_v4(address: Ipv4Addr) -> Class {
    match address.octets() {
        [0, ..] => Class::Unspecified,
        [127, ..] => Class::Loopback,
        [169, 254, ..] => Class::LinkLocal,
        [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192] => Class::Metadata,
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Class::Private,
        [100, 64..=127, ..] => Class::Shared,
        [192, 0, 2, _] | [198, 51, 100, _] | [203, 0, 113, _] => Class::Documentation,
        [224..=239, ..] | [255, 255, 255, 255] => Class::Multicast,
        [192, 0, 0, _] | [192, 88, 99, _] | [198, 18..=19, ..] | [240..=255, ..] => Class::Reserved,
        _ => Class::Public,
    }
}

fn classify_v6(address: Ipv6Addr) -> Class {
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0] => Class::Unspecified,
        [0, 0, 0, 0, 0, 0, 0, 1] => Class::Loopback,
        [0xfe80..=0xfebf, ..] => Class::LinkLocal,
        [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => Class::Metadata,
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Class::Private,
        [0xff00..=0xffff, ..] => Class::Multicast,
        [0x2001, 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Class::Documentation,
        // Teredo and ISATAP are among these, and carry IPv4 addresses of any class.
        [0x2001, 0..=0x1ff, ..] | [_, _, _, _, 0 | 0x200, 0x5efe, _, _] => Class::Reserved,
        [0x2000..=0x3fff, ..] => Class::Public,
        _ => Class::Reserved,
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Public => "a public address",
            Self::Loopback => "a loopback address",
            Self::Private => "a private address",
            Self::Shared => "a shared (carrier-grade NAT) address",
            Self::Documentation => "a documentation address",
            Self::Reserved => "a reserved address",
            Self::Own => "an address of the runner's own machine",
            Self::LinkLocal => "a link-local address",
            Self::Metadata => "a cloud metadata address",
            Self::Multicast => "a multicast or broadcast address",
            Self::Unspecified => "the unspecified address",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Class::*;
    use super::*;

    fn class(address: &str) -> Class {
        judge(address.parse().unwrap(), ChosenBy::Sandbox, &[], &["9.9.9.1".parse().unwrap()])
            .err()
            .unwrap_or(Public)
    }

    #[test]
    fn each_range_has_its_class_in_every_ipv6_wrapping() {
        let cases = [
            ("0.0.0.2", Unspecified),
            ("127.8.9.1", Loopback),
            ("10.0.0.1", Private),
            ("172.31.255.255", Private),
            ("172.32.0.0", Public),
            ("192.168.0.1", Private),
            ("100.64.0.0", Shared),
            ("100.128.0.0", Public),
            ("169.254.169.254", LinkLocal),
            ("168.63.129.16", Metadata),
            ("203.0.113.9", Documentation),
            ("198.19.0.1", Reserved),
            ("224.0.0.1", Multicast),
            ("255.255.255.255", Multicast),
            ("9.9.9.1", Own),
            ("9.9.9.2", Public),
        ];
        for (address, expected) in cases {
            let bits = address.parse::<Ipv4Addr>().unwrap().to_bits();
            let six_to_four = format!("2002:{:x}:{:x}::1", bits >> 16, bits & 0xffff);
            let wrapped =
                ["", "::ffff:", "::", "::ffff:0:", "64:ff9b::"].map(|prefix| format!("{prefix}{address}"));
            for spelling in wrapped.iter().chain([&six_to_four]) {
                assert_eq!(class(spelling), expected, "{spelling}");
            }
        }
    }

    #[test]
    fn native_ipv6_is_public_only_in_the_global_range() {
        let cases = [
            ("::", Unspecified),
            ("::1", Loopback),
            ("fe80::1", LinkLocal),
            ("fd12::1", Private),
            ("fd00:ec2::254", Metadata),
            ("ff02::1", Multicast),
            ("2001:db8::1", Documentation),
            ("2001:0:a00:1::1", Reserved),
            ("64:ff9b:1::a00:1", Reserved),
            ("2606:4700::1", Public),
        ];
        for (address, expected) in cases {
            assert_eq!(class(address), expected, "{address}");
        }
    }

    #[test]
    fn a_host_beneath_a_named_domain_may_be_private_but_not_on_this_machine() {
        let own = ["10.0.0.7".parse().unwrap()];
        for (address, is_dialled) in
            [("10.0.0.8", true), ("10.0.0.7", false), ("127.0.0.1", false), ("::1", false)]
        {
            let verdict = judge(address.parse().unwrap(), ChosenBy::SandboxWithinDomain, &[], &own);
            assert_eq!(verdict.is_ok(), is_dialled, "{address}");
        }
    }

    #[test]
    fn the_operator_can_except_any_class_but_link_local_and_metadata() {
        let everything: [IpNet; 2] = ["0.0.0.0/0".parse().unwrap(), "::/0".parse().unwrap()];
        for (address, is_dialled) in
            [("10.1.2.3", true), ("::1", true), ("169.254.169.254", false), ("fd00:ec2::254", false)]
        {
            let address = address.parse().unwrap();
            assert_eq!(judge(address, ChosenBy::Operator, &[], &[]).is_ok(), is_dialled);
            assert_eq!(judge(address, ChosenBy::Sandbox, &everything, &[]).is_ok(), is_dialled);
        }
        let narrow = ["10.1.0.0/16".parse().unwrap()];
        assert_eq!(judge("10.2.0.1".parse().unwrap(), ChosenBy::Sandbox, &narrow, &[]), Err(Private));
    }
}
