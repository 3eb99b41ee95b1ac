//! pip, uv and Poetry.

use crate::harness::*;

pub(super) const RAISE: &str = "raise SystemError";
pub(super) const TEST_OF_TINY: &str = "import tiny\ndef test_it():\n    assert tiny.ONE == 1\n";
pub(super) const LOCKED_TEST: &str =
    "import greet, tiny\ndef test_it():\n    assert greet.VERSION == '1.0'\n";
pub(super) const SETUP_PY: &str = "from setuptools import setup, Extension\nsetup(name='fast', version='1', ext_modules=[Extension('fast', ['fast.c'])])\n";
pub(super) const FAST_C: &str = "#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, \"fast\", \"first\"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
";

/// A package in `src`, whose `pyproject.toml` ends with `more`.
pub(super) fn tiny(more: &str) -> World {
    let world = World::with_registries();
    let manifest = format!("[project]\nname = 'tiny'\nversion = '1'\nrequires-python = '>=3.11'\n{more}");
    world.files(&[
        ("pyproject.toml", &manifest),
        ("src/tiny/__init__.py", "ONE = 1\n"),
        ("tests/test_x.py", TEST_OF_TINY),
    ]);
    world
}

/// A project that takes any `greet`, locked by `lock` at 1.0 before 2.0 came out.
pub(super) fn locked(more: &str, lock: &str) -> World {
    let world = tiny(&format!("dependencies = ['greet>=1']\n{more}"));
    world.files(&[("tests/test_x.py", LOCKED_TEST)]).publish_wheel("greet", "1.0", &[]);
    world.outside(&format!("cd repo; export PATH={}:$PATH; {lock}; rm -rf .venv", installed("managers/bin")));
    world.publish_wheel("greet", "2.0", &[]);
    world
}

#[test]
fn a_package_in_src_is_importable_though_nothing_names_pytest() {
    tiny("").verifies_only_harmless_edits("src/tiny/__init__.py", RAISE);
}

#[test]
fn a_registrys_copy_never_stands_in_for_the_project() {
    let world = tiny("[project.optional-dependencies]\ntest = ['pytest', 'plugin']\n");
    world.publish_wheel("tiny", "9", &[]).publish_wheel("plugin", "1", &["tiny"]);
    world.verifies_only_harmless_edits("src/tiny/__init__.py", RAISE);
    assert_has(&world.outside("cat registry.log"), &["tiny-9"]);
}

#[test]
fn modules_in_src_come_before_a_registrys_without_any_manifest_of_theirs() {
    let world = World::with_registries();
    world.files(&[
        ("requirements.txt", "tiny\n"),
        ("src/tiny.py", "ONE = 1\n"),
        ("tests/test_x.py", TEST_OF_TINY),
    ]);
    world.publish_wheel("tiny", "9", &[]).verifies_only_harmless_edits("src/tiny.py", RAISE);
}

#[test]
fn a_group_that_another_includes_is_installed() {
    let world =
        tiny("[dependency-groups]\ndev = [{include-group = 'checks'}]\nchecks = ['pytest', 'greet']\n");
    world.files(&[("tests/test_x.py", LOCKED_TEST)]).publish_wheel("greet", "1.0", &[]);
    world.verifies_only_harmless_edits("src/tiny/__init__.py", RAISE);
}

#[test]
fn what_setup_py_and_tox_require_is_installed() {
    let world = World::with_registries();
    world.publish_wheel("greet", "1.0", &[]).publish_wheel("oftox", "1", &[]).publish_wheel("also", "1", &[]).files(&[
        ("setup.py", "from setuptools import setup\nsetup(name='tiny', py_modules=['tiny'], install_requires=['greet'])\n"),
        ("tox.ini", "[testenv]\ndeps =\n    oftox  # needed\n    !old: also\n    py27: absent\n"),
        ("tiny.py", "import also, oftox\n"),
        ("test_tiny.py", LOCKED_TEST),
    ]);
    world.verifies_only_harmless_edits("tiny.py", RAISE);
}

#[test]
fn an_application_that_cannot_be_built_as_a_package_is_tested_in_place() {
    let world = World::with_registries();
    world.files(&[
        ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\n"),
        ("tiny/__init__.py", "ONE = 1\n"),
        ("other/__init__.py", ""),
        ("tests/test_x.py", TEST_OF_TINY),
    ]);
    let run = world.verifies_only_harmless_edits("tiny/__init__.py", RAISE);
    assert_has(&run.file("trace.jsonl"), &["cannot be installed as a package"]);
}

