//! `network.credentials`: a token that the proxy adds, and that no sandbox sees.

use crate::harness::*;

const TOKEN: &str = "canary-token-1";
const MASKED: &str = "<Bearer **************>\n";

/// A world whose `docs.test` has a credential, with `more` laid over that entry.
fn with_credential(more: Value) -> (World, Value) {
    let world = World::with_toolchains();
    world
        .baseline(json!({"environment": {"network_allow": ["docs.test", "other.test"]}}))
        .write("token", TOKEN);
    let credential = merged(json!({"host": "docs.test", "value": {"file": "token"}}), more);
    let spec = merged(world.api(), json!({"network": {"credentials": [credential]}}));
    (world, spec)
}

#[test]
fn only_its_own_host_gets_a_credential() {
    let (world, spec) = with_credential(json!({}));
    let script = "curl -s -H 'Authorization: mine' https://docs.test/a; curl -sL 'https://docs.test/redirect?https://other.test/b'
        curl -s -H 'Host: other.test' https://docs.test/c; curl -s -H 'Host: docs.test' https://other.test/d
        curl -s http://docs.test/headers";
    let run = world.sh_with(spec, script).ok();
    let expected = format!(
        "docs.test GET /a Bearer {TOKEN}\ndocs.test GET /redirect?https://other.test/b Bearer {TOKEN}\n\
         other.test GET /b -\ndocs.test GET /d -\n"
    );
    assert_eq!(world.api_log(), expected);
    assert_has(&run.log(), &["named another host", "User-Agent: curl"]);
    assert_lacks(&run.log(), &["Authorization"]);
    assert_eq!(run.fact("/network/opened"), &json!(["docs.test"]));
}

#[test]
fn a_credential_goes_in_the_clear_only_where_the_spec_says_so() {
    let (world, spec) = with_credential(json!({"host": "http://docs.test"}));
    let run = world.sh_with(spec, "curl -s http://docs.test/headers; curl -sp http://docs.test/headers").ok();
    assert_eq!(run.log().matches("Authorization: Bearer **************\n").count(), 2, "{}", run.log());
}

#[test]
fn only_the_requests_in_allow_get_a_credential() {
    let (world, spec) = with_credential(json!({"allow": ["GET /v1/*"], "header": "X-Api-Key", "scheme": ""}));
    let script = "cd /tmp; curl -s --path-as-is https://docs.test/{v1/a,v2/a,v1/../v2/a}; curl -s -d x https://docs.test/v1/a";
    world.sh_with(spec, script).ok();
    let expected = format!(
        "docs.test GET /v1/a {TOKEN}\ndocs.test GET /v2/a -\ndocs.test GET /v1/../v2/a -\ndocs.test POST /v1/a -\n"
    );
    assert_eq!(world.api_log(), expected);
}

#[test]
fn a_credential_is_added_only_in_its_phases() {
    let sent = |more: Value| {
        let (world, spec) = with_credential(more);
        let allowed = json!({"network_allow": ["docs.test"]});
        world.baseline(
            json!({"environment": allowed, "test_command": "curl -s https://docs.test/verification"}),
        );
        let setup = json!({"environment": {"setup": "curl -s https://docs.test/setup", "setup_hosts": ["docs.test"]}});
        world.sh_with(merged(spec, setup), "curl -s https://docs.test/agent; echo 2 >a.txt").ok();
        world.api_log().lines().map(|line| line.ends_with(TOKEN)).collect::<Vec<_>>()
    };
    // Setup, the agent, and the tests with the change and without it.
    assert_eq!(sent(json!({})), [false, true, true, true]);
    assert_eq!(sent(json!({"phases": ["setup"]})), [true, false, false, false]);
}

#[test]
fn a_credential_grants_no_host() {
    let (world, spec) = with_credential(json!({"host": "cdn.test"}));
    let run = world.sh_with(spec, "curl -s https://cdn.test/ || true").ok();
    assert_eq!((run.fact("/network/refused"), world.api_log().as_str()), (&json!({"cdn.test": 1}), ""));
    assert_has(&run.stderr, &["the credential for cdn.test:443 is not used"]);
}

