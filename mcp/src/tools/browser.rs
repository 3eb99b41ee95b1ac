//! The browser's tools. There are exactly ten, since a profile's digest names them.

use std::net::IpAddr;

use jern_browser::{Content, Gesture, Request, Screen, Upload};
use serde::de::DeserializeOwned;

use super::fetch_page::{check_host, web_address};
use super::*;

const MAX_UPLOADS: usize = 100;
/// For the files of one call together.
const MAX_UPLOAD_BYTES: u64 = 32 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Open {
    url: String,
    /// In pixels; 1280 by default, and 390 is a phone's. The size and the scheme hold until the next browser_open.
    width: Option<u32>,
    /// In pixels; 800 by default.
    height: Option<u32>,
    /// Whether the page is told to prefer a dark colour scheme.
    dark: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// Read only this part of the page.
    selector: Option<String>,
    /// How many elements to pass over. A cut gives the offset to go on with, also within the text.
    offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Click {
    /// As listed after => in the read-back, or any CSS selector. For what is not listed, text= and the words that it shows.
    selector: String,
    /// Leave it out for a plain click. After hover, the mouse stays there.
    #[serde(default)]
    #[schemars(with = "Action")]
    action: Option<Action>,
    /// For drag: the selector of where to drop it.
    to: Option<String>,
    /// For a dialog that this opens: a prompt's text, or false to dismiss it. Otherwise it is accepted.
    #[serde(default)]
    #[schemars(with = "DialogAnswer")]
    answer: Option<DialogAnswer>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Action {
    Double,
    Right,
    Hover,
    Drag,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a prompt's text, or false")]
#[schemars(inline)]
enum DialogAnswer {
    Text(String),
    Accepts(bool),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Type {
    /// As listed after => in the read-back, or any CSS selector. Without one, text goes in at the caret of what has the focus.
    selector: Option<String>,
    text: Option<String>,
    /// Whether to press Enter afterwards.
    submit: Option<bool>,
    /// In place of text: paths in the work tree, for a file input, a button that asks for files, or a drop zone.
    files: Option<Vec<String>>,
    /// In place of text: the options to pick in a multiple select, by label or value.
    values: Option<Vec<String>>,
}

/// A call of `browser_type` that may be made.
struct Typing {
    selector: Option<String>,
    source: Source,
    submit: bool,
}

enum Source {
    Given(Content),
    Files(Vec<RepoPath>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Press {
    /// A character, or a name such as Enter, Tab, Escape, Space, Delete, ArrowDown or F2; or a chord such as Control+a or Shift+Tab.
    key: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    selector: Option<String>,
    /// The time to wait, or with a selector the longest time.
    ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Evaluate {
    expression: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Screenshot {
    /// A few words on what it shows.
    name: Option<String>,
    /// The whole page, up to 8,000 pixels, rather than the viewport.
    full_page: Option<bool>,
}

pub(super) fn tools() -> Vec<Tool> {
    let open = tool(
        "browser_open",
        "Open an http or https address, and read back the page: its elements, each with a selector, and its text.",
        |Open { url, width, height, dark }| {
            Ok(Request::Open { url, screen: Screen::new(width, height, dark == Some(true))? })
        },
    );
    vec![
        Tool { subject: "url", foresee, ..open },
        tool(
            "browser_read",
            "Read the page again, or one part of it, and see how many console errors are waiting.",
            |Read { selector, offset }| Ok(Request::Read { selector, offset: offset.unwrap_or(0) }),
        ),
        tool(
            "browser_click",
            "Click, double-click, right-click, hover over or drag the first visible match, and read back the page.",
            click,
        ),
        Tool::judged(
            "browser_type",
            "Replace a field's content with text, or upload files, and read back the page. In a select it picks the option \
             with that label or value; a date field takes 2030-01-31.",
            judge_typing,
            run_typing,
        ),
        tool("browser_press", "Press a key or a chord, and read back the page.", |Press { key }| {
            Ok(Request::Press { key })
        }),
        tool(
            "browser_wait",
            "Wait for an element to be visible, or for a time; 30 s at most.",
            |Wait { selector, ms }| Ok(Request::Wait { selector, ms }),
        ),
        tool(
            "browser_evaluate",
            "Evaluate JavaScript in the page. Returns the value as JSON; a promise is awaited.",
            |Evaluate { expression }| Ok(Request::Evaluate { expression }),
        ),
        tool(
            "browser_screenshot",
            "Keep a picture of the page as evidence for the reviewer. You do not receive it.",
            |Screenshot { name, full_page }| {
                Ok(Request::Screenshot { name, full_page: full_page == Some(true) })
            },
        ),
        tool(
            "browser_console",
            "Show console messages, uncaught exceptions and failed requests since the last call.",
            |Nothing {}| Ok(Request::Console),
        ),
        tool(
            "browser_close",
            "Close the page. After a pop-up, its opener is the page again.",
            |Nothing {}| Ok(Request::Close),
        ),
    ]
}

fn tool<A>(name: &'static str, description: &'static str, request: fn(A) -> Result<Request, String>) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
{
    Tool::new(name, description, move |context, arguments| async move {
        context.machine.browse_with(request(arguments)?).await
    })
}

fn click(Click { selector, action, to, answer }: Click) -> Result<Request, String> {
    let gesture = match (action, to) {
        (Some(Action::Drag), Some(to)) => Gesture::Drag { to },
        (Some(Action::Drag), None) => {
            return Err("a drag needs `to`, the selector of where it ends".to_owned());
        }
        (_, Some(_)) => {
            return Err("`to` is for a drag; set action to \"drag\", or leave `to` out".to_owned());
        }
        (Some(Action::Double), None) => Gesture::Double,
        (Some(Action::Right), None) => Gesture::Right,
        (Some(Action::Hover), None) => Gesture::Hover,
        (None, None) => Gesture::Click,
    };
    let answer = match answer {
        None | Some(DialogAnswer::Accepts(true)) => jern_browser::Answer::Accept,
        Some(DialogAnswer::Accepts(false)) => jern_browser::Answer::Dismiss,
        Some(DialogAnswer::Text(text)) => jern_browser::Answer::Text(text),
    };
    Ok(Request::Click { selector, gesture, answer })
}

async fn judge_typing(context: Arc<Context>, arguments: Type) -> Result<Typing, Obstacle> {
    let Type { selector, text, submit, files, values } = arguments;
    let submit = submit == Some(true);
    let source = match (text, files, values) {
        (Some(text), None, None) => Source::Given(Content::Text(text)),
        (None, Some(files), None) => Source::Files(judge_uploads(&context, &files)?),
        (None, None, Some(values)) => Source::Given(Content::Options(values)),
        (None, None, None) if submit => Source::Given(Content::Unchanged),
        _ => return Err(Obstacle::Unfit("give one of text, files and values".to_owned())),
    };
    Ok(Typing { selector, source, submit })
}

fn judge_uploads(context: &Context, paths: &[String]) -> Result<Vec<RepoPath>, Obstacle> {
    // A page can show what it was given, so an upload is a read.
    context.policy.tool("read_file")?;
    if paths.len() > MAX_UPLOADS {
        return Err(Obstacle::Unfit(format!("one call uploads at most {MAX_UPLOADS} files")));
    }
    let mut files = Vec::new();
    for path in paths {
        let file = context.machine.resolve(path)?;
        let as_written = RepoPath::new(path.strip_prefix("/workspace/").unwrap_or(path));
        if as_written.ok().as_ref() != Some(&file) {
            let why = format!("{path} leads through a link, and an upload follows none; give {file} instead");
            return Err(Denial::by_runner(why).into());
        }
        files.push(file);
    }
    Ok(files)
}

async fn run_typing(context: Arc<Context>, Typing { selector, source, submit }: Typing) -> Answer {
    let content = match source {
        Source::Given(content) => content,
        Source::Files(paths) => Content::Files(read_uploads(&context, paths).await?),
    };
    context.machine.browse_with(Request::Type { selector, content, submit }).await
}

async fn read_uploads(context: &Context, paths: Vec<RepoPath>) -> Result<Vec<Upload>, String> {
    let mut uploads = Vec::new();
    let mut total = 0;
    for path in paths {
        let bytes = context.machine.read_bytes(path.clone(), MAX_UPLOAD_BYTES).await?;
        total += bytes.len() as u64;
        if total > MAX_UPLOAD_BYTES {
            return Err(format!("one call uploads at most {} MiB; give fewer files", MAX_UPLOAD_BYTES >> 20));
        }
        uploads.push(Upload::new(path.to_string(), bytes));
    }
    Ok(uploads)
}

/// The browser reaches the sandbox's own loopback without the proxy.
fn foresee(context: &Context, input: &Value) -> Result<(), Denial> {
    let Some(url) = web_address(input)? else { return Ok(()) };
    let host = url.host_str().unwrap_or_default();
    let is_loopback = host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_loopback || host == "localhost" { Ok(()) } else { check_host(context, &url) }
}
