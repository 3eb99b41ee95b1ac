//! The hosts that were allowed, reached and refused. Setup's and verification's are shown in their own rows.

use super::*;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Network {
    pub allowed: Vec<String>,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// With one, checking addresses was that proxy's job.
    pub upstream_proxy: Option<String>,
    /// The hosts whose TLS the proxy opened, in any phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub opened: Vec<String>,
    /// The agent's ports that the operator could reach from the machine's loopback.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forwarded: Vec<Forwarded>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Forwarded {
    pub port: u16,
    pub local: u16,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Traffic {
    /// Tunnels, plain HTTP requests and page fetches, by host.
    pub contacts: BTreeMap<String, u64>,
    pub refused: BTreeMap<String, u64>,
    /// Allowed, but not reached.
    pub failed: BTreeMap<String, u64>,
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

#[derive(Default)]
pub(super) struct NetworkSection;

impl Section for NetworkSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        match event {
            Event::RunStarted(started) => {
                receipt.network.allowed = started.network_allow.clone();
                receipt.network.upstream_proxy = started.upstream_proxy.clone();
            }
            Event::NetworkContact { phase, host, .. } => {
                tally(&mut traffic(receipt, phase).contacts, host, 1)
            }
            Event::NetworkRefused { phase, host, count, .. } => {
                tally(&mut traffic(receipt, phase).refused, host, *count)
            }
            Event::NetworkFailed { phase, host, count, .. } => {
                tally(&mut traffic(receipt, phase).failed, host, *count)
            }
            Event::NetworkClosed { phase, sent, received, .. } => {
                add(&mut traffic(receipt, phase).sent_bytes, *sent);
                add(&mut traffic(receipt, phase).received_bytes, *received);
            }
            _ => {}
        }
    }

    fn add_detail(&mut self, receipt: &mut Receipt, detail: &Detail) {
        if let Detail::TlsOpened { host, .. } = detail {
            let opened = &mut receipt.network.opened;
            let is_kept = opened.len() + 1 < MAX_KEPT || opened.contains(host);
            add_once(opened, if is_kept { host } else { "(other hosts)" });
            opened.sort();
        }
        if let Detail::Forwarded { port, local } = *detail {
            let forwarded = &mut receipt.network.forwarded;
            if forwarded.len() < MAX_KEPT && !forwarded.contains(&Forwarded { port, local }) {
                forwarded.push(Forwarded { port, local });
            }
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let Network { allowed, traffic, upstream_proxy, opened, forwarded } = &receipt.network;
        let allowed =
            allowed.iter().map(|entry| if entry == "*" { "any public host" } else { entry }.to_owned());
        let start = [
            labelled("allowed", allowed).or(Some("no host allowed".to_owned())),
            traffic.contacts.is_empty().then(|| "no contacts".to_owned()),
        ];
        let upstream = upstream_proxy
            .as_ref()
            .map(|proxy| format!("through the upstream proxy {proxy}, so addresses were its to check"));
        let opened = labelled("TLS opened", opened.iter().map(|host| item(host).to_string()));
        let forwarded =
            forwarded.iter().map(|Forwarded { port, local }| format!("127.0.0.1:{local} to port {port}"));
        let forwarded = labelled("forwarded in", forwarded);
        vec![(
            "Network",
            clauses(start.into_iter().chain(traffic.clauses()).chain([opened, upstream, forwarded])),
        )]
    }
}

impl Traffic {
    pub(super) fn clauses(&self) -> [Option<String>; 3] {
        let lists = [("contacts", &self.contacts), ("refused", &self.refused), ("not reached", &self.failed)];
        lists.map(|(label, counts)| {
            let mut counts: Vec<_> = counts.iter().collect();
            counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            labelled(label, counts.iter().map(|(host, count)| format!("{} ×{count}", item(host))))
        })
    }
}

fn traffic<'a>(receipt: &'a mut Receipt, phase: &Phase) -> &'a mut Traffic {
    match phase {
        Phase::Setup => &mut receipt.setup.traffic,
        Phase::Verification => &mut receipt.verification.traffic,
        _ => &mut receipt.network.traffic,
    }
}

/// Hosts past [`MAX_KEPT`] are counted together.
fn tally(counts: &mut BTreeMap<String, u64>, host: &str, count: u64) {
    let host = if counts.len() < MAX_KEPT || counts.contains_key(host) { host } else { "(other hosts)" };
    add(counts.entry(host.to_owned()).or_default(), count);
}
