//! The two commands for use inside a sandbox.

use std::path::Path;
use std::process::ExitCode;

use jern_mcp::Client;
use serde_json::{Map, Value};

use crate::fault::Fault;
use crate::record::console;
use crate::variables::{MCP_URL, MCP_URL_FILE};

#[derive(clap::Args)]
pub(super) struct Call {
    /// The tool's name, such as read_file
    tool: String,
    /// The arguments, as a JSON object; - reads them from standard input
    json: Option<String>,
}

pub(super) async fn mcp() -> Result<ExitCode, Fault> {
    jern_mcp::bridge(&client()?).await?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn call(Call { tool, json }: Call) -> Result<ExitCode, Fault> {
    let client = client()?;
    let json = match json {
        Some(json) if json == "-" => std::io::read_to_string(std::io::stdin())?,
        json => json.unwrap_or_else(|| "{}".to_owned()),
    };
    let input: Map<String, Value> = serde_json::from_str(&json)
        .map_err(|fault| Fault::bad(format!("the arguments are not a JSON object: {fault}")))?;
    let reply = client.call(&tool, input.into()).await.map_err(Fault::broken)?;
    console::print(&format!("{}{}", reply.text, if reply.text.ends_with('\n') { "" } else { "\n" }));
    Ok(u8::from(reply.is_error).into())
}

fn client() -> Result<Client, Fault> {
    let url = std::env::var(MCP_URL)
        .or_else(|_| std::fs::read_to_string(Path::new(jern_sandbox::HOME).join(MCP_URL_FILE)));
    url.map(Client::new).map_err(|_| {
        Fault::bad(format!(
            "this command works only inside a sandbox of `jern-runner run`, where {MCP_URL} is set"
        ))
    })
}
