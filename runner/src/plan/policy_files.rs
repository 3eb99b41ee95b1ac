//! Gathering the files that policy is pinned from.

use std::path::Path;

use jern_policy::{BASELINE_PATH, Digest, Document, JERN_JSON_PATH, Kind, Policy, Rule, Sources, json};
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::spec;
use crate::support::read_bounded;

/// How many of a folder's names are searched for one that was meant.
const MAX_NAMES: usize = 2000;

/// The bytes as they were at the start. Nothing is read again later, when an agent could have written it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PolicyFiles {
    operator: Option<Named>,
    baseline: Option<Vec<u8>>,
    jern_json: Option<Vec<u8>>,
    trust: Vec<Digest>,
    browser: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Named {
    Open,
    Profile(String, Vec<u8>),
    Baseline(String, Vec<u8>),
}

impl PolicyFiles {
    /// Reads what the operator named. That much can be checked before a repository is fetched.
    pub(crate) fn of_operator(policy: &spec::Policy) -> Result<Self, Fault> {
        let operator = match (&policy.baseline, &policy.profile) {
            (Some(file), _) => Some(Named::Baseline(file.display().to_string(), read_bounded(file)?)),
            (_, Some(name)) if name == Path::new(Document::OPEN) => Some(Named::Open),
            (_, Some(name)) if !name.exists() => {
                return Err(Fault::bad(format!(
                    "there is no profile {}; give `open`, or the path of a profile's file",
                    name.display()
                )));
            }
            (_, Some(file)) => Some(Named::Profile(file.display().to_string(), read_bounded(file)?)),
            (None, None) => None,
        };
        let files =
            Self { operator, trust: policy.trust.clone(), browser: policy.browser, ..Self::default() };
        files.pin()?;
        Ok(files)
    }

    /// Adds the repository's own two, from the root of its starting tree.
    pub(crate) fn with_repository(self, root: &Path) -> Result<Self, Fault> {
        let read =
            |path| jern_worktree::read_plain_file(root, path, json::MAX_BYTES as u64).map_err(Fault::bad);
        Ok(Self { baseline: read(BASELINE_PATH)?, jern_json: read(JERN_JSON_PATH)?, ..self })
    }

    pub(crate) fn pin(&self) -> Result<Policy, Fault> {
        let operator = self.operator.as_ref().map(|named| match named {
            Named::Open => Document::open(),
            Named::Profile(path, bytes) => Document::parse(Kind::Profile, path, bytes),
            Named::Baseline(path, bytes) => Document::parse(Kind::Baseline, path, bytes),
        });
        let parse = |kind, path, bytes: &Option<Vec<u8>>| {
            bytes.as_ref().map(|bytes| Document::parse(kind, path, bytes)).transpose()
        };
        let sources = Sources {
            operator: operator.transpose()?,
            baseline: parse(Kind::Baseline, BASELINE_PATH, &self.baseline)?,
            jern_json: parse(Kind::JernJson, JERN_JSON_PATH, &self.jern_json)?,
            trust: self.trust.clone(),
            browser: self.browser,
        };
        sources.pin().map_err(Fault::bad)
    }
}

/// The policy's own warnings, and one for each path in it that is missing beneath `root` beside one of nearly that name.
pub(crate) fn policy_warnings(policy: &Policy, root: &Path) -> Vec<String> {
    let mut warnings: Vec<_> = policy.warnings().cloned().collect();
    let labels: Vec<_> = policy.sources().map(Document::label).collect();
    let is_of_paths = |rule: &Rule| ["edits_within", "protected_paths"].contains(&rule.key);
    for Rule { key, entries, source } in policy.rules().into_iter().filter(is_of_paths) {
        let near = entries.iter().filter(|_| labels.contains(&source));
        warnings.extend(near.filter_map(|entry| {
            let meant = nearest_path(root, entry)?;
            Some(format!("{source}: {key}: nothing is called {entry:?}; did you mean {meant:?}?"))
        }));
    }
    warnings
}

/// `entry` with its first missing segment mended, if that is close to a name which is there.
fn nearest_path(root: &Path, entry: &str) -> Option<String> {
    let (mut segments, mut folder) = (entry.split('/').collect::<Vec<_>>(), root.to_owned());
    let missing = segments.iter().take_while(|segment| !segment.contains('*')).position(|segment| {
        folder.push(segment);
        !folder.symlink_metadata().is_ok_and(|about| about.is_dir())
    })?;
    let beside = std::fs::read_dir(folder.parent()?).ok().filter(|_| folder.symlink_metadata().is_err())?;
    let names: Vec<_> =
        beside.take(MAX_NAMES).filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    segments[missing] = json::closest(segments[missing], names.iter().map(String::as_str))?;
    Some(segments.join("/"))
}
