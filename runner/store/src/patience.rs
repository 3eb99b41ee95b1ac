//! Time limits that do not end an upload while it makes progress.
//!
//! An HTTP client hands megabytes to the kernel at once, and then hears nothing until a slow link has carried them
//! all. Only the sockets' send queues show that they are moving, so progress is read from there.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use futures_util::stream::try_unfold;
use http_body_util::{BodyExt, StreamBody};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService, ReqwestConnector,
};
use tokio::time::{Instant, sleep, timeout};

/// How long a server may take to answer, or to go on answering.
const ANSWER_TIME: Duration = Duration::from_secs(30);
/// The same after bytes have moved, since a relay on the way may still hold some.
const QUIET_TIME: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Awaits `work` for `limit`, and beyond that for as long as this process is getting bytes out over TCP.
/// Returns nothing if it gave up.
pub async fn while_sending<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let stall = async {
        let mut deadline = Instant::now() + limit;
        let mut earlier = Vec::new();
        while Instant::now() < deadline {
            sleep(LOOK_EVERY).await;
            let queues = send_queues();
            if queues != earlier {
                deadline = deadline.max(Instant::now() + QUIET_TIME);
                earlier = queues;
            }
        }
    };
    tokio::select! {
        done = work => Some(done),
        () = stall => None,
    }
}

/// The inode, and the bytes not yet acknowledged, of each connection of this process's that has any.
fn send_queues() -> Vec<(u64, u64)> {
    let descriptors = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let ours: HashSet<u64> = descriptors
        .filter_map(|descriptor| {
            let target = fs::read_link(descriptor.path()).ok()?;
            target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
        })
        .collect();
    let mut queues = Vec::new();
    for table in ["/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"] {
        let table = fs::read_to_string(table).unwrap_or_default();
        queues.extend(table.lines().filter_map(send_queue).filter(|(inode, _)| ours.contains(inode)));
    }
    queues.sort_unstable();
    queues
}

/// Reads a row of `/proc/net/tcp`. One that is still connecting counts its SYN as a byte, and is passed over.
fn send_queue(row: &str) -> Option<(u64, u64)> {
    const ESTABLISHED: &str = "01";
    let columns: Vec<_> = row.split_whitespace().collect();
    let [_, _, _, ESTABLISHED, queues, _, _, _, _, inode, ..] = columns[..] else { return None };
    let bytes = u64::from_str_radix(queues.split(':').next()?, 16).ok()?;
    Some((inode.parse().ok()?, bytes)).filter(|_| bytes > 0)
}

/// Makes clients with these limits. The usual read time-out also runs while the request is being sent.
#[derive(Debug)]
pub(crate) struct PatientConnector;

impl HttpConnector for PatientConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(PatientClient(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct PatientClient(HttpClient);

#[async_trait::async_trait]
impl HttpService for PatientClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = while_sending(ANSWER_TIME, self.0.execute(request)).await.ok_or_else(silence)??;
        Ok(response.map(|body| {
            HttpResponseBody::new(StreamBody::new(try_unfold(body, |mut body| async move {
                let frame = timeout(ANSWER_TIME, body.frame()).await.map_err(|_| silence())?;
                Ok(frame.transpose()?.map(|frame| (frame, body)))
            })))
        }))
    }
}

fn silence() -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, std::io::Error::other("the server has stopped answering"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_connection_with_unsent_bytes_has_a_queue() {
        let row = |state, queue| {
            format!("3: 0100007F:9C40 0100007F:208D {state} {queue}:00000000 04:0 0 0 0 777 2")
        };
        assert_eq!(send_queue(&row("01", "00010000")), Some((777, 65_536)));
        assert_eq!(send_queue(&row("01", "00000000")), None);
        assert_eq!(send_queue(&row("02", "00000001")), None);
        assert_eq!(send_queue("sl local_address"), None);
    }
}
