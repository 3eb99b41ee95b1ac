//! Deriving the receipt from the trace, in one pass and bounded memory.
//!
//! Stored receipts are verified by deriving them again, so for a released `schema_version` this must
//! go on giving the same bytes.

use std::collections::BTreeMap;

use crate::receipt::{BrowserFacts, PolicyFacts, Traffic};
use crate::{Detail, Error, Event, Folder, LlmResponse, Phase, Receipt, RunStarted, Topic};

/// Hosts past this many are counted together.
const MAX_HOSTS: usize = 500;
const OTHER_HOSTS: &str = "(other hosts)";

impl Receipt {
    /// A trace that has no end gives an `abandoned` receipt.
    pub fn derive(folder: &Folder) -> Result<Self, Error> {
        let mut fold = Fold::default();
        let end = folder.read_trace(|line| {
            let at = line.ts.parse::<jiff::Timestamp>().map_or(0, |at| at.as_millisecond());
            let first = *fold.began_ms.get_or_insert(at);
            fold.receipt.machine.wall_ms = at.saturating_sub(first).max(0).unsigned_abs();
            match line.detail {
                Some(detail) => fold.add_detail(detail),
                None => fold.add(line.event),
            }
        })?;
        if fold.receipt.run_id.is_empty() {
            return Err(Error::Trace {
                line: 1,
                fault: "the trace does not begin with run-started".to_owned(),
            });
        }
        fold.receipt.evidence.insert(Folder::TRACE.to_owned(), end.sha256);
        Ok(fold.finish())
    }
}

#[derive(Default)]
struct Fold {
    receipt: Receipt,
    began_ms: Option<i64>,
    open_sandboxes: i64,
    answered_calls: u64,
}

impl Fold {
    fn add(&mut self, event: Event) {
        let receipt = &mut self.receipt;
        match event {
            Event::RunStarted(started) => self.start(*started),
            Event::PolicyLimits { max_files_edited, max_lines_changed, protected_paths } => {
                let files = &mut receipt.files;
                (files.max_files, files.max_lines, files.protected) =
                    (max_files_edited, max_lines_changed, protected_paths);
            }
            Event::Setup(setup) => receipt.setup.setup = setup,
            Event::SandboxStarted { phase, held } => {
                self.open_sandboxes += 1;
                if matches!(phase, Phase::Setup | Phase::Agent) {
                    receipt.sandbox.held = held;
                }
            }
            Event::SandboxSealed { cpu_ms, peak_memory_mb, bounds_hit, .. } => {
                self.open_sandboxes -= 1;
                add(&mut receipt.machine.cpu_ms, cpu_ms);
                receipt.machine.peak_memory_mb = receipt.machine.peak_memory_mb.max(peak_memory_mb);
                bounds_hit.into_iter().for_each(|bound| add_once(&mut receipt.sandbox.bounds_hit, bound));
            }
            Event::PolicyDecision { decision, .. } if decision == "allow" => receipt.policy.allowed += 1,
            Event::PolicyDecision { .. } => receipt.policy.denied += 1,
            Event::ServiceStarted { name, runs } => {
                receipt.services.served_by.extend(runs.map(|runs| (name.clone(), runs)));
                add_once(&mut receipt.services.started, name);
            }
            Event::LlmCall { .. } => receipt.model.calls += 1,
            Event::LlmResponse(response) => self.add_response(*response),
            Event::NetworkContact { phase, host, .. } => tally(&mut self.traffic(phase).contacts, host, 1),
            Event::NetworkRefused { phase, host, count, .. } => {
                tally(&mut self.traffic(phase).refused, host, count)
            }
            Event::NetworkFailed { phase, host, count, .. } => {
                tally(&mut self.traffic(phase).failed, host, count)
            }
            Event::NetworkClosed { phase, sent, received, .. } => {
                add(&mut self.traffic(phase).sent_bytes, sent);
                add(&mut self.traffic(phase).received_bytes, received);
            }
            Event::BrowserPage { phase, host, .. } => add_once(&mut self.browser(phase).hosts, host),
            Event::BrowserScreenshot { phase, .. } => self.browser(phase).screenshots += 1,
            Event::BrowserCounts { phase, pages, console_errors, failed_requests } => {
                let browser = self.browser(phase);
                add(&mut browser.pages, pages);
                add(&mut browser.console_errors, console_errors);
                add(&mut browser.failed_requests, failed_requests);
            }
            Event::Checkpoint { changed, left_out } => {
                (receipt.files.changed, receipt.files.left_out) = (changed, left_out)
            }
            Event::Verification { status, checks } => {
                (receipt.verification.status, receipt.verification.checks) = (status, checks)
            }
            Event::Pushed(published) => receipt.published = Some(published),
            Event::Evidence { files } => receipt.evidence = files,
            Event::RunFinished { outcome, reason, duration_ms, .. } => {
                (receipt.outcome, receipt.reason, receipt.machine.wall_ms) = (outcome, reason, duration_ms);
            }
            _ => {}
        }
    }

