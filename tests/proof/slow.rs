//! The table, for the test runners that are large. `make test-managers` runs these, and `make test` does not.

use super::project;
use super::table::{Language, NODE, table};
use crate::harness::*;

/// The repository's `node_modules` is made by setup, from links to the installed packages.
fn with_packages(command: &str, files: &[(&str, &str)]) -> World {
    let world = project(command, files);
    let packages = installed("runners/node_modules");
    let setup = format!("mkdir node_modules; ln -s {packages}/* {packages}/.bin node_modules/");
    let spec =
        json!({"environment": {"setup": setup, "setup_hosts": []}, "agent": {"read_only": [packages]}});
    world.write("repo/.gitignore", "node_modules\n").write("base.json", spec.to_string());
    world
}

fn with_go(command: &str, files: &[(&str, &str)]) -> World {
    let world = project(command, files);
    world.set("PATH", &format!("/usr/bin:/bin:{}", installed("slow/bin")));
    // Each run would otherwise compile the standard library again.
    let setup = "go vet testing && go build testing/...";
    world.write("base.json", json!({"environment": {"setup": setup, "setup_hosts": []}}).to_string());
    world
}

const JEST: Language = Language {
    world: with_packages,
    others: &[("package.json", r#"{"scripts": {"test": "NODE_OPTIONS=--experimental-vm-modules jest"}}"#)],
    tests: (
        "calc.test.js",
        "const { double, half } = require('./calc.js');\ndescribe('calc', () => {\nTESTS});\n",
    ),
    deselection: ("package.json", r#"{"scripts": {"test": "jest -t zero"}}"#),
    ..NODE
};

const MOCHA: Language = Language {
    others: &[("package.json", r#"{"scripts": {"test": "mocha --reporter dot *.test.js"}}"#)],
    deselection: (".mocharc.json", r#"{"grep": "zero"}"#),
    prefix: "calc.test.js > calc ",
    ..JEST
};

const VITEST: Language = Language {
    others: &[("package.json", r#"{"type": "module", "scripts": {"test": "vitest run"}}"#)],
    code: ("calc.js", "export const double = n => n * 2;\nexport const half = n => n / 3;\n"),
    tests: (
        "calc.test.js",
        "import { describe, it } from 'vitest';\nimport { double, half } from './calc.js';\ndescribe('calc', () => {\nTESTS});\n",
    ),
    deselection: ("vite.config.js", "export default { test: { testNamePattern: 'zero' } };\n"),
    ..JEST
};

const GO: Language = Language {
    world: with_go,
    command: "go test ./...",
    others: &[("go.mod", "module calc\ngo 1.21\n")],
    code: (
        "calc.go",
        "package calc\nfunc double(n int) int { return n * 2 }\nfunc half(n int) int { return n / 3 }\n",
    ),
    tests: ("calc_test.go", "package calc\nimport \"testing\"\nTESTS"),
    test: "func Test_NAME(t *testing.T) { if !(CHECK) { t.Fail() } }\n",
    skipped_test: "func Test_NAME(t *testing.T) { t.Skip() }\n",
    deselection: (
        "main_test.go",
        "package calc\nimport (\"flag\"; \"testing\")\nfunc TestMain(m *testing.M) { flag.Set(\"test.run\", \"zero\"); m.Run() }\n",
    ),
    prefix: "calc.Test_",
};

table!(jest, JEST);
table!(mocha, MOCHA);
table!(vitest, VITEST);
table!(go, GO);
