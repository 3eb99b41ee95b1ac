//! Running the `git` program, with a known configuration and a bounded wait.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, PipeReader, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::error::Step;
use crate::{Cancel, Error, process};

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const MESSAGE_BYTES: u64 = 2000;
const PIPE_BUFFER_BYTES: usize = 64 << 10;
/// What a command that reads the agent's objects may take: memory, and bytes of any one file or answer.
const WARY_BOUNDS: [(Resource, u64); 2] = [(Resource::Data, 1 << 30), (Resource::Fsize, 64 << 20)];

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

/// A git directory of the runner's own.
#[derive(Debug)]
pub(crate) struct Git {
    pub(crate) dir: PathBuf,
    /// Set if it holds objects that the agent made. Its commands are then bounded, and end by this time.
    deadline: Option<Instant>,
}

impl Git {
    pub(crate) fn at(dir: PathBuf) -> Self {
        Self { dir, deadline: None }
    }

    /// For objects that the agent made, which may unpack to any size. All its commands together get `time`.
    pub(crate) fn wary(dir: PathBuf, time: Duration) -> Self {
        Self { dir, deadline: Some(Instant::now() + time) }
    }

    /// Has a file's content decide whether it is binary. A `-diff` attribute would otherwise hide its lines
    /// from the limits, and from whoever reads the patch.
    pub(crate) fn judge_by_content(&self) -> io::Result<()> {
        let file = self.dir.join("info/attributes");
        if file.exists() { Ok(()) } else { fs::write(file, "* !diff\n") }
    }

    /// Has it read the objects of the folder `objects` too.
    pub(crate) fn borrow_objects(&self, objects: &Path) -> io::Result<()> {
        fs::create_dir_all(self.dir.join("objects/info"))?;
        fs::write(self.dir.join("objects/info/alternates"), objects.as_os_str().as_bytes())
    }

    /// Frees what a command that ran out of disk had written of an object.
    pub(crate) fn remove_unfinished_objects(&self) {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        for file in entries(self.dir.join("objects")).flat_map(|folder| entries(folder.path())) {
            if file.file_name().as_encoded_bytes().starts_with(b"tmp_obj_") {
                let _ = fs::remove_file(file.path());
            }
        }
    }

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
        if let Some(deadline) = self.deadline {
            call.limit = deadline.saturating_duration_since(Instant::now());
            call.is_wary = true;
        }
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
    is_wary: bool,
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
        Self {
            command,
            name,
            input: Vec::new(),
            settings,
            cancel: Cancel::default(),
            limit: TIME_LIMIT,
            is_wary: false,
        }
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
    pub(crate) fn write_to(self, output: &File) -> Result<(), Error> {
        self.run_into(output.try_clone().step("give git its output")?.into())
    }

    /// Runs it while `read` takes all of its output, which so needs neither memory nor disk.
    pub(crate) fn read_with<T>(
        self,
        step: &str,
        read: impl FnOnce(&mut BufReader<PipeReader>) -> io::Result<T>,
    ) -> Result<T, Error> {
        let (output, writer) = io::pipe().step(step)?;
        thread::scope(|scope| {
            let git =
                thread::Builder::new().spawn_scoped(scope, || self.run_into(writer.into())).step(step)?;
            // The pipe closes with this statement, which ends a git that has more to write.
            let read = read(&mut BufReader::with_capacity(PIPE_BUFFER_BYTES, output));
            let ran = git.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            match read {
                Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause).step(step),
                read => ran.and_then(|()| read.step(step)),
            }
        })
    }

    fn run_into(mut self, output: Stdio) -> Result<(), Error> {
        let cancel = self.cancel.clone();
        let _running = cancel.admit()?;
        let mut messages = memory_file().step("buffer git's messages")?;
        self.connect(output, &messages).step("give git its input")?;
        let Some(status) = process::finish(&mut self.spawn()?, self.limit, &cancel)? else {
            let message = format!("it did not finish in {} s", self.limit.as_secs());
            return Err(Error::Git { command: self.name, message });
        };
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

    fn connect(&mut self, output: Stdio, messages: &File) -> io::Result<()> {
        let mut input = memory_file()?;
        input.write_all(&self.input)?;
        input.rewind()?;
        self.command.stdin(input).stdout(output).stderr(messages.try_clone()?);
        Ok(())
    }

    fn spawn(&mut self) -> Result<Child, Error> {
        let child = self.command.spawn().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::NoGit,
            _ => Error::Io { step: "start git".to_owned(), cause },
        })?;
        if self.is_wary {
            for (resource, bound) in WARY_BOUNDS {
                // This fails only where the runner's own limit is lower, or git has ended already.
                let limit = Rlimit { current: Some(bound), maximum: Some(bound) };
                let _ = prlimit(Some(Pid::from_child(&child)), resource, limit);
            }
        }
        Ok(child)
    }
}

pub(crate) fn memory_file() -> io::Result<File> {
    Ok(memfd_create("git", MemfdFlags::CLOEXEC)?.into())
}

/// In a list of object directories, a colon would split an unquoted path.
pub(crate) fn quoted(path: &Path) -> PathBuf {
    let escaped = path.as_os_str().as_bytes().replace(b"\\", b"\\\\").replace(b"\"", b"\\\"");
    OsStr::from_bytes(&[b"\"", &escaped[..], b"\""].concat()).into()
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
