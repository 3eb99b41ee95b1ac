//! What is kept out of the change although policy allows its path.

use bstr::ByteSlice;

use crate::{Error, FileChange, WorkTree};

/// How many files are searched by one git process.
const BATCH: usize = 16;

#[derive(Clone, Default)]
pub struct Withheld {
    /// A file whose name or added lines hold one of these values is left out. Each comes with its name.
    pub secrets: Vec<(String, String)>,
    /// Folders, each with the reason.
    pub folders: Vec<(jern_policy::RepoPath, &'static str)>,
}

impl std::fmt::Debug for Withheld {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Withheld").field("folders", &self.folders).finish_non_exhaustive()
    }
}

impl WorkTree {
    /// For each of `files`, which differ between the starting point and `tree`, why it is withheld, if it is.
    pub(crate) fn withholdings(
        &self,
        files: &[FileChange],
        tree: &str,
    ) -> Result<Vec<Option<String>>, Error> {
        let Withheld { secrets, folders } = &self.withheld;
        let mut reasons = Vec::new();
        for batch in files.chunks(BATCH) {
            let objects: String = batch.iter().map(|file| format!("{}\n", file.object)).collect();
            let contents = if secrets.is_empty() {
                Vec::new()
            } else {
                self.git.call(&["cat-file", "--batch"]).input(objects).bytes()?
            };
            for file in batch {
                let mut why = folders
                    .iter()
                    .find(|(folder, _)| file.sides().any(|side| side.is_within(folder)))
                    .map(|(_, why)| (*why).to_owned());
                for (name, value) in secrets {
                    let is_near =
                        contents.contains_str(value) || contents.contains_str(value.replace('\n', "\r\n"));
                    if why.is_none()
                        && (file.path.as_bytes().contains_str(value)
                            || is_near && self.adds(file, tree, value)?)
                    {
                        why = Some(format!("it holds the secret {name}"));
                    }
                }
                reasons.push(why);
            }
        }
        Ok(reasons)
    }

    fn adds(&self, file: &FileChange, tree: &str, value: &str) -> Result<bool, Error> {
        let diff =
            self.git.call(&["diff-tree", "-p", "-M", "--text", "--unified=0", &self.start.tree, tree, "--"]);
        let diff = file.sides().fold(diff, |diff, side| diff.arg(side.as_path())).bytes()?;
        let added: Vec<_> = diff.lines().filter_map(|line| line.strip_prefix(b"+")).collect();
        Ok(added.join(&b'\n').contains_str(value.replace("\r\n", "\n")))
    }
}
