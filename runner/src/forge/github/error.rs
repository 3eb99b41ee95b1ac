//! Why a request to GitHub failed, and whether to try it again.

use std::time::Duration;

use hyper::header::RETRY_AFTER;
use hyper::{HeaderMap, StatusCode};
use serde_json::Value;

/// What GitHub's documentation asks for, when a rate limit names no time.
const UNNAMED_WAIT: Duration = Duration::from_secs(60);
const LONGEST_DETAIL: usize = 500;
const MAX_DETAILS: usize = 30;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Error {
    pub(super) message: String,
    status: Option<StatusCode>,
    retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Retry {
    Never,
    /// As long as GitHub asked for, or zero.
    After(Duration),
    /// After a rate limit that names no time.
    EverLater,
}

impl Error {
    pub(super) fn lasting(message: impl ToString) -> Self {
        Self { message: message.to_string(), status: None, retry: Retry::Never }
    }

    pub(super) fn passing(message: impl ToString) -> Self {
        Self::lasting(format!("GitHub did not answer: {}", message.to_string())).worth_another_try()
    }

    pub(super) fn worth_another_try(self) -> Self {
        Self { retry: Retry::After(Duration::ZERO), ..self }
    }

    /// From an answer whose status is 400 or above.
    pub(super) fn answered(status: StatusCode, headers: &HeaderMap, body: &Value) -> Self {
        let words = words_of(body);
        let is_limit = matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS)
            && ["rate limit", "abuse detection"].iter().any(|name| words.to_lowercase().contains(name));
        let retry = match named_wait(headers) {
            Some(wait) => Retry::After(wait),
            None if is_limit => Retry::EverLater,
            None if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Retry::After(Duration::ZERO)
            }
            None => Retry::Never,
        };
        Self { message: format!("GitHub answered {status}: {words}"), status: Some(status), retry }
    }

    /// The least time before the next try, after `earlier` failed ones. There is none if no try can work.
    pub(super) fn wait(&self, earlier: u32) -> Option<Duration> {
        match self.retry {
            Retry::Never => None,
            Retry::After(wait) => Some(wait),
            Retry::EverLater => Some(UNNAMED_WAIT * 2_u32.saturating_pow(earlier)),
        }
    }

    /// Whether it is a rate limit that names no time.
    pub(super) fn is_unnamed_limit(&self) -> bool {
        self.retry == Retry::EverLater
    }

    /// Whether the token may not do this. GitHub hides some of what it forbids behind a 404.
    pub(super) fn is_forbidden(&self) -> bool {
        self.retry == Retry::Never
            && matches!(self.status, Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND))
    }

    /// Whether GitHub found the request invalid, for a reason that has these `words` in lower case.
    pub(super) fn is_invalid_for(&self, words: &str) -> bool {
        self.status == Some(StatusCode::UNPROCESSABLE_ENTITY) && self.message.to_lowercase().contains(words)
    }
}

fn named_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    let until_reset = reset.map(|at| at.saturating_sub(now).saturating_add(1));
    number(RETRY_AFTER.as_str()).or(until_reset).map(Duration::from_secs)
}

/// An answer's `message`, and each of its `errors`.
fn words_of(body: &Value) -> String {
    let errors = match &body["errors"] {
        Value::Array(errors) => &errors[..],
        Value::Null => &[],
        one => std::slice::from_ref(one),
    };
    let mut details: Vec<_> = errors.iter().take(MAX_DETAILS).map(detail).collect();
    if errors.len() > MAX_DETAILS {
        details.push(format!("and {} more", errors.len() - MAX_DETAILS));
    }
    let message = plain(&body["message"]).unwrap_or_default();
    if details.is_empty() { message } else { format!("{message} ({})", details.join("; ")) }
}

/// One of `errors`. It is a text, or an object of which only `code` is sure to be there.
fn detail(error: &Value) -> String {
    if !error.is_object() {
        return plain(error).unwrap_or_default();
    }
    let place: Vec<_> = ["resource", "field"].iter().filter_map(|key| plain(&error[key])).collect();
    let parts = [
        Some(place.join(".")).filter(|place| !place.is_empty()),
        plain(&error["value"]).map(|value| format!("value {value}")),
        plain(&error["code"]),
        plain(&error["message"]),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
}

fn plain(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    Some(format!("{text:.LONGEST_DETAIL$}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answered(status: u16, body: Value) -> Error {
        Error::answered(StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), &body)
    }

    #[test]
    fn every_form_of_detail_is_worded() {
        let errors = json!([
            {"resource": "PullRequest", "field": "head", "code": "invalid"},
            {"resource": "Label", "field": "name", "code": "invalid", "value": 7},
            {"code": "custom", "message": "No commits between a and b"},
            "A bare text",
        ]);
        assert_eq!(
            answered(422, json!({"message": "Validation Failed", "errors": errors})).message,
            "GitHub answered 422 Unprocessable Entity: Validation Failed (PullRequest.head: invalid; \
             Label.name: value 7: invalid; custom: No commits between a and b; A bare text)"
        );
        assert!(answered(422, json!({"errors": "Just one"})).message.contains("Just one"));
    }

    #[test]
    fn details_past_the_bound_are_counted() {
        let error = answered(422, json!({"errors": vec!["x"; MAX_DETAILS + 2]}));
        assert!(error.message.ends_with("x; and 2 more)"), "{error}");
    }

    #[test]
    fn a_rate_limit_that_names_no_time_waits_ever_longer() {
        for status in [403, 429] {
            let error = answered(status, json!({"message": "You have exceeded a secondary rate limit."}));
            assert_eq!([0, 1].map(|earlier| error.wait(earlier).unwrap().as_secs()), [60, 120]);
            assert!(!error.is_forbidden());
        }
    }

    #[test]
    fn a_missing_permission_is_not_tried_again() {
        let error = answered(403, json!({"message": "Resource not accessible by integration"}));
        assert!(error.is_forbidden() && error.wait(0).is_none());
    }
}
