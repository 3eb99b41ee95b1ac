//! What a trace's events come to in the receipt, and what verifying a folder finds.
#![cfg(test)]

use jern_evidence::{Detail, Event, Folder, Receipt, Redactor};
use serde_json::{Value, json};
use tempfile::TempDir;

fn started() -> Value {
    json!({
        "event": "run-started", "schema_version": 1, "run_id": "run_1", "agent": "claude", "sandbox": "external",
        "cloud": {"run_id": "run_1", "token_cap": 1000}, "runner": "0", "repository": "/r", "agent_is_ungated": false,
        "policy": [{"source": "baseline", "path": "b.json", "digest": "d", "file_sha256": "f", "protected": true, "text": ""}],
        "network_allow": ["*", "a.test"], "services": ["redis:7"],
        "machine": {"name": "small", "vcpus": 2, "memory_mb": 2048, "usd_per_hour": 0.5},
    })
}

fn finished(outcome: &str) -> Value {
    json!({"event": "run-finished", "status": "ok", "outcome": outcome, "duration_ms": 90_000})
}

fn trace(events: &[Value]) -> (TempDir, Folder) {
    let place = tempfile::tempdir().unwrap();
    let (folder, trace) = Folder::claim(place.path(), Redactor::default().into()).unwrap();
    for event in [&[started()], events].concat() {
        assert!(match serde_json::from_value(event.clone()).unwrap() {
            Event::Unknown => trace.record_detail(&serde_json::from_value::<Detail>(event).unwrap()),
            known => trace.record(&known),
        });
    }
    trace.close().unwrap();
    (place, folder)
}

struct Derived {
    json: Value,
    table: String,
}

fn derive(events: &[Value]) -> Derived {
    let receipt = Receipt::derive(&trace(events).1).unwrap();
    Derived { json: serde_json::from_str(&receipt.to_json()).unwrap(), table: receipt.to_terminal(None) }
}

impl Derived {
    fn row(&self, label: &str) -> &str {
        self.table.lines().find_map(|line| line.strip_prefix(&format!("{label}  "))).unwrap().trim()
    }
}

#[test]
fn a_trace_without_an_end_claims_no_outcome() {
    let cut = derive(&[]);
    assert_eq!(cut.row("Outcome"), "abandoned: the trace ends before the attempt did");
    assert_eq!([cut.row("Sandbox"), cut.row("Verification")], ["none was started", "not run"]);
    assert_eq!(
        [cut.row("Tokens"), cut.row("Estimated spend"), cut.row("Browser")],
        ["none", "none", "no page opened"]
    );
    assert_eq!(cut.row("Model"), "no model call went through the runner");
}

#[test]
fn a_success_says_what_was_checked() {
    let verified = |status, passed| json!({"event": "verification", "status": status, "checks": [{"name": "t", "passed": passed}]});
    let pushed = json!({"event": "pushed", "branch": "b", "commit": "c"});
    assert_eq!(derive(&[finished("success")]).row("Outcome"), "success, but nothing was checked");
    let failed = derive(&[verified("failed", false), finished("success")]);
    assert_eq!(
        [failed.row("Outcome"), failed.row("Verification")],
        ["success, but the inferred tests failed", "failed: t"]
    );
    let passed = derive(&[verified("passed", true), pushed, finished("success")]);
    assert_eq!([passed.row("Outcome"), passed.row("Verification")], ["success; pushed c to b", "passed: t"]);
}

#[test]
fn every_decision_but_allow_counts_as_denied() {
    let decided =
        |decision| json!({"event": "policy-decision", "id": 1, "call": "c", "decision": decision, "by": "b"});
    let derived = derive(&["allow", "allow", "no", "", "Allow"].map(decided));
    assert_eq!(derived.row("Policy"), "b.json (baseline), digest d; 2 decisions allowed, 3 denied");
}

#[test]
fn the_last_checkpoint_is_the_change() {
    let limits = json!({"event": "policy-limits", "max_files_edited": 5, "max_lines_changed": 9, "protected_paths": ["p"]});
    let checkpoint = |path| json!({"event": "checkpoint", "changed": [{"path": path, "added": 2, "removed": 3}], "left_out": [{"path": "x", "why": "w"}]});
    assert_eq!(
        derive(&[limits, checkpoint("early"), checkpoint("late")]).row("Files touched"),
        "late +2 −3; 1 of at most 5 files, 5 of at most 9 lines changed, protected: p; left out: x"
    );
}

