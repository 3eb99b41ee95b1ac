//! The schemas in `docs/schemas` are the types' own and fit real files; completions and man pages work.

use crate::harness::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn fits(world: &World, format: &str, file: &str) -> bool {
    let check =
        "import json, sys, jsonschema; jsonschema.validate(*(json.load(open(f)) for f in sys.argv[1:]))";
    let schema = format!("{ROOT}/docs/schemas/{format}.json");
    let output =
        world.command(&installed("python/bin/python")).args(["-c", check, file, &schema]).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() || complaint.contains("ValidationError"), "{complaint}");
    output.status.success()
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    let world = World::new();
    for format in ["spec", "baseline", "receipt"] {
        let published = std::fs::read_to_string(format!("{ROOT}/docs/schemas/{format}.json")).unwrap();
        assert!(world.cli(&["schema", format]).ok().stdout == published, "run `make schemas`, and commit it");
    }
}

#[test]
fn the_schemas_agree_with_the_runner_on_real_files() {
    let world = World::new();
    world.cli(&["policy", "init", "repo"]).ok();
    let run = world
        .run(merged(shell_agent("echo x > b.txt"), json!({"$schema": "spec.json", "limits": {"//": "why"}})))
        .ok();
    let good = [
        ("spec", "spec0.json".to_owned()),
        ("spec", format!("{ROOT}/fixtures/demo/spec.json")),
        ("baseline", "repo/.jern/baseline.json".to_owned()),
        ("baseline", format!("{ROOT}/fixtures/converter/.jern/baseline.json")),
        ("receipt", "out0/receipt.json".to_owned()),
        ("receipt", format!("{ROOT}/fixtures/evidence-v1/receipt.json")),
    ];
    for (format, file) in good {
        assert!(fits(&world, format, &file), "{file}");
    }
    let mut without_spend = run.receipt.clone();
    without_spend.as_object_mut().unwrap().remove("spend_usd");
    let bad = [
        ("spec", json!({"limits": {"time": 5}})),
        ("spec", json!({"secrets": {"A": "a value"}})),
        ("baseline", json!({"policy": {"protected_path": ["a"]}})),
        ("baseline", json!({"policy": {"max_files_edited": 0}})),
        ("receipt", without_spend),
    ];
    for (format, value) in bad {
        assert!(!fits(world.write("bad.json", value.to_string()), format, "bad.json"), "{value}");
    }
}

#[test]
fn bash_completes_a_flag() {
    let world = World::new();
    world.write("completions", world.cli(&["completions", "bash"]).ok().stdout);
    let complete = r#"set +u; . ./completions; COMP_WORDS=(jern-runner run --time) COMP_CWORD=2
        $(complete -p jern-runner | sed 's/.*-F //') --time run; echo "${COMPREPLY[@]}""#;
    assert_eq!(world.outside(complete), "--time-limit\n");
}

#[test]
fn each_command_has_a_man_page() {
    let world = World::new();
    world.cli(&["man-pages", "man"]).ok();
    assert_has(
        &world.outside("cat man/jern-runner-run.1 man/jern-runner-evidence-verify.1"),
        &["124 timed out"],
    );
}
