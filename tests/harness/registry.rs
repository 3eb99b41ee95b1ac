//! Package registries on loopback, with the real managers in them, and tiny packages of the tests' own.

use std::process::Command;

use serde_json::{Value, json};

use super::{Run, World, installed, merged, test_program};

/// Where a program of the test's own, outside any sandbox, finds the registries.
pub(crate) const REGISTRY: &str = "http://127.0.0.1:9300";

impl World {
    /// A world whose operator has Debian's Python, Node.js and Rust, and whose pip and npm use `registry.py`.
    pub(crate) fn with_registries() -> Self {
        let world = Self::with_toolchains();
        world.outside(&format!(
            "mkdir -p registry/pypi registry/npm registry/crates; rm repo/a.txt; ln -s /usr/bin/python3 bin/
             ln -s '{}'/*.whl registry/pypi/; ln -s '{}'/*.tgz registry/npm/",
            installed("packages"),
            installed("packages"),
        ));
        world.serve(9300, Command::new("/usr/bin/python3").arg(test_program("registry.py")));
        world.write(
            "home/.config/pip/pip.conf",
            "[global]\nindex-url = http://registry.test/pypi/\ntrusted-host = registry.test\n",
        );
        world.write("home/.npmrc", "registry=http://registry.test/npm/\n");
        world
    }

    /// Writes files into the repository.
    pub(crate) fn files(&self, files: &[(&str, &str)]) -> &Self {
        for (name, content) in files {
            self.write(&format!("repo/{name}"), content);
        }
        self
    }

    /// Publishes a wheel whose one module has its `VERSION`.
    pub(crate) fn publish_wheel(&self, name: &str, version: &str, requires: &[&str]) -> &Self {
        let (folder, info) = (format!("wheels/{name}-{version}"), format!("{name}-{version}.dist-info"));
        let requires: String = requires.iter().map(|name| format!("Requires-Dist: {name}\n")).collect();
        let files = [
            (format!("{name}.py"), format!("VERSION = '{version}'\n")),
            (
                format!("{info}/METADATA"),
                format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"),
            ),
            (
                format!("{info}/WHEEL"),
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned(),
            ),
            (
                format!("{info}/RECORD"),
                format!("{name}.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"),
            ),
        ];
        for (file, content) in files {
            self.write(&format!("{folder}/{file}"), content);
        }
        self.outside(&format!(
            "cd {folder}; /usr/bin/python3 -m zipfile -c ../../registry/pypi/{name}-{version}-py3-none-any.whl *"
        ));
        self
    }

    /// Publishes an npm package that exports its `version`, and has the other fields of `manifest`.
    pub(crate) fn publish_tarball(&self, name: &str, version: &str, manifest: Value) -> &Self {
        let folder = format!("tarballs/{name}-{version}");
        let manifest = merged(json!({"name": name, "version": version}), manifest);
        self.write(&format!("{folder}/package/package.json"), manifest.to_string());
        self.write(&format!("{folder}/package/index.js"), format!("exports.version = '{version}';\n"));
        self.outside(&format!("tar czf registry/npm/{name}-{version}.tgz -C {folder} package"));
        self
    }

    /// An attempt with the default setup, whose agent is a shell script.
    pub(crate) fn attempt(&self, script: &str) -> Run {
        self.sh_with(default_setup(), script)
    }

    /// What a new user does: `policy init`, a harmless edit of `file` on a cache miss, and then, on a hit, one
    /// that appends `breaking`. The first must verify, and the second must not. Returns the first.
    #[track_caller]
    pub(crate) fn verifies_only_harmless_edits(&self, file: &str, breaking: &str) -> Run {
        self.cli(&["policy", "init", "repo"]).ok();
        let harmless = self.attempt(&format!("echo >> {file}")).ok();
        assert_eq!(harmless.receipt["verification"]["status"], "passed", "{}", harmless.stdout);
        assert_eq!((harmless.paths("changed"), harmless.paths("left_out")), (vec![file], vec![]));

        let broken = self.attempt(&format!("echo '{breaking}' >> {file}")).exits(1);
        assert_eq!(broken.receipt["verification"]["status"], "failed", "{}", broken.stdout);
        if harmless.receipt["setup"]["cache"] != "none" {
            let setup = &broken.receipt["setup"];
            assert_eq!(
                (&setup["cache"], &setup["contacts"]),
                (&json!("hit"), &json!({})),
                "{}",
                harmless.stdout
            );
        }
        harmless
    }

    /// What `env recommend --json` says of the repository.
    pub(crate) fn recommendation(&self) -> Value {
        serde_json::from_str(&self.cli(&["env", "recommend", "repo", "--json"]).ok().stdout).unwrap()
    }
}

/// A spec that leaves setup to the runner, and leads `registry.test` to the registries.
pub(crate) fn default_setup() -> Value {
    json!({"environment": {"setup": null}, "network": {"resolve": {"registry.test:80": "127.0.0.1:9300"}}})
}
