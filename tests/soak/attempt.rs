//! One attempt of the soak: what it does, what is done to it, and what must come of that.

use std::process::Command;

use jern_evidence::Folder;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGTERM};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use super::remains::DAEMON;
use crate::harness::*;

const COMMITS: usize = 4;
/// So many attempts in a row have one setup, and race to make its cache entry.
const SHARING_A_SETUP: usize = 20;
const SIGNALS: &[&[Signal]] =
    &[&[SIGKILL], &[SIGKILL], &[SIGTERM], &[SIGINT], &[SIGHUP], &[SIGTERM, SIGTERM], &[SIGTERM, SIGKILL]];
const SETUP: &str = "mkdir deps ~/tool; seq 40 | split -l 1 - deps/; echo whole >~/tool/last";
/// It fails if it sees a part of a tree or of a cache entry, or anything of another attempt's. It then spoils both.
const AGENT: &str = r#"
    test "$(cat deps/* ~/tool/last)" = "$(seq 40; echo whole)"
    test "$(cat src/* a.txt version)" = "$(seq 30; echo one; echo $commit)"
    test -z "$(git status --porcelain)"
    echo $mark >>a.txt; echo $mark >new.txt; rm src/aa
    echo $mark | tee deps/aa ~/tool/last >/dev/null; rm deps/ab"#;
const WRITTEN: &str = "written\n";

/// When an attempt's first signal is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Moment {
    /// After this share of the time that the last undisturbed attempt took.
    Share(f64),
    /// While a file of the cache is half written. The attempt has a large entry of its own to save.
    Saving,
    /// Once the agent has written, and only waits.
    AtWork,
}

#[derive(Debug)]
pub(super) struct Attempt {
    number: usize,
    commit: usize,
    publishes: bool,
    pub(super) signals: &'static [Signal],
    pub(super) moment: Moment,
    /// Between two signals, as a share of an attempt's time.
    pub(super) pause: f64,
}

/// The branches `v0`, `v1` and so on differ in one file.
pub(super) fn make_repository(world: &World) {
    world.baseline(json!({"test_command": "test -s new.txt && test -s deps/ab"}));
    world.write("repo/.gitignore", "deps/\n").outside("mkdir repo/src; seq 30 | split -l 1 - repo/src/");
    world.commit().outside(&format!(
        "cd repo; for n in $(seq 0 {}); do echo $n >version; git add .; git commit -qm $n; git branch v$n; done
         git clone -q --bare . ../remote.git",
        COMMITS - 1
    ));
}

impl Attempt {
    pub(super) fn draw(count: usize, seed: u64) -> Vec<Self> {
        let signals = prop_oneof![1 => Just(&[][..]), 2 => select(SIGNALS)];
        let moment = prop_oneof![
            // Squared, since what is shared between attempts is made early.
            16 => (0.0..1.05).prop_map(|share: f64| Moment::Share(share * share)),
            1 => Just(Moment::Saving),
            3 => Just(Moment::AtWork),
        ];
        let choices = (0..COMMITS, any::<bool>(), signals, moment, 0.0..0.2);
        let mut random =
            TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(seed), ..Default::default() });
        let draw = |number| {
            let (commit, publishes, signals, moment, pause) =
                choices.new_tree(&mut random).unwrap().current();
            Self { number, commit, publishes, signals, moment, pause }
        };
        (0..count).map(draw).collect()
    }

    pub(super) fn out(&self) -> String {
        format!("attempts/{}", self.number)
    }

    fn mark(&self) -> String {
        format!("mark-{}-", self.number)
    }

    pub(super) fn command(&self, world: &World) -> Command {
        let setup = match self.moment {
            Moment::Saving => format!("{SETUP}; head -c 12M /dev/urandom >~/tool/large-{}", self.number),
            _ => format!("{SETUP} # {}", self.number / SHARING_A_SETUP),
        };
        let waits = !self.signals.is_empty() && !matches!(self.moment, Moment::Share(_));
        let script = format!(
            "commit={} mark={}{AGENT}\n(setsid sleep {DAEMON} &); printf '{WRITTEN}'; {}",
            self.commit,
            self.mark(),
            if waits { "sleep 900" } else { "" }
        );
        let mut spec = json!({
            "repo": {"source": "repo", "ref": format!("v{}", self.commit)},
            "environment": {"name": "go", "setup": setup, "setup_hosts": []},
        });
        if self.publishes {
            spec["publish"] = json!({"remote": "remote.git", "branch": self.mark()});
        }
        let file = format!("spec-{}.json", self.number);
        world.write(&file, merged(spec, shell_agent(&script)).to_string());
        let mut command = world.command(&world.binary());
        command.args(["run", "--spec", &file, "--out", &self.out()]);
        command
    }

    pub(super) fn has_written(&self, world: &World) -> bool {
        std::fs::read_to_string(world.path(&self.out()).join("agent.log"))
            .is_ok_and(|log| log.contains(WRITTEN))
    }

    /// Call once the killed runs have been cleared away.
    pub(super) fn check(&self, world: &World, run: &Run) -> Result<(), String> {
        let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(fault.to_owned()) };
        require(!run.stderr.contains("panicked"), "it panicked")?;
        let has_started = run.out.join(Folder::TRACE).exists();
        let is_due_status = match run.status {
            Some(0) => self.has_written(world),
            Some(130) => !self.signals.is_empty(),
            // Until it listens for them, any signal ends it.
            None => self.signals.contains(&SIGKILL) || !self.signals.is_empty() && !has_started,
            Some(_) => false,
        };
        require(is_due_status, &format!("its exit status is {:?}", run.status))?;
        if !run.receipt.is_null() {
            Folder::at(&run.out).verify().map_err(|why| format!("its evidence does not verify: {why}"))?;
        } else if has_started && !self.signals.contains(&SIGKILL) {
            return Err("it has no receipt".to_owned());
        }
        if !self.has_written(world) {
            return Ok(());
        }

        let mark = self.mark();
        let expected = format!("+{mark}\n+{mark}\n-1\n");
        let changed_lines =
            |command: &str| world.outside(&format!("{command} | grep -E '^[-+][^-+]' || true"));
        let saved = changed_lines(&format!("cat {}/changes.patch", self.out()));
        require(saved == expected, &format!("its patch changes these lines:\n{saved}"))?;
        // A second signal abandons the push.
        if self.publishes && (run.status == Some(0) || run.status == Some(130) && self.signals.len() == 1) {
            let pushed = changed_lines(&format!("git -C remote.git diff v{} {mark}", self.commit));
            require(pushed == expected, &format!("its branch changes these lines:\n{pushed}"))?;
        }
        Ok(())
    }

    /// How far it got, and how it ended.
    pub(super) fn summary(&self, run: &Run) -> String {
        let stage = match std::fs::read_to_string(run.out.join("agent.log")) {
            Ok(log) if log.contains(WRITTEN) => "after the agent wrote",
            _ if run.out.join(Folder::TRACE).exists() => "before the agent wrote",
            _ => "before the trace began",
        };
        let ending = run.status.map_or("killed".to_owned(), |status| format!("exit {status}"));
        format!("{ending}, {stage}")
    }
}
