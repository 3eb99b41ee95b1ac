//! A profile in AWS's shared `config` and `credentials` files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use super::variable;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// One profile's settings, from both files.
pub(super) struct Profile(BTreeMap<String, String>);

impl Profile {
    /// Fails if neither file has it.
    pub(super) fn read(name: &str) -> io::Result<Self> {
        let config = file("AWS_CONFIG_FILE", "config");
        let credentials = file("AWS_SHARED_CREDENTIALS_FILE", "credentials");
        let in_config = |section: &str| match section.split_once(char::is_whitespace) {
            Some(("profile", rest)) => rest.trim().trim_matches('"') == name,
            _ => section == "default" && name == "default",
        };
        let found = [
            settings(&text_of(&config)?, in_config),
            settings(&text_of(&credentials)?, |section| section == name),
        ];
        if found.iter().all(Option::is_none) {
            let why = format!("it is in neither {} nor {}", config.display(), credentials.display());
            return Err(io::Error::other(why));
        }
        Ok(Self(found.into_iter().flatten().flatten().collect()))
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }
}

fn file(override_name: &str, name: &str) -> PathBuf {
    let path = variable(override_name).unwrap_or_else(|| format!("~/.aws/{name}"));
    match path.strip_prefix("~/").zip(variable("HOME")) {
        Some((rest, home)) => PathBuf::from(home).join(rest),
        None => path.into(),
    }
}

fn text_of(file: &PathBuf) -> io::Result<String> {
    let mut text = String::new();
    match File::open(file).and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text)) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(io::Error::other(format!("cannot read {}: {cause}", file.display())))
        }
        _ => Ok(text),
    }
}

/// The settings of the sections that are wanted, if there is one. Those nested under another are left out.
fn settings(text: &str, is_wanted: impl Fn(&str) -> bool) -> Option<Vec<(String, String)>> {
    let mut found: Option<Vec<_>> = None;
    let mut is_inside = false;
    let mut last_indent = usize::MAX;
    for line in text.lines() {
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        if let Some((section, _)) = content.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_inside = is_wanted(section.trim());
            last_indent = usize::MAX;
            if is_inside {
                found.get_or_insert_default();
            }
        } else if is_inside
            && indent <= last_indent
            && !content.starts_with(['#', ';'])
            && let Some((key, value)) = content.split_once('=')
        {
            last_indent = indent;
            found.get_or_insert_default().push((key.trim().to_lowercase(), value.trim().to_owned()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sections_own_settings_are_read() {
        let text =
            "[a]\nx = 1\n[ b ] ; note\r\n # y = 0\n Key= v=w \n s3 =\n   region = nested\n z=2\n[c]\nx = 3\n";
        let pairs =
            [("key", "v=w"), ("s3", ""), ("z", "2")].map(|(key, value)| (key.to_owned(), value.to_owned()));
        assert_eq!(settings(text, |section| section == "b").unwrap(), pairs);
        assert_eq!(settings(text, |section| section == "d"), None);
    }
}
