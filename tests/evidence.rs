//! Verifying evidence, and the report.

use nix::sys::signal::Signal;

use crate::browser::{SITE, click, evaluate, site};
use crate::harness::*;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/evidence-v1");

#[test]
fn evidence_of_format_1_verifies() {
    let world = World::new();
    let key = format!("{FORMAT_1}.pub");
    assert_has(&world.cli(&["evidence", "verify", FORMAT_1]).ok().stdout, &["consistency only"]);
    assert_has(
        &world.cli(&["evidence", "verify", FORMAT_1, "--key", &key]).ok().stdout,
        &["signature is this key's"],
    );
}

#[test]
fn any_change_to_evidence_is_named() {
    let world = World::new();
    let key = format!("{FORMAT_1}.pub");

    let lines: u32 = world.outside(&format!("wc -l < {FORMAT_1}/trace.jsonl")).trim().parse().unwrap();
    let last = format!("trace.jsonl, line {lines}:");
    let cases = [
        ("sed -i '7s/20/19/' trace.jsonl", "trace.jsonl, line 7:"),
        ("sed -i 7d trace.jsonl", "line 7 does not follow"),
        ("sed -i '$s/success/failure/' trace.jsonl", last.as_str()),
        ("truncate -s -9 trace.jsonl", last.as_str()),
        ("sed -i '1s/\"schema_version\":1/\"schema_version\":2/' trace.jsonl", "use a newer one"),
        ("sed -i '4s/success/failure/' receipt.json", "receipt.json: line 4"),
        ("echo >> changes.patch", "changes.patch: it was changed"),
        ("rm -r browser", "browser/log.jsonl: it was removed"),
        ("truncate -s 9 browser/screenshots/01-*", "browser/screenshots/01-"),
        ("touch browser/screenshots/more.jpg", "more.jpg: it was added"),
        ("sed -i 's/\"payload\": \"e/\"payload\": \"f/' receipt.dsse.json", "receipt.dsse.json"),
    ];
    for (change, named) in cases {
        world.outside(&format!("rm -rf copy; cp -r {FORMAT_1} copy; chmod -R u+w copy; cd copy; {change}"));
        assert_has(&world.cli(&["evidence", "verify", "copy", "--key", &key]).exits(1).stderr, &[named]);
    }
}

/// Makes the key pairs `ours` and `theirs`. Returns the spec that signs with the first.
fn signing(world: &World) -> Value {
    world.outside("for k in ours theirs; do openssl genpkey -algorithm ed25519 -out $k; openssl pkey -in $k -pubout -out $k.pub; done");
    json!({"evidence": {"signing_key": {"file": "ours"}}})
}

#[test]
fn openssl_accepts_the_envelope() {
    let world = World::new();
    let run = world.sh_with(merged(world.github(), signing(&world)), "touch b").ok();
    let envelope: Value = serde_json::from_str(&run.file("receipt.dsse.json")).unwrap();
    let statement = world.outside(&format!(
        "base64 -d <<< {} > payload; base64 -d <<< {} > signature
         printf 'DSSEv1 28 application/vnd.in-toto+json %d ' $(wc -c < payload) | cat - payload > signed
         openssl pkeyutl -verify -pubin -inkey ours.pub -rawin -in signed -sigfile signature; cat payload",
        envelope["payload"], envelope["signatures"][0]["sig"]
    ));
    assert_has(
        &statement,
        &[
            &jern_evidence::sha256(run.file("receipt.json")),
            run.receipt["published"]["commit"].as_str().unwrap(),
        ],
    );
}

#[test]
fn a_signature_passes_only_with_its_key_on_its_receipt() {
    let world = World::new();
    let spec = signing(&world);
    world.sh_with(spec.clone(), "touch b").ok();
    world.cli(&["evidence", "verify", "out0", "--key", "ours.pub"]).ok();

    world.cli(&["evidence", "verify", "out0", "--key", "theirs.pub"]).exits(1);
    world.sh_with(spec, "true").ok();
    world.outside("cp out1/receipt.dsse.json out0");
    assert_has(
        &world.cli(&["evidence", "verify", "out0", "--key", "ours.pub"]).exits(1).stderr,
        &["another receipt"],
    );
}

