//! Choosing one version of one tool: the machine's if it will do, else a registry's, else the nearest.

use nodejs_semver::Range;

use super::machine::{self, Installed};
use super::tool::{Source, Tool};
use crate::environment::shell::{quote, quote_all};
use crate::environment::text::slug;
use crate::environment::want::Want;
use crate::operator::find_program;

/// Within the home: where `helpers/setup.sh` puts each tool that it gets.
pub(super) const GOT: &str = ".local/share/jern-runner";

#[derive(Clone)]
pub(super) struct Choice {
    pub(super) tool: &'static Tool,
    /// The weightiest first.
    pub(super) wants: Vec<Want>,
    /// The machine's copy. Beside `get`, it is what runs if that fails.
    pub(super) installed: Option<Installed>,
    pub(super) get: Option<Get>,
}

/// A version for setup to get.
#[derive(Clone)]
pub(super) struct Get {
    /// Within [`GOT`].
    pub(super) folder: String,
    pub(super) step: String,
    pub(super) major: Option<u64>,
}

impl Choice {
    pub(super) async fn make(tool: &'static Tool, wants: Vec<Want>, may_get: bool) -> Self {
        let default = machine::default(tool).await;
        let meets = |copy: &Installed, wants: &[Want]| {
            wants.iter().all(|want| want.is_met_by(tool, &copy.version, &copy.label))
        };
        if default.as_ref().is_some_and(|copy| meets(copy, &wants)) {
            return Self { tool, wants, installed: default, get: None };
        }

        // The series nearest to the default is the likeliest to have ready-built packages.
        let mut copies = machine::others(tool).await;
        copies.extend(default.clone());
        let series = |copy: &Installed| {
            copy.version.major() * 1000 + copy.version.minor() * u64::from(tool.significant_parts > 1)
        };
        let aim = default.as_ref().map_or(u64::MAX, series);
        copies.sort_by_key(|copy| (series(copy).abs_diff(aim), std::cmp::Reverse(copy.version.clone())));
        let best = |wants: &[Want]| copies.iter().find(|copy| meets(copy, wants)).cloned();

        let weightiest = &wants[..wants.len().min(1)];
        if let Some(copy) = best(&wants) {
            return Self { tool, wants, installed: Some(copy), get: None };
        }
        if let Some(get) = Get::of(tool, &wants).filter(|_| may_get) {
            return Self { tool, wants, installed: default, get: Some(get) };
        }
        let loosened: Vec<_> = weightiest.iter().map(|want| want.loosened(tool)).collect();
        let installed = best(weightiest).or_else(|| best(&loosened)).or(default);
        Self { tool, wants, installed, get: None }
    }
}

impl Get {
    fn of(tool: &Tool, wants: &[Want]) -> Option<Self> {
        let (function, packages, major) = match tool.source {
            Source::Npm(majors) if find_program("npm").is_some() => {
                let (packages, major) = from_npm(tool, wants, majors);
                ("get_from_npm", packages, major)
            }
            Source::PyPi if find_program("python3").is_some() => {
                ("get_from_pypi", from_pypi(tool, wants), None)
            }
            _ => return None,
        };
        let first = packages.first()?;
        let folder = slug(first);
        let failure = format!("setup could not get {first}");
        let step = format!(
            "{function} {folder} {} {} || warn {}",
            tool.program(),
            quote_all(&packages),
            quote(&failure)
        );
        Some(Self { folder, step, major })
    }
}

/// What is wanted and then, should the registry lack that, the newest of its major version.
fn from_npm(tool: &Tool, wants: &[Want], majors: &[u64]) -> (Vec<String>, Option<u64>) {
    let narrow = |range: Range, other: Range| range.intersect(&other).unwrap_or(range);
    let range = wants.iter().filter_map(Want::range).reduce(narrow).unwrap_or_else(Range::any);
    let within = |major: &u64| range.intersect(&Range::parse(major.to_string()).ok()?);
    let range = majors.iter().find_map(within).unwrap_or(range);
    let major = range.min_version().map(|version| version.major());
    let package = tool.npm_package(major);
    let mut packages = vec![format!("{package}@{range}")];
    if let Some(major) = major {
        let whole_series = Range::parse(major.to_string()).is_ok_and(|series| range.allows_all(&series));
        if whole_series {
            packages.clear();
        }
        packages.push(format!("{package}@{major}"));
    }
    (packages, major)
}

/// What is wanted and then, should the registry lack that, the newest.
fn from_pypi(tool: &Tool, wants: &[Want]) -> Vec<String> {
    let package = tool.name;
    let requirement = |want: &Want| match want.specifiers(tool) {
        Some(specifiers) => Some(format!("{package}{specifiers}")),
        None => {
            let version = want
                .wanted
                .as_deref()
                .filter(|text| text.starts_with(|letter: char| letter.is_ascii_digit()))?;
            Some(format!("{package}=={version}.*"))
        }
    };
    wants.iter().find_map(requirement).into_iter().chain([package.to_owned()]).collect()
}
