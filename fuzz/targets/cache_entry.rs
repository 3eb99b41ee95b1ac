//! A cache entry, before it is compressed. It changes nothing that was there, and a refused one leaves nothing.
#![no_main]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use jern_cache::{Root, Roots, restore};

/// `seeds.py` gives the stored entries this key.
const KEY: &str = "0000000000000000000000000000000000000000000000000000000000000000";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    for name in ["work", "home", "outside"] {
        fs::create_dir(at(name)).unwrap();
    }
    fs::write(at("work/tracked"), "canary").unwrap();
    symlink("../outside", at("work/out")).unwrap();
    let roots = Roots {
        workspace: Root { path: at("work"), seen_at: "/workspace" },
        home: Root { path: at("home"), seen_at: "/home/agent" },
        owner: None,
        tools: Vec::new(),
    };

    let entry = zstd::bulk::compress(bytes, 1).unwrap();
    if restore(&roots, KEY, &entry[..], |_, _| {}).is_err() {
        assert_eq!([count(&at("work")), count(&at("home"))], [2, 0]);
    }
    assert_eq!([count(folder.path()), count(&at("outside"))], [3, 0]);
    assert_eq!(fs::read(at("work/tracked")).unwrap(), b"canary");
});

fn count(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}
