//! The test runners whose results can be read. Each has a file here, and a line in [`ALL`].
//!
//! A test command may start its runner through a script, a package manager or `make`. So no command is recognised:
//! every runner is asked for its results, through the environment where it can be, and those that ran answer.

mod cargo;
mod go;
mod jest;
mod lines;
mod mocha;
mod node_test;
mod pytest;
mod unittest;
mod vitest;

use jern_sandbox::{HOME, WORKSPACE};
use regex::{Captures, Regex};

use super::results::Reading;
use crate::variables::Variables;

pub(super) const ALL: &[Runner] = &[
    pytest::RUNNER,
    unittest::RUNNER,
    jest::RUNNER,
    vitest::RUNNER,
    mocha::RUNNER,
    node_test::RUNNER,
    cargo::RUNNER,
    go::RUNNER,
];

/// Within the home: the hooks, and the FIFOs that they write to.
pub(super) const FOLDER: &str = ".jern-proof";

pub(super) struct Runner {
    pub(super) name: &'static str,
    /// Makes it report, with no effect on whether a test passes.
    ask: fn(&mut Launch),
    pub(super) source: Source,
    pub(super) read: fn(&str, &mut Reading),
}

/// Where a runner's results arrive.
pub(super) enum Source {
    /// In the FIFO of this name.
    Channel(&'static str),
    /// In what the command prints.
    Output,
}

/// A test command, as it is run for its results.
pub(crate) struct Launch {
    pub(crate) command: String,
    pub(crate) variables: Variables,
}

/// The files that a run needs in its home, each with its content.
pub(crate) fn hook_files() -> Vec<(String, &'static str)> {
    let python = include_str!("hooks/sitecustomize.py");
    let mut files = vec![
        (format!("{FOLDER}/node.cjs"), include_str!("hooks/node.cjs")),
        (format!("{FOLDER}/python/sitecustomize.py"), python),
    ];
    // For a script that sets PYTHONPATH itself.
    files.extend(
        (7..=16).map(|minor| (format!(".local/lib/python3.{minor}/site-packages/usercustomize.py"), python)),
    );
    files
}

impl Launch {
    pub(crate) fn new(command: &str, variables: &Variables) -> Self {
        let mut launch = Self { command: command.to_owned(), variables: variables.clone() };
        for runner in ALL {
            (runner.ask)(&mut launch);
        }
        launch
    }

    /// Puts `first` at the start of a variable, unless it is there, and of each value that the command gives it.
    fn prepend(&mut self, name: &str, first: &str, separator: char) {
        match self.variables.get(name).filter(|value| !value.is_empty()) {
            Some(value) if value.contains(first) => return,
            Some(value) => self.variables.insert(name.to_owned(), format!("{first}{separator}{value}")),
            None => self.variables.insert(name.to_owned(), first.to_owned()),
        };
        let escaped = format!("{first}{separator}").replace('$', "\\$").replace(' ', "\\ ");
        self.rewrite(&format!(r"(^|[\s;&|(]){name}="), |found| format!("{}{escaped}", &found[0]));
    }

    fn rewrite(&mut self, pattern: &str, with: impl Fn(&Captures) -> String) {
        if let Ok(pattern) = Regex::new(pattern) {
            self.command = pattern.replace_all(&self.command, with).into_owned();
        }
    }
}

/// A file of [`FOLDER`], as the sandbox sees it.
fn inside(name: &str) -> String {
    format!("{HOME}/{FOLDER}/{name}")
}

fn load_node_hook(launch: &mut Launch) {
    launch.prepend("NODE_OPTIONS", &format!("--require={}", inside("node.cjs")), ' ');
}

fn from_root(path: &str) -> &str {
    path.strip_prefix(WORKSPACE).map_or(path, |rest| rest.trim_start_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(command: &str) -> String {
        let Launch { command, variables } = Launch::new(command, &Variables::new());
        let output = std::process::Command::new("/bin/sh").args(["-c", &command]).envs(variables).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    #[test]
    fn a_command_that_sets_a_variable_keeps_the_hook_in_it() {
        assert_eq!(
            printed("NODE_OPTIONS='--a --b' printenv NODE_OPTIONS"),
            "--require=/home/agent/.jern-proof/node.cjs --a --b\n"
        );
        assert_eq!(
            printed("true && PYTHONPATH=src printenv PYTHONPATH"),
            "/home/agent/.jern-proof/python:src\n"
        );
        assert_eq!(
            printed("PYTEST_ADDOPTS=-q printenv PYTEST_ADDOPTS"),
            printed("echo \"$PYTEST_ADDOPTS -q\"")
        );
    }
}