fn sandbox(phase: &str, uid: u32) -> Value {
    let bound = json!({"limit": 1, "by": "watchdog"});
    json!({"event": "sandbox-started", "phase": phase, "held": {
        "namespaces": ["net"], "uid": uid, "rootless": false, "seccomp": true, "pids": bound, "memory_mb": bound, "scratch_mb": bound,
    }})
}

fn sealed(peak: u64) -> Value {
    json!({"event": "sandbox-sealed", "phase": "agent", "cpu_ms": 1500, "peak_memory_mb": peak, "bounds_hit": ["pids"]})
}

#[test]
fn an_attempt_is_sealed_only_if_every_sandbox_is() {
    let mut events = vec![sandbox("agent", 7), sealed(1), sandbox("verification", 8)];
    let open = derive(&events);
    assert!(open.row("Sandbox").ends_with("bound hit: pids; NOT confirmed sealed"));
    for part in ["uid 7,", "NO Landlock", "no hard bound"] {
        assert!(open.row("Sandbox").contains(part), "{part}");
    }
    events.push(sealed(1));
    assert!(derive(&events).row("Sandbox").ends_with("bound hit: pids; sealed"));
}

#[test]
fn processor_time_adds_up_while_memory_has_a_peak() {
    let derived = derive(&[sealed(30), sealed(20), finished("unchanged")]);
    assert_eq!(derived.json["machine"]["cost_usd"], 0.0125);
    assert!(
        derived
            .row("Machine")
            .starts_with("small, 2 vCPU, 2 GB; 90.0 s wall, 3.0 s CPU, 30 MB at the peak; $0.01")
    );
}

fn model_call(status: u16, usage: Value) -> [Value; 2] {
    let price = json!({"input": 1000, "output": 2000, "cache_read": 100});
    [
        json!({"event": "llm-call", "id": 1, "route": "/", "request": {}}),
        json!({"event": "llm-response", "id": 1, "model": "m", "status": status, "complete": true, "price": price,
               "response": {"usage": usage, "body": ""}}),
    ]
}

fn metered_call() -> [Value; 2] {
    let usage = json!({
        "input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300, "output_tokens": 4000, "counted": 7,
    });
    model_call(200, usage)
}

#[test]
fn each_kind_of_token_has_its_own_price() {
    let derived = derive(&[metered_call(), metered_call()].concat());
    assert_eq!(
        [derived.row("Model"), derived.row("Tokens")],
        ["m, 2 calls", "642 in, 8,000 out; 14 of at most 1,000 counted"]
    );
    assert_eq!(derived.json["spend_usd"], 16.606);
    assert_eq!(derived.row("Estimated spend"), "$16.61 at list prices");
}

#[test]
fn a_call_without_usage_makes_the_spend_unknown_unless_it_was_refused() {
    let refused = derive(&[metered_call(), model_call(300, Value::Null)].concat());
    assert_eq!([&refused.json["spend_usd"], &refused.json["model"]["unmetered"]], [&json!(8.303), &json!(0)]);

    let [unanswered, _] = metered_call();
    for (events, incomplete) in [(model_call(299, Value::Null).to_vec(), 0), (vec![unanswered], 1)] {
        let derived = derive(&events);
        assert_eq!(derived.row("Estimated spend"), "unknown");
        assert!(derived.row("Tokens").ends_with("; unknown for 1 call"));
        assert_eq!(derived.json["model"]["incomplete"], incomplete);
    }
}

#[test]
fn traffic_is_counted_under_its_own_phase() {
    for (phase, section) in [("setup", "setup"), ("agent", "network"), ("verification", "verification")] {
        let derived = derive(&[
            json!({"event": "network-contact", "phase": phase, "id": 1, "host": "a", "port": 1, "via": "http"}),
            json!({"event": "network-refused", "phase": phase, "host": "b", "count": 2}),
            json!({"event": "network-failed", "phase": phase, "host": "c", "count": 3}),
            json!({"event": "network-closed", "phase": phase, "id": 1, "sent": 4, "received": 5}),
        ]);
        let facts = ["contacts", "refused", "failed", "sent_bytes", "received_bytes"]
            .map(|key| &derived.json[section][key]);
        assert_eq!(json!(facts), json!([{"a": 1}, {"b": 2}, {"c": 3}, 4, 5]));
        let agents = if phase == "agent" {
            "contacts: a ×1; refused: b ×2; not reached: c ×3"
        } else {
            "no contacts"
        };
        assert_eq!(derived.row("Network"), format!("allowed: any public host, a.test; {agents}"));
    }
}

