//! Round trips, and entries that somebody has tampered with.
#![cfg(test)]

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use jern_cache::{Root, Roots, Snapshot, restore, save};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

struct Place(tempfile::TempDir, Roots);

impl Place {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = |name, seen_at| Root { path: folder.path().join(name), seen_at };
        let roots = Roots {
            workspace: root("w", "/workspace"),
            home: root("h", "/home/agent"),
            owner: None,
            tools: Vec::new(),
        };
        let place = Self(folder, roots);
        place.sh("mkdir w h outside; echo t > w/tracked; ln -s ../outside w/out; touch -hd @0 w/* w h");
        place
    }

    fn sh(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn entry(&self, setup: impl FnOnce()) -> Result<Vec<u8>, String> {
        let (before, mut entry) = (Snapshot::take(&self.1).unwrap(), Vec::new());
        setup();
        save(&self.1, &before, "k", &mut entry).map(|_| entry).map_err(|error| error.to_string())
    }

    fn listing(&self) -> String {
        self.sh("find w h -printf '%p %y %m %n %T@ %l\\n' -type f -exec sha256sum {} + | sort")
    }
}

#[test]
fn what_no_entry_may_hold_is_not_saved() {
    let cases = [
        ("echo x > h/.netrc", "credentials"),
        ("echo '//r.test/:_authToken = abc' > w/.npmrc", "credentials"),
        ("mkdir h/p; echo 'index-url = https://u:p@r.test/' > h/p/pip.conf", "credentials"),
        ("mkfifo w/f", "FIFO"),
        ("ln -s /etc/passwd w/l", "leads out"),
        ("mkdir w/d; ln -s .. w/d/up; ln -s up/../etc w/d/l", "leads out"),
        ("ln -s out/x w/l", "leads out"),
        ("touch w/x; chmod 4755 w/x", "setuid"),
        ("mkdir -p w/d/.git/hooks; touch w/d/.git/hooks/pre-commit", "git hook"),
        ("touch h/.bashrc", "start-up"),
        ("mkdir h/.claude", "agent's settings"),
        ("echo more >> w/tracked", "changed it"),
        ("rm w/tracked", "removed it"),
    ];
    for (setup, why) in cases {
        let place = Place::new();
        let refusal = place.entry(|| drop(place.sh(setup))).unwrap_err();
        assert!(refusal.contains(why), "{setup}: {refusal}");
    }
    let place = Place::new();
    assert!(
        place
            .entry(|| drop(
                place.sh(
                    "echo '_authToken=${TOKEN}' > w/.npmrc; ln -s /home/agent/x w/l; chmod u+r w/tracked"
                )
            ))
            .is_ok()
    );
}

