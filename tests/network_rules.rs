//! `network_rules`, and the opened TLS that they need.

use crate::harness::*;

const NO_PROXY: &str = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY";
const STATUS: &str = "status() { curl -s -o /dev/null -w '%{http_code} ' --path-as-is \"$@\"; }";

/// `docs.test` is held to `rules`, and `other.test` to none.
fn ruled(rules: Value) -> World {
    let world = World::with_toolchains();
    let allowed = ["docs.test", "other.test"];
    world.baseline(json!({"environment": {"network_allow": allowed, "network_rules": {"docs.test": rules}}}));
    world
}

#[test]
fn only_a_request_that_a_rule_matches_reaches_the_host() {
    let world = ruled(json!(["GET /hello", "POST /v1/*"]));
    let spec = world.origin();
    for preamble in [":", NO_PROXY] {
        for options in ["https://docs.test", "http://docs.test", "-p http://docs.test"] {
            let script = format!(
                "{preamble}; {STATUS}; status {options}/hello?a=b; status -I {options}/hello; status -d x {options}/v1/a
                 status {options}/v1/a; status -X DELETE {options}/hello; curl -s {options}/hello {options}/secret"
            );
            let run = world.write("origin.log", "").sh_with(spec.clone(), &script).ok();
            let refusal = "GET /secret is outside network_rules for docs.test (GET /hello, POST /v1/*) in .jern/baseline.json";
            assert_has(&run.log(), &["200 200 200 403 403 hello\n", refusal]);
            assert_eq!(run.fact("/network/refused"), &json!({"docs.test": 3}), "{options}");
            assert_eq!(world.origin_log().lines().count(), 4, "{options}");
        }
    }
}

#[test]
fn no_spelling_of_a_request_gets_round_a_rule() {
    let world = ruled(json!(["GET /v1/items/*"]));
    let ways = [
        "../admin",
        "%2e%2E/admin",
        "..%2fadmin",
        "..;/admin",
        "..%5cadmin",
        "%252e%252e/admin",
        "/../admin",
    ];
    let mut script = format!("{STATUS}\n");
    for way in ways {
        script += &format!("status 'https://docs.test/v1/items/{way}'\n");
    }
    script += "status -H 'X-HTTP-Method-Override: DELETE' https://docs.test/v1/items/1
               status -H 'Host: other.test' https://docs.test/v1/items/1; status https://docs.test/v1/items/1";
    let run = world.sh_with(world.api(), &script).ok();
    assert_eq!(run.log(), "403 ".repeat(ways.len() + 2) + "200 ");
    assert_eq!(world.api_log(), "docs.test GET /v1/items/1 -\n");
}

#[test]
fn the_body_of_a_get_is_never_taken_for_a_request() {
    let world = ruled(json!(["GET /hello"]));
    let script = r"printf 'GET /secret HTTP/1.1\r\nHost: docs.test\r\n\r\n' >/tmp/body
        curl -s -X GET --data-binary @/tmp/body https://docs.test/hello --next -s https://docs.test/hello";
    assert_eq!(world.sh_with(world.origin(), script).ok().log(), "hello\nhello\n");
    assert_lacks(&world.origin_log(), &["/secret"]);
}

#[test]
fn only_a_host_with_rules_is_opened() {
    let world = ruled(json!(["GET /*"]));
    let spec = world.origin();
    let issuer = |host| format!("curl -sv https://{host}/hello 2>&1 | grep issuer:");
    let closed = world.sh_with(spec.clone(), &issuer("other.test")).ok();
    assert_has(&closed.log(), &["test authority"]);
    assert_eq!(closed.fact("/network").get("opened"), None);

    let opened = world.sh_with(spec, &issuer("docs.test")).ok();
    assert_has(&opened.log(), &["jern-runner"]);
    assert_eq!(opened.fact("/network/opened"), &json!(["docs.test"]));
    assert_has(&opened.file("receipt.md"), &["TLS opened: docs.test"]);
    world.cli(&["evidence", "verify", &opened.out.to_string_lossy()]).ok();
}

