//! The operator's exceptions to how the proxy dials, and the addresses of sidecars.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use jern_proxy::{Connector, Upstream};

use crate::fault::{Fault, require};
use crate::spec::{Network, Sidecar};

pub(crate) fn connector(network: &Network) -> Result<Connector, Fault> {
    let mut connector = Connector::default();
    for (from, to) in &network.resolve {
        let key = from.rsplit_once(':').and_then(|(host, port)| host.parse().ok().zip(port.parse().ok()));
        let Some(key) = key.filter(|_| is_authority(to)) else {
            return Err(Fault::bad(format!(
                "network.resolve: {from:?} could match nothing; write it as \"docs.test:443\": \"127.0.0.1:9000\""
            )));
        };
        connector.resolve.insert(key, to.clone());
    }
    for range in &network.allow_private {
        let Ok(range) = range.parse::<IpNet>().or_else(|_| range.parse::<IpAddr>().map(IpNet::from)) else {
            return Err(Fault::bad(format!(
                "network.allow_private: {range:?} is not a range in CIDR form, as in 10.1.0.0/16"
            )));
        };
        connector.allow_private.push(range);
    }
    if let Some(url) = &network.upstream_proxy {
        let upstream =
            Upstream::parse(url).map_err(|fault| Fault::bad(fault).about("network.upstream_proxy"))?;
        connector.upstream = Some(upstream);
    }
    Ok(connector)
}

pub(super) fn sidecars(services: BTreeMap<String, Sidecar>) -> Result<BTreeMap<String, String>, Fault> {
    let mut sidecars = BTreeMap::new();
    for (name, sidecar) in services {
        if let Some(address) = sidecar.address {
            require(is_authority(&address), format!("services.{name}.address: write host:port"))?;
            sidecars.insert(name, address);
        }
    }
    Ok(sidecars)
}

fn is_authority(text: &str) -> bool {
    text.rsplit_once(':')
        .is_some_and(|(host, port)| url::Host::parse(host).is_ok() && matches!(port.parse::<u16>(), Ok(1..)))
}
