//! Tunnels. Nothing of the client's is passed on until its first bytes agree with the allowed host.

use std::sync::Arc;

use jern_policy::Host;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::client::Client;
use crate::connector::Target;
use crate::dial::Dialled;
use crate::greeting::{self, Greeting};
use crate::judge::{Entrance, Refusal};
use crate::meter::Meter;
use crate::origin::{Connection, Scheme};
use crate::proxy::HANDSHAKE_TIME;
use crate::verbatim::{self, Then};
use crate::{Proxy, Via, relay};

/// A fatal TLS alert, `access_denied`: the nearest thing to a 403 that a TLS client can show.
pub(crate) const ACCESS_DENIED: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 49];

impl Proxy {
    pub(crate) async fn carry(self: Arc<Self>, mut client: Client, dialled: Dialled) {
        let Dialled { mut origin, target, unreported } = dialled;
        let is_web = jern_policy::WEB_PORTS.contains(&target.port);
        let first_to_speak = async {
            let mut byte = [0];
            tokio::select! {
                biased;
                greeting = greeting::read(&mut client.stream, &mut client.read) => greeting,
                // SSH, many databases and HTTP/2 speak first. No server of TLS or HTTP/1 does.
                _ = origin.peek(&mut byte), if !is_web => Greeting::Other,
            }
        };
        let Ok(greeting) = timeout(HANDSHAKE_TIME, first_to_speak).await else { return };
        unreported.take_over();

        if let Err(why) = check(&greeting, &target).and_then(|()| self.check_readable(&greeting, &target)) {
            let name = if let Greeting::Tls(Some(name)) = &greeting { name } else { &target.host };
            self.refuse(Refusal::by_runner(name, why), Via::Tunnel);
            if matches!(greeting, Greeting::Tls(_)) {
                let _ = client.stream.write_all(&ACCESS_DENIED).await;
            }
            return;
        }
        let meter = self.ledger.meter();
        let _contact = self.ledger.contact(&target.host, target.port, Via::Tunnel, meter.clone());
        match greeting {
            Greeting::Nothing if is_web => {}
            Greeting::Tls(_) if self.reads_requests(Scheme::Https, &target) => {
                Box::pin(self.clone().open_tls(client, origin, target, meter)).await
            }
            Greeting::Http | Greeting::Other if greeting == Greeting::Http || is_web => {
                self.clone().carry_http(client, origin, target.clone(), meter).await
            }
            _ => {
                let first = std::mem::take(&mut client.read);
                if meter.will_send(first.len()).is_ok() && origin.write_all(&first).await.is_ok() {
                    drop(first);
                    // Either side may break off at any time, and the other then sees its socket close.
                    let _ = relay::relay(&client.stream, &origin, &meter).await;
                }
            }
        }
    }

    /// A host with rules takes only what can be read as requests.
    fn check_readable(&self, greeting: &Greeting, target: &Target) -> Result<(), String> {
        let is_readable = matches!(greeting, Greeting::Tls(_) | Greeting::Http)
            || jern_policy::WEB_PORTS.contains(&target.port);
        if is_readable || !self.reach.has_rules_for(target) {
            return Ok(());
        }
        Err(format!(
            "{} is held to network_rules, so a tunnel to it must carry TLS or HTTP/1",
            target.authority()
        ))
    }

    /// Simple requests go straight through. From the first that is not, hyper serves the client.
    async fn carry_http(
        self: Arc<Self>,
        mut client: Client,
        mut origin: TcpStream,
        target: Target,
        meter: Arc<Meter>,
    ) {
        let connection = match verbatim::relay(&self, &mut client, &mut origin, &target, &meter).await {
            Ok(Then::Close) | Err(_) => return,
            Ok(Then::Serve) => Box::pin(Connection::over(origin, target.clone(), meter.clone())).await.ok(),
            Ok(Then::ServeAfresh) => None,
        };
        self.serve_requests(client, Entrance::Tunnel { target, meter }, connection).await;
    }
}

fn check(greeting: &Greeting, target: &Target) -> Result<(), String> {
    let authority = target.authority();
    match greeting {
        Greeting::Tls(Some(name)) if name.parse().is_ok_and(|name: Host| name.as_str() == target.host) => {
            Ok(())
        }
        Greeting::Tls(Some(name)) => {
            Err(format!("a tunnel to {authority} asked TLS for another server, {name}"))
        }
        Greeting::Tls(None) => Err(format!("a tunnel to {authority} gave TLS no server name")),
        Greeting::Http | Greeting::Http2 | Greeting::Other if target.port == 443 => {
            Err(format!("a tunnel to {authority} must carry TLS"))
        }
        // Its requests are not read, so any of them could ask a shared web server for another site.
        Greeting::Http2 if jern_policy::WEB_PORTS.contains(&target.port) => Err(format!(
            "a tunnel to {authority} spoke HTTP/2 without TLS, which passes only on a port other than 80 and 443"
        )),
        Greeting::Http | Greeting::Http2 | Greeting::Other | Greeting::Nothing => Ok(()),
    }
}
