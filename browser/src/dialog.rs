//! Answering an alert, a confirmation or a prompt.

use chromiumoxide_cdp::cdp::browser_protocol::page::HandleJavaScriptDialogParams;
use serde_json::Value;

use crate::{Answer, line};

const LONGEST_QUOTE: usize = 300;

/// The command that answers a dialog, and what happened in words.
pub(crate) fn answer(dialog: &Value, answer: &Answer) -> (HandleJavaScriptDialogParams, String) {
    let field = |name: &str| dialog[name].as_str().unwrap_or_default();
    let kind = field("type");
    let message = line(field("message"), LONGEST_QUOTE);
    let accept = match answer {
        Answer::Accept => true,
        Answer::Dismiss => false,
        // Some clients send every argument as a string, and only a prompt has a use for one.
        Answer::Text(text) => kind == "prompt" || text != "false",
    };
    let text = match answer {
        Answer::Text(text) => text,
        _ => field("defaultPrompt"),
    };
    let asked = match kind {
        "beforeunload" => "a beforeunload dialog asked whether to leave the page".to_owned(),
        "prompt" => format!("a prompt asked {message:?}"),
        _ => format!("a dialog ({kind}) said {message:?}"),
    };
    let quote = line(text, LONGEST_QUOTE);
    let answered = match (kind, answer) {
        _ if !accept => "dismissed".to_owned(),
        ("beforeunload", _) => "accepted".to_owned(),
        ("prompt", Answer::Text(_)) => format!("answered with {quote:?}"),
        ("prompt", _) => format!("accepted with its default, {quote:?}"),
        _ => "accepted with OK".to_owned(),
    };
    let command = HandleJavaScriptDialogParams { accept, prompt_text: Some(text.to_owned()) };
    (command, format!("{asked}, and was {answered}"))
}
