//! Passing on a client's half-close while hyper holds both connections.
//!
//! hyper does not read from a client while it waits for the origin, and cannot end its own output early. So
//! each socket is shared with the proxy, which watches the one and shuts the other.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::BodyExt;
use rustix::net::Shutdown;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use crate::{Body, lock};

/// How often a socket with unread bytes is asked whether its end lies behind them.
const END_PAUSE: Duration = Duration::from_millis(50);

/// A connection that can be watched and shut while another part reads and writes it.
#[derive(Clone)]
pub(crate) struct Socket(Arc<Shared>);

struct Shared {
    stream: TcpStream,
    output: Mutex<Output>,
}

/// What is known of the requests that go to an origin.
#[derive(Default)]
struct Output {
    request: Progress,
    /// The client has finished, so the output ends once the request has left.
    is_to_end: bool,
    has_ended: bool,
}

#[derive(Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Begun,
    /// hyper has taken all of it, and may still hold some.
    Taken,
    Sent,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream) -> Self {
        Self(Arc::new(Shared { stream, output: Mutex::default() }))
    }

    pub(crate) fn stream(&self) -> &TcpStream {
        &self.0.stream
    }

    /// `None` while it is still shared.
    pub(crate) fn into_stream(self) -> Option<TcpStream> {
        Arc::into_inner(self.0).map(|shared| shared.stream)
    }

    /// Makes way for another request. Returns false if the output has ended.
    pub(crate) fn begin_request(&self) -> bool {
        let mut output = lock(&self.0.output);
        *output = Output { has_ended: output.has_ended, ..Output::default() };
        !output.has_ended
    }

    /// Follows a request by its body, which hyper drops once it has taken the last of it.
    pub(crate) fn follow(&self, body: Body) -> Body {
        let taken = Taken(self.clone());
        let hold = move |error| {
            let _held = &taken;
            error
        };
        body.map_err(hold).boxed_unsync()
    }

    /// Ends the output as soon as the request that is followed has left.
    pub(crate) fn end_after_request(&self) {
        self.update(|output| output.is_to_end = true);
    }

    fn update(&self, change: impl FnOnce(&mut Output)) {
        let mut output = lock(&self.0.output);
        change(&mut output);
        if output.is_to_end && output.request == Progress::Sent && !output.has_ended {
            output.has_ended = true;
            end_output(self.stream());
        }
    }
}

struct Taken(Socket);

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.update(|output| output.request = Progress::Taken);
    }
}

/// Resolves once the peer will send no more than it has, whether or not all that has been read.
pub(crate) async fn has_finished(stream: &TcpStream) {
    while matches!(stream.peek(&mut [0]).await, Ok(1..))
        && stream.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed())
    {
        tokio::time::sleep(END_PAUSE).await;
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        loop {
            ready!(self.stream().poll_read_ready(cx))?;
            match self.stream().try_read_buf(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream().poll_write_ready(cx))?;
            match self.stream().try_write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }

    /// rustls hands over several records at once.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream().poll_write_ready(cx))?;
            match self.stream().try_write_vectored(slices) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }

    /// hyper flushes only when it holds nothing more.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.update(|output| {
            if output.request == Progress::Taken {
                output.request = Progress::Sent;
            }
        });
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        end_output(self.stream());
        Poll::Ready(Ok(()))
    }
}

/// Takes the end of one client's input to whichever origin has its latest request.
#[derive(Default)]
pub(crate) struct HalfClose(Mutex<Latest>);

#[derive(Default)]
struct Latest {
    origin: Option<Socket>,
    has_client_finished: bool,
}

impl HalfClose {
    /// Watches the client, and never resolves.
    pub(crate) async fn watch(&self, client: &Socket) {
        has_finished(client.stream()).await;
        self.update(|latest| latest.has_client_finished = true);
        std::future::pending().await
    }

    /// Names the origin that is to be told.
    pub(crate) fn pass_to(&self, origin: Option<Socket>) {
        self.update(|latest| latest.origin = origin);
    }

    fn update(&self, change: impl FnOnce(&mut Latest)) {
        let mut latest = lock(&self.0);
        change(&mut latest);
        if let Latest { origin: Some(origin), has_client_finished: true } = &*latest {
            origin.end_after_request();
        }
    }
}

pub(crate) fn end_output(stream: &TcpStream) {
    // A peer that has closed already needs no telling.
    let _ = rustix::net::shutdown(stream, Shutdown::Write);
}
