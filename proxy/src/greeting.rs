//! Telling from a connection's first bytes what it carries, and for TLS, which server it asks for.

use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

const TLS_HANDSHAKE: u8 = 0x16;
const MAX_GREETING_BYTES: usize = 64 << 10;
const HTTP2: &str = "PRI * ";
const METHODS: [&str; 9] =
    ["GET ", "HEAD ", "POST ", "PUT ", "DELETE ", "OPTIONS ", "PATCH ", "TRACE ", HTTP2];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Greeting {
    /// With the server name, if it gives one and is well formed.
    Tls(Option<String>),
    Http,
    /// HTTP/2 without TLS, as plain gRPC speaks it.
    Http2,
    Other,
    /// The client finished without a byte.
    Nothing,
}

/// Reads into `bytes` until they tell. This is safe to cancel and call again.
pub(crate) async fn read(client: &mut TcpStream, bytes: &mut Vec<u8>) -> Greeting {
    let mut reader = Reader::default();
    loop {
        if let Some(greeting) = reader.classify(bytes) {
            return greeting;
        }
        if client.readable().await.is_ok() {
            bytes.reserve(2048);
        }
        if bytes.len() > MAX_GREETING_BYTES || !matches!(client.read_buf(bytes).await, Ok(1..)) {
            return match bytes.first() {
                None => Greeting::Nothing,
                Some(&TLS_HANDSHAKE) => Greeting::Tls(None),
                Some(_) => Greeting::Other,
            };
        }
    }
}

#[derive(Default)]
pub(crate) struct Reader {
    tls: Option<Box<Acceptor>>,
    fed: usize,
}

impl Reader {
    /// Call with all the bytes so far. Returns `None` while more are needed.
    pub(crate) fn classify(&mut self, bytes: &[u8]) -> Option<Greeting> {
        if *bytes.first()? != TLS_HANDSHAKE {
            let mut methods = METHODS.iter().map(|method| method.as_bytes());
            return match methods.find(|method| bytes.starts_with(method) || method.starts_with(bytes)) {
                Some(method) if !bytes.starts_with(method) => None,
                Some(method) if method == HTTP2.as_bytes() => Some(Greeting::Http2),
                Some(_) => Some(Greeting::Http),
                None => Some(Greeting::Other),
            };
        }
        let tls = self.tls.get_or_insert_default();
        while self.fed < bytes.len() {
            let Ok(taken @ 1..) = tls.read_tls(&mut &bytes[self.fed..]) else {
                return Some(Greeting::Tls(None));
            };
            self.fed += taken;
            match tls.accept() {
                Ok(None) => {}
                Ok(Some(hello)) => {
                    return Some(Greeting::Tls(hello.client_hello().server_name().map(str::to_owned)));
                }
                Err(_) => return Some(Greeting::Tls(None)),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn hello(name: &str, fragment: usize) -> Vec<u8> {
        let builder =
            rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
        config.max_fragment_size = Some(fragment);
        let mut client =
            rustls::ClientConnection::new(config.into(), name.to_owned().try_into().unwrap()).unwrap();
        let mut bytes = Vec::new();
        while client.wants_write() {
            client.write_tls(&mut bytes).unwrap();
        }
        bytes
    }

    fn in_pieces(bytes: &[u8], piece: usize) -> Option<Greeting> {
        let mut reader = Reader::default();
        (0..bytes.len()).step_by(piece).find_map(|at| reader.classify(&bytes[..bytes.len().min(at + piece)]))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_name_is_found_however_records_and_reads_are_split(name in "[a-z]{1,20}\\.test", fragment in 32..600_usize, piece in 1..400_usize) {
            prop_assert_eq!(in_pieces(&hello(&name, fragment), piece), Some(Greeting::Tls(Some(name))));
        }

        #[test]
        fn a_damaged_hello_is_never_taken_for_another_protocol(at in 1..200_usize, byte: u8, piece in 1..400_usize) {
            let mut bytes = hello("docs.test", 4096);
            bytes[at] = byte;
            prop_assert!(matches!(in_pieces(&bytes, piece), None | Some(Greeting::Tls(_))));
        }

        #[test]
        fn a_request_is_known_however_it_is_split(method in 0..METHODS.len(), piece in 1..8_usize) {
            let expected = if METHODS[method] == HTTP2 { Greeting::Http2 } else { Greeting::Http };
            prop_assert_eq!(in_pieces(format!("{}/ HTTP/1.1", METHODS[method]).as_bytes(), piece), Some(expected));
        }
    }
}
