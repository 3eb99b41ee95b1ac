//! Which servers may have a certificate that cannot be verified.

use std::net::Ipv4Addr;

use url::{Host, Url};

/// Whether `url` is on the sandbox's own loopback, where no authority would vouch for a server.
pub(crate) fn is_own_server(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_unspecified() || address.is_loopback() && !leads_out(address),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The proxy listens on these for outside hosts, so a certificate that comes from one is an outside host's.
fn leads_out(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [127, 77, ..])
}

#[cfg(test)]
mod tests {
    fn is_own(host: &str) -> bool {
        super::is_own_server(&format!("https://{host}:8443/").parse().unwrap())
    }

    #[test]
    fn every_name_of_the_loopback_is_an_own_server() {
        for host in ["localhost", "app.localhost", "127.0.0.1", "127.9.9.9", "[::1]", "0.0.0.0"] {
            assert!(is_own(host), "{host}");
        }
    }

    #[test]
    fn no_way_to_an_outside_host_is_an_own_server() {
        let names = ["docs.test", "localhost.docs.test", "notlocalhost", "127.0.0.1.docs.test"];
        for host in names.into_iter().chain(["10.0.0.1", "127.77.0.1", "127.77.1.3", "[::ffff:127.77.1.3]"]) {
            assert!(!is_own(host), "{host}");
        }
    }
}
