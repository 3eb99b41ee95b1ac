//! The files around the work tree, as the agent's own processes see them.
//!
//! They are opened beneath the sandbox's root folder, so only what is mounted there exists, and links are
//! followed by hand within it. They are opened as the agent's user, so the kernel checks each permission.

use std::os::fd::OwnedFd;
use std::{io, thread};

use jern_policy::RepoPath;
use rustix::fs::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::resolve::resolve_avoiding;
use crate::root::Root;
use crate::{FileError, Reader};

/// From outside, these would show more than a confined process sees in them.
const BARRED: [&[u8]; 4] = [b"proc", b"sys", b"dev", b"sandbox"];
/// The machine's configuration is no dependency. A link may lead through it, as to an alternative.
const SETTINGS: &[u8] = b"etc";

/// A sandbox's file system. Its paths are taken from that root.
#[derive(Debug)]
pub struct Surroundings {
    root: Root,
    user: Option<(Uid, Gid)>,
}

impl Surroundings {
    /// `root` is the sandbox's root folder, and `user` is who its processes run as, if not as we do.
    pub fn new(root: OwnedFd, user: Option<(Uid, Gid)>) -> Self {
        Self { root: Root::of(root), user }
    }

    /// Where the absolute `path` leads. The root itself, and the system's own folders, count as outside.
    pub fn resolve(&self, path: &str) -> Result<RepoPath, FileError> {
        let is_barred = |path: &RepoPath| BARRED.contains(&path.as_bytes());
        let resolved = self.read(|reader| resolve_avoiding(reader.root, path, is_barred))?;
        if resolved.segments().next().is_none_or(|first| first == SETTINGS) {
            return Err(FileError::Outside(path.to_owned()));
        }
        Ok(resolved)
    }

    /// Does `work` with the rights of the sandbox's user, on a thread that ends with it.
    pub fn read<T: Send>(
        &self,
        work: impl FnOnce(Reader) -> Result<T, FileError> + Send,
    ) -> Result<T, FileError> {
        let top = RepoPath::default();
        thread::scope(|scope| {
            let as_user = || {
                self.become_user().map_err(FileError::io(&top))?;
                work(Reader { root: &self.root, start: None })
            };
            let thread = thread::Builder::new().spawn_scoped(scope, as_user).map_err(FileError::io(&top))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Changes the calling thread alone. It loses root's capabilities with root's id.
    fn become_user(&self) -> io::Result<()> {
        let Some((user, group)) = self.user else { return Ok(()) };
        set_thread_groups(&[])?;
        set_thread_res_gid(None, group, None)?;
        Ok(set_thread_res_uid(None, user, None)?)
    }
}
