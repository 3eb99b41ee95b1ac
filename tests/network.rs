//! The proxy's rules, and `fetch_page`.

use crate::harness::*;

/// A world whose baseline allows these hosts, and the spec that leads them to its origin.
fn allowing(hosts: &[&str]) -> (World, Value) {
    let world = World::new();
    world.baseline(
        json!({"policy": {"allow": ["mcp__jern__fetch_page"]}, "environment": {"network_allow": hosts}}),
    );
    world.write("repo/wire.py", std::fs::read(test_program("wire.py")).unwrap());
    let spec = world.origin();
    (world, spec)
}

fn python(world: &World, spec: Value, program: &str) -> Run {
    world.run(merged(
        spec,
        json!({"agent": {"command": ["python3", "-Bc", format!("from wire import *\n{program}")]}}),
    ))
}

#[test]
fn the_proxy_passes_only_allowed_hosts() {
    let (world, spec) = allowing(&["docs.test", "*.cdn.test"]);
    let script = "curl -s http://docs.test/hello http://DOCS.test./hello https://docs.test/hello https://a.cdn.test/hello
        curl -s http://other.test/ http://cdn.test/ http://docs.test:81/; curl -s https://other.test/ || echo no tunnel";
    let run = world.sh_with(spec, script).ok();
    assert_has(
        &run.log(),
        &[
            &"hello\n".repeat(4),
            "other.test is not in network_allow in .jern/baseline.json",
            "\"network_allow\": [\"other.test\"]",
        ],
    );
    assert_has(&run.log(), &["not the apex", "[\"docs.test:81\"]", "no tunnel"]);
    assert_eq!(run.receipt["network"]["contacts"], json!({"docs.test": 3, "a.cdn.test": 1}));
    assert_eq!(run.receipt["network"]["refused"], json!({"other.test": 2, "cdn.test": 1, "docs.test": 1}));
    let closed = run.events("network-closed");
    assert!(
        !closed.is_empty()
            && closed
                .iter()
                .all(|event| event["sent"].as_u64() > Some(0) && event["received"].as_u64() > Some(0))
    );
    assert_lacks(&world.origin_log(), &["other.test"]);
}

#[test]
fn under_open_an_address_is_refused_in_any_spelling() {
    let world = World::new();
    world.write("repo/wire.py", std::fs::read(test_program("wire.py")).unwrap()).origin();
    let program = r#"print(*(status(f"CONNECT {host}:80 HTTP/1.1\r\n\r\n") for host in ["127.0.0.1", "2130706433", "0x7f.1", "[::1]", "localhost"]))"#;
    assert_eq!(python(&world, json!({}), program).ok().log(), "403 403 403 403 403\n");
}