#[test]
fn an_echo_of_a_credential_is_masked() {
    let (world, spec) = with_credential(json!({}));
    for version in ["--http1.1", "--http2"] {
        // In capitals, since the log's own redaction would hide a leak.
        let script = format!(
            "get() {{ curl -sS {version} \"$@\" | tr a-z A-Z; }}
             get --compressed https://docs.test/echo{{,/bytes,/packed?gzip,/packed?deflate}}; get https://docs.test/echo/packed?gzip
             get -r 0-9 https://docs.test/echo/range; get https://docs.test/echo/packed?br; get -i --raw https://docs.test/echo/head"
        );
        let log = world.sh_with(spec.clone(), &script).ok().log();
        let bodies = MASKED.to_uppercase().repeat(5) + "WHOLE\n";
        assert_has(
            &log,
            &[&bodies, "CANNOT BE SEARCHED FOR ITS CREDENTIAL", "X-ECHO: BEARER **************"],
        );
        assert_lacks(&log, &["CANARY"]);
    }
}

#[test]
fn a_websocket_gets_a_credential_and_its_echo_is_masked() {
    let (world, spec) = with_credential(json!({}));
    world.outside(&format!("cp -r {} repo/ws", installed("node_modules/ws")));
    let script = r#"node -e 'const socket = new (require("./ws"))("wss://docs.test/socket");
        socket.on("open", () => socket.send("hi")).on("message", (text) => { console.log(`${text}`); socket.close(); })'"#;
    assert_eq!(world.sh_with(spec, script).ok().log(), format!("hi {MASKED}"));
    assert_has(&world.api_log(), &[TOKEN]);
}

#[test]
fn streams_and_large_bodies_pass_through_opened_tls() {
    let (world, spec) = with_credential(json!({}));
    for version in ["--http1.1", "--http2"] {
        let script = format!(
            "get() {{ curl -sS {version} \"$@\"; }}; get https://docs.test/zeros?20000000 | wc -c
             head -c 20000000 /dev/zero | get -T - https://docs.test/count
             get -N https://docs.test/events | {{ read line; echo $line; get https://docs.test/release; cat; }}"
        );
        assert_eq!(
            world.sh_with(spec.clone(), &script).ok().log(),
            "20000000\ngot 20000000\nfirst\nsecond\n"
        );
    }
}

#[test]
fn a_renewed_credential_is_read_again() {
    let (world, spec) = with_credential(json!({}));
    let script = "curl -s https://docs.test/echo; until curl -sf http://docs.test/renewed; do sleep 0.05; done; curl -s https://docs.test/echo";
    let mut running = world.start(merged(shell_agent(script), spec));
    running.wait_for("agent.log", MASKED);
    world.write("token", "canary-token-2").write("www/renewed", "");
    assert_eq!(running.wait().ok().log(), MASKED.repeat(2));
    assert_has(&world.api_log(), &[TOKEN, "canary-token-2"]);
}

#[test]
fn a_credential_that_cannot_work_is_refused_before_the_run() {
    let world = World::new();
    world.write("token", TOKEN).write("short", "abc").write("lines", "canary-1\ncanary-2");
    for (more, words) in [
        (json!({"host": "*.docs.test"}), "credentials[0].host"),
        (json!({"header": "Host"}), "credentials[0].header"),
        (json!({"allow": ["/v1"]}), "credentials[0].allow"),
        (json!({"phases": []}), "credentials[0].phases"),
        (json!({"phases": ["publish"]}), "publish"),
        (json!({"value": {"file": "missing"}}), "cannot read network.credentials[0].value"),
        (json!({"value": {"file": "short"}}), "under 8 bytes"),
        (json!({"value": {"file": "lines"}}), "line break"),
    ] {
        let credential = merged(json!({"host": "docs.test", "value": {"file": "token"}}), more);
        world.sh_with(json!({"network": {"credentials": [credential]}}), "true").refused_with(&[words]);
    }
}
