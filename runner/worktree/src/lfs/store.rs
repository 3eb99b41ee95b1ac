//! The runner's own LFS objects, laid out as `git-lfs` expects them.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::pointer::Pointer;
use crate::git::Git;

const BUFFER_BYTES: usize = 256 << 10;

pub(crate) struct Store {
    pub(super) folder: PathBuf,
}

impl Store {
    pub(crate) fn of(git: &Git) -> Self {
        Self::in_git_dir(&git.dir)
    }

    pub(super) fn in_git_dir(git_dir: &Path) -> Self {
        Self { folder: git_dir.join("lfs") }
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.folder.join("objects")
    }

    pub(super) fn file(&self, Pointer { oid, .. }: &Pointer) -> PathBuf {
        self.objects().join(&oid[..2]).join(&oid[2..4]).join(oid)
    }

    pub(super) fn has(&self, pointer: &Pointer) -> bool {
        fs::metadata(self.file(pointer)).is_ok_and(|found| found.is_file() && found.len() == pointer.size)
    }

    /// Stores `content` under its own digest.
    pub(super) fn keep(&self, mut content: impl Read) -> io::Result<Pointer> {
        fs::create_dir_all(&self.folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        let mut digest = Sha256::new();
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let count = content.read(&mut buffer)?;
            if count == 0 {
                break;
            }
            digest.update(&buffer[..count]);
            draft.write_all(&buffer[..count])?;
        }
        let oid = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        let pointer = Pointer { oid, size: draft.as_file().metadata()?.len() };

        // A remote on this machine gets a link to this very file.
        draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
        let file = self.file(&pointer);
        fs::create_dir_all(file.parent().unwrap_or(&self.folder))?;
        draft.persist(file)?;
        Ok(pointer)
    }

    /// Copies an object from `other`, if that has it. A damaged one gets another name, and so stays missing.
    pub(super) fn copy_from(&self, other: &Self, pointer: &Pointer) -> io::Result<()> {
        if self.has(pointer) || !other.has(pointer) {
            return Ok(());
        }
        let Ok(file) = File::open(other.file(pointer)) else { return Ok(()) };
        self.keep(file.take(pointer.size)).map(drop)
    }
}
