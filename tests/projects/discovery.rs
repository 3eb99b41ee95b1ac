//! Finding projects and their tests, and what the receipt says of tests that were only inferred.

use super::python::{RAISE, TEST_OF_TINY};
use crate::harness::*;

pub(super) const UNITTEST: &str = "import tiny, unittest\nclass Tiny(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(tiny.ONE, 1)\n";

fn with_unittest() -> World {
    let world = World::new();
    world.files(&[("tiny.py", "ONE = 1\n"), ("tests.py", UNITTEST)]);
    world
}

#[test]
fn python_tests_are_found_wherever_they_lie() {
    let layouts = [
        ("test_tiny.py", TEST_OF_TINY),
        ("tests.py", TEST_OF_TINY),
        ("tests.py", UNITTEST),
        ("tests/unit/test_deep.py", UNITTEST),
        ("test_tiny.py", "import tiny\nassert tiny.ONE == 1\n"),
    ];
    for test in layouts {
        World::with_registries()
            .files(&[("tiny.py", "ONE = 1\n"), test])
            .verifies_only_harmless_edits("tiny.py", RAISE);
    }
}

#[test]
fn djangos_tests_run_through_manage_py() {
    let world = World::with_registries();
    let manage = "import os, sys\nfrom django.core.management import execute_from_command_line
os.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\nexecute_from_command_line(sys.argv)\n";
    let test = "from django.contrib.contenttypes.models import ContentType\nfrom django.test import TestCase\nimport shop.models
class Shop(TestCase):\n    def test_it(self):\n        self.assertTrue(ContentType.objects.exists())\n";
    let settings = "INSTALLED_APPS = ['django.contrib.contenttypes', 'shop']\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n";
    world.files(&[
        ("requirements.txt", "Django\n"),
        ("site/manage.py", manage),
        ("site/settings.py", settings),
        ("site/shop/__init__.py", ""),
        ("site/shop/models.py", ""),
        ("site/shop/tests.py", test),
    ]);
    world.verifies_only_harmless_edits("site/shop/models.py", RAISE);
}

#[test]
fn a_django_librarys_tests_run_in_place_of_its_sample_sites() {
    let world = World::with_registries();
    let test = UNITTEST.replace("import tiny, unittest", "import tiny\nfrom django import test as unittest");
    world.files(&[
        ("requirements.txt", "Django\n"),
        ("tox.ini", "[testenv]\ncommands = coverage run -m django test --settings=tests.options\n"),
        ("tiny.py", "ONE = 1\n"),
        ("tests/__init__.py", ""),
        ("tests/options.py", "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n"),
        ("tests/test_tiny.py", &test),
        ("shop/manage.py", "import django\n"),
    ]);
    world.verifies_only_harmless_edits("tiny.py", RAISE);
}

