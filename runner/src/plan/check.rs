//! What the fields that the plan takes as written can get wrong, although each has the right type.

use jern_policy::HostPattern;

use crate::fault::{Fault, require};
use crate::spec::{Criterion, McpServer, Spec, Step};
use crate::variables;

const MAX_CRITERIA: usize = 20;
const MAX_SERVERS: usize = 16;
const MAX_SECRETS: usize = 100;
/// The longest single argument or variable that Linux takes, less room for a name.
const LONGEST_VALUE: usize = 130_000;

pub(super) fn spec(spec: &Spec) -> Result<(), Fault> {
    require(
        spec.policy.baseline.is_none() || spec.policy.profile.is_none(),
        "policy: give a baseline or a profile, not both",
    )?;
    for host in spec.environment.setup_hosts.iter().flatten() {
        HostPattern::try_from(host.clone())
            .map_err(|fault| Fault::bad(fault).about("environment.setup_hosts"))?;
    }
    values("task", &spec.task)?;
    values("agent.env", spec.agent.env.values())?;
    values("agent.command", spec.agent.command.iter().flatten())?;
    names("agent.env", spec.agent.env.keys())?;
    require(
        spec.agent.mcp_servers.len() <= MAX_SERVERS,
        format!("agent.mcp_servers: there may be {MAX_SERVERS} at most"),
    )?;
    for (name, each) in &spec.agent.mcp_servers {
        server(name, each)?;
    }
    names("secrets", spec.secrets.keys())?;
    require(spec.secrets.len() <= MAX_SECRETS, format!("secrets: there may be {MAX_SECRETS} at most"))?;
    require(
        spec.acceptance.len() <= MAX_CRITERIA,
        format!("acceptance: there may be {MAX_CRITERIA} criteria at most"),
    )?;
    for (index, each) in spec.acceptance.iter().enumerate() {
        criterion(&format!("acceptance[{index}]"), each)?;
    }
    Ok(())
}

/// Each has to fit in an argument or a variable.
fn values<'a>(key: &str, values: impl IntoIterator<Item = &'a String>) -> Result<(), Fault> {
    require(
        values.into_iter().all(|value| value.len() <= LONGEST_VALUE && !value.contains('\0')),
        format!("{key}: a value holds a NUL character, or is over {LONGEST_VALUE} bytes"),
    )
}

/// Each has to be the name of a variable that the operator may set.
fn names<'a>(key: &str, names: impl Iterator<Item = &'a String>) -> Result<(), Fault> {
    for name in names {
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        require(is_name, format!("{key}: {name:?} is not a variable's name"))?;
        require(!variables::is_reserved(name), format!("{key}: the runner sets {name} itself"))?;
    }
    Ok(())
}

fn server(name: &str, server: &McpServer) -> Result<(), Fault> {
    jern_mcp::check_server_name(name).map_err(|fault| Fault::bad(fault).about("agent.mcp_servers"))?;
    let key = format!("agent.mcp_servers.{name}");
    let has_program = server.command.first().is_some_and(|program| !program.is_empty());
    require(has_program, format!("{key}.command: it names no program"))?;
    values(&key, server.command.iter().chain(server.env.values()))?;
    names(&format!("{key}.env"), server.env.keys())
}

fn criterion(key: &str, criterion: &Criterion) -> Result<(), Fault> {
    require(!criterion.name.trim().is_empty(), format!("{key}: the key \"name\" is missing"))?;
    require(!criterion.steps.is_empty(), format!("{key}: it has no steps, so it would check nothing"))?;
    for (index, each) in criterion.steps.iter().enumerate() {
        step(each).map_err(|fault| fault.about(format!("{key}.steps[{index}]")))?;
    }
    Ok(())
}

fn step(step: &Step) -> Result<(), Fault> {
    jern_mcp::check_call(&step.tool, &step.input()).map_err(Fault::bad)?;
    require(
        !["run_tests", "start_service"].contains(&jern_policy::served_name(&step.tool)),
        "the runner runs test_command, and starts the declared services, by itself",
    )
}
