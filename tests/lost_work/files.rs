//! Files that are large, ignored, locked, linked or secret.

use super::*;

#[test]
fn tracked_files_do_not_count_as_new() {
    let world = World::new();
    // Git reads and packs one of them, and gets the others' entries by hand.
    world.outside(
        "cd repo; git init -q; zeros=$(head -c 50M /dev/zero | git hash-object -w --stdin)
         for i in $(seq 0 20); do git update-index --add --cacheinfo 100644,$zeros,asset$i.bin; done
         git commit -qm start",
    );
    let run = world.sh_with(at_main(), "touch asset*; echo 1 >new.txt").ok();
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["new.txt"], vec![]));
    assert_has(&run.file("changes.patch"), &["+++ b/new.txt"]);
}

#[test]
fn a_folder_that_is_moved_is_published_as_renames() {
    let world = World::new();
    world.outside("cd repo; mkdir old; for i in $(seq 300); do echo $i >old/$i; done");
    let run = world.commit().sh("mv old new; echo more >>new/7").ok();
    assert_eq!(run.paths("left_out"), [""; 0]);
    let applied =
        "cd repo; git apply ../out0/changes.patch; test ! -e old; ls new | wc -l; cat new/7 new/300";
    assert_eq!(world.outside(applied), "300\n7\nmore\n300\n");
}

#[test]
fn a_patch_that_deletes_a_link_spares_its_target() {
    let world = World::new();
    world
        .write("repo/AGENTS.md", "rules\n")
        .outside("mkdir repo/docs; ln -s ../AGENTS.md repo/docs/CLAUDE.md");
    let patch = "--- a/docs/CLAUDE.md\n+++ /dev/null\n@@ -1 +0,0 @@\n-rules\n";
    let run =
        world.calls(json!({}), json!([["apply_patch", {"path": "docs/CLAUDE.md", "patch": patch}]])).ok();
    run.replied(&["Changed docs/CLAUDE.md"]);
    assert_eq!(run.paths("changed"), ["docs/CLAUDE.md"]);
}

#[test]
fn a_protected_link_is_not_deleted_by_a_patch() {
    let world = World::new();
    world
        .baseline(json!({"allow": ["apply_patch"], "protected_paths": ["locked"]}))
        .outside("cd repo; ln -s a.txt locked; ln -s a.txt free");
    let patch = "--- a/x\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n";
    let delete = |path| json!(["apply_patch", {"path": path, "patch": patch}]);
    let run = world.calls(json!({}), json!([delete("locked"), delete("free")])).ok();
    run.replied(&["ERROR protected", "Changed free"]);
    assert_eq!(run.paths("changed"), ["free"]);
}

#[test]
fn the_reply_to_an_edit_says_that_git_ignores_the_file() {
    let world = World::new();
    world.write("repo/.gitignore", "build/\n");
    let write = |path| json!(["write_file", {"path": path, "content": "x\n"}]);
    let run = world.calls(json!({}), json!([write("tools/build/run.py"), write("tools/run.py")])).ok();
    let replies = run.replied(&["git ignores", "Changed tools/run.py"]);
    assert_lacks(&replies[1], &["ignores"]);
}

#[test]
fn the_receipt_names_what_was_written_where_git_ignores_it() {
    let world = World::new();
    world.write("repo/.gitignore", "build/\n*.log\n");
    let setup = json!({"environment": {"setup": "mkdir build; touch build/by-setup setup.log"}});
    let script =
        "mkdir -p tools/build many/build; touch tools/build/run.py build/mine x.log many/build/{1..30}";
    let run = world.sh_with(setup, script).ok();
    assert_eq!(
        run.fact("/files/ignored"),
        &json!(["build/mine", "many/build/", "tools/build/run.py", "x.log"])
    );
    assert_has(&run.file("receipt.md"), &["ignored by git, and not saved"]);
}

#[test]
fn a_file_that_the_agent_stops_ignoring_is_left_out_by_name() {
    let world = World::new();
    let script = "echo '!schema.json' >>.gitignore; echo {} >schema.json";
    let run = world.write("repo/.gitignore", "*.json\n").sh(script).ok();
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec![".gitignore"], vec!["schema.json"]));
    assert_has(&run.file("left-out.patch"), &["+{}"]);
}

