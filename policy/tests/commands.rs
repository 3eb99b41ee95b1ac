//! What a real bash makes of the line that policy gives it for an allowed command.
#![cfg(test)]

use std::path::Path;
use std::process::Command;

use jern_policy::{Document, Kind, Policy, Sources};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn baseline(text: &str) -> Policy {
    let baseline = Document::parse(Kind::Baseline, "baseline.json", text.as_bytes()).unwrap();
    Sources { baseline: Some(baseline), ..Sources::default() }.pin().unwrap()
}

fn narrow() -> Policy {
    baseline(r#"{"shell_allow": ["ls", "printf", "test", "[", "echo", "CI=1 printenv", "command -v"]}"#)
}

/// Runs `line` in a new folder with a few files. Returns its output, and whether it made the file `made`.
fn bash(line: &str) -> (String, bool) {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.py", "b.py", "c d.txt", ".hidden"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    let mut shell = Command::new("bash");
    shell.args(["-c", line]).current_dir(&folder).env_clear();
    shell.envs([("PATH", "/usr/bin:/bin"), ("HOME", "/home/h"), ("WORDS", "x  *.py")]);
    let output = String::from_utf8_lossy(&shell.output().unwrap().stdout).into_owned();
    (output, Path::exists(&folder.path().join("made")))
}

#[test]
fn no_expansion_runs_a_second_command() {
    let commands = [
        r"ls ${v:=$'x[\044(touch made)]'} ${HOME:v:1}",
        r"ls ${v:=$'x[\044(touch made)]'} ${x[v]}",
        r"ls ${v:=$'x[\044(touch made)]'} $[v]",
        r"ls ${v:=$'x[\044(touch made)]'} ${!v}",
        r#"ls ${v:=$'\044(touch made)'} "${v@P}""#,
        "test -v 'x[$''(touch made)]'",
        "[ -v 'x[$''(touch made)]' ]",
        "printf -v 'x[$''(touch made)]' 1",
    ];
    for command in commands {
        assert!(bash(command).1, "bash itself runs nothing more for {command}");
        if let Ok(line) = narrow().shell_line(command) {
            assert!(!bash(&line).1, "{command} became {line}");
        }
    }
}

#[test]
fn a_variable_before_an_allowed_command_is_named_as_the_obstacle() {
    assert!(narrow().command("CI=1 printenv").is_ok());
    assert!(narrow().command("CI=1 ls").unwrap_err().message.contains("setting a variable"));
}

#[test]
fn a_sequence_of_characters_cannot_undo_a_quote() {
    assert_eq!(bash(&narrow().shell_line("echo {Z..a}'$HOME'").unwrap()).0, "{Z..a}$HOME\n");
}

#[test]
fn ordinary_commands_mean_what_they_mean_to_bash() {
    let arguments = [
        r#"'a  b' "c 'd'" e\ f '' "" it\'s "\$1 \a \\ \"" 'print($HOME)'"#,
        "*.py ?.py [!a].py [a-b].* .h* '*.py' \\*.py none* [[:alpha:]].py c\\ *",
        r#"$HOME ${HOME}/x "$WORDS" $WORDS $UNSET "a$" $ ~ ~/a.txt '~'"#,
        "src/{a,b}.rs {1..3} {a..c} '{a,b}' HEAD@{1}..HEAD --format=%h é a#b # a comment's end",
    ];
    let commands = arguments.map(|arguments| format!("printf '[%s]' {arguments}"));
    for command in commands.iter().map(String::as_str).chain(["CI=1 printenv CI", "command -v ls"]) {
        let (expected, _) = bash(command);
        assert!(!expected.is_empty(), "{command}");
        assert_eq!(bash(&narrow().shell_line(command).unwrap()).0, expected);
    }
}

#[test]
fn a_refusal_says_what_is_not_plain() {
    for (command, why) in [("ls ${x[1]}", "$NAME"), ("ls () (ls)", "parenthesis"), ("ls 'a", "not closed")] {
        let denial = narrow().command(command).unwrap_err();
        assert!(denial.message.contains(why), "{denial}");
    }
}

#[test]
fn where_any_command_is_allowed_the_line_is_run_as_it_is() {
    let policy = baseline(r#"{"allow": ["shell"], "shell_allow": ["ls"]}"#);
    assert_eq!(policy.shell_line("ls ${x:-.}").unwrap(), "ls ${x:-.}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_is_allowed_gets_the_arguments_that_bash_would_give(
        arguments in r#"(a|\.py|é|'a \$'|"a'"|\\[ -~]|\$HOME|\$\{HOME\}|"\$WORDS"|[ '"$*?{},~/#=\[\]]){0,10}"#,
    ) {
        // The mark keeps a `$` that ends a list's item from meeting the text after the list.
        let command = format!("printf '[%s]' {}", arguments.replace("$,", "$.,").replace("$}", "$.}"));
        if let Ok(line) = narrow().shell_line(&command) {
            prop_assert_eq!(bash(&line), bash(&command), "{}", line);
        }
    }
}
