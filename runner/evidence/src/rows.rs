//! The receipt in words: the rows that the terminal, Markdown and the report all show.

use std::collections::BTreeMap;

use crate::receipt::Traffic;
use crate::{CacheUse, Outcome, Receipt, VerificationStatus};

/// A list names this many, and no item or reason is longer than this. So the rows have a bounded size.
const MAX_LISTED: usize = 12;
const LONGEST_ITEM: usize = 160;
const LONGEST_REASON: usize = 600;

impl Receipt {
    /// Each row's label and text. The text is plain, and may hold anything that a file name can.
    pub(crate) fn rows(&self) -> Vec<(&'static str, String)> {
        vec![
            ("Outcome", self.outcome_row()),
            ("Policy", self.policy_row()),
            ("Setup", self.setup_row()),
            ("Model", self.model_row()),
            ("Tokens", self.tokens_row()),
            ("Estimated spend", self.spend_row()),
            ("Files touched", self.files_row()),
            ("Services", self.services_row()),
            ("Network", self.network_row()),
            ("Browser", self.browser_row()),
            ("Verification", self.verification_row()),
            ("Sandbox", self.sandbox_row()),
            ("Machine", self.machine_row()),
            ("Receipt digest", self.digest()),
        ]
    }

    fn outcome_row(&self) -> String {
        let reason = self
            .reason
            .as_ref()
            .map(|reason| format!(": {}", clip(reason, LONGEST_REASON)))
            .unwrap_or_default();
        let published = self.published.as_ref().map(|to| {
            format!(
                "pushed {} to {}",
                to.commit.chars().take(12).collect::<String>(),
                clip(&to.branch, LONGEST_ITEM)
            )
        });
        let caveat = match self.verification.status {
            _ if self.outcome != Outcome::Success => "",
            VerificationStatus::Passed => "",
            VerificationStatus::Failed => ", but the inferred tests failed",
            VerificationStatus::None | VerificationStatus::NotRun => ", but nothing was checked",
        };
        clauses([Some(format!("{}{caveat}{reason}", self.outcome.as_str())), published])
    }

    fn policy_row(&self) -> String {
        let policy = &self.policy;
        let source = match policy.source.as_str() {
            "open" => "the Open profile".to_owned(),
            source if source == policy.path => source.to_owned(),
            source => format!("{} ({source})", clip(&policy.path, LONGEST_ITEM)),
        };
        clauses([
            Some(format!("{source}, digest {}", policy.digest)),
            Some(format!("{} allowed, {} denied", plural(policy.allowed, "decision"), policy.denied)),
            policy.tool_calls_only.then(|| {
                "shell_allow bound only the agent's tool calls, not the commands that it ran itself"
                    .to_owned()
            }),
        ])
    }

    fn setup_row(&self) -> String {
        let (setup, traffic) = (&self.setup.setup, &self.setup.traffic);
        let parts = [
            setup.environment.clone(),
            setup.revision.as_ref().map(|revision| format!("revision {revision}")),
            setup.image.as_ref().map(|image| format!("image {image}")),
        ];
        let environment =
            Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
        let cache = match setup.cache {
            CacheUse::Hit => "cache hit",
            CacheUse::Miss => "cache miss",
            CacheUse::None => "no setup ran",
        };
        let why =
            setup.why.as_ref().map(|why| format!(" ({})", clip(why, LONGEST_REASON))).unwrap_or_default();
        let toolchains = listed(self.setup.toolchains.as_deref().unwrap_or_default().iter().map(|tool| {
            let found = tool.found.as_deref().unwrap_or("missing");
            clip(&format!("{} {found} ({} asks for {})", tool.name, tool.from, tool.wanted), LONGEST_ITEM)
        }));
        let start = [environment, Some(format!("{cache}{why}")), toolchains];
        clauses(start.into_iter().chain(traffic_clauses(traffic)).chain(notes(&self.setup.notes)))
    }

    fn model_row(&self) -> String {
        let model = &self.model;
        match &model.name {
            _ if self.agent == "script" && model.calls == 0 => {
                "no model: a script made the tool calls".to_owned()
            }
            None if model.calls == 0 => "no model call went through the runner".to_owned(),
            name => clauses([
                Some(format!(
                    "{}, {}",
                    clip(name.as_deref().unwrap_or("unnamed"), LONGEST_ITEM),
                    plural(model.calls, "call")
                )),
                (model.incomplete > 0).then(|| format!("{} incomplete", model.incomplete)),
            ]),
        }
    }

