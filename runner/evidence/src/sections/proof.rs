//! What the checks show about the change: the verdict, and the tests and criteria behind it.

use super::*;

/// What the checks show about a change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Proof {
    /// What it comes to.
    pub verdict: Verdict,
    /// Null if no test command ran.
    pub tests: Option<TestsProof>,
    /// One for each acceptance criterion that ran.
    pub criteria: Vec<CriterionProof>,
    /// What the runs do not show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// What a proof comes to. It is the first of these that applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// No check ran.
    #[default]
    Unchecked,
    /// A check fails on the published tree.
    Failing,
    /// All passes, but a test of the starting tree is gone, newly skipped, or fails in its starting form.
    TestsChanged,
    /// A test or criterion fails without the change, and passes with it.
    Proven,
    /// All passes, and nothing shows what the change does.
    Passing,
}

/// How one run of a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RunResult {
    /// It passed.
    Passed,
    /// It did not.
    Failed,
}

/// The runs of the test command, and what became of each test. A run that was not needed is null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TestsProof {
    /// A shell command.
    pub command: String,
    /// Whether the runner chose it, for want of a `test_command`.
    pub inferred: bool,
    /// On the starting tree.
    pub before: Option<RunResult>,
    /// On the published tree.
    pub after: Option<RunResult>,
    /// With the attempt's test files over the starting code.
    pub new_on_old: Option<RunResult>,
    /// With the starting test files over the published code.
    pub old_on_new: Option<RunResult>,
    /// The tests that fail without the change, and pass with it.
    pub fixed: Vec<String>,
    /// Those that fail with the change, and did not before it.
    pub broken: Vec<String>,
    /// Those that fail before and after.
    pub still_failing: Vec<String>,
    /// Those of the starting tree that no longer run.
    pub removed: Vec<String>,
    /// Those of the starting tree that are newly skipped.
    pub skipped: Vec<String>,
    /// Those that pass, but whose starting form fails on the published code.
    pub changed: Vec<String>,
    /// Those that both passed and failed on one tree. They prove nothing.
    pub flaky: Vec<String>,
    /// How many names each list lacks, if it was too long.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_off: BTreeMap<String, u64>,
    /// The changed files that hold tests or their settings.
    pub files: Vec<String>,
    /// The test runners whose results were read. With none, only exit statuses were compared.
    pub runners: Vec<String>,
    /// Whether the tests fail without the change and pass with it, every time that they ran.
    pub proves: bool,
    /// How many more times both of those runs were made, to rule out chance.
    pub repeats: u64,
}

/// One acceptance criterion, before and after the change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CriterionProof {
    /// What the spec calls it.
    pub name: String,
    /// On the starting tree.
    pub before: Option<RunResult>,
    /// On the published tree.
    pub after: Option<RunResult>,
    /// The share of pixels in which its two screenshots differ. Null unless there are two.
    pub pixels_changed: Option<f64>,
    /// Whether it fails without the change and passes with it, every time that it ran.
    pub proves: bool,
    /// Its pictures.
    pub pictures: CriterionPictures,
}

/// The files of the evidence that show one criterion. One that could not be made is null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CriterionPictures {
    /// The page on the starting tree.
    pub before: Option<String>,
    /// The page on the published tree.
    pub after: Option<String>,
    /// Where those two differ.
    pub difference: Option<String>,
    /// The picture that `looks_like` names.
    pub reference: Option<String>,
    /// Where the published page differs from that.
    pub reference_difference: Option<String>,
}

/// One list of tests, as a reader is shown it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TestList<'a> {
    /// Its key in the receipt.
    pub key: &'static str,
    /// What is true of each test in it.
    pub heading: &'static str,
    /// The names that the receipt keeps.
    pub names: &'a [String],
    /// How many tests it has in all.
    pub count: u64,
}

impl Verdict {
    /// Its name in the receipt.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unchecked => "unchecked",
            Self::Failing => "failing",
            Self::TestsChanged => "tests_changed",
            Self::Proven => "proven",
            Self::Passing => "passing",
        }
    }

    /// Whether it is as good as `required`. `proven` also meets `passing`.
    pub fn meets(self, required: Self) -> bool {
        self == required || (self, required) == (Self::Proven, Self::Passing)
    }

    /// Its name at the start of a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Unchecked => "Unchecked",
            Self::Failing => "Failing",
            Self::TestsChanged => "Tests changed",
            Self::Proven => "Proven",
            Self::Passing => "Passing",
        }
    }
}

impl RunResult {
    /// That of a run that has passed, or has not.
    pub fn of(has_passed: bool) -> Self {
        if has_passed { Self::Passed } else { Self::Failed }
    }

    /// Its name in the receipt.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
        }
    }
}

impl TestsProof {
    /// Its lists that are not empty, with what a reviewer must not miss first.
    pub fn lists(&self) -> Vec<TestList<'_>> {
        let lists = [
            ("broken", "Broken by the change", &self.broken),
            ("still_failing", "Still failing", &self.still_failing),
            ("changed", "Changed, and failing in the starting form", &self.changed),
            ("removed", "Gone", &self.removed),
            ("skipped", "Newly skipped", &self.skipped),
            ("fixed", "Failing without the change, and passing with it", &self.fixed),
            ("flaky", "Passing and failing by chance", &self.flaky),
        ];
        let list = |(key, heading, names): (&'static str, &'static str, _)| {
            let names: &[String] = Vec::as_slice(names);
            let count = self.left_off.get(key).unwrap_or(&0).saturating_add(names.len() as u64);
            TestList { key, heading, names, count }
        };
        lists.into_iter().map(list).filter(|list| list.count > 0).collect()
    }

    /// Each of the four runs that has a result, with what it ran on.
    pub fn runs(&self) -> Vec<(&'static str, RunResult)> {
        let runs = [
            ("the starting tree", self.before),
            ("the published tree", self.after),
            ("the new tests over the starting code", self.new_on_old),
            ("the starting tests over the new code", self.old_on_new),
        ];
        runs.into_iter().filter_map(|(tree, result)| Some((tree, result?))).collect()
    }

    fn count(&self, key: &str) -> u64 {
        self.lists().iter().find(|list| list.key == key).map_or(0, |list| list.count)
    }
}

