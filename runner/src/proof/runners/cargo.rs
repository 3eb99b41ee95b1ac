//! `cargo test`, by what it prints. Stable Rust has no machine format.

use super::{Launch, Runner, Source};
use crate::proof::results::{Outcome, Reading};

pub(super) const RUNNER: Runner = Runner { name: "cargo test", ask, source: Source::Output, read };

/// A quiet run names no test, and by default one failing binary stops the rest.
fn ask(launch: &mut Launch) {
    launch.rewrite(r#"\b(cargo(?: +[+-]\S+)* +test)((?: +[^\s;&|)"']+)*)([\s;&|)"']|$)"#, |found| {
        let is_kept = |word: &&str| !["-q", "--quiet", "--no-fail-fast"].contains(word);
        let [start, rest] =
            [1, 2].map(|part| found[part].split(' ').filter(is_kept).collect::<Vec<_>>().join(" "));
        format!("{start} --no-fail-fast{rest}{}", &found[3])
    });
}

/// The tests of one binary, while they are printed.
#[derive(Default)]
struct Binary {
    announced: usize,
    ended: usize,
    /// A test whose own output has come between its name and its result.
    running: Option<String>,
}

fn read(text: &str, reading: &mut Reading) {
    let mut prefix = String::new();
    let mut binary: Option<Binary> = None;
    // What a failed test printed is quoted after the results, and may look like more of them.
    let mut is_quoting = false;
    for line in text.lines() {
        if let Some(next) = prefix_of(line) {
            prefix = next;
            binary = None;
            is_quoting = false;
        } else if line.starts_with("test result: ") || ["failures:", "successes:"].contains(&line) {
            if binary.take().is_some_and(|binary| binary.ended != binary.announced) {
                reading.give_up();
            }
            is_quoting = !line.starts_with("test result: ");
        } else if let Some(binary) = &mut binary {
            if let Some((name, outcome)) = binary.take_in(line) {
                reading.test(&format!("{prefix}{name}"), outcome);
            }
        } else if is_quoting {
            continue;
        } else if let Some(announced) = announced(line) {
            binary = Some(Binary { announced, ..Binary::default() });
        } else if line.starts_with("error: could not compile `") {
            reading.group("", Outcome::Failed);
        }
    }
}

/// As in `calc::` for `Running unittests src/lib.rs (target/debug/deps/calc-0123)`. An example's name has its file.
fn prefix_of(line: &str) -> Option<String> {
    if line.starts_with("   Doc-tests ") {
        return Some(String::new());
    }
    let program = line.strip_prefix("     Running ")?.strip_suffix(')')?.rsplit('/').next()?;
    Some(format!("{}::", program.rsplit_once('-')?.0))
}

fn announced(line: &str) -> Option<usize> {
    let (count, unit) = line.strip_prefix("running ")?.split_once(' ')?;
    count.parse().ok().filter(|_| ["test", "tests"].contains(&unit))
}

impl Binary {
    /// Returns the test that this line ends, if it ends one.
    fn take_in(&mut self, line: &str) -> Option<(String, Outcome)> {
        let mut result = line;
        if let Some((name, rest)) = line.strip_prefix("test ").and_then(|line| line.split_once(" ... ")) {
            // An example's line moves with every edit above it.
            let name = name.split_once(" (line ").map_or(name, |(name, _)| name);
            self.running = Some(name.trim_end_matches(" - should panic").trim_end_matches(" -").to_owned());
            result = rest;
        }
        let outcome = match result {
            "ok" => Outcome::Passed,
            "FAILED" => Outcome::Failed,
            _ if result == "ignored" || result.starts_with("ignored, ") => Outcome::Skipped,
            _ if result.starts_with("bench: ") => Outcome::Passed,
            _ => return None,
        };
        let name = self.running.take()?;
        self.ended += 1;
        Some((name, outcome))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::results::tests::read_with;
    use crate::variables::Variables;

    #[test]
    fn the_command_names_every_test_and_runs_every_binary() {
        for (given, run) in [
            ("cargo test", "cargo test --no-fail-fast"),
            ("cargo test -q --lib && ls -q", "cargo test --no-fail-fast --lib && ls -q"),
            ("(cargo +beta -q test --no-fail-fast)", "(cargo +beta test --no-fail-fast)"),
            ("cargo test --features 'a b'", "cargo test --no-fail-fast --features 'a b'"),
            ("cargo test-all", "cargo test-all"),
        ] {
            assert_eq!(Launch::new(given, &Variables::new()).command, run);
        }
    }

    #[test]
    fn what_a_test_prints_is_not_taken_for_a_result() {
        let output = "     Running tests/api.rs (target/debug/deps/api-01ab)\n\nrunning 2 tests\ntest a ... hello\nok\n\
                      test b - should panic ... FAILED\n\nfailures:\n\nrunning 1 test\ntest c ... ok\n\ntest result: FAILED.";
        assert_eq!(read_with(read, output), ["api::a: Passed", "api::b: Failed"]);
    }

    #[test]
    fn a_run_that_prints_only_dots_is_partial() {
        assert_eq!(read_with(read, "running 2 tests\n..\ntest result: ok. 2 passed"), ["partial"]);
    }
}
