//! Sparing a large tree its scan while little in it has been written.
//!
//! Every folder is watched, ignored ones too, since a hard link there leads to a tracked file. What is
//! heard decides whether to scan, or which files to look at. A write through a memory map, or to an open file whose folder has
//! been removed, may go unheard, so a checkpoint always scans.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use jern_policy::RepoPath;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::rescan::{MAX_FILES, rescan};
use crate::root::{Root, by_descriptor};
use crate::scan::{Scan, scan};
use crate::start::Start;

/// A smaller tree is scanned in a few milliseconds.
pub(crate) const FEWEST_FILES: usize = 1000;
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
            match watch.listen(root) {
                Ok(heard) => {
                    let updated = match (latest.take(), heard) {
                        (Some(scan), Heard::Files(written)) if written.is_empty() => Some(*scan),
                        (Some(scan), Heard::Files(written)) => rescan(root, start, *scan, &written),
                        (None, _) | (_, Heard::More) => None,
                    };
                    return Scan::clone(latest.insert(updated.unwrap_or_else(|| scan(root, start)).into()));
                }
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

/// What has happened since the last look.
#[derive(Debug, PartialEq, Eq)]
enum Heard {
    /// These files were written or made, and nothing else.
    Files(BTreeSet<RepoPath>),
    More,
}

/// Sums up events.
#[derive(Default)]
struct Ear {
    written: BTreeSet<RepoPath>,
    made: BTreeSet<RepoPath>,
    /// The cookie of a rename whose second half has yet to come.
    moving: Option<u32>,
    is_more: bool,
}

impl Ear {
    /// A name that is lost may have been a hard link, through which another file was written. So the only
    /// rename that is followed is an editor's: of a file just made, to a name of which nothing was heard.
    fn hear(&mut self, what: ReadFlags, cookie: u32, path: Option<RepoPath>) {
        let moving = self.moving.take();
        let Some(path) = path.filter(|_| !self.is_more && !what.contains(ReadFlags::ISDIR)) else {
            self.is_more = true;
            return;
        };
        let is_followed = if what.contains(ReadFlags::MOVED_TO) {
            moving == Some(cookie) && self.written.insert(path)
        } else if moving.is_some() || what.contains(ReadFlags::DELETE) {
            false
        } else if what.contains(ReadFlags::MOVED_FROM) {
            self.moving = Some(cookie);
            self.made.remove(&path) && self.written.remove(&path)
        } else {
            if what.contains(ReadFlags::CREATE) {
                self.made.insert(path.clone());
            }
            self.written.insert(path);
            true
        };
        self.is_more = !is_followed || self.written.len() > MAX_FILES;
    }

    fn heard(self) -> Heard {
        if self.is_more || self.moving.is_some() { Heard::More } else { Heard::Files(self.written) }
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

    /// What has happened since this was last asked. New folders are watched from now on.
    fn listen(&mut self, root: &Root) -> io::Result<Heard> {
        let mut ear = Ear::default();
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut events, mut arrived) = (inotify::Reader::new(&self.events, &mut buffer), Vec::new());
        for _ in 0..MAX_EVENTS {
            let event = match events.next() {
                Err(Errno::AGAIN) => return self.cover(root, arrived).map(|()| ear.heard()),
                event => event?,
            };
            let (what, folder) = (event.events(), self.folders.get(&event.wd()));
            let path = folder.zip(event.file_name()).map(|(folder, name)| folder.child(name.to_bytes()));
            ear.hear(what, event.cookie(), path.clone());
            if what.contains(ReadFlags::QUEUE_OVERFLOW) {
                break;
            } else if what.contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            } else if what.contains(ReadFlags::ISDIR)
                && what.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO)
            {
                arrived.extend(path);
            }
        }
        // Events were lost, or have not stopped coming.
        Self::start(root).map(|anew| *self = anew).map(|()| Heard::More)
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
    const OPERATIONS: [&str; 16] = [
        "echo more >> src/b",
        "echo new > $a.txt",
        "sed -i s/1/11/ $a src/b",
        "echo '*.txt' >> $a/.gitignore",
        "ln $a draft && echo unseen >> draft && mv -T draft $b",
        "ln $a $b.txt && echo unseen >> $b.txt && sed -i s/1/11/ $b.txt",
        "ln $a t && echo unseen >> t && mv t $b.txt && echo 1 > t && mv t $b.txt",
        "mkdir -p .git; echo 1 > .git/lock; mv .git/lock .git/index; ln $a .git/link; echo 2 >> .git/link",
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
        assert_eq!(watch.listen(&tree.1).unwrap(), Heard::Files(BTreeSet::new()));
        tree.sh("for n in $(seq 9000); do : > ignored/x; : > ignored/y; done; mkdir -p new/a");
        assert!(tree.is_seen_as_it_is());
        tree.sh("echo late > new/a/file");
        assert!(tree.is_seen_as_it_is());
    }

    #[test]
    fn plain_writes_need_no_scan() {
        let mut tree = Tree::new();
        tree.sh("echo 1 > ignored/a/log");
        let mut earlier = tree.3.scan(&tree.1, &tree.2);
        for script in
            ["echo 2 >> src/b", "sed -i s/1/22/ src/a/a", "echo 1 > src/new", "echo 2 >> ignored/a/log"]
        {
            tree.sh(script);
            let Lookout::Watching(watch, _) = &mut tree.3 else { unreachable!() };
            let Heard::Files(written) = watch.listen(&tree.1).unwrap() else { panic!("{script}") };
            earlier = rescan(&tree.1, &tree.2, earlier, &written).expect(script);
            assert_eq!(earlier, scan(&tree.1, &tree.2), "{script}");
        }
    }

    #[test]
    fn a_write_under_a_name_that_has_gone_to_another_file_is_seen() {
        let mut tree = Tree::new();
        tree.sh("ln src/b src/link");
        let mut open = std::fs::File::options().append(true).open(tree.0.path().join("src/link")).unwrap();
        tree.sh("rm src/link; echo other > src/link");
        assert!(tree.is_seen_as_it_is());
        io::Write::write_all(&mut open, b"more").unwrap();
        assert!(tree.is_seen_as_it_is());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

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
