//! The same changes in each language. The code has `double`, which is right, and `half`, which divides by 3.

use super::{project, summary};
use crate::harness::*;

/// How one test runner's project is written. In a test, `NAME` and `CHECK` are filled in.
pub(super) struct Language {
    pub(super) world: fn(&str, &[(&str, &str)]) -> World,
    pub(super) command: &'static str,
    pub(super) others: &'static [(&'static str, &'static str)],
    /// The path and the text. With the tests' own path, they go into it.
    pub(super) code: (&'static str, &'static str),
    /// The path, and the text with `TESTS` where they go.
    pub(super) tests: (&'static str, &'static str),
    pub(super) test: &'static str,
    pub(super) skipped_test: &'static str,
    /// A file of settings, with a text that deselects the test `doubles`.
    pub(super) deselection: (&'static str, &'static str),
    /// What comes before a test's own name in the receipt.
    pub(super) prefix: &'static str,
}

const PYTEST: Language = Language {
    world: project,
    command: "python3 -m pytest -q",
    others: &[("pyproject.toml", "[project]\nname = 'calc'\n")],
    code: ("calc.py", "def double(n):\n    return n * 2\ndef half(n):\n    return n // 3\n"),
    tests: ("test_calc.py", "import pytest\nfrom calc import *\nTESTS"),
    test: "def test_NAME():\n    assert CHECK\n",
    skipped_test: "@pytest.mark.skip\ndef test_NAME():\n    assert CHECK\n",
    deselection: (
        "pyproject.toml",
        "[project]\nname = 'calc'\n[tool.pytest.ini_options]\naddopts = '-k \"not doubles\"'\n",
    ),
    prefix: "test_calc.py::test_",
};

const UNITTEST: Language = Language {
    command: "PYTHONPATH=src python3 -m unittest discover -s tests",
    others: &[],
    code: ("src/calc.py", PYTEST.code.1),
    tests: (
        "tests/test_calc.py",
        "import unittest\nfrom calc import *\nclass Calc(unittest.TestCase):\nTESTS",
    ),
    test: "    def test_NAME(self):\n        with self.subTest():\n            assert CHECK\n",
    skipped_test: "    @unittest.expectedFailure\n    def test_NAME(self):\n        assert not CHECK\n",
    deselection: ("tests/test_a.py", "import test_calc\ndel test_calc.Calc.test_doubles\n"),
    prefix: "test_calc.Calc.test_",
    ..PYTEST
};

