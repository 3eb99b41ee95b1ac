//! The sandbox's file system: an empty root, with only what the plan names put into it.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, mount_change,
    move_mount, open_tree, unmount,
};

use crate::Layer::Mounts;
use crate::error::Step;
use crate::view::Sight;
use crate::wire::Setup;
use crate::{APART_HOME, BIN, Error, HOME, HOST_NAME, Plan, USER, WORKSPACE};

const WRITABLE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | libc::MOUNT_ATTR_RDONLY;
/// A read-only mount stops changes to a device's node, not reads and writes through it.
const DEVICE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NOEXEC | libc::MOUNT_ATTR_RDONLY;
const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const LINKS: [(&str, &str); 7] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/tmp", "/tmp"),
    ("/var/run", "/run"),
];
const MAX_TERMINALS: u32 = 256;
const APART_BYTES: u64 = 512 << 20;

/// Where the files that we write ourselves are kept.
pub(super) const OWN_FILES: &str = "/sandbox/etc";
const EMPTY_FILE: &str = "/sandbox/etc/empty";
/// A file that the mounts leave open, and that only Landlock closes.
pub(super) const CANARY: &str = "/sandbox/canary";

pub(super) fn build(setup: &Setup) -> Result<(), Error> {
    let plan = &setup.plan;
    rustix::process::umask(Mode::WGRP | Mode::WOTH);
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step(Mounts, "make mounts private")?;

    // Take what is needed of the machine, leave the machine, and only then resolve paths inside.
    let program = Path::new(BIN).join(&plan.program);
    let mut own = vec![
        (Tree::take(&plan.workspace, WRITABLE)?, Path::new(WORKSPACE)),
        (Tree::take(&plan.home, WRITABLE)?, Path::new(HOME)),
        (Tree::take(&setup.executable, READ_ONLY)?, &program),
    ];
    for device in DEVICES.map(Path::new) {
        own.push((Tree::take(device, DEVICE)?, device));
    }
    let mut view = Vec::new();
    for (path, sight) in plan.view.mounts() {
        view.push(((sight == Sight::Shown).then(|| Tree::take(path, READ_ONLY)).transpose()?, path));
    }
    let mut provided = Vec::new();
    for (path, file) in &plan.view.provided {
        provided.push((Tree::take(file, READ_ONLY)?, path));
    }
    enter_empty_root()?;

    mount_scratch(plan)?;
    own.into_iter().try_for_each(|(tree, path)| tree.place(path))?;
    for (link, target) in LINKS {
        make_link(Path::new(link), Path::new(target)).step(Mounts, format_args!("link {link}"))?;
    }
    fs::create_dir_all(OWN_FILES)
        .and_then(|()| fs::write(EMPTY_FILE, ""))
        .and_then(|()| fs::write(CANARY, ""))
        .and_then(|()| fs::create_dir(APART_HOME))
        .step(Mounts, "write the sandbox's own files")?;
    mount_view(plan, view)?;
    replace_machine_files(plan)?;
    for (tree, path) in provided {
        if path.starts_with(OWN_FILES) {
            tree.place(path)?;
        } else if path.is_file() {
            tree.cover(open_path(path)?, path)?;
        }
    }
    plan.read_only.iter().try_for_each(|path| protect(path))?;
    restrict(open_path(Path::new("/"))?, READ_ONLY, 0).step(Mounts, "make the root read-only")
}

/// Changes the calling thread's own copy of the mounts: no work tree, and nothing writable but [`APART_HOME`].
///
/// Landlock alone would not do. No ABI covers a file's mode or times, and those before 3 do not cover truncation.
pub(super) fn set_apart(plan: &Plan) -> Result<(), Error> {
    restrict(open_path(Path::new("/"))?, libc::MOUNT_ATTR_RDONLY, libc::AT_RECURSIVE)
        .step(Mounts, "make every mount read-only")?;
    unmount(WORKSPACE, UnmountFlags::DETACH).step(Mounts, "detach the work tree")?;
    let id = plan.identity.id();
    mount_tmpfs(Path::new(APART_HOME), &format!("mode=700,uid={id},gid={id},{}", sized(APART_BYTES)))
}

