//! Random file and git operations give the same attempt on layers as on copies.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

const PATH: &str = "(src|docs|lib|new|deps|src/inner|deps/pkg)(/(f1|f2|one|inner|lib)){0,2}";
/// Each of these is also the operator's, between attempts.
const ON_FILES: [&str; 14] = [
    "echo $b >> $a",
    "printf 'crlf\\r\\n' >> $a",
    "mkdir -p $a && echo $b > $a/f1",
    "rm -r $a",
    "mv -T $a $b",
    "mv -T $a swap && mv -T $b $a && mv -T swap $b",
    "rm -r $a && mkdir $a",
    "rm -r $a && echo $b > $a",
    "cp -rT $a $b",
    "chmod u+x $a",
    "ln $a $b",
    "ln -sT f1 $a",
    "mkdir -p $a && echo f2 > $a/.gitignore",
    "git add -A && git commit -qm $a",
];
const ON_GIT: [&str; 8] = [
    "git mv $a $b",
    "git rm -qrf $a",
    "git stash -qu",
    "git stash pop -q",
    "git checkout -q HEAD -- $a",
    "git reset -q --hard HEAD~",
    "git clean -qfdx",
    ": > .gitignore",
];
/// All that a program can see of the files, but for times and the numbers of inodes.
const LOOK: &str = "find . ~/tools -name .git -prune -o -type d -printf '%p/ %m %u\\n' -o -printf '%p %y %m %n %l %u\\n' | sort
    find . -name .git -prune -o -type f -print | sort | xargs -r cksum; git status --short; git log --format=%s";

type Step = (usize, String, String);

fn script(steps: &[Step]) -> String {
    let operations = [&ON_FILES[..], &ON_GIT[..]].concat();
    let line = |(operation, a, b): &Step| {
        format!("a={a} b={b}; ({}) >/dev/null 2>&1 && echo done || echo failed\n", operations[*operation])
    };
    // So that both attempts make the same commits.
    let dates = "export GIT_AUTHOR_DATE='1000000000 +0000' GIT_COMMITTER_DATE='1000000000 +0000'\n";
    dates.to_owned() + &steps.iter().map(line).collect::<String>()
}

/// All of an attempt that must not depend on how its tree was made.
fn outcome(world: &World, layers: &str, spec: &Value, agent: &str) -> Vec<String> {
    let run =
        world.set("JERN_LAYERS", layers).sh_with(spec.clone(), &format!("{LOOK}\n{agent}\n{LOOK}")).ok();
    let patches = world.outside(&format!("cd {}; tail -n +1 *.patch", run.out.display()));
    let checks = run.events("check-step").iter().map(|step| step["reply"].to_string()).collect::<String>();
    assert_has(&checks, &["./a.txt f"]);
    vec![patches, run.log(), checks, run.fact("/files").to_string(), run.fact("/repo").to_string()]
}

/// The repository lives on from case to case, so most attempts start from a layer that is only near it.
fn compare(world: &World, seed: u64, repo: Value) {
    fill(world)
        .write("repo/.gitattributes", "* text=auto\n")
        .baseline(json!({"test_command": LOOK}))
        .commit();
    let spec = merged(setup(INSTALL), json!({"repo": repo, "proof": {"enabled": false}}));
    world.sh_with(spec.clone(), "true").ok();

    let steps = |operations, count| prop::collection::vec((0..operations, PATH, PATH), count);
    let cases = (steps(ON_FILES.len(), 0..8), steps(ON_FILES.len() + ON_GIT.len(), 5..40));
    let config = ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(6, |count| count.parse().unwrap()),
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let compared = TestRunner::new(config).run(&cases, |(operators, agents)| {
        // The operator leaves alone the place where setup installs.
        world.outside(&format!("cd repo; {}", script(&operators).replace("=deps", "=more")));
        if spec["repo"]["ref"].is_string() {
            world.outside("cd repo; git add -A; git commit -q --allow-empty -m next");
        }
        let [layered, copied] =
            ["always", "never"].map(|layers| outcome(world, layers, &spec, &script(&agents)));
        for (layered, copied) in layered.iter().zip(&copied) {
            prop_assert_eq!(layered, copied);
        }
        Ok(())
    });
    compared.unwrap();
}

#[test]
fn a_folder_gives_the_same_attempt() {
    compare(&World::new(), 1, json!({}));
}

#[test]
fn a_commit_gives_the_same_attempt() {
    compare(&World::new(), 2, json!({"ref": "main"}));
}

#[test]
fn a_rootless_runner_gives_the_same_attempt() {
    compare(&World::of_ordinary_user(), 3, json!({}));
}
