//! Writing shell commands.

use std::borrow::Cow;

/// One word for the shell, whatever it holds.
pub(super) fn quote(text: &str) -> Cow<'_, str> {
    // Only a NUL cannot be quoted, and no file or package has one in its name.
    shlex::try_quote(text).unwrap_or(Cow::Borrowed("''"))
}

pub(super) fn quote_all(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref()).into_owned()).collect::<Vec<_>>().join(" ")
}

/// `command`, run in another folder.
pub(super) fn within(folder: &str, command: &str) -> String {
    match folder {
        "." | "" => command.to_owned(),
        _ if command.is_empty() => String::new(),
        _ if folder.starts_with('-') => within(&format!("./{folder}"), command),
        _ => format!("(cd {} && {command})", quote(folder)),
    }
}

/// `command`, whose failure ends the output with `why`. The receipt quotes that end.
pub(super) fn or_fail(command: &str, why: &str) -> String {
    format!("{{ {command} || fail {}; }}", quote(why))
}