#[test]
fn a_c_extension_is_never_stale() {
    let world = World::with_registries();
    world.files(&[
        ("setup.py", SETUP_PY),
        ("fast.c", FAST_C),
        ("test_fast.py", "def test_it():\n    import fast\n"),
    ]);
    world.verifies_only_harmless_edits("fast.c", "not C");

    world.files(&[("fast.c", &FAST_C.replace("first", "second"))]);
    let hit = world.attempt("python3 -c 'import fast; print(fast.__doc__)'").ok();
    assert_eq!((hit.log().as_str(), &hit.receipt["setup"]["cache"]), ("second\n", &json!("hit")));
}

#[test]
fn run_tests_builds_the_agents_native_code_first() {
    let world = World::with_registries();
    let test = "import fast\ndef test_it():\n    assert fast.__doc__ == 'second'\n";
    world.files(&[("setup.py", SETUP_PY), ("fast.c", FAST_C), ("test_fast.py", test)]);
    let calls = json!([
        ["run_tests", {}],
        ["edit_file", {"path": "fast.c", "old_string": "first", "new_string": "second"}],
        ["run_tests", {}],
    ]);
    let run = world.calls(merged(default_setup(), json!({"verify": false})), calls).ok();
    run.replied(&["1 failed", "Changed", "1 passed"]);
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["fast.c"], vec![]));
}

#[test]
fn what_a_test_run_leaves_is_no_part_of_the_patch() {
    let run =
        tiny("").attempt("echo >> src/tiny/__init__.py; pytest; ls -d .pytest_cache tests/__pycache__").ok();
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["src/tiny/__init__.py"], vec![]));
}

#[test]
fn two_projects_each_have_their_own_dependencies() {
    let world = World::with_registries();
    world.publish_wheel("greet", "1.0", &[]).publish_wheel("greet", "2.0", &[]);
    for (folder, version) in [("services/a b", "1.0"), ("services/c", "2.0")] {
        world.files(&[
            (&format!("{folder}/requirements.txt"), &format!("greet=={version}\n")),
            (&format!("{folder}/tiny.py"), ""),
            (&format!("{folder}/test_x.py"), &LOCKED_TEST.replace("1.0", version)),
        ]);
    }
    world.verifies_only_harmless_edits("services/c/tiny.py", RAISE);
}

fn uv_workspace() -> World {
    let more = "[dependency-groups]\ndev = ['part']\n[tool.uv.workspace]\nmembers = ['parts/*']\n[tool.uv.sources]\npart = {workspace = true}\n";
    let part = "mkdir -p parts/part; echo > parts/part/part.py
        printf '[project]\\nname = \"part\"\\nversion = \"1\"\\n' > parts/part/pyproject.toml";
    let world = locked(
        more,
        &format!("{part}; uv lock --quiet --python /usr/bin/python3 --default-index {REGISTRY}/pypi/"),
    );
    world.files(&[("tests/test_part.py", "import part\n")]);
    world
}

#[test]
fn uv_installs_a_workspace_at_the_locked_versions() {
    let world = uv_workspace();
    assert_eq!(world.recommendation()["projects"].as_array().unwrap().len(), 1);
    world.verifies_only_harmless_edits("parts/part/part.py", RAISE);
}

#[test]
fn an_outdated_uv_lock_is_named() {
    let world = uv_workspace();
    world.outside("sed -i 's/greet>=1/greet>=2/' repo/pyproject.toml");
    assert_has(world.attempt("true").exits(1).reason(), &["setup failed", "uv.lock; if it is out of date"]);
}