/// Packs an entry again after `change` has had its manifest and its other members.
fn tampered(entry: &[u8], change: impl FnOnce(&mut Vec<Value>, &mut Vec<(String, Vec<u8>)>)) -> Vec<u8> {
    let mut members = Vec::new();
    for member in tar::Archive::new(zstd::Decoder::new(entry).unwrap()).entries().unwrap() {
        let (mut member, mut bytes) = (member.unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        members.push((member.path().unwrap().display().to_string(), bytes));
    }
    let (name, json) = members.remove(0);
    let mut manifest: Value = serde_json::from_slice(&json).unwrap();
    change(manifest["items"].as_array_mut().unwrap(), &mut members);
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in [(name, manifest.to_string().into_bytes())].into_iter().chain(members) {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    zstd::encode_all(&archive.into_inner().unwrap()[..], 1).unwrap()
}

#[test]
fn a_tampered_entry_restores_nothing() {
    let source = Place::new();
    let entry = source
        .entry(|| drop(source.sh("mkdir w/d; echo a > w/d/a; echo b > w/d/b; chmod 644 w/d/*")))
        .unwrap();
    let adding = |path: &str, mode: u32, kind: Value| {
        tampered(&entry, |items, _| {
            items.push(json!({"path": path, "mode": mode, "modified": [0, 0], "kind": kind}))
        })
    };
    let cases = [
        (entry[..entry.len() / 2].to_vec(), "damaged"),
        (entry[..entry.len() - 1].to_vec(), "damaged"),
        (tampered(&entry, |_, members| members[1].1 = b"c\n".into()), "does not match its hash"),
        (tampered(&entry, |_, members| members[1].1 = vec![0; 1 << 20]), "not as its manifest lists"),
        (
            tampered(&entry, |_, members| members.push(("workspace/extra".to_owned(), Vec::new()))),
            "does not list",
        ),
        (adding("/workspace/../outside/x", 0o755, json!("folder")), "escapes"),
        (adding("/etc/x", 0o755, json!("folder")), "lies outside"),
        (adding("/workspace/out/x", 0o755, json!("folder")), "no folder to go in"),
        (adding("/workspace/out", 0o755, json!("touched")), "no folder to go in"),
        (adding("/workspace/tracked", 0o755, json!("folder")), "would replace"),
        (adding("/workspace/s", 0o2755, json!("folder")), "setgid"),
        (adding("/workspace/l", 0o777, json!({"link": {"target": "/etc"}})), "leads out"),
        (
            adding("/workspace/l", 0o777, json!({"tool": {"name": "sh", "target": "/bin/sh"}})),
            "does not declare",
        ),
        (adding("/workspace/l", 0o644, json!({"hard_link": {"to": "/workspace/tracked"}})), "hard link"),
    ];
    let place = Place::new();
    for (entry, why) in cases {
        let refusal = restore(&place.1, "k", &entry[..], |_, _| {}).unwrap_err().to_string();
        assert!(refusal.contains(why), "{why}: {refusal}");
        assert_eq!(place.sh("find w h outside | sort | xargs"), "h outside w w/out w/tracked\n");
    }
    assert!(restore(&place.1, "other", &entry[..], |_, _| {}).is_err());
    assert!(restore(&place.1, "k", &tampered(&entry, |_, _| {})[..], |_, _| {}).is_ok());
}

#[test]
fn a_large_entry_is_restored_whole_or_not_at_all() {
    let (source, fresh) = (Place::new(), Place::new());
    let setup = "for n in $(seq 12); do mkdir w/$n; seq 50 | split -l 1 - w/$n/; seq ${n}0000 | xargs printf %020d > w/$n/large; done
        chmod 644 w/[0-9]*/*; ln w/1/aa h/twin";
    let entry = source.entry(|| drop(source.sh(setup))).unwrap();
    let bad = tampered(&entry, |_, members| members[300].1[0] ^= 1);
    assert!(
        restore(&fresh.1, "k", &bad[..], |_, _| {})
            .unwrap_err()
            .to_string()
            .contains("does not match its hash")
    );
    assert_eq!(fresh.sh("find w h | sort | xargs"), "h w w/out w/tracked\n");
    restore(&fresh.1, "k", &entry[..], |_, _| {}).unwrap();
    assert_eq!(fresh.listing(), source.listing());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_restored_tree_equals_the_one_that_was_saved(
        steps in prop::collection::vec((0..4, "(w|h)(/(a|é b|a-|x{120})){1,3}", 0o500..=0o777_u32, prop::collection::vec(any::<u8>(), 0..2000)), 0..25),
    ) {
        let (source, fresh) = (Place::new(), Place::new());
        let entry = source.entry(|| {
            let mut last_file = None;
            for (kind, path, mode, bytes) in &steps {
                let path = source.0.path().join(path);
                // A step that collides with an earlier one is simply not taken.
                let _ = fs::create_dir_all(path.parent().unwrap()).and_then(|()| match (kind, &last_file) {
                    _ if path.symlink_metadata().is_ok() => Ok(()),
                    (0, _) => fs::create_dir(&path),
                    (1, _) => symlink("y".repeat(1 + bytes.len() % 200), &path),
                    (2, Some(file)) => fs::hard_link(file, &path),
                    _ => fs::write(&path, bytes).and_then(|()| fs::set_permissions(last_file.insert(path.clone()), PermissionsExt::from_mode(*mode))),
                });
            }
        });
        restore(&fresh.1, "k", &entry.unwrap()[..], |_, _| {}).unwrap();
        prop_assert_eq!(fresh.listing(), source.listing());
    }
}