#[test]
fn each_layout_gets_its_managers_and_its_test_command() {
    let tested = r#"{"scripts": {"test": "jest"}}"#;
    let project = "[project]\nname = 'a'\n";
    type Layout<'a> = (&'a [(&'a str, &'a str)], &'a str, Option<&'a str>);
    let django = "from django.test import TestCase\nclass A(TestCase):\n    def test_it(self): pass\n";
    let layouts: &[Layout] = &[
        (&[("package.json", &tested.replace("jest", "tsc && vitest"))], ".:npm", Some("CI=true npm test")),
        (&[("package.json", &tested.replace("jest", "vitest run"))], ".:npm", Some("npm test")),
        (
            &[("package.json", r#"{"scripts": {"test:unit": "vitest"}}"#)],
            ".:npm",
            Some("CI=true npm run test:unit"),
        ),
        (
            &[("package.json", r#"{"scripts": {"test": "npm run test:js", "test:js": "vitest"}}"#)],
            ".:npm",
            Some("CI=true npm test"),
        ),
        (
            &[("requirements.txt", ""), ("site/manage.py", "import django"), ("tests/test_a.py", django)],
            ".:pip",
            Some("python3 site/manage.py test"),
        ),
        (
            &[("requirements.txt", "pytest-django"), ("tests/settings.py", ""), ("tests/test_a.py", django)],
            ".:pip",
            Some("python3 -m pytest --ds=tests.settings"),
        ),
        (&[], "", None),
        (&[("Makefile", "test:\n")], "", Some("make test")),
        (
            &[("package.json", &tested.replace("jest", "jest --watchAll"))],
            ".:npm",
            Some("npm test -- --watchAll=false"),
        ),
        (
            &[("requirements.txt", ""), ("manage.py", "import django"), ("test_a.py", TEST_OF_TINY)],
            ".:pip",
            Some("python3 -m pytest"),
        ),
        (
            &[
                ("requirements.txt", ""),
                ("deploy/requirements.txt", ""),
                ("api/requirements.txt", ""),
                ("api/tests.py", UNITTEST),
            ],
            ".:pip api:pip",
            Some("(cd api && . /home/agent/.venvs/api/bin/activate && python3 -m unittest)"),
        ),
        (
            &[("Cargo.toml", ""), ("a/Cargo.toml", ""), ("b/Cargo.toml", ""), ("b/src/lib.rs", "#[test]")],
            ".:cargo b:cargo",
            Some("cargo test && (cd b && cargo test)"),
        ),
        (
            &[("Cargo.toml", "[package]\n[workspace]\n"), ("b/Cargo.toml", ""), ("b/src/lib.rs", "#[test]")],
            ".:cargo",
            Some("cargo test --workspace"),
        ),
        (
            &[("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#)],
            ".:npm",
            None,
        ),
        (
            &[("package.json", tested), ("examples/a/package.json", tested), ("test/a/package.json", tested)],
            ".:npm",
            Some("npm test"),
        ),
        (&[("package.json", tested), ("bun.lock", "")], ".:bun", Some("bun run test")),
        (
            &[("package.json", r#"{"packageManager": "yarn@4.1.0+sha1.0"}"#), ("package-lock.json", "{}")],
            ".:yarn",
            None,
        ),
        (
            &[("package.json", r#"{"workspaces": ["p/*"]}"#), ("p/a/package.json", tested)],
            ".:npm",
            Some("npm test --workspaces --if-present"),
        ),
        (
            &[("package.json", tested), ("my app/package.json", tested)],
            ".:npm my app:npm",
            Some("npm test && (cd 'my app' && npm test)"),
        ),
        (&[("package.json", "{}"), ("a.test.js", "require('node:test')")], ".:npm", Some("node --test")),
        (&[("package.json", tested), ("scripts/test_tool.py", TEST_OF_TINY)], ".:npm", Some("npm test")),
        (&[(".gitignore", "old/"), ("old/package.json", tested)], "", None),
        (
            &[("pyproject.toml", "[tool.ruff]\n"), ("api/pyproject.toml", project), ("api/pdm.lock", "")],
            "api:pdm",
            None,
        ),
        (
            &[("setup.py", "setup()"), ("test_a.py", TEST_OF_TINY), ("examples/test_b.py", "")],
            ".:pip",
            Some("python3 -m pytest --ignore examples"),
        ),
        (
            &[
                ("go.work", "use (\n\t./a // one\n\t./b\n)\n"),
                ("a/go.mod", ""),
                ("b/go.mod", ""),
                ("b/b_test.go", ""),
            ],
            ".:go",
            Some("go test ./a/... ./b/..."),
        ),
    ];
    for &(files, projects, test_command) in layouts {
        let answer = World::new().files(files).recommendation();
        let named = |project: &Value| {
            format!("{}:{}", project["path"].as_str().unwrap(), project["manager"].as_str().unwrap())
        };
        let found: Vec<_> = answer["projects"].as_array().unwrap().iter().map(named).collect();
        assert_eq!(
            (found.join(" ").as_str(), answer["test_command"].as_str()),
            (projects, test_command),
            "{files:?}"
        );
    }
}

#[test]
fn a_manifest_means_the_same_however_it_was_saved() {
    let tox = "[testenv]\ndeps =\n    mock\n";
    let workflow = "- run: pip install pytest greet\n- run: pytest\n";
    let forms: [fn(&str) -> String; 4] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| text.replace("deps", "Deps"),
    ];
    for form in forms {
        let world = World::new();
        world.files(&[("tox.ini", &form(tox)), (".github/workflows/ci.yml", &form(workflow))]);
        let answer = world.files(&[("test_a.py", TEST_OF_TINY)]).recommendation();
        assert_has(
            answer["projects"][0]["setup"].as_str().unwrap(),
            &["pip install mock ", "pip install greet "],
        );
    }
}

#[test]
fn a_manifest_that_cannot_be_read_is_named() {
    let damaged = [
        ("package.json", "{\"name\": }"),
        ("web/package.json", "[]"),
        ("pyproject.toml", "[project\n"),
        ("Cargo.toml", "<<<<<<< HEAD\n"),
        ("mise.toml", "[tools\n"),
    ];
    for file in damaged {
        let world = World::with_toolchains();
        world.files(&[file]).attempt("true").refused_with(&[&format!("{} cannot be read", file.0)]);
        // The agent's task may be to mend it.
        world.sh("true").ok();
    }
}

#[test]
fn a_manifest_that_is_a_link_out_of_the_repository_is_not_read() {
    let world = World::new();
    world.write("canary", r#"{"engines": {"node": "77"}}"#).outside("ln -s ../canary repo/package.json");
    let run = world.cli(&["env", "recommend", "repo"]).ok();
    assert_has(&run.stderr, &["package.json cannot be read"]);
    assert_lacks(&run.stdout, &["77"]);
    world.outside("rm repo/package.json; cp canary repo/real; ln -s real repo/package.json");
    assert_eq!(world.recommendation()["toolchains"][0]["wanted"], "77");
}

#[test]
fn a_project_whose_tool_is_missing_is_named_beside_one_that_can_be_set_up() {
    let world = World::with_registries();
    world.program("bin/go", "exit 1").files(&[
        ("package.json", "{}"),
        ("tool/go.mod", ""),
        ("tool/a_test.go", ""),
    ]);
    assert_has(&world.attempt("true").ok().stdout, &["the go project in tool is neither set up nor tested"]);
}

#[test]
fn inferred_tests_that_fail_are_reported_and_change_no_outcome() {
    let run = with_unittest().sh("echo 'ONE = 2' > tiny.py").ok();
    let verification = &run.receipt["verification"];
    assert_eq!(
        [&run.receipt["outcome"], &verification["status"], &verification["inferred_command"]],
        ["success", "failed", "python3 -m unittest"]
    );
    assert_has(&run.stdout, &["success, but the inferred tests failed"]);
}

#[test]
fn inferred_tests_do_not_run_without_a_change() {
    assert_eq!(with_unittest().sh("true").ok().receipt["verification"]["status"], "none");
}

#[test]
fn no_verify_skips_only_inferred_tests() {
    let world = with_unittest();
    let run = |out| world.cli(&["run", "repo", "--no-verify", "--out", out, "--", "rm", "tiny.py"]);
    assert_has(&run("first").ok().stdout, &["success, but nothing was checked"]);
    world.baseline(json!({"test_command": "python3 -m unittest"}));
    run("second").exits(1);
}

#[test]
fn run_tests_runs_the_inferred_command() {
    with_unittest().calls(json!({}), json!([["run_tests", {}]])).ok().replied(&["Ran 1 test"]);
    World::new().calls(json!({}), json!([["run_tests", {}]])).ok().replied(&["ERROR no tests were found"]);
}