    fn tokens_row(&self) -> String {
        let tokens = &self.tokens;
        if self.model.calls == 0 {
            return "none".to_owned();
        }
        clauses([
            Some(format!("{} in, {} out", grouped(tokens.input), grouped(tokens.output))),
            Some(format!("{} of at most {} counted", grouped(tokens.counted), grouped(tokens.cap))),
            (self.model.unmetered > 0)
                .then(|| format!("unknown for {}", plural(self.model.unmetered, "call"))),
        ])
    }

    fn spend_row(&self) -> String {
        match self.spend_usd {
            None => "unknown".to_owned(),
            Some(_) if self.model.calls == 0 => "none".to_owned(),
            Some(spend) => {
                format!("{} at {}", dollars(spend), self.model.priced_by.as_deref().unwrap_or("list prices"))
            }
        }
    }

    fn files_row(&self) -> String {
        let files = &self.files;
        let changed = listed(files.changed.iter().map(|file| {
            let from = file
                .renamed_from
                .as_ref()
                .map(|from| format!("{} → ", clip(from, LONGEST_ITEM)))
                .unwrap_or_default();
            format!("{from}{} +{} −{}", clip(&file.path, LONGEST_ITEM), file.added, file.removed)
        }));
        let of = |count: u64, limit: Option<u64>, unit| {
            limit.map_or_else(
                || plural(count, unit),
                |limit| format!("{count} of at most {}", plural(limit, unit)),
            )
        };
        let lines = files
            .changed
            .iter()
            .fold(0_u64, |lines, file| lines.saturating_add(file.added).saturating_add(file.removed));
        let protected = listed(files.protected.iter().map(|entry| clip(entry, LONGEST_ITEM)))
            .map(|list| format!(", protected: {list}"));
        let totals = format!(
            "{}, {} changed{}",
            of(files.changed.len() as u64, files.max_files, "file"),
            of(lines, files.max_lines, "line"),
            protected.unwrap_or_default()
        );
        let left_out = listed(files.left_out.iter().map(|file| clip(&file.path, LONGEST_ITEM)))
            .map(|list| format!("left out: {list}"));
        let counts = [changed.or(Some("none".to_owned())), Some(totals), left_out];
        clauses(counts.into_iter().chain(notes(&files.notes)))
    }

    fn services_row(&self) -> String {
        let services = &self.services;
        let started = listed(services.started.iter().map(|name| match services.served_by.get(name) {
            Some(runs) => format!("{name} ({runs})"),
            None => name.clone(),
        }));
        match listed(services.declared.iter().map(|name| clip(name, LONGEST_ITEM))) {
            None => "none declared".to_owned(),
            Some(declared) => {
                format!("declared: {declared}; started: {}", started.as_deref().unwrap_or("none"))
            }
        }
    }

    fn network_row(&self) -> String {
        let network = &self.network;
        let allowed = listed(
            network
                .allowed
                .iter()
                .map(|entry| if entry == "*" { "any public host".to_owned() } else { entry.clone() }),
        );
        let allowed = allowed.map_or("no host allowed".to_owned(), |list| format!("allowed: {list}"));
        let upstream = network
            .upstream_proxy
            .as_ref()
            .map(|proxy| format!("through the upstream proxy {proxy}, so addresses were its to check"));
        let quiet = network.traffic.contacts.is_empty().then(|| "no contacts".to_owned());
        clauses([Some(allowed), quiet].into_iter().chain(traffic_clauses(&network.traffic)).chain([upstream]))
    }

    fn browser_row(&self) -> String {
        let browser = &self.browser;
        if browser.pages + browser.screenshots + browser.failed_requests == 0 {
            return "no page opened".to_owned();
        }
        let hosts = listed(browser.hosts.iter().map(|host| clip(host, LONGEST_ITEM)))
            .map(|hosts| format!(" on {hosts}"));
        format!(
            "{}{}; {} kept as evidence; {}, {}",
            plural(browser.pages, "page"),
            hosts.unwrap_or_default(),
            plural(browser.screenshots, "screenshot"),
            plural(browser.console_errors, "console error"),
            plural(browser.failed_requests, "failed request")
        )
    }

