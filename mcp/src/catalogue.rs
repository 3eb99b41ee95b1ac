//! The tools: each one's name, description and arguments. A field's doc comment is what the model reads.

use std::sync::LazyLock;

use jern_browser::Operation;
use jern_policy::json::{self, closest};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{GitHubRead, Rewrite};

/// A call whose arguments have been read.
#[derive(Debug)]
pub(crate) enum Call {
    ReadFile(ReadFile),
    ListDir(Option<String>),
    Grep(Grep),
    GitDiff(Option<String>),
    Edit { path: String, rewrite: Rewrite },
    Shell(Shell),
    RunTests,
    PolicyCheck(PolicyCheck),
    Browse(Operation),
    FetchPage(String),
    StartService(String),
    GitHub(GitHubRead),
    AskHuman(String),
}

type Parser = Box<dyn Fn(&Value) -> Result<Call, json::Mismatch> + Send + Sync>;

pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) schema: fn() -> Map<String, Value>,
    parse: Parser,
}

pub(crate) static TOOLS: LazyLock<Vec<Tool>> =
    LazyLock::new(|| [workspace_tools(), browser_tools(), outside_tools()].into_iter().flatten().collect());

fn workspace_tools() -> Vec<Tool> {
    vec![
        tool("read_file", "Read a text file of the work tree.", Call::ReadFile),
        tool("list_dir", "List a folder of the work tree. Folders end in /.", |Anywhere { path }| {
            Call::ListDir(path)
        }),
        tool(
            "grep",
            "Find the lines that match a regular expression, as path:line:text. Ignored and binary files are skipped.",
            Call::Grep,
        ),
        tool(
            "edit_file",
            "Replace the one occurrence of old_string in a file.",
            |EditFile { path, old_string, new_string }| Call::Edit {
                path,
                rewrite: Rewrite::Replace { old: old_string, new: new_string },
            },
        ),
        tool(
            "write_file",
            "Write a whole file, making its folders if need be.",
            |WriteFile { path, content }| Call::Edit { path, rewrite: Rewrite::Whole(content) },
        ),
        tool(
            "apply_patch",
            "Apply a unified diff to one file. It can also create or delete the file.",
            |ApplyPatch { path, patch }| Call::Edit { path, rewrite: Rewrite::Patch(patch) },
        ),
        tool(
            "shell",
            "Run a command in the work tree, with no input. Returns its output and exit status as soon as it exits; \
             a server that it started in the background keeps running.",
            Call::Shell,
        ),
        tool("run_tests", "Run the repository's test command.", |Nothing {}| Call::RunTests),
        tool(
            "git_diff",
            "Show all that this attempt has changed so far, new files included.",
            |Anywhere { path }| Call::GitDiff(path),
        ),
        tool(
            "policy_check",
            "Ask whether policy would allow a tool call, without making it.",
            Call::PolicyCheck,
        ),
    ]
}

fn browser_tools() -> Vec<Tool> {
    use Call::Browse;
    vec![
        tool(
            "browser_open",
            "Open an http or https address, and read back the page: its elements, each with a selector, and its text.",
            |Address { url }| Browse(Operation::Open { url }),
        ),
        tool(
            "browser_read",
            "Read the page again, and see how many console errors are waiting.",
            |Nothing {}| Browse(Operation::Read),
        ),
        tool(
            "browser_click",
            "Click the first visible match, and read back the page.",
            |Click { selector }| Browse(Operation::Click { selector }),
        ),
        tool(
            "browser_type",
            "Replace a field's content with text, and read back the page. In a select it picks the option with that label or value; \
             a date field takes 2030-01-31.",
            |Type { selector, text, submit }| {
                Browse(Operation::Type { selector, text, submit: submit.unwrap_or(false) })
            },
        ),
        tool("browser_press", "Press one key, and read back the page.", |Press { key }| {
            Browse(Operation::Press { key })
        }),
        tool(
            "browser_wait",
            "Wait for an element to be visible, or for a time; 30 s at most.",
            |Wait { selector, ms }| Browse(Operation::Wait { selector, ms }),
        ),
        tool(
            "browser_evaluate",
            "Evaluate JavaScript in the page. Returns the value as JSON; a promise is awaited.",
            |Evaluate { expression }| Browse(Operation::Evaluate { expression }),
        ),
        tool(
            "browser_screenshot",
            "Keep a picture of the page as evidence for the reviewer. You do not receive it.",
            |Screenshot { name, full_page }| {
                Browse(Operation::Screenshot { name, full_page: full_page.unwrap_or(false) })
            },
        ),
        tool(
            "browser_console",
            "Show console messages, uncaught exceptions and failed requests since the last call.",
            |Nothing {}| Browse(Operation::Console),
        ),
        tool("browser_close", "Close the page.", |Nothing {}| Browse(Operation::Close)),
    ]
}

