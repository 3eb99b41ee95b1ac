//! The ten operations, each with its basic arguments.

/// One thing that the browser can be asked to do.
#[derive(Clone, Debug)]
pub enum Operation {
    /// Loads a page, and reads it back.
    Open {
        /// An http or https address.
        url: String,
    },
    /// Reads the page back as text.
    Read,
    /// Clicks the first visible match.
    Click {
        /// A CSS selector.
        selector: String,
    },
    /// Replaces a field's content.
    Type {
        /// A CSS selector for the field.
        selector: String,
        /// The new content, or the option to pick.
        text: String,
        /// Whether to press Enter afterwards.
        submit: bool,
    },
    /// Presses a key or a chord.
    Press {
        /// As in `Enter` or `Control+a`.
        key: String,
    },
    /// Waits for an element, or for a time.
    Wait {
        /// The element that is to become visible.
        selector: Option<String>,
        /// The time to wait, or with a selector the longest time.
        ms: Option<u64>,
    },
    /// Evaluates JavaScript in the page.
    Evaluate {
        /// The script, whose value is returned as JSON.
        expression: String,
    },
    /// Keeps a picture of the page as evidence.
    Screenshot {
        /// A few words for the file's name.
        name: Option<String>,
        /// The whole page, rather than the viewport.
        full_page: bool,
    },
    /// Shows the messages and failed requests since the last time.
    Console,
    /// Closes the page. The one that opened it takes its place, or else a blank one.
    Close,
}
