//! What a package manager says of one project: how it is installed, built and tested.

use super::files::Folder;
use super::shell::or_fail;
use super::want::Want;
use crate::variables::Variables;

/// A project's place in its repository.
pub(super) struct Place<'a> {
    pub(super) folder: Folder<'a>,
    /// Whether it is the first of its language, whose tools the agent has on its `PATH`.
    pub(super) is_first: bool,
    /// The way down to each separate project of the same language within it.
    pub(super) nested: Vec<String>,
    /// Every other project of the same language.
    pub(super) others: Vec<Folder<'a>>,
}

/// Each step is a shell command that runs in the project's folder. Those before the tests have the
/// functions of `helpers/setup.sh`.
#[derive(Default)]
pub(super) struct Recipe {
    /// Programs that the machine has to have.
    pub(super) needs: Vec<&'static str>,
    /// The versions that the manifests ask for, and the managers that setup is to get.
    pub(super) wants: Vec<Want>,
    /// Fetches the dependencies. It alone has a network, and its result alone is cached, so nothing
    /// that it leaves may be made from the project's sources.
    pub(super) install: Vec<String>,
    /// Whether the dependencies go into the home, so that any new file in the work tree is a by-product.
    pub(super) installs_into_home: bool,
    /// Joins the project to its dependencies. It runs once in each fresh tree.
    pub(super) link: Vec<String>,
    /// Builds what the tests load from the project's sources. It runs again whenever those may have changed.
    pub(super) compile: Vec<String>,
    pub(super) test: Option<String>,
    /// Hosts that `install` needs beside its registry's.
    pub(super) hosts: Vec<&'static str>,
    /// Files that `install` reads beside the manager's usual ones, from the repository's root.
    pub(super) reads: Vec<String>,
    /// For every phase.
    pub(super) variables: Variables,
    /// `.gitignore` lines for what a test run leaves in the project's folder.
    pub(super) leftovers: Vec<&'static str>,
    /// What cannot be ensured, for the receipt.
    pub(super) notes: Vec<String>,
}

/// An install that is held to a lockfile, which `update` would write anew.
pub(super) fn frozen(command: &str, folder: &Folder, lockfile: &str, update: &str) -> String {
    let lockfile = folder.shown(lockfile);
    or_fail(
        command,
        &format!("cannot install from {lockfile}; if it is out of date or damaged, run `{update}`"),
    )
}
