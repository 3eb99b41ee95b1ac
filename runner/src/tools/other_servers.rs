//! Starting the spec's `agent.mcp_servers` in the agent's sandbox.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jern_mcp::OtherServer;
use jern_sandbox::Command;
use tokio::net::UnixStream;

use super::{Session, Tools};
use crate::confine::shell::Job;
use crate::spec::McpServer;
use crate::variables::MCP_URL;

const CALL_LIMIT: Duration = Duration::from_secs(60);
/// The agent starts after this, and a server that is slower is listed only once it is ready.
const START_WAIT: Duration = Duration::from_secs(15);
/// Descriptors 3 and 4 become its input and output. Its standard error stays the job's.
const ON_CHANNELS: &str = r#"exec "$@" <&3 >&4 3<&- 4<&-"#;

/// Starts each server, and gives it to the gate. One that fails is reported, and the attempt goes on.
pub(crate) async fn start(session: &Session, settings: impl IntoIterator<Item = (&String, &McpServer)>) {
    let Tools { recorder, policy, .. } = &*session.tools;
    let mut servers = Vec::new();
    for (name, settings) in settings {
        match launch(&session.tools, name, settings).await {
            Ok(server) => servers.push((name, server)),
            Err(cause) => recorder.console.warn(&format!("the MCP server {name} could not be run: {cause}")),
        }
    }
    session.gate.add_servers(servers.iter().map(|(_, server)| server.clone()).collect());

    let deadline = tokio::time::Instant::now() + START_WAIT;
    for (name, server) in servers {
        let warning = match tokio::time::timeout_at(deadline, server.granted_tools(policy)).await {
            Ok(Ok(1..)) => continue,
            Ok(Ok(0)) => {
                format!("has no tool that the policy grants; \"mcp__{name}__*\" in allow grants them all")
            }
            Ok(Err(why)) => format!("did not start: {why}"),
            Err(_) => format!(
                "has not listed its tools after {} s, and the agent starts without them",
                START_WAIT.as_secs()
            ),
        };
        recorder.console.warn(&format!("the MCP server {name} {warning}"));
    }
}

async fn launch(tools: &Tools, name: &str, settings: &McpServer) -> io::Result<Arc<OtherServer>> {
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = theirs.into_std()?;
    theirs.set_nonblocking(false)?;
    let mut variables = tools.variables.clone();
    variables.remove(MCP_URL);
    variables.extend(settings.env.clone());
    let argv =
        ["/bin/sh", "-c", ON_CHANNELS, name].into_iter().chain(settings.command.iter().map(String::as_str));
    let command = Command::new(argv).envs(variables).channels([theirs.try_clone()?.into(), theirs.into()]);
    let job = Job::start(&tools.confinement.sandbox, command).await?;
    let limit = settings.timeout_s.map_or(CALL_LIMIT, |seconds| Duration::from_secs(seconds.get()));
    Ok(OtherServer::connect(name, ours, limit, move || {
        let Job { process, output } = job;
        drop(process);
        output.last_lines()
    }))
}
