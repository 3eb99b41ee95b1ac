//! npm, pnpm and Yarn 1.

use crate::harness::*;

pub(super) const THROW: &str = "throw new Error()";

/// A package that takes `wave` ^1.0.0, locked by `lock` before 1.1.0 came out. Its test wants 1.0.0, installed with its script.
pub(super) fn locked(manifest: Value, lock: &str) -> World {
    let world = World::with_registries();
    let base =
        json!({"name": "app", "dependencies": {"wave": "^1.0.0"}, "scripts": {"test": "node test.js"}});
    let test = "require('./index.js'); require('assert').equal(require('wave').version, '1.0.0');\n";
    world.files(&[
        ("package.json", &format!("{:#}\n", merged(base, manifest))),
        ("index.js", ""),
        ("test.js", test),
    ]);
    world.publish_tarball("wave", "1.0.0", json!({}));
    world.outside(&format!(
        "cd repo; export npm_config_registry={REGISTRY}/npm/ npm_config_update_notifier=false npm_config_audit=false
         export PATH={}:$PATH; {lock}; rm -rf node_modules",
        installed("node_modules/.bin")
    ));
    world.publish_tarball("wave", "1.1.0", json!({}));
    world
}

const NPM_LOCK: &str = "npm install --silent --ignore-scripts --omit-lockfile-registry-resolved";

#[test]
fn npm_installs_the_locked_version_and_its_tests_contact_nobody() {
    let run = locked(json!({}), NPM_LOCK).verifies_only_harmless_edits("index.js", THROW);
    assert_eq!(run.receipt["verification"]["refused"], json!({}));
}

#[test]
fn pnpm_is_got_at_the_pinned_version_and_installs_the_locked_one() {
    let world = locked(json!({"packageManager": "pnpm@10.18.0"}), "pnpm install --silent");
    let run = world.verifies_only_harmless_edits("index.js", THROW);
    let expected = json!([{"name": "pnpm", "wanted": "10.18.0", "from": "package.json", "found": "10.18.0"}]);
    assert_eq!(run.receipt["setup"]["toolchains"], expected);
}

#[test]
fn a_yarn_lock_with_yarns_own_addresses_installs_through_the_operators_registry() {
    let lock = format!(
        "yarn --silent --registry {REGISTRY}/npm/; default=$(env -u npm_config_registry yarn config get registry)
         sed -i \"s|{REGISTRY}/npm|$default|\" yarn.lock; grep -q \"$default/wave\" yarn.lock"
    );
    let run = locked(json!({}), &lock).verifies_only_harmless_edits("index.js", THROW);
    assert_eq!(run.receipt["setup"]["refused"], json!({}));
}

#[test]
fn an_outdated_lock_is_named() {
    let yarn = format!("yarn --silent --registry {REGISTRY}/npm/");
    for (lock, file) in
        [(NPM_LOCK, "package-lock.json"), ("pnpm install --silent", "pnpm-lock.yaml"), (&yarn, "yarn.lock")]
    {
        let world = locked(json!({}), lock);
        world.outside("sed -i 's/\\^1.0.0/^1.1.0/' repo/package.json");
        assert_has(
            world.attempt("true").exits(1).reason(),
            &["setup failed", &format!("{file}; if it is out of date")],
        );
    }
}

#[test]
fn a_compiled_package_of_a_pnpm_workspace_is_never_stale() {
    let world = World::with_registries();
    let a = json!({"name": "a", "main": "dist/index.js", "scripts": {"build": "mkdir -p dist && cp src/index.js dist/"}});
    let b = json!({"name": "b", "dependencies": {"a": "workspace:*"}, "scripts": {"test": "node -e 'require(\"a\")'"}});
    world.files(&[
        ("package.json", "{}"),
        ("pnpm-workspace.yaml", "packages:\n  - 'packages/*'\n"),
        ("packages/a/package.json", &a.to_string()),
        ("packages/a/src/index.js", "console.log('first');\n"),
        ("packages/b/package.json", &b.to_string()),
    ]);
    world.outside(&format!(
        "cd repo; {} install --silent --lockfile-only",
        installed("node_modules/.bin/pnpm")
    ));
    world.verifies_only_harmless_edits("packages/a/src/index.js", THROW);

    let hit = world
        .files(&[("packages/a/src/index.js", "console.log('second');\n")])
        .attempt("node packages/a")
        .ok();
    assert_eq!((hit.log().as_str(), &hit.receipt["setup"]["cache"]), ("second\n", &json!("hit")));
}

