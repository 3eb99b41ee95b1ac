//! One small world for each test: a folder, a repository in it, a home, and a network namespace.

mod cloud;
mod git_host;
mod origin;
mod registry;
mod run;

use std::cell::{Cell, RefCell};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sched::{CloneFlags, unshare};
pub(crate) use registry::{REGISTRY, default_setup};
pub(crate) use run::{Run, Running};
pub(crate) use serde_json::{Value, json};

/// It has no name, on purpose.
const ORDINARY_USER: u32 = 54_321;

pub(crate) struct World {
    folder: Rc<tempfile::TempDir>,
    /// Who the runner runs as, if not as the test does.
    pub(crate) user: Option<u32>,
    runs: Cell<u32>,
    pub(crate) env: RefCell<Vec<(String, String)>>,
    servers: RefCell<Vec<Child>>,
}

impl World {
    /// Moves this thread, and so all that it starts, into a new network namespace.
    pub(crate) fn new() -> Self {
        unshare(CloneFlags::CLONE_NEWNET).expect("no network namespace; run the tests with `make test`");
        assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
        let folder = tempfile::Builder::new()
            .prefix("jern-test-")
            .permissions(PermissionsExt::from_mode(0o755))
            .tempdir()
            .unwrap();
        let world = Self {
            folder: folder.into(),
            user: None,
            runs: 0.into(),
            env: RefCell::default(),
            servers: RefCell::default(),
        };
        ["home", "scratch", "bin"].iter().for_each(|name| fs::create_dir(world.path(name)).unwrap());
        world.write("repo/a.txt", "one\n");
        world
    }

    /// A world whose operator has the test's own `PATH`, with Node.js and the other toolchains on it.
    pub(crate) fn with_toolchains() -> Self {
        let world = Self::new();
        world.set("PATH", &format!("{}:{}", world.at("bin"), std::env::var("PATH").unwrap()));
        std::env::var("RUSTUP_HOME").iter().for_each(|home| _ = world.set("RUSTUP_HOME", home));
        world
    }

    /// Runs `test` as root and rootless. A suite that is not run as root can do only the second.
    pub(crate) fn as_each_user(test: impl Fn(&World)) {
        test(&Self::new());
        if is_root() {
            test(&Self::of_ordinary_user());
        }
    }

    /// A world whose runner is not root.
    pub(crate) fn of_ordinary_user() -> Self {
        let mut world = Self::new();
        if is_root() {
            world.user = Some(ORDINARY_USER);
            let (built, reachable) = (env!("CARGO_BIN_EXE_jern-runner"), world.path("jern-runner"));
            if fs::hard_link(built, &reachable).is_err() {
                world.outside(&format!("cp '{built}' jern-runner"));
            }
        }
        world
    }

