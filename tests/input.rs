//! Bad input exits 2 before anything runs, and says how to mend it.

use crate::harness::*;

#[test]
fn a_faulty_spec_is_refused_with_the_place_of_its_fault() {
    let world = World::new();
    let cases = [
        (r#"{"limits": {"time": 5}}"#, "limits: unknown key \"time\"; did you mean \"time_s\"?"),
        (r#"{"limits": {"time_s": "5"}}"#, "limits.time_s: wrong type"),
        (r#"{"limits": {"time_s": 14401}}"#, "four hours"),
        (r#"{"limits": []}"#, "expected an object"),
        ("{\"task\": \"a\",\n\"task\": \"b\"}", "line 2, column 6: duplicate key \"task\""),
        (r#"{"task": "a",}"#, "trailing comma"),
        (r#"{"schema_version": 2, "later": 1}"#, "schema_version is 2"),
        (r#"{"acceptance": [{"name": "a", "steps": [{"tool": "run_tests"}]}]}"#, "test_command, and starts"),
        (r#"{"run_id": "../x"}"#, "run_id"),
        (r#"{"machine": "shared-2"}"#, "did you mean \"shared-2x\"?"),
        (r#"{"network": {"resolve": {"docs.test": "127.0.0.1:1"}}}"#, "could match nothing"),
        (r#"{"secrets": {"A": "hunter2hunter2"}}"#, "secrets.A: a credential is one of"),
        (
            r#"{"acceptance": [{"name": "a", "steps": [{"tool": "browser_opn"}]}]}"#,
            "did you mean \"browser_open\"?",
        ),
    ];
    for (spec, fault) in cases {
        let run = world
            .write("s.json", spec)
            .cli(&["run", "repo", "--spec", "s.json", "--out", "out", "--", "true"]);
        assert_lacks(&run.stderr, &["hunter2"]);
        run.refused_with(&["s.json: ", fault]);
        assert!(!world.path("out").exists());
    }
}

#[test]
fn input_that_cannot_be_used_is_refused_with_its_cause() {
    let world = World::new();
    world.cli(&["run", "--spec", "/dev/zero"]).refused_with(&["1 MiB"]);
    world.cli(&["run", "repo"]).refused_with(&["no agent"]);
    world
        .write("s.jsonl", "[\n{}]")
        .cli(&["run", "repo", "--script", "s.jsonl"])
        .refused_with(&["one object a line"]);
    world
        .write("s.json", "```json\n{}\n```")
        .cli(&["run", "--spec", "s.json"])
        .refused_with(&["Markdown fence"]);
    world.cli(&["run", "nowhere", "--", "true"]).refused_with(&["nowhere is neither"]);
    world
        .write("s.jsonl", "{\"tool\": \"list_dir\"}\n\n{\"tol\": 1}")
        .cli(&["run", "repo", "--script", "s.jsonl"])
        .refused_with(&["s.jsonl: line 3", "\"tool\""]);
}

#[test]
fn a_spec_saved_on_windows_reads_as_the_clean_one() {
    let world = World::new();
    let text = "\u{feff}{\"//\": \"note\",\r\n\"task\": \"from the file\", \"agent\": {\"command\": [\"printenv\", \"JERN_TASK\"]}}\r\n";
    world.write("s.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(world.cli(&["run", "repo", "--spec", "s.json", "--out", "out"]).ok().log(), "from the file\n");
}

#[test]
fn a_flag_wins_over_the_spec_for_its_own_field_alone() {
    let world = World::new();
    world.write("s.json", r#"{"task": "from the file", "agent": {"command": ["false"]}}"#);
    let run =
        world.cli(&["run", "repo", "--spec", "s.json", "--out", "out", "--", "printenv", "JERN_TASK"]).ok();
    assert_eq!(run.log(), "from the file\n");
}

#[test]
fn a_broken_baseline_never_falls_back_to_open() {
    let world = World::new();
    world
        .write("repo/.jern/baseline.json", r#"{"policy": {"alow": []}}"#)
        .sh("true")
        .refused_with(&[".jern/baseline.json", "did you mean \"allow\""]);
    world.write("repo/.jern/baseline.json", " ".repeat(2 << 20)).sh("true").refused_with(&["1 MiB"]);
    world.outside("ln -sf gone repo/.jern/baseline.json");
    world.sh("true").refused_with(&["it is a link"]);
    world.outside("rm repo/.jern/baseline.json; mkfifo repo/.jern/baseline.json");
    world.sh("true").refused_with(&[".jern/baseline.json"]);
    assert!(world.scratch_is_empty());
}

#[test]
fn an_out_folder_that_holds_an_attempt_is_never_overwritten() {
    let world = World::new();
    let arguments = ["run", "repo", "--out", "out", "--", "true"];
    let before = world.cli(&arguments).ok().file("trace.jsonl");
    let again = world.cli(&arguments);
    assert_eq!(again.file("trace.jsonl"), before);
    again.refused_with(&["already holds an attempt"]);
}

#[test]
fn a_script_with_wrong_arguments_is_refused_unless_it_expects_that() {
    let world = World::new();
    let spec = json!({"agent": {"script": "script.jsonl"}});
    world.write("script.jsonl", r#"{"tool": "shell", "input": {"cmd": "touch x"}}"#);
    world.run(spec.clone()).refused_with(&["script.jsonl: line 1", "cmd"]);
    world.write(
        "script.jsonl",
        r#"{"tool": "shell", "input": {"cmd": "touch x"}, "expect": "bad arguments"}"#,
    );
    world.run(spec).ok();
}
