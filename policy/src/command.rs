//! The entries of `shell_allow`.

use std::fmt;

use serde::Deserialize;

use crate::line;

/// Jern's rule: a command that holds one of these matches no entry, even if it is quoted.
const OPERATORS: [&str; 8] = [";", "&", "|", "`", "$(", ">", "<", "\n"];

/// The first operator in `command` that keeps `shell_allow` from matching it.
pub(crate) fn operator_in(command: &str) -> Option<&'static str> {
    OPERATORS.into_iter().find(|operator| command.contains(operator))
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct CommandPrefix(String);

impl CommandPrefix {
    pub(crate) fn matches(&self, command: &str) -> bool {
        command.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
            && operator_in(command).is_none()
            && line::rewrite(command).is_ok()
    }
}

impl TryFrom<String> for CommandPrefix {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        if entry.trim().is_empty() {
            return Err("an empty string is not a command".to_owned());
        }
        match operator_in(&entry) {
            Some(operator) => Err(format!(
                "{entry:?} could match nothing: shell_allow never matches a command that holds {operator:?}; \
                 list each command alone, or put \"shell\" in allow"
            )),
            None => Ok(Self(entry)),
        }
    }
}

impl fmt::Display for CommandPrefix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
