//! Evidence under a data key that a service wraps: real Vault, and moto for AWS.

use crate::harness::*;

fn store(world: &World) -> String {
    format!("file://{}", world.at("store"))
}

fn spec(world: &World, kms: Value) -> Value {
    json!({"evidence": {"url": store(world), "kms": kms}})
}

fn with_vault() -> (World, Value) {
    let world = World::new();
    world.vault();
    world.set("VAULT_TOKEN", "root-canary");
    let spec = spec(&world, json!({"url": "hashivault://evidence"}));
    (world, spec)
}

fn attempt(world: &World, spec: &Value) -> Run {
    world.sh_with(spec.clone(), "touch plain-canary")
}

fn id(run: &Run) -> &str {
    run.fact("/run_id").as_str().unwrap()
}

fn fetch(world: &World, run: &Run, more: &[&str]) -> Run {
    world.outside("rm -rf fetched");
    world.cli(&[&["evidence", "fetch", &store(world), id(run), "--out", "fetched"], more].concat())
}

#[track_caller]
fn assert_fetches(world: &World, run: &Run, more: &[&str]) {
    fetch(world, run, more).ok();
    world.outside(&format!("cmp fetched/trace.jsonl {}/trace.jsonl", run.out.display()));
}

fn audit(world: &World) -> String {
    world.cli(&["evidence", "audit", &store(world)]).ok().stdout
}

