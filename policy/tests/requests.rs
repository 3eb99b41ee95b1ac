//! `network_rules`.
#![cfg(test)]

use jern_policy::{Document, Kind, Policy, Request, RequestPattern, Sources};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn document(kind: Kind, environment: Value) -> Result<Document, String> {
    let text = json!({"environment": environment}).to_string();
    Document::parse(kind, &format!("{kind:?}"), text.as_bytes()).map_err(|fault| fault.to_string())
}

fn baseline(environment: Value) -> Result<Policy, String> {
    let baseline = Some(document(Kind::Baseline, environment)?);
    Sources { baseline, ..Sources::default() }.pin().map_err(|fault| fault.to_string())
}

fn matches(rule: &str, request: &str) -> bool {
    let (method, target) = request.split_once(' ').unwrap();
    RequestPattern::try_from(rule.to_owned()).unwrap().matches(&Request::new(method, target))
}

fn allows(policy: &Policy, host: &str, port: u16, path: &str) -> bool {
    policy.request(&host.parse().unwrap(), port, &Request::new("GET", path)).is_ok()
}

#[test]
fn a_rule_matches_its_method_and_path() {
    for (rule, request) in [
        ("GET /v1/items/*", "GET /v1/items/"),
        ("GET /v1/items/*", "HEAD /v1/items/a/b?c=../d"),
        ("GET /v1/items/*", "GET /v1/%69tems/a%2Fb//c;d%20e%25"),
        ("* /a/*/c/*.txt", "DELETE /a/b/b/c/d.txt"),
        ("GET /@corp/*", "GET /@corp%2fname"),
        ("GET /@corp%2f*", "GET /%40corp%2Fname"),
        ("GET /projects/a%2fb/*", "GET /projects/a%2Fb/issues"),
        ("GET /café", "GET /caf%C3%A9"),
        ("GET *", "GET /compare/a...b"),
    ] {
        assert!(matches(rule, request), "{rule}: {request}");
    }
}

#[test]
fn a_rule_matches_nothing_that_a_server_could_read_otherwise() {
    for (rule, request) in [
        ("HEAD /a", "GET /a"),
        ("GET /a", "get /a"),
        ("GET /a", "GET /a/"),
        ("GET /a*a", "GET /a"),
        ("GET /a/*.txt", "GET /a/key?.txt"),
        ("GET /a/*.txt", "GET /a/key;.txt"),
        ("GET /a/*.txt", "GET /a/key;%2f.txt"),
        ("GET /a/*.txt", "GET /a/key%3f.txt"),
        ("GET /a/*.txt", "GET /a/key%00.txt"),
        ("GET /a/*/open", "GET /a//open"),
        ("GET /*/open", "GET //a/open"),
        ("GET /a/*", "GET /a%2fb"),
        ("GET /a/*", "GET /a/%c0%ae%c0%ae/b"),
        ("GET /a/*", "GET /a/%u002e%u002e/b"),
        ("GET /a/*", "GET /a/..%20/b"),
        ("GET /@corp/*", "GET /@corp%2f..%2fother"),
        ("GET /projects/a%2fb/*", "GET /projects/a/b/issues"),
        ("* *", "OPTIONS *"),
    ] {
        assert!(!matches(rule, request), "{rule}: {request}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_spelling_of_a_parent_segment_is_matched(
        slash in r"/|//|\\|%2f|%5C|%252F", dots in r"(\.|%2e|%2E|%252e|%25%32%65){2}", end in r"(;a|%3ba|%20)?(/b|%2fb|\\b|)",
    ) {
        let request = format!("GET /a/x{slash}{dots}{end}");
        prop_assert!(!matches("GET /a/*", &request));
    }
}

#[test]
fn every_source_has_to_allow_a_request() {
    let rules = |paths: Value| json!({"network_rules": {"api.test": paths}});
    let mut operators = rules(json!(["GET /a/*", "GET /b/*", "GET /c/*"]));
    operators["network_allow"] = json!(["api.test"]);
    let sources = Sources {
        operator: document(Kind::Baseline, operators).ok(),
        baseline: document(Kind::Baseline, rules(json!(["GET /a/*", "GET /b/*", "GET /d/*"]))).ok(),
        jern_json: document(Kind::JernJson, rules(json!(["GET /a/*", "GET /c/*", "GET /d/*"]))).ok(),
        ..Sources::default()
    };
    let policy = sources.pin().unwrap();
    assert_eq!(
        ["/a/1", "/b/1", "/c/1", "/d/1"].map(|path| allows(&policy, "api.test", 443, path)),
        [true, false, false, false]
    );
}

#[test]
fn a_key_holds_on_every_port_unless_it_names_one() {
    let rules = json!({"*.api.test": ["GET /a*"], "x.api.test:8443": ["GET /ab"]});
    let policy =
        baseline(json!({"network_allow": ["x.api.test", "x.api.test:8443"], "network_rules": rules}))
            .unwrap();
    let asked = [(443, "/a"), (443, "/b"), (8443, "/a"), (8443, "/ab")];
    assert_eq!(
        asked.map(|(port, path)| allows(&policy, "x.api.test", port, path)),
        [true, false, false, true]
    );
}

#[test]
fn a_rule_that_could_match_nothing_is_an_error() {
    let bad_rules = [
        "",
        "/a",
        "get /a",
        "GTE /a",
        "CONNECT /a",
        "GET a",
        "GET /a?b=c",
        "GET /a/../b",
        "GET https://api.test/a",
        "GET /%zz",
    ];
    let mut cases: Vec<_> = bad_rules.map(|rule| json!({"api.test": [rule]})).into();
    cases.extend(["apj.test", "api.test:81", "https://api.test"].map(|host| json!({host: ["GET /*"]})));
    cases.push(json!({"api.test": []}));
    for rules in cases {
        let fault = baseline(json!({"network_allow": ["api.test"], "network_rules": rules})).unwrap_err();
        assert!(fault.contains("network_rules") && fault.contains("could match nothing"), "{fault}");
    }
}

#[test]
fn a_misspelt_key_is_an_error() {
    let fault = baseline(json!({"network_allow": ["api.test"], "network_rule": {"api.test": ["GET /*"]}}))
        .unwrap_err();
    assert!(fault.contains("did you mean \"network_rules\""), "{fault}");
}

#[test]
fn rules_change_no_digest() {
    let without = baseline(json!({"network_allow": ["api.test"]})).unwrap();
    let with =
        baseline(json!({"network_allow": ["api.test"], "network_rules": {"api.test": ["GET /*"]}})).unwrap();
    assert_eq!(without.pinned().digest, with.pinned().digest);
}
