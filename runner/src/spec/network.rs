//! The operator's exceptions to how the proxy dials.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use jern_proxy::{Connector, Upstream};
use schemars::JsonSchema;
use serde::Deserialize;

super::sections! {
    pub(crate) struct Network {
        /// From `host:port` to the `address:port` to dial instead. It grants nothing.
        pub(crate) resolve: BTreeMap<String, String>,
        /// Ranges, in CIDR form, that may be dialled although they are not public.
        allow_private: Vec<String>,
        /// `http://host:port`
        pub(crate) upstream_proxy: Option<String>,
    }
}

impl Network {
    pub(crate) fn connector(&self) -> Result<Connector, String> {
        let resolve = self.resolve.iter().map(|(from, to)| {
            let key = from.rsplit_once(':').and_then(|(host, port)| host.parse().ok().zip(port.parse().ok()));
            let entry = key.filter(|_| is_authority(to)).map(|key| (key, to.clone()));
            entry.ok_or_else(|| format!("network.resolve: {from:?} could match nothing; write it as \"docs.test:443\": \"127.0.0.1:9000\""))
        });
        let allow_private = self.allow_private.iter().map(|range| {
            let parsed = range.parse::<IpNet>().or_else(|_| range.parse::<IpAddr>().map(IpNet::from));
            parsed.map_err(|_| {
                format!("network.allow_private: {range:?} is not a range in CIDR form, as in 10.1.0.0/16")
            })
        });
        let upstream = self.upstream_proxy.as_deref().map(Upstream::parse).transpose();
        Ok(Connector {
            resolve: resolve.collect::<Result<_, _>>()?,
            allow_private: allow_private.collect::<Result<_, _>>()?,
            upstream: upstream.map_err(|fault| format!("network.upstream_proxy: {fault}"))?,
        })
    }
}

pub(super) fn is_authority(text: &str) -> bool {
    text.rsplit_once(':')
        .is_some_and(|(host, port)| url::Host::parse(host).is_ok() && matches!(port.parse::<u16>(), Ok(1..)))
}