#[test]
fn evidence_under_vaults_key_is_unreadable_until_it_is_unwrapped() {
    let (world, spec) = with_vault();
    let run = attempt(&world, &spec).ok();
    world.outside("grep -q plain-canary out0/trace.jsonl; ! grep -r -e plain-canary -e root-canary store");
    assert_lacks(&audit(&world), &["unwrap"]);
    assert_fetches(&world, &run, &[]);
    assert_has(
        &audit(&world),
        &[r#""action":"unwrap""#, r#""kms":"hashivault://evidence""#, r#""action":"fetch""#],
    );
}

#[test]
fn each_run_has_a_data_key_of_its_own() {
    let (world, spec) = with_vault();
    let runs = [attempt(&world, &spec).ok(), attempt(&world, &spec).ok()];
    assert_fetches(&world, &runs[1], &[]);
    world.outside(&format!("cd store; rm {1}/data-key-*; cp {0}/data-key-* {1}", id(&runs[0]), id(&runs[1])));
    assert_has(&fetch(&world, &runs[1], &[]).exits(1).stderr, &["cannot be decrypted"]);
}

#[test]
fn rotating_vaults_key_leaves_old_evidence_readable() {
    let (world, spec) = with_vault();
    let old = attempt(&world, &spec).ok();
    world.tell_vault("transit/keys/evidence/rotate", json!({}));
    let new = attempt(&world, &spec).ok();
    world.outside(&format!(
        "grep vault:v1: store/{}/data-key-*; grep vault:v2: store/{}/data-key-*",
        id(&old),
        id(&new)
    ));
    assert_fetches(&world, &old, &[]);
    assert_fetches(&world, &new, &[]);
}

#[test]
fn nothing_is_uploaded_while_the_service_is_out_of_reach() {
    let (world, spec) = with_vault();
    let run = attempt(world.set("VAULT_ADDR", "http://127.0.0.1:9"), &spec).exits(1);
    assert_has(&run.stderr, &["Vault is out of reach", "evidence upload"]);
    assert_eq!(world.outside("mkdir -p store; find store -type f"), "");
    world.set("VAULT_ADDR", "http://127.0.0.1:8200").cli(&["evidence", "upload", "out0"]).ok();
    assert_fetches(&world, &run, &[]);
}

#[test]
fn a_key_that_vault_lacks_is_not_made() {
    let (world, _) = with_vault();
    let run = attempt(&world, &spec(&world, json!({"url": "hashivault://mistyped"}))).exits(1);
    assert_has(&run.stderr, &["encryption key not found"]);
}

#[test]
fn a_token_that_cannot_unwrap_can_finish_an_upload() {
    let world = World::new();
    world.vault();
    let policy = r#"path "transit/datakey/plaintext/evidence" { capabilities = ["update"] }"#;
    world.tell_vault("sys/policies/acl/writer", json!({"policy": policy}));
    let made = world.tell_vault("auth/token/create", json!({"policies": ["writer"]}));
    world.write("token", made["auth"]["client_token"].as_str().unwrap());
    let run =
        attempt(&world, &spec(&world, json!({"url": "hashivault://evidence", "token": {"file": "token"}})))
            .ok();
    world.outside(&format!("rm store/{}/changes.tar.zst.age", id(&run)));
    world.cli(&["evidence", "upload", "out0"]).ok();

    assert_has(&fetch(&world, &run, &["--spec", "spec0.json"]).exits(1).stderr, &["permission denied"]);
    assert_lacks(&audit(&world), &["unwrap", "fetch"]);
    assert_fetches(world.write("token", "root-canary"), &run, &["--spec", "spec0.json"]);
}

#[test]
fn a_derived_key_in_another_mount_serves() {
    let (world, _) = with_vault();
    world.tell_vault("sys/mounts/team/keys", json!({"type": "transit"}));
    world.tell_vault("team/keys/keys/derived", json!({"derived": true}));
    world.set("TRANSIT_SECRET_ENGINE_PATH", "team/keys");
    let run = attempt(&world, &spec(&world, json!({"url": "hashivault://derived"}))).ok();
    assert_fetches(&world, &run, &[]);
}

#[test]
fn recipients_open_a_run_beside_the_service_or_without_it() {
    let (world, spec) = with_vault();
    let recipient = world.outside("age-keygen -o identity 2>/dev/null; age-keygen -y identity");
    let both = merged(spec, json!({"evidence": {"recipients": [recipient.trim()]}}));
    let run = attempt(&world, &both).ok();
    assert_fetches(&world, &run, &[]);
    assert_fetches(&world, &run, &["--identity", "identity"]);

    let run = attempt(&world, &merged(both, json!({"evidence": {"kms": null}}))).ok();
    fetch(&world, &run, &[]).refused_with(&["give --identity"]);
    assert_fetches(&world, &run, &["--identity", "identity"]);
}

#[test]
fn a_service_that_cannot_be_used_is_refused_at_the_start() {
    let world = World::new();
    let vault = spec(&world, json!({"url": "hashivault://evidence"}));
    attempt(&world, &vault).refused_with(&["evidence.kms.url", "VAULT_ADDR"]);
    attempt(world.set("VAULT_ADDR", "http://vault.test"), &vault).refused_with(&["must be https"]);
    attempt(world.set("VAULT_ADDR", "http://127.0.0.1:9"), &vault).refused_with(&["VAULT_TOKEN is not set"]);
    attempt(&world, &merged(vault, json!({"evidence": {"url": "https://plane.test"}})))
        .refused_with(&["evidence.kms: only a store"]);
}

fn with_aws() -> (World, Value) {
    let world = World::new();
    world.moto();
    let key = world.tell_kms("CreateKey", json!({}))["KeyMetadata"].take();
    world.tell_kms("CreateAlias", json!({"AliasName": "alias/evidence", "TargetKeyId": key["KeyId"]}));
    (world, key)
}

#[test]
fn an_aws_key_is_named_by_its_id_alias_or_arn() {
    let (world, key) = with_aws();
    let arn = key["Arn"].as_str().unwrap();
    for (name, region) in
        [(key["KeyId"].as_str().unwrap(), "eu-west-1"), ("alias/evidence", "eu-west-1"), (arn, "us-west-2")]
    {
        world.set("AWS_REGION", region);
        let run = attempt(&world, &spec(&world, json!({"url": format!("awskms:///{name}")}))).ok();
        assert_fetches(&world, &run, &[]);
    }
    world.outside("! grep -r plain-canary store");
    assert_has(&audit(&world), &[&format!("awskms:///{arn}")]);
}

#[test]
fn turning_an_alias_to_another_key_leaves_old_evidence_readable() {
    let (world, _) = with_aws();
    let run = attempt(&world, &spec(&world, json!({"url": "awskms:///alias/evidence"}))).ok();
    let next = world.tell_kms("CreateKey", json!({}))["KeyMetadata"]["KeyId"].take();
    world.tell_kms("UpdateAlias", json!({"AliasName": "alias/evidence", "TargetKeyId": next}));
    assert_fetches(&world, &run, &[]);
}

#[test]
fn a_key_that_aws_lacks_is_named_with_its_region() {
    let (world, _) = with_aws();
    let run = attempt(&world, &spec(&world, json!({"url": "awskms:///alias/mistyped"}))).exits(1);
    assert_has(&run.stderr, &["AWS KMS in eu-west-1", "NotFoundException"]);
    assert_eq!(world.outside("mkdir -p store; find store -type f"), "");
}
