//! What a spec can get wrong although each value has the right type.

use std::num::NonZeroU64;

use super::Spec;
use crate::variables;

const MAX_SECONDS: u64 = 4 * 3600;
const MAX_CRITERIA: usize = 20;
const MAX_SECRETS: usize = 100;
/// The longest single argument or variable that Linux takes, less room for a name.
const LONGEST_VALUE: usize = 130_000;

impl Spec {
    /// The error begins with the key at fault.
    pub(crate) fn check(&self) -> Result<(), String> {
        require(self.run_id.as_deref().is_none_or(is_run_id), "run_id: it is `run_` and 32 hex digits")?;
        require(
            self.policy.baseline.is_none() || self.policy.profile.is_none(),
            "policy: give a baseline or a profile, not both",
        )?;
        require(
            self.repo.reference.iter().all(|name| !name.is_empty() && !name.starts_with('-')),
            "repo.ref: it is not a branch, tag or commit",
        )?;
        require(self.repo.source.iter().all(|source| !source.is_empty()), "repo.source: it is empty")?;
        self.check_environment()?;
        self.check_agent()?;
        self.check_limits()?;
        self.evidence.check()?;
        self.publish.iter().try_for_each(|publish| publish.check(&self.repo))?;
        self.network.connector()?;
        for (name, sidecar) in &self.services {
            require(
                sidecar.address.iter().all(|address| super::network::is_authority(address)),
                &format!("services.{name}.address: write host:port"),
            )?;
        }
        require(self.secrets.len() <= MAX_SECRETS, &format!("secrets: there may be {MAX_SECRETS} at most"))?;
        require(
            self.acceptance.len() <= MAX_CRITERIA,
            &format!("acceptance: there may be {MAX_CRITERIA} criteria at most"),
        )?;
        for (index, criterion) in self.acceptance.iter().enumerate() {
            require(
                !criterion.name.trim().is_empty(),
                &format!("acceptance[{index}]: the key \"name\" is missing"),
            )?;
            require(
                !criterion.steps.is_empty(),
                &format!("acceptance[{index}]: it has no steps, so it would check nothing"),
            )?;
            for (at, step) in criterion.steps.iter().enumerate() {
                let has_no_place =
                    ["run_tests", "start_service"].contains(&jern_policy::served_name(&step.tool));
                step.check()
                    .and(require(
                        !has_no_place,
                        "the runner runs test_command, and starts the declared services, by itself",
                    ))
                    .map_err(|fault| format!("acceptance[{index}].steps[{at}]: {fault}"))?;
            }
        }
        Ok(())
    }

    fn check_agent(&self) -> Result<(), String> {
        let agent = &self.agent;
        match [agent.command.is_some(), agent.script.is_some(), agent.preset.is_some()]
            .iter()
            .filter(|is_given| **is_given)
            .count()
        {
            0 => {
                return Err(
                    "there is no agent to run; give --agent NAME, --script FILE or `-- COMMAND`, or `agent` in a spec"
                        .to_owned(),
                );
            }
            1 => {}
            _ => return Err("agent: give only one of command, preset and script".to_owned()),
        }
        require(
            agent.command.iter().all(|argv| argv.first().is_some_and(|program| !program.is_empty())),
            "agent.command: it names no program",
        )?;
        require(
            agent.preset.is_none() || self.task.as_ref().is_some_and(|task| !task.trim().is_empty()),
            "task: a preset needs one; give --task",
        )?;
        require(
            self.gateway.url.is_some() || agent.preset.is_none() && self.gateway.key.is_none(),
            "gateway.url: it is missing",
        )?;
        self.gateway.url.iter().try_for_each(|url| check_service_url("gateway.url", url))?;
        let fits = |value: &String| value.len() <= LONGEST_VALUE && !value.contains('\0');
        for (key, values) in [
            ("task", Vec::from_iter(&self.task)),
            ("agent.env", agent.env.values().collect()),
            ("agent.command", agent.command.iter().flatten().collect()),
        ] {
            require(
                values.into_iter().all(fits),
                &format!("{key}: a value holds a NUL character, or is over {LONGEST_VALUE} bytes"),
            )?;
        }
        for (key, name) in agent
            .env
            .keys()
            .map(|name| ("agent.env", name))
            .chain(self.secrets.keys().map(|name| ("secrets", name)))
        {
            let is_name =
                !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            require(is_name, &format!("{key}: {name:?} is not a variable's name"))?;
            require(!variables::is_reserved(name), &format!("{key}: the runner sets {name} itself"))?;
        }
        agent.read_only.iter().try_for_each(|path| {
            require(path.exists(), &format!("agent.read_only: {} does not exist", path.display()))
        })
    }

    fn check_environment(&self) -> Result<(), String> {
        let environment = &self.environment;
        require(
            environment.setup_timeout().as_secs() <= MAX_SECONDS,
            "environment.setup_timeout_s: it may be four hours at most",
        )?;
        let mut hosts = environment
            .setup_hosts
            .iter()
            .flatten()
            .map(|entry| jern_policy::HostPattern::try_from(entry.clone()));
        hosts
            .try_for_each(|host| host.map(drop))
            .map_err(|fault| format!("environment.setup_hosts: {fault}"))?;
        self.cache.url.iter().try_for_each(|_| self.cache.location().map(drop))
    }

    fn check_limits(&self) -> Result<(), String> {
        let limits = &self.limits;
        let ranges: [(&str, Option<NonZeroU64>, u64, u64); 9] = [
            ("grace_s", limits.grace_s, 1, MAX_SECONDS),
            ("tokens", limits.tokens, 1, 1 << 50),
            ("time_s", limits.time_s, 1, MAX_SECONDS),
            ("checkpoint_s", limits.checkpoint_s, 1, MAX_SECONDS),
            ("verification_s", limits.verification_s, 1, MAX_SECONDS),
            ("pids", limits.pids, 8, 1 << 22),
            ("memory_mb", limits.memory_mb, 16, 1 << 30),
            ("scratch_mb", limits.scratch_mb, 1, 1 << 30),
            ("egress_mb", limits.egress_mb, 1, 1 << 30),
        ];
        ranges.into_iter().try_for_each(|(key, value, least, most)| {
            let hours = if most == MAX_SECONDS { " (four hours)" } else { "" };
            require(
                value.is_none_or(|value| (least..=most).contains(&value.get())),
                &format!("limits.{key}: it must be from {least} to {most}{hours}"),
            )
        })
    }
}

/// A key goes to this address, so it has to be private on the way.
pub(crate) fn check_service_url(key: &str, text: &str) -> Result<(), String> {
    let url = url::Url::parse(text).map_err(|fault| format!("{key}: it is not a URL ({fault})"))?;
    let host = url.host_str().unwrap_or_default();
    let is_loopback = host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    require(
        url.scheme() == "https" || url.scheme() == "http" && is_loopback,
        &format!("{key}: it must be https, or http on loopback"),
    )?;
    let is_plain = url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none();
    require(is_plain, &format!("{key}: it is an origin with an optional prefix, and has no login or query"))
}

pub(super) fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

pub(crate) fn is_run_id(text: &str) -> bool {
    text.strip_prefix("run_")
        .is_some_and(|hex| hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
