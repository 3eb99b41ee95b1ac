//! What a confined process cannot do, as root and rootless. Each guard is tried on the test's own canaries.

use std::os::unix::net::UnixListener;

use crate::harness::*;

/// Runs `script` as the agent, and then through the `shell` tool. Returns what it printed, the same both times.
fn both_ways(world: &World, spec: Value, script: &str) -> String {
    world.write("repo/probe.sh", script);
    let log = world
        .sh_with(spec, r#"bash probe.sh; echo ==; jern-runner call shell '{"command": "bash probe.sh"}'"#)
        .ok()
        .log();
    let (as_agent, as_command) = log.split_once("==\n").unwrap();
    assert!(as_command.starts_with(as_agent), "{log}");
    as_agent.to_owned()
}

#[test]
fn it_writes_only_to_its_four_private_places() {
    World::as_each_user(|world| {
        world.outside("chmod 777 bin");
        let places = format!(
            "/workspace $HOME /tmp /dev/shm / /usr /etc /dev /home /var /run /proc /sandbox/bin /sandbox/apart {}",
            world.at("bin")
        );
        let name = format!("canary-{}", std::process::id());
        let log = both_ways(
            world,
            json!({}),
            &format!("for place in {places}; do touch $place/{name} 2>/dev/null && echo $place; done; true"),
        );
        assert_eq!(log, "/workspace\n/home/agent\n/tmp\n/dev/shm\n");
        assert!(["/tmp", "/dev/shm"].iter().all(|place| !std::path::Path::new(place).join(&name).exists()));
    });
}

#[test]
fn the_operators_files_are_hidden_even_inside_a_folder_that_is_shown() {
    World::as_each_user(|world| {
        // Everything lies in `bin`, which the spec shows.
        world
            .write("bin/shown", "shown\n")
            .write("bin/home/key", "canary")
            .write("bin/token", "canary-token")
            .write("elsewhere", "canary");
        world
            .write("bin/repo/.gitignore", ".env")
            .write("bin/repo/.env", "canary")
            .write("bin/repo/token", "canary-other")
            .set("HOME", &world.at("bin/home"));
        let files = [
            "bin/shown",
            "bin/home/key",
            "bin/token",
            "bin/spec.json",
            "bin/out/trace.jsonl",
            "bin/repo/.env",
            "elsewhere",
        ]
        .map(|name| world.at(name));
        let script = format!("cat {} token 2>/dev/null || ls -A /run", files.join(" "));
        let secrets = json!({"A": {"file": "token"}, "B": {"file": "repo/token"}});
        world.write(
            "bin/spec.json",
            merged(
                shell_agent(&script),
                json!({"repo": {"source": "repo"}, "secrets": secrets, "agent": {"read_only": ["."]}}),
            )
            .to_string(),
        );
        let run = world.launch(
            world.command(&world.binary()).args(["run", "--spec", "bin/spec.json", "--out", "bin/out"]),
            "bin/out",
        );
        assert_eq!(run.wait().ok().log(), "shown\n");
    });
}

#[test]
fn it_inherits_no_variable_descriptor_or_process() {
    World::as_each_user(|world| {
        let script = "env | cut -d= -f1 | sort | xargs; ls /proc/self/fd | xargs; cat /proc/[0-9]*/comm | sort -u | grep -c -e integration -e jern-runner || true";
        let run = world
            .set("CANARY", "x")
            .start_under(&["bash", "-c", "exec 7< repo/a.txt; exec \"$@\"", "-"], shell_agent(script));
        let names = "HOME HTTPS_PROXY HTTP_PROXY JERN_MCP_URL JERN_SANDBOX JERN_TASK LANG LOGNAME NO_PROXY PATH PWD SHLVL USER _ http_proxy https_proxy no_proxy";
        assert_eq!(run.wait().ok().log(), format!("{names}\n0 1 2 3\n0\n"));
    });
}

#[test]
fn it_has_no_privilege() {
    World::as_each_user(|world| {
        let script = "grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status | cut -f2 | xargs; [ $(id -u) != 0 ] && id -un";
        assert_eq!(
            both_ways(world, json!({}), script),
            format!("{}1 2\nagent\n", "0000000000000000 ".repeat(5))
        );
    });
}

#[test]
fn it_cannot_touch_init() {
    World::as_each_user(|world| {
        let script = "for signal in KILL STOP TERM SEGV 0; do kill -$signal 1 2>/dev/null && echo signalled; done
            for file in environ mem fd/5 root/etc/passwd; do cat /proc/1/$file >/dev/null 2>&1 && echo read $file; done
            prlimit --pid 1 --nofile=0 2>/dev/null && echo limited; cat /proc/self/environ >/dev/null && echo own";
        assert_eq!(both_ways(world, json!({}), script), "own\n");
    });
}

#[test]
fn seccomp_refuses_only_the_listed_calls() {
    World::as_each_user(|world| {
        let outside = world.outside(&format!(
            "gcc -o repo/syscalls {}; repo/syscalls",
            test_program("syscalls.c").display()
        ));
        let inside = both_ways(world, json!({}), "./syscalls");
        for line in inside.lines() {
            let expected = match line.split(' ').next().unwrap() {
                "unix" | "route" | "memfd" => "ok",
                "clone3" | "x32" => "ENOSYS",
                _ => "EPERM",
            };
            assert!(line.ends_with(expected), "{line}");
        }
        assert_eq!(inside.lines().count(), 22);
        // Unfiltered, these fail for their arguments alone.
        assert_has(
            &outside,
            &["unshare EINVAL", "ptrace ESRCH", "tiocsti EBADF", "vsock EINVAL", "setns EBADF"],
        );
    });
}

#[test]
fn the_machines_servers_are_out_of_reach() {
    World::as_each_user(|world| {
        let _port = std::net::TcpListener::bind("127.0.0.1:7002").unwrap();
        let _socket = UnixListener::bind(world.path("canary.sock")).unwrap();
        world.outside("chmod 777 canary.sock");
        let probe = format!(
            "python3 -c \"import socket as s; print(s.socket().connect_ex(('127.0.0.1', 7002)) == 0, s.socket(s.AF_UNIX).connect_ex('{}') == 0)\"",
            world.at("canary.sock")
        );
        assert_eq!(world.outside(&probe.replace("python3", "/usr/bin/python3")), "True True\n");
        assert_eq!(
            both_ways(world, json!({}), &format!("{probe}; ls /sys/class/net; tail -n +2 /proc/net/route")),
            "False False\nlo\n"
        );
    });
}

#[test]
fn the_browser_is_confined_apart_from_the_agent() {
    World::as_each_user(|world| {
        let script = r#"python3 -m http.server 8000 >/dev/null 2>&1 & until curl -so /dev/null localhost:8000; do sleep 0.02; done
            pgrep -c chrom || true; jern-runner call browser_open '{"url": "http://localhost:8000/"}' > /dev/null
            facts() { grep -E '^(Uid|CapEff|NoNewPrivs|Seccomp):' /proc/$1/status; cat /proc/$1/net/dev | cut -d: -f1; }
            for pid in $(pgrep chrom); do
                [ "$(facts $pid)" = "$(facts $$)" ] || echo "differs $pid"
                writable=$(awk '$6 ~ /^rw/ || $5 ~ /workspace/ { print $5 }' /proc/$pid/mountinfo)
                [ "$writable" = /sandbox/apart ] || echo "writes $writable"
                for file in environ root fd/3 fd/4; do if readlink /proc/$pid/$file || head -c1 /proc/$pid/$file; then echo "read $file"; fi; done 2>/dev/null
            done
            ls -A /sandbox/apart; [ $(pgrep -c chrom) -gt 1 ] && echo running"#;
        assert_eq!(world.sh_with(json!({"policy": {"browser": true}}), script).ok().log(), "0\nrunning\n");
    });
}

/// A wrapper under which one system call does not exist, as on a kernel built without it.
fn without(world: &World, call: &str) -> String {
    world.outside(&format!("gcc -DCALL={call} -o without {}", test_program("without.c").display()));
    world.at("without")
}

#[test]
fn a_missing_layer_exits_3_before_anything_runs() {
    World::as_each_user(|world| {
        for (call, layer) in [
            ("SYS_unshare", "namespace"),
            ("SYS_seccomp", "seccomp"),
            ("SYS_landlock_create_ruleset", "landlock"),
        ] {
            let wrapper = without(world, call);
            let run = world.start_under(&[&wrapper], shell_agent("echo ran")).wait().exits(3);
            assert_has(&run.stderr.to_lowercase(), &["cannot confine", layer]);
            assert!(!run.out.exists() && world.scratch_is_empty());

            let doctor = world
                .launch(world.command(&wrapper).args([&world.binary(), "doctor", "--json"]), "none")
                .wait()
                .exits(3);
            let report: Value = serde_json::from_str(&doctor.stdout).unwrap();
            let failed = report["checks"]
                .as_array()
                .unwrap()
                .iter()
                .find(|check| check["status"] == "failed")
                .unwrap();
            assert!(
                failed["name"].as_str().unwrap().starts_with(layer) && failed["remedy"].is_string(),
                "{failed}"
            );
        }
    });
}

#[test]
fn a_run_that_accepts_no_landlock_says_when_it_had_none() {
    let world = World::new();
    let spec = merged(shell_agent("true"), json!({"sandbox": {"accept_no_landlock": true}}));
    let run = world.start_under(&[&without(&world, "SYS_landlock_create_ruleset")], spec.clone()).wait().ok();
    assert_has(&run.stdout, &["NO Landlock"]);
    assert!(
        run.fact("/sandbox/landlock_abi").is_null()
            && world.run(spec).ok().receipt["sandbox"]["landlock_abi"].is_u64()
    );
}

#[test]
fn without_landlock_nothing_can_be_traced() {
    let world = World::new();
    let spec =
        merged(shell_agent("strace -o /dev/null true"), json!({"sandbox": {"accept_no_landlock": true}}));
    let run = world.start_under(&[&without(&world, "SYS_landlock_create_ruleset")], spec.clone()).wait();
    assert_has(&run.exits(1).log(), &["Operation not permitted"]);
    world.run(spec).ok();
}

#[test]
fn doctor_tries_each_layer() {
    World::as_each_user(|world| {
        let report = world.cli(&["doctor"]).ok().stdout;
        for name in ["namespaces", "seccomp", "landlock", "chromium", "sealing", "git"] {
            assert_has(&report, &[&format!("ok       {name}")]);
        }
    });
}

#[test]
fn a_chromium_that_is_a_snap_is_named_as_unusable() {
    World::as_each_user(|world| {
        world
            .program("bin/snapped", "exec /snap/bin/chromium \"$@\"")
            .set("JERN_CHROMIUM", &world.at("bin/snapped"));
        assert_has(&world.cli(&["doctor"]).ok().stdout, &["is a snap", "chrome-headless-shell"]);
        world.cli(&["demo"]).refused_with(&["is a snap"]);
    });
}
