//! Downloading and uploading objects with `git-lfs`.
//!
//! It runs in an empty git directory of its own, where it finds none of the repository's files to obey.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::LazyLock;
use std::time::Duration;

use super::Store;
use super::pointer::Pointer;
use crate::address::{self, Reach};
use crate::error::Step;
use crate::git::{Call, Git};
use crate::{Cancel, Error, Remote};

const VERSION_TIME: Duration = Duration::from_secs(30);
const UPLOAD_TIME: Duration = Duration::from_secs(600);
/// So many objects are named on one command line.
const OBJECTS_AT_A_TIME: usize = 1000;
pub(super) const NOT_INSTALLED: &str = "git-lfs is not installed";

pub(super) fn is_installed() -> bool {
    static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| {
        Call::new(&["lfs", "version"]).in_folder("/".as_ref()).within(VERSION_TIME).run().is_ok()
    });
    *IS_INSTALLED
}

/// An LFS server.
pub(super) enum Server {
    /// The one that belongs to a git remote.
    Of(Reach),
    /// One with an address of its own.
    At(Reach),
}

impl Server {
    /// The server that `.lfsconfig` names, if the runner may go there from `remote`.
    pub(super) fn written(remote: &Remote, url: &str) -> Result<Self, String> {
        let reach = address::reach(remote, url, || false).ok();
        let reach =
            reach.filter(|reach| url.starts_with("http") && reach.remote.url == url.trim_end_matches('/'));
        reach
            .map(Self::At)
            .ok_or_else(|| ".lfsconfig names a server that is not on the remote's host".to_owned())
    }
}

pub(super) struct Transfer<'a> {
    git: Git,
    server: &'a Server,
    cancel: &'a Cancel,
    _folder: tempfile::TempDir,
}

impl<'a> Transfer<'a> {
    /// A transfer between `server` and the store of `runners`.
    pub(super) fn new(runners: &Git, server: &'a Server, cancel: &'a Cancel) -> Result<Self, Error> {
        const STEP: &str = "make a git directory for git-lfs";
        let folder = tempfile::tempdir_in(&runners.dir).step(STEP)?;
        let git = Git::at(folder.path().to_owned());
        Git::lay_out(&git.dir, "sha1", "ref: refs/heads/main", "\tbare = true\n").step(STEP)?;
        // An absolute `lfs.storage` would also apply to a remote on this machine, which would then get nothing.
        let store = Store::of(runners).folder;
        fs::create_dir_all(&store).and_then(|()| symlink(&store, Store::of(&git).folder)).step(STEP)?;
        Ok(Self { git, server, cancel, _folder: folder })
    }

    /// After an error, the store has those that the server did give.
    pub(super) fn download(&self, pointers: &[&Pointer]) -> Result<(), Error> {
        // git-lfs fetches what a commit points to, so one is made of just these pointers.
        let mut commit = "commit refs/heads/main\ncommitter - <-> 0 +0000\ndata 0\n".to_owned();
        let mut add =
            |name: &str, text: &str| commit += &format!("M 644 inline {name}\ndata {}\n{text}\n", text.len());
        add(".gitattributes", "*.lfs filter=lfs\n");
        for pointer in pointers {
            add(&format!("{}.lfs", pointer.oid), &pointer.to_string());
        }
        self.git.call(&["fast-import", "--quiet"]).input(commit).run()?;
        self.call(&["lfs", "fetch", "origin", "main"]).run()
    }

    /// Sends those of these objects that the server lacks.
    pub(super) fn upload(&self, oids: &[String]) -> Result<(), Error> {
        for some in oids.chunks(OBJECTS_AT_A_TIME) {
            let push = self.call(&["lfs", "push", "--object-id", "origin"]);
            some.iter().fold(push, Call::arg).within(UPLOAD_TIME).run()?;
        }
        Ok(())
    }

    fn call(&self, arguments: &[&str]) -> Call {
        let (Server::Of(reach) | Server::At(reach)) = self.server;
        let url = &reach.remote.url;
        let url = if url.starts_with('/') { format!("file://{url}") } else { url.clone() };
        let mut call = reach.call(arguments).setting("remote.origin.url", &url);
        if matches!(self.server, Server::At(_)) {
            call = call.setting("lfs.url", &url);
        }
        call.setting("lfs.storage", "lfs")
            .setting("lfs.fetchinclude", "")
            .setting("lfs.fetchexclude", "")
            .setting("lfs.fetchrecentalways", "false")
            .setting("lfs.allowincompletepush", "false")
            .setting("lfs.locksverify", "false")
            .setting("lfs.transfer.maxretries", "2")
            .env("GIT_DIR", &self.git.dir)
            .in_folder(&self.git.dir)
            .cancelled_by(self.cancel)
    }
}
