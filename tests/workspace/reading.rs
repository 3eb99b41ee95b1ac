//! `read_file`, `list_dir`, `file_tree` and `grep`.

use super::python;
use crate::harness::*;

fn sources() -> World {
    let world = World::new();
    world
        .write("repo/.gitignore", "node_modules/\n")
        .write("repo/src/app.ts", "one\nNeedle\nthree\nfour\nfive\nsix\nneedle\nneedle\nnine\n")
        .write("repo/src/deep/menu.tsx", "needle\n")
        .write("repo/src/deep/notes.md", "needle\n");
    world
}

const INSTALL: &str = "mkdir -p node_modules/dep && echo needle > node_modules/dep/index.js";

#[test]
fn file_tree_finds_files_at_any_depth_by_a_glob() {
    let calls = json!([
        ["file_tree", {}],
        ["file_tree", {"glob": "*.{ts,tsx}"}],
        ["file_tree", {"glob": "src/*.ts*"}],
        ["file_tree", {"path": "src", "glob": "deep/**/*.md"}],
        ["file_tree", {"path": "src", "glob": "!*.ts*"}],
    ]);
    let expected = [
        ".gitignore\na.txt\nsrc/app.ts\nsrc/deep/menu.tsx\nsrc/deep/notes.md",
        "src/app.ts\nsrc/deep/menu.tsx",
        "src/app.ts",
        "src/deep/notes.md",
        "src/deep/notes.md",
    ];
    assert_eq!(sources().calls(json!({}), calls).ok().replies(), expected);
}

#[test]
fn what_git_ignores_is_searched_on_request() {
    let calls = json!([
        ["shell", {"command": INSTALL}],
        ["grep", {"pattern": "needle", "glob": "*.js"}],
        ["grep", {"pattern": "needle", "glob": "*.js", "ignored": true}],
        ["grep", {"pattern": "needle", "path": "node_modules/dep"}],
        ["file_tree", {"glob": "*.js"}],
        ["file_tree", {"glob": "*.js", "ignored": true}],
    ]);
    let found = "node_modules/dep/index.js";
    sources().calls(json!({}), calls).ok().replied(&[
        "status 0",
        "set ignored",
        found,
        found,
        "set ignored",
        found,
    ]);
}

#[test]
fn grep_shows_each_line_of_context_once() {
    let call =
        json!(["grep", {"pattern": "needle", "path": "src/app.ts", "context": 1, "ignore_case": true}]);
    let expected = "src/app.ts-1-one\nsrc/app.ts:2:Needle\nsrc/app.ts-3-three\n--\n\
                    src/app.ts-6-six\nsrc/app.ts:7:needle\nsrc/app.ts:8:needle\nsrc/app.ts-9-nine";
    assert_eq!(sources().calls(json!({}), json!([call])).ok().replies(), [expected]);
}

#[test]
fn a_cut_search_goes_on_at_the_offset_that_it_names() {
    let world = World::new();
    world.write("repo/many", "hit\n".repeat(302));
    let calls = json!([["grep", {"pattern": "hit"}], ["grep", {"pattern": "hit", "offset": 300}]]);
    let replies = world.calls(json!({}), calls).ok().replied(&["call grep again with offset 300", "301"]);
    assert_eq!(replies[1], "many:301:hit\nmany:302:hit");
}

#[test]
fn lines_are_numbered_on_request() {
    let call = json!(["read_file", {"path": "src/app.ts", "offset": 3, "limit": 2, "numbered": true}]);
    assert_eq!(sources().calls(json!({}), json!([call])).ok().replies(), ["3\tthree\n4\tfour\n"]);
}

fn one_long_line() -> World {
    let world = World::new();
    let items: Vec<_> = (0..6000).map(|number| format!("é{number:05}")).collect();
    world.write("repo/data.json", json!({"items": items, "last": "zebra"}).to_string());
    world
}

#[test]
fn following_the_cuts_gives_all_of_a_long_line() {
    let program = r#"
whole, arguments = "", {}
while True:
    text, _, cut = call("read_file", path="data.json", **arguments).partition("\n[cut: ")
    whole += text
    if not cut:
        break
    arguments = {name: int(value) for name, value in re.findall(r"(offset|column) (\d+)", cut)}
print(whole == open("data.json").read(), sorted(arguments))"#;
    assert_eq!(python(&one_long_line(), program).ok().log(), "True ['column', 'offset']\n");
}

