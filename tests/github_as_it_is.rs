//! Plain tokens, drafts, labels, forks and strangers, against the stand-in for GitHub.

use crate::harness::*;

fn with(spec: Value, github: Value) -> Value {
    merged(spec, json!({"publish": {"github": github}}))
}

fn invalid(errors: Value) -> Value {
    json!([422, {"message": "Validation Failed", "errors": errors}])
}

fn faults(world: &World, faults: Value) {
    world.write("faults.json", faults.to_string());
}

fn delivered(run: &Run, part: &str) -> Value {
    serde_json::from_str::<Value>(&run.file("delivery.json")).unwrap()[part].take()
}

fn statuses(world: &World, run: &Run) -> Vec<Value> {
    world.github_log("POST", &format!("/statuses/{}", run.fact("/published/commit").as_str().unwrap()))
}

#[test]
fn a_token_that_may_not_make_a_check_run_makes_a_status() {
    let world = World::new();
    let spec = world.github();
    assert!(statuses(&world, &world.sh_with(spec.clone(), "touch a").ok()).is_empty());

    for (script, exit, state) in [("touch b", 0, "success"), ("touch c; false", 1, "failure")] {
        faults(&world, json!({"POST check-runs": ["forbid"]}));
        let run = world.sh_with(spec.clone(), script).exits(exit);
        let status = &statuses(&world, &run)[0];
        assert_eq!(
            [&status["context"], &status["state"], &status["target_url"]],
            ["Jern receipt", state, "https://docs.test/run"]
        );
        assert_has(
            status["description"].as_str().unwrap(),
            &[&jern_evidence::sha256(run.file("receipt.json"))],
        );
        assert_eq!(delivered(&run, "check_run")["kind"], "status");
    }
}

#[test]
fn the_check_stays_on_the_receipts_commit_when_the_branch_moves_on() {
    let world = World::new();
    let spec = world.github();
    faults(&world, json!({"POST check-runs": ["forbid"]}));
    world.program(
        "remote.git/hooks/post-receive",
        "git update-ref refs/heads/work $(git -c user.name=t -c user.email=t@t.test commit-tree work^{tree} -p work -m theirs)",
    );
    let run = world.sh_with(spec, "touch a").ok();
    let ours = run.fact("/published/commit");
    assert_eq!(ours, world.outside("git -C remote.git rev-parse work^").trim());
    assert_eq!(&world.github_log("POST", "/check-runs")[0]["head_sha"], ours);
    assert_eq!(statuses(&world, &run).len(), 1);
}

#[test]
fn a_pull_request_is_a_draft_as_the_spec_says() {
    let world = World::new();
    let spec = world.github();
    for (branch, draft, is_draft) in
        [("a", json!(true), true), ("b", json!(false), false), ("c", json!("unless-proven"), true)]
    {
        let spec =
            merged(with(spec.clone(), json!({"draft": draft})), json!({"publish": {"branch": branch}}));
        world.sh_with(spec, "touch b").ok();
        assert_eq!(world.github_log("POST", "/pulls").last().unwrap()["draft"] == true, is_draft, "{draft}");
    }
}

#[test]
fn where_drafts_are_not_offered_an_ordinary_pull_request_says_so() {
    let world = World::new();
    let spec = with(world.github(), json!({"draft": true}));
    let refusal =
        json!([{"code": "custom", "message": "Draft pull requests are not supported in this repository."}]);
    faults(&world, json!({"POST pulls": [invalid(refusal)]}));
    let run = world.sh_with(spec, "touch a").ok();
    let pulls = world.github_log("POST", "/pulls");
    assert_eq!([&pulls[0]["draft"], &pulls[1]["draft"]], [true, false]);
    for text in [pulls[1]["body"].as_str().unwrap(), &run.stderr, &run.file("delivery.json")] {
        assert_has(text, &["offers no drafts"]);
    }
}

#[test]
fn an_open_pull_request_that_cannot_become_a_draft_is_reported() {
    let world = World::new();
    let spec = world.github();
    world.sh_with(spec.clone(), "touch a").ok();
    let run = world.sh_with(with(spec, json!({"draft": true})), "touch b").ok();
    assert_has(&run.stderr, &["was not made a draft"]);
}

#[test]
fn labels_are_added_to_the_pull_request() {
    let world = World::new();
    world.sh_with(with(world.github(), json!({"labels": ["agent", "needs review"]})), "touch a").ok();
    assert_eq!(world.github_log("POST", "/issues/1/labels"), [json!({"labels": ["agent", "needs review"]})]);
}

#[test]
fn labels_that_are_forbidden_leave_the_pull_request_standing() {
    let world = World::new();
    let spec = with(world.github(), json!({"labels": ["agent"]}));
    faults(&world, json!({"POST issues/1/labels": ["forbid"]}));
    let run = world.sh_with(spec, "touch a").ok();
    assert_eq!(delivered(&run, "pull_request")["number"], 1);
    assert_has(&run.stderr, &["labels could not be added"]);
}

