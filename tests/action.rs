//! The GitHub Action and its example workflows: checked by actionlint, and run by act against the stand-in for GitHub.

use std::path::{Path, PathBuf};

use crate::harness::*;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Copies the Action to `action`, and its examples to the workflows of `project`.
fn copy_action(world: &World) {
    world.outside(&format!(
        "mkdir -p action/scripts project/.github/workflows; git init -q project; cd '{}'
         cp -R action.yml action $OLDPWD/action; cp scripts/find-runner $OLDPWD/action/scripts
         cp action/examples/*.yml $OLDPWD/project/.github/workflows",
        root().display()
    ));
}

#[test]
fn actionlint_accepts_the_examples() {
    let world = World::new();
    copy_action(&world);
    // As a local one, the Action is checked too, and the examples' inputs and outputs against it.
    let actionlint = installed("conda/bin/actionlint");
    let lint = format!("cd project; {actionlint} || true");
    world.outside(
        "cp -R action project; sed -i 's,your-org/jern-runner@main,./action,' project/.github/workflows/*",
    );
    assert_eq!(world.outside(&format!("cd project; {actionlint}")), "");
    world.outside("sed -i 's,draft:,daft:,' project/.github/workflows/attempt.yml");
    assert_has(&world.outside(&lint), &["\"daft\" is not defined"]);
}

#[test]
fn no_script_of_the_action_holds_an_expression() {
    let action = std::fs::read_to_string(root().join("action.yml")).unwrap();
    let scripts: Vec<_> = action.lines().filter(|line| line.trim_start().starts_with("run:")).collect();
    assert_eq!(scripts.len(), 2);
    assert_lacks(&scripts.concat(), &["${{", "|", ">"]);
}

/// Each runs act several times.
mod slow {
    use super::*;

    const HOSTILE: &str = "Fix $(touch pwned) `touch pwned` \"; touch pwned; '";
    /// Stands in for the agent. It fixes the code and adds a test, unless its task says otherwise.
    const AGENT: &str = r#"printf %s "$JERN_TASK" > task.txt; echo '::set-output name=pull-request::666'
        jern-runner call read_file '{"path": "a.txt"}'
        case $JERN_TASK in Idle*) ;; Fail*) exit 1 ;; *) echo two > a.txt; echo 'grep -q two a.txt' > tests/test_two.sh ;; esac"#;
    const UPLOAD: &str = "name: upload\ninputs: {name: {}, path: {}}\nruns:\n  using: composite\n  steps:\n  - shell: bash\n    \
        run: cd \"$FROM\" && python3 -m zipfile -c \"$WORLD/artifact.zip\" * && echo \"$NAME\" > \"$WORLD/artifact-name\"\n    \
        env: {NAME: '${{ inputs.name }}', FROM: '${{ inputs.path }}'}\n";

    fn world() -> World {
        let world = World::new();
        world.write("repo/tests/test_one.sh", "test -f a.txt\n");
        world.baseline(json!({"policy": {"allow": ["pack:edit"], "edits_within": ["."]}, "test_command": "for test in tests/*.sh; do sh $test || exit; done"}));
        world.github();
        copy_action(&world);
        world
            .write("one-token", "")
            .write("upload/action.yml", UPLOAD)
            .program("bin/claude", AGENT)
            .program("bin/npm", "");
        world.outside(
            "mkdir o; mv remote.git o/r.git; git -C project commit -q --allow-empty -m start
             sed -i 's,^\\( *\\)agent: claude,&\\n\\1gateway-url: http://127.0.0.1:9,' project/.github/workflows/attempt.yml
             for name in ours other; do
               openssl genpkey -algorithm ed25519 -out $name.pem; openssl pkey -in $name.pem -pubout -out $name.pub
             done",
        );
        world
    }

    /// Runs an example. All that act printed is the result's `stdout`.
    fn act(world: &World, example: &str, event: &str, payload: Value, public_key: &str) -> Run {
        world.write("event.json", payload.to_string());
        let mut act = world.command(&installed("conda/bin/act"));
        act.args([
            event,
            "--directory=project",
            "--platform=ubuntu-latest=-self-hosted",
            "--no-cache-server",
        ]);
        act.arg("--container-daemon-socket=-")
            .env("DOCKER_HOST", format!("unix://{}", world.at("no-docker")));
        act.arg(format!("--workflows=.github/workflows/{example}.yml"))
            .arg(format!("--eventpath={}", world.at("event.json")));
        act.arg(format!("--local-repository=your-org/jern-runner@main={}", world.at("action")));
        act.arg(format!("--local-repository=actions/upload-artifact@v4={}", world.at("upload")));
        for variable in [
            "GITHUB_SERVER_URL=http://127.0.0.1:9200",
            "GITHUB_API_URL=http://127.0.0.1:9200/api/v3",
            "GITHUB_REPOSITORY=o/r",
            "GITHUB_REF=refs/heads/main",
            &format!("JERN_RUNNER={}", world.binary()),
            &format!("WORLD={}", world.at("")),
        ] {
            act.args(["--env", variable]);
        }
        act.args(["--secret=GITHUB_TOKEN=push-canary-1", "--secret=ANTHROPIC_API_KEY=model-canary"]);
        act.arg(format!("--secret=JERN_RECEIPT_KEY={}", world.outside("cat ours.pem")));
        act.arg(format!("--var=JERN_RECEIPT_PUBLIC_KEY={}", world.outside(&format!("cat {public_key}"))));
        world.launch(act.env("ACT_DISABLE_VERSION_CHECK", "1"), "act").wait()
    }

    fn dispatch(world: &World, task: &str) -> Run {
        act(world, "attempt", "workflow_dispatch", json!({"inputs": {"task": task}}), "ours.pub")
    }

    fn label_issue(world: &World, association: &str) -> Run {
        let issue = json!({"number": 7, "title": HOSTILE, "body": "${{ secrets.GITHUB_TOKEN }}", "author_association": association});
        world.write("answers.json", json!({"GET issues/7": issue}).to_string());
        act(
            world,
            "attempt",
            "issues",
            json!({"action": "labeled", "label": {"name": "agent"}, "issue": issue}),
            "ours.pub",
        )
    }

    fn published(world: &World) -> String {
        world.outside("git -C o/r.git rev-parse --branches=jern").trim().to_owned()
    }

    fn gate(world: &World, commit: &str, public_key: &str) -> Run {
        let artifacts = json!({"artifacts": [{"id": 3, "expired": false}]});
        world.write("answers.json", json!({"GET actions/artifacts": artifacts}).to_string());
        let pull = json!({"head": {"ref": "jern/run", "sha": commit}, "base": {"ref": "main"}});
        act(world, "gate", "pull_request", json!({"action": "opened", "pull_request": pull}), public_key)
    }

    #[test]
    fn a_task_becomes_a_pull_request_with_its_receipt_and_evidence() {
        let world = world();
        let run = dispatch(&world, HOSTILE).ok();
        assert_has(
            &run.stdout,
            &["Outcome success, verdict proven, pull request 1", "Summary", "Receipt digest"],
        );
        let commit = published(&world);
        assert_eq!(
            world.outside(&format!("git -C o/r.git show {commit}:task.txt; find . -name pwned")),
            HOSTILE
        );
        assert_eq!(world.outside("cat artifact-name"), format!("jern-evidence-{commit}\n"));
        assert_eq!(world.github_log("POST", "/pulls")[0].get("draft"), None);
        assert_eq!(world.github_log("POST", "/check-runs")[0]["head_sha"], commit);
    }

    #[test]
    fn an_issues_text_is_the_task_word_for_word() {
        let world = world();
        label_issue(&world, "MEMBER").ok();
        assert_eq!(
            world.outside(&format!("git -C o/r.git show {}:task.txt; find . -name pwned", published(&world))),
            format!("{HOSTILE}\n\nThis is issue 7.\n\n${{{{ secrets.GITHUB_TOKEN }}}}")
        );
    }

    #[test]
    fn a_strangers_issue_is_no_task() {
        let world = world();
        assert_has(&label_issue(&world, "NONE").exits(1).stdout, &["not among trusted-authors"]);
        assert_eq!(published(&world), "");
    }

    #[test]
    fn a_failed_attempt_keeps_its_evidence() {
        let world = world();
        assert_has(&dispatch(&world, "Fail").exits(1).stdout, &["Outcome failure"]);
        assert_has(&world.outside("python3 -m zipfile -l artifact.zip"), &["receipt.json", "trace.jsonl"]);
    }

    #[test]
    fn the_gate_passes_only_the_commit_that_our_key_vouches_for() {
        let world = world();
        dispatch(&world, "Fix it").ok();
        let commit = published(&world);
        assert_has(&gate(&world, &commit, "ours.pub").ok().stdout, &["its verdict is **proven**"]);
        assert_has(
            &gate(&world, &commit, "other.pub").exits(1).stdout,
            &["another key", "no receipt passes"],
        );
        let later = world.outside(&format!(
            "git clone -q o/r.git theirs; cd theirs; git checkout -q {commit}; touch more; git add more; git commit -qm more
             git push -q origin HEAD:refs/heads/later; git rev-parse HEAD"
        ));
        assert_has(&gate(&world, later.trim(), "ours.pub").exits(1).stdout, &["it also changes more"]);
    }

    #[test]
    fn the_gate_holds_back_a_change_that_is_not_proven() {
        let world = world();
        assert_has(&dispatch(&world, "Idle").ok().stdout, &["verdict passing"]);
        assert_eq!(world.github_log("POST", "/pulls")[0]["draft"], true);
        assert_has(
            &gate(&world, &published(&world), "ours.pub").exits(1).stdout,
            &["the verdict is passing", "no receipt passes"],
        );
    }
}
