//! The line that stays at the bottom of a terminal while an attempt runs.

use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

/// Where the attempt stands.
#[derive(Default)]
pub(crate) struct Status {
    pub(super) phase: String,
    /// How far a long step of the phase has come.
    pub(super) progress: String,
    pub(super) phase_began: Option<Instant>,
    /// The time that the agent has, while it runs.
    pub(crate) time_limit: Option<Duration>,
    pub(crate) tokens: Option<Gauge>,
    /// `None` once a call's price is unknown.
    pub(crate) spend_usd: Option<f64>,
    /// Files, and lines.
    pub(crate) change: Option<[Gauge; 2]>,
}

#[derive(Clone, Copy)]
pub(crate) struct Gauge {
    pub(crate) used: u64,
    pub(crate) limit: Option<u64>,
}

impl Status {
    pub(super) fn line(&self, now: Instant) -> String {
        let elapsed = clock(self.phase_began.map_or(Duration::ZERO, |began| now - began));
        let limit = self.time_limit.map(|limit| format!("/{}", clock(limit))).unwrap_or_default();
        let mut parts = vec![format!("{} {elapsed}{limit}", self.phase)];
        if let Some(tokens) = self.tokens {
            parts.push(tokens.of("tokens"));
            parts.extend(self.spend_usd.map(|usd| format!("${usd:.2}")));
        }
        if let Some([files, lines]) = self.change {
            parts.extend([files.of("files"), lines.of("lines")]);
        }
        parts.extend(Some(self.progress.clone()).filter(|progress| !progress.is_empty()));
        parts.join(" · ")
    }
}

impl Gauge {
    fn of(self, unit: &str) -> String {
        let limit = self.limit.map(|limit| format!("/{}", count(limit))).unwrap_or_default();
        format!("{}{limit} {unit}", count(self.used))
    }
}

/// Short enough for the line to fit 80 columns.
fn count(number: u64) -> String {
    match number {
        ..10_000 => HumanCount(number).to_string(),
        10_000..1_000_000 => format!("{}k", number / 1000),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

fn clock(time: Duration) -> String {
    format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}

/// The line on the screen, if it is there.
#[derive(Default)]
pub(super) struct Footer(Option<ProgressBar>);

impl Footer {
    pub(super) fn show(&mut self, line: String) {
        let bar = self.0.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner:.cyan} {wide_msg}");
            ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        });
        bar.set_message(line);
        bar.tick();
    }

    pub(super) fn hide(&mut self) {
        if let Some(bar) = self.0.take() {
            bar.finish_and_clear();
        }
    }

    /// Lets `write` put whole lines above it.
    pub(super) fn above(&self, write: impl FnOnce()) {
        match &self.0 {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_holds_each_count_against_its_limit() {
        let began = Instant::now();
        let mut status = Status { phase: "Setup".to_owned(), phase_began: Some(began), ..Status::default() };
        status.progress = "added 12 packages".to_owned();
        insta::assert_snapshot!(status.line(began + Duration::from_secs(7)), @"Setup 0:07 · added 12 packages");

        let status = Status {
            phase: "Agent".to_owned(),
            phase_began: Some(began),
            time_limit: Some(Duration::from_secs(2700)),
            tokens: Some(Gauge { used: 45_300, limit: Some(2_000_000) }),
            spend_usd: Some(0.416),
            change: Some([Gauge { used: 2, limit: Some(20) }, Gauge { used: 1234, limit: None }]),
            ..Status::default()
        };
        insta::assert_snapshot!(
            status.line(began + Duration::from_secs(83)),
            @"Agent 1:23/45:00 · 45k/2.0M tokens · $0.42 · 2/20 files · 1,234 lines"
        );
    }
}
