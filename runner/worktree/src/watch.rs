//! Sparing a large tree its scan while nothing in it has been written.
//!
//! Every folder is watched, ignored ones too, since a hard link there leads to a tracked file. What is
//! heard only decides whether to scan. A write through a memory map, or to an open file whose folder has
//! been removed, may go unheard, so a checkpoint always scans.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use jern_policy::RepoPath;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::root::{Root, by_descriptor};
use crate::scan::{Scan, scan};
use crate::start::Start;

/// A smaller tree is scanned in a few milliseconds.
const FEWEST_FILES: usize = 1000;
const MAX_FOLDERS: usize = 100_000;
/// The quota of watches is the user's, and a rootless agent's own programs draw on it too.
const SHARE_OF_QUOTA: usize = 4;
/// As many as the kernel queues.
const MAX_EVENTS: usize = 16_384;
const WRITES: WatchFlags = WatchFlags::MODIFY
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE);

#[derive(Debug, Default)]
pub(crate) enum Lookout {
    #[default]
    Unposted,
    /// With the scan that holds for as long as nothing is heard.
    Watching(Watch, Option<Box<Scan>>),
    /// Some folder could not be watched, so every look is a scan.
    Blind,
}

impl Lookout {
    pub(crate) fn scan(&mut self, root: &Root, start: &Start) -> Scan {
        if matches!(self, Self::Unposted) && start.files.len() >= FEWEST_FILES {
            *self = Watch::start(root).map_or(Self::Blind, |watch| Self::Watching(watch, None));
        }
        if let Self::Watching(watch, latest) = self {
            match watch.was_quiet(root) {
                Ok(true) => return Scan::clone(latest.get_or_insert_with(|| scan(root, start).into())),
                Ok(false) => return Scan::clone(latest.insert(scan(root, start).into())),
                Err(_) => *self = Self::Blind,
            }
        }
        scan(root, start)
    }

    /// Has the next look be a scan.
    pub(crate) fn forget(&mut self) {
        if let Self::Watching(_, latest) = self {
            *latest = None;
        }
    }
}

#[derive(Debug)]
pub(crate) struct Watch {
    events: OwnedFd,
    folders: HashMap<i32, RepoPath>,
    room: usize,
}

impl Watch {
    fn start(root: &Root) -> io::Result<Self> {
        let quota = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")?;
        let room = MAX_FOLDERS.min(quota.trim().parse::<usize>().map_err(io::Error::other)? / SHARE_OF_QUOTA);
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut watch = Self { events, folders: HashMap::new(), room };
        watch.cover(root, vec![RepoPath::default()]).map(|()| watch)
    }

    /// Whether nothing has been written since this was last asked. New folders are watched from now on.
    fn was_quiet(&mut self, root: &Root) -> io::Result<bool> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut events, mut arrived) = (inotify::Reader::new(&self.events, &mut buffer), Vec::new());
        for heard in 0..MAX_EVENTS {
            let event = match events.next() {
                Err(Errno::AGAIN) => return self.cover(root, arrived).map(|()| heard == 0),
                event => event?,
            };
            let (what, folder) = (event.events(), self.folders.get(&event.wd()));
            if what.contains(ReadFlags::QUEUE_OVERFLOW) {
                break;
            } else if what.contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            } else if what.contains(ReadFlags::ISDIR)
                && what.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO)
            {
                arrived.extend(
                    folder.zip(event.file_name()).map(|(folder, name)| folder.child(name.to_bytes())),
                );
            }
        }
        // Events were lost, or have not stopped coming.
        Self::start(root).map(|anew| *self = anew).map(|()| false)
    }

    /// Watches these folders and all beneath them. One that has moved keeps its watch, and gets its new path.
    fn cover(&mut self, root: &Root, mut pending: Vec<RepoPath>) -> io::Result<()> {
        for _ in 0..self.room {
            let Some(path) = pending.pop() else { return Ok(()) };
            let folder = match root.folder(&path) {
                // Whatever became of it is an event of its own.
                Err(error)
                    if matches!(
                        Errno::from_io_error(&error),
                        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
                    ) =>
                {
                    continue;
                }
                folder => folder?,
            };
            // Watched before it is listed, so that no folder within it arrives unseen.
            let id = inotify::add_watch(&self.events, by_descriptor(&folder), WRITES)?;
            for entry in rustix::fs::Dir::new(folder)? {
                let entry = entry?;
                let may_be_folder =
                    entry.file_type().is_dir() || entry.file_type() == rustix::fs::FileType::Unknown;
                if may_be_folder && ![c".", c".."].contains(&entry.file_name()) && pending.len() <= self.room
                {
                    pending.push(path.child(entry.file_name().to_bytes()));
                }
            }
            self.folders.insert(id, path);
            if self.folders.len() > self.room {
                break;
            }
        }
        Err(io::Error::other("there are too many folders to watch"))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PATH: &str = "(src|ignored|new)(/(a|b)){0,3}";
    const OPERATIONS: [&str; 8] = [
        "echo more >> $a",
        "rm -r $a",
        "mv -T $a $b",
        "chmod +x $a",
        "mkdir -p $a",
        "mkdir -p $a && ln src/a/a $a/link",
        "find ignored new -name link -exec sh -c 'echo through >> $0' {} \\;",
        "ln $a $b && echo unseen >> $b && rm $b",
    ];

    struct Tree(tempfile::TempDir, Root, Start, Lookout);

    impl Tree {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let root = Root::open(folder.path(), None).unwrap();
            let mut tree = Self(folder, root, Start::default(), Lookout::Blind);
            tree.sh("mkdir -p src/a ignored/a; echo ignored > .gitignore; echo 1 | tee src/a/a src/b");
            tree.2 = Start::record(&tree.1).unwrap();
            tree.3 = Lookout::Watching(Watch::start(&tree.1).unwrap(), None);
            tree
        }

        fn sh(&self, script: &str) {
            Command::new("sh").args(["-c", script]).current_dir(self.0.path()).output().unwrap();
        }

        fn is_seen_as_it_is(&mut self) -> bool {
            self.3.scan(&self.1, &self.2) == scan(&self.1, &self.2) && matches!(self.3, Lookout::Watching(..))
        }
    }

    #[test]
    fn reading_is_quiet_and_a_flood_of_events_loses_no_folder() {
        let mut tree = Tree::new();
        tree.sh("cat src/b; ls -lR");
        let Lookout::Watching(watch, _) = &mut tree.3 else { unreachable!() };
        assert!(watch.was_quiet(&tree.1).unwrap());
        tree.sh("for n in $(seq 9000); do : > ignored/x; : > ignored/y; done; mkdir -p new/a");
        assert!(tree.is_seen_as_it_is());
        tree.sh("echo late > new/a/file");
        assert!(tree.is_seen_as_it_is());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_watched_tree_reads_as_a_scanned_one(steps in prop::collection::vec((0..OPERATIONS.len(), PATH, PATH, any::<bool>()), 1..30)) {
            let mut tree = Tree::new();
            for (operation, a, b, looks) in steps {
                tree.sh(&format!("a={a} b={b}; {}", OPERATIONS[operation]));
                prop_assert!(!looks || tree.is_seen_as_it_is());
            }
        }
    }
}
