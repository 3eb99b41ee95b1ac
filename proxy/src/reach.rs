//! Which hosts a sandbox may reach.

use std::sync::Arc;

use jern_policy::{Denial, Host, HostPattern, Policy, Request};

use crate::address::ChosenBy;
use crate::connector::Target;

/// The hosts that a sandbox may reach.
#[derive(Clone, Debug)]
pub enum Reach {
    /// What the policy's `network_allow` names, at public addresses.
    Policy(Arc<Policy>),
    /// Setup's registries. Those that the operator names may be mirrors at private addresses.
    Setup(Vec<HostPattern>),
}

impl Reach {
    pub(crate) fn entries(&self) -> Vec<&HostPattern> {
        match self {
            Self::Policy(policy) => policy.hosts(),
            Self::Setup(hosts) => hosts.iter().collect(),
        }
    }

    /// Whether the policy holds `target` to rules. Setup is not under the policy's hosts, nor under its rules.
    pub(crate) fn has_rules_for(&self, target: &Target) -> bool {
        match self {
            Self::Policy(policy) if policy.has_network_rules() => {
                target.host.parse().is_ok_and(|host| policy.has_rules_for(&host, target.port))
            }
            _ => false,
        }
    }

    pub(crate) fn admit_request(&self, target: &Target, request: &Request) -> Result<(), Denial> {
        let Self::Policy(policy) = self else { return Ok(()) };
        let host = target.host.parse().map_err(|why| Denial::by_runner(format!("{}: {why}", target.host)))?;
        policy.request(&host, target.port, request)
    }

    pub(crate) fn admit(&self, host: &Host, port: u16) -> Result<Target, Denial> {
        if host.is_localhost() {
            return Err(Denial::by_runner(format!(
                "{host} is the sandbox's own loopback; reach it directly, without the proxy"
            )));
        }
        let chosen_by = match self {
            Self::Policy(policy) => policy.host(host, port).map(|_| ChosenBy::Sandbox)?,
            Self::Setup(hosts) => setup_chooser(hosts, host, port).ok_or_else(|| {
                Denial::by_runner(format!(
                    "{host}:{port} is not a setup host; add it to environment.setup_hosts in the spec"
                ))
            })?,
        };
        Ok(Target { host: host.to_string(), port, chosen_by })
    }
}

/// Who chose a host of setup's, by the narrowest entry that covers it. A wildcard leaves the choice to setup,
/// which runs the repository's code.
fn setup_chooser(entries: &[HostPattern], host: &Host, port: u16) -> Option<ChosenBy> {
    let covering = entries.iter().filter(|entry| entry.names(host) && entry.ports().contains(&port));
    let chooser = |entry: &HostPattern| match entry.host() {
        Some(_) => ChosenBy::Operator,
        None if entry.is_any() => ChosenBy::Sandbox,
        None => ChosenBy::SandboxWithinDomain,
    };
    covering.map(chooser).max()
}