fn enter_empty_root() -> Result<(), Error> {
    // Any folder would do to stand on, and every machine has this one.
    mount_tmpfs(Path::new("/dev"), "mode=755")?;
    std::env::set_current_dir("/dev").step(Mounts, "enter the new root")?;
    for folder in ["proc", "sys", "run"] {
        fs::create_dir(folder).step(Mounts, format_args!("make /{folder}"))?;
    }
    // In a user namespace these mount only while the machine's own are still in sight.
    let kernel = PLAIN | MountFlags::NOEXEC | MountFlags::RDONLY;
    mount("proc", "proc", "proc", kernel, None).step(Mounts, "mount /proc")?;
    // Programs read CPU counts here, and do without where a container refuses it.
    let _ = mount("sysfs", "sys", "sysfs", kernel, None);
    rustix::process::pivot_root(".", ".").step(Mounts, "change the root")?;
    unmount(".", UnmountFlags::DETACH).step(Mounts, "detach the machine's root")?;
    std::env::set_current_dir("/").step(Mounts, "enter the new root")
}

/// The options that bound a tmpfs. An empty file costs kernel memory too, so their number is bounded with the bytes.
fn sized(bytes: u64) -> String {
    format!("size={},nr_inodes={}", bytes.max(4096), (bytes / 4096).max(1024))
}

fn mount_scratch(plan: &Plan) -> Result<(), Error> {
    let bytes = plan.bounds.scratch_bytes;
    mount_tmpfs(Path::new("/tmp"), &format!("mode=1777,{}", sized(bytes)))?;
    mount_tmpfs(Path::new("/dev/shm"), &format!("mode=1777,{}", sized(bytes / 2)))?;
    let options = format!("newinstance,ptmxmode=0666,mode=0620,max={MAX_TERMINALS}");
    mount_new("devpts", Path::new("/dev/pts"), MountFlags::NOSUID | MountFlags::NOEXEC, &options)
}

fn mount_view(plan: &Plan, view: Vec<(Option<Tree>, &Path)>) -> Result<(), Error> {
    let mut masks = Vec::new();
    for (tree, path) in view {
        match tree {
            Some(tree) => tree.place(path)?,
            None if path.is_dir() => {
                mount_tmpfs(path, "mode=755")?;
                masks.push(open_path(path)?);
            }
            None => Tree::take(Path::new(EMPTY_FILE), READ_ONLY)?.cover(open_path(path)?, path)?,
        }
    }
    for (alias, real) in plan.view.aliases.iter().filter(|(alias, _)| !alias.exists()) {
        // Beneath a read-only folder this fails, and the real path still works.
        let _ = make_link(alias, real);
    }
    masks.into_iter().try_for_each(|mask| restrict(mask, READ_ONLY, 0)).step(Mounts, "make a mask read-only")
}

/// Covers the files that describe the machine's users, names and keys with ones for the sandbox.
fn replace_machine_files(plan: &Plan) -> Result<(), Error> {
    let id = plan.identity.id();
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let others = "root:x:0:0:root:/root:/bin/false\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false";
    let files = [
        ("/etc/passwd", format!("{USER}:x:{id}:{id}:{USER}:{HOME}:{shell}\n{others}\n")),
        ("/etc/group", format!("{USER}:x:{id}:\nroot:x:0:\nnogroup:x:65534:\n")),
        ("/etc/hostname", format!("{HOST_NAME}\n")),
        (
            "/etc/hosts",
            format!("127.0.0.1 localhost\n127.0.0.1 {HOST_NAME}\n::1 localhost ip6-localhost ip6-loopback\n"),
        ),
        ("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:2 attempts:1\n".to_owned()),
        (
            "/etc/nsswitch.conf",
            "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n".to_owned(),
        ),
        ("/proc/keys", String::new()),
    ];
    for (path, text) in files.iter().filter(|(path, _)| fs::symlink_metadata(path).is_ok()) {
        let path = Path::new(path);
        let ours = Path::new(OWN_FILES).join(path.file_name().unwrap_or_default());
        fs::write(&ours, text).step(Mounts, format_args!("write {}", path.display()))?;
        // Where the machine's file is a link, into `/run` say, the link itself is covered.
        Tree::take(&ours, READ_ONLY)?.cover(open_path(path)?, path)?;
    }
    Ok(())
}

