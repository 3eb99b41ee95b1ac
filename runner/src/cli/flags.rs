//! Flags that several commands share.

use std::path::PathBuf;

use clap::Args;
use jern_evidence::terminal_text;
use jern_policy::Digest;
use serde_json::Value;

use crate::record::console;
use crate::spec;

#[derive(Args, Clone, Copy)]
pub(super) struct Format {
    /// Print JSON, for a program to read
    #[arg(long)]
    pub(super) json: bool,
}

impl Format {
    /// Prints a command's result in this format. The lines may quote anything.
    pub(super) fn print(self, json: &Value, lines: &[String]) {
        if self.json {
            console::print(&format!("{json:#}\n"));
        } else {
            console::print(&lines.iter().map(|line| terminal_text(line) + "\n").collect::<String>());
        }
    }
}

#[derive(Args)]
pub(super) struct Output {
    /// Where the evidence goes [default: $XDG_STATE_HOME/jern-runner/runs/<run_id>]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Print the receipt as JSON
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Args)]
pub(super) struct PolicyFlags {
    /// Pin this baseline, in place of the repository's own
    #[arg(long, value_name = "FILE", conflicts_with = "profile")]
    baseline: Option<PathBuf>,
    /// Pin a profile: `open`, or a file in the baseline's format
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<PathBuf>,
    /// Add the browser tools to the profile
    #[arg(long)]
    browser: bool,
    /// Accept the grants of a jern.json that has this policy digest or file hash
    #[arg(long, value_name = "DIGEST")]
    trust: Vec<Digest>,
}

impl PolicyFlags {
    pub(super) fn lay_over(self, policy: &mut spec::Policy) {
        if self.baseline.is_some() || self.profile.is_some() {
            policy.baseline = self.baseline;
            policy.profile = self.profile;
        }
        policy.browser |= self.browser;
        policy.trust.extend(self.trust);
    }
}
