//! A command under `shell_allow`. The line that is run for it holds nothing that a shell would evaluate.
#![no_main]

use std::sync::LazyLock;

use jern_policy::{Document, Kind, Policy, Sources};
use regex::Regex;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let text = br#"{"shell_allow": ["ls", "cd", "CI=1 make"]}"#;
    let baseline = Document::parse(Kind::Baseline, "baseline.json", text).unwrap();
    Sources { baseline: Some(baseline), ..Sources::default() }.pin().unwrap()
});

/// Quoted text, an escaped character, a plain variable, a sequence of one kind, or a character of a file's pattern.
static INERT: LazyLock<Regex> = LazyLock::new(|| {
    let variable = r"\$\{[A-Za-z_][A-Za-z0-9_]*\}";
    let sequence = r"\{(\d*\.\.\d*|[a-z]*\.\.[a-z]*|[A-Z]*\.\.[A-Z]*)\}";
    let piece =
        format!(r#"'[^']*'|\\[!-~]|{variable}|"{variable}"|{sequence}|[-A-Za-z0-9 *?\[\]!^{{}},~/_=:+@%]"#);
    Regex::new(&format!("^(exec ls|cd|exec env CI=1 make)( ({piece})*)?$")).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    for command in [text.to_string(), format!("ls {text}")] {
        if let Ok(line) = POLICY.shell_line(&command) {
            assert!(INERT.is_match(&line), "{line}");
        }
    }
});
