//! `browser_evaluate`. It runs in the page's own world, where the application's variables are.

use chromiumoxide_cdp::cdp::js_protocol::runtime::{
    CallArgument, EvaluateParams, ReleaseObjectGroupParams, RemoteObjectId,
};
use serde_json::Value;

use crate::events::{exception, text};
use crate::session::{Session, call_on, is_overtaken};
use crate::{Reply, cut};

const MAX_VALUE_CHARS: usize = 8000;
const NO_VALUE: &str = "another window became the one page before there was a value";
const GROUP: &str = "evaluate";

impl Session {
    pub(crate) async fn evaluate(&self, expression: &str) -> Reply {
        self.begin_action();
        let mut json = self.evaluate_to_json(expression).await;
        drop(self.call(ReleaseObjectGroupParams::new(GROUP)));
        if json.as_ref().is_err_and(|error| error == NO_VALUE) {
            json = Ok(format!("[{NO_VALUE}]"));
        }
        let json = json.map_err(|error| {
            if is_overtaken(&error) {
                "the page navigated before there was a value".to_owned()
            } else {
                error
            }
        })?;
        self.settle().await?;

        let (kept, is_cut) = cut(&json, MAX_VALUE_CHARS);
        let mut lines = vec![kept.to_owned()];
        if is_cut {
            lines.push(format!(
                "[cut: the value has more than {MAX_VALUE_CHARS} characters; evaluate a part of it, as with .slice()]"
            ));
        }
        lines.extend(self.state().notes.drain(..).map(|note| format!("Note: {note}")));
        Ok(lines.join("\n"))
    }

    async fn evaluate_to_json(&self, expression: &str) -> Reply {
        let trimmed = expression.trim();
        // As in the console, braces around the whole mean an object rather than a block.
        let is_object = trimmed.starts_with('{') && trimmed.ends_with('}') && !trimmed.contains(';');
        let expression = if is_object { format!("({trimmed})") } else { expression.to_owned() };
        let mut evaluate = EvaluateParams::new(expression);
        evaluate.repl_mode = Some(true);
        evaluate.await_promise = Some(true);
        evaluate.user_gesture = Some(true);
        evaluate.object_group = Some(GROUP.to_owned());
        let result = returned(self.call(evaluate).await?)?;
        if let Some(object) = result["objectId"].as_str().filter(|_| result["type"] != "symbol") {
            let value = CallArgument::builder().object_id(RemoteObjectId::new(object)).build();
            // Twice the characters, since JavaScript counts an emoji as two.
            let longest = CallArgument::builder().value(2 * MAX_VALUE_CHARS + 2).build();
            let mut call = call_on(object, include_str!("page/to-json.js"));
            call.arguments = Some(vec![value, longest]);
            let result = returned(self.call(call).await?)?;
            return result["value"].as_str().map(str::to_owned).ok_or_else(|| {
                format!("the value cannot be written as JSON: {}", text(&result["value"]["why"]))
            });
        }
        Ok(result
            .get("value")
            .map_or_else(|| text(result.get("description").unwrap_or(&result["type"])), Value::to_string))
    }
}

fn returned(mut answer: Value) -> Reply<Value> {
    match answer.get("exceptionDetails") {
        Some(details) => Err(format!("the expression threw {}", exception(details))),
        None => answer.get_mut("result").map(Value::take).ok_or_else(|| NO_VALUE.to_owned()),
    }
}