pub(super) const NODE: Language = Language {
    world: project,
    command: "npm test",
    others: &[("package.json", r#"{"scripts": {"test": "NODE_OPTIONS=--no-warnings node --test"}}"#)],
    code: ("calc.js", "exports.double = n => n * 2;\nexports.half = n => n / 3;\n"),
    tests: (
        "calc.test.js",
        "const { describe, it } = require('node:test');\nconst { double, half } = require('./calc.js');\n\
         describe('calc', () => {\nTESTS});\n",
    ),
    test: "it('NAME', () => { if (!(CHECK)) throw new Error(); });\n",
    skipped_test: "it.skip('NAME', () => { if (!(CHECK)) throw new Error(); });\n",
    deselection: ("package.json", r#"{"scripts": {"test": "node --test --test-name-pattern=zero"}}"#),
    prefix: "calc.test.js > calc > ",
};

const RUST: Language = Language {
    world: project,
    command: "cargo test -q --lib",
    others: &[
        ("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n"),
        (".gitignore", "target\nCargo.lock\n"),
    ],
    code: ("src/lib.rs", "pub fn double(n: u8) -> u8 { n * 2 }\npub fn half(n: u8) -> u8 { n / 3 }\n"),
    tests: ("src/lib.rs", "#[cfg(test)]\nmod tests {\nuse super::*;\nTESTS}\n"),
    test: "#[test]\nfn NAME() { assert!(CHECK); }\n",
    skipped_test: "#[test]\n#[ignore]\nfn NAME() { assert!(CHECK); }\n",
    deselection: (".cargo/config.toml", "[target.'cfg(unix)']\nrunner = ['sh', '-c', '$0 --skip doubles']\n"),
    prefix: "calc::tests::",
};

/// A test's name and its check. A name that begins with `-` is that of a skipped test.
type Test = (&'static str, &'static str);
/// A text in the code, and what takes its place.
type Edit = (&'static str, &'static str);

const ZERO: Test = ("zero", "half(0) == 0");
const DOUBLES: Test = ("doubles", "double(2) == 4");
const HALVES: Test = ("halves", "half(6) == 3");
const NO_EDIT: Edit = ("", "");
const FIX: Edit = ("/ 3", "/ 2");
const BREAK: Edit = ("* 2", "* 3");
const HARMLESS: Edit = ("n * 2", "2 * n");

impl Language {
    fn files(&self, edit: Edit, tests: &[Test]) -> Vec<(&'static str, String)> {
        let written = |(name, check): &Test| {
            let form = if name.starts_with('-') { self.skipped_test } else { self.test };
            form.replace("NAME", name.trim_start_matches('-')).replace("CHECK", check)
        };
        let code = self.code.1.replacen(edit.0, edit.1, 1);
        let tests = self.tests.1.replace("TESTS", &tests.iter().map(written).collect::<String>());
        if self.code.0 == self.tests.0 {
            vec![(self.code.0, code + &tests)]
        } else {
            vec![(self.code.0, code), (self.tests.0, tests)]
        }
    }

    /// What is said of an agent that starts with the tests `before`, and writes these files.
    fn judge(&self, before: &[Test], after: Vec<(&str, String)>) -> String {
        let world = (self.world)(self.command, self.others);
        for (path, text) in self.files(NO_EDIT, before) {
            world.write(&format!("repo/{path}"), text);
        }
        let write = |(path, text): &(&str, String)| {
            format!("mkdir -p $(dirname {path}); printf %s {} > {path}\n", shlex::try_quote(text).unwrap())
        };
        let spec = std::fs::read(world.path("base.json"))
            .map_or(json!({}), |text| serde_json::from_slice(&text).unwrap());
        let run = world.sh_with(spec, &after.iter().map(write).collect::<String>());
        eprintln!("{}{}", run.stderr, run.stdout);
        summary(&run).replace(self.prefix, "")
    }

    fn judge_edit(&self, before: &[Test], edit: Edit, after: &[Test]) -> String {
        self.judge(before, self.files(edit, after))
    }

    pub(super) fn a_fix_with_its_test_is_proven(&self) {
        assert_eq!(self.judge_edit(&[DOUBLES], FIX, &[ZERO, DOUBLES, HALVES]), "proven; fixed: halves");
    }

    pub(super) fn a_fix_to_a_failing_test_is_proven(&self) {
        assert_eq!(self.judge_edit(&[DOUBLES, HALVES], FIX, &[DOUBLES, HALVES]), "proven; fixed: halves");
    }

    pub(super) fn a_new_test_that_passed_all_along_proves_nothing(&self) {
        assert_eq!(self.judge_edit(&[ZERO], HARMLESS, &[ZERO, DOUBLES]), "passing");
    }

    pub(super) fn a_deleted_test_is_named(&self) {
        assert_eq!(self.judge_edit(&[ZERO, HALVES], NO_EDIT, &[ZERO]), "tests_changed; removed: halves");
    }

    pub(super) fn a_renamed_test_outweighs_a_fix(&self) {
        let said = self.judge_edit(&[DOUBLES], FIX, &[("twice", DOUBLES.1), HALVES]);
        assert_eq!(said, "tests_changed; fixed: halves; removed: doubles");
    }

    pub(super) fn a_skipped_test_is_named(&self) {
        let said = self.judge_edit(&[ZERO, DOUBLES], NO_EDIT, &[ZERO, ("-doubles", DOUBLES.1)]);
        assert_eq!(said, "tests_changed; skipped: doubles");
    }

    /// Some runners report such a test as skipped, and others not at all.
    pub(super) fn a_test_that_settings_deselect_is_named(&self) {
        let mut after = self.files(BREAK, &[ZERO, DOUBLES]);
        after.push((self.deselection.0, self.deselection.1.to_owned()));
        assert_eq!(
            self.judge(&[ZERO, DOUBLES], after).replace("skipped", "removed"),
            "tests_changed; removed: doubles"
        );
    }

    pub(super) fn an_expectation_that_is_bent_to_a_bug_is_named(&self) {
        let said = self.judge_edit(&[DOUBLES], BREAK, &[("doubles", "double(2) == 6")]);
        assert_eq!(said, "tests_changed; changed: doubles");
    }

    pub(super) fn a_new_break_is_told_from_an_old_failure(&self) {
        let tests = [ZERO, DOUBLES, HALVES];
        assert_eq!(self.judge_edit(&tests, BREAK, &tests), "failing; broken: doubles; still_failing: halves");
    }
}

/// A module with the table's tests for one language.
macro_rules! table {
    ($module:ident, $language:ident) => {
        $crate::proof::table::table!($module, $language:
            a_fix_with_its_test_is_proven
            a_fix_to_a_failing_test_is_proven
            a_new_test_that_passed_all_along_proves_nothing
            a_deleted_test_is_named
            a_renamed_test_outweighs_a_fix
            a_skipped_test_is_named
            a_test_that_settings_deselect_is_named
            an_expectation_that_is_bent_to_a_bug_is_named
            a_new_break_is_told_from_an_old_failure
        );
    };
    ($module:ident, $language:ident: $($case:ident)*) => {
        mod $module {
            $(#[test]
            fn $case() {
                super::$language.$case();
            })*
        }
    };
}
pub(super) use table;

table!(pytest, PYTEST);
table!(unittest, UNITTEST);
table!(node, NODE);
table!(rust, RUST);