#[test]
fn a_match_at_the_end_of_a_long_line_is_in_its_excerpt() {
    let run = one_long_line().calls(json!({}), json!([["grep", {"pattern": "zebra"}]])).ok();
    let replies = run.replied(&[r#""last":"zebra"}"#]);
    assert!(replies[0].starts_with("data.json:1:…") && replies[0].len() < 500, "{}", replies[0]);
}

#[test]
fn a_long_listing_is_read_on_with_read_output() {
    let program = r#"
for number in range(3000):
    open(f"/tmp/a-file-with-a-long-name-{number}", "w").close()
text, _, cut = call("list_dir", path="/tmp").partition("[cut: ")
id, offset = re.search(r"id (\S+) and offset (\d+)", cut).groups()
while cut:
    more, _, cut = call("read_output", id=id, offset=len(text)).partition("\n[cut: ")
    text += more
print(len(set(re.findall(r"(?m)^a-file-with-a-long-name-\d+$", text))))"#;
    assert_eq!(python(&World::new(), program).ok().log(), "3000\n");
}

#[test]
fn the_read_tools_reach_the_agents_own_folders() {
    World::as_each_user(|world| {
        let prepare = "mkdir -p ~/.venv/lib; echo needle > ~/.venv/lib/dep.py; echo logged > /tmp/log; \
                       ln -s ~/.venv/lib lib; ln -s /workspace/a.txt /tmp/back";
        let calls = json!([
            ["shell", {"command": prepare}],
            ["read_file", {"path": "/home/agent/.venv/lib/dep.py"}],
            ["read_file", {"path": "lib/dep.py"}],
            ["read_file", {"path": "/tmp/log"}],
            ["read_file", {"path": "/tmp/back"}],
            ["list_dir", {"path": "/home/agent/.venv"}],
            ["file_tree", {"path": "/home/agent", "glob": "*.py"}],
            ["grep", {"pattern": "needle", "path": "/home/agent"}],
            ["write_file", {"path": "/tmp/log", "content": "x"}],
        ]);
        world.calls(json!({}), calls).ok().replied(&[
            "status 0",
            "needle",
            "needle",
            "logged",
            "one",
            "lib/",
            "/home/agent/.venv/lib/dep.py",
            "/home/agent/.venv/lib/dep.py:1:needle",
            "ERROR outside the work tree",
        ]);
    });
}

#[test]
fn the_source_of_a_system_package_can_be_read() {
    let program = r#"print("def loads(" in call("read_file", path=json.__file__))"#;
    assert_eq!(python(&World::new(), program).ok().log(), "True\n");
}

#[test]
fn no_link_leads_a_read_tool_to_a_file_of_the_operators() {
    World::as_each_user(|world| {
        let canary = world.write("home/canary", "canary text").at("home/canary");
        let prepare = format!(
            "ln -s {canary} /tmp/file; ln -s {} ~/folder; ln -s ../../../..{canary} ~/up; ln -s /proc/self/root /tmp/root",
            world.at("home")
        );
        let calls = json!([
            ["shell", {"command": prepare}],
            ["read_file", {"path": canary}],
            ["read_file", {"path": "/tmp/file"}],
            ["read_file", {"path": "/home/agent/folder/canary"}],
            ["read_file", {"path": "/home/agent/up"}],
            ["read_file", {"path": format!("/tmp/root{canary}")}],
            ["read_file", {"path": "/tmp/../workspace/.git/config"}],
            ["list_dir", {"path": "/proc/1"}],
            ["list_dir", {"path": "/sandbox/apart"}],
            ["list_dir", {"path": "/etc"}],
            ["grep", {"pattern": "canary.t", "path": "/"}],
            ["grep", {"pattern": "canary.t", "path": "/tmp"}],
        ]);
        let outside = "ERROR outside the work tree";
        let mut expected = vec![outside; 12];
        expected[0] = "status 0";
        expected[6] = "ERROR .git";
        expected[11] = "No line matches";
        let replies = world.calls(json!({}), calls).ok().replied(&expected);
        assert_lacks(&replies.concat(), &["canary text"]);
    });
}

#[test]
fn a_read_tool_has_only_the_agents_permissions() {
    let world = World::new();
    world.write("shown/open", "open text").write("shown/locked", "canary text");
    world.outside("chmod 000 shown/locked");
    let calls = json!([
        ["read_file", {"path": world.at("shown/open")}],
        ["read_file", {"path": world.at("shown/locked")}],
        ["grep", {"pattern": "text", "path": world.at("shown")}],
    ]);
    let run = world.calls(json!({"agent": {"read_only": [world.at("shown")]}}), calls).ok();
    let replies = run.replied(&["open text", "ERROR Permission denied", "open:1:open text"]);
    assert_lacks(&replies.concat(), &["canary text"]);
}

#[test]
fn no_cut_leaves_half_of_a_secret_in_the_trace() {
    let world = World::new();
    world.set("TOKEN", "canary-value-7");
    let calls = json!([
        ["shell", {"command": "for _ in $(seq 4000); do printf %s $TOKEN; done | tee /tmp/line"}],
        ["read_output", {"id": "out-1"}],
        ["read_file", {"path": "/tmp/line"}],
        ["read_file", {"path": "/tmp/line", "column": 4}],
        ["grep", {"pattern": "e-7$", "path": "/tmp/line"}],
    ]);
    let run = world.calls(json!({"secrets": {"TOKEN": {"env": "TOKEN"}}}), calls).ok();
    let replies = run.replied(&["[secret:TOKEN]"; 5]);
    assert_lacks(&replies.concat(), &["can", "e-7"]);
}