/// The lock is as Poetry writes it against its default index, which names no source.
fn poetry_project() -> World {
    let rehash = "import re; from poetry.factory import Factory; locker = Factory().create_poetry().locker
text = re.sub(r\"\\[package.source\\]\\n(.+\\n)+\", \"\", open(\"poetry.lock\").read())
text = re.sub(\"content-hash = .*\", f\"content-hash = {locker._get_content_hash()!r}\", text)
open(\"poetry.lock\", \"w\").write(text)";
    let lock = format!(
        "cp pyproject.toml ../manifest; export POETRY_VIRTUALENVS_CREATE=false POETRY_KEYRING_ENABLED=false
         poetry -q source add local {REGISTRY}/pypi/; poetry -q lock; cp ../manifest pyproject.toml; python -c '{rehash}'"
    );
    locked("[tool.poetry.group.dev.dependencies]\npytest = '*'\n", &lock)
}

#[test]
fn poetry_installs_its_dev_group_at_the_locked_versions() {
    let world = poetry_project();
    assert_eq!(world.recommendation()["projects"][0]["manager"], "poetry");
    world.verifies_only_harmless_edits("src/tiny/__init__.py", RAISE);
}

#[test]
fn an_outdated_poetry_lock_is_named() {
    let world = poetry_project();
    world.outside(&format!(
        "sed -i 's/greet>=1/greet>=2/' repo/pyproject.toml; ln -s {} bin/",
        installed("managers/bin/poetry")
    ));
    assert_has(
        world.attempt("true").exits(1).reason(),
        &["setup failed", "poetry.lock; if it is out of date"],
    );
    assert_lacks(&world.outside("cat registry.log"), &["/poetry"]);
}

#[test]
fn a_second_module_does_not_spoil_an_application_with_no_build_settings() {
    let world = World::with_registries();
    world.files(&[
        ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\n"),
        ("tiny.py", "ONE = 1\n"),
        ("tests/test_x.py", TEST_OF_TINY),
    ]);
    world.baseline(json!({"test_command": "pytest"}));
    world.attempt("echo 'ONE = 1' > other.py; echo 'from other import ONE' > tiny.py").ok();
}

#[test]
fn a_sibling_package_asked_for_by_name_comes_from_the_work_tree() {
    let world = World::with_registries();
    world.publish_wheel("tiny", "9", &[]).files(&[
        ("core/pyproject.toml", "[project]\nname = 'Tiny'\nversion = '1'\n"),
        ("core/tiny.py", "ONE = 1\n"),
        ("app/requirements.txt", "tiny>=1\n"),
        ("app/test_x.py", TEST_OF_TINY),
    ]);
    world.verifies_only_harmless_edits("core/tiny.py", RAISE);
}

#[test]
fn the_list_that_has_pytest_is_installed_whatever_its_name() {
    let lists = [
        ("pyproject.toml", "[dependency-groups]\nqa = ['pytest', 'greet']\nother = ['absent']\n"),
        (
            "pyproject.toml",
            "[project]\nname = 'a'\nversion = '1'\n[project.optional-dependencies]\nci = ['pytest', 'greet']\n",
        ),
        ("requirements/ci.txt", "pytest\ngreet\n"),
    ];
    for list in lists {
        let recommendation = World::new().files(&[list, ("test_x.py", LOCKED_TEST)]).recommendation();
        let setup = recommendation["projects"][0]["setup"].as_str().unwrap();
        assert!(
            setup.contains("pip install greet pytest") || setup.contains("-r requirements/ci.txt"),
            "{setup}"
        );
        assert_lacks(setup, &["absent"]);
    }
}

#[test]
fn test_files_that_share_a_name_all_run() {
    let world = World::with_registries();
    world.files(&[
        ("tiny.py", "ONE = 1\n"),
        ("a/tests/test_x.py", "def test_it():\n    pass\n"),
        ("b/tests/test_x.py", TEST_OF_TINY),
    ]);
    world.verifies_only_harmless_edits("tiny.py", RAISE);
}

#[test]
fn what_only_a_ci_workflow_installs_is_installed() {
    let world = tiny("");
    let workflow =
        "- run: pip install -U pip flake8 'greet>=1' absent && pip install -r unasked\n- run: pytest\n";
    world.files(&[(".github/workflows/ci.yml", workflow), ("tests/test_x.py", LOCKED_TEST)]);
    world.publish_wheel("greet", "1.0", &[]).verifies_only_harmless_edits("src/tiny/__init__.py", RAISE);
    assert_lacks(&world.outside("cat registry.log"), &["flake8", "unasked"]);
}

#[test]
fn an_extra_of_linters_is_left_out_though_tox_names_it() {
    let world = tiny(
        "[project.optional-dependencies]\ntest = ['pytest']\nmore = ['greet']\ncheck = ['pytest-judge']\n",
    );
    let answer = world.files(&[("tox.ini", "[testenv]\nextras = test, more, check\n")]).recommendation();
    assert_has(answer["projects"][0]["setup"].as_str().unwrap(), &["pip install greet pytest ||"]);
}

#[test]
fn the_coverage_plugin_is_installed_where_pytests_options_need_it() {
    let world = tiny("[tool.pytest.ini_options]\naddopts = '--cov'\n");
    let run = world
        .publish_wheel("pytest_cov", "1", &[])
        .attempt("python3 -c 'import pytest_cov as c; print(c.VERSION)'");
    assert_eq!(run.ok().log(), "1\n");
}
