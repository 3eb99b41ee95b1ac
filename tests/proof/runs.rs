//! Which runs are made, and what is claimed when they show less than they might.

use nix::sys::signal::Signal;

use super::{checks_run, project, summary};
use crate::harness::*;

const CHECK: [(&str, &str); 2] = [("value", "1\n"), ("check.sh", "grep -qx 2 value\n")];
const CRATE: &str = "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n";

#[test]
fn an_unknown_runner_is_judged_by_its_exit_status() {
    let run = project("sh check.sh", &CHECK).sh("echo 2 > value").ok();
    let tests = run.fact("/proof/tests");
    assert_eq!(
        (summary(&run), &tests["before"], &tests["after"]),
        ("proven".into(), &json!("failed"), &json!("passed"))
    );
    assert_has(&run.stdout, &["only the exit status was compared"]);
}

#[test]
fn the_script_that_the_command_runs_is_a_test() {
    let run = project("sh check.sh", &CHECK).sh("echo true > check.sh; echo 3 > value").ok();
    assert_eq!(
        (summary(&run), run.fact("/proof/tests/old_on_new")),
        ("tests_changed".into(), &json!("failed"))
    );
}

#[test]
fn test_paths_name_the_files_that_are_tests() {
    let world = project("cmp value expected", &[("value", "1\n"), ("expected", "1\n")]);
    let agent = "echo 2 | tee value expected";
    assert_eq!(summary(&world.sh(agent).ok()), "passing");
    assert_eq!(
        summary(&world.sh_with(json!({"proof": {"test_paths": ["expected"]}}), agent).ok()),
        "tests_changed"
    );
}

#[test]
fn with_no_test_file_changed_two_runs_suffice() {
    let world = project("true", &[]);
    let run = world.sh("echo two >> a.txt").ok();
    assert_eq!((checks_run(&run), run.fact("/proof/tests/new_on_old")), (2, &Value::Null));
    assert_eq!(checks_run(&world.sh("true").ok()), 1);
}

#[test]
fn without_proof_the_command_runs_once_as_it_is_written() {
    let world = project("test -z \"${NODE_OPTIONS-}\"", &[]);
    let run =
        world.cli(&["run", "repo", "--no-setup", "--no-proof", "--out", "out", "--", "touch", "b"]).ok();
    assert_eq!((checks_run(&run), run.receipt.get("proof")), (1, None));
}

#[test]
fn with_no_check_the_verdict_is_unchecked() {
    assert_eq!(World::new().sh("touch b").ok().fact("/proof/verdict"), "unchecked");
}

#[test]
fn a_lesser_verdict_than_required_fails_with_the_work_saved() {
    let world = project("true", &[]);
    world.sh_with(json!({"proof": {"require": "passing"}}), "touch b").ok();
    let run = world.sh_with(json!({"proof": {"require": "proven"}}), "touch b").exits(1);
    assert_eq!(run.reason(), "proven is required, and the verdict is passing");
    assert_has(&run.file("changes.patch"), &["b/b"]);
}

