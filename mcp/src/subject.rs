//! What a call is about: its command, path, address or pattern.
//!
//! Unlike a file's content, a subject is parsed, and is quoted in decisions and messages. So it has a far lower
//! bound than a request has.

use serde_json::Value;

const LONGEST_TOOL_NAME: usize = 200;
/// The kernel's bound on one argument.
const LONGEST_COMMAND: usize = 128 << 10;
/// A regular expression can take ten thousand times its length to compile.
const LONGEST_OTHER: usize = 8 << 10;
/// In all of a call's arguments. To compare or to patch a line takes over a hundred bytes, however short it is.
const MAX_LINES: usize = 400_000;

/// Each argument that can be a subject, with its bound in bytes. A call's subject is the first that it has.
const SUBJECTS: [(&str, usize); 9] = [
    ("command", LONGEST_COMMAND),
    ("path", LONGEST_OTHER),
    ("url", LONGEST_COMMAND),
    ("selector", LONGEST_OTHER),
    ("name", LONGEST_OTHER),
    ("key", LONGEST_OTHER),
    ("pattern", LONGEST_OTHER),
    ("glob", LONGEST_OTHER),
    ("id", LONGEST_OTHER),
];

/// Refuses a call that has a subject beyond its bound, or too many lines.
pub(crate) fn check(input: &Value) -> Result<(), String> {
    for (key, longest) in SUBJECTS {
        if input[key].as_str().is_some_and(|subject| subject.len() > longest) {
            let remedy = if key == "command" { "; write it to a file, and run that" } else { "" };
            return Err(format!("the {key} is longer than {} KiB{remedy}", longest >> 10));
        }
    }
    let texts =
        input.as_object().into_iter().flat_map(|arguments| arguments.values()).filter_map(Value::as_str);
    if texts.map(|text| text.lines().count()).sum::<usize>() > MAX_LINES {
        return Err(format!("the call has more than {MAX_LINES} lines; make so long a file with a command"));
    }
    Ok(())
}

/// The tool's name in policy, with the call's subject.
pub(crate) fn describe(tool: &str, input: &Value) -> String {
    let name = crate::name_in_policy(&tool[..tool.floor_char_boundary(LONGEST_TOOL_NAME)]);
    match SUBJECTS.iter().find_map(|(key, _)| input[key].as_str()) {
        Some(subject) if check(input).is_ok() => format!("{name} {subject}"),
        _ => name,
    }
}
