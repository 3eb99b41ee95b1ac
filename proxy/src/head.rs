//! Heads so simple that every server reads them alike. They spare a connection the cost of hyper, which
//! gets any other.

use httparse::{EMPTY_HEADER, Header, Request, Status};

use crate::connector::Target;

pub(crate) const MAX_HEADERS: usize = 100;
/// These give a request a body, change what follows it, or are meant for a proxy.
const NOT_SIMPLE: [&str; 8] = [
    "content-length",
    "transfer-encoding",
    "upgrade",
    "expect",
    "te",
    "trailer",
    "proxy-authorization",
    "proxy-connection",
];

pub(crate) fn values<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
}

/// The length of the whole head that `bytes` begin with, and what `read` makes of it.
fn head<T>(bytes: &[u8], read: impl FnOnce(&Request) -> Option<T>) -> Option<(usize, T)> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = Request::new(&mut headers);
    let Ok(Status::Complete(length)) = request.parse(bytes) else { return None };
    // Servers differ on whether a line feed alone ends a line.
    let has_bare_feed = bytes[..length].windows(2).any(|pair| pair[1] == b'\n' && pair[0] != b'\r');
    let is_tidy = bytes.starts_with(request.method?.as_bytes()) && !has_bare_feed;
    if is_tidy { Some((length, read(&request)?)) } else { None }
}

/// The length of the `CONNECT` that `bytes` begin with, and its host and port.
pub(crate) fn simple_connect(bytes: &[u8]) -> Option<(usize, (String, u16))> {
    head(bytes, |request| {
        let (host, port) = request.path.filter(|_| request.method == Some("CONNECT"))?.split_once(':')?;
        let is_name = !host.is_empty()
            && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        let port = port.parse().ok().filter(|_| is_name && !port.starts_with('+'))?;
        Some((host.to_owned(), port))
    })
}

/// The length of the request that `bytes` begin with, if it has no body and names `target` alone.
pub(crate) fn simple_request(bytes: &[u8], target: &Target) -> Option<usize> {
    let is_simple = |request: &Request| {
        let values = |name| values(request.headers, name);
        let is_one_of = |value: &[u8], known: [&str; 2]| {
            known.iter().any(|known| value.eq_ignore_ascii_case(known.as_bytes()))
        };
        matches!(request.method, Some("GET" | "HEAD"))
            && request.path.is_some_and(|path| path.starts_with('/') && !path.starts_with("//"))
            && values("host").map(|host| is_one_of(host, [&target.host, &target.authority()])).eq([true])
            && values("connection").all(|value| is_one_of(value, ["keep-alive", "close"]))
            && NOT_SIMPLE.iter().all(|name| values(name).next().is_none())
    };
    head(bytes, |request| is_simple(request).then_some(())).map(|(length, ())| length)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::ChosenBy;

    #[test]
    fn only_a_request_that_can_be_read_in_one_way_is_simple() {
        let target = Target { host: "docs.test".to_owned(), port: 80, chosen_by: ChosenBy::Sandbox };
        let simple = "GET /a HTTP/1.1\r\nHost: docs.test\r\nConnection: close\r\n\r\n";
        assert_eq!(simple_request(format!("{simple}GET /b").as_bytes(), &target), Some(simple.len()));
        let changes = [
            ("GET", "POST"),
            ("GET", "\r\nGET"),
            ("/a", "http://evil.test/a"),
            ("/a", "//evil.test/a"),
            ("docs.test", "evil.test"),
            ("docs.test", "docs.test:81"),
            ("docs.test", "docs.test\r\nhost: evil.test"),
            ("docs.test", "docs.test\r\n .evil.test"),
            ("docs.test", "docs.test\r\nHost : evil.test"),
            ("docs.test", "docs.test\r\nA: b\rHost: evil.test"),
            ("Host: docs.test", "A: b\nHost: docs.test"),
            ("Host: docs.test", "A: b"),
            ("close", "host"),
            ("close", "close\r\nContent-Length: 0"),
            ("close", "close\r\nTransfer-Encoding: chunked"),
            ("close", "close\r\nUpgrade: h2c"),
            ("close\r\n", "close"),
        ];
        for (from, to) in changes {
            assert_eq!(simple_request(simple.replace(from, to).as_bytes(), &target), None, "{to:?}");
        }
    }

    #[test]
    fn only_a_name_and_a_port_make_a_simple_connect() {
        let asking = |to: &str| simple_connect(format!("CONNECT {to} HTTP/1.1\r\n\r\nmore").as_bytes());
        assert_eq!(asking("a.test:443"), Some((31, ("a.test".to_owned(), 443))));
        for odd in [
            "a.test",
            "u@a.test:443",
            "a.test:443@b.test:443",
            "[::1]:443",
            "a.test:+443",
            "a.test:65536",
            ":443",
        ] {
            assert_eq!(asking(odd), None, "{odd}");
        }
    }
}
