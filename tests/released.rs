//! What release c073fba wrote into `fixtures/*-v1`. Every later release opens all of it, so it is never rewritten.

use std::fs::{self, File};

use jern_cache::{Root, Roots};
use jern_evidence::{Event, Folder, Receipt};

use crate::harness::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");
const CACHE_KEY: &str = "c5fa8eb2bcd966bb422a18d6df2db9d08c7ac9c1dd51edbba8d0d4a69fe7d08f";
const STORED_RUN: &str = "run_d12c2b74b7590659ba3b0798cd9c2232";
const PURGED_RUN: &str = "run_5115e981576e40dfe3aca34cc82f80c5";

/// Copies a fixture into the world, since opening it may write to it. Returns the copy's URL.
fn copy(world: &World, fixture: &str) -> String {
    world.outside(&format!("cp -r '{FIXTURES}/{fixture}' . && chmod -R u+w {fixture}"));
    format!("file://{}", world.at(fixture))
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn a_released_cache_entry_restores_every_kind_of_item() {
    let world = World::new();
    world.outside("mkdir w h");
    let roots = Roots {
        workspace: Root { path: world.path("w"), seen_at: jern_sandbox::WORKSPACE },
        home: Root { path: world.path("h"), seen_at: jern_sandbox::HOME },
        owner: None,
        tools: vec![("python3".to_owned(), fs::canonicalize("/usr/bin/python3").unwrap())],
    };
    let entry = File::open(format!("{FIXTURES}/cache-v1/v1/{CACHE_KEY}.tar.zst")).unwrap();
    assert_eq!(jern_cache::restore(&roots, CACHE_KEY, entry, |_, _| {}).unwrap(), 14);

    let listing = world.outside("find h w -mindepth 1 -printf '%p %y %m %Ts\\n' | LC_ALL=C sort");
    let expected = [
        "h/.venv d 755",
        "h/.venv/bin d 755",
        "h/.venv/bin/python3 l 777",
        "h/.venv/note f 644",
        "w/deps d 755",
        "w/deps/bin d 755",
        "w/deps/bin/greet f 755",
        "w/deps/empty f 644",
        "w/deps/link l 777",
        "w/deps/sealed d 555",
        "w/deps/sealed/data f 644",
        "w/deps/twin f 755",
    ];
    assert_eq!(listing, expected.map(|item| format!("{item} 1700000000\n")).concat());
    world.outside("[ w/deps/twin -ef w/deps/bin/greet ]; [ h/.venv/bin/python3 -ef /usr/bin/python3 ]");
    let contents = world.outside("cat w/deps/{link,empty,sealed/data} h/.venv/note");
    assert_eq!(contents, "#!/bin/sh\necho hello\ndata\nkept\n");
}

#[test]
fn a_released_cache_is_listed() {
    let world = World::new();
    let listing = world.cli(&["cache", "list", "--url", &copy(&world, "cache-v1")]).ok().stdout;
    assert_has(&listing, &[CACHE_KEY, "1 archive,"]);
}

#[test]
fn a_run_in_a_released_store_is_fetched_whole() {
    let world = World::new();
    let url = copy(&world, "store-v1");
    let identity = format!("{FIXTURES}/store-v1.identity");
    assert_has(&world.cli(&["evidence", "list", &url, "--identity", &identity]).ok().stdout, &["success"]);
    world.cli(&["evidence", "fetch", &url, STORED_RUN, "--identity", &identity, "--out", "fetched"]).ok();

    let verified = Folder::at(world.path("fetched")).verify().unwrap();
    assert_eq!((verified.receipt.evidence.len(), verified.absent.len()), (6, 0));
    assert_has(&read(&world.at(&format!("store-v1/{STORED_RUN}/claim.json"))), &[&verified.receipt.digest()]);
}

#[test]
fn a_released_claim_admits_its_own_run_again() {
    let world = World::new();
    let url = copy(&world, "store-v1");
    let identity = format!("{FIXTURES}/store-v1.identity");
    world.cli(&["evidence", "fetch", &url, STORED_RUN, "--identity", &identity, "--out", "fetched"]).ok();
    let recipient = world.outside(&format!("age-keygen -y '{identity}'"));
    world.write("spec.json", json!({"evidence": {"url": url, "recipients": [recipient.trim()]}}).to_string());
    world.cli(&["evidence", "upload", "fetched", "--spec", "spec.json"]).ok();

    world.outside(&format!("sed -i 's/c0a0/0000/' store-v1/{STORED_RUN}/claim.json"));
    let refused = world.cli(&["evidence", "upload", "fetched", "--spec", "spec.json"]).exits(1);
    assert_has(&refused.stderr, &["written once"]);
}

#[test]
fn released_audit_records_are_exported_whole() {
    let world = World::new();
    let url = copy(&world, "store-v1");
    let stored = world.outside("for record in store-v1/audit/*; do cat $record; echo; done");
    assert_eq!(world.cli(&["evidence", "audit", &url]).ok().stdout, stored);
    assert_has(
        &world.cli(&["evidence", "audit", &url, "--format", "csv"]).ok().stdout,
        &[
            &format!(r#""upload","{PURGED_RUN}","operator","unchanged",0,0"#),
            &format!(r#""purge","{PURGED_RUN}","operator",,,"#),
            &format!(r#""upload","{STORED_RUN}","operator","success",0,0"#),
            &format!(r#""fetch","{STORED_RUN}","operator",,,"#),
        ],
    );
}

#[test]
fn every_event_of_a_released_trace_is_known() {
    let mut events = Vec::new();
    Folder::at(format!("{FIXTURES}/evidence-v1")).read_trace(|line| events.push(line.event)).unwrap();
    assert_eq!(events.len(), 53);
    assert!(!events.iter().any(|event| matches!(event, Event::Unknown)));
}

#[test]
fn a_released_trace_derives_the_stored_receipt_in_both_forms() {
    let receipt = Receipt::derive(&Folder::at(format!("{FIXTURES}/evidence-v1"))).unwrap();
    assert_eq!(receipt.to_json(), read(&format!("{FIXTURES}/evidence-v1/receipt.json")));
    assert_eq!(receipt.to_markdown(), read(&format!("{FIXTURES}/evidence-v1/receipt.md")));
}

#[test]
fn a_released_receipt_loses_nothing_when_it_is_parsed() {
    let stored = read(&format!("{FIXTURES}/evidence-v1/receipt.json"));
    assert_eq!(serde_json::from_str::<Receipt>(&stored).unwrap().to_json(), stored);
}

#[test]
fn the_report_of_released_evidence_shows_its_change_with_every_screenshot() {
    let world = World::new();
    copy(&world, "evidence-v1");
    world.cli(&["evidence", "report", "evidence-v1"]).ok();
    let report = read(&world.at("evidence-v1/report.html"));
    assert_has(&report, &["(fahrenheit - 32) *"]);
    assert_eq!(report.matches("data:image/jpeg").count(), 3);
}

#[test]
fn every_released_tool_takes_its_released_arguments() {
    let world = World::new();
    let script = r#"echo '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' | jern-runner mcp"#;
    let log = world.sh_with(json!({"policy": {"browser": true}}), script).ok().log();
    let answer: Value = serde_json::from_str(&log).unwrap();
    let listed = answer["result"]["tools"].as_array().unwrap();

    for released in serde_json::from_str::<Vec<Value>>(&read(&format!("{FIXTURES}/tools-v1.json"))).unwrap() {
        let name = &released["name"];
        let then = &released["inputSchema"];
        let now = &listed.iter().find(|tool| tool["name"] == *name).expect("a tool is gone")["inputSchema"];
        for (argument, schema) in then["properties"].as_object().unwrap() {
            assert_eq!(now["properties"][argument]["type"], schema["type"], "{argument} of {name}");
        }
        for argument in now["required"].as_array().into_iter().flatten() {
            let was_required = then["required"].as_array().is_some_and(|list| list.contains(argument));
            assert!(was_required, "{name} now needs {argument}");
        }
    }
}
