//! Bad input: each of these exits 2, before anything runs.

use super::*;

fn refuses_commands(world: &World, name: &str, commands: &[&str]) {
    let mut transcript = Transcript::new(world);
    for command in commands {
        transcript.refuse(command);
    }
    transcript.check(name);
}

/// Runs `command` once for each content of `file`.
fn refuses_contents(name: &str, file: &str, command: &str, contents: &[&str]) {
    let world = World::new();
    let mut transcript = Transcript::new(&world);
    for content in contents {
        transcript.write(file, content);
        transcript.refuse(command);
    }
    assert!(!world.path("out").exists() && world.scratch_is_empty());
    transcript.check(name);
}

fn refuses_specs(name: &str, specs: &[&str]) {
    refuses_contents(name, "s.json", "run repo --spec s.json --out out --no-setup -- true", specs);
}

#[test]
fn bad_flags_are_refused() {
    let commands = [
        "rnu",
        "run repo --tsak t -- true",
        "run repo",
        "run repo --agent claud --task t",
        "run repo --agent claude",
        "run repo --agent claude --task t -- true",
        "run repo --script s.jsonl -- true",
        "run repo --baseline a --profile b -- true",
        "run repo --time-limit 0 -- true",
        "run repo --time-limit soon -- true",
        "run repo --time-limit 5h -- true",
        "run repo --tokens 0 -- true",
        "run repo --machine huge -- true",
        "run repo --trust abc -- true",
        "run repo --env pyton -- true",
        "run repo --ref '' -- true",
        "run repo -- ''",
        "run '' -- true",
        "--log-format xml doctor",
        "policy check repo",
        "policy check repo --path a --tool grep",
        "schema receipts",
        "evidence purge file:///x",
        "call list_dir",
        "mcp",
    ];
    refuses_commands(&World::new(), "refused_flags", &commands);
}

#[test]
fn what_is_missing_is_named() {
    let world = World::new();
    world.commit().outside("ln -s $(which git) bin/git");
    world.program("bin/codex", "true").set("PATH", &world.at("bin"));
    let commands = [
        "run nowhere -- true",
        "run repo/a.txt -- true",
        "run repo --ref nope -- true",
        "run repo --spec absent.json -- true",
        "run repo --script absent.jsonl",
        "run repo --baseline absent.json -- true",
        "run repo --profile absent.json -- true",
        "run repo --agent claude --task t",
        "run repo --agent codex --task t",
        "policy show nowhere",
        "policy init nowhere",
        "policy suggest nowhere",
        "env recommend nowhere",
        "cache list --url ftp://x",
        "evidence verify nowhere",
        "evidence verify repo --key absent.pem",
        "evidence verify repo --key repo/a.txt",
        "evidence show nowhere",
        "evidence report nowhere",
        "evidence upload repo",
        "evidence list nowhere",
        "evidence list file:///nowhere",
    ];
    refuses_commands(&world, "refused_missing", &commands);
}

#[test]
fn an_unfit_out_folder_is_refused() {
    let world = World::new();
    world.sh("true").ok();
    let commands = [
        "run repo --out out0 -- true",
        "run repo --out repo/a.txt -- true",
        "run repo --out repo/a.txt/out -- true",
    ];
    refuses_commands(&world, "refused_out", &commands);
}

#[test]
fn a_spec_of_the_wrong_shape_is_refused() {
    let specs = [
        "",
        "[]",
        r#"{"task": "a",}"#,
        r#"{"task": "a", "task": "b"}"#,
        r#"{"schema_version": 2, "later": 1}"#,
        r#"{"limits": []}"#,
        r#"{"limits": {"time": 5}}"#,
        r#"{"limits": {"time_s": "5"}}"#,
        r#"{"limits": {"time_s": 0}}"#,
        r#"{"machine": "shared-2"}"#,
        r#"{"secrets": {"A": "a plain value"}}"#,
        r#"{"secrets": {"A": {"env": "A", "file": "a"}}}"#,
    ];
    refuses_specs("refused_spec_shapes", &specs);
}