#[test]
fn a_pull_request_comes_from_a_fork() {
    let world = World::new();
    let spec = with(world.github(), json!({"head_repository": "me/fork"}));
    let spec = merged(spec, json!({"repo": {"source": "http://127.0.0.1:9200/o/r.git"}}));
    world.outside("git clone -q --bare repo o/r.git; git clone -q --bare repo me/fork.git; git -C o/r.git branch -m trunk");
    world.write("answers.json", json!({"GET /repos/o/r": {"default_branch": "trunk"}}).to_string());
    faults(&world, json!({"POST pulls": [invalid(json!([{"field": "fork_collab", "code": "custom"}]))]}));
    world.sh_with(spec.clone(), "touch a").ok();
    world.sh_with(spec, "touch b").ok();

    assert_eq!(world.outside("git -C me/fork.git ls-tree --name-only work"), "a\na.txt\nb\n");
    assert_eq!(world.outside("git -C o/r.git branch --list work"), "");
    let pulls = world.github_log("POST", "/pulls");
    assert_eq!(
        [&pulls[1]["head"], &pulls[1]["head_repo"], &pulls[1]["base"]],
        ["me:work", "me/fork", "trunk"]
    );
    assert_eq!((pulls.len(), world.github_log("PATCH", "/pulls/1").len()), (2, 1));
}

#[test]
fn another_repositorys_pull_request_is_not_taken_for_ours() {
    let world = World::new();
    let spec = world.github();
    let theirs = json!({"number": 4, "head": {"ref": "work", "repo": {"full_name": "o/fork"}}});
    world.write("answers.json", json!({"GET pulls": [theirs]}).to_string()).sh_with(spec, "touch a").ok();
    assert_eq!((world.github_log("POST", "/pulls").len(), world.github_log("PATCH", "").len()), (1, 0));
}

#[test]
fn an_invalid_pull_request_gives_every_detail() {
    let world = World::new();
    let spec = world.github();
    let errors = json!([{"resource": "PullRequest", "field": "base", "code": "invalid"}, {"code": "custom", "message": "Second"}]);
    faults(&world, json!({"POST pulls": [invalid(errors)]}));
    let run = world.sh_with(spec, "touch a").exits(1);
    assert_has(&run.stderr, &["PullRequest.base: invalid", "Second"]);
}

#[test]
fn a_wrong_setting_is_refused_by_its_key() {
    let world = World::new();
    let spec = world.github();
    for (key, value) in [
        ("draft", json!("maybe")),
        ("labels", json!([""])),
        ("head_repository", json!("fork")),
        ("trusted_authors", json!(["octocat"])),
    ] {
        world.sh_with(with(spec.clone(), json!({key: value})), "true").refused_with(&[key]);
    }
}

/// Reads an issue, a pull request and a check, all of a stranger's, on which a member has commented.
fn read_a_strangers_posts(github: Value) -> Vec<String> {
    let world = World::new();
    let spec = with(world.github(), github);
    let post = json!({"author_association": "NONE", "user": {"login": "odd-login"}, "body": "odd-body", "path": "odd-path"});
    let head = json!({"ref": "odd-branch", "sha": "abc", "repo": {"full_name": "odd/r"}});
    let issue =
        merged(post.clone(), json!({"number": 7, "title": "odd-title", "state": "open", "head": head}));
    let member = json!({"author_association": "MEMBER", "user": {"login": "colleague"}, "body": "Agreed."});
    let comments = json!([post, member, {"body": "odd-unplaced"}]);
    let check = json!({"id": 5, "name": "odd-check", "head_sha": "abc", "conclusion": "failure", "output": {"title": "odd-output"}});
    let answers = json!({
        "GET issues": [issue], "GET issues/7": issue, "GET issues/7/comments": comments,
        "GET pulls": [issue], "GET pulls/7": issue, "GET pulls/7/reviews": comments, "GET pulls/7/comments": comments,
        "GET commits/abc/check-runs": {"check_runs": [check]}, "GET check-runs/5": check,
    });
    let reads = json!([["list_issues", {}], ["read_issue", {"number": 7}], ["read_pull_request", {"number": 7}], ["read_check_log", {"id": 5}]]);
    let run = world.write("answers.json", answers.to_string()).calls(spec, reads).ok();
    assert!(!world.github_log("GET", "/check-runs/5").is_empty());
    run.replied(&["#7", "Agreed.", "Agreed.", "(id 5): failure"])
}

#[test]
fn the_reading_tools_withhold_a_strangers_text() {
    for reply in read_a_strangers_posts(json!({"trusted_authors": ["OWNER", "MEMBER"]})) {
        assert_has(&reply, &["withheld"]);
        assert_lacks(&reply, &["odd-", "xxx"]);
    }
}

#[test]
fn the_reading_tools_pass_on_a_trusted_authors_text() {
    for github in [json!({}), json!({"trusted_authors": ["NONE", "MEMBER"]})] {
        let replies = read_a_strangers_posts(github).concat();
        assert_has(&replies, &["odd-title", "odd-body", "odd-branch", "odd-check", "odd-output", "xxx"]);
    }
}

/// It waits for a minute.
mod slow {
    use super::*;

    #[test]
    fn a_secondary_rate_limit_is_waited_out() {
        let world = World::new();
        let spec = world.github();
        faults(&world, json!({"POST check-runs": ["secondary"]}));
        let run = world.sh_with(spec, "touch a").ok();
        assert_eq!(world.github_log("POST", "/check-runs").len(), 2);
        assert!(statuses(&world, &run).is_empty());
    }
}
