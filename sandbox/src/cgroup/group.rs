//! One cgroup's folder and files, and how this process finds its own.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::Error;
use crate::Layer::Control;
use crate::error::Step;

/// The child into which a cgroup's processes move, to make room for a sandbox's.
pub(super) const LEAF: &str = "sandbox-keeper";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    One,
    Two,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Group {
    pub(super) path: PathBuf,
    pub(super) version: Version,
}

impl Group {
    /// This process's cgroup for `controller`, as it was before any move to [`LEAF`].
    pub(super) fn own(controller: &str) -> Result<Self, Error> {
        let step = format!("find this process's {controller} cgroup");
        let read = |file| fs::read_to_string(Path::new("/proc/self").join(file)).step(Control, &step);
        let group = locate(controller, &read("cgroup")?, &read("mountinfo")?);
        let mut group = group.ok_or("it is not mounted").step(Control, &step)?;
        if group.path.ends_with(LEAF) {
            group.path.pop();
        }
        Ok(group)
    }

    pub(super) fn child(&self, name: &str) -> Self {
        Self { path: self.path.join(name), version: self.version }
    }

    pub(super) fn make_child(&self, name: &str) -> Result<Self, Error> {
        let child = self.child(name);
        fs::create_dir(&child.path)
            .step(Control, format_args!("make a cgroup in {}", self.path.display()))?;
        Ok(child)
    }

    /// The cgroups around this one that are in sight, nearest first.
    pub(super) fn above(&self) -> impl Iterator<Item = Self> {
        let folders = self.path.ancestors().skip(1).take_while(|folder| folder.join("cgroup.procs").exists());
        folders.map(|folder| Self { path: folder.to_owned(), version: self.version })
    }

    pub(super) fn label(&self) -> &'static str {
        self.pick("cgroup v1", "cgroup v2")
    }

    pub(super) fn pick<T>(&self, one: T, two: T) -> T {
        if self.version == Version::One { one } else { two }
    }

    /// Whether `word` is among those of `file`.
    pub(super) fn lists(&self, file: &str, word: &str) -> bool {
        self.read(file).is_ok_and(|text| text.split_whitespace().any(|listed| listed == word))
    }

    pub(super) fn number(&self, file: &str) -> Option<u64> {
        self.read(file).ok()?.trim().parse().ok()
    }

    /// The count on the line of `file` that `key` begins, or else 0.
    pub(super) fn counter(&self, file: &str, key: &str) -> u64 {
        let text = self.read(file).unwrap_or_default();
        text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0)
    }

    pub(super) fn read(&self, file: &str) -> Result<String, Error> {
        let path = self.path.join(file);
        fs::read_to_string(&path).step(Control, format_args!("read {}", path.display()))
    }

    pub(super) fn write(&self, file: &str, value: impl ToString) -> Result<(), Error> {
        let path = self.path.join(file);
        fs::write(&path, value.to_string()).step(Control, format_args!("write {}", path.display()))
    }

    /// Whether this user may make a cgroup beneath it, and move a process between two that are beneath it.
    pub(super) fn is_writable(&self) -> bool {
        let paths = [&self.path, &self.path.join("cgroup.procs")];
        paths.into_iter().all(|path| rustix::fs::access(path, Access::WRITE_OK).is_ok())
    }
}

/// Finds a process's cgroup folder from its `cgroup` and `mountinfo` files.
fn locate(controller: &str, memberships: &str, mounts: &str) -> Option<Group> {
    let lists = |list: &str| list.split(',').any(|name| name == controller);
    let membership = |wanted: &dyn Fn(&str) -> bool| {
        let mut lines = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        lines.find(|(controllers, _)| wanted(controllers)).map(|(_, path)| Path::new(path))
    };
    let (version, path) = match membership(&lists) {
        Some(path) => (Version::One, path),
        None => (Version::Two, membership(&str::is_empty)?),
    };
    mounts.lines().rev().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let (mount, filesystem): (Vec<_>, Vec<_>) =
            (mount.split(' ').collect(), filesystem.split(' ').collect());
        let fits = match (version, &filesystem[..]) {
            (Version::One, ["cgroup", _, options]) => lists(options),
            (Version::Two, ["cgroup2", ..]) => true,
            _ => false,
        };
        let beneath = path.strip_prefix(mount.get(3)?).ok().filter(|rest| fits && !rest.starts_with(".."))?;
        Some(Group { path: Path::new(mount.get(4)?).join(beneath), version })
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Plain folders and files in the shape of version 2's.
    pub(in crate::cgroup) struct Tree(tempfile::TempDir);

    impl Tree {
        pub(in crate::cgroup) fn new() -> Self {
            Self(tempfile::tempdir().unwrap())
        }

        pub(in crate::cgroup) fn add(&self, path: &str, files: &[(&str, &str)]) -> Group {
            let group = Group { path: self.0.path().join(path), version: Version::Two };
            fs::create_dir_all(&group.path).unwrap();
            for (name, text) in [("cgroup.procs", ""), ("cgroup.type", "domain")].iter().chain(files) {
                group.write(name, text).unwrap();
            }
            group
        }
    }

    #[test]
    fn the_own_cgroup_is_found_in_each_layout_of_mounts() {
        let hybrid = "1 0 0:1 / /cg/unified rw - cgroup2 cgroup2 rw\n2 0 0:2 /pod /cg/memory rw - cgroup cgroup rw,memory";
        let found = locate("memory", "4:memory:/pod/a\n0::/b", hybrid).unwrap();
        assert_eq!(found, Group { path: "/cg/memory/a".into(), version: Version::One });
        let found = locate("pids", "4:memory:/pod/a\n0::/b", hybrid).unwrap();
        assert_eq!(found, Group { path: "/cg/unified/b".into(), version: Version::Two });
        assert_eq!(locate("memory", "4:memory:/elsewhere", hybrid), None);
        assert_eq!(locate("pids", "0::/../outside", hybrid), None);
    }
}