fn outside_tools() -> Vec<Tool> {
    use Call::GitHub;
    vec![
        tool("fetch_page", "GET a page on an allowed host, as readable text.", |Address { url }| {
            Call::FetchPage(url)
        }),
        tool(
            "start_service",
            "Start a service that the policy declares, and wait until it is ready.",
            |Service { name }| Call::StartService(name),
        ),
        tool("read_issue", "Read an issue of this repository, with its comments.", |Numbered { number }| {
            GitHub(GitHubRead::Issue(number))
        }),
        tool("list_issues", "List this repository's open issues.", |Nothing {}| GitHub(GitHubRead::Issues)),
        tool(
            "read_pull_request",
            "Read a pull request of this repository, with its comments and checks.",
            |Numbered { number }| GitHub(GitHubRead::PullRequest(number)),
        ),
        tool("read_check_log", "Read the end of a check's log.", |CheckRun { id }| {
            GitHub(GitHubRead::CheckLog(id))
        }),
        tool(
            "ask_human",
            "Ask a person, when only a person can know. Nobody may be there.",
            |Question { question }| Call::AskHuman(question),
        ),
    ]
}

fn tool<A: DeserializeOwned + JsonSchema + 'static>(
    name: &'static str,
    description: &'static str,
    call: fn(A) -> Call,
) -> Tool {
    Tool {
        name,
        description,
        schema: schema::<A>,
        parse: Box::new(move |input| json::from_value(input).map(call)),
    }
}

/// The plainest schema, since providers differ in what more they accept.
fn schema<A: JsonSchema>() -> Map<String, Value> {
    let schema = SchemaSettings::draft07()
        .with(|settings| settings.meta_schema = None)
        .into_generator()
        .into_root_schema_for::<A>();
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.remove("title");
    let properties = schema.entry("properties").or_insert_with(|| Map::new().into()).as_object_mut();
    for property in properties.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
        property.remove("format");
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".to_owned(), first);
        }
    }
    schema
}

impl Tool {
    /// Finds a tool by its own name, or by the one that policy knows it by.
    pub(crate) fn named(name: &str) -> Result<&'static Self, String> {
        let name = jern_policy::served_name(name);
        TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let meant = closest(name, TOOLS.iter().map(|tool| tool.name))
                .map(|meant| format!("; did you mean {meant:?}?"));
            format!(
                "there is no tool called {:?}{}",
                name.chars().take(100).collect::<String>(),
                meant.unwrap_or_default()
            )
        })
    }

    pub(crate) fn parse(&self, input: &Value) -> Result<Call, String> {
        let nothing = Value::Object(Map::new());
        (self.parse)(if input.is_null() { &nothing } else { input })
            .map_err(|fault| format!("bad arguments for {}: {fault}", self.name))
    }
}

/// Checks that a tool exists.
pub fn check_name(tool: &str) -> Result<(), String> {
    Tool::named(tool).map(drop)
}

/// Checks, without calling it, that a tool exists and that `input` fits it.
pub fn check_call(tool: &str, input: &Value) -> Result<(), String> {
    Tool::named(tool)?.parse(input).map(drop)
}

/// Declares argument types, each of which refuses a key that it does not know.
macro_rules! arguments {
    ($($item:item)*) => { $(#[derive(Debug, Deserialize, JsonSchema)] #[serde(deny_unknown_fields)] $item)* };
}

arguments! {
    struct Nothing {}

    pub(crate) struct ReadFile {
        /// From the work tree's root.
        pub(crate) path: String,
        /// The first line to show, counted from 1.
        pub(crate) offset: Option<usize>,
        /// How many lines to show.
        pub(crate) limit: Option<usize>,
    }

    struct Anywhere {
        /// From the work tree's root, which is the default.
        path: Option<String>,
    }

    pub(crate) struct Grep {
        pub(crate) pattern: String,
        /// A file or folder. The default is the whole work tree.
        pub(crate) path: Option<String>,
    }

    struct EditFile {
        path: String,
        /// Exactly as in the file, with enough around it to occur only once.
        old_string: String,
        new_string: String,
    }

    struct WriteFile {
        path: String,
        content: String,
    }

    struct ApplyPatch {
        path: String,
        /// Hunks that each begin with an @@ line.
        patch: String,
    }

    pub(crate) struct Shell {
        pub(crate) command: String,
        /// Seconds until the command, and all that it started, is ended. The default is 120.
        pub(crate) timeout_s: Option<f64>,
    }

    pub(crate) struct PolicyCheck {
        /// The tool's name.
        pub(crate) name: String,
        /// Its arguments, or just the command, path or url among them.
        #[schemars(with = "Option<Map<String, Value>>")]
        pub(crate) input: Option<Value>,
    }

    struct Address {
        url: String,
    }

    struct Click {
        /// As listed after => in the read-back, or any CSS selector.
        selector: String,
    }

    struct Type {
        /// As listed after => in the read-back, or any CSS selector.
        selector: String,
        text: String,
        /// Whether to press Enter afterwards.
        submit: Option<bool>,
    }

    struct Press {
        /// Enter, Tab, Escape, Backspace, ArrowUp, ArrowDown, ArrowLeft, ArrowRight, PageUp, PageDown, Home or End.
        key: String,
    }

    struct Wait {
        selector: Option<String>,
        /// The time to wait, or with a selector the longest time.
        ms: Option<u64>,
    }

    struct Evaluate {
        expression: String,
    }

    struct Screenshot {
        /// A few words on what it shows.
        name: Option<String>,
        /// The whole page, up to 8,000 pixels, rather than the viewport.
        full_page: Option<bool>,
    }

    struct Service {
        /// As declared, such as postgres:16, or without the version.
        name: String,
    }

    struct Numbered {
        number: u64,
    }

    struct CheckRun {
        /// As read_pull_request lists it.
        id: u64,
    }

    struct Question {
        question: String,
    }
}
