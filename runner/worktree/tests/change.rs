//! Whatever is done to the tree, its patch applies, stays within the radius, and is counted as git counts it.
#![cfg(test)]

use std::fs::File;
use std::path::Path;
use std::process::Command;

use jern_policy::{Document, Kind, RepoPath, Sources};
use jern_worktree::{Cancel, Origin, Place, WorkTree};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PATH: &str = "(src|src/db|other)(/(a|b|é_x)){0,2}";
const START: &str = "mkdir -p src/db other/b; for f in src/a src/b src/db/a other/a other/b/a; do seq -f \"$f %g\" 9 > $f; done
    git init -q; git add .; git -c user.name=t -c user.email=t@t.test commit -qm start";

fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}\n{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_patch_of_random_operations_holds(steps in prop::collection::vec((0..7_usize, PATH, PATH), 1..12)) {
        let folder = tempfile::tempdir().unwrap();
        let repo = folder.path().join("repo");
        sh(folder.path(), &format!("mkdir repo; cd repo; {START}"));
        let baseline = Document::parse(Kind::Baseline, "b", br#"{"edits_within": ["src"], "protected_paths": ["src/db/a"]}"#).ok();
        let policy = Sources { baseline, ..Sources::default() }.pin().unwrap();
        let place = Place { folder: folder.path().join("tree"), seen_at: "/workspace", owner: None, cancel: Cancel::default() };
        let tree = WorkTree::create(place, &Origin::Folder { path: repo.clone(), private: Vec::new() }, None).unwrap();

        for (kind, a, b) in steps {
            let operations = ["echo more >> $a", "rm -r $a", "mv $a $b", "chmod +x $a", "rm -rf $a; ln -s nowhere $a", "rm -rf $a; printf '\\0' > $a", "rm -rf $a; mkdir -p $a; echo new > $a/a"];
            // One that the tree's state does not permit is simply not made.
            sh(&tree.path(), &format!("a={a} b={b}; ({}) 2>/dev/null || true", operations[kind]));
        }
        let checkpoint = tree.checkpoint(&policy).unwrap();
        tree.write_patch(&checkpoint, &File::create(folder.path().join("kept")).unwrap()).unwrap();
        std::io::copy(&mut tree.left_out_patch(&checkpoint).unwrap(), &mut File::create(folder.path().join("rest")).unwrap()).unwrap();

        let touched = sh(&repo, "git apply --allow-empty --index ../kept; git diff --cached --no-renames --name-only -z");
        prop_assert!(touched.split_terminator('\0').all(|path| policy.path(&RepoPath::new(path).unwrap()).is_ok()));
        let counts = |line: &str| line.split('\t').take(2).map(|count| count.parse().unwrap_or(0)).collect::<Vec<u64>>();
        let ours: Vec<_> = checkpoint.change.files.iter().map(|file| vec![file.added, file.removed]).collect();
        prop_assert_eq!(ours, sh(&repo, "git diff --cached -M --numstat").lines().map(counts).collect::<Vec<_>>());
        // No work is lost: the two patches together give the tree.
        let whole = sh(&repo, "git apply --allow-empty --cached ../rest; git write-tree");
        prop_assert_eq!(whole, sh(&tree.path(), "git add -A; git write-tree"));
    }
}