impl Proof {
    /// Why the verdict is what it is, as the rest of a sentence that begins with the verdict.
    pub fn reason(&self) -> String {
        match self.verdict {
            Verdict::Unchecked => "no check ran".to_owned(),
            Verdict::Passing => "every check passes, and none shows what the change does".to_owned(),
            Verdict::TestsChanged => format!("every check passes, but {}", self.changes_of_tests()),
            Verdict::Failing => {
                let tests = self.tests.as_ref().filter(|tests| tests.after == Some(RunResult::Failed));
                let count =
                    tests.map(|tests| tests.count("broken").saturating_add(tests.count("still_failing")));
                let (subject, is_one) = self.subject(count, |each| each.after == Some(RunResult::Failed));
                format!("{subject} {} with the change", if is_one { "fails" } else { "fail" })
            }
            Verdict::Proven => {
                let count =
                    self.tests.as_ref().filter(|tests| tests.proves).map(|tests| tests.count("fixed"));
                match self.subject(count, |each| each.proves) {
                    (subject, true) => format!("{subject} fails without the change, and passes with it"),
                    (subject, false) => format!("{subject} fail without the change, and pass with it"),
                }
            }
        }
    }

    /// So many tests, and the criteria that `picks` chooses, in words. Also returns whether that is one thing.
    fn subject(&self, tests: Option<u64>, picks: impl Fn(&CriterionProof) -> bool) -> (String, bool) {
        let criteria: Vec<_> = self.criteria.iter().filter(|each| picks(each)).collect();
        let mut parts = Vec::from_iter(tests.map(|count| match count {
            0 => "the test command".to_owned(),
            count => plural(count, "test"),
        }));
        match criteria[..] {
            [] => {}
            [only] => parts.push(format!("the criterion “{}”", item(&only.name))),
            _ => parts.push(format!("{} criteria", criteria.len())),
        }
        (parts.join(" and "), parts.len() == 1 && tests.unwrap_or(0) <= 1 && criteria.len() <= 1)
    }

    fn changes_of_tests(&self) -> String {
        let Some(tests) = &self.tests else { return String::new() };
        let kinds = [
            ("removed", "is gone", "are gone"),
            ("skipped", "is newly skipped", "are newly skipped"),
            ("changed", "fails in its starting form", "fail in their starting form"),
        ];
        let worded = kinds.into_iter().filter_map(|(key, one, many)| match tests.count(key) {
            0 => None,
            1 => Some(format!("1 test {one}")),
            count => Some(format!("{count} tests {many}")),
        });
        let parts: Vec<_> = worded.collect();
        if parts.is_empty() {
            "the tests fail in their starting form".to_owned()
        } else {
            parts.join(", and ")
        }
    }
}

#[derive(Default)]
pub(super) struct ProofSection;

impl Section for ProofSection {
    fn add_detail(&mut self, receipt: &mut Receipt, detail: &Detail) {
        if let Detail::Proof { proof } = detail {
            receipt.later_mut().proof = Some((**proof).clone());
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let Some(proof) = receipt.proof() else { return Vec::new() };
        let verdict = format!("{}: {}", proof.verdict.as_str(), proof.reason());
        let mut rows =
            vec![("Verdict", clauses([Some(verdict)].into_iter().chain(note_clauses(&proof.notes))))];
        if let Some(tests) = &proof.tests {
            let lists = tests.lists().into_iter().map(|list| {
                let names = listed_of(list.names.iter().map(|name| item(name)), list.count)?;
                Some(format!("{}: {names}", list.key.replace('_', " ")))
            });
            let runs =
                tests.runs().into_iter().map(|(tree, result)| format!("{} on {tree}", result.as_str()));
            let runs = Some(runs.collect::<Vec<_>>().join(", "));
            let files = labelled("test files changed", tests.files.iter().map(|file| item(file)));
            rows.push(("Tests", clauses(lists.chain([runs, files]))));
        }
        if !proof.criteria.is_empty() {
            rows.push(("Criteria", clauses(proof.criteria.iter().map(|each| Some(each.summary())))));
        }
        rows
    }
}

impl CriterionProof {
    fn summary(&self) -> String {
        let results = [(self.before, "before"), (self.after, "after")];
        let results =
            results.into_iter().filter_map(|(result, when)| Some(format!("{} {when}", result?.as_str())));
        let parts: Vec<_> = results.chain(self.pixels_in_words()).collect();
        format!("{}: {}", item(&self.name), parts.join(", "))
    }

    /// As in `1.20% of pixels changed`.
    pub fn pixels_in_words(&self) -> Option<String> {
        self.pixels_changed.map(|share| match share {
            0.0 => "no pixel changed".to_owned(),
            ..0.0001 => "under 0.01% of pixels changed".to_owned(),
            _ => format!("{:.2}% of pixels changed", share * 100.0),
        })
    }
}
