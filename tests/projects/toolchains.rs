//! Version files, and tools that lie in the operator's home.

use super::node::THROW;
use super::python::RAISE;
use crate::harness::*;

/// Puts a stand-in for one version of Python where pyenv, or another manager, would.
fn install_python(world: &World, store: &str, version: &str) {
    let script = format!("case $1 in -I) echo $0 ;; *) echo Python {version} ;; esac");
    world.program(&format!("home/{store}/{version}/bin/python3"), &script);
}

#[test]
fn the_python_that_python_version_names_runs() {
    let world = World::with_registries();
    world.outside(&format!(
        "mkdir -p home/.pyenv/versions; ln -s {} home/.pyenv/versions/3.12",
        installed("conda")
    ));
    let test = "import sys, tiny\ndef test_it():\n    assert sys.version_info[:2] == (3, 12)\n";
    world.files(&[(".python-version", "3.12\r\n"), ("tiny.py", "type N = int\n"), ("test_tiny.py", test)]);
    let run = world.verifies_only_harmless_edits("tiny.py", RAISE);
    assert_has(&run.stdout, &["(.python-version asks for 3.12)"]);
}

#[test]
fn the_node_that_nvmrc_names_is_got_from_the_registry() {
    let world = World::with_registries();
    let manifest = json!({"scripts": {"test": "node index.js"}});
    let code = "Object.groupBy([], String); require('assert').equal(process.version, 'v22.11.0');\n";
    world.files(&[(".nvmrc", "v22.11.0\n"), ("package.json", &manifest.to_string()), ("index.js", code)]);
    let run = world.verifies_only_harmless_edits("index.js", THROW);
    let expected = json!([{"name": "node", "wanted": "v22.11.0", "from": ".nvmrc", "found": "22.11.0"}]);
    assert_eq!(run.receipt["setup"]["toolchains"], expected);
}

#[test]
fn a_version_that_nobody_has_is_named_beside_the_one_that_ran() {
    let world = World::with_registries();
    world.files(&[(".nvmrc", "99\n"), (".python-version", "3.99\n"), ("rust-toolchain", "1.1.0\n")]);
    let run = world.attempt("node --version; python3 --version; cargo --version").ok();
    assert_has(
        &run.stdout,
        &[
            ".nvmrc asks for node 99, and",
            "asks for python 3.99, and",
            "asks for rust 1.1.0, and",
            "runs in its place",
        ],
    );
    let node = &run.receipt["setup"]["toolchains"][1];
    assert_has(&run.log(), &[&format!("v{}\n", node["found"].as_str().unwrap())]);
}

#[test]
fn each_kind_of_version_file_chooses_among_the_machines_copies() {
    let cases = [
        (".python-version", "3.50.1\n", "3.50.1"),
        (".python-version", "3.50.7\n", "3.50.2"),
        (".tool-versions", "nodejs system\npython 3.51.0 3.50.1 # both\n", "3.51.0"),
        ("Pipfile", "[requires]\npython_version = '3.51'\n", "3.51.0"),
        ("mise.toml", "[tools]\npython = {version = '3.52'}\n", "3.52.0"),
        ("pyproject.toml", "[project]\nname = 'a'\nrequires-python = '>=3.50, !=3.50.*'\n", "3.51.0"),
        ("pyproject.toml", "[tool.poetry.dependencies]\npython = '~3.52'\n", "3.52.0"),
    ];
    for (file, content, version) in cases {
        let world = World::new();
        install_python(&world, ".pyenv/versions", "3.50.1");
        install_python(&world, ".pyenv/versions", "3.50.2");
        install_python(&world, ".asdf/installs/python", "3.51.0");
        install_python(&world, ".local/share/mise/installs/python", "3.52.0");
        let run = world.files(&[(file, content)]).sh("python3 --version").ok();
        assert_eq!(run.log(), format!("Python {version}\n"), "{content}");
        assert_eq!(run.receipt["setup"]["toolchains"][0]["found"], version);
    }
}

#[test]
fn a_projects_own_version_file_wins_over_what_its_neighbour_inherits() {
    let world = World::new();
    install_python(&world, ".pyenv/versions", "3.50.1");
    install_python(&world, ".pyenv/versions", "3.51.0");
    world.files(&[
        (".tool-versions", "python 3.50.1\n"),
        ("app/package.json", "{}"),
        ("backend/requirements.txt", ""),
        ("backend/.python-version", "3.51\n"),
    ]);
    assert_eq!(world.sh("python3 --version").ok().log(), "Python 3.51.0\n");
}

