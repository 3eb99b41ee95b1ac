//! Dialling the far end of a tunnel.

use std::sync::Arc;

use tokio::net::TcpStream;

use crate::connector::Target;
use crate::ledger::Ledger;
use crate::proxy::Rejection;
use crate::{Proxy, Via};

/// A connection to an admitted target, which has carried nothing yet.
pub(crate) struct Dialled {
    pub(crate) origin: TcpStream,
    pub(crate) target: Target,
    pub(crate) unreported: Unreported,
}

/// A dialled tunnel is a contact however it ends, unless it is refused.
pub(crate) struct Unreported(Option<(Arc<Ledger>, Target)>);

impl Unreported {
    /// Leaves it to the caller to report the tunnel, as a contact or as a refusal.
    pub(crate) fn take_over(mut self) {
        self.0 = None;
    }
}

impl Drop for Unreported {
    fn drop(&mut self) {
        if let Some((ledger, target)) = &self.0 {
            ledger.contact(&target.host, target.port, Via::Tunnel, ledger.meter());
        }
    }
}

impl Proxy {
    pub(crate) async fn dial_tunnel(&self, host: &str, port: u16) -> Result<Dialled, Rejection> {
        let target = self.judge_host(host, port).map_err(|refusal| self.refuse(refusal, Via::Tunnel))?;
        let origin = Box::pin(self.connector.tunnel(&target))
            .await
            .map_err(|error| self.unreached(&target, Via::Tunnel, error))?;
        Ok(Dialled { origin, unreported: Unreported(Some((self.ledger.clone(), target.clone()))), target })
    }
}