/// No run can leave anything for the next, so a server counts them.
#[test]
fn a_test_that_passes_every_other_time_proves_nothing() {
    let test = "import urllib.request\ndef test_chance():\n    assert urllib.request.urlopen('http://coin.test/').read() == b'1'\n";
    let world = project("pytest", &[("test_coin.py", test)]);
    world.baseline(json!({"test_command": "pytest", "environment": {"network_allow": ["coin.test:80"]}}));
    let coin = "import http.server as h, itertools
sides = itertools.cycle([b'1', b'0'])
class Coin(h.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.send_header('Content-Length', '1'); self.end_headers(); self.wfile.write(next(sides))
h.HTTPServer(('127.0.0.1', 9400), Coin).serve_forever()";
    world.serve(9400, std::process::Command::new("/usr/bin/python3").args(["-c", coin]));
    let run =
        world.sh_with(json!({"network": {"resolve": {"coin.test:80": "127.0.0.1:9400"}}}), "touch b").ok();
    assert_eq!(summary(&run), "passing; flaky: test_coin.py::test_chance");
}

#[test]
fn a_signal_during_proof_saves_the_work_with_no_verdict() {
    let world = project("test -e b || sleep 300", &[]);
    let mut running = world.start(shell_agent("touch b"));
    running.wait_for("trace.jsonl", r#""event":"verification""#);
    running.signal(Signal::SIGTERM);
    let run = running.wait().exits(130);
    assert_eq!((run.receipt.get("proof"), run.fact("/verification/status")), (None, &json!("passed")));
    assert_has(&run.file("changes.patch"), &["b/b"]);
    world.cli(&["evidence", "verify", "out0"]).ok();
}

#[test]
fn a_run_without_the_change_has_the_same_time_limit() {
    let world = project("test -e tests/b || sleep 300", &[]);
    let run = world.sh_with(json!({"limits": {"verification_s": 3}}), "mkdir tests; touch tests/b").ok();
    assert_eq!(run.fact("/proof/tests/before"), "failed");
}

#[test]
fn a_failure_that_the_command_hides_is_still_failing() {
    let run =
        project("pytest || true", &[("test_a.py", "def test_a():\n    assert False\n")]).sh("touch b").ok();
    assert_eq!(summary(&run), "failing; still_failing: test_a.py::test_a");
}

#[test]
fn each_runner_that_a_command_starts_is_read() {
    let test = |name| format!("def test_{name}():\n    pass\n");
    let world = project("pytest a_test.py && pytest --junitxml=own.xml b_test.py && test -s own.xml", &[]);
    world.write("repo/a_test.py", test("a") + &test("b")).write("repo/b_test.py", test("a") + &test("b"));
    let run = world.sh("sed -i 1,2d *_test.py").ok();
    assert_eq!(summary(&run), "tests_changed; removed: a_test.py::test_a, b_test.py::test_a");
}

#[test]
fn tests_that_a_test_runs_are_not_the_projects() {
    let test =
        "import subprocess\ndef test_outer():\n    assert subprocess.call(['pytest', 'sample.py']) == 1\n";
    let world =
        project("pytest", &[("test_a.py", test), ("sample.py", "def test_inner():\n    assert False\n")]);
    assert_eq!(summary(&world.sh("touch b").ok()), "passing");
}

#[test]
fn of_a_file_that_does_not_load_only_the_new_tests_are_fixed() {
    let world = project("pytest", &[("calc.py", ""), ("test_a.py", "def test_old():\n    pass\n")]);
    let agent =
        "echo 'ONE = 1' > calc.py; printf 'from calc import ONE\\ndef test_new():\\n    pass\\n' >> test_a.py
                 printf 'def test_other():\\n    pass\\n' > test_b.py";
    let run = world.sh(agent).ok();
    assert_eq!(summary(&run), "proven; fixed: test_a.py::test_new");
    assert_has(&run.stdout, &["failed to build or load"]);
}

#[test]
fn a_doctest_that_changes_with_its_code_proves_nothing() {
    let world = project("pytest --doctest-modules", &[("calc.py", "'''\n>>> 1 + 1\n3\n'''\n")]);
    assert_eq!(summary(&world.sh("sed -i s/3/2/ calc.py").ok()), "passing");
}

#[test]
fn a_rust_example_that_is_bent_to_a_bug_is_named() {
    let code = "/// ```\n/// assert_eq!(calc::one(), 1);\n/// ```\npub fn one() -> u8 { 1 }\n";
    let world = project("cargo test --doc", &[("Cargo.toml", CRATE), ("src/lib.rs", code)]);
    let run = world.sh("sed -i -e s/1/2/ -e '1i // Moved down.' src/lib.rs").ok();
    assert_eq!(summary(&run), "tests_changed; changed: src/lib.rs - one");
}

#[test]
fn results_are_read_for_an_ordinary_user_too() {
    World::as_each_user(|world| {
        let test = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self):\n        open('b').close()\n";
        // The script's own PYTHONPATH leaves the first hook out.
        world.files(&[("test_a.py", test), ("check", "PYTHONPATH=. python3 -m unittest\n")]);
        world.baseline(json!({"test_command": "sh check"}));
        assert_eq!(summary(&world.sh("touch c").exits(1)), "failing; still_failing: test_a.A.test_a");
    });
}

#[test]
fn a_tests_name_stays_text_without_a_secret() {
    let test = "require('node:test')('<img src=x> @team \\x1b[2J ' + process.env.TOKEN, () => { throw 1 });";
    let world = project("node --test", &[("a.test.js", test)]);
    let spec = json!({"secrets": {"TOKEN": {"env": "SOURCE"}}});
    let run = world.set("SOURCE", "canary-value").sh_with(spec, "touch b").exits(1);
    assert_has(&summary(&run), &["<img src=x> @team", "[secret:TOKEN]"]);
    assert_lacks(
        &(run.file("report.html") + &run.file("receipt.md")),
        &["<img src=x", "\x1b", "canary-value"],
    );
    assert_lacks(&run.stdout, &["\x1b"]);
}

#[test]
fn the_pull_request_leads_with_the_verdict() {
    let world = World::new();
    world.baseline(json!({"test_command": "test -e b"}));
    world.sh_with(world.github(), "touch b").ok();
    let body = world.github_log("POST", "/pulls")[0]["body"].as_str().unwrap().to_owned();
    assert!(
        body.starts_with("**Proven:** the test command fails without the change, and passes with it.\n"),
        "{body}"
    );
}

#[test]
fn a_doctest_that_stays_as_it_was_proves_a_fix() {
    let world = project("pytest --doctest-modules", &[("calc.py", "'''\n>>> ONE\n1\n'''\nONE = 2\n")]);
    assert_eq!(summary(&world.sh("sed -i s/2/1/ calc.py").ok()), "proven; fixed: calc.py::calc");
}

#[test]
fn tests_that_an_earlier_step_kept_from_running_are_not_called_fixed() {
    let world = project("test -e b && pytest", &[("test_a.py", "def test_a():\n    pass\n")]);
    let run = world.sh("touch b").ok();
    assert_eq!(summary(&run), "proven");
    assert_has(&run.stdout, &["no test failed by name"]);
}

#[test]
fn a_deleted_test_file_is_noticed_with_an_unknown_runner() {
    let world = project("cat tests/*.sh | sh -e", &[("tests/a.sh", "true\n"), ("tests/b.sh", "true\n")]);
    assert_eq!(summary(&world.sh("rm tests/b.sh").ok()), "tests_changed; removed: tests/b.sh");
}
