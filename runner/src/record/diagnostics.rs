//! Diagnostics on standard error, for finding a fault of the runner's. `JERN_LOG` turns them on.

use std::io::{self, Write};

use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::console;

const SETTING: &str = "JERN_LOG";

/// Takes a level, such as `debug`, or a list such as `jern_runner::publish=debug,warn`.
pub(crate) fn start() {
    let Some(setting) = std::env::var(SETTING).ok().filter(|setting| !setting.is_empty()) else { return };
    let wanted: Targets = match setting.parse() {
        Ok(wanted) => wanted,
        Err(fault) => return console::warn(&format!("{SETTING} is ignored: {fault}")),
    };
    // A library may print a request in an encoding in which the redactor would not know a secret.
    let ours = filter_fn(|about| about.target().starts_with("jern_"));
    let lines = tracing_subscriber::fmt::layer().with_timer(tracing_subscriber::fmt::time::uptime());
    tracing_subscriber::registry().with(wanted).with(ours).with(lines.with_writer(|| Line)).init();
}

/// Each write is one whole event.
struct Line;

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        console::diagnose(String::from_utf8_lossy(event).trim());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