/// Makes one path of the workspace read-only. A link is left as it is: what it leads to is not its own.
fn protect(path: &Path) -> Result<(), Error> {
    let path = Path::new(WORKSPACE).join(path);
    match openat2(CWD, &path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(target) => Tree::take(&path, READ_ONLY)?.cover(target, &path),
        Err(rustix::io::Errno::LOOP | rustix::io::Errno::NOENT) => Ok(()),
        Err(cause) => Err(Error::new(Mounts, format_args!("protect {}", path.display()), cause)),
    }
}

/// A copy of a file or folder's mounts, attached nowhere yet.
struct Tree(OwnedFd);

impl Tree {
    fn take(path: &Path, attributes: u64) -> Result<Self, Error> {
        let flags =
            OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
        let tree = open_tree(CWD, path, flags).step(Mounts, format_args!("bind {}", path.display()))?;
        restrict(&tree, attributes, libc::AT_RECURSIVE)
            .step(Mounts, format_args!("restrict {}", path.display()))?;
        Ok(Self(tree))
    }

    /// Attaches at `path`, which is made first.
    fn place(self, path: &Path) -> Result<(), Error> {
        let is_folder = fstat(&self.0).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
        let made = match path.parent() {
            Some(parent) if !is_folder => fs::create_dir_all(parent).and_then(|()| fs::write(path, "")),
            _ => fs::create_dir_all(path),
        };
        made.step(Mounts, format_args!("make {}", path.display()))?;
        self.cover(open_path(path)?, path)
    }

    fn cover(self, target: OwnedFd, name: &Path) -> Result<(), Error> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        move_mount(&self.0, "", target, "", flags).step(Mounts, format_args!("mount {}", name.display()))
    }
}

fn mount_tmpfs(path: &Path, options: &str) -> Result<(), Error> {
    mount_new("tmpfs", path, PLAIN, options)
}

fn mount_new(filesystem: &str, path: &Path, flags: MountFlags, options: &str) -> Result<(), Error> {
    let step = format_args!("mount {filesystem} on {}", path.display());
    let options = CString::new(options).step(Mounts, step)?;
    fs::create_dir_all(path).step(Mounts, step)?;
    mount(filesystem, path, filesystem, flags, options.as_c_str()).step(Mounts, step)
}

fn make_link(link: &Path, target: &Path) -> io::Result<()> {
    link.parent().map_or(Ok(()), fs::create_dir_all)?;
    symlink(target, link)
}

fn open_path(path: &Path) -> Result<OwnedFd, Error> {
    rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        .step(Mounts, format_args!("open {}", path.display()))
}

/// Adds `attributes` to a mount. Unlike a remount, this can reach the mounts beneath it too.
fn restrict(mount: impl AsFd, attributes: u64, flags: libc::c_int) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    set_mount_attributes(mount, &change, flags)
}

pub(crate) fn set_mount_attributes(
    mount: impl AsFd,
    change: &libc::mount_attr,
    flags: libc::c_int,
) -> io::Result<()> {
    let (mount, flags) = (mount.as_fd().as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    // SAFETY: the kernel only reads the path and `change`, which outlive the call, and is told the size of `change`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount,
            c"".as_ptr(),
            flags,
            std::ptr::from_ref(change),
            size_of_val(change),
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
