//! Connections of the runner's own that are kept for the next request, which then needs no handshake.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::{Request, Response};

use crate::origin::{Connection, operators_target};
use crate::{Body, ConnectError, Connector, lock};

const MAX_KEPT: usize = 8;
/// From its last response. Address translators forget a quiet connection after four minutes or more.
const KEPT_FOR: Duration = Duration::from_secs(120);

/// A few kept connections, for requests of the runner's own.
pub struct Pool {
    connector: Arc<Connector>,
    kept: Mutex<Vec<(Connection, Instant)>>,
}

impl Pool {
    /// An empty pool.
    pub fn new(connector: Arc<Connector>) -> Self {
        Self { connector, kept: Mutex::default() }
    }

    /// As [`Connector::send`]. A request whose connection closes under it fails, and is not sent again: the
    /// server may have acted on it.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, ConnectError> {
        let (scheme, target) = operators_target(request.uri())?;
        let fits = |kept: &Connection| kept.is_idle() && kept.scheme == scheme && kept.target == target;
        let mut connection = match self.take(fits) {
            Some(kept) => kept,
            None => Connection::open(&self.connector, scheme, target, Arc::default()).await?,
        };
        let response = connection.send(request).await?;
        let mut kept = lock(&self.kept);
        if kept.len() == MAX_KEPT {
            kept.remove(0);
        }
        kept.push((connection, Instant::now()));
        Ok(response)
    }

    fn take(&self, fits: impl Fn(&Connection) -> bool) -> Option<Connection> {
        let mut kept = lock(&self.kept);
        kept.retain(|(_, since)| since.elapsed() < KEPT_FOR);
        let newest = kept.iter().rposition(|(connection, _)| fits(connection))?;
        Some(kept.remove(newest).0)
    }
}
