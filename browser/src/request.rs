//! What the browser can be asked to do, with every argument.

use crate::{Operation, Screen};

/// An [`Operation`], with the arguments that its variants have no room for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Request {
    /// Loads a page anew, and reads it back.
    Open {
        /// An http or https address.
        url: String,
        /// What it is shown on, until the next `Open`.
        screen: Screen,
    },
    /// Reads the page back as text.
    Read {
        /// The one part to read.
        selector: Option<String>,
        /// Where to go on, as the cut of an earlier reply says.
        offset: u64,
    },
    /// Uses the mouse on the first visible match.
    Click {
        /// A CSS selector.
        selector: String,
        /// What the mouse does there.
        gesture: Gesture,
        /// What any dialog is told, until the next action.
        answer: Answer,
    },
    /// Puts something into a field.
    Type {
        /// The field, whose content is replaced. Without one, text goes in at the caret.
        selector: Option<String>,
        /// What goes in.
        content: Content,
        /// Whether to press Enter afterwards.
        submit: bool,
    },
    /// Presses a key or a chord.
    Press {
        /// As in `Enter` or `Control+a`.
        key: String,
    },
    /// As [`Operation::Wait`].
    Wait {
        /// The element that is to become visible.
        selector: Option<String>,
        /// The time to wait, or with a selector the longest time.
        ms: Option<u64>,
    },
    /// As [`Operation::Evaluate`].
    Evaluate {
        /// The script, whose value is returned as JSON.
        expression: String,
    },
    /// As [`Operation::Screenshot`].
    Screenshot {
        /// A few words for the file's name.
        name: Option<String>,
        /// The whole page, rather than the viewport.
        full_page: bool,
    },
    /// As [`Operation::Console`].
    Console,
    /// As [`Operation::Close`].
    Close,
}

/// What the mouse does at an element.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gesture {
    /// One click of the left button.
    #[default]
    Click,
    /// Two clicks of the left button.
    Double,
    /// One click of the right button.
    Right,
    /// Moves there, and stays.
    Hover,
    /// Drags it to another element.
    Drag {
        /// That element's selector.
        to: String,
    },
}

/// How an alert, a confirmation or a prompt is answered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// With OK. A prompt keeps its default.
    #[default]
    Accept,
    /// With Cancel.
    Dismiss,
    /// With OK, and for a prompt this text.
    Text(String),
}

/// What goes into a field.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Content {
    /// Nothing: the field only gets the focus.
    Unchanged,
    /// Text, or the one option to pick.
    Text(String),
    /// The options to pick in a list, each by its label or its value.
    Options(Vec<String>),
    /// Files for a file input.
    Files(Vec<Upload>),
}

/// A file for the page. The browser gets its bytes, and never opens a path.
#[derive(Clone, Debug)]
pub struct Upload {
    pub(crate) path: String,
    pub(crate) bytes: Vec<u8>,
}

impl Upload {
    /// `path` is for the log. The page sees only its last segment.
    pub fn new(path: String, bytes: Vec<u8>) -> Self {
        Self { path, bytes }
    }
}

impl Request {
    /// The same as an [`Operation`], if it needs no argument beyond those.
    pub fn into_operation(self) -> Option<Operation> {
        Some(match self {
            Self::Open { url, screen } if screen == Screen::default() => Operation::Open { url },
            Self::Read { selector: None, offset: 0 } => Operation::Read,
            Self::Click { selector, gesture: Gesture::Click, answer: Answer::Accept } => {
                Operation::Click { selector }
            }
            Self::Type { selector: Some(selector), content: Content::Text(text), submit } => {
                Operation::Type { selector, text, submit }
            }
            Self::Open { .. } | Self::Read { .. } | Self::Click { .. } | Self::Type { .. } => return None,
            Self::Press { key } => Operation::Press { key },
            Self::Wait { selector, ms } => Operation::Wait { selector, ms },
            Self::Evaluate { expression } => Operation::Evaluate { expression },
            Self::Screenshot { name, full_page } => Operation::Screenshot { name, full_page },
            Self::Console => Operation::Console,
            Self::Close => Operation::Close,
        })
    }
}

impl From<Operation> for Request {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Open { url } => Self::Open { url, screen: Screen::default() },
            Operation::Read => Self::Read { selector: None, offset: 0 },
            Operation::Click { selector } => {
                Self::Click { selector, gesture: Gesture::Click, answer: Answer::Accept }
            }
            Operation::Type { selector, text, submit } => {
                Self::Type { selector: Some(selector), content: Content::Text(text), submit }
            }
            Operation::Press { key } => Self::Press { key },
            Operation::Wait { selector, ms } => Self::Wait { selector, ms },
            Operation::Evaluate { expression } => Self::Evaluate { expression },
            Operation::Screenshot { name, full_page } => Self::Screenshot { name, full_page },
            Operation::Console => Self::Console,
            Operation::Close => Self::Close,
        }
    }
}