#[test]
fn a_program_in_a_node_modules_folder_on_path_runs_inside() {
    let world = World::with_toolchains();
    world.set("PATH", &format!("{}:{}", installed("node_modules/.bin"), std::env::var("PATH").unwrap()));
    assert_eq!(world.sh("pnpm --version").ok().log(), "10.18.0\n");
}

#[test]
fn links_and_shims_into_the_home_run_while_the_rest_of_it_stays_hidden() {
    World::as_each_user(|world| {
        let home = world.at("home");
        let venv = format!("{home}/.local/share/pipx/venvs/greet");
        world.outside(&format!(
            "/usr/bin/python3 -m venv --without-pip {venv}; echo 'print(\"pipx\")' > $(echo {venv}/lib/*/site-packages)/words.py
             printf '#!{venv}/bin/python\\nimport words\\n' > {venv}/bin/greet; chmod +x {venv}/bin/greet"
        ));
        for (prefix, name) in
            [("brew/Cellar/brewed/1", "brewed"), (".local/share/mise/installs/tool/1", "shimmed")]
        {
            world.program(&format!("home/{prefix}/bin/{name}"), &format!("cat {home}/{prefix}/share/words"));
            world.write(&format!("home/{prefix}/share/words"), format!("{name}\n"));
        }
        world.program(
            "home/.local/share/mise/shims/shimmed",
            &format!("exec {home}/.local/share/mise/installs/tool/1/bin/shimmed \"$@\""),
        );
        world.program("home/.local/bin/leak", &format!("cat {home}/.ssh/key"));
        let secrets = [
            ".ssh/key",
            ".local/share/keys",
            ".local/share/pipx/notes",
            ".local/share/mise/settings",
            "linked",
        ];
        for name in secrets {
            world.write(&format!("home/{name}"), "canary");
        }
        world.outside(&format!(
            "cd home; ln -s {venv}/bin/greet ../../brew/Cellar/brewed/1/bin/brewed ../../linked .local/bin/"
        ));
        world.set("PATH", &format!("{home}/.local/bin:{home}/.local/share/mise/shims:/usr/bin:/bin"));
        let script = format!(
            "greet; brewed; shimmed; cd {home}; {{ leak; cat .local/bin/linked {}; }} 2>/dev/null || true",
            secrets.join(" ")
        );
        assert_eq!(world.sh(&script).ok().log(), "pipx\nbrewed\nshimmed\n");
    });
}

#[test]
fn a_manager_that_needs_a_newer_node_is_got_with_it() {
    let world = World::with_registries();
    let program = "#!/usr/bin/env node\nObject.groupBy([], String);\nif (process.argv[2] === 'test') require(process.cwd());\n";
    world.write("tarballs/pnpm-10.99.0/package/cli.js", program);
    world.publish_tarball("pnpm", "10.99.0", json!({"bin": {"pnpm": "cli.js"}}));
    let manifest = json!({"packageManager": "pnpm@10.99.0", "scripts": {"test": "node ."}});
    world.files(&[(".nvmrc", "22.11.0\n"), ("package.json", &manifest.to_string()), ("index.js", "")]);
    let run = world.verifies_only_harmless_edits("index.js", THROW);
    assert_eq!(run.receipt["setup"]["toolchains"][1]["found"], "10.99.0");
}

#[test]
fn a_pinned_pnpm_asks_for_a_node_on_which_it_runs() {
    let cases =
        [("7.18.1", Some("<20")), ("7.33.7", None), ("8.2.0", Some("<20")), ("12.0.0", Some(">=22.13"))];
    for (pnpm, node) in cases {
        let manifest = json!({"packageManager": format!("pnpm@{pnpm}")}).to_string();
        let answer = World::new().files(&[("package.json", &manifest)]).recommendation();
        let of_node = answer["toolchains"].as_array().unwrap().iter().find(|tool| tool["name"] == "node");
        assert_eq!(of_node.and_then(|tool| tool["wanted"].as_str()), node, "{pnpm}");
    }
}
