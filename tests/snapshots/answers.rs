//! The commands that answer a question, and run no attempt.

use super::*;

#[test]
fn policy_is_explained() {
    let world = World::new();
    world.write("repo/src/a.py", "").write("repo/migrations/1.sql", "");
    let mut transcript = Transcript::new(&world);
    for command in [
        "policy show repo",
        "policy init repo",
        "policy init repo",
        "policy show repo",
        "policy show repo --browser",
        "policy check repo --path src/b.py",
        "policy check repo --path migrations/2.sql",
        "policy check repo --path ../other",
        "policy check repo --command 'git log -1'",
        "policy check repo --command 'ls; rm a.txt'",
        "policy check repo --tool grep --json",
        "policy check repo --tool browser_open --json",
        "policy check repo --host docs.test",
    ] {
        transcript.run(command);
    }
    transcript.check("policy");
}

#[test]
fn a_suggestion_is_a_diff() {
    let world = World::new();
    world.baseline(json!({"policy": {"allow": ["write_file"], "edits_within": ["src/"]}}));
    world.calls(json!({}), json!([["write_file", {"path": "a.txt", "content": ""}]])).ok();
    world.sh("true").ok();
    let mut transcript = Transcript::new(&world);
    transcript.run("policy suggest out0");
    transcript.run("policy suggest out1");
    transcript.check("suggestion");
}

#[test]
fn stored_evidence_is_explained() {
    let world = World::new();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");
    world.outside(&format!("cp -r '{fixtures}'/evidence-v1* .; chmod -R u+w ."));
    let mut transcript = Transcript::new(&world);
    transcript.run("evidence show evidence-v1");
    transcript.run("evidence verify evidence-v1");
    transcript.run("evidence verify evidence-v1 --key evidence-v1.pub");
    transcript.run("evidence report evidence-v1");
    transcript.write("evidence-v1/changes.patch", "something else");
    transcript.run("evidence verify evidence-v1");
    transcript.run("evidence verify repo");
    transcript.check("evidence");
}
