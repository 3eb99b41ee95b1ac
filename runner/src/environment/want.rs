//! The version of a tool that a repository asks for.

const LONGEST_WANT: usize = 100;

/// One file's wish for one tool.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Want {
    pub(super) name: &'static str,
    /// A version or a range, as it is written. Without one, any will do.
    pub(super) wanted: Option<String>,
    pub(super) from: String,
}

impl Want {
    pub(super) fn new(name: &'static str, wanted: &str, from: &str) -> Self {
        Self::manager(name, Some(wanted), from)
    }

    /// A package manager that has to be there, pinned or not.
    pub(super) fn manager(name: &'static str, wanted: Option<&str>, from: &str) -> Self {
        let wanted = wanted.map(|text| text.trim().chars().take(LONGEST_WANT).collect());
        Self { name, wanted, from: from.to_owned() }
    }
}
