//! What a composed policy allows and refuses.
#![cfg(test)]

use jern_policy::{
    BROWSER_TOOLS, Document, Host, HostError, HostPattern, Kind, Policy, RepoPath, Sources, Totals,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn document(kind: Kind, path: &str, text: &str) -> Option<Document> {
    Some(Document::parse(kind, path, text.as_bytes()).unwrap())
}

fn baseline(text: &str) -> Policy {
    Sources { baseline: document(Kind::Baseline, "base", text), ..Sources::default() }.pin().unwrap()
}

fn edits(policy: &Policy, path: &str) -> bool {
    policy.path(&RepoPath::new(path).unwrap()).is_ok()
}

fn reaches(policy: &Policy, host: &str, port: u16) -> bool {
    policy.host(&host.parse().unwrap(), port).is_ok()
}

#[test]
fn only_the_default_packs_need_no_grant() {
    let policy = baseline("{}");
    for tool in ["read_file", "list_dir", "grep", "run_tests", "git_diff", "policy_check", "memory_read"] {
        assert!(policy.tool(tool).is_ok(), "{tool}");
    }
    for tool in ["shell", "edit_file", "write_file", "apply_patch", "fetch_page", "browser_open", "other"] {
        assert!(policy.tool(tool).is_err(), "{tool}");
    }
}

#[test]
fn deny_wins_over_every_kind_of_grant() {
    let policy = baseline(
        r#"{"allow": ["pack:edit", "mcp__jern__browser_*"], "shell_allow": ["ls"], "memory": "deny",
            "deny": ["write_file", "mcp__jern__browser_eval*", "pack:git", "shell"]}"#,
    );
    assert!(policy.tool("edit_file").is_ok() && policy.tool("browser_open").is_ok());
    for tool in
        ["write_file", "mcp__jern__write_file", "browser_evaluate", "git_diff", "shell", "memory_write"]
    {
        assert!(policy.tool(tool).is_err(), "{tool}");
    }
    assert!(policy.command("ls").is_err());
}