#[test]
fn a_flood_of_hosts_is_still_counted_exactly() {
    let refused = |host: u32| json!({"event": "network-refused", "phase": "agent", "host": host.to_string(), "count": 1});
    let derived = derive(&(0..600).chain([0]).map(refused).collect::<Vec<_>>());
    assert_eq!(
        [&derived.json["network"]["refused"]["0"], &derived.json["network"]["refused"]["(other hosts)"]],
        [2, 100]
    );
}

#[test]
fn the_agents_pages_are_counted_apart_from_a_checks() {
    let browse = |phase, pages| {
        [
            json!({"event": "browser-page", "phase": phase, "url": "u", "host": phase}),
            json!({"event": "browser-screenshot", "phase": phase, "file": "f", "url": "u", "title": "t"}),
            json!({"event": "browser-counts", "phase": phase, "pages": pages, "console_errors": 3, "failed_requests": 4}),
        ]
    };
    let verified =
        json!({"event": "verification", "status": "passed", "checks": [{"name": "c", "passed": true}]});
    let derived = derive(
        &[&browse("agent", 1)[..], &browse("verification", 2), &[verified], &browse("verification", 9)]
            .concat(),
    );
    assert_eq!(
        derived.row("Browser"),
        "1 page on agent; 1 screenshot kept as evidence; 3 console errors, 4 failed requests"
    );
    assert_eq!(derived.row("Verification"), "passed: c; 2 pages, 1 screenshot");
}

#[test]
fn a_note_stands_once_in_its_own_row() {
    let note = |about| json!({"event": "note", "about": about, "text": format!("of {about}")});
    let derived = derive(&["setup", "repository", "verification", "setup"].map(note));
    let notes = ["setup", "files", "verification"].map(|section| &derived.json[section]["notes"]);
    assert_eq!(json!(notes), json!([["of setup"], ["of repository"], ["of verification"]]));
}

#[test]
fn a_service_is_named_with_what_served_it() {
    let derived = derive(&[json!({"event": "service-started", "name": "redis:7", "runs": "a sidecar"})]);
    assert_eq!(derived.row("Services"), "declared: redis:7; started: redis:7 (a sidecar)");
}

#[test]
fn verifying_names_whatever_was_changed_removed_or_added() {
    let pinned = json!({"event": "evidence", "files": {Folder::PATCH: jern_evidence::sha256("patch")}});
    let whole = || {
        let (place, folder) = trace(&[pinned.clone(), finished("success")]);
        folder.write(Folder::PATCH, "patch").unwrap();
        folder.write(Folder::RECEIPT, Receipt::derive(&folder).unwrap().to_json()).unwrap();
        folder.verify().unwrap();
        (place, folder)
    };
    let edited = |folder: &Folder, name| {
        String::from_utf8(folder.read(name, 1 << 20).unwrap()).unwrap().replace("success", "failure")
    };
    for (name, expected) in [
        (Folder::PATCH, "changes.patch: it was removed"),
        (Folder::LEFT_OUT_PATCH, "left-out.patch: it was added"),
        (Folder::RECEIPT, "receipt.json: line 4 is not what the trace gives"),
        (Folder::TRACE, "line 3: it, or the hash"),
    ] {
        let (_place, folder) = whole();
        match name {
            Folder::PATCH => std::fs::remove_file(folder.file(name)).unwrap(),
            Folder::LEFT_OUT_PATCH => folder.write(name, "").unwrap(),
            _ => folder.write(name, edited(&folder, name)).unwrap(),
        }
        let error = folder.verify().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let (_place, folder) = whole();
    folder.write(Folder::PATCH, "other").unwrap();
    assert!(folder.verify().unwrap_err().to_string().contains("changes.patch: it was changed"));
}
