//! Tunnels through the proxy that `https_proxy` names. Each figure is printed after the word `result`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use base64::Engine;

const SMALL_BYTES: u64 = 100;
/// Long enough for whoever watches to read the proxy's memory.
const PAUSE: Duration = Duration::from_millis(700);
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Route {
    proxy: SocketAddr,
    connect: String,
    authority: String,
    /// Absent for HTTP.
    hello: Option<Vec<u8>>,
}

impl Route {
    pub(crate) fn new(kind: &str, authority: &str) -> io::Result<Self> {
        let url = std::env::var("https_proxy").map_err(io::Error::other)?;
        let url = url.trim_start_matches("http://").trim_end_matches('/');
        let (login, proxy) = url.rsplit_once('@').unwrap_or(("", url));
        let login = match base64::engine::general_purpose::STANDARD.encode(login) {
            none if none.is_empty() => none,
            basic => format!("Proxy-Authorization: Basic {basic}\r\n"),
        };
        let hello = || std::fs::read(std::env::current_exe()?.with_file_name("hello.bin"));
        let proxy = proxy.to_socket_addrs()?.find(SocketAddr::is_ipv4).ok_or(io::ErrorKind::NotFound)?;
        // sandbox-runtime starts the command before its relay listens.
        let began = Instant::now();
        while TcpStream::connect(proxy).is_err() && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Self {
            proxy,
            connect: format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n"),
            authority: authority.to_owned(),
            hello: (kind == "tls").then(hello).transpose()?,
        })
    }

    /// MiB a second.
    pub(crate) fn download(&self, bytes: u64) -> io::Result<()> {
        let (mut buffer, began) = (vec![0; 1 << 20], Instant::now());
        self.fetch(bytes, &mut buffer)?;
        writeln!(io::stdout(), "result {}", (bytes >> 20) as f64 / began.elapsed().as_secs_f64())
    }

    /// Tunnels a second, one after another.
    pub(crate) fn churn(&self, count: u64) -> io::Result<()> {
        let began = Instant::now();
        (0..count).try_for_each(|_| self.fetch(SMALL_BYTES, &mut [0; 128]).map(drop))?;
        writeln!(io::stdout(), "result {}", count as f64 / began.elapsed().as_secs_f64())
    }

    /// Says `idle` and pauses; then opens the tunnels, says `open`, and pauses again.
    pub(crate) fn hold(&self, count: u64) -> io::Result<()> {
        let announce = |word| writeln!(io::stdout(), "{word}").map(|()| std::thread::sleep(PAUSE));
        announce("idle")?;
        let tunnels = (0..count).map(|_| self.fetch(SMALL_BYTES, &mut [0; 128]));
        let _open = tunnels.collect::<io::Result<Vec<_>>>()?;
        announce("open")
    }

    /// Opens a tunnel, and reads a reply of exactly `bytes` through it.
    fn fetch(&self, bytes: u64, buffer: &mut [u8]) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(self.proxy)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut reader = BufReader::with_capacity(1024, &stream);
        (&stream).write_all(self.connect.as_bytes())?;
        read_head(&mut reader)?;
        if let Some(hello) = &self.hello {
            (&stream).write_all(&[hello, &bytes.to_be_bytes()[..]].concat())?;
        } else {
            let request = format!("GET /{bytes} HTTP/1.1\r\nHost: {}\r\n\r\n", self.authority);
            (&stream).write_all(request.as_bytes())?;
            read_head(&mut reader)?;
        }
        let mut body = reader.take(bytes);
        while body.limit() > 0 {
            if body.read(buffer)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(stream)
    }
}

fn read_head(reader: &mut impl BufRead) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    if head.split(' ').nth(1) == Some("200") { Ok(()) } else { Err(io::Error::other(head)) }
}
