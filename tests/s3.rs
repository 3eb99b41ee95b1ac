//! Profiles, buckets with versions, and slow links, against a real S3 server.

use std::process::Command;

use crate::harness::*;

const STORE: &str = "s3://bucket/evidence";

/// Starts the server, and returns the spec that uploads there.
fn bucket(world: &World) -> Value {
    world.s3();
    let recipient = world.outside("age-keygen -o identity 2>/dev/null; age-keygen -y identity");
    json!({"evidence": {"url": STORE, "recipients": [recipient.trim()]}})
}

fn relay_to(world: &World, port: &str) {
    world.serve(9600, Command::new("/usr/bin/python3").arg(test_program("relay.py")).arg(port));
    world.set("AWS_ENDPOINT_URL", "http://127.0.0.1:9600");
}

fn curl(world: &World, arguments: &str) -> String {
    world.outside(&format!(
        "curl -sSf --aws-sigv4 aws:amz:us-east-1:s3 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -u test-key:test-secret {arguments}"
    ))
}

/// Starts the server, and takes its keys and address out of the operator's variables.
fn with_profiles(config: &str, credentials: &str) -> World {
    let world = World::new();
    world.s3();
    let unset = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"];
    world.env.borrow_mut().retain(|(name, _)| !unset.contains(&name.as_str()));
    world.set("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:8333");
    world.write("home/.aws/config", config).write("home/.aws/credentials", credentials);
    world
}

fn list_as(world: &World, profile: &str) -> Run {
    world.set("AWS_PROFILE", profile).cli(&["evidence", "list", STORE])
}

#[test]
fn a_profile_gives_the_credentials() {
    let keys =
        |name, secret| format!("[{name}]\naws_access_key_id = test-key\naws_secret_access_key = {secret}\n");
    let config = keys("profile configured", "test-secret")
        + "[profile printed]\ncredential_process = cat 'the keys'\n";
    let credentials =
        [keys("default", "test-secret"), keys("work", "test-secret"), keys("wrong", "no")].concat();
    let world = with_profiles(&config, &credentials);
    world.write("the keys", r#"{"Version": 1, "AccessKeyId": "test-key", "SecretAccessKey": "test-secret"}"#);
    for profile in ["work", "configured", "printed", ""] {
        list_as(&world, profile).ok();
    }
    assert_has(&list_as(&world, "wrong").exits(1).stderr, &["403"]);
    world.set("AWS_ACCESS_KEY_ID", "test-key").set("AWS_SECRET_ACCESS_KEY", "test-secret");
    list_as(&world, "wrong").ok();
}

#[test]
fn a_profile_that_cannot_be_used_says_why() {
    let config = "[profile sso]\nsso_session = a\n[profile role]\nrole_arn = a\nsource_profile = b\n\
                  [profile empty]\nregion = a\n[profile broken]\ncredential_process = false\n";
    let world = with_profiles(config, "");
    for (profile, why) in [
        ("absent", "AWS_PROFILE names the profile \"absent\", but it is in neither"),
        ("sso", "it uses SSO"),
        ("role", "it uses role_arn"),
        ("empty", "it has no keys"),
        ("broken", "credential_process failed"),
        ("", "there are no AWS credentials"),
    ] {
        assert_has(&list_as(&world, profile).exits(1).stderr, &[why]);
    }
}

/// A bucket with versions that holds one run, behind the relay. Returns the run's id.
fn versioned_run(world: &World) -> String {
    let spec = bucket(world);
    curl(
        world,
        "-X PUT -d '<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>' -H 'Content-Type: text/xml' '127.0.0.1:8333/bucket?versioning='",
    );
    relay_to(world, "8333");
    let id = world.sh_with(spec, "touch a").ok().fact("/run_id").as_str().unwrap().to_owned();
    // A server that has just started can hold a write past the runner's patience, and store it after the retry.
    wait_until("the server has answered every write", || {
        world.outside("ss --no-header --tcp state established dport = :8333").is_empty()
    });
    assert_has(&versions_of(world, &id), &["trace.jsonl.age"]);
    id
}

fn versions_of(world: &World, id: &str) -> String {
    curl(world, &format!("'127.0.0.1:8333/bucket?prefix=evidence%2F{id}%2F&versions='"))
}

fn purge(world: &World) -> Run {
    world.cli(&["evidence", "purge", STORE, "--older-than", "0"])
}

fn audit(world: &World) -> String {
    world.cli(&["evidence", "audit", STORE]).ok().stdout
}

#[test]
fn a_purge_removes_the_old_versions() {
    let world = World::new();
    let id = versioned_run(&world);
    assert_has(&purge(&world).ok().stdout, &["Removed 1 run"]);
    assert_lacks(&versions_of(&world, &id), &[".age", "claim.json"]);
    assert_has(&audit(&world), &[r#""action":"purge""#]);
}

#[test]
fn a_version_that_is_still_listed_is_removed_again() {
    let world = World::new();
    let id = versioned_run(&world);
    assert_has(&purge(world.write("ignored", "versionId=")).ok().stdout, &["Removed 1 run"]);
    world.outside("test ! -e ignored");
    assert_lacks(&versions_of(&world, &id), &[".age", "claim.json"]);
}

#[test]
fn versions_that_remain_are_not_logged_as_purged() {
    for forbidden in ["versionId=", "versions="] {
        let world = World::new();
        let id = versioned_run(&world);
        let refused = purge(world.write("forbidden", forbidden)).exits(1);
        assert_has(&refused.stdout, &["Removed 0 runs"]);
        assert_has(&refused.stderr, &[&id, "old versions remain"]);
        assert_has(&audit(&world), &["removal-failed"]);
        assert_lacks(&audit(&world), &["purge"]);

        world.outside("rm forbidden");
        assert_has(&purge(&world).ok().stdout, &["Removed 1 run"]);
        assert_lacks(&versions_of(&world, &id), &[".age"]);
    }
}

#[test]
fn a_bucket_without_versions_needs_no_right_to_list_them() {
    let world = World::new();
    let spec = bucket(&world);
    relay_to(&world, "8333");
    world.sh_with(spec, "touch a").ok();
    assert_has(&purge(world.write("forbidden", "versions=")).ok().stdout, &["Removed 1 run"]);
}

/// Each waits for most of a minute.
mod slow {
    use super::*;

    /// About 1.2 MB, once compressed, at 24 kB a second.
    fn upload_slowly(world: &World, spec: Value) {
        let run = world.write("rate", "24000").sh_with(spec, "head -c 1200000 /dev/urandom > noise").ok();
        assert!(run.file("changes.patch").len() > 1_200_000);
        assert_has(&run.file("delivery.json"), &["\"delivered\": true"]);
    }

    #[test]
    fn an_upload_to_a_bucket_goes_on_while_it_makes_progress() {
        let world = World::new();
        let spec = bucket(&world);
        relay_to(&world, "8333");
        upload_slowly(&world, spec);
    }

    #[test]
    fn an_upload_to_the_control_plane_goes_on_while_it_makes_progress() {
        let world = World::new();
        world.write("faults.json", "{}");
        world.serve(9300, Command::new("/usr/bin/python3").arg(test_program("plane.py")));
        relay_to(&world, "9300");
        upload_slowly(&world, json!({"evidence": {"url": "http://127.0.0.1:9600"}}));
    }

    #[test]
    fn an_upload_that_stands_still_is_given_up() {
        let world = World::new();
        let spec = bucket(&world);
        relay_to(&world, "8333");
        let run = world.write("rate", "1").sh_with(spec, "touch a").exits(1);
        assert_has(&run.stderr, &["no answer within"]);
    }
}
