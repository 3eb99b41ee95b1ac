//! What the commands print, word for word. The texts are in `expected/`, so a change of wording shows in a diff.
//! `INSTA_UPDATE=always` rewrites them.

mod answers;
mod help;
mod receipts;
mod refusals;

use regex::Regex;

use crate::harness::*;

/// What differs between machines, users and runs, and what stands in its place.
const VARYING: [(&str, &str); 14] = [
    (r"run_[0-9a-f]{32}", "[RUN]"),
    (r"(Receipt digest[ |]+)[0-9a-f]{64}", "$1[DIGEST]"),
    (r"revision [0-9a-f]{8,}", "revision [REVISION]"),
    (r"pushed [0-9a-f]{7,}", "pushed [COMMIT]"),
    (r"commit [0-9a-f]{12}", "commit [COMMIT]"),
    (r"own (user, )?mount", "own [user,] mount"),
    (r"uid \d+( \(rootless\))?", "uid [UID]"),
    (r"Landlock ABI \d+", "Landlock ABI [N]"),
    (r"pids \([^)]*\)", "pids ([BY])"),
    (r"\d+ MB of RAM \([^)]*\), \d+ MB", "[N] MB of RAM ([BY]), [N] MB"),
    (r"\d+ vCPU, \d+ GB", "[N] vCPU, [N] GB"),
    (r"[\d.]+ s wall, [\d.]+ s CPU, \d+ MB", "[N] s wall, [N] s CPU, [N] MB"),
    (r"; (under )?\$[\d.]+ at (\$[\d.]+ an hour)", "; [COST] at $2"),
    (r"(git \w+ failed: ).*(\n  .*)*", "$1[GIT'S WORDS]"),
];

/// Commands that ran in one world, each with its exit status and what it printed.
struct Transcript<'a> {
    world: &'a World,
    text: String,
}

impl<'a> Transcript<'a> {
    fn new(world: &'a World) -> Self {
        Self { world, text: String::new() }
    }

    /// Runs `jern-runner` with these arguments, which are quoted as for a shell.
    fn run(&mut self, arguments: &str) -> Run {
        let words = shlex::split(arguments).unwrap();
        let run = self.world.cli(&words.iter().map(String::as_str).collect::<Vec<_>>());
        self.add(&format!("$ jern-runner {arguments}"), &run);
        run
    }

    /// Runs a command that must exit 2.
    #[track_caller]
    fn refuse(&mut self, arguments: &str) {
        self.run(arguments).exits(2);
    }

    /// Writes a file, and shows it.
    fn write(&mut self, name: &str, content: &str) {
        self.world.write(name, content);
        self.text += &format!("# {name} holds: {content}\n");
    }

    fn add(&mut self, title: &str, run: &Run) {
        self.text += &format!("{title}\n[exit {}]\n", run.status.unwrap());
        self.add_text("stderr", &run.stderr);
        self.add_text("stdout", &run.stdout);
        self.text += "\n";
    }

    fn add_text(&mut self, label: &str, text: &str) {
        if !text.is_empty() {
            self.text += &format!("--- {label}\n{text}");
        }
    }

    /// Compares the transcript with `expected/<name>.snap`.
    fn check(self, name: &str) {
        let mut text = self.text.replace(self.world.at("").trim_end_matches('/'), "[WORLD]");
        for (pattern, stand_in) in VARYING {
            text = Regex::new(pattern).unwrap().replace_all(&text, stand_in).into_owned();
        }
        let mut settings = insta::Settings::new();
        settings.set_snapshot_path(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/snapshots/expected"));
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.bind(|| insta::assert_snapshot!(name, text));
    }
}
