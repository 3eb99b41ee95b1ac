//! The parts of the tunnel benchmark that Python would be too slow for.
//!
//! A `tls` tunnel begins with a real ClientHello and then carries plain bytes, so that what is measured
//! is the proxy and not a cipher. An `http` tunnel carries a request to nginx.
#![forbid(unsafe_code)]

mod client;
mod servers;

use std::io;

const USAGE: &str = "usage: wire origin PORT | relay PORT | download KIND HOST:PORT BYTES \
                     | churn KIND HOST:PORT COUNT | hold KIND HOST:PORT COUNT";

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |text: &str| text.parse::<u64>().map_err(io::Error::other);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["origin", port] => servers::run(port, servers::origin),
        ["relay", port] => servers::run(port, servers::relay),
        ["download", kind, to, bytes] => client::Route::new(kind, to)?.download(number(bytes)?),
        ["churn", kind, to, count] => client::Route::new(kind, to)?.churn(number(count)?),
        ["hold", kind, to, count] => client::Route::new(kind, to)?.hold(number(count)?),
        _ => Err(io::Error::other(USAGE)),
    }
}