#[test]
fn each_attempt_has_an_authority_of_its_own_whose_key_is_in_no_file() {
    World::as_each_user(|world| {
        let rules = json!({"network_allow": ["docs.test"], "network_rules": {"docs.test": ["GET /*"]}});
        let spec = world.baseline(json!({"environment": rules})).origin();
        let script = "curl -s https://docs.test/hello; grep -rl 'PRIVATE KEY' /sandbox/etc ~ || tail -4 $SSL_CERT_FILE";
        let logs = [(); 2].map(|()| world.sh_with(spec.clone(), script).ok().log());
        assert_has(&logs[0], &["hello\n", "END CERTIFICATE"]);
        assert_ne!(logs[0], logs[1]);
    });
}

#[test]
fn an_origin_with_a_bad_certificate_gets_no_request() {
    let world = ruled(json!(["GET /*"]));
    let spec = world.origin();
    world.env.borrow_mut().retain(|(_, value)| !value.ends_with("ca.pem"));
    let run = world.sh_with(spec, "curl -sk https://docs.test/hello").ok();
    assert_has(&run.log(), &["TLS with docs.test failed", "UnknownIssuer"]);
    assert_eq!((run.fact("/network/failed"), world.origin_log().as_str()), (&json!({"docs.test": 1}), ""));
}

#[test]
fn common_clients_trust_the_authority() {
    let world = ruled(json!(["GET /*"]));
    let spec = world.origin();
    world.commit().outside("git clone -q --bare repo www/r.git; git -C www/r.git update-server-info");
    let config = r#"{"dl": "https://docs.test/crates"}"#;
    let entry = json!({"name": "wave", "vers": "1.0.0", "deps": [], "cksum": "0".repeat(64), "features": {}});
    world.write("www/index/config.json", config).write("www/index/wa/ve/wave", entry.to_string());
    world.write(
        "repo/Get.java",
        r#"class Get { public static void main(String[] a) throws Exception {
           java.net.URI.create("https://docs.test/hello").toURL().openStream().transferTo(System.out); } }"#,
    );
    let script = r#"curl -s https://docs.test/hello; env -i curl -s https://docs.test/hello
        python3 -c 'import ssl, urllib.request as r; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(r.urlopen("https://docs.test/hello", context=c).read().decode(), end="")'
        node -e 'fetch("https://docs.test/hello").then(r => r.text()).then(t => process.stdout.write(t))'
        java Get.java 2>/dev/null
        git clone -q https://docs.test/r.git /tmp/r; cat /tmp/r/a.txt
        cd /tmp; cargo new -q app; cd app; echo 'wave = { version = "1", registry = "own" }' >>Cargo.toml
        CARGO_REGISTRIES_OWN_INDEX=sparse+https://docs.test/index/ cargo generate-lockfile -q; grep -c '^name = "wave"' Cargo.lock"#;
    assert_eq!(world.sh_with(spec, script).ok().log(), "hello\n".repeat(5) + "one\n1\n");
}

#[test]
fn the_browser_and_fetch_page_are_held_to_the_rules() {
    let world = ruled(json!(["GET /hello", "GET /redirect", "GET /favicon.ico"]));
    let mut baseline: Value = serde_json::from_str(&world.outside("cat repo/.jern/baseline.json")).unwrap();
    baseline["policy"] = json!({"allow": ["mcp__jern__browser_*", "mcp__jern__fetch_page"]});
    let calls = json!([
        ["browser_open", {"url": "https://docs.test/hello"}],
        ["browser_open", {"url": "https://docs.test/secret"}],
        ["fetch_page", {"url": "https://docs.test/hello"}],
        ["fetch_page", {"url": "https://docs.test/redirect?/secret"}],
    ]);
    let replies = world.baseline(baseline).calls(world.api(), calls).ok().replies();
    for (reply, expected) in
        replies.iter().zip(["hello over HTTP/2", "outside network_rules", "hello", "outside network_rules"])
    {
        assert_has(reply, &[expected]);
    }
    assert_lacks(&world.api_log(), &["GET /secret"]);
}

