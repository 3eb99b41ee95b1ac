//! What is stored for one touched path: its bytes as the agent left them, less what setup did to it.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use jern_policy::RepoPath;

use crate::root::Root;
use crate::scan::MAX_FILE_BYTES;
use crate::start::BySetup;
use crate::{Edit, WorkTree};

pub(crate) enum Content<'a> {
    File { bytes: Box<dyn Read + 'a>, permissions: u32 },
    Link(Vec<u8>),
    Gone,
}

impl Content<'_> {
    pub(crate) fn write(self, staging: &Root, path: &RepoPath) -> io::Result<()> {
        match self {
            Self::File { mut bytes, permissions } => {
                let mut file = staging.create(path, permissions & 0o100 | 0o600)?;
                io::copy(&mut bytes, &mut file)?;
                file.flush()
            }
            Self::Link(target) => staging.create_link(path, &target),
            Self::Gone => Ok(()),
        }
    }
}

impl WorkTree {
    /// What `path` holds, or will after `edit`.
    pub(crate) fn content<'a>(&self, path: &RepoPath, edit: Option<&'a Edit>) -> io::Result<Content<'a>> {
        if let Some(Edit { arrival: Some(from), .. }) = edit {
            return self.content(from, None);
        }
        let stat = self.root.stat(path);
        if let Some(edit) = edit {
            let permissions = stat.map_or(0o644, |stat| stat.permissions());
            return Ok(edit
                .after
                .as_deref()
                .map_or(Content::Gone, |bytes| Content::File { bytes: Box::new(bytes), permissions }));
        }
        if stat?.kind().is_symlink() {
            return self.root.link_target(path).map(Content::Link);
        }
        match self.root.file(path)? {
            (_, stat) if stat.size > MAX_FILE_BYTES => Err(io::ErrorKind::FileTooLarge.into()),
            (file, stat) => {
                Ok(Content::File { bytes: Box::new(file.take(stat.size)), permissions: stat.permissions() })
            }
        }
    }

    /// Takes setup's share out of a file. Where that cannot be done, the file is staged whole, to be left out.
    pub(crate) fn apart_from_setup<'a>(
        &self,
        path: &RepoPath,
        content: Content<'a>,
        skipped: &mut BTreeMap<RepoPath, String>,
    ) -> io::Result<Content<'a>> {
        let (why, content) = match (self.start.by_setup.get(path), content) {
            (None, content) | (_, content @ Content::Gone) => return Ok(content),
            (Some(BySetup::Made), content) => ("setup made it", content),
            (
                Some(BySetup::Changed { content: Some(after_setup), flipped_mode }),
                Content::File { mut bytes, mut permissions },
            ) => {
                let is_as_setup_left_it = self
                    .start
                    .files
                    .get(path)
                    .is_some_and(|stat| (stat.permissions() ^ permissions) & 0o100 == 0);
                if *flipped_mode && is_as_setup_left_it {
                    permissions ^= 0o100;
                }
                let mut now = Vec::new();
                bytes.read_to_end(&mut now)?;
                let file = |bytes| Content::File { bytes: Box::new(io::Cursor::new(bytes)), permissions };
                match self.without_setup(path, after_setup, &now) {
                    Some(merged) => return Ok(file(merged)),
                    None => ("setup changed the same lines", file(now)),
                }
            }
            (Some(BySetup::Changed { .. }), content) => ("setup changed it too", content),
        };
        skipped.insert(path.clone(), why.to_owned());
        Ok(content)
    }
}
