//! Writing to a standard stream whose reader may have stalled.
//!
//! Once the runner handles signals, none ends it by itself. So a write that nobody takes has to be given up.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::signals;

/// How long a write may go on once a signal has come.
const PATIENCE: Duration = Duration::from_secs(1);
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(super) enum Outlet {
    Output,
    Errors,
}

impl Outlet {
    /// Waits until `text` is written, or until shortly after a signal.
    pub(super) fn write(self, text: &str) {
        if !signals::are_handled() {
            return self.write_here(text);
        }
        let (done, ended) = mpsc::channel::<()>();
        let copy = text.to_owned();
        let writer = std::thread::Builder::new().spawn(move || {
            self.write_here(&copy);
            drop(done);
        });
        if writer.is_err() {
            return self.write_here(text);
        }
        while ended.recv_timeout(SIGNAL_CHECK) == Err(RecvTimeoutError::Timeout) {
            if signals::has_any_come() {
                let _ = ended.recv_timeout(PATIENCE);
                return;
            }
        }
    }

    /// A reader that has left, as `head` does, is no error.
    fn write_here(self, text: &str) {
        let _ = match self {
            Self::Output => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
            Self::Errors => io::stderr().write_all(text.as_bytes()),
        };
    }
}