#[test]
fn a_tool_is_granted_with_another() {
    let grants = |text| baseline(text).tool_with("move_file", "apply_patch").is_ok();
    assert!(grants(r#"{"allow": ["pack:edit"]}"#));
    assert!(grants(r#"{"allow": ["move_file"]}"#));
    assert!(!grants(r#"{"allow": ["write_file"]}"#));
}

#[test]
fn a_tool_that_is_granted_with_another_is_refused_if_either_is_denied() {
    let grants = |denied| {
        let policy = baseline(&format!(r#"{{"allow": ["*"], "deny": ["{denied}"]}}"#));
        policy.tool_with("new_tool", "apply_patch").is_ok()
    };
    assert!(grants("write_file"));
    for denied in ["new_tool", "mcp__jern__new_tool", "apply_patch", "pack:edit"] {
        assert!(!grants(denied), "{denied}");
    }
}

#[test]
fn shell_allow_matches_whole_words() {
    let policy = baseline(r#"{"shell_allow": ["python3", "git status"]}"#);
    assert!(policy.tool("shell").is_ok());
    for command in ["python3", "python3 -c 'print($HOME)'", "git status -s"] {
        assert!(policy.command(command).is_ok(), "{command}");
    }
    for command in ["python3.11", " python3", "git", "git stash", "python3\t-V"] {
        assert!(policy.command(command).is_err(), "{command}");
    }
}

#[test]
fn an_operator_needs_the_whole_shell_tool() {
    let policy = baseline(r#"{"shell_allow": ["python3"]}"#);
    assert!(policy.command("python3 'ab'").is_ok());
    for operator in [";", "&", "|", "`", "$(", ">", "<", "\n"] {
        assert!(policy.command(&format!("python3 'a{operator}b'")).is_err(), "{operator}");
    }
    assert!(baseline(r#"{"allow": ["shell"]}"#).command("a && b | c").is_ok());
}

#[test]
fn paths_match_by_whole_segments() {
    for entry in ["src", "src/", "./src/", "lib/../src"] {
        let policy = baseline(&format!(r#"{{"edits_within": ["{entry}", "README.md"]}}"#));
        assert!(edits(&policy, "src/a/b.py") && edits(&policy, "README.md"));
        assert!(!edits(&policy, "src2/a") && !edits(&policy, "src/../x") && !edits(&policy, "README.md.bak"));
    }
    assert!(edits(&baseline(r#"{"edits_within": ["."]}"#), "any/thing"));
}

#[test]
fn only_stars_make_a_glob() {
    let policy =
        baseline(r#"{"protected_paths": ["*.lock", "**/*.pem", "app/[id]/*.ts", "p/*/db/", "{a,b}?*"]}"#);
    for path in ["Cargo.lock", "a.pem", "x/y/a.pem", "app/[id]/page.ts", "p/one/db/1.sql", "{a,b}?x"] {
        assert!(!edits(&policy, path), "{path}");
    }
    for path in ["sub/Cargo.lock", "app/i/page.ts", "p/one/two/db/1.sql", "axx"] {
        assert!(edits(&policy, path), "{path}");
    }
}

#[test]
fn policy_files_are_protected_even_under_open() {
    let open = Sources::default().pin().unwrap();
    for path in [".jern/baseline.json", ".jern", "jern.json", ".JERN/baseline.json"] {
        assert!(!edits(&open, path), "{path}");
    }
    assert!(edits(&open, "docs/jern.json") && open.protected_paths().is_empty());
}

#[test]
fn only_a_change_over_a_limit_is_denied() {
    let policy = baseline(r#"{"max_files_edited": 2, "max_lines_changed": 10}"#);
    assert!(policy.totals(Totals { files: 2, lines: 10 }).is_ok());
    let denial = policy.totals(Totals { files: 2, lines: 11 }).unwrap_err();
    assert_eq!(denial.message, "a change of 11 lines exceeds max_lines_changed (10) in base");
    assert!(policy.totals(Totals { files: 3, lines: 0 }).is_err());
}

#[test]
fn a_host_matches_by_its_normalised_name_on_its_port() {
    let policy = baseline(
        r#"{"environment": {"network_allow": ["Docs.Test.", "*.cdn.test", "db.test:5432", "bücher.test"]}}"#,
    );
    for (host, port) in [("DOCS.test.", 443), ("docs.test", 80), ("a.b.cdn.test", 443), ("db.test", 5432)] {
        assert!(reaches(&policy, host, port), "{host}:{port}");
    }
    assert!(reaches(&policy, "xn--bcher-kva.test", 443));
    for (host, port) in
        [("docs.test", 22), ("a.docs.test", 80), ("cdn.test", 80), ("xcdn.test", 80), ("db.test", 443)]
    {
        assert!(!reaches(&policy, host, port), "{host}:{port}");
    }
    assert!(policy.host(&"cdn.test".parse().unwrap(), 443).unwrap_err().message.contains("not the apex"));
}

#[test]
fn an_address_in_any_spelling_is_no_host() {
    for text in [
        "127.0.0.1",
        "127.1",
        "2130706433",
        "0x7f000001",
        "0X7F.1",
        "0177.0.0.1.",
        "[::1]",
        "::1",
        "１２７.０.０.１",
    ] {
        assert_eq!(text.parse::<Host>(), Err(HostError::Address), "{text}");
    }
    for text in ["", ".", "a..test", "a.test..", "a b.test", "a.test\0.b", "a@b.test", "a%2eb"] {
        assert_eq!(text.parse::<Host>(), Err(HostError::Malformed), "{text}");
    }
}

#[test]
fn open_allows_all_but_the_browser() {
    let open = Sources::default().pin().unwrap();
    assert!(
        open.command("a | b").is_ok() && open.tool("write_file").is_ok() && open.tool("fetch_page").is_ok()
    );
    assert!(reaches(&open, "any.test", 443) && !reaches(&open, "any.test", 22));
    assert!(BROWSER_TOOLS.iter().all(|tool| open.tool(tool).is_err()));
}

#[test]
fn the_browser_switch_makes_another_policy() {
    let open = Sources::default().pin().unwrap();
    let switched = Sources { browser: true, ..Sources::default() }.pin().unwrap();
    assert!(BROWSER_TOOLS.iter().all(|tool| switched.tool(tool).is_ok()));
    assert_ne!(open.pinned().digest, switched.pinned().digest);
}

#[test]
fn the_browser_switch_is_refused_beside_a_baseline() {
    let sources =
        Sources { baseline: document(Kind::Baseline, "base", "{}"), browser: true, ..Sources::default() };
    assert!(sources.pin().unwrap_err().to_string().contains("add \"mcp__jern__browser_*\""));
}

#[test]
fn a_source_that_is_not_pinned_can_only_restrict() {
    let policy = Sources {
        operator: document(Kind::Baseline, "op", r#"{"allow": ["pack:edit"], "edits_within": ["src", "web"], "max_files_edited": 9}"#),
        baseline: document(
            Kind::Baseline,
            "base",
            r#"{"allow": ["shell"], "deny": ["write_file"], "max_files_edited": 3, "test_command": "base test",
                "environment": {"network_allow": ["docs.test"]}}"#,
        ),
        jern_json: document(
            Kind::JernJson,
            "jern.json",
            r#"{"policy": {"edits_within": ["src/a", "docs"], "protected_paths": ["src/a/x"]}, "test_command": "no"}"#,
        ),
        ..Sources::default()
    }
    .pin()
    .unwrap();
    assert!(policy.tool("edit_file").is_ok() && policy.tool("write_file").is_err());
    assert!(policy.tool("shell").is_err() && !reaches(&policy, "docs.test", 443));
    assert!(edits(&policy, "src/a/y"));
    assert!(["src/b", "web/a", "docs/a", "src/a/x"].iter().all(|path| !edits(&policy, path)));
    assert_eq!((policy.max_files(), policy.test_command()), (Some(3), Some("base test")));
    let limit = policy.rules().into_iter().find(|rule| rule.key == "max_files_edited").unwrap();
    assert_eq!(limit.source, "base");
}

#[test]
fn jern_json_grants_only_what_the_trusted_hash_covers() {
    let text = r#"{"policy": {"shell_allow": ["make"]}, "environment": {"network_allow": ["docs.test"]}}"#;
    let file = document(Kind::JernJson, "jern.json", text).unwrap();
    let trusting =
        |trust| Sources { jern_json: Some(file.clone()), trust, ..Sources::default() }.pin().unwrap();
    let grants = |policy: &Policy| (policy.command("make").is_ok(), reaches(policy, "docs.test", 443));

    let untrusted = trusting(vec![]);
    assert_eq!(grants(&untrusted), (false, false));
    assert!(untrusted.warnings().any(|warning| warning.contains(&file.digest.to_string())));
    let by_digest = trusting(vec![file.digest]);
    assert_eq!(grants(&by_digest), (true, false));
    assert!(by_digest.warnings().any(|warning| warning.contains(&file.file_sha256.to_string())));
    let by_hash = trusting(vec![file.file_sha256]);
    assert_eq!((grants(&by_hash), by_hash.warnings().count()), ((true, true), 0));
}

fn jern_json(text: &str) -> Policy {
    Sources { jern_json: document(Kind::JernJson, "jern.json", text), ..Sources::default() }.pin().unwrap()
}

#[test]
fn the_limits_are_given_as_written() {
    let policy = baseline(r#"{"max_lines_changed": 7, "protected_paths": ["docs/"]}"#);
    assert_eq!(policy.max_lines(), Some(7));
    assert_eq!(policy.protected_paths(), ["docs/"]);
}

#[test]
fn rules_show_their_entries_as_written() {
    let policy = baseline(
        r#"{"policy": {"deny": ["pack:git", "a*"], "shell_allow": ["ls -l"], "edits_within": ["src/"]},
            "environment": {"network_allow": ["*.a.test", "b.test:81"]}}"#,
    );
    let own = policy.rules().into_iter().filter(|rule| rule.source == "base");
    let entries: Vec<_> = own.flat_map(|rule| rule.entries).collect();
    assert_eq!(entries, ["pack:git", "a*", "ls -l", "src/", "*.a.test", "b.test:81"]);
}

#[test]
fn only_a_declared_service_is_found() {
    let policy = baseline(r#"{"environment": {"services": ["postgres:16", "redis:7"]}}"#);
    for name in ["redis", "redis:7"] {
        assert_eq!(policy.service(name).unwrap().to_string(), "redis:7");
    }
    assert!(policy.service("redis:6").unwrap_err().message.ends_with("Declared: postgres:16, redis:7"));
}

#[test]
fn no_entry_may_name_the_loopback() {
    assert!(HostPattern::try_from("a.localhost.test".to_owned()).is_ok());
    for entry in ["localhost", "a.localhost", "*.localhost"] {
        assert!(HostPattern::try_from(entry.to_owned()).unwrap_err().contains("loopback"), "{entry}");
    }
}

#[test]
fn a_host_name_has_at_most_253_bytes() {
    let name = |bytes: usize| format!("{}{}", "a.".repeat(125), "a".repeat(bytes - 250)).parse::<Host>();
    assert!(name(253).is_ok());
    assert_eq!(name(254), Err(HostError::Malformed));
}

#[test]
fn only_an_exact_entry_gives_its_host() {
    let host = |entry: &str| HostPattern::try_from(entry.to_owned()).unwrap().host().map(Host::to_string);
    assert_eq!(host("A.test:81").as_deref(), Some("a.test"));
    assert_eq!(host("*.a.test"), None);
}

#[test]
fn only_the_apex_of_a_wildcard_is_told_that_it_is_not_covered() {
    let policy = baseline(r#"{"environment": {"network_allow": ["*.a.test"]}}"#);
    let refusal = |host: &str| policy.host(&host.parse().unwrap(), 443).unwrap_err().message;
    assert!(refusal("a.test").contains("not the apex"));
    assert!(!refusal("b.test").contains("apex"));
}

#[test]
fn a_child_lies_in_its_folder() {
    assert_eq!(RepoPath::default().child(b"a").child(b"b").as_bytes(), b"a/b");
}

#[test]
fn a_trusted_jern_json_grants_beside_a_baseline() {
    let grants = |is_trusted: bool| {
        let jern_json = document(Kind::JernJson, "jern.json", r#"{"allow": ["shell"]}"#);
        let trust = if is_trusted { vec![jern_json.as_ref().unwrap().digest] } else { Vec::new() };
        let baseline = document(Kind::Baseline, "base", "{}");
        Sources { baseline, jern_json, trust, ..Sources::default() }.pin().unwrap().tool("shell").is_ok()
    };
    assert!(grants(true));
    assert!(!grants(false));
}

#[test]
fn each_kind_of_untrusted_grant_gets_a_warning() {
    assert_eq!(jern_json(r#"{"deny": ["grep"]}"#).warnings().count(), 0);
    for grant in [
        r#"{"allow": ["shell"]}"#,
        r#"{"shell_allow": ["ls"]}"#,
        r#"{"memory": "allow"}"#,
        r#"{"environment": {"network_allow": ["a.test"]}}"#,
        r#"{"environment": {"services": ["redis:7"]}}"#,
    ] {
        assert_eq!(jern_json(grant).warnings().count(), 1, "{grant}");
    }
}

#[test]
fn an_untrusted_jern_json_still_denies_memory() {
    assert!(jern_json("{}").tool("memory_write").is_ok());
    assert!(jern_json(r#"{"memory": "deny"}"#).tool("memory_write").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_host_has_one_spelling(text in "[a-cA-Cé0-2x._-]{0,12}") {
        if let Ok(host) = text.parse::<Host>() {
            prop_assert_eq!(host.as_str().parse(), Ok(host.clone()));
            prop_assert_eq!(text.to_uppercase().parse(), Ok(host));
        }
    }

    #[test]
    fn a_repo_path_never_keeps_a_dot_segment(text in "[a./]{0,12}") {
        if let Ok(path) = RepoPath::new(&text) {
            prop_assert!(path.segments().all(|segment| segment != b"." && segment != b".."));
            prop_assert_eq!(RepoPath::new(path.as_bytes()), Ok(path));
        }
    }
}
