//! Who the published commits are from, and their SSH signatures.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use bstr::ByteSlice;

use crate::error::Step;
use crate::git::{Git, memory_file};
use crate::{Cancel, Error, process};

const SIGNING_TIME: Duration = Duration::from_secs(30);
const MESSAGE_BYTES: u64 = 500;
const SHA256_DIGITS: usize = 64;

/// The author of commits. A forge checks a signature against the committer, so that is the same.
#[derive(Clone)]
#[non_exhaustive]
pub struct Committer {
    /// As git shows it.
    pub name: String,
    /// The address by which a forge finds the account.
    pub email: String,
    /// A private SSH key without a passphrase, to sign with.
    pub ssh_key: Option<String>,
}

impl Default for Committer {
    fn default() -> Self {
        Self {
            name: "jern-runner".to_owned(),
            email: "jern-runner@users.noreply.invalid".to_owned(),
            ssh_key: None,
        }
    }
}

impl std::fmt::Debug for Committer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} <{}>", self.name, self.email)
    }
}

impl Committer {
    pub(crate) fn commit(
        &self,
        git: &Git,
        tree: &str,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String, Error> {
        let mut commit = git.call(&["commit-tree", tree]);
        if let Some(parent) = parent {
            commit = commit.arg("-p").arg(parent);
        }
        for role in ["AUTHOR", "COMMITTER"] {
            commit = commit
                .env(format!("GIT_{role}_NAME"), &self.name)
                .env(format!("GIT_{role}_EMAIL"), &self.email);
        }
        let commit = commit.input(message).text()?;
        match &self.ssh_key {
            Some(key) => signed(git, &commit, key),
            None => Ok(commit),
        }
    }
}

/// Makes `commit` again, with a signature as its last header. `git commit-tree -S` would need the key in a file.
fn signed(git: &Git, commit: &str, key: &str) -> Result<String, Error> {
    let text = git.call(&["cat-file", "commit", commit]).bytes()?;
    let file = git.dir.join(format!("to-sign-{commit}"));
    fs::write(&file, &text).step("write a commit to sign")?;
    let signature = sign(&file, key);
    let _ = fs::remove_file(&file);
    let name = if commit.len() == SHA256_DIGITS { "gpgsig-sha256" } else { "gpgsig" };
    let header = format!("\n{name} {}", signature?.trim_end().replace('\n', "\n "));
    let (headers, message) = text.split_at(text.find(b"\n\n").unwrap_or(text.len()));
    git.call(&["hash-object", "-t", "commit", "-w", "--stdin"])
        .input([headers, header.as_bytes(), message].concat())
        .text()
}

/// The key reaches `ssh-keygen` as a file in memory, and so is never on a disk.
fn sign(file: &Path, key: &str) -> Result<String, Error> {
    const STEP: &str = "sign a commit with ssh-keygen";
    let mut messages = memory_file().step(STEP)?;
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-Y", "sign", "-n", "git", "-P", "", "-f", "/proc/self/fd/0"]).arg(file);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).process_group(0);
    command.stdin(key_file(key).step(STEP)?).stdout(Stdio::null()).stderr(messages.try_clone().step(STEP)?);
    let spawned = command.spawn().map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => io::Error::other("it is not on PATH; install openssh-client"),
        _ => cause,
    });
    let status = process::finish(&mut spawned.step(STEP)?, SIGNING_TIME, &Cancel::default())?;
    if !status.is_some_and(|status| status.success()) {
        let mut words = Vec::new();
        messages.rewind().and_then(|()| messages.take(MESSAGE_BYTES).read_to_end(&mut words)).step(STEP)?;
        let words = words.to_str_lossy().replace(" /proc/self/fd/0", "").replace(" \"/proc/self/fd/0\"", "");
        let words = words.lines().next().unwrap_or("it did not finish");
        return Err(io::Error::other(format!("{words}; it needs a private SSH key without a passphrase")))
            .step(STEP);
    }
    let signature_file = file.with_extension("sig");
    let signature = fs::read_to_string(&signature_file).step(STEP);
    let _ = fs::remove_file(signature_file);
    signature
}

fn key_file(key: &str) -> io::Result<File> {
    let mut file = memory_file()?;
    // `ssh-keygen` refuses a key that others may read, and one whose lines do not each end in a plain newline.
    file.set_permissions(Permissions::from_mode(0o600))?;
    for line in key.trim().lines() {
        writeln!(file, "{line}")?;
    }
    Ok(file)
}