#[test]
fn a_name_for_loopback_needs_the_operators_exception() {
    let world = World::new();
    world.write("hosts", "127.0.0.1 inner.test\n").origin();

    world.write("profile.json", r#"{"environment": {"network_allow": ["*:9000"]}}"#);
    let own_hosts = ["unshare", "--mount", "sh", "-c", "mount --bind hosts /etc/hosts && exec \"$@\"", "-"];
    let spec = merged(
        shell_agent("curl -s http://inner.test:9000/hello"),
        json!({"policy": {"profile": "profile.json"}}),
    );
    assert_has(
        &world.start_under(&own_hosts, spec.clone()).wait().ok().log(),
        &["resolves to a loopback address"],
    );
    assert_eq!(world.origin_log(), "");
    let excepted = merged(spec, json!({"network": {"allow_private": ["127.0.0.0/8"]}}));
    assert_eq!(world.start_under(&own_hosts, excepted).wait().ok().log(), "hello\n");
}

#[test]
fn the_name_inside_a_connection_must_be_the_allowed_host() {
    let (world, spec) = allowing(&["docs.test"]);
    let program = r#"
print(tls("docs.test:443", "docs.test"), tls("docs.test:443", "other.test"), tls("docs.test:443", None))
get = lambda host: f"GET /hello HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()
print(status("GET http://docs.test/hello HTTP/1.1\r\nHost: other.test\r\n\r\n"))
plain = tunnel("docs.test:80")
plain.sendall(get("docs.test")); print(head(plain)[9:12], plain.recv(6))
plain.sendall(get("other.test")); print(head(plain)[9:12])
secure = tunnel("docs.test:443")
secure.sendall(get("docs.test")); print(rest(secure))
print(status("GET http://docs.test/ HTTP/1.1\r\nBig: " + "a" * 100_000 + "\r\n\r\n"))
"#;
    let run = python(&world, spec, program).ok();
    assert_eq!(run.log(), "carried refused refused\n403\n200 b'hello\\n'\n403\nb''\n431\n");
    assert_eq!(world.origin_log(), "docs.test GET /hello\n");
    assert_eq!(run.receipt["network"]["contacts"], json!({"docs.test": 2}));
}

#[test]
fn a_tunnel_checks_every_request_in_order() {
    let (world, spec) = allowing(&["docs.test"]);
    let program = r#"
import re
get = lambda path, host="docs.test", more="": f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n"
def exchange(*requests):
    client = tunnel("docs.test:80")
    client.sendall("".join(requests).encode()); client.shutdown(socket.SHUT_WR)
    text = rest(client).decode()
    print(*re.findall(r"HTTP/1.1 (\d+)", text), len("".join(re.findall(r"(?m)^z+", text))))
exchange(get("/slow?0.2"), get("/empty"))
exchange(get("/slow?0.2"), get("/empty", more="Content-Length: 0\r\n"), get("/hello", "other.test"), get("/hello"))
exchange(get("/empty"), get("http://other.test/hello"))
exchange(get("/chunks"), get("/hello").replace("GET", "HEAD"), get("/drip?2"), get("/hello", "other.test"))
exchange(get("/until-close"), get("/hello"))
# A head that comes in pieces, with the tunnel's first bytes behind it.
client = socket.create_connection(PROXY)
client.sendall(b"CONNECT docs.test:80 HT"); __import__("time").sleep(0.1); client.sendall(b"TP/1.1\r\n\r\n" + get("/empty").encode())
print(head(client)[9:12], head(client)[9:12])
"#;
    let run = python(&world, spec, program).ok();
    assert_eq!(
        run.log(),
        "200 204 0\n200 204 403 200 0\n204 403 0\n103 200 200 200 403 70001\n200 2\n200 204\n"
    );
    assert_lacks(&world.origin_log(), &["other.test"]);
    let network = &run.receipt["network"];
    assert_eq!(
        (&network["contacts"], &network["refused"]),
        (&json!({"docs.test": 6}), &json!({"other.test": 3}))
    );
}

#[test]
fn every_kind_of_stream_is_carried() {
    let (world, spec) = allowing(&["docs.test", "raw.test:7000"]);
    let program = r#"
import subprocess
print(subprocess.getoutput("head -c 3000000 /dev/zero | curl -s -X POST -T - http://docs.test/"))
websocket, answer = ask("GET http://docs.test/socket HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
websocket.sendall(b"frame"); print(answer[9:12], websocket.recv(5))
for client in [tunnel("raw.test:7000"), socket.create_connection(("raw.test", 7000))]:
    greeting = client.recv(3)
    client.sendall(b"half"); client.shutdown(socket.SHUT_WR); print(greeting, rest(client))
"#;
    assert_eq!(
        python(&world, spec, program).ok().log(),
        "got 3000000\n101 b'frame'\nb'hi\\n' b'half'\nb'hi\\n' b'half'\n"
    );
}

#[test]
fn only_a_client_that_has_never_spoken_is_cut_for_being_slow() {
    let (world, spec) = allowing(&["docs.test"]);
    let program = r#"
import subprocess
silent = socket.create_connection(PROXY)
kept, _ = ask("HEAD http://docs.test/hello HTTP/1.1\r\n\r\n")
drip = subprocess.Popen(["curl", "-s", "https://docs.test/drip?120"], stdout=subprocess.PIPE)
print(len(drip.stdout.read()), rest(silent))
kept.sendall(b"HEAD http://docs.test/hello HTTP/1.1\r\n\r\n"); assert " 200 " in head(kept)
"#;
    assert_eq!(python(&world, spec, program).ok().log(), "120 b''\n");
}

#[test]
fn a_thousand_parallel_tunnels_account_for_every_byte() {
    let (world, spec) = allowing(&["raw.test:7000"]);
    let run = python(&world, spec, "print(asyncio.run(many_tunnels(1000)))").ok();
    let network = &run.receipt["network"];
    assert_eq!((run.log().as_str(), &network["contacts"]), ("1000\n", &json!({"raw.test": 1000})));
    assert_eq!(
        (&network["sent_bytes"], &network["received_bytes"]),
        (&json!(20_000_000), &json!(20_003_000))
    );
}

#[test]
fn a_flood_of_refused_names_is_counted_exactly_in_bounded_space() {
    let (world, spec) = allowing(&[]);
    let run =
        python(&world, spec, r#"for n in range(5000): status(f"CONNECT n{n}.test:443 HTTP/1.1\r\n\r\n")"#)
            .ok();
    let refused = run.receipt["network"]["refused"].as_object().unwrap();
    assert_eq!((refused.len(), refused.values().filter_map(Value::as_u64).sum::<u64>()), (201, 5000));
    assert_eq!(run.events("network-refused").len(), 201);
}

#[test]
fn egress_counts_only_what_leaves() {
    let (world, spec) = allowing(&["docs.test"]);
    let spec = merged(spec, json!({"limits": {"egress_mb": 1}}));
    world
        .write("www/large", vec![0; 3 << 20])
        .sh_with(spec.clone(), "curl -sf -o /tmp/large https://docs.test/large")
        .ok();
    for scheme in ["http", "https"] {
        let script = format!(
            "head -c 3M /dev/zero | curl -s --data-binary @- {scheme}://docs.test/ || true; curl -s http://docs.test/hello"
        );
        let run = world.sh_with(spec.clone(), &script).exits(1);
        assert_has(&(run.log() + run.reason()), &["limits.egress_mb (1) is used up", "egress went over"]);
        assert!(run.fact("/network/sent_bytes").as_u64().unwrap() <= 1 << 20);
    }
}

#[test]
fn an_upstream_proxy_gets_only_allowed_names() {
    let (world, _) = allowing(&["docs.test"]);
    let spec = json!({"network": {"upstream_proxy": "http://user:canary-password@127.0.0.1:9000"}});
    let run = world
        .sh_with(spec, "curl -s https://docs.test/hello http://docs.test/headers http://other.test/")
        .ok();
    assert_has(&run.log(), &["hello\n", "Proxy-Authorization: Basic"]);
    assert_has(&world.origin_log(), &["CONNECT docs.test:443", "GET http://docs.test/headers"]);
    assert_lacks(
        &(world.origin_log() + &run.file("trace.jsonl").replace("other.test", "")),
        &["other.test", "canary-password"],
    );
    assert_has(&run.stdout, &["addresses were its to check"]);
}

#[test]
fn fetch_page_reads_allowed_pages_as_text_within_bounds() {
    let (world, spec) = allowing(&["docs.test"]);
    world
        .write("www/deep.html", format!("{}deep", "<b><i>".repeat(200_000)))
        .write("www/picture.png", [0x89, 0]);
    let urls = [
        "https://docs.test/latin",
        "http://user:pass@docs.test/redirect?https://docs.test/headers",
        "https://docs.test/redirect?https://other.test/hello",
        "http://docs.test/redirect?file:///etc/passwd",
        "http://127.0.0.1:9000/hello",
        "http://docs.test/bomb",
        "http://docs.test/deep.html",
        "http://docs.test/picture.png",
        "http://docs.test/missing",
    ];
    let run = world.calls(spec, urls.iter().map(|url| json!(["fetch_page", {"url": url}])).collect()).ok();
    let replies = run.replied(&[
        "# Café\n\na & b",
        "Address: https://docs.test/headers",
        "ERROR other.test is not in network_allow",
        "ERROR only http and https",
        "ERROR by name only",
        "[cut: ",
        "Status: 200 OK",
        "ERROR not text",
        "ERROR 404",
    ]);
    assert_lacks(&replies[..2].concat(), &["hidden()", "Cookie", "Authorization"]);
    assert_eq!(run.receipt["network"]["contacts"], json!({"docs.test": 8}));
    assert_eq!(run.receipt["network"]["refused"], json!({"other.test": 1, "127.0.0.1": 1}));
    assert_lacks(&world.origin_log(), &["other.test GET"]);
}

#[test]
fn connections_past_the_bound_are_turned_away_at_once() {
    let (world, spec) = allowing(&["raw.test:7000"]);
    // This leaves descriptors for 14 connections.
    let few_descriptors = ["prlimit", "--nofile=300"];
    let program = r#"from wire import *
held = [tunnel("raw.test:7000") for _ in range(14)]
print(head(socket.create_connection(PROXY))[9:12], held[0].recv(3))"#;
    let run = world
        .start_under(
            &few_descriptors,
            merged(spec, json!({"agent": {"command": ["python3", "-Bc", program]}})),
        )
        .wait()
        .ok();
    assert_eq!(run.log(), "503 b'hi\\n'\n");
}

#[test]
fn plain_http_is_refused_on_the_port_of_tls() {
    let (world, spec) = allowing(&["docs.test"]);
    let script = r#"curl -s http://docs.test:443/hello; ! jern-runner call fetch_page '{"url": "http://docs.test:443/hello"}'"#;
    let run = world.sh_with(spec, script).ok();
    assert_eq!(
        (run.log().matches("takes only TLS").count(), &run.receipt["network"]["contacts"]),
        (2, &json!({}))
    );
}

#[test]
fn a_tunnel_that_was_dialled_is_a_contact_although_its_client_had_gone() {
    let (world, spec) = allowing(&["raw.test:7000"]);
    let listener = std::net::TcpListener::bind("127.0.0.1:7001").unwrap();
    let program = r#"
import struct
for request in [b"CONNECT raw.test:7000 HTTP/1.1\r\n\r\n", b"CONNECT raw.test:7000 HTTP/1.1\n\n"] * 20:
    client = socket.create_connection(PROXY)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.sendall(request); client.close()
tunnel("raw.test:7000")
"#;
    let to_listener = json!({"network": {"resolve": {"raw.test:7000": "127.0.0.1:7001"}}});
    let run = python(&world, merged(spec, to_listener), program).ok();
    listener.set_nonblocking(true).unwrap();
    assert_eq!(
        run.receipt["network"]["contacts"]["raw.test"],
        listener.incoming().map_while(Result::ok).count()
    );
}

#[test]
fn a_half_close_reaches_an_origin_that_answers_only_after_it() {
    let (world, spec) = allowing(&["docs.test"]);
    let program = r#"
ways = [
    (lambda: tunnel("docs.test:80"), "/after-end"),
    (lambda: socket.create_connection(("docs.test", 80)), "/after-end"),
    (lambda: socket.create_connection(PROXY), "http://docs.test/after-end"),
]
for connect, path in ways:
    for method, more in [("GET", "\r\n"), ("POST", "Content-Length: 300000\r\n\r\n" + "a" * 300_000)]:
        client = connect()
        client.settimeout(60)
        client.sendall(f"{method} {path} HTTP/1.1\r\nHost: docs.test\r\n{more}".encode())
        client.shutdown(socket.SHUT_WR)
        print(rest(client).decode().split("\r\n\r\n")[1])
"#;
    assert_eq!(python(&world, spec, program).ok().log(), "end after 0 bytes\ngot 300000\n".repeat(3));
}

/// A world with Node's HTTP/2 server, which speaks first, behind `rpc.test` at this port.
fn serving_http2(port: u16) -> (World, Value) {
    let world = World::with_toolchains();
    world.baseline(json!({"environment": {"network_allow": ["rpc.test", "rpc.test:50051"]}, "policy": {}}));
    let server =
        "require('http2').createServer((_, reply) => reply.end('pong\\n')).listen(9500, '127.0.0.1')";
    world.serve(9500, std::process::Command::new("node").args(["-e", server]));
    (world, json!({"network": {"resolve": {format!("rpc.test:{port}"): "127.0.0.1:9500"}}}))
}

#[test]
fn plain_http2_passes_on_a_named_port_whichever_side_speaks_first() {
    let (world, spec) = serving_http2(50051);
    let script = r#"for n in $(seq 10); do curl -sp --http2-prior-knowledge http://rpc.test:50051/; done
        node -e "const session = require('http2').connect('http://rpc.test:50051');
                 session.request().on('close', () => session.close()).pipe(process.stdout)""#;
    let run = world.sh_with(spec, script).ok();
    assert_eq!((run.log(), run.fact("/network/contacts")), ("pong\n".repeat(11), &json!({"rpc.test": 11})));
}

#[test]
fn plain_http2_on_the_webs_port_is_refused_with_the_reason() {
    let (world, spec) = serving_http2(80);
    let script = "for n in 1 2 3; do curl -sp --http2-prior-knowledge http://rpc.test/ || echo failed; done";
    let run = world.sh_with(spec, script).ok();
    assert_eq!((run.log(), run.fact("/network/refused")), ("failed\n".repeat(3), &json!({"rpc.test": 3})));
    assert_has(&run.stderr, &["HTTP/2 without TLS"]);
}
