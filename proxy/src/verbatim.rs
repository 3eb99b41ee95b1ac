//! Carrying a tunnel's simple requests, and their responses, byte for byte. Bodies stay in the kernel,
//! and between requests nothing is held. Responses are read only to learn where each ends.

use std::io;

use httparse::{EMPTY_HEADER, Status};
use hyper::Method;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;
use tokio::time::timeout;

use crate::Proxy;
use crate::client::{Client, IDLE_TIME, MAX_HEAD_BYTES, read_some};
use crate::connector::Target;
use crate::head::{self, MAX_HEADERS};
use crate::judge::{Destination, To};
use crate::meter::Meter;
use crate::origin::Scheme;
use crate::relay::download;
use crate::socket::end_output;
use crate::socket::has_finished;

#[derive(PartialEq, Eq)]
pub(crate) enum Then {
    Close,
    /// The client has sent something that is not simple. All before it has been answered.
    Serve,
    /// The client sent more before it half-closed, and the origin has been told of that end already.
    ServeAfresh,
}

/// How a response's body ends.
#[derive(Debug, PartialEq, Eq)]
enum Framing {
    /// This head was provisional, and another follows.
    NotYet,
    Length(u64),
    Chunked,
    /// With the connection, or in a way that is not understood.
    Unknown,
}

pub(crate) async fn relay(
    proxy: &Proxy,
    client: &mut Client,
    origin: &mut TcpStream,
    target: &Target,
    meter: &Meter,
) -> io::Result<Then> {
    // A simple request names no host but the target. One that is refused is left to hyper, which reports that.
    let destination =
        Destination { scheme: Scheme::Http, to: To::Admitted(target), claims: Vec::new(), action: None };
    while let Some(length) = head::simple_request(&client.read, target)
        && proxy.judge_request(&destination).is_ok()
        && !proxy.has_credential(&target.host)
    {
        let method = if client.read.starts_with(b"HEAD") { Method::HEAD } else { Method::GET };
        meter.will_send(length)?;
        origin.write_all(&client.read[..length]).await?;
        client.read = client.read.split_off(length);
        let (input, output) = client.stream.split();
        let mut has_told_origin = false;
        let pass_on_end = async {
            has_finished(input.as_ref()).await;
            end_output(origin);
            has_told_origin = true;
            std::future::pending().await
        };
        let response = Response { origin, client: output, meter, read: Vec::new() };
        let can_go_on = tokio::select! {
            biased;
            can_go_on = response.pass_whole(&method) => can_go_on?,
            never = pass_on_end => never,
        };
        if !can_go_on {
            return Ok(Then::Close);
        }
        if has_told_origin {
            read_some(&client.stream, &mut client.read).await?;
            return Ok(if client.read.is_empty() { Then::Close } else { Then::ServeAfresh });
        }
        if client.read.is_empty() {
            let mut byte = [0];
            tokio::select! {
                biased;
                _ = origin.peek(&mut byte) => return Ok(Then::Close),
                read = timeout(IDLE_TIME, read_some(&client.stream, &mut client.read)) => read??,
            }
        }
    }
    Ok(if client.read.is_empty() { Then::Close } else { Then::Serve })
}

struct Response<'a> {
    origin: &'a TcpStream,
    client: WriteHalf<'a>,
    meter: &'a Meter,
    /// What has been read of it, and not yet passed on.
    read: Vec<u8>,
}

impl Response<'_> {
    /// Returns whether the connection can take another request.
    async fn pass_whole(mut self, asked_by: &Method) -> io::Result<bool> {
        let has_ended = loop {
            match self.next(|bytes| read_head(bytes, asked_by)).await? {
                Some((head, Framing::NotYet)) => self.pass(head as u64).await?,
                Some((head, Framing::Length(body))) => {
                    break self.pass(body.saturating_add(head as u64)).await.map(|()| true)?;
                }
                Some((head, Framing::Chunked)) => break self.pass_chunks(head).await?,
                Some((_, Framing::Unknown)) | None => break false,
            }
        };
        let is_tidy = has_ended && self.read.is_empty();
        if !has_ended {
            self.pass(u64::MAX).await?;
        }
        Ok(is_tidy)
    }

    /// Returns whether their end was found.
    async fn pass_chunks(&mut self, head: usize) -> io::Result<bool> {
        const LINE_END: u64 = 2;
        self.pass(head as u64).await?;
        loop {
            match self.next(|bytes| httparse::parse_chunk_size(bytes).ok()).await? {
                Some((line, 0)) => break self.pass(line as u64).await?,
                Some((line, size)) => self.pass(size.saturating_add(line as u64 + LINE_END)).await?,
                None => return Ok(false),
            }
        }
        let Some(trailers) = self.next(read_trailers).await? else { return Ok(false) };
        self.pass(trailers as u64).await.map(|()| true)
    }

    /// Reads until `parse` is complete. `None` if it never will be.
    async fn next<T>(&mut self, parse: impl Fn(&[u8]) -> Option<Status<T>>) -> io::Result<Option<T>> {
        loop {
            let had = self.read.len();
            match parse(&self.read) {
                Some(Status::Complete(found)) => return Ok(Some(found)),
                Some(Status::Partial) if had < MAX_HEAD_BYTES => {
                    read_some(self.origin, &mut self.read).await?
                }
                _ => return Ok(None),
            }
            self.meter.did_receive(self.read.len() - had);
            if self.read.len() == had {
                return Ok(None);
            }
        }
    }

    /// Passes on this many bytes, or all up to the origin's end.
    async fn pass(&mut self, bytes: u64) -> io::Result<()> {
        let at_hand = (self.read.len() as u64).min(bytes) as usize;
        self.client.write_all(&self.read[..at_hand]).await?;
        self.read.drain(..at_hand);
        download(self.origin, self.client.as_ref(), bytes - at_hand as u64, self.meter).await
    }
}

fn read_head(bytes: &[u8], asked_by: &Method) -> Option<Status<(usize, Framing)>> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(length) = response.parse(bytes).ok()? else { return Some(Status::Partial) };
    let values = |name| head::values(response.headers, name).collect::<Vec<_>>();
    let body = match (response.code?, &values("transfer-encoding")[..], &values("content-length")[..]) {
        (101, ..) => Framing::Unknown,
        (..200, ..) => Framing::NotYet,
        (code, ..) if asked_by == Method::HEAD || [204, 304].contains(&code) => Framing::Length(0),
        (_, [coding], []) if coding.eq_ignore_ascii_case(b"chunked") => Framing::Chunked,
        (_, [], [length]) => Framing::Length(str::from_utf8(length).ok()?.parse().ok()?),
        _ => Framing::Unknown,
    };
    Some(Status::Complete((length, body)))
}

fn read_trailers(bytes: &[u8]) -> Option<Status<usize>> {
    Some(match httparse::parse_headers(bytes, &mut [EMPTY_HEADER; MAX_HEADERS]).ok()? {
        Status::Complete((length, _)) => Status::Complete(length),
        Status::Partial => Status::Partial,
    })
}
