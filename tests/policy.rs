//! The `policy` commands.

use crate::harness::*;

#[test]
fn show_says_where_each_rule_came_from() {
    let world = World::new();
    world.baseline(json!({"policy": {"edits_within": ["src/", "tests/"]}}));
    world.write("repo/jern.json", r#"{"policy": {"deny": ["grep"], "shell_allow": ["make"]}, "model": "m"}"#);
    let shown = world.cli(&["policy", "show", "repo"]).ok();
    assert_has(
        &shown.stdout,
        &["edits_within, from .jern/baseline.json\n  src/", "deny, from jern.json\n  grep"],
    );
    assert_lacks(&shown.stdout, &["make"]);

    let digest = shown.stderr.split("--trust ").nth(1).unwrap().trim();
    assert_has(
        &world.cli(&["policy", "show", "repo", "--trust", digest]).ok().stdout,
        &["shell_allow, from jern.json\n  make"],
    );
    let json: Value =
        serde_json::from_str(&world.cli(&["policy", "show", "repo", "--json"]).ok().stdout).unwrap();
    assert_eq!(json["digest"], "ed89fc887bd812e054979adc3bb5e0cd92d8c743cfe72f1c65663fb0bc707ef2");
    assert_eq!((&json["source"], &json["path"]), (&json!("baseline"), &json!(".jern/baseline.json")));
    world.cli(&["policy", "show", "repo", "--browser"]).refused_with(&["mcp__jern__browser_*"]);
}

#[test]
fn check_answers_each_kind_of_question() {
    let world = World::new();
    world.baseline(json!({"policy": {"shell_allow": ["make"], "edits_within": ["src"]}, "environment": {"network_allow": ["docs.test"]}}));
    world.outside("mkdir repo/src; ln -s ../a.txt repo/src/link");
    let cases = [
        ("--command", "make all", "make; ls"),
        ("--path", "src/x", "src/link"),
        ("--tool", "grep", "browser_open"),
        ("--host", "DOCS.test", "docs.test:22"),
    ];
    for (flag, allowed, denied) in cases {
        assert_has(&world.cli(&["policy", "check", "repo", flag, allowed]).ok().stdout, &["allowed by"]);
        assert_has(
            &world.cli(&["policy", "check", "repo", flag, denied]).exits(1).stdout,
            &["denied: ", "To change that"],
        );
    }
}

#[test]
fn init_writes_a_baseline_under_which_the_repositorys_tests_pass() {
    let world = World::new();
    world.write("repo/src/a.py", "").write("repo/migrations/1.sql", "");
    world.write(
        "repo/tests/test_a.py",
        "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n",
    );
    assert_has(
        &world.cli(&["policy", "init", "repo"]).ok().stdout,
        &["\"src/\"", "\"migrations/\"", "\"python3\""],
    );
    world.cli(&["policy", "init", "repo"]).refused_with(&["exists already"]);
    assert_eq!(world.sh("echo 'x = 1' > src/a.py").ok().receipt["verification"]["status"], "passed");
}

#[test]
fn suggest_only_prints_a_diff_that_would_allow_what_was_refused() {
    let world = World::new();
    let baseline = "{\n  \"//\": \"kept\",\n  \"policy\": {\n    \"allow\": [\"write_file\"],\n    \"edits_within\": [\"src/\"],\n    \"shell_allow\": [\"curl\"]\n  }\n}\n";
    let spec = world.write("repo/.jern/baseline.json", baseline).origin();
    let calls = json!([
        ["shell", {"command": "echo hi there"}],
        ["shell", {"command": "echo hi"}],
        ["shell", {"command": "curl -s http://docs.test/hello"}],
        ["write_file", {"path": "docs/a.md", "content": "x"}],
    ]);
    assert_eq!(world.calls(spec.clone(), calls.clone()).ok().receipt["policy"]["denied"], 3);
    let diff = world.cli(&["policy", "suggest", "out0"]).ok().stdout;
    assert_has(&diff, &["+    \"shell_allow\": [\"curl\", \"echo hi\"]", "\"docs/a.md\"", "docs.test"]);
    assert_eq!(world.outside("cat repo/.jern/baseline.json"), baseline);

    world.write("suggested.diff", diff).outside("cd repo && git apply ../suggested.diff");
    world.calls(spec, calls).ok().replied(&["hi there", "hi", "hello", "Changed"]);
}

#[test]
fn a_misspelt_path_is_pointed_out() {
    let world = World::new();
    world.write("repo/parser/a", "").write("repo/tests/data/b", "");
    world.baseline(json!({"edits_within": ["parsr/", "docs/", "tests/*.py"], "protected_paths": ["tests/dta/b", "tests/data/b"]}));
    let slips = [r#"nothing is called "parsr/"; did you mean "parser/"?"#, r#"did you mean "tests/data/b"?"#];
    let run = world.sh("echo x > parser/a").ok();
    for said in [&run.stderr, &world.cli(&["policy", "show", "repo"]).ok().stderr] {
        assert_has(said, &slips);
        assert_eq!(said.matches("did you mean").count(), 2);
    }
    assert_has(&run.stderr, &["parser/a is left out: parser/a is outside edits_within", "policy suggest"]);
}
