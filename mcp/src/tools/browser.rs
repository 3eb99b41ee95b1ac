//! The browser's tools. There are exactly ten, since a profile's digest names them.

use std::net::IpAddr;

use jern_browser::Operation;
use serde::de::DeserializeOwned;

use super::fetch_page::{Address, check_host, web_address};
use super::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Click {
    /// As listed after => in the read-back, or any CSS selector.
    selector: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Type {
    /// As listed after => in the read-back, or any CSS selector.
    selector: String,
    text: String,
    /// Whether to press Enter afterwards.
    submit: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Press {
    /// Enter, Tab, Escape, Backspace, ArrowUp, ArrowDown, ArrowLeft, ArrowRight, PageUp, PageDown, Home or End.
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
        |Address { url }| Operation::Open { url },
    );
    vec![
        Tool { subject: "url", foresee, ..open },
        tool(
            "browser_read",
            "Read the page again, and see how many console errors are waiting.",
            |Nothing {}| Operation::Read,
        ),
        tool(
            "browser_click",
            "Click the first visible match, and read back the page.",
            |Click { selector }| Operation::Click { selector },
        ),
        tool(
            "browser_type",
            "Replace a field's content with text, and read back the page. In a select it picks the option with that label or value; \
             a date field takes 2030-01-31.",
            |Type { selector, text, submit }| Operation::Type {
                selector,
                text,
                submit: submit == Some(true),
            },
        ),
        tool("browser_press", "Press one key, and read back the page.", |Press { key }| Operation::Press {
            key,
        }),
        tool(
            "browser_wait",
            "Wait for an element to be visible, or for a time; 30 s at most.",
            |Wait { selector, ms }| Operation::Wait { selector, ms },
        ),
        tool(
            "browser_evaluate",
            "Evaluate JavaScript in the page. Returns the value as JSON; a promise is awaited.",
            |Evaluate { expression }| Operation::Evaluate { expression },
        ),
        tool(
            "browser_screenshot",
            "Keep a picture of the page as evidence for the reviewer. You do not receive it.",
            |Screenshot { name, full_page }| Operation::Screenshot {
                name,
                full_page: full_page == Some(true),
            },
        ),
        tool(
            "browser_console",
            "Show console messages, uncaught exceptions and failed requests since the last call.",
            |Nothing {}| Operation::Console,
        ),
        tool("browser_close", "Close the page.", |Nothing {}| Operation::Close),
    ]
}

fn tool<A>(name: &'static str, description: &'static str, operation: fn(A) -> Operation) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
{
    Tool::new(name, description, move |context, arguments| async move {
        context.machine.browse(operation(arguments)).await
    })
}

/// The browser reaches the sandbox's own loopback without the proxy.
fn foresee(context: &Context, input: &Value) -> Result<(), Denial> {
    let Some(url) = web_address(input)? else { return Ok(()) };
    let host = url.host_str().unwrap_or_default();
    let is_loopback = host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_loopback || host == "localhost" { Ok(()) } else { check_host(context, &url) }
}
