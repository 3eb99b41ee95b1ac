//! Reading policy files: the forms that are accepted, their digests, and the messages for the rest.
#![cfg(test)]

use jern_policy::{Document, Kind, Sources};

fn parse(bytes: impl AsRef<[u8]>) -> Result<Document, String> {
    Document::parse(Kind::Baseline, "b.json", bytes.as_ref()).map_err(|error| error.to_string())
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    parse(bytes).unwrap().digest.to_string()
}

const NARROW: &str = "ed89fc887bd812e054979adc3bb5e0cd92d8c743cfe72f1c65663fb0bc707ef2";

#[test]
fn digests_equal_jerns_published_values() {
    let full = r#"{"shell_allow": ["python3"], "edits_within": ["src/", "tests/"], "deny": ["mcp__*"]}"#;
    assert_eq!(digest(full), "1215f92c83157c4908cc6141ef68daa9a28e0c0567c41877b8fbdb27ab4fc4f2");
    assert_eq!(digest(r#"{"edits_within":["src/","tests/"]}"#), NARROW);
}

#[test]
fn the_digest_ignores_what_is_absent_empty_or_outside_the_policy() {
    let wrapped = r#"{"//": "a", "//": "b", "budget": {}, "test_command": "make",
        "environment": {"network_allow": ["docs.test"], "later": 1},
        "policy": {"//": "c", "allow": [], "deny": null, "memory": null, "edits_within": ["src/", "tests/"]}}"#;
    assert_eq!(digest(wrapped), NARROW);
    assert_ne!(digest(r#"{"edits_within":["tests/","src/"]}"#), NARROW);
    assert_ne!(digest(r#"{"edits_within":["src","tests"]}"#), NARROW);
}

#[test]
fn a_file_saved_on_windows_reads_as_the_clean_one() {
    let text = "\u{feff}{\r\n  \"edits_within\": [\"src/\", \"tests/\"]\r\n}\r\n";
    assert_eq!(digest(text), NARROW);
    assert_eq!(digest(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), NARROW);
    assert_eq!(digest(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()), NARROW);
}

#[test]
fn each_fault_is_named_with_its_place() {
    let cases = [
        ("", "the file is empty"),
        ("[]", "expected an object, found a list"),
        ("{\n\"deny\": [],\n\"deny\": []}", "line 3, column 6: duplicate key \"deny\""),
        ("{\"deny\": [\"a\",]}", "trailing comma"),
        ("{\"deny\": [\"a\"]", "closing bracket or quote is missing"),
        ("{\n// note\n}", "line 2, column 1: key must be a string; JSON has no comments"),
        ("{“deny”: []}", "plain double quotes"),
        (r#"{"policy": {"alow": []}}"#, "policy: unknown key \"alow\"; did you mean \"allow\"?"),
        (r#"{"policy": {"alow": null}}"#, "unknown key \"alow\""),
        (r#"{"edit_within": ["src"]}"#, "did you mean \"edits_within\"?"),
        (r#"{"deny": ["a"], "colour": 1}"#, "unknown key \"colour\""),
        (r#"{"polcy": {"deny": ["shell"]}}"#, "did you mean \"policy\"?"),
        (r#"{"policy": []}"#, "policy: wrong type: expected an object, found a list"),
        (r#"{"policy": {"network_allow": []}}"#, "belongs in the top-level \"environment\""),
        (r#"{"policy": {"allow": "shell"}}"#, "policy.allow: wrong type: expected a list"),
        (r#"{"allow": ["shell", ""]}"#, "allow[1]: an empty string"),
        (r#"{"allow": ["pack:edits"]}"#, "did you mean \"pack:edit\"?"),
        (r#"{"deny": ["mcp__*__open"]}"#, "could match nothing"),
        (r#"{"deny": ["browser_open"]}"#, "did you mean \"mcp__jern__browser_open\"?"),
        (r#"{"deny": ["browser_*"]}"#, "did you mean \"mcp__jern__browser_*\"?"),
        (r#"{"deny": ["browser*"]}"#, "did you mean \"mcp__jern__browser*\"?"),
        (r#"{"deny": ["fetch_*"]}"#, "did you mean \"mcp__jern__fetch_*\"?"),
        (r#"{"deny": ["mcp__jern__shell"]}"#, "did you mean \"shell\"?"),
        (r#"{"shell_allow": ["make && make test"]}"#, "could match nothing"),
        (r#"{"edits_within": ["/src"]}"#, "absolute"),
        (r#"{"protected_paths": ["../x"]}"#, "leads out"),
        (r#"{"protected_paths": ["db\\migrations"]}"#, "separated by `/`"),
        (r#"{"max_files_edited": 0}"#, "max_files_edited: expected an integer from 1"),
        (r#"{"max_files_edited": 1.5}"#, "expected an integer from 1"),
        (r#"{"max_lines_changed": "200"}"#, "found the string \"200\""),
        (r#"{"memory": "alow"}"#, "did you mean \"allow\"?"),
        (r#"{"test_command": ["make"]}"#, "test_command: wrong type"),
        (r#"{"environment": {"network_allow": ["https://docs.test/api"]}}"#, "did you mean \"docs.test\"?"),
        (r#"{"environment": {"network_allow": ["192.0.2.1"]}}"#, "IP address"),
        (r#"{"environment": {"network_allow": ["intranet"]}}"#, "needs a dot"),
        (r#"{"environment": {"network_allow": ["a.test:0"]}}"#, "a port is a number"),
        (r#"{"environment": {"network_allow": ["a*.test"]}}"#, "whole first label"),
        (r#"{"environment": {"network_allow": ["*"]}}"#, "for profiles only"),
        (r#"{"environment": {"services": ["Postgres 16"]}}"#, "environment.services[0]"),
    ];
    for (text, expected) in cases {
        let message = parse(text).unwrap_err();
        assert!(message.starts_with("b.json: ") && message.contains(expected), "{text}\n{message}");
    }
}

#[test]
fn text_in_another_encoding_is_refused_by_line() {
    assert!(parse(b"{\n\"deny\": [\"caf\xe9\"]}").unwrap_err().contains("line 2: this is not UTF-8"));
    assert!(parse(b"{\0}\0").unwrap_err().contains("byte-order mark"));
}

#[test]
fn size_is_bounded() {
    let padded = |size: usize| format!("{{}}{}", " ".repeat(size - 2));
    assert!(parse(padded(1024 * 1024)).is_ok());
    assert!(parse(padded(1024 * 1024 + 1)).unwrap_err().contains("1 MiB"));
}

#[test]
fn depth_is_bounded() {
    assert!(parse("[".repeat(100_000)).unwrap_err().contains("recursion limit"));
}

#[test]
fn an_old_baseline_loads_without_a_warning() {
    let old =
        r#"{"policy": {"allow": ["edit_symbol", "mcp__jern__package_info"]}, "services": ["postgres:16"]}"#;
    let policy = Sources { baseline: parse(old).ok(), ..Sources::default() }.pin().unwrap();
    assert_eq!(policy.service("postgres").unwrap().version(), Some("16"));
    assert_eq!(policy.warnings().count(), 0);
}

#[test]
fn what_is_tolerated_but_hardly_meant_gets_a_warning() {
    let text =
        r#"{"policy": {"deny": ["shel"]}, "protected_paths": ["a"], "environment": {"network_alow": []}}"#;
    let policy = Sources { baseline: parse(text).ok(), ..Sources::default() }.pin().unwrap();
    let warnings = policy.warnings().cloned().collect::<Vec<_>>().join("\n");
    for expected in ["did you mean \"shell\"", "move it into \"policy\"", "did you mean \"network_allow\""] {
        assert!(warnings.contains(expected), "{warnings}");
    }
}
