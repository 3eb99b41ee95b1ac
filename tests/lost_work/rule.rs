//! The rule itself, over random operations, limits and endings.
//!
//! Each write is a line of its own, a *mark*. At its end the agent lists where each mark then is, with `grep`
//! and its own git. The model says what must become of a mark in each such place.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const PATHS: &[&str] = &["a.txt", "src/b", "src/new", "src/deep/c", "docs/d", "build/out", "src/x.log"];
/// Each may use the paths `$a` and `$b`, and `$mark`. One that the tree's state does not permit is not made.
const OPERATIONS: &[&str] = &[
    "write $a",
    "write $a; write $b",
    "write $a; mkdir -p $(dirname $b); mv $a $b",
    "rm -r $a",
    "write $a; head -c 3M /dev/urandom | base64 >>$a",
    "write $a; echo $TOKEN >>$a",
    "write $a; git stash",
    "write $a; git stash -u",
    "write $a; git stash -a",
    "git stash pop",
    "write $a; git add -A; git commit -m x",
    "write $a; git add -f $a; git commit -m x",
    "git switch -c b-$mark; write $a; git add -A; git commit -m x; git switch -",
    "git switch -c b-$mark; write $a; git add -A; git commit -m x",
    "git switch main",
    "git gc",
    "echo /$a >>.gitignore; write $a",
    "echo '!*.log' >>.gitignore; write src/x.log",
    "git init nested; write nested/file",
    "write $a; sleep 1.2",
];
const INVENTORY: &str = r#"
    { grep -rE --exclude-dir=.git '^mark-[0-9]+-$' . || true; } | sed 's,^\./,tree ,'
    added() { sed -n "s,^+\(mark-[0-9]*-\)$,aside $1:\1,p"; }
    for branch in $(git branch --format='%(refname:short)' --no-merged); do git diff HEAD...$branch | added $branch; done
    for stash in $(git stash list --format=%gd); do git stash show -pu $stash | added $stash; done"#;
const SECRET: &str = "canary-value";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    None,
    TwoFiles,
    OnlySrc,
    Secret,
    SmallOut,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Remote {
    None,
    Takes,
    Refuses,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Exit(u8),
    Signal(Signal),
    TimeLimit,
    /// The agent takes all that is left of the scratch disk.
    FullDisk,
}

#[derive(Debug)]
struct Case {
    steps: Vec<(&'static str, &'static str, &'static str)>,
    /// Whether the agent ends by taking every permission off what it has.
    locks: bool,
    limit: Limit,
    remote: Remote,
    end: End,
}

fn cases() -> impl Strategy<Value = Case> {
    let steps = prop::collection::vec((select(OPERATIONS), select(PATHS), select(PATHS)), 1..8);
    let limit = select(&[Limit::None, Limit::TwoFiles, Limit::OnlySrc, Limit::Secret, Limit::SmallOut]);
    let remote = select(&[Remote::None, Remote::Takes, Remote::Refuses]);
    let end = prop_oneof![
        8 => select(&[End::Exit(0), End::Exit(1)]),
        8 => select(&[End::Signal(Signal::SIGTERM), End::Signal(Signal::SIGKILL)]),
        3 => Just(End::FullDisk),
        1 => Just(End::TimeLimit),
    ];
    let case = |(steps, locks, limit, remote, end)| Case { steps, locks, limit, remote, end };
    (steps, any::<bool>(), limit, remote, end).prop_map(case)
}

impl Case {
    fn script(&self) -> String {
        let mut script = format!("{IDENTITY}; write() {{ mkdir -p $(dirname $1); echo $mark >>$1; }}\n");
        for (number, (operation, a, b)) in self.steps.iter().enumerate() {
            script += &format!("a={a} b={b} mark=mark-{number}-; ({operation}) >/dev/null 2>&1 || true\n");
        }
        script += INVENTORY;
        if self.locks {
            script += "\nfind . -depth -mindepth 1 -exec chmod -f 000 {} + || true";
        }
        match self.end {
            End::Exit(status) => format!("{script}\necho ready; exit {status}"),
            End::FullDisk => format!(
                "{script}\necho ready; fallocate -l $(df -B1 --output=avail ~ | tail -1) ~/fill; sleep 300"
            ),
            End::Signal(_) | End::TimeLimit => format!("{script}\necho ready; sleep 300"),
        }
    }

