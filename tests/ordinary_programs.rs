//! Programs that developers use every day work inside, and what the guards are for is still refused.

use crate::harness::*;

/// Serves the work tree, and waits until that answers.
fn serve(address: &str, port: u16) -> String {
    format!(
        "python3 -m http.server {port} --bind {address} >/dev/null 2>&1 &
        for try in $(seq 400); do curl -so /dev/null --noproxy '*' {address}:{port} && break; sleep 0.05; done"
    )
}

#[test]
fn a_server_binds_a_low_port_while_allowed_hosts_are_still_reached() {
    World::as_each_user(|world| {
        let spec = world.origin();
        world
            .write("www/page", "outside\n")
            .baseline(json!({"environment": {"network_allow": ["docs.test"]}}));
        let script =
            "curl -s 127.0.0.1/a.txt http://docs.test/page; curl -s --noproxy '*' http://docs.test/page";
        let run = world.sh_with(spec, &format!("{}\n{script}", serve("127.0.0.1", 80))).ok();
        assert_eq!(run.log(), "one\noutside\noutside\n");
    });
}

#[test]
fn a_server_binds_the_ports_that_the_runner_itself_serves() {
    let script = "curl -s 127.0.0.1:53/a.txt 127.0.0.1:443/a.txt";
    let run =
        World::new().sh(&format!("{}\n{}\n{script}", serve("127.0.0.1", 53), serve("127.0.0.1", 443))).ok();
    assert_eq!(run.log(), "one\none\n");
}

#[test]
fn a_server_binds_an_allowed_port_on_every_address() {
    let world = World::new();
    let spec = world.origin();
    let script =
        "curl -s 127.0.0.1/a.txt http://docs.test/hello; curl -s --noproxy '*' https://docs.test/hello";
    let run = world.sh_with(spec, &format!("{}\n{script}", serve("0.0.0.0", 80))).ok();
    assert_eq!(run.log(), "one\nhello\nhello\n");
}

#[test]
fn any_loopback_address_is_the_sandboxs_own_even_through_the_proxy() {
    World::as_each_user(|world| {
        world.write("machine/a.txt", "the machine's\n");
        let mut server = std::process::Command::new("/usr/bin/python3");
        world.serve(8300, server.args(["-m", "http.server", "8300", "-d", &world.at("machine")]));
        let script = r#"curl -s 127.0.0.2:8200/a.txt; curl -s --proxytunnel 127.0.0.2:8200/a.txt
            python3 -c 'import urllib.request as r; print(r.urlopen("http://127.0.0.2:8200/a.txt").read().decode(), end="")'
            curl -s -o /dev/null -w '%{http_code}\n' 127.0.0.2:8300/a.txt"#;
        let run = world.sh(&format!("{}\n{script}", serve("127.0.0.2", 8200))).ok();
        assert_eq!(run.log(), "one\none\none\n403\n");
        assert_eq!(
            (run.fact("/network/contacts"), run.fact("/network/refused")),
            (&json!({}), &json!({"127.0.0.2": 1}))
        );
    });
}

#[test]
fn commands_checks_and_the_browser_have_the_operators_time_zone() {
    let world = World::new();
    world.set("TZ", "Asia/Tokyo");
    let hour = json!({"tool": "shell", "input": {"command": "date -d @0 +%H"}, "expect": "09"});
    let calls = json!([
        ["shell", {"command": format!("{}\ndate -d @0 +%H", serve("127.0.0.1", 8000))}],
        ["browser_open", {"url": "http://127.0.0.1:8000/"}],
        ["browser_evaluate", {"expression": "'hour ' + new Date(0).getHours()"}],
    ]);
    let spec = json!({"policy": {"browser": true}, "acceptance": [{"name": "hour", "steps": [hour]}]});
    let run = world.calls(spec, calls).ok();
    run.replied(&["09\n", "Title", "hour 9"]);
    assert_eq!(run.fact("/verification/status"), "passed");
}

#[test]
fn the_address_sanitizer_finds_a_leak_and_passes_a_clean_program() {
    World::as_each_user(|world| {
        let script = "cd /tmp; echo 'int main(){return 0;}' >m.c; gcc -fsanitize=address m.c -o m && ./m; echo clean $?
            printf '#include <stdlib.h>\nint main(){for(int i=0;i<9;i++)malloc(7);}' >l.c; gcc -w -fsanitize=address l.c -o l; ./l || true";
        assert_has(&world.sh(script).ok().log(), &["clean 0\n", "detected memory leaks"]);
    });
}

#[test]
fn the_other_sanitizers_pass_a_clean_program() {
    let script = "cd /tmp; echo 'int main(){return 0;}' >m.c
        for kind in thread undefined leak; do gcc -fsanitize=$kind m.c -o m && ./m; echo $kind $?; done";
    assert_eq!(World::new().sh(script).ok().log(), "thread 0\nundefined 0\nleak 0\n");
}

#[test]
fn a_debugger_works_on_a_commands_own_child() {
    World::as_each_user(|world| {
        let script = "cd /tmp; strace -e trace=write echo traced
            printf 'int main(){int n=42;\nreturn n-42;}' >m.c; gcc -g m.c -o m
            gdb -batch -ex 'break main' -ex run -ex next -ex 'print n' -ex continue ./m";
        assert_has(&world.sh(script).ok().log(), &["write(1, \"traced", "$1 = 42", "exited normally"]);
    });
}

