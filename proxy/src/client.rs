//! A connection from the sandbox, which can be read ahead and then handed on from its first byte.

use std::io::Cursor;
use std::time::Duration;

use tokio::io::{AsyncReadExt, Chain, Join};
use tokio::net::TcpStream;

use crate::socket::Socket;

/// How long a connection is kept between requests.
pub(crate) const IDLE_TIME: Duration = Duration::from_secs(300);
pub(crate) const MAX_HEAD_BYTES: usize = 64 << 10;
/// A longer head is no simple one.
const FIRST_READ_BYTES: usize = 8 << 10;

/// A client, and what has been read of it so far.
pub(crate) struct Client {
    pub(crate) stream: TcpStream,
    pub(crate) read: Vec<u8>,
}

pub(crate) type Rewound = Join<Chain<Cursor<Vec<u8>>, Socket>, Socket>;

impl Client {
    /// The client as a stream, from its first byte again, and its socket.
    pub(crate) fn rewound(self) -> (Rewound, Socket) {
        let socket = Socket::new(self.stream);
        (tokio::io::join(Cursor::new(self.read).chain(socket.clone()), socket.clone()), socket)
    }

    /// The client again, once `unused` has been read of it as a stream.
    pub(crate) fn resumed(unused: &[u8], stream: Rewound) -> Option<Self> {
        let (reader, writer) = stream.into_inner();
        let (first, reader) = reader.into_inner();
        let read = [unused, first.get_ref().get(first.position() as usize..)?].concat();
        drop(writer);
        Some(Self { stream: reader.into_stream()?, read })
    }
}

/// Waits for bytes, or their end, and only then makes room for them.
pub(crate) async fn read_some(stream: &TcpStream, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    loop {
        stream.readable().await?;
        let mut chunk = [0; FIRST_READ_BYTES];
        match stream.try_read(&mut chunk) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            length => return length.map(|length| bytes.extend(&chunk[..length])),
        }
    }
}
