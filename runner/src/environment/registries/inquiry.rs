//! What setup may reach, and what it needs in order to. Finding that out runs the package managers.

use std::collections::BTreeSet;

use jern_policy::HostPattern;

use super::Registry;
use crate::fault::Fault;
use crate::spec;
use crate::variables::Variables;

/// What is known before anyone is asked.
pub(crate) struct Inquiry {
    listed: Vec<HostPattern>,
    registries: BTreeSet<Registry>,
    /// Whether the registries' hosts are wanted beside those that are listed.
    takes_their_hosts: bool,
    /// The operator's own command may need no registry at all.
    needs_an_answer: bool,
}

#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) hosts: Vec<HostPattern>,
    pub(crate) variables: Variables,
    /// Within the home, each with its content.
    pub(crate) files: Vec<(&'static str, String)>,
}

impl Inquiry {
    /// `hosts` are needed beside the registries' own. The spec's `setup_hosts` replace them all.
    pub(in crate::environment) fn new(
        registries: BTreeSet<Registry>,
        hosts: Vec<String>,
        spec: &spec::Environment,
    ) -> Result<Self, Fault> {
        let listed = spec.setup_hosts.clone().unwrap_or(hosts).into_iter().map(HostPattern::try_from);
        Ok(Self {
            listed: listed
                .collect::<Result<_, _>>()
                .map_err(|fault| Fault::bad(fault).about("environment.setup_hosts"))?,
            registries,
            takes_their_hosts: spec.setup_hosts.is_none(),
            needs_an_answer: spec.setup.is_none(),
        })
    }

    pub(crate) fn may_give_files(&self) -> bool {
        self.registries.iter().any(|registry| registry.may_give_files())
    }

    pub(crate) async fn ask(&self) -> Result<Answer, Fault> {
        let ask_for_hosts = |why: String| {
            Fault::bad(format!(
                "{why}; name the hosts that setup may reach in environment.setup_hosts, or pass --no-setup"
            ))
        };
        let mut answer = Answer { hosts: self.listed.clone(), ..Answer::default() };
        let asked = self.registries.iter().map(async |registry| (registry, registry.access().await));
        for (registry, access) in futures_util::future::join_all(asked).await {
            match access.as_ref().map(|access| access.hosts()) {
                _ if !self.takes_their_hosts => {}
                Some(Ok(found)) => answer.hosts.extend(found),
                _ if !self.needs_an_answer => {}
                Some(Err(fault)) => {
                    return Err(ask_for_hosts(format!(
                        "{registry:?}'s registry has to be reached by name: {fault}"
                    )));
                }
                None => {
                    return Err(ask_for_hosts(format!("{registry:?} does not say where its registry is")));
                }
            }
            let access = access.unwrap_or_default();
            answer.variables.extend(access.variables);
            answer.files.extend(access.files);
        }
        Ok(answer)
    }
}
