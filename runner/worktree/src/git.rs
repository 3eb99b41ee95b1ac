//! Running the `git` program, with a known configuration and a bounded wait.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::Error;
use crate::error::Step;

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const CANCEL_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const MESSAGE_BYTES: u64 = 2000;

/// Given a bare name and a `PATH`, the standard library starts a program by a fork of this whole process.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut programs = std::env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("git"));
    let is_program =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    programs.find(is_program).unwrap_or_else(|| "git".into())
});

/// Set by a git hook or wrapper that started us. They would point git at the wrong repository.
const INHERITED: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// Stops long work from another thread.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Stops the work that was given this, or any clone of it.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// The runner's own git directory.
#[derive(Debug)]
pub(crate) struct Git {
    pub(crate) dir: PathBuf,
}

impl Git {
    /// Lays out an empty repository, which takes a fraction of the time of `git init`.
    pub(crate) fn lay_out(dir: &Path, object_format: &str, head: &str, more_config: &str) -> io::Result<()> {
        for folder in ["objects/pack", "refs/heads", "refs/tags", "info", "hooks"] {
            fs::create_dir_all(dir.join(folder))?;
        }
        let format = match object_format {
            "sha1" => "[core]\n\trepositoryformatversion = 0\n".to_owned(),
            other => {
                format!("[extensions]\n\tobjectformat = {other}\n[core]\n\trepositoryformatversion = 1\n")
            }
        };
        fs::write(dir.join("config"), format!("{format}\tfilemode = true\n{more_config}"))?;
        fs::write(dir.join("HEAD"), format!("{head}\n"))
    }

    /// A call that depends on nothing of the operator's. Its work tree is an empty folder, so
    /// attributes come from the index, which holds the starting tree.
    pub(crate) fn call(&self, arguments: &[&str]) -> Call {
        let mut call = Call::new(arguments);
        call.command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        call.settings = 0;
        // The files themselves are not synced, so their history need not wait for the disk either.
        call.env("GIT_CONFIG_PARAMETERS", "'core.fsync=none'")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1")
            .env("GIT_LITERAL_PATHSPECS", "1")
            .env("GIT_DIR", &self.dir)
            .work_tree(&self.dir.join("hooks"))
    }
}

pub(crate) struct Call {
    command: Command,
    name: String,
    input: Vec<u8>,
    /// How many settings its environment holds.
    settings: usize,
    cancel: Cancel,
    limit: Duration,
}

impl Call {
    /// A call under the operator's configuration, for their own repositories and remotes.
    pub(crate) fn new(arguments: &[&str]) -> Self {
        let mut command = Command::new(&*PROGRAM);
        // A repository's configuration may name programs to run. None is wanted.
        for setting in [
            "core.fsmonitor=false",
            "core.hooksPath=/dev/null",
            "safe.directory=*",
            "gc.auto=0",
            "fetch.unpackLimit=1",
            "maintenance.auto=false",
        ] {
            command.args(["-c", setting]);
        }
        // In a group of its own, git outlives the Ctrl-C whose work it is saving.
        command
            .args(arguments)
            .process_group(0)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_OPTIONAL_LOCKS", "0");
        for name in INHERITED {
            command.env_remove(name);
        }
        let name = arguments.first().copied().unwrap_or_default().to_owned();
        let settings =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        Self { command, name, input: Vec::new(), settings, cancel: Cancel::default(), limit: TIME_LIMIT }
    }

    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub(crate) fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets a key of git's configuration through the environment, which unlike the arguments is not public.
    pub(crate) fn setting(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        let number = self.settings;
        self.settings = number.saturating_add(1);
        let count = self.settings.to_string();
        self.env("GIT_CONFIG_COUNT", count)
            .env(format!("GIT_CONFIG_KEY_{number}"), key)
            .env(format!("GIT_CONFIG_VALUE_{number}"), value)
    }

    pub(crate) fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub(crate) fn work_tree(self, folder: &Path) -> Self {
        self.env("GIT_WORK_TREE", folder).in_folder(folder)
    }

    pub(crate) fn index(self, file: &Path) -> Self {
        self.env("GIT_INDEX_FILE", file)
    }

    pub(crate) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub(crate) fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn cancelled_by(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Runs it, and returns its output.
    pub(crate) fn bytes(self) -> Result<Vec<u8>, Error> {
        let mut output = memory_file().step("buffer git's output")?;
        self.write_to(&output)?;
        let mut bytes = Vec::new();
        output.rewind().and_then(|()| output.read_to_end(&mut bytes)).step("read git's output")?;
        Ok(bytes)
    }

    /// Runs it, and returns its output without the last newline.
    pub(crate) fn text(self) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end_matches('\n').to_owned())
    }

    pub(crate) fn run(self) -> Result<(), Error> {
        self.bytes().map(drop)
    }

    /// Runs it, with its output going to a file. Files, unlike pipes, need no thread to feed or drain them.
    pub(crate) fn write_to(mut self, output: &File) -> Result<(), Error> {
        let mut messages = memory_file().step("buffer git's messages")?;
        self.connect(output, &messages).step("give git its input")?;
        let mut child = self.command.spawn().map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::NoGit,
            _ => Error::Io { step: "start git".to_owned(), cause },
        })?;
        let status = self.wait(&mut child).inspect_err(|_| {
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            let _ = child.wait();
        })?;
        if status.success() {
            return Ok(());
        }
        let mut message = Vec::new();
        messages
            .rewind()
            .and_then(|()| messages.take(MESSAGE_BYTES).read_to_end(&mut message))
            .step("read git's messages")?;
        // Hints are for somebody at a terminal, in a repository of their own.
        let message = String::from_utf8_lossy(&message);
        let lines: Vec<_> = message.trim().lines().filter(|line| !line.starts_with("hint:")).collect();
        let message = lines.join("\n");
        Err(Error::Git {
            command: self.name,
            message: if message.is_empty() { status.to_string() } else { message },
        })
    }

    fn connect(&mut self, output: &File, messages: &File) -> io::Result<()> {
        let mut input = memory_file()?;
        input.write_all(&self.input)?;
        input.rewind()?;
        self.command.stdin(input).stdout(output.try_clone()?).stderr(messages.try_clone()?);
        Ok(())
    }

    fn wait(&self, child: &mut Child) -> Result<ExitStatus, Error> {
        let exited = pidfd_open(Pid::from_child(child), PidfdFlags::empty()).step("watch git")?;
        let began = Instant::now();
        loop {
            if let Some(status) = child.try_wait().step("wait for git")? {
                return Ok(status);
            }
            self.cancel.check()?;
            if began.elapsed() > self.limit {
                let message = format!("it did not finish in {} s", self.limit.as_secs());
                return Err(Error::Git { command: self.name.clone(), message });
            }
            // A signal only ends this wait early.
            let _ = poll(&mut [PollFd::new(&exited, PollFlags::IN)], Some(&CANCEL_CHECK));
        }
    }
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create("git", MemfdFlags::CLOEXEC)?.into())
}

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Input for `-z --stdin`.
pub(crate) fn to_records<'a>(records: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    records.into_iter().flat_map(|record| record.iter().copied().chain([0])).collect()
}

/// The path in a record of `ls-tree -z`.
pub(crate) fn listed_path(record: &[u8]) -> Option<jern_policy::RepoPath> {
    jern_policy::RepoPath::new(record.splitn(2, |byte| *byte == b'\t').nth(1)?).ok()
}
