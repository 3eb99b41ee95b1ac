//! The refs that the agent gets: branches, tags and remote-tracking branches, and no remote's address.

use std::fs;

use crate::Error;
use crate::error::Step;
use crate::extras::Extras;
use crate::git::{Call, Git};

pub(crate) struct Ref {
    pub(crate) object: String,
    pub(crate) name: String,
    /// The ref that a symbolic one, such as `origin/HEAD`, stands for.
    target: Option<String>,
}

/// Lists the refs of the repository that `git` makes calls in.
pub(crate) fn list(git: impl Fn(&[&str]) -> Call) -> Result<Vec<Ref>, Error> {
    let format = "--format=%(objectname) %(refname) %(symref)";
    let list = git(&["for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes"]);
    // A stale ref whose commit is gone is passed over.
    let listing = list.env("GIT_REF_PARANOIA", "0").text()?;
    let parse = |line: &str| {
        let mut words = line.split(' ').map(str::to_owned);
        Some(Ref {
            object: words.next()?,
            name: words.next()?,
            target: words.next().filter(|name| !name.is_empty()),
        })
    };
    Ok(listing.lines().filter_map(parse).collect())
}

/// The remote-tracking branches that an ordinary clone would have beside a bare clone's `refs`.
/// `head` is the full name of its default branch.
pub(crate) fn tracking(refs: &[Ref], head: Option<&str>) -> Vec<Ref> {
    let mut tracking = Vec::new();
    for Ref { object, name, .. } in refs {
        let Some(branch) = name.strip_prefix("refs/heads/").filter(|branch| *branch != "HEAD") else {
            continue;
        };
        let tracked = format!("refs/remotes/origin/{branch}");
        if head == Some(name) {
            let name = "refs/remotes/origin/HEAD".to_owned();
            tracking.push(Ref { object: object.clone(), name, target: Some(tracked.clone()) });
        }
        tracking.push(Ref { object: object.clone(), name: tracked, target: None });
    }
    tracking
}

/// Makes these the refs of the runner's git directory, and so of the agent's.
pub(crate) fn write(git: &Git, refs: &[Ref]) -> Result<(), Error> {
    let mut packed = String::new();
    for Ref { object, name, target } in refs {
        packed += &format!("{object} {name}\n");
        // Only a file of its own can hold a symbolic ref, and it wins over the packed one.
        if let Some(target) = target.as_ref().filter(|target| target.starts_with("refs/remotes/")) {
            Extras::of(git).add_file(name, format!("ref: {target}\n").as_bytes())?;
        }
    }
    fs::write(git.dir.join("packed-refs"), packed).step("make the runner's git directory")
}
