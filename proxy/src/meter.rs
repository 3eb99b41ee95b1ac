//! Counting a connection's bytes, and holding all that leave to one budget.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::socket::Socket;

/// The bytes that may still leave.
#[derive(Debug)]
pub(crate) struct Budget {
    pub(crate) limit: u64,
    left: AtomicU64,
    is_exceeded: AtomicBool,
}

impl Budget {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, left: limit.into(), is_exceeded: false.into() }
    }

    pub(crate) fn is_exceeded(&self) -> bool {
        self.is_exceeded.load(Relaxed)
    }

    fn spend(&self, bytes: u64) -> bool {
        let fits = !self.is_exceeded()
            && self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok();
        self.is_exceeded.fetch_or(!fits, Relaxed);
        fits
    }
}

/// One connection's counts. The runner's own connections have no budget.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    budget: Option<Arc<Budget>>,
    sent: AtomicU64,
    received: AtomicU64,
}

impl Meter {
    pub(crate) fn within(budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self { budget: Some(budget), ..Self::default() })
    }

    /// Call before `bytes` are sent. If it fails, they must not be.
    pub(crate) fn will_send(&self, bytes: usize) -> io::Result<()> {
        if self.budget.as_ref().is_some_and(|budget| !budget.spend(bytes as u64)) {
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, "limits.egress_mb is used up"));
        }
        self.sent.fetch_add(bytes as u64, Relaxed);
        Ok(())
    }

    pub(crate) fn did_receive(&self, bytes: usize) {
        self.received.fetch_add(bytes as u64, Relaxed);
    }

    /// The bytes sent and received since this was last asked.
    pub(crate) fn take(&self) -> (u64, u64) {
        (self.sent.swap(0, Relaxed), self.received.swap(0, Relaxed))
    }
}

/// A connection to the outside, under a meter.
pub(crate) struct Metered {
    stream: Socket,
    meter: Arc<Meter>,
    /// Bytes that are paid for, and that the socket has not taken yet.
    paid: usize,
}

impl Metered {
    pub(crate) fn new(stream: Socket, meter: Arc<Meter>) -> Self {
        Self { stream, meter, paid: 0 }
    }
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.meter.did_receive(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if bytes.len() > self.paid {
            self.meter.will_send(bytes.len() - self.paid)?;
            self.paid = bytes.len();
        }
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes))?;
        self.paid -= written;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