#[test]
fn a_trace_that_a_crash_cut_off_still_gives_a_receipt() {
    let world = World::new();
    let mut running = world.start(shell_agent("jern-runner call list_dir; sleep 300"));
    running.wait_for("agent.log", "a.txt");
    running.signal(Signal::SIGKILL);
    running.wait();
    world.outside("printf '{\"ts\": \"torn' >> out0/trace.jsonl");
    assert_has(
        &world.cli(&["evidence", "show", "out0"]).ok().stdout,
        &["abandoned", "1 decision allowed", "NOT confirmed sealed"],
    );
    assert_has(&world.cli(&["evidence", "verify", "out0"]).exits(1).stderr, &["abandoned"]);
    // This clears what the killed run left.
    world.sh("true").ok();
}

#[test]
fn an_attempt_whose_trace_cannot_be_written_stops_with_its_work_saved() {
    let world = World::new();
    let script = r#"echo w > w.txt; for n in $(seq 100); do jern-runner call shell '{"command": "seq 3000"}' > /dev/null || break; done; sleep 300"#;
    let run = world.start_under(&["prlimit", "--fsize=100000"], shell_agent(script)).wait().exits(1);
    assert_has(&(run.file("changes.patch") + &run.stderr), &["b/w.txt", "the trace could not be written"]);
}

#[test]
fn the_report_of_hostile_text_is_usable_in_a_browser() {
    let hostile = "</pre></title><img src=/planted onerror=alert(1)><script>alert(2)</script>";
    let (world, spec) = site(&[(
        "page",
        &format!(
            "<script>document.title = `{0}`; console.error(`{0}`)</script>",
            hostile.replace("</s", "<\\/s")
        ),
    )]);
    let work = json!([crate::browser::open("page"), ["browser_screenshot", {}], ["write_file", {"path": "<b>x", "content": hostile}], ["write_file", {"path": "jern.json", "content": ""}]]);
    world.calls(merged(spec.clone(), json!({"task": hostile})), work).ok();
    world.outside("cp out0/report.html www; : > origin.log");

    let width = "document.querySelector('.strip img').width";
    let phone = "new Promise(done => { const f = Object.assign(document.createElement('iframe'), {width: 360, src: '/report.html'});
        f.onload = () => done(f.contentDocument.documentElement.scrollWidth); document.body.append(f); })";
    let press = json!(["browser_press", {"key": "Enter"}]);
    let calls = json!([
        ["browser_open", {"url": format!("{SITE}/report.html")}],
        evaluate("[document.scripts.length, document.images.length, document.images[0].naturalWidth]"),
        evaluate(&format!("document.querySelector('.strip summary').focus(); {width} < 300")),
        press,
        evaluate(&format!("{width} > 900")),
        click("details.refused > summary"),
        crate::browser::open("page"),
        evaluate(phone),
    ]);
    let replies = world.calls(spec, calls).ok().replied(&[
        "browser: 1 page, 1 screenshot",
        "[0,1,1280]",
        "true",
        "Taken on http://docs.test/page.html",
        "true",
        "always protected",
        "Title",
        "360",
    ]);
    assert_has(&replies[0], &[&format!("+{hostile}"), &format!("console: {hostile}")]);
    assert_lacks(&world.origin_log(), &["planted"]);
}

#[test]
fn the_report_escapes_what_could_disguise_a_files_name() {
    let world = World::new();
    world.baseline(json!({"edits_within": ["src"]}));
    let script = r#"echo 1 >"$(printf 'invoice\342\200\256fdp.exe')"; echo 1 >"$(printf 'x\033]0;hi\007')""#;
    let run = world.sh(script);
    assert_eq!(run.paths("left_out").len(), 2);
    let report = run.file("report.html");
    assert_has(&report, &[r"<li>invoice\u{202e}fdp.exe"]);
    assert_lacks(&report, &["\u{202e}", "\u{1b}", "\u{7}"]);
}