#[test]
fn a_spec_with_an_unfit_value_is_refused() {
    let specs = [
        r#"{"run_id": "../x"}"#,
        r#"{"policy": {"baseline": "a", "profile": "b"}}"#,
        r#"{"limits": {"time_s": 14401}}"#,
        r#"{"limits": {"pids": 2}}"#,
        r#"{"limits": {"memory_mb": 1}}"#,
        r#"{"agent": {"env": {"A B": "x"}}}"#,
        r#"{"agent": {"env": {"JERN_MCP_URL": "x"}}}"#,
        r#"{"agent": {"read_only": ["absent"]}}"#,
        r#"{"task": "a\u0000b"}"#,
        r#"{"environment": {"setup_timeout_s": 14401}}"#,
        r#"{"environment": {"setup_hosts": ["https://docs.test/"]}}"#,
        r#"{"cache": {"url": "ftp://x"}}"#,
        r#"{"gateway": {"key": {"env": "KEY"}}}"#,
        r#"{"gateway": {"url": "http://docs.test"}}"#,
        r#"{"gateway": {"url": "https://me:login@docs.test"}}"#,
        r#"{"network": {"resolve": {"docs.test": "127.0.0.1:1"}}}"#,
        r#"{"network": {"allow_private": ["inside"]}}"#,
        r#"{"network": {"upstream_proxy": "socks5://docs.test"}}"#,
        r#"{"services": {"redis": {"address": "redis"}}}"#,
        r#"{"secrets": {"A": {"env": "UNSET"}}}"#,
        r#"{"secrets": {"A": {"file": "absent"}}}"#,
        r#"{"secrets": {"A": {"command": ["false"]}}}"#,
        r#"{"secrets": {"A": {"command": ["echo", "short"]}}}"#,
        r#"{"acceptance": [{"steps": [{"tool": "list_dir"}]}]}"#,
        r#"{"acceptance": [{"name": "a"}]}"#,
        r#"{"acceptance": [{"name": "a", "steps": [{"tool": "run_tests"}]}]}"#,
        r#"{"acceptance": [{"name": "a", "steps": [{"tool": "browser_opn"}]}]}"#,
    ];
    refuses_specs("refused_spec_values", &specs);
}

#[test]
fn a_spec_that_cannot_be_delivered_is_refused() {
    let specs = [
        r#"{"publish": {}}"#,
        r#"{"publish": {"remote": "r.git", "branch": "a..b"}}"#,
        r#"{"publish": {"remote": "r.git", "screenshots": true}}"#,
        r#"{"publish": {"remote": "r.git", "github": {"repository": "r"}}}"#,
        r#"{"publish": {"remote": "r.git", "github": {"repository": "o/r"}}}"#,
        r#"{"publish": {"remote": "r.git"}}"#,
        r#"{"evidence": {"url": "http://docs.test"}}"#,
        r#"{"evidence": {"url": "file:///x"}}"#,
        r#"{"evidence": {"url": "file:///x", "recipients": ["nobody"]}}"#,
        r#"{"evidence": {"signing_key": {"file": "repo/a.txt"}}}"#,
    ];
    refuses_specs("refused_spec_deliveries", &specs);
}

#[test]
fn a_spec_without_one_agent_is_refused() {
    let specs = [
        "{}",
        r#"{"agent": {"command": []}}"#,
        r#"{"agent": {"command": ["true"], "script": "s.jsonl"}}"#,
        r#"{"agent": {"preset": "claude"}}"#,
        r#"{"task": "t", "agent": {"preset": "claude"}, "publish": {"remote": "r.git"}}"#,
    ];
    refuses_contents("refused_agents", "s.json", "run repo --spec s.json --out out", &specs);
}

#[test]
fn a_bad_script_is_refused() {
    let scripts = ["not json", r#"[{"tool": "list_dir"}]"#, r#"{"tol": "list_dir"}"#, r#"{"input": {}}"#];
    refuses_contents("refused_scripts", "s.jsonl", "run repo --script s.jsonl --out out", &scripts);
}

#[test]
fn a_bad_baseline_is_refused() {
    let baselines = [
        "",
        "[]",
        r#"{"policy": {"alow": []}}"#,
        r#"{"policy": {"allow": "shell"}}"#,
        r#"{"policy": {"allow": ["pack:edits"]}}"#,
        r#"{"policy": {"edits_within": ["../other"]}}"#,
        r#"{"policy": {"shell_allow": [""]}}"#,
        r#"{"policy": {"max_files_edited": 0}}"#,
        r#"{"policy": {}, "environment": {"network_allow": ["https://docs.test/"]}}"#,
        r#"{"policy": {}, "environment": {"network_allow": ["*"]}}"#,
    ];
    refuses_contents(
        "refused_baselines",
        "repo/.jern/baseline.json",
        "run repo --out out -- true",
        &baselines,
    );
}