    /// Makes the repository and the remote, and returns the spec.
    fn prepare(&self, world: &World) -> Value {
        world.write("repo/src/b", "b\n").write("repo/.gitignore", "build/\n*.log\n").set("TOKEN", SECRET);
        let mut spec = merged(shell_agent(&self.script()), json!({"limits": {"checkpoint_s": 1}}));
        match self.limit {
            Limit::TwoFiles => _ = world.baseline(json!({"max_files_edited": 2})),
            Limit::OnlySrc => _ = world.baseline(json!({"edits_within": ["src"]})),
            Limit::Secret => spec["secrets"] = json!({"TOKEN": {"env": "TOKEN"}}),
            Limit::None | Limit::SmallOut => {}
        }
        if self.end == End::TimeLimit {
            spec["limits"]["time_s"] = json!(10);
        }
        let publishing = with_remote(world);
        if self.remote == Remote::Refuses {
            world.program("remote.git/hooks/pre-receive", "exit 1");
        }
        if self.remote == Remote::None { spec } else { merged(spec, publishing) }
    }

    fn check(&self, world: &World) {
        let spec = self.prepare(world);
        let _out = (self.limit == Limit::SmallOut).then(|| SmallDisk::at(world, "out0", "2m"));
        let _scratch = (self.end == End::FullDisk).then(|| SmallDisk::at(world, "scratch", "256m"));
        let mut running = world.start(spec);
        running.wait_for("agent.log", "ready\n");
        if let End::Signal(signal) = self.end {
            running.signal(signal);
        }
        let run = running.wait();
        if self.end == End::Signal(Signal::SIGKILL) {
            run_again(world);
        } else {
            world.cli(&["evidence", "verify", "out0"]).ok();
            assert!(world.scratch_is_empty());
        }

        let left = Left::by(world, &run);
        for line in run.log().lines() {
            if let Some((kind, rest)) = line.split_once(' ')
                && let Some((place, mark)) = rest.split_once(':')
                && matches!(kind, "tree" | "aside")
            {
                assert!(
                    self.allows(&left, kind == "tree", place, mark),
                    "{line} is lost:\n{left:#?}\n{}",
                    run.stderr
                );
            }
        }
        if self.limit == Limit::Secret {
            assert_lacks(&(world.outside("cat out0/*.*") + &left.published), &[SECRET]);
        }
    }

    /// The model.
    fn allows(&self, left: &Left, is_in_tree: bool, place: &str, mark: &str) -> bool {
        let is_short_of_room = self.limit == Limit::SmallOut || self.end == End::FullDisk;
        let is_named = left.names(place);
        if !is_in_tree {
            return left.saved.contains(mark)
                || left.published.contains(mark)
                || is_short_of_room && is_named;
        }
        let ignores_it = |step: &(&str, &str, &str)| step.0.starts_with("echo /$a") && step.1 == place;
        let may_be_ignored =
            place.starts_with("build/") || place.ends_with(".log") || self.steps.iter().any(ignores_it);
        if may_be_ignored || is_short_of_room {
            return left.saved.contains(mark) || left.published.contains(mark) || is_named;
        }
        let is_due_on_the_remote = self.remote == Remote::Takes
            && self.limit == Limit::None
            && self.end != End::Signal(Signal::SIGKILL)
            && !place.starts_with("nested/");
        left.saved.contains(mark) && (!is_due_on_the_remote || left.published.contains(mark))
    }
}

/// What an attempt left behind.
#[derive(Debug)]
struct Left {
    /// The marks and secrets on the remote's branch.
    published: String,
    /// The marks that its patches add.
    saved: String,
    /// What the receipt, or a rescue, gives a reason for.
    named: String,
}

impl Left {
    fn by(world: &World, run: &Run) -> Self {
        let receipt = jern_evidence::Receipt::derive(&jern_evidence::Folder::at(&run.out)).unwrap();
        let files = &json!(receipt)["files"];
        let named =
            json!([files["left_out"], files["set_aside"], files["ignored"], files["notes"], receipt.reason]);
        Self {
            published: world
                .outside("git -C remote.git grep -h -e ^mark- -e canary- work -- 2>/dev/null || true"),
            saved: world.outside("grep -rh --include='*.patch' ^+mark- out0 home || true"),
            named: named.to_string() + &world.outside("find out0 home -name rescued.txt -exec cat {} +"),
        }
    }

    fn names(&self, place: &str) -> bool {
        self.named.contains(place) || place.starts_with("nested/") && self.named.contains("nested")
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 8,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn all_work_is_published_or_saved_or_named(case in cases()) {
        // Only an ordinary user can be locked out.
        case.check(&if case.locks { World::of_ordinary_user() } else { World::new() });
    }
}
