//! `--forward`: the operator's way in to a server of the agent's. Only the operator can open a connection.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use jern_evidence::Detail;
use jern_proxy::Server;
use jern_sandbox::Sandbox;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::confine::loopback;
use crate::fault::Fault;
use crate::record::Recorder;
use crate::spec::Forward;

const MAX_CONNECTIONS: usize = 256;

/// Ports that listen on the machine's loopback.
pub(crate) struct Forwards(Vec<(Forward, std::net::TcpListener)>);

impl Forwards {
    pub(crate) fn bind(wanted: &[Forward]) -> Result<Self, Fault> {
        let mut bound = Vec::new();
        for &forward in wanted {
            let Forward { port, local } = forward;
            let listener = std::net::TcpListener::bind(loopback(local)).map_err(|cause| {
                Fault::bad(format!("cannot listen on 127.0.0.1:{local}: {cause}; name another port, as in --forward {port}:LOCAL"))
            })?;
            listener.set_nonblocking(true)?;
            bound.push((forward, listener));
        }
        Ok(Self(bound))
    }

    /// Carries connections into `sandbox`, until the server that this returns is shut down.
    pub(crate) fn serve(&self, sandbox: &Arc<Sandbox>, recorder: &Recorder) -> Result<Server, Fault> {
        let server = Server::new(MAX_CONNECTIONS, CancellationToken::new());
        for &(Forward { port, local }, ref listener) in &self.0 {
            recorder.trace.record_detail(&Detail::Forwarded { port, local });
            recorder.console.step(&format!("http://127.0.0.1:{local}/ leads to the agent's port {port}"));
            let sandbox = sandbox.clone();
            server.accept(TcpListener::from_std(listener.try_clone()?)?, move |client| {
                carry(client, sandbox.clone(), port)
            });
        }
        Ok(server)
    }
}

async fn carry(mut client: TcpStream, sandbox: Arc<Sandbox>, port: u16) -> std::io::Result<()> {
    // A server on `localhost` may have taken either address.
    let mut server = match sandbox.connect((Ipv4Addr::LOCALHOST, port).into()).await {
        Ok(server) => server,
        Err(_) => sandbox.connect((Ipv6Addr::LOCALHOST, port).into()).await?,
    };
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