    fn add_detail(&mut self, detail: Detail) {
        let Receipt { setup, files, verification, .. } = &mut self.receipt;
        match detail {
            Detail::Toolchains { toolchains } => setup.toolchains = Some(toolchains),
            Detail::InferredTests { command } => verification.inferred_command = Some(command),
            Detail::Note { about: Topic::Setup, text } => add_once(&mut setup.notes, text),
            Detail::Note { about: Topic::Repository, text } => add_once(&mut files.notes, text),
            Detail::Note { about: Topic::Verification, text } => add_once(&mut verification.notes, text),
        }
    }

    fn start(&mut self, started: RunStarted) {
        let receipt = &mut self.receipt;
        let pinned = started.policy.into_iter().next().unwrap_or_default();
        receipt.policy = PolicyFacts {
            source: pinned.source,
            path: pinned.path,
            digest: pinned.digest,
            file_sha256: pinned.file_sha256,
            tool_calls_only: started.agent_is_ungated,
            ..PolicyFacts::default()
        };
        receipt.schema_version = started.schema_version;
        receipt.run_id = started.run_id;
        receipt.agent = started.agent;
        receipt.model.name = started.model;
        receipt.tokens.cap = started.cloud.token_cap;
        receipt.spend_usd = Some(0.0);
        receipt.services.declared = started.services;
        receipt.network.allowed = started.network_allow;
        receipt.network.upstream_proxy = started.upstream_proxy;
        receipt.machine.size = started.machine;
        receipt.reason = Some("the trace ends before the attempt did".to_owned());
    }

    fn add_response(&mut self, response: LlmResponse) {
        let Receipt { model, tokens, spend_usd, .. } = &mut self.receipt;
        self.answered_calls += 1;
        model.name = model.name.take().or(response.model);
        model.priced_by = response.priced_by.or(model.priced_by.take());
        model.incomplete += u64::from(!response.complete);
        let Some(usage) = response.response.usage else {
            // A provider's refusal costs nothing. Any other call without usage cost who knows what.
            if response.status < 300 {
                model.unmetered += 1;
                *spend_usd = None;
            }
            return;
        };
        [usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens]
            .into_iter()
            .for_each(|part| add(&mut tokens.input, part));
        add(&mut tokens.output, usage.output_tokens);
        add(&mut tokens.counted, usage.counted);
        *spend_usd = spend_usd.zip(response.price).map(|(so_far, price)| {
            let parts = [
                (usage.input_tokens, price.input),
                (usage.cache_read_input_tokens, price.cache_read.unwrap_or(price.input)),
                (usage.cache_creation_input_tokens, price.cache_write.unwrap_or(price.input)),
                (usage.output_tokens, price.output),
            ];
            so_far + parts.iter().map(|(tokens, per_million)| *tokens as f64 * per_million / 1e6).sum::<f64>()
        });
    }

    fn traffic(&mut self, phase: Phase) -> &mut Traffic {
        match phase {
            Phase::Setup => &mut self.receipt.setup.traffic,
            Phase::Verification => &mut self.receipt.verification.traffic,
            _ => &mut self.receipt.network.traffic,
        }
    }

    fn browser(&mut self, phase: Phase) -> &mut BrowserFacts {
        if phase == Phase::Verification {
            &mut self.receipt.verification.browser
        } else {
            &mut self.receipt.browser
        }
    }

    fn finish(self) -> Receipt {
        let mut receipt = self.receipt;
        receipt.sandbox.sealed = self.open_sandboxes == 0;
        let unanswered = receipt.model.calls.saturating_sub(self.answered_calls);
        receipt.model.incomplete += unanswered;
        receipt.model.unmetered += unanswered;
        receipt.spend_usd = receipt.spend_usd.filter(|_| unanswered == 0).map(to_millionths);
        let hours = receipt.machine.wall_ms as f64 / 3.6e6;
        receipt.machine.cost_usd = receipt.machine.size.usd_per_hour.map(|rate| to_millionths(rate * hours));
        receipt
    }
}

fn to_millionths(dollars: f64) -> f64 {
    (dollars * 1e6).round() / 1e6
}

fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

fn add_once(list: &mut Vec<String>, item: String) {
    if list.len() < MAX_HOSTS && !list.contains(&item) {
        list.push(item);
    }
}

fn tally(counts: &mut BTreeMap<String, u64>, host: String, count: u64) {
    let host =
        if counts.len() < MAX_HOSTS || counts.contains_key(&host) { host } else { OTHER_HOSTS.to_owned() };
    add(counts.entry(host).or_default(), count);
}
