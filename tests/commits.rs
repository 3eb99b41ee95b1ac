//! Who the published commits are from, their signatures, and a remote's rules.

use crate::harness::*;

/// A remote that takes only commits which stock git verifies, as a repository with that rule does.
fn strict_remote(world: &World, key_type: &str) -> Value {
    world.commit().outside(&format!(
        "git clone -q --bare repo remote.git; rm -f key*; ssh-keygen -q -t {key_type} -N '' -f key
         echo \"bot@t.test $(cat key.pub)\" > signers; git -C remote.git config gpg.ssh.allowedSignersFile $PWD/signers"
    ));
    world.program(
        "remote.git/hooks/pre-receive",
        "read old new ref
         for commit in $(git rev-list $new --not --all); do
           git verify-commit $commit 2>/dev/null && continue
           printf 'error: GH013: Repository rule violations found for %s.\\n\\n' $ref
           printf -- '- Commits must have verified signatures.\\n  Found 1 violation:\\n\\n  %s\\n' $commit
           exit 1
         done",
    );
    json!({"publish": {"remote": "remote.git", "branch": "work", "author": {"name": "Büro Bot", "email": "bot@t.test"}}})
}

fn signing(spec: Value) -> Value {
    merged(spec, json!({"publish": {"signing_key": {"file": "key"}}}))
}

#[test]
fn stock_git_verifies_the_authors_commits() {
    for key_type in ["ed25519", "ecdsa", "rsa"] {
        let world = World::new();
        world.sh_with(signing(strict_remote(&world, key_type)), "touch b").ok();
        assert_eq!(
            world.outside("cd remote.git; git fsck --strict; git verify-commit work; git log -1 --format='%an %ae %cn %ce %GS' work"),
            "Büro Bot bot@t.test Büro Bot bot@t.test bot@t.test\n"
        );
    }
}

#[test]
fn a_repository_with_sha256_names_has_signed_commits_too() {
    let world = World::new();
    world.outside("git init -q --object-format=sha256 repo");
    world.sh_with(signing(strict_remote(&world, "ed25519")), "touch b").ok();
    assert_eq!(world.outside("git -C remote.git log -1 --format=%G? work"), "G\n");
}

#[test]
fn every_checkpoint_is_signed() {
    let world = World::new();
    let spec = merged(signing(strict_remote(&world, "ed25519")), json!({"limits": {"checkpoint_s": 1}}));
    let mut running = world.start(merged(spec, shell_agent("while date +%N >> b; do sleep 0.2; done")));
    let signatures = || world.outside("git -C remote.git log --format=%G? --branches --not main");
    wait_until("two checkpoints are pushed", || signatures().lines().count() >= 2);
    running.wait_for("trace.jsonl", "pushed");
    running.signal(nix::sys::signal::Signal::SIGTERM);
    assert_lacks(&running.wait().exits(130).file("trace.jsonl"), &["refused the push"]);
    assert!(signatures().lines().all(|state| state == "G"));
}

#[test]
fn the_signing_key_stays_outside_the_sandbox() {
    let world = World::new();
    let spec = signing(strict_remote(&world, "ed25519"));
    let spec = merged(
        spec,
        json!({"agent": {"read_only": [world.at("keys")]}, "publish": {"signing_key": {"file": "keys/key"}}}),
    );
    world.outside("mkdir keys; install -m 644 key key.pub keys");
    let run = world.sh_with(spec, &format!("cat {}/* > seen || true; env >> seen", world.at("keys"))).ok();
    assert_has(&run.file("changes.patch"), &["ssh-ed25519"]);
    assert_lacks(&run.file("changes.patch"), &["PRIVATE KEY", "publish.signing_key"]);
}

#[test]
fn a_push_that_a_rule_refuses_names_the_rule() {
    let world = World::new();
    let run = world.sh_with(strict_remote(&world, "ed25519"), "touch b").exits(1);
    assert_eq!(
        run.reason(),
        "the final push failed, and the work is in changes.patch: \
         the remote refused the push to work: Commits must have verified signatures"
    );
}

#[test]
fn a_key_that_cannot_sign_is_refused_at_the_start() {
    let world = World::new();
    let spec = strict_remote(&world, "ed25519");
    world.outside("ssh-keygen -q -t ed25519 -N passphrase -f locked");
    for file in ["locked", "key.pub"] {
        let spec = merged(spec.clone(), json!({"publish": {"signing_key": {"file": file}}}));
        world.sh_with(spec, "true").refused_with(&["publish.signing_key", "without a passphrase"]);
    }
}

#[test]
fn an_author_that_git_would_alter_is_refused() {
    let world = World::new();
    let spec = strict_remote(&world, "ed25519");
    for author in [json!({"name": ""}), json!({"name": "a\nb"}), json!({"email": "<a@t.test>"})] {
        world
            .sh_with(merged(spec.clone(), json!({"publish": {"author": author}})), "true")
            .refused_with(&["publish.author"]);
    }
}