    pub(crate) fn is_rootless(&self) -> bool {
        self.user.is_some() || !is_root()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn at(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// A shell script. Those in `bin/` are on the operator's `PATH`.
    pub(crate) fn program(&self, name: &str, script: &str) -> &Self {
        self.write("draft", format!("#!/bin/sh\n{script}\n"));
        // By another process: one of ours that is forking could still hold the file open for writing.
        self.outside(&format!("install -D -m 755 draft '{name}'"));
        self
    }

    pub(crate) fn baseline(&self, baseline: Value) -> &Self {
        self.write("repo/.jern/baseline.json", format!("{baseline:#}\n"))
    }

    pub(crate) fn set(&self, name: &str, value: &str) -> &Self {
        self.env.borrow_mut().push((name.to_owned(), value.to_owned()));
        self
    }

    /// Runs a shell script of the test's own, unconfined, in the world's folder. Returns its output.
    ///
    /// A command that fails ends the script and the test. Bash excepts `! command`, unless it comes last.
    #[track_caller]
    pub(crate) fn outside(&self, script: &str) -> String {
        let mut shell = Command::new("bash");
        shell
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(self.folder.path())
            .env("HOME", self.path("home"));
        let settings = [
            ("user.name", "t"),
            ("user.email", "t@t.test"),
            ("init.defaultBranch", "main"),
            ("safe.directory", "*"),
            ("protocol.file.allow", "always"),
        ];
        shell.env("GIT_CONFIG_PARAMETERS", settings.map(|(key, value)| format!("'{key}={value}'")).join(" "));
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub(crate) fn commit(&self) -> &Self {
        self.outside("cd repo && git init -q && git add -A && git commit -qm start");
        self
    }

    /// Starts a server of the test's own, and waits for its port. It is ended with the world.
    pub(crate) fn serve(&self, port: u16, command: &mut Command) {
        let mut servers = self.servers.borrow_mut();
        servers.push(command.current_dir(self.folder.path()).stdout(Stdio::null()).spawn().unwrap());
        let server = servers.last_mut().unwrap();
        wait_until("the server listens", || {
            let has_ended = server.try_wait().unwrap().is_some();
            let listens = std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
            assert!(listens || !has_ended, "the server for port {port} ended");
            listens
        });
    }

    pub(crate) fn binary(&self) -> String {
        if self.user.is_some() {
            self.at("jern-runner")
        } else {
            env!("CARGO_BIN_EXE_jern-runner").to_owned()
        }
    }

    /// A program as the operator would run it, with none of the test's own variables.
    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("HOME", self.path("home")).env("TMPDIR", self.path("scratch"));
        command.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", self.at("bin")));
        for name in ["JERN_CHROMIUM", "JERN_LAYERS"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command.envs(self.env.borrow().iter().cloned());
        if let Some(user) = self.user {
            self.outside(&format!(
                "find . ! -name jern-runner ! -path './scratch/*' ! -uid {user} -exec chown -h {user}:{user} {{}} +"
            ));
            command.uid(user).gid(user);
        }
        command
    }

    pub(crate) fn cli(&self, arguments: &[&str]) -> Run {
        self.launch(self.command(&self.binary()).args(arguments), "out").wait()
    }

    /// Starts an attempt on `repo`, without setup unless `spec` has one.
    pub(crate) fn start(&self, spec: Value) -> Running {
        self.start_under(&[], spec)
    }

    /// The same, as the argument of another program.
    pub(crate) fn start_under(&self, wrapper: &[&str], spec: Value) -> Running {
        let number = self.runs.replace(self.runs.get() + 1);
        let (file, out) = (format!("spec{number}.json"), format!("out{number}"));
        self.write(
            &file,
            merged(json!({"repo": {"source": "repo"}, "environment": {"setup": ""}}), spec).to_string(),
        );
        let binary = self.binary();
        let argv = [wrapper, &[&binary, "run", "--spec", &file, "--out", &out]].concat();
        self.launch(self.command(argv[0]).args(&argv[1..]), &out)
    }

    pub(crate) fn run(&self, spec: Value) -> Run {
        self.start(spec).wait()
    }

    /// An attempt whose agent is a shell script.
    pub(crate) fn sh(&self, script: &str) -> Run {
        self.sh_with(json!({}), script)
    }

    pub(crate) fn sh_with(&self, spec: Value, script: &str) -> Run {
        self.run(merged(shell_agent(script), spec))
    }

    /// An attempt that makes these tool calls, each a name and its input.
    pub(crate) fn calls(&self, spec: Value, calls: Value) -> Run {
        let steps = calls
            .as_array()
            .unwrap()
            .iter()
            .map(|call| format!("{}\n", json!({"tool": call[0], "input": call[1], "expect": ""})));
        self.write("script.jsonl", steps.collect::<String>());
        self.run(merged(json!({"agent": {"script": "script.jsonl"}}), spec))
    }

    pub(crate) fn scratch_is_empty(&self) -> bool {
        fs::read_dir(self.path("scratch")).unwrap().next().is_none()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for server in self.servers.get_mut() {
            let _ = (server.kill(), server.wait());
        }
    }
}

pub(crate) fn shell_agent(script: &str) -> Value {
    json!({"agent": {"command": ["bash", "-euo", "pipefail", "-c", script]}})
}

pub(crate) fn merged(base: Value, more: Value) -> Value {
    let (Value::Object(mut base), Value::Object(more)) = (base, more.clone()) else { return more };
    for (key, value) in more {
        let merged = merged(base.remove(&key).unwrap_or_default(), value);
        base.insert(key, merged);
    }
    base.into()
}

/// A file of `tests/programs`.
pub(crate) fn test_program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/programs").join(name)
}

/// A path among the packages that `make test` installs.
pub(crate) fn installed(name: &str) -> String {
    let tools =
        std::env::var("JERN_TEST_TOOLS").expect("JERN_TEST_TOOLS is not set; run the tests with `make test`");
    format!("{tools}/{name}")
}

pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a process on the machine has exactly this argument.
pub(crate) fn is_running(argument: &str) -> bool {
    let lines =
        fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.into_iter().any(|line| line.split(|byte| *byte == 0).any(|word| word == argument.as_bytes()))
}

/// The machine's root, and not one in a user namespace.
fn is_root() -> bool {
    fs::read_to_string("/proc/self/uid_map").unwrap().split_whitespace().last() != Some("1")
        && nix::unistd::geteuid().is_root()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!part.is_empty(), "every text holds the empty one");
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
pub(crate) fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}
