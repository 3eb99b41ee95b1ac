//! The model routes, and how a client of each is told no.

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use jern_proxy::{Body, full};
use serde_json::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Messages,
    /// Free of charge, and so not a call.
    CountTokens,
    Responses,
    Chat,
}

impl Route {
    pub(crate) fn of(path: &str) -> Option<Self> {
        match path {
            "/v1/messages" => Some(Self::Messages),
            "/v1/messages/count_tokens" | "/v1/responses/input_tokens" => Some(Self::CountTokens),
            "/v1/responses" | "/v1/responses/compact" => Some(Self::Responses),
            "/v1/chat/completions" => Some(Self::Chat),
            _ => None,
        }
    }

    /// The key of a request's conversation.
    pub(crate) fn conversation(self) -> &'static str {
        if self == Self::Responses { "input" } else { "messages" }
    }

    /// The status at which this route's clients give up at once. They retry 401 and 429.
    pub(crate) fn final_status(self) -> StatusCode {
        if matches!(self, Self::Messages | Self::CountTokens) {
            StatusCode::PAYMENT_REQUIRED
        } else {
            StatusCode::BAD_REQUEST
        }
    }
}

#[derive(Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, why: impl ToString) -> Self {
        Self { status, message: why.to_string() }
    }

    pub(crate) fn bad(why: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    /// In a shape that both providers' clients read.
    pub(crate) fn into_response(self) -> Response<Body> {
        let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": format!("jern-runner: {}", self.message)}});
        let mut response = Response::new(full(error.to_string()));
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.status.is_client_error() {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}
