//! What is kept out of the change although policy allows its path.

use bstr::ByteSlice;

use crate::{Error, FileChange, WorkTree};

/// What is left out of the change although policy allows its path.
#[derive(Clone, Default)]
pub struct Withheld {
    /// A file that gains one of these values, in its name or its content, is left out. Each comes with its name.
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
        let mut by_lfs = self.lfs_withholdings(files, tree)?;
        let gained = self.git.secrets_gained(&self.withheld.secrets, files)?;
        let why =
            |(file, gained): (&FileChange, _)| self.withheld.why(file, gained).or(by_lfs.remove(&file.path));
        Ok(files.iter().zip(gained).map(why).collect())
    }
}

impl Withheld {
    /// `gained` is the name of a secret that the file's content gains.
    fn why(&self, file: &FileChange, gained: Option<&str>) -> Option<String> {
        let folder = self.folders.iter().find(|(folder, _)| file.sides().any(|side| side.is_within(folder)));
        if let Some((_, why)) = folder {
            return Some((*why).to_owned());
        }
        let in_name = self.secrets.iter().find(|(_, value)| file.path.as_bytes().contains_str(value));
        let name = in_name.map(|(name, _)| name.as_str()).or(gained)?;
        Some(format!("it holds the secret {name}"))
    }
}
