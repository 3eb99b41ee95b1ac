//! How far the change reaches, which is asked after every command.
//!
//! Git takes long to read and write the index of a large tree. So a few changed files are staged in an index
//! that holds only them, and no tree is written. Whatever is not plain is measured as a checkpoint is.

use jern_policy::{Policy, RepoPath, Totals};

use crate::change::Memory;
use crate::diff::totals;
use crate::excerpt::{ATTRIBUTES, MAX_PATHS};
use crate::listing::is_named;
use crate::scan::Scan;
use crate::watch::FEWEST_FILES;
use crate::{Error, FileChange, LeftOut, WorkTree};

/// The size of the change, and what is left out of it.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// What counts toward the limits.
    pub totals: Totals,
    /// Each with its reason.
    pub left_out: Vec<LeftOut>,
}

impl WorkTree {
    /// What [`Self::change`] would say of the change's size, and of what is left out.
    pub fn extent(&self, policy: &Policy) -> Result<Extent, Error> {
        // A failure, such as of a full disk, is left to the whole measurement, which can get round more of them.
        if self.start.files.len() >= FEWEST_FILES
            && let Ok(Some(totals)) = self.totals_if_plain(policy)
        {
            return Ok(Extent { totals, left_out: Vec::new() });
        }
        let change = self.change(policy)?;
        Ok(Extent { totals: change.totals(), left_out: change.left_out })
    }

    /// The totals, if few files have changed and nothing is left out.
    fn totals_if_plain(&self, policy: &Policy) -> Result<Option<Totals>, Error> {
        let mut memory = self.memory();
        let scan = memory.lookout.scan(&self.root, &self.start);
        // A checkpoint may have seen more in the same files.
        if memory.latest.as_ref().is_some_and(|(earlier, _)| *earlier == scan) {
            return Ok(None);
        }
        if let Some((_, files)) = memory.excerpt.latest.as_ref().filter(|(earlier, _)| *earlier == scan) {
            return Ok(Some(totals(files)));
        }
        let Some(files) = self.files_if_plain(&scan, &mut memory, policy)? else { return Ok(None) };
        let totals = totals(&files);
        memory.excerpt.latest = Some((scan, files));
        Ok(Some(totals))
    }

    fn files_if_plain(
        &self,
        scan: &Scan,
        memory: &mut Memory,
        policy: &Policy,
    ) -> Result<Option<Vec<FileChange>>, Error> {
        let paths: Vec<_> = scan.touched.keys().chain(&scan.removed).collect();
        let is_plain = |path: &&RepoPath| {
            policy.path(path).is_ok()
                && !is_named(path, ATTRIBUTES)
                && self.start.layout.bars(path).is_none()
                && !path.ancestors().any(|step| self.start.by_setup.contains_key(&step))
        };
        let is_any_left_out = !scan.skipped.is_empty() || !scan.newly_ignored.is_empty();
        if is_any_left_out || paths.is_empty() || paths.len() > MAX_PATHS || !paths.iter().all(is_plain) {
            return Ok(None);
        }
        let Some(draft) = memory.excerpt.draft(self, &paths)? else { return Ok(None) };
        let mut skipped = Default::default();
        let files = self.stage(draft, scan, &[], memory, &mut skipped)?.compare(&self.start.tree, &paths)?;
        // A folder that a file has replaced brings in paths that no scan named, if setup had removed them.
        let is_as_named = files.iter().flat_map(FileChange::sides).all(|side| paths.contains(&side));
        // The attributes have not changed, so the starting tree's serve.
        let is_withheld = self.withholdings(&files, &self.start.tree)?.iter().any(Option::is_some);
        Ok((skipped.is_empty() && is_as_named && !is_withheld).then_some(files))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;

    use jern_policy::{Document, Kind, Sources};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Cancel, Origin, Place};

    const PATH: &str = "(src|src|src|src/db|other)(/(a|b|c|é\\*)){1,2}";
    const START: &str = "mkdir -p src/db other; for f in src/a src/db/a other/a; do seq -f \"$f %g\" 9 > $f; done
        git init -q; printf 'stored\\r\\nso\\r\\n' > src/b; git add .; echo '* text=auto' > src/.gitattributes
        echo plain > src/c; git add src/c src/.gitattributes; git -c user.name=t -c user.email=t@t.test commit -qm start";
    const OPERATIONS: [&str; 9] = [
        "echo more >> \"$a\"",
        "printf 'more\\r\\n' >> \"$a\"",
        "sed -i 's/$/\\r/' \"$a\"",
        "rm -r \"$a\"",
        "mv \"$a\" \"$b\"",
        "chmod +x \"$a\"",
        "rm -rf \"$a\"; ln -s nowhere \"$a\"",
        "rm -rf \"$a\"; mkdir -p \"$a\"; echo new > \"$a/a\"",
        "echo a-secret-value >> \"$a\"",
    ];

    fn sh(folder: &Path, script: &str) {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script])
            .current_dir(folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .output()
            .unwrap();
    }

    fn tree() -> (tempfile::TempDir, WorkTree, Policy) {
        let folder = tempfile::tempdir().unwrap();
        sh(folder.path(), &format!("mkdir repo; cd repo; {START}"));
        let baseline = Document::parse(Kind::Baseline, "b", br#"{"edits_within": ["src"]}"#).ok();
        let policy = Sources { baseline, ..Sources::default() }.pin().unwrap();
        let place = Place {
            folder: folder.path().join("tree"),
            seen_at: "/w",
            owner: None,
            cancel: Cancel::default(),
        };
        let origin = Origin::Commit { path: folder.path().join("repo"), reference: "HEAD".to_owned() };
        let mut tree = WorkTree::create(place, &origin, None).unwrap();
        tree.withheld.secrets = vec![("KEY".to_owned(), "a-secret-value".to_owned())];
        (folder, tree, policy)
    }

    #[test]
    fn an_excerpt_converts_line_endings_as_the_whole_index_does() {
        let (_folder, tree, policy) = tree();
        sh(&tree.path(), "printf 'more\\r\\n' >> src/b; printf 'plain\\r\\n' > src/c; mv src/a src/moved");
        assert_eq!(tree.totals_if_plain(&policy).unwrap(), Some(Totals { files: 2, lines: 1 }));
    }

    #[test]
    fn what_is_left_out_gets_the_whole_measurement() {
        for script in
            ["echo more >> other/a", "echo a-secret-value >> src/a", "mkfifo src/pipe; echo >> src/a"]
        {
            let (_folder, tree, policy) = tree();
            sh(&tree.path(), script);
            assert_eq!(tree.totals_if_plain(&policy).unwrap(), None, "{script}");
            assert_eq!(tree.extent(&policy).unwrap().left_out.len(), 1, "{script}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_excerpt_measures_as_the_whole_index_does(steps in prop::collection::vec((0..OPERATIONS.len(), PATH, PATH), 1..10)) {
            let (_folder, tree, policy) = tree();
            for (operation, a, b) in steps {
                sh(&tree.path(), &format!("a='{a}' b='{b}'; {}", OPERATIONS[operation]));
                if tree.totals_if_plain(&policy).unwrap().is_some() {
                    let whole = tree.change_afresh(&policy).unwrap();
                    let files = tree.memory().excerpt.latest.clone().unwrap().1;
                    prop_assert_eq!((files, Vec::new()), (whole.files, whole.left_out));
                }
            }
        }
    }
}
