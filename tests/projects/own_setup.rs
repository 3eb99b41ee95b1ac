//! A spec's own setup command, when it builds from the project's sources.

use super::node::THROW;
use super::python::{FAST_C, RAISE, SETUP_PY, tiny};
use crate::harness::*;

fn own(command: &str) -> Value {
    merged(default_setup(), json!({"environment": {"setup": command}}))
}

fn with_extension() -> World {
    let world = World::with_registries();
    world
        .files(&[("setup.py", SETUP_PY), ("fast.c", FAST_C)])
        .baseline(json!({"test_command": "python3 -c 'import fast'"}));
    world
}

const EDITABLE: &str = "python3 -m venv ~/.venv && ~/.venv/bin/pip install -e .";

#[test]
fn native_code_is_built_again_for_verification() {
    let world = with_extension();
    world.sh_with(own(EDITABLE), "echo '// harmless' >> fast.c").ok();
    let broken = world.sh_with(own(EDITABLE), "echo 'not C' >> fast.c").exits(1);
    assert_eq!(broken.receipt["setup"]["cache"], "hit");
    assert_has(broken.reason(), &["native code was not built again"]);
}

#[test]
fn an_entry_with_native_code_is_for_those_sources_alone() {
    let world = World::new();
    let spec = own("cc main.c -o program");
    for (status, cache) in [("1", "miss"), ("1", "hit"), ("2", "miss")] {
        world.files(&[("main.c", &format!("int main(void) {{ return {status}; }}"))]);
        let run = world.sh_with(spec.clone(), "./program || printf $?").ok();
        assert_eq!((run.log().as_str(), &run.receipt["setup"]["cache"]), (status, &json!(cache)));
    }
}

#[test]
fn an_installed_copy_of_the_project_is_renewed_for_verification() {
    let world = tiny("");
    world.baseline(json!({"test_command": "python3 -c 'import tiny'"}));
    let spec = own("python3 -m venv ~/.venv && ~/.venv/bin/pip install .");
    world.sh_with(spec.clone(), "echo >> src/tiny/__init__.py").ok();
    let broken = world.sh_with(spec, &format!("echo '{RAISE}' >> src/tiny/__init__.py")).exits(1);
    assert_has(broken.reason(), &["test_command: it exited with status 1"]);
}

#[test]
fn compiled_javascript_is_renewed_for_verification() {
    let world = World::with_registries();
    let manifest = json!({"main": "dist/a.js", "scripts": {"build": "mkdir -p dist && cp src/a.js dist/", "test": "node dist/a.js"}});
    world
        .files(&[("package.json", &manifest.to_string()), ("src/a.js", "")])
        .baseline(json!({"test_command": "npm test"}));
    world.sh_with(own("npm run build"), "echo >> src/a.js").ok();
    world.sh_with(own("npm run build"), &format!("echo '{THROW}' >> src/a.js")).exits(1);
}

#[test]
fn the_specs_build_command_runs_before_the_agent_and_before_each_check() {
    let world = World::new();
    world.baseline(json!({"test_command": "grep two built"}));
    let run = world
        .sh_with(json!({"environment": {"build": "cp a.txt built"}}), "cat built; echo two > a.txt")
        .ok();
    assert_eq!((run.log().as_str(), run.paths("changed")), ("one\n", vec!["a.txt"]));
}

#[test]
fn an_installed_copy_is_renewed_though_the_rest_of_setup_needs_its_network() {
    let world = tiny("");
    world
        .files(&[("src/tiny/more.py", "")])
        .baseline(json!({"test_command": "~/env/bin/python -c 'import tiny.more'"}));
    let spec = own(
        "curl -sSf -o /dev/null http://registry.test/pypi/pytest/ && python3 -m venv ~/env && ~/env/bin/pip install .",
    );
    world.sh_with(spec.clone(), "echo >> src/tiny/__init__.py").ok();
    assert_has(
        world.sh_with(spec, "rm src/tiny/more.py").exits(1).reason(),
        &["test_command: it exited with status 1"],
    );
}
