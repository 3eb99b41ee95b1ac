//! The versions that a repository asks for, and whether a version is one of them.

use std::str::FromStr;

use nodejs_semver::{Range, Version};
use serde_json::Value;

use super::tool::{Source, Tool};
use crate::environment::files::Folder;
use crate::environment::want::Want;
use crate::fault::Fault;

const MISE_FILES: [&str; 5] =
    ["mise.toml", ".mise.toml", ".config/mise.toml", ".mise/config.toml", ".config/mise/config.toml"];
/// Node.js's long-term releases, which are its even ones from 4.
const LTS_NAMES: [&str; 11] = [
    "argon", "boron", "carbon", "dubnium", "erbium", "fermium", "gallium", "hydrogen", "iron", "jod",
    "krypton",
];

impl Want {
    /// The wish as npm would write it. `None` for one such as `latest` or `system`, which any version meets.
    pub(super) fn range(&self) -> Option<Range> {
        let text = self.wanted.as_deref()?.to_ascii_lowercase();
        if let Some(index) = LTS_NAMES.iter().position(|name| text.strip_prefix("lts/") == Some(name)) {
            return Range::parse((4 + 2 * index).to_string()).ok();
        }
        // As in `temurin-21.0.1+12` or `pypy3.10`.
        let bare = text.trim_start_matches(|letter: char| letter.is_ascii_alphabetic() || letter == '-');
        let bare = match self.name {
            "java" => bare.trim_start_matches("1.").split(|letter: char| !letter.is_ascii_digit()).next()?,
            "rust" if !text.starts_with(|letter: char| letter.is_ascii_digit() || letter == '>') => {
                return None;
            }
            _ => bare,
        };
        Range::parse(bare.replace(',', " "))
            .ok()
            .filter(|_| bare.contains(|letter: char| letter.is_ascii_digit()))
    }

    /// The wish in Python's notation, if it is written so.
    pub(super) fn specifiers(&self, tool: &Tool) -> Option<pep440_rs::VersionSpecifiers> {
        let text = self.wanted.as_deref().filter(|_| tool.name == "python" || tool.source == Source::PyPi)?;
        pep440_rs::VersionSpecifiers::from_str(text).ok()
    }

    /// `label` is all that is known of that copy of the tool. It tells one of Rust's channels.
    pub(super) fn is_met_by(&self, tool: &Tool, version: &Version, label: &str) -> bool {
        if let Some(channel) = self.channel() {
            return label.contains(channel);
        }
        match self.specifiers(tool) {
            Some(specifiers) => specifiers.contains(&pep440_rs::Version::new([
                version.major(),
                version.minor(),
                version.patch(),
            ])),
            None => self.range().is_none_or(|range| range.satisfies(version)),
        }
    }

    fn channel(&self) -> Option<&str> {
        self.wanted
            .as_deref()
            .filter(|text| self.name == "rust" && (text.starts_with("nightly") || text.starts_with("beta")))
    }

    /// The next best thing to an exact version: any of the same series.
    pub(super) fn loosened(&self, tool: &Tool) -> Self {
        let series = |version: Version| {
            [version.major(), version.minor()].map(|part| part.to_string())[..tool.significant_parts]
                .join(".")
        };
        let wanted = match self.channel() {
            Some(channel) => channel.split('-').next().map(str::to_owned),
            None => self.range().and_then(|range| range.min_version()).map(series),
        };
        Self { wanted, ..self.clone() }
    }
}

/// The version that the nearest version file at or above `folder` pins. The error names a file that cannot be read.
pub(super) fn pinned(tool: &Tool, folder: &Folder) -> Result<Option<Want>, Fault> {
    for folder in folder.ancestors() {
        let mut found = Vec::new();
        for file in tool.pin_files {
            found.push((*file, lines(&folder.text(file)?).next().map(str::to_owned)));
        }
        if tool.name == "rust" {
            for file in ["rust-toolchain", "rust-toolchain.toml"] {
                found.push((file, rust_channel(&folder, file)?));
            }
        }
        for file in MISE_FILES {
            let tools = &folder.data(file)?["tools"];
            found.push((file, tool.names().find_map(|name| mise_version(&tools[name]))));
        }
        let listed = folder.text(".tool-versions")?;
        let version_on = |line: &str| {
            let mut words = line.split_whitespace();
            let name = words.next()?;
            words.next().filter(|_| tool.names().any(|known| known == name)).map(str::to_owned)
        };
        found.push((".tool-versions", lines(&listed).find_map(version_on)));
        if let Some((file, version)) = found.into_iter().find_map(|(file, version)| Some((file, version?))) {
            return Ok(Some(Want::new(tool.name, &version, &folder.shown(file))));
        }
    }
    Ok(None)
}

/// Without comments, and without the empty ones.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).filter(|line| !line.is_empty())
}

fn rust_channel(folder: &Folder, file: &str) -> Result<Option<String>, Fault> {
    let text = folder.text(file)?;
    if file.ends_with(".toml") || text.contains("[toolchain]") {
        return Ok(folder.data(file)?["toolchain"]["channel"].as_str().map(str::to_owned));
    }
    Ok(lines(&text).next().map(str::to_owned))
}

/// A version, a table with one, or a list of either.
fn mise_version(entry: &Value) -> Option<String> {
    match entry {
        Value::String(version) => Some(version.clone()),
        Value::Array(versions) => mise_version(versions.first()?),
        Value::Object(table) => mise_version(table.get("version")?),
        _ => None,
    }
}
