//! The one accept loop, for every port that the runner serves to a sandbox.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::BoxError;

/// After a failed accept, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Listeners that share one bound on connections, and that end together with all their tasks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Server {
    slots: Arc<Semaphore>,
    tasks: TaskTracker,
    stop: CancellationToken,
    /// What a client past the bound is sent before it is closed. Without this, it waits.
    pub(crate) busy_answer: Option<&'static [u8]>,
}

impl Server {
    /// Serves `max_connections` at a time, until `stop` is cancelled. Further clients wait.
    pub fn new(max_connections: usize, stop: CancellationToken) -> Self {
        Self {
            slots: Semaphore::new(max_connections).into(),
            tasks: TaskTracker::new(),
            stop,
            busy_answer: None,
        }
    }

    /// Runs `serve` on each connection, in a task of its own.
    pub fn accept<F>(&self, listener: TcpListener, serve: impl Fn(TcpStream) -> F + Send + 'static)
    where
        F: Future + Send + 'static,
    {
        // Each connection inherits this.
        let _ = rustix::net::sockopt::set_tcp_nodelay(&listener, true);
        let server = self.clone();
        self.spawn(async move {
            loop {
                let Ok((mut client, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let slot = match (server.slots.clone().try_acquire_owned(), server.busy_answer) {
                    (Ok(slot), _) => Ok(slot),
                    (Err(_), None) => server.slots.clone().acquire_owned().await,
                    (Err(_), Some(answer)) => {
                        let _ = client.write_all(answer).await;
                        continue;
                    }
                };
                let connection = serve(client);
                server.spawn(async move {
                    connection.await;
                    drop(slot);
                });
                // Lets this client be served before the next is looked for.
                tokio::task::yield_now().await;
            }
        });
    }

    /// Serves HTTP/1 with `answer`. A connection is closed if no request's head arrives within `idle`.
    pub fn accept_http<F, B>(
        &self,
        listener: TcpListener,
        idle: Duration,
        answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) where
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let service = service_fn(move |request| {
            let response = answer(request);
            async { Ok::<_, Infallible>(response.await) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(idle);
        self.accept(listener, move |client| http.serve_connection(TokioIo::new(client), service.clone()));
    }

    /// Runs `task` until it ends, or the server is stopped.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(Box::pin(task)));
    }

    /// Stops every listener and task, and waits until they have been dropped.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    /// Greets each client with `+`, and holds it until it leaves. Returns two clients, of which one fits.
    async fn two_clients(server: &Server) -> (TcpStream, TcpStream) {
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
        assert!(
            std::process::Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success()
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        server.accept(listener, async |mut client| (client.write_u8(b'+').await, client.read_u8().await));
        let mut first = TcpStream::connect(address).await.unwrap();
        assert_eq!(first.read_u8().await.unwrap(), b'+');
        (first, TcpStream::connect(address).await.unwrap())
    }

    #[tokio::test]
    async fn a_client_past_the_bound_is_served_once_another_leaves() {
        let (first, mut second) = two_clients(&Server::new(1, CancellationToken::new())).await;
        assert!(tokio::time::timeout(ACCEPT_PAUSE, second.read_u8()).await.is_err());
        drop(first);
        assert_eq!(second.read_u8().await.unwrap(), b'+');
    }

    #[tokio::test]
    async fn a_client_past_the_bound_gets_the_busy_answer() {
        let server = Server { busy_answer: Some(b"-"), ..Server::new(1, CancellationToken::new()) };
        let (_first, mut second) = two_clients(&server).await;
        assert_eq!(second.read_u8().await.unwrap(), b'-');
    }
}
