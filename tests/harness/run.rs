//! The binary while it runs, and what it left.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::rc::Rc;

use nix::sys::signal::{Signal, kill};
use serde_json::Value;
use tempfile::TempDir;

use super::{World, assert_has, wait_until};

pub(crate) struct Running {
    child: Child,
    pub(crate) out: PathBuf,
    streams: [PathBuf; 2],
    folder: Rc<TempDir>,
}

pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) out: PathBuf,
    /// Null if there is none.
    pub(crate) receipt: Value,
    /// The files stay for as long as they can be asked for.
    _folder: Rc<TempDir>,
}

impl World {
    pub(crate) fn launch(&self, command: &mut Command, out: &str) -> Running {
        let streams =
            ["stdout", "stderr"].map(|stream| self.path(&format!("{}.{stream}", out.replace('/', "-"))));
        command.stdout(File::create(&streams[0]).unwrap()).stderr(File::create(&streams[1]).unwrap());
        Running { child: command.spawn().unwrap(), out: self.path(out), streams, folder: self.folder.clone() }
    }
}

impl Running {
    pub(crate) fn wait_for(&mut self, file: &str, text: &str) {
        wait_until(text, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let is_there = read_if_there(&self.out.join(file)).is_some_and(|so_far| so_far.contains(text));
            assert!(is_there || !has_ended, "it ended early:\n{}", read(&self.streams[1]));
            is_there
        });
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(nix::unistd::Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    pub(crate) fn wait(mut self) -> Run {
        wait_until("the runner ends", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] = self.streams.each_ref().map(|stream| read(stream));
        let receipt = match read_if_there(&self.out.join("receipt.json")) {
            Some(text) => serde_json::from_str(&text).expect("receipt.json is not JSON"),
            None => Value::Null,
        };
        Run {
            status: self.child.wait().unwrap().code(),
            stdout,
            stderr,
            out: self.out.clone(),
            receipt,
            _folder: self.folder.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    /// Exits 2, and says all of this.
    #[track_caller]
    pub(crate) fn refused_with(self, parts: &[&str]) {
        assert_has(&self.exits(2).stderr, parts);
    }

    /// A file of the evidence, which must be there.
    #[track_caller]
    pub(crate) fn file(&self, name: &str) -> String {
        read(&self.out.join(name))
    }

    /// The receipt's value at a JSON pointer, which must be there. Indexing gives null for a key that is not.
    #[track_caller]
    pub(crate) fn fact(&self, pointer: &str) -> &Value {
        self.receipt.pointer(pointer).unwrap_or_else(|| panic!("{pointer} is not in {:#}", self.receipt))
    }

    #[track_caller]
    pub(crate) fn log(&self) -> String {
        self.file("agent.log")
    }

    #[track_caller]
    pub(crate) fn reason(&self) -> &str {
        self.fact("/reason").as_str().expect("the receipt gives no reason")
    }

    pub(crate) fn events(&self, name: &str) -> Vec<Value> {
        let events = self
            .file("trace.jsonl")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>();
        events.into_iter().filter(|event| event["event"] == name).collect()
    }

    /// Each tool reply. That of an error begins with `ERROR `.
    pub(crate) fn replies(&self) -> Vec<String> {
        let reply = |event: &Value| {
            format!(
                "{}{}",
                if event["result"]["is_error"] == true { "ERROR " } else { "" },
                event["result"]["content"].as_str().unwrap()
            )
        };
        self.events("tool-result").iter().map(reply).collect()
    }

    /// Each reply holds its text, and is an error exactly if that text begins with `ERROR `.
    #[track_caller]
    pub(crate) fn replied(&self, expected: &[&str]) -> Vec<String> {
        let replies = self.replies();
        assert_eq!(replies.len(), expected.len(), "{}", self.stderr);
        for (index, (reply, expected)) in replies.iter().zip(expected).enumerate() {
            let fits = reply.starts_with("ERROR ") == expected.starts_with("ERROR ")
                && reply.contains(expected.trim_start_matches("ERROR "));
            assert!(
                fits,
                "reply {index} should hold {expected:?}:\n{}",
                reply.chars().take(3000).collect::<String>()
            );
        }
        replies
    }

    /// The paths in the receipt's `changed` or `left_out`.
    pub(crate) fn paths(&self, list: &str) -> Vec<&str> {
        self.receipt["files"][list]
            .as_array()
            .unwrap()
            .iter()
            .map(|file| file["path"].as_str().unwrap())
            .collect()
    }
}

#[track_caller]
pub(super) fn read(file: &Path) -> String {
    let Some(text) = read_if_there(file) else { panic!("{} does not exist", file.display()) };
    text
}

#[track_caller]
fn read_if_there(file: &Path) -> Option<String> {
    match fs::read(file) {
        Ok(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => None,
        Err(cause) => panic!("cannot read {}: {cause}", file.display()),
    }
}
