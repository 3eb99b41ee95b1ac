//! The origin of `tls` tunnels, and a relay that checks nothing. Both use loopback alone.

use std::io;
use std::net::Ipv4Addr;

use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, pipe, splice};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::{TcpListener, TcpStream};

const CHUNK_BYTES: usize = 256 << 10;
static FILLER: [u8; CHUNK_BYTES] = [b'x'; CHUNK_BYTES];

pub(crate) fn run<F>(port: &str, serve: fn(TcpStream) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
        loop {
            let (client, _) = listener.accept().await?;
            client.set_nodelay(true)?;
            tokio::spawn(serve(client));
        }
    })
}

/// Reads one TLS record and a count, sends that many bytes, and waits for the client to leave.
pub(crate) async fn origin(client: TcpStream) -> io::Result<()> {
    let (mut client, mut header) = (BufReader::with_capacity(2048, client), [0; 5]);
    client.read_exact(&mut header).await?;
    client.read_exact(&mut vec![0; u16::from_be_bytes([header[3], header[4]]).into()]).await?;
    let mut left = client.read_u64().await? as usize;
    while left > 0 {
        left -= client.write(&FILLER[..left.min(CHUNK_BYTES)]).await?;
    }
    client.read(&mut header).await.map(drop)
}

/// Answers `CONNECT` by dialling that port of loopback, and splices.
pub(crate) async fn relay(mut client: TcpStream) -> io::Result<()> {
    let mut head = [0; 512];
    let length = client.read(&mut head).await?;
    let head = String::from_utf8_lossy(&head[..length]);
    let port = head.split([' ', ':']).nth(2).and_then(|port| port.parse().ok());
    let origin = TcpStream::connect((Ipv4Addr::LOCALHOST, port.ok_or(io::ErrorKind::InvalidData)?)).await?;
    origin.set_nodelay(true)?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::select! {
        ended = pump(&client, &origin) => ended,
        ended = pump(&origin, &client) => ended,
    }
}

async fn pump(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    const FLAGS: SpliceFlags = SpliceFlags::NONBLOCK;
    let (drain, fill) = pipe()?;
    fcntl_setpipe_size(&fill, CHUNK_BYTES)?;
    let take = || Ok(splice(from, None, &fill, None, CHUNK_BYTES, FLAGS)?);
    while let mut in_flight @ 1.. = from.async_io(Interest::READABLE, take).await? {
        while in_flight > 0 {
            let give = || Ok(splice(&drain, None, to, None, in_flight, FLAGS)?);
            in_flight -= to.async_io(Interest::WRITABLE, give).await?;
        }
    }
    Ok(())
}
