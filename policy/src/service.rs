//! The entries of `environment.services`.

use std::fmt;

use serde::Deserialize;

/// A declared service, such as `postgres:16`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Service(String);

impl Service {
    /// The part before the colon.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(name, _)| name)
    }

    /// The part after the colon.
    pub fn version(&self) -> Option<&str> {
        self.0.split_once(':').map(|(_, version)| version)
    }
}

impl TryFrom<String> for Service {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        let word = |part: &str| {
            !part.is_empty()
                && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "._-".contains(c))
        };
        match entry.splitn(2, ':').all(word) {
            true => Ok(Self(entry)),
            false => Err(format!(
                "{entry:?} is not a service; write a name and a version, such as \"postgres:16\""
            )),
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
