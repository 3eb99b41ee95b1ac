//! What the runner says: the trace, the browser's log, the console, and diagnostics.

mod browser;
pub(crate) mod console;
pub(crate) mod diagnostics;
mod recorder;

pub(crate) use self::browser::BrowserEvidence;
pub(crate) use self::console::redactor;
pub(crate) use self::recorder::{Recorder, remedy};