#[test]
fn a_removed_submodule_is_left_out_by_name() {
    let world = World::new();
    world.commit().outside(
        "cd repo; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),third_party/zlib
         git commit -qm submodule",
    );
    assert_eq!(world.sh_with(at_main(), "rm -r third_party").ok().paths("left_out"), ["third_party/zlib"]);
}

#[test]
fn a_repository_made_in_a_tracked_folder_is_left_out_by_name() {
    let world = World::new();
    let run = world.write("repo/src/b", "").sh("git init -q src; echo 1 >src/b").ok();
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["src/b"], vec!["src/.git"]));
}

#[test]
fn work_that_the_agent_made_unreadable_is_saved() {
    World::as_each_user(|world| {
        let script = "mkdir -p docs/deep; echo hello >docs/deep/new.md; echo 2 >>a.txt
            chmod 200 a.txt; chmod 000 docs/deep/new.md docs/deep docs .";
        let run = world.sh(script).ok();
        assert_eq!(run.paths("changed"), ["a.txt", "docs/deep/new.md"]);
        assert_has(&run.file("changes.patch"), &["+hello", "+2"]);
        assert!(world.scratch_is_empty());
    });
}

#[test]
fn the_patch_of_a_folder_within_a_repository_applies_anywhere_in_it() {
    let world = World::new();
    world.write("repo/services/api/app.py", "1\n").commit();
    world.sh_with(json!({"repo": {"source": "repo/services/api"}}), "echo 2 >>app.py; echo 1 >new.py").ok();
    for folder in ["repo", "repo/services/api"] {
        let script = format!(
            "git -C {folder} apply \"$PWD/out0/changes.patch\"; cd repo; git status -s; git reset -q --hard; git clean -qf"
        );
        assert_eq!(world.outside(&script), " M services/api/app.py\n?? services/api/new.py\n");
    }
}

#[test]
fn a_secret_of_several_lines_leaves_a_patch_that_applies() {
    let world = World::new();
    world
        .write("repo/config.yml", "name: x\n")
        .commit()
        .set("CREDS", "user=deploy-bot\npassword=hunter2hunter2");
    let script = r#"echo "$CREDS" >>config.yml; echo "$CREDS" | sed 's/$/\r/' >dos.txt; echo 2 >>a.txt"#;
    let run = world.sh_with(json!({"secrets": {"CREDS": {"env": "CREDS"}}}), script).ok();
    assert_eq!(run.paths("left_out"), ["config.yml", "dos.txt"]);
    assert_lacks(&world.outside("cat out0/*.*"), &["deploy-bot", "hunter2"]);
    let applied =
        "cd repo; git apply ../out0/changes.patch; git apply ../out0/left-out.patch; cat config.yml";
    assert_eq!(world.outside(applied), "name: x\n[secret:CREDS]\n");
}

#[test]
fn no_attribute_hides_an_edits_lines_from_the_limit() {
    for attribute in ["-diff", "binary"] {
        let world = World::new();
        world
            .write("repo/src/.gitattributes", format!("* {attribute}\n"))
            .baseline(json!({"allow": ["write_file"], "max_lines_changed": 3}));
        let write = |lines| json!(["write_file", {"path": "src/big.py", "content": "x\n".repeat(lines)}]);
        world.calls(json!({}), json!([write(5), write(3)])).ok().replied(&["ERROR 5 lines", "Changed"]);
    }
}

#[test]
fn no_attribute_hides_a_commands_lines_from_the_limit() {
    let world = World::new();
    world.write("repo/src/.gitattributes", "* -diff\n").baseline(json!({"max_lines_changed": 3})).commit();
    for spec in [json!({}), at_main()] {
        assert_has(world.sh_with(spec.clone(), "seq 5 >src/big.py").exits(1).reason(), &["5 lines"]);
        assert_has(&world.sh_with(spec, "seq 3 >src/big.py").ok().file("changes.patch"), &["+3\n"]);
    }
}