#[test]
fn a_projects_own_playwright_trusts_the_authority() {
    let world = ruled(json!(["GET /*"]));
    let spec = world.api();
    world.outside(&format!(
        "mkdir repo/node_modules; cp -r {} repo/node_modules",
        installed("node_modules/playwright-core")
    ));
    let script = r#"node -e 'require("playwright-core").chromium.launch().then(async (browser) => {
        const page = await browser.newPage(); await page.goto("https://docs.test/hello");
        console.log(await page.innerText("body")); await browser.close(); })'"#;
    assert_has(&world.sh_with(spec, script).ok().log(), &["hello over HTTP/2"]);
}

#[test]
fn a_client_that_refuses_the_authority_is_counted_with_the_reason() {
    let world = ruled(json!(["GET /*"]));
    let spec = world.origin();
    world.outside("cp ca.pem repo/");
    let run = world
        .sh_with(spec, "curl -s --cacert ca.pem https://docs.test/hello || curl -s https://docs.test/hello")
        .ok();
    assert_eq!(run.fact("/network/refused"), &json!({"docs.test": 1}));
    assert_has(&run.stderr, &["a client refused the proxy's certificate"]);
}

#[test]
fn a_client_that_speaks_only_http2_is_served_by_any_origin() {
    let script = r#"node -e 'const client = require("http2").connect("https://docs.test");
        const get = (path) => new Promise((done) => client.request({":path": path}).on("response", (head) => done(head[":status"])).resume());
        Promise.all(["/hello", "/secret", "/hello"].map(get)).then((all) => { console.log(all.join()); client.close(); })'"#;
    for serve in [World::origin, World::api] {
        let world = ruled(json!(["GET /hello"]));
        assert_eq!(world.sh_with(serve(&world), script).ok().log(), "200,403,200\n");
    }
}

#[test]
fn a_reply_that_ends_with_its_connection_arrives_whole() {
    let world = ruled(json!(["GET /*"]));
    assert_eq!(world.sh_with(world.origin(), "curl -sS https://docs.test/until-close").ok().log(), "zz");
}

#[test]
fn a_host_with_rules_takes_no_other_protocol() {
    let world = World::new();
    let spec = world.origin();
    let greeting = "exec 3<>/dev/tcp/raw.test/7000; head -1 <&3 || true";
    world.baseline(json!({"environment": {"network_allow": ["raw.test:7000"]}}));
    assert_eq!(world.sh_with(spec.clone(), greeting).ok().log(), "hi\n");

    world.baseline(json!({"environment": {"network_allow": ["raw.test:7000"], "network_rules": {"raw.test": ["GET /*"]}}}));
    let run = world.sh_with(spec, greeting).ok();
    assert_lacks(&run.log(), &["hi\n"]);
    assert_eq!(run.fact("/network/refused"), &json!({"raw.test": 1}));
}

#[test]
fn policy_show_and_check_cover_rules() {
    let world = ruled(json!(["GET /v1/*"]));
    assert_has(
        &world.cli(&["policy", "show", "repo"]).ok().stdout,
        &["network_rules, from", "docs.test: GET /v1/*"],
    );
    let check = |flag, question| world.cli(&["policy", "check", "repo", flag, question]);
    check("--request", "GET https://docs.test/v1/a?b").ok();
    check("--host", "docs.test").ok();
    check("--host", "https://docs.test/v2").exits(1);
    check("--request", "GET https://cdn.test/v1/a").exits(1);
    assert_has(&check("--request", "GET https://docs.test/v2/../v1/a").exits(1).stdout, &["dot segment"]);
    assert_has(&check("--request", "PUT https://docs.test/v1/a").exits(1).stdout, &["network_rules"]);
    check("--request", "docs.test").refused_with(&["--request"]);
}