/// Prints the name of each other process or thread that can be attached to.
const ATTACH_TO_ALL: &str = r#"
import ctypes, glob, os
libc, SEIZE = ctypes.CDLL(None), 0x4206
child = os.spawnlp(os.P_NOWAIT, "sleep", "sleep", "60")
for task in glob.glob("/proc/[0-9]*/task/*"):
    name = "own child" if task.endswith(f"/{child}") else open(task + "/comm").read().strip()
    print("attached" if libc.ptrace(SEIZE, int(os.path.basename(task)), 0, 0) == 0 else "refused", name)
os.kill(child, 9)
"#;

#[test]
fn neither_init_nor_chromium_can_be_traced() {
    World::as_each_user(|world| {
        world.write("repo/attach.py", ATTACH_TO_ALL);
        let calls = json!([
            ["shell", {"command": serve("127.0.0.1", 8000)}],
            ["browser_open", {"url": "http://127.0.0.1:8000/"}],
            ["shell", {"command": "python3 attach.py | sort -u"}],
        ]);
        let replies = world.calls(json!({"policy": {"browser": true}}), calls).ok().replies();
        assert_has(&replies[2], &["attached own child", "refused chrom", "refused init"]);
        let ours = ["own child", "python3", "bash", "sort"];
        let mut attached = replies[2].lines().filter_map(|line| line.strip_prefix("attached "));
        assert!(attached.all(|name| ours.contains(&name)), "{}", replies[2]);
    });
}

fn with_locked_folder() -> World {
    let world = World::new();
    world.write("repo/locked/x", "1\n").commit();
    world.baseline(json!({"allow": ["shell"], "protected_paths": ["locked/"]}));
    world
}

fn branch(world: &World, change: &str) {
    world.outside(&format!(
        "cd repo; git switch -qc other; echo 2 >a.txt; {change}; git add a.txt locked; git commit -qm other; git switch -q -"
    ));
}

#[test]
fn a_switch_that_would_change_a_protected_path_is_refused_whole() {
    for change in ["echo 2 >locked/x", "rm locked/x"] {
        let world = with_locked_folder();
        branch(&world, change);
        let commands = [
            "git checkout other",
            "git checkout -f other",
            "git merge other",
            "git cherry-pick other",
            "git reset --hard other",
        ];
        let calls: Vec<_> = commands.iter().map(|command| json!(["shell", {"command": command}])).collect();
        let run = world.calls(json!({}), calls.into()).ok();
        for reply in run.replies() {
            assert_has(&reply, &["locked is a protected path"]);
            assert_lacks(&reply, &["exit status 0"]);
        }
        assert_eq!(run.fact("/outcome"), "unchanged");
    }
}

#[test]
fn a_switch_that_adds_a_protected_file_says_what_stopped_it() {
    let world = with_locked_folder();
    branch(&world, "echo 2 >locked/new");
    let run = world.calls(json!({}), json!([["shell", {"command": "git checkout other"}]])).ok();
    run.replied(&["locked is a protected path"]);
}

#[test]
fn a_switch_that_spares_the_protected_paths_works() {
    let world = with_locked_folder();
    branch(&world, "true");
    assert_eq!(world.sh("git checkout -q other").ok().paths("changed"), ["a.txt"]);
}

#[test]
fn a_stash_passes_over_uncommitted_protected_files() {
    let world = with_locked_folder();
    world.write("repo/locked/x", "the operator's\n").write("repo/locked/untracked", "");
    let script = "set -e; echo 3 >a.txt; git stash -q; git stash pop -q; touch new; git stash -qu; git stash pop -q; cat locked/x";
    let run = world.sh(script).ok();
    assert_eq!((run.log().as_str(), run.paths("changed")), ("the operator's\n", vec!["a.txt", "new"]));
}

#[test]
fn a_projects_own_browser_tests_get_the_machines_chromium() {
    let world = World::with_toolchains();
    let modules = installed("node_modules");
    world.write(
        "repo/test.cjs",
        "(async () => {
            const launches = [require('playwright-core').chromium.launch(),
                require('puppeteer-core').launch({executablePath: process.env.PUPPETEER_EXECUTABLE_PATH})];
            for (const browser of await Promise.all(launches)) {
                const page = await browser.newPage();
                await page.setContent('<title>tested</title>');
                console.log(await page.title());
                await browser.close();
            }
        })()",
    );
    world.write("repo/.gitignore", "node_modules\n").baseline(json!({"test_command": "node test.cjs"}));
    let setup = format!(
        "mkdir node_modules; cp -r {modules}/playwright-core node_modules; ln -s {modules}/puppeteer-core node_modules"
    );
    let spec = json!({"environment": {"setup": setup}, "agent": {"read_only": [modules]}});
    let run = world.sh_with(spec, "node test.cjs").ok();
    assert_eq!(
        (run.log().as_str(), run.fact("/verification/status")),
        ("tested\ntested\n", &json!("passed"))
    );
}