    fn verification_row(&self) -> String {
        let verification = &self.verification;
        let checks = |passed: bool, label: &str| {
            let chosen: Vec<_> = verification.checks.iter().filter(|check| check.passed == passed).collect();
            listed(chosen.iter().map(|check| clip(&check.name, LONGEST_ITEM)))
                .map(|list| format!("{label}: {list}"))
        };
        let browser = &verification.browser;
        let seen = (browser.pages > 0).then(|| {
            format!("{}, {}", plural(browser.pages, "page"), plural(browser.screenshots, "screenshot"))
        });
        let inferred = verification.inferred_command.as_ref().map(|command| {
            format!("the policy has no test_command, so `{}` was inferred", clip(command, LONGEST_REASON))
        });
        let result = match verification.status {
            VerificationStatus::NotRun => "not run".to_owned(),
            VerificationStatus::None => {
                "nothing to check: no test_command and no acceptance criterion".to_owned()
            }
            _ => clauses(
                [checks(false, "failed"), checks(true, "passed"), seen]
                    .into_iter()
                    .chain(traffic_clauses(&verification.traffic)),
            ),
        };
        clauses([Some(result), inferred].into_iter().chain(notes(&verification.notes)))
    }

    fn sandbox_row(&self) -> String {
        let (sandbox, held) = (&self.sandbox, &self.sandbox.held);
        let Some(uid) = held.uid else { return "none was started".to_owned() };
        let landlock = held
            .landlock_abi
            .map_or("NO Landlock (this kernel has none, and the spec accepted that)".to_owned(), |abi| {
                format!("Landlock ABI {abi}")
            });
        let sampled =
            if held.memory_mb.by == "watchdog" { ", which samples and is no hard bound" } else { "" };
        clauses([
            Some(format!("own {} namespaces, loopback only", held.namespaces.join(", "))),
            Some(format!(
                "uid {uid}{}, no capabilities, no_new_privs",
                if held.rootless { " (rootless)" } else { "" }
            )),
            Some(format!("{landlock}, seccomp")),
            Some(format!(
                "at most {} pids ({}), {} MB of RAM ({}{sampled}), {} MB in /tmp",
                held.pids.limit, held.pids.by, held.memory_mb.limit, held.memory_mb.by, held.scratch_mb.limit
            )),
            listed(sandbox.bounds_hit.iter().cloned()).map(|list| format!("bound hit: {list}")),
            Some(if sandbox.sealed { "sealed" } else { "NOT confirmed sealed" }.to_owned()),
        ])
    }

    fn machine_row(&self) -> String {
        let machine = &self.machine;
        let seconds = |ms: u64| format!("{:.1} s", ms as f64 / 1000.0);
        let name = machine.size.name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
        clauses([
            Some(format!(
                "{name}{} vCPU, {:.0} GB",
                machine.size.vcpus,
                machine.size.memory_mb as f64 / 1024.0
            )),
            Some(format!(
                "{} wall, {} CPU, {} MB at the peak",
                seconds(machine.wall_ms),
                seconds(machine.cpu_ms),
                machine.peak_memory_mb
            )),
            machine
                .cost_usd
                .zip(machine.size.usd_per_hour)
                .map(|(cost, rate)| format!("{} at ${rate:.2} an hour", dollars(cost))),
        ])
    }
}

fn traffic_clauses(traffic: &Traffic) -> [Option<String>; 3] {
    let counted = |label: &str, counts: &BTreeMap<String, u64>| {
        let mut counts: Vec<_> = counts.iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        listed(counts.iter().map(|(host, count)| format!("{} ×{count}", clip(host, LONGEST_ITEM))))
            .map(|list| format!("{label}: {list}"))
    };
    [
        counted("contacts", &traffic.contacts),
        counted("refused", &traffic.refused),
        counted("not reached", &traffic.failed),
    ]
}

fn notes(notes: &[String]) -> impl Iterator<Item = Option<String>> {
    let more = (notes.len() > MAX_LISTED).then(|| "receipt.json has more notes".to_owned());
    notes.iter().take(MAX_LISTED).map(|note| Some(clip(note, LONGEST_REASON))).chain([more])
}

fn clauses(clauses: impl IntoIterator<Item = Option<String>>) -> String {
    clauses.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// `None` for no items.
fn listed(items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let more = items
        .len()
        .checked_sub(MAX_LISTED)
        .filter(|more| *more > 0)
        .map(|more| format!(" and {} more", grouped(more as u64)));
    let items: Vec<_> = items.take(MAX_LISTED).collect();
    (!items.is_empty()).then(|| items.join(", ") + &more.unwrap_or_default())
}

/// At most `bytes` of a text, with any cut marked.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    }
}

/// As in `1 page` and `2 pages`.
pub fn plural(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

fn dollars(amount: f64) -> String {
    match amount {
        _ if amount > 0.0 && amount < 0.0001 => "under $0.0001".to_owned(),
        _ if amount < 0.1 => format!("${amount:.4}"),
        _ => format!("${amount:.2}"),
    }
}