#[test]
fn a_dependency_that_yarn_copies_from_a_folder_is_never_stale() {
    let world = World::with_registries();
    let manifest = json!({"packageManager": "yarn@1.22.22", "dependencies": {"part": "file:./part"}, "scripts": {"test": "node -e 'require(\"part\")'"}});
    world.files(&[
        ("package.json", &manifest.to_string()),
        ("part/package.json", r#"{"name": "part", "version": "1.0.0"}"#),
        ("part/index.js", ""),
    ]);
    world.verifies_only_harmless_edits("part/index.js", THROW);
}

#[test]
fn the_projects_postinstall_patches_a_dependency_once_on_a_miss_and_on_a_hit() {
    let scripts = json!({"postinstall": "cat fix.txt >> node_modules/wave/index.js", "prepare": "husky"});
    let world = locked(json!({"scripts": scripts}), NPM_LOCK);
    for (fix, cache) in [("// first\n", "miss"), ("// second\n", "hit")] {
        let run = world.files(&[("fix.txt", fix)]).attempt("cat node_modules/wave/index.js").ok();
        assert_eq!(
            (run.log(), &run.receipt["setup"]["cache"]),
            (format!("exports.version = '1.0.0';\n{fix}"), &json!(cache))
        );
    }
}

#[test]
fn a_project_that_does_not_build_still_gets_its_agent() {
    let world = locked(json!({"scripts": {"prepare": "test -e mended"}}), NPM_LOCK);
    world.baseline(json!({"test_command": "npm test"}));
    let unmended = world.attempt("touch other").exits(1);
    assert_has(unmended.reason(), &["test_command: the project could not be built"]);
    assert_has(
        &world.attempt("touch mended").ok().stdout,
        &["did not build before the agent started", "passed: test_command"],
    );
}

#[test]
fn a_change_to_the_manifest_is_said_not_to_have_been_installed() {
    let run = locked(json!({}), NPM_LOCK).attempt("sed -i 's/1.0.0/1.1.0/' package.json").ok();
    assert_has(
        &run.stdout,
        &["the change edits package.json, and the checks had the dependencies from before it"],
    );
}

#[test]
fn a_backend_and_a_frontend_are_both_set_up_and_tested() {
    let world = locked(json!({}), NPM_LOCK);
    world.outside("mv repo frontend; mkdir repo; mv frontend repo/");
    world.publish_wheel("greet", "1.0", &[]).files(&[
        ("backend/requirements.txt", "greet\n"),
        ("backend/tiny.py", ""),
        ("backend/test_x.py", super::python::LOCKED_TEST),
    ]);
    world.verifies_only_harmless_edits("frontend/index.js", THROW);
    world.attempt("echo 'raise SystemError' >> backend/tiny.py").exits(1);
}

#[test]
fn a_project_within_another_that_cannot_be_installed_is_named_and_stops_nothing() {
    let world = locked(json!({}), NPM_LOCK);
    world.files(&[("site/package.json", r#"{"dependencies": {"absent": "1"}}"#)]);
    let run = world.attempt("echo >> index.js").ok();
    assert_has(
        &run.stdout,
        &["the npm project in site could not be set up", "not cached", "passed: inferred tests"],
    );
}

#[test]
fn a_committed_build_that_the_tests_load_is_never_stale() {
    let cases =
        [("build", "node build/app.js", ""), ("compile", "npm run test:unit", "require('../build/app.js')")];
    for (name, test, test_file) in cases {
        let scripts = json!({name: "cp src/app.js build/", "test": test, "test:unit": "node test/a.js"});
        let world = World::with_registries();
        world.files(&[
            ("package.json", &json!({"scripts": scripts}).to_string()),
            ("src/app.js", ""),
            ("build/app.js", ""),
            ("test/a.js", test_file),
        ]);
        world.verifies_only_harmless_edits("src/app.js", THROW);
    }
}

#[test]
fn a_build_that_no_test_loads_is_not_run() {
    let manifest = json!({"name": "ms", "main": "dist/a.js", "scripts": {"build": "false", "test": "jest"}});
    let test = "require('..'); require('../lib/a'); require('msw'); 'a.b'.split('.')";
    let world = World::new();
    world.files(&[("package.json", &manifest.to_string()), ("src/__tests__/a.js", test)]);
    assert_lacks(world.recommendation()["projects"][0]["setup"].as_str().unwrap(), &["run build"]);
}

#[test]
fn a_package_that_depends_on_itself_is_never_stale() {
    let world = World::with_registries();
    let manifest = json!({
        "name": "app", "version": "1.0.0", "packageManager": "yarn@1.22.22",
        "devDependencies": {"self": "file:."}, "scripts": {"test": "node -e 'require(\"self\")'"},
    });
    world.files(&[("package.json", &manifest.to_string()), ("index.js", "")]);
    world.verifies_only_harmless_edits("index.js", THROW);
}

#[test]
fn a_member_that_pnpm_injects_is_never_stale() {
    let world = World::with_registries();
    let root = json!({
        "dependencies": {"a": "workspace:*"}, "dependenciesMeta": {"a": {"injected": true}},
        "scripts": {"test": "node -e 'require(\"a\")'"},
    });
    world.files(&[
        ("package.json", &root.to_string()),
        ("pnpm-workspace.yaml", "packages: [a]\ndedupeInjectedDeps: false\n"),
        ("a/package.json", r#"{"name": "a", "version": "1.0.0"}"#),
        ("a/index.js", ""),
    ]);
    world.verifies_only_harmless_edits("a/index.js", THROW);
}

#[test]
fn a_script_that_only_installs_a_subfolder_is_left_to_setup() {
    let world = locked(json!({}), NPM_LOCK);
    world.outside("mv repo client; mkdir repo; mv client repo/");
    world.files(&[(
        "package.json",
        r#"{"scripts": {"postinstall": "cd client && npm ci --fetch-retries 0"}}"#,
    )]);
    world.verifies_only_harmless_edits("client/index.js", THROW);
}

#[test]
fn a_lock_whose_peers_disagree_is_installed_as_it_is() {
    let world = locked(json!({}), "true");
    world.publish_tarball("plugin", "1.0.0", json!({"peerDependencies": {"wave": "1.1.0"}}));
    world.outside(&format!(
        "cd repo; {NPM_LOCK} --registry {REGISTRY}/npm/ --no-audit --legacy-peer-deps --save-exact wave@1.0.0 plugin; rm -r node_modules"
    ));
    world.verifies_only_harmless_edits("index.js", THROW);
}
